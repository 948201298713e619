//! The fields of a command, or of a document inside one, read with MongoDB's type errors.

use super::misplaced;
use super::table::{Command, GENERIC};
use crate::collation::COLLATION;
use crate::error::{Code, Error, Result};
use crate::operations::values::{flag, integer, parse_collation, wrong_type};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Collation, Fields, Value, field, fields, same_name};

/// The fields that a document may have.
pub(super) struct Shape {
    pub takes: &'static [&'static str],
    /// MongoDB has these. They pass only with a value that asks for nothing.
    pub refuses: &'static [&'static str],
}

/// In `takes`: every field that is not refused.
pub(super) const ANY_FIELD: &str = "*";

/// The refused fields that `false` or 0 turns off. In others those values
/// ask for something.
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "clusteredIndex", "commitQuorum", "forceNonUnique", "freeStorage",
    "includeBuildUUIDs", "includeIndexBuildInfo", "oplogReplay", "prepareUnique",
    "rawData", "returnKey", "showRecordId", "stayTemp", "unique",
];

/// The refused fields in which `{}` asks for nothing.
const LISTS: &[&str] = &["fields", "indexOptionDefaults", "max", "min", "storageEngine"];

/// A field that is null counts as absent.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    /// Where the document is, for messages.
    place: &'static str,
    document: &'a RawDocument,
    /// The union of [`bit_of`] over its names. A command is asked for many more options than it has, and
    /// a clear bit proves that one is absent.
    names: u64,
}

impl<'a> Arguments<'a> {
    pub fn of_command(command: &Command, document: &'a RawDocument) -> Result<Self> {
        let place = command.name();
        let mut given = fields(document);
        let first = given.next().map_or(0, |(name, _)| bit_of(name));
        let names = first | check_fields(place, &[&command.shape, &GENERIC], given)?;
        let arguments = Self { place, document, names };
        misplaced::check(place, arguments).map(|()| arguments)
    }

    pub fn nested(place: &'static str, shape: &Shape, document: &'a RawDocument) -> Result<Self> {
        Ok(Self { place, document, names: check_fields(place, &[shape], fields(document))? })
    }

    /// The field as it was given, even if it is null.
    #[inline]
    pub fn given(self, name: &str) -> Option<Value<'a>> {
        if self.names & bit_of(name.as_bytes()) == 0 { None } else { field(self.document, name) }
    }

    /// The size of the whole document.
    pub fn bytes(self) -> usize {
        self.document.as_bytes().len()
    }

    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.given(name).filter(|value| value.kind() != ElementType::Null)
    }

    /// Whether the field is there and null, which to `get` is the same as absent.
    pub fn is_null(self, name: &str) -> bool {
        self.given(name).is_some_and(|value| value.kind() == ElementType::Null)
    }

    /// The field `name`, read with one of the methods below.
    pub fn required<T>(self, name: &str, read: fn(Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, name)?.ok_or_else(|| {
            let message = format!("`{}` needs the field `{name}`", self.place);
            Error::refused(Code::IDL_FAILED_TO_PARSE, message)
        })
    }

    #[inline]
    fn typed<T>(
        self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        let convert = |value| convert(value).ok_or_else(|| self.wrong_type(name, expected, value));
        self.get(name).map(convert).transpose()
    }

    pub fn wrong_type(self, name: &str, expected: &str, found: Value) -> Error {
        wrong_type(&format!("{}.{name}", self.place), expected, found)
    }

    pub fn any(self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.get(name))
    }

    pub fn document(self, name: &str) -> Result<Option<&'a RawDocument>> {
        self.typed(name, "a document", Value::as_document)
    }

    /// As `document`, but null is an error. A filter that is null by mistake must not match all.
    pub fn document_not_null(self, name: &str) -> Result<Option<&'a RawDocument>> {
        match self.given(name) {
            Some(null) if null.kind() == ElementType::Null => {
                Err(self.wrong_type(name, "a document", null))
            }
            _ => self.document(name),
        }
    }

    pub fn collation(self) -> Result<Option<Collation>> {
        parse_collation(self.document(COLLATION)?)
    }

    pub fn array(self, name: &str) -> Result<Option<Fields<'a>>> {
        self.typed(name, "an array", Value::as_array)
    }

    pub fn documents(self, name: &str) -> Result<Option<Vec<&'a RawDocument>>> {
        self.typed(name, "an array of documents", |array| {
            array.as_array()?.map(|(_, element)| element.as_document()).collect()
        })
    }

    pub fn string(self, name: &str) -> Result<Option<&'a str>> {
        self.typed(name, "a string", Value::as_str)
    }

    pub fn boolean(self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", Value::as_bool)
    }

    /// A boolean, or a number in its place.
    pub fn flag(self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", flag)
    }

    pub fn integer(self, name: &str) -> Result<Option<i64>> {
        let Some(number) =
            self.typed(name, "a number", |value| value.as_number().map(|_| value))?
        else {
            return Ok(None);
        };
        let message = || format!("`{}.{name}` cannot be NaN", self.place);
        integer(number).map(Some).ok_or_else(|| Error::refused(Code::INVALID_OPTIONS, message()))
    }

    /// An integer that is not negative.
    pub fn count(self, name: &str) -> Result<Option<u64>> {
        let negative = |_| {
            Error::refused(Code::BAD_VALUE, format!("`{}.{name}` cannot be negative", self.place))
        };
        self.integer(name)?.map(|number| u64::try_from(number).map_err(negative)).transpose()
    }
}

/// One of 64 bits, which different names may share.
#[inline]
fn bit_of(name: &[u8]) -> u64 {
    let [first, last]: [usize; 2] =
        [name.first(), name.last()].map(|byte| byte.map_or(0, |&it| it.into()));
    1 << ((5 * name.len() + 3 * first + last) % 64)
}

/// Refuses a field that none of `shapes` takes. Gives the union of [`bit_of`] over the names.
fn check_fields(place: &str, shapes: &[&Shape], mut given: Fields) -> Result<u64> {
    given.try_fold(0, |names, (name, value)| {
        if !shapes.iter().any(|shape| lists(shape.takes, name)) {
            check_unlisted(place, shapes, name, value)?;
        }
        Ok(names | bit_of(name))
    })
}

fn lists(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|listed| same_name(listed.as_bytes(), name))
}

#[cold]
fn check_unlisted(place: &str, shapes: &[&Shape], name: &[u8], value: Value) -> Result<()> {
    let shown = String::from_utf8_lossy(name);
    if !shapes.iter().any(|shape| lists(shape.refuses, name)) {
        if shapes.iter().any(|shape| shape.takes == [ANY_FIELD]) {
            return Ok(());
        }
        let message =
            format!("{shown:?} is not a field of `{place}`: check its spelling and its place");
        return Err(Error::refused(Code::IDL_UNKNOWN_FIELD, message));
    }
    let asks_for_nothing = value.kind() == ElementType::Null
        || (lists(SWITCHES, name) && flag(value) == Some(false))
        || (lists(LISTS, name) && value.as_document().is_some_and(RawDocument::is_empty));
    if asks_for_nothing {
        Ok(())
    } else {
        Err(Error::unsupported(format!("`{shown}` in `{place}`")))
    }
}
