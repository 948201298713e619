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
/// the marks between words, or, if it holds a date, also by an `s` at the end of one word, as
/// `expireAt` from `expiresAt`.
pub(super) fn stand_in<'a>(
    document: &'a RawDocument,
    wanted: &str,
) -> Option<(&'a [u8], Value<'a>)> {
    fields(document).find(|(name, value)| match str::from_utf8(name) {
        Ok("_id") | Err(_) => false,
        Ok(name) => {
            are_same_words(letters(name), letters(wanted))
                || (value.as_date().is_some() && (adds_s(name, wanted) || adds_s(wanted, name)))
        }
    })
}

pub(super) fn differs_in_case(name: &str, wanted: &str) -> bool {
    name.to_lowercase() == wanted.to_lowercase()
}

#[derive(Clone, Copy)]
struct Letter {
    lower: char,
    begins_word: bool,
}

fn letters(name: &str) -> impl Iterator<Item = Letter> {
    let is_mark = |next: char| matches!(next, '_' | '-' | ' ');
    let pairs = std::iter::once('_').chain(name.chars()).zip(name.chars());
    pairs.filter(move |(_, own)| !is_mark(*own)).flat_map(move |(before, own)| {
        let begins_word = is_mark(before) || (own.is_uppercase() && !before.is_uppercase());
        own.to_lowercase().map(move |lower| Letter { lower, begins_word })
    })
}

/// One name may run words together. If each has a break that the other lacks, as `itemsEnd` and
/// `itemSend` do, the words are different ones.
fn are_same_words(
    mut one: impl Iterator<Item = Letter>,
    mut other: impl Iterator<Item = Letter>,
) -> bool {
    let mut has_own_break = [false; 2];
    loop {
        match (one.next(), other.next()) {
            (Some(a), Some(b)) if a.lower == b.lower => {
                has_own_break[0] |= a.begins_word && !b.begins_word;
                has_own_break[1] |= b.begins_word && !a.begins_word;
            }
            (None, None) => return has_own_break != [true; 2],
            _ => return false,
        }
    }
}

/// Whether `longer` is `shorter` with an `s` at the end of one word. Any other `s` makes another
/// word, as in `sendAt` and `endAt`.
fn adds_s(longer: &str, shorter: &str) -> bool {
    let pairs = letters(longer).zip(letters(shorter));
    let common = pairs.take_while(|(a, b)| a.lower == b.lower).count();
    // If the next word begins with an `s` too, the names part one letter after the added one.
    (common.saturating_sub(1)..=common).any(|at| {
        let mut rest = letters(longer).skip(at);
        let without = letters(longer).take(at).chain(letters(longer).skip(at + 1));
        rest.next().is_some_and(|added| added.lower == 's' && !added.begins_word)
            && rest.next().is_none_or(|next| next.begins_word)
            && are_same_words(without, letters(shorter))
    })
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
