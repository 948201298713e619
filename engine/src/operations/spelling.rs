//! Field names that were meant to be the one that an index has, and are spelled another way.

use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value, field, fields};
use foldhash::HashMap;

/// One name of a path, and the name that a document has in its place.
pub(super) struct Misspelling<'a> {
    pub wanted: &'a str,
    pub found: &'a str,
}

impl<'a> Misspelling<'a> {
    /// The first one along `path`, which is followed through arrays.
    pub fn find(document: &'a RawDocument, path: &'a str) -> Option<Self> {
        Self::below(Value::of_document(document), path)
    }

    fn below(value: Value<'a>, path: &'a str) -> Option<Self> {
        let (wanted, rest) =
            path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
        let Some(document) = value.as_document() else {
            return value.as_array()?.find_map(|(position, element)| {
                Self::below(element, if position == wanted.as_bytes() { rest? } else { path })
            });
        };
        match field(document, wanted) {
            Some(inner) => Self::below(inner, rest?),
            None => {
                Some(Self { wanted, found: str::from_utf8(stand_in(document, wanted)?.0).ok()? })
            }
        }
    }
}

/// For a `document` that lacks `wanted`: the field whose name differs from it only in case and in
/// the marks between words, or, if it holds a date, also by an `s`, as `expireAt` from `expiresAt`.
pub(super) fn stand_in<'a>(
    document: &'a RawDocument,
    wanted: &str,
) -> Option<(&'a [u8], Value<'a>)> {
    let not_s = |letter: &char| *letter != 's';
    fields(document).find(|(name, value)| match str::from_utf8(name) {
        Ok("_id") | Err(_) => false,
        Ok(name) if value.as_date().is_some() => {
            letters(name).filter(not_s).eq(letters(wanted).filter(not_s))
                && letters(name).count().abs_diff(letters(wanted).count()) <= 1
        }
        Ok(name) => letters(name).eq(letters(wanted)),
    })
}

pub(super) fn differs_in_case(name: &str, wanted: &str) -> bool {
    name.to_lowercase() == wanted.to_lowercase()
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|mark| !matches!(mark, '_' | '-' | ' ')).flat_map(char::to_lowercase)
}

/// `document` as it would be if it spelled the names in `paths` as they do.
pub(super) fn mend(document: &RawDocument, paths: &[&str]) -> RawDocumentBuf {
    let names = paths.iter().flat_map(|path| path.split('.'));
    let missing = names.filter(|wanted| field(document, wanted).is_none());
    let renamed: HashMap<_, _> =
        missing.filter_map(|wanted| Some((stand_in(document, wanted)?.0, wanted))).collect();
    let mut mended = DocumentBuilder::new();
    for (name, value) in fields(document) {
        let name = renamed.get(name).map_or(name, |wanted| wanted.as_bytes());
        mended.append(name, mend_value(value, paths).as_value());
    }
    mended.finish()
}

fn mend_value(value: Value, paths: &[&str]) -> OwnedValue {
    if let Some(document) = value.as_document() {
        return mend(document, paths).into();
    }
    let Some(elements) = value.as_array() else { return value.to_owned() };
    let mut mended = DocumentBuilder::new();
    elements.for_each(|(_, element)| mended.push(mend_value(element, paths).as_value()));
    mended.finish_array()
}
