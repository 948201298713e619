//! The check that BSON passes on entry, so that everything after it may trust the bytes and recurse.
//!
//! The outermost document is level 1, and each document or array inside it adds a level.

use crate::Value;
use crate::value::{length_prefix, same_name, split_element};
use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument};
use smallvec::SmallVec;

/// The size of the largest document that can be stored.
pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The most levels that a stored document can have.
pub const MAX_DEPTH: usize = 100;

/// Why a document is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// It has too many bytes.
    #[error("the document is too large: {bytes} bytes, and the limit is {limit}; split it up")]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The largest size allowed.
        limit: usize,
    },
    /// It has more levels than this limit.
    #[error(
        "nested more than {0} levels deep, and a document may have {MAX_DEPTH} levels; flatten it"
    )]
    TooDeep(usize),
    /// Two fields of one document have this name.
    #[error("the document has a duplicate field {0:?}; remove or rename one of the two")]
    DuplicateField(String),
    /// It is not BSON.
    #[error("malformed BSON at byte {offset}: {problem}; check the program or file it came from")]
    Malformed {
        /// Where the faulty element begins.
        offset: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
}

/// Checks that `bytes` are one document that is fit to store.
pub fn validate(bytes: &[u8]) -> Result<&RawDocument, Invalid> {
    validate_within(bytes, MAX_DOCUMENT_BYTES, MAX_DEPTH)
}

/// As [`validate`] with other limits, for a command that wraps documents.
pub fn validate_within(
    bytes: &[u8],
    max_bytes: usize,
    max_depth: usize,
) -> Result<&RawDocument, Invalid> {
    if bytes.len() > max_bytes {
        return Err(Invalid::TooLarge { bytes: bytes.len(), limit: max_bytes });
    }
    let malformed = |at: &[u8], problem| Invalid::Malformed {
        offset: at.as_ptr().addr() - bytes.as_ptr().addr(),
        problem,
    };
    // The names met so far in every open document, outermost first.
    let mut names = SmallVec::<[&[u8]; 24]>::new();
    let mut outer = SmallVec::<[Level; 6]>::new();
    let rest = elements_of(bytes).map_err(|problem| malformed(bytes, problem))?;
    let mut level = Level { rest, first_name: 0, is_array: false };
    loop {
        while !level.rest.is_empty() {
            let element = level.rest;
            let (name, value, rest) =
                split_element(element).ok_or_else(|| malformed(element, BAD_ELEMENT))?;
            level.rest = rest;
            if !level.is_array {
                names.push(name);
            }
            let inner = check_utf8(name).and_then(|()| check_value(value));
            if let Some(rest) = inner.map_err(|problem| malformed(element, problem))? {
                if outer.len() + 1 >= max_depth {
                    return Err(Invalid::TooDeep(max_depth));
                }
                outer.push(level);
                let is_array = value.kind() == ElementType::Array;
                level = Level { rest, first_name: names.len(), is_array };
            }
        }
        if let Some(name) = find_duplicate(&mut names[level.first_name..]) {
            return Err(Invalid::DuplicateField(String::from_utf8_lossy(name).into_owned()));
        }
        let Some(parent) = outer.pop() else {
            return RawDocument::from_bytes(bytes).map_err(|_| malformed(bytes, BAD_LENGTH));
        };
        names.truncate(level.first_name);
        level = parent;
    }
}

/// Checks the levels of a decoded document, before anything recurses over it.
pub fn check_depth(document: &Document, max_depth: usize) -> Result<(), Invalid> {
    let mut pending = SmallVec::<[(&Bson, usize); 16]>::new();
    pending.extend(containers(document.values(), 2));
    while let Some((value, level)) = pending.pop() {
        match value {
            _ if level > max_depth => return Err(Invalid::TooDeep(max_depth)),
            Bson::Array(items) => pending.extend(containers(items.iter(), level + 1)),
            Bson::Document(inner)
            | Bson::JavaScriptCodeWithScope(bson::JavaScriptCodeWithScope {
                scope: inner, ..
            }) => pending.extend(containers(inner.values(), level + 1)),
            _ => {}
        }
    }
    Ok(())
}

fn containers<'a>(
    values: impl Iterator<Item = &'a Bson>,
    level: usize,
) -> impl Iterator<Item = (&'a Bson, usize)> {
    values
        .filter(|v| {
            matches!(v, Bson::Array(_) | Bson::Document(_) | Bson::JavaScriptCodeWithScope(_))
        })
        .map(move |value| (value, level))
}

/// A document or array that is partly checked.
#[derive(Clone, Copy)]
struct Level<'a> {
    rest: &'a [u8],
    first_name: usize,
    is_array: bool,
}

type Problem = &'static str;
const BAD_ELEMENT: Problem = "a field has an unknown type or runs past the end of its document";
const BAD_LENGTH: Problem = "a stated length does not match the bytes";

/// Checks a value, except for the elements inside it, which it returns.
#[inline(always)]
fn check_value(value: Value<'_>) -> Result<Option<&[u8]>, Problem> {
    use ElementType::*;
    const OLD_BINARY: u8 = 2;
    match (value.kind(), value.payload()) {
        (String | Symbol | JavaScriptCode, string) => check_string(string)?,
        (EmbeddedDocument | Array, document) => return elements_of(document).map(Some),
        (JavaScriptCodeWithScope, payload) => {
            let rest = payload.get(4..).unwrap_or_default();
            let parts = length_prefix(rest).and_then(|length| rest.split_at_checked(length + 4));
            let (code, scope) = parts.ok_or(BAD_LENGTH)?;
            check_string(code)?;
            return elements_of(scope).map(Some);
        }
        (DbPointer, payload) => check_string(&payload[..payload.len() - 12])?,
        (RegularExpression, pattern_and_options) => check_utf8(pattern_and_options)?,
        (Boolean, [2..=u8::MAX]) => return Err("a boolean is neither 0 nor 1"),
        (Binary, [_, _, _, _, OLD_BINARY, data @ ..])
            if length_prefix(data).is_none_or(|length| length + 4 != data.len()) =>
        {
            return Err(BAD_LENGTH);
        }
        _ => {}
    }
    Ok(None)
}

/// A document without its length and terminator.
#[inline]
fn elements_of(document: &[u8]) -> Result<&[u8], Problem> {
    match document {
        _ if length_prefix(document) != Some(document.len()) => Err(BAD_LENGTH),
        [_, _, _, _, elements @ .., 0] => Ok(elements),
        _ => Err("a document does not end in a zero byte"),
    }
}

#[inline]
fn check_string(payload: &[u8]) -> Result<(), Problem> {
    match payload {
        [_, _, _, _, text @ .., 0] => check_utf8(text),
        _ => Err("a string does not end in a zero byte"),
    }
}

#[inline(always)]
fn check_utf8(text: &[u8]) -> Result<(), Problem> {
    if is_ascii(text) || str::from_utf8(text).is_ok() { Ok(()) } else { Err("text is not UTF-8") }
}

/// Settles nearly all text. The standard library goes byte by byte through the ends of short text;
/// overlapping words need no such loop.
#[inline(always)]
fn is_ascii(text: &[u8]) -> bool {
    let bits = match (text.last_chunk::<8>(), text.first_chunk(), text.last_chunk()) {
        (Some(last), ..) => {
            let words = text.as_chunks().0.iter().chain([last]);
            words.fold(0, |bits, word| bits | u64::from_ne_bytes(*word))
        }
        (_, Some(first), Some(last)) => {
            (u32::from_ne_bytes(*first) | u32::from_ne_bytes(*last)).into()
        }
        _ => return text.is_ascii(),
    };
    bits & 0x8080_8080_8080_8080 == 0
}

#[inline]
fn find_duplicate<'a>(names: &mut [&'a [u8]]) -> Option<&'a [u8]> {
    /// Up to here, trying every pair is faster than sorting.
    const FEW: usize = 24;
    if names.len() <= FEW {
        let repeats = |&i: &usize| names[..i].iter().any(|earlier| same_name(earlier, names[i]));
        return (1..names.len()).find(repeats).map(|i| names[i]);
    }
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}
