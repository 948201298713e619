//! Dotted paths.

use super::limits::{MAX_PATH_BYTES, MAX_PATH_PARTS};
use crate::{Code, Error, Result};
use std::sync::Arc;

/// The fields of a reference to another document: the only `$` names that are not operators.
pub(super) const REFERENCE_FIELDS: [&str; 3] = ["$ref", "$id", "$db"];

/// A name up to this long is copied rather than shared.
const SHORT_NAME_BYTES: usize = 64;

/// A dotted path, split once, and cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path(Parts);

#[derive(Clone, Debug, PartialEq)]
enum Parts {
    /// Nearly every path is one short name.
    Name([String; 1]),
    Dotted(Arc<(String, Vec<String>)>),
}

/// The path with no parts.
impl Default for Path {
    fn default() -> Self {
        Self(Parts::Dotted(Arc::default()))
    }
}

impl Path {
    /// A path in a filter or an update, where a part may be any text.
    pub(super) fn new(dotted: &str) -> Result<Self> {
        if is_short_name(dotted.as_bytes()) {
            return Ok(Self(Parts::Name([dotted.into()])));
        }
        let parts: Vec<_> = dotted.split('.').take(MAX_PATH_PARTS + 1).map(String::from).collect();
        check_length(&parts)?;
        Ok(Self(Parts::Dotted(Arc::new((dotted.into(), parts)))))
    }

    pub(super) fn id() -> Self {
        Self(Parts::Name(["_id".into()]))
    }

    /// A path in an expression, a projection or a sort, where no part is empty or an operator.
    pub(super) fn strict(dotted: &str) -> Result<Self> {
        if dotted.is_empty() {
            return Err(Error::refused(Code(40352), "a field path cannot be empty"));
        }
        if dotted.ends_with('.') {
            return Err(Error::refused(Code(40353), format!("the path {dotted:?} ends in a dot")));
        }
        let path = Self::new(dotted)?;
        path.parts().iter().try_for_each(|part| check_name(part))?;
        Ok(path)
    }

    /// Fails as [`Path::strict`] does, and allocates nothing for a plain name.
    pub(super) fn check_strict(dotted: &str) -> Result<()> {
        let is_plain =
            |name: &[u8]| is_short_name(name) && name.first().is_some_and(|&b| b != b'$');
        if is_plain(dotted.as_bytes()) { Ok(()) } else { Self::strict(dotted).map(drop) }
    }

    pub(crate) fn as_str(&self) -> &str {
        match &self.0 {
            Parts::Name([name]) => name,
            Parts::Dotted(path) => &path.0,
        }
    }

    #[inline]
    pub(super) fn parts(&self) -> &[String] {
        match &self.0 {
            Parts::Name(name) => name,
            Parts::Dotted(path) => &path.1,
        }
    }
}

/// Whether a path has one part, and is far within the limits.
pub(super) fn is_short_name(path: &[u8]) -> bool {
    path.len() <= SHORT_NAME_BYTES && path.iter().all(|&byte| byte != b'.')
}

pub(super) fn check_length(parts: &[String]) -> Result<()> {
    if parts.len() > MAX_PATH_PARTS || parts.iter().map(String::len).sum::<usize>() > MAX_PATH_BYTES
    {
        let message = format!("a path may have {MAX_PATH_PARTS} parts and {MAX_PATH_BYTES} bytes");
        return Err(Error::refused(Code::OVERFLOW, message));
    }
    Ok(())
}

/// Checks one part of a strict path, or the name of a computed field.
pub(super) fn check_name(name: &str) -> Result<()> {
    let (code, problem) = match name {
        "" => (15998, "is empty"),
        _ if name.starts_with('$') && !REFERENCE_FIELDS.contains(&name) => (16410, "begins with $"),
        _ if name.contains('.') => (16412, "holds a dot"),
        _ => return Ok(()),
    };
    let advice = "$getField and $setField reach such fields";
    Err(Error::refused(Code(code), format!("the field name {name:?} {problem}; {advice}")))
}

/// The array position that a part names, if it is all digits.
pub(super) fn position(part: &str) -> Option<usize> {
    part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok())?
}
