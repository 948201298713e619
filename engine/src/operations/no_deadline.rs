//! Why a TTL index gives a document no deadline, and the update that would mend it.

use super::spelling::{differs_in_case, stand_in};
use crate::storage::{CollectionDef, IndexDef};
use bson::spec::ElementType;
use bson::{Bson, DateTime, Document, RawDocument, bson, doc};
use ebbdb_index::{Number, Value, fields};
use regex::Regex;
use serde::Serialize;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

/// From 2001 to 2286. Times a thousand, the same years in milliseconds.
const EPOCH_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;
const EPOCH_MILLIS: Range<i64> = EPOCH_SECONDS.start * 1000..EPOCH_SECONDS.end * 1000;
/// The strings that `$toDate` reads.
const RFC_3339: &str = r"^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$";
/// Digits in the shape of a day, a month's name near a year, or seconds or milliseconds since 1970.
const DATE_LIKE: &str = concat!(
    r"(?i-u)^\s*(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{8}T|1\d{9}(\d{3})?$)",
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b[ -~]{1,20}\b\d{4}\b",
);
/// Longer values are neither dates nor worth showing.
const MAX_VALUE_BYTES: usize = 100;

/// Why a document has no deadline. Of several, the earlier in this list is the more telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NoDeadlineCause {
    /// The field holds a string in the form of RFC 3339.
    IsoString,
    /// It holds a string that spells a date in some other way.
    DateLikeString,
    /// It holds a number that looks like seconds since 1970.
    EpochSeconds,
    /// It holds a number that looks like milliseconds since 1970.
    EpochMillis,
    /// It holds a BSON timestamp, which is not a date.
    Timestamp,
    /// It is missing, and there is one whose name is nearly the same, as `expiresAt` is to `expires_at`.
    OtherCase,
    /// It holds any other string.
    String,
    /// It holds any other number.
    Number,
    /// It holds an array without a date, or its path leads through one.
    Array,
    /// It holds a subdocument.
    Object,
    /// It holds a value of yet another type.
    OtherType,
    /// It holds null.
    Null,
    /// It is missing.
    Missing,
    /// The document does not match the index's partial filter.
    Filtered,
    /// The index is still being built, and expires nothing yet.
    Building,
    /// The date is so late that no clock reaches the deadline.
    EndOfTime,
}

/// What keeps one TTL index from giving one document a deadline.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NoDeadline {
    /// The kind of reason.
    pub cause: NoDeadlineCause,
    /// The index's field.
    pub field: String,
    /// For [`NoDeadlineCause::OtherCase`], the field as the document spells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spelled: Option<String>,
    /// What the field holds, unless that is long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Bson>,
    /// How to mend all documents that lack a deadline for this reason, where one update can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Fix>,
}

/// The arguments of an `updateMany`. What it gives a deadline that has passed is gone at once.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fix {
    /// The documents to change.
    pub filter: Document,
    /// The update: a document of operators, or a pipeline.
    pub update: Bson,
}

/// The field of a TTL index.
pub(crate) fn path_of(index: &IndexDef) -> &str {
    index.pattern.fields().first().map_or("", |(path, _)| path)
}

impl NoDeadlineCause {
    /// For a `document` that `index` gives no deadline.
    pub(crate) fn of(index: &IndexDef, document: &RawDocument) -> Self {
        if !index.covers(document) {
            return Self::Filtered;
        }
        if index.date(document).is_some() {
            return if index.is_in_force() { Self::EndOfTime } else { Self::Building };
        }
        match reach(document, path_of(index), &mut |_| {}) {
            Some((_, Spelling::OtherCase)) => Self::OtherCase,
            Some((value, Spelling::Exact)) => Self::of_value(value),
            None => Self::Missing,
        }
    }

    fn of_value(value: Value<'_>) -> Self {
        let within = |number: Number, range: Range<i64>| {
            number.compare(Number::Long(range.start)).is_ge()
                && number.compare(Number::Long(range.end)).is_lt()
        };
        match (value.kind(), value.as_number()) {
            (_, Some(number)) if within(number, EPOCH_SECONDS) => Self::EpochSeconds,
            (_, Some(number)) if within(number, EPOCH_MILLIS) => Self::EpochMillis,
            (_, Some(_)) => Self::Number,
            (ElementType::String, _) => Self::of_text(value.as_str().unwrap_or_default()),
            (ElementType::Timestamp, _) => Self::Timestamp,
            (ElementType::Array, _) => Self::Array,
            (ElementType::EmbeddedDocument, _) => Self::Object,
            (ElementType::Null | ElementType::Undefined, _) => Self::Null,
            _ => Self::OtherType,
        }
    }

    fn of_text(text: &str) -> Self {
        static PATTERNS: LazyLock<[Option<Regex>; 2]> =
            LazyLock::new(|| [RFC_3339, DATE_LIKE].map(|pattern| Regex::new(pattern).ok()));
        let is = |pattern: &Option<Regex>| {
            text.len() <= MAX_VALUE_BYTES && pattern.as_ref().is_some_and(|p| p.is_match(text))
        };
        match &*PATTERNS {
            [iso, _] if is(iso) && DateTime::parse_rfc3339_str(text).is_ok() => Self::IsoString,
            [_, date_like] if is(date_like) => Self::DateLikeString,
            _ => Self::String,
        }
    }
}

impl NoDeadline {
    /// For a `document` that has no deadline. `None` if the collection has no TTL index.
    pub(crate) fn most_telling(def: &CollectionDef, document: &RawDocument) -> Option<Self> {
        let indexes = def.indexes.iter().filter(|index| index.ttl.is_some());
        Some(Self::of(indexes.min_by_key(|index| NoDeadlineCause::of(index, document))?, document))
    }

    /// For a `document` that `index` gives no deadline.
    pub(crate) fn of(index: &IndexDef, document: &RawDocument) -> Self {
        let (cause, field, mut names) =
            (NoDeadlineCause::of(index, document), path_of(index), Vec::new());
        let found = reach(document, field, &mut |name| names.push(String::from_utf8_lossy(name)));
        let short = found.map(|(value, _)| value).filter(|v| v.payload().len() <= MAX_VALUE_BYTES);
        let spelled = (cause == NoDeadlineCause::OtherCase).then(|| names.join("."));
        Self {
            cause,
            field: field.to_owned(),
            value: short.map(Value::to_bson),
            fix: Fix::of(cause, field, spelled.as_deref()).map(|fix| fix.within(index)),
            spelled,
        }
    }
}

/// A phrase, such as "`seen` is a string, not a date".
impl fmt::Display for NoDeadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = &self.field;
        let holds = match self.cause {
            NoDeadlineCause::IsoString => "a date written as a string",
            NoDeadlineCause::DateLikeString => "a string that looks like a date",
            NoDeadlineCause::EpochSeconds => "a number, probably seconds since 1970",
            NoDeadlineCause::EpochMillis => "a number, probably milliseconds since 1970",
            NoDeadlineCause::Timestamp => "a BSON timestamp, not a date",
            NoDeadlineCause::String => "a string, not a date",
            NoDeadlineCause::Number => "a number, not a date",
            NoDeadlineCause::Array => "an array without a date, or lies under one",
            NoDeadlineCause::Object => "a subdocument, not a date",
            NoDeadlineCause::OtherType => "not a date",
            NoDeadlineCause::Null => "null",
            NoDeadlineCause::Missing => "missing",
            NoDeadlineCause::EndOfTime => "a date that no clock reaches",
            NoDeadlineCause::OtherCase => {
                let spelled = self.spelled.as_deref().unwrap_or_default();
                let what = if differs_in_case(spelled, field) { "case" } else { "spelling" };
                return write!(
                    f,
                    "`{field}` is missing, but `{spelled}` is there, and {what} matters"
                );
            }
            NoDeadlineCause::Filtered => {
                return write!(f, "the partial filter of the index on `{field}` does not match");
            }
            NoDeadlineCause::Building => {
                return write!(f, "the index on `{field}` is still being built");
            }
        };
        write!(f, "`{field}` is {holds}")
    }
}

impl Fix {
    /// Leaves alone the documents that a partial index does not cover.
    fn within(self, index: &IndexDef) -> Self {
        match index.partial() {
            Some(covered) => Self { filter: doc! { "$and": [self.filter, covered] }, ..self },
            None => self,
        }
    }

    fn of(cause: NoDeadlineCause, field: &str, spelled: Option<&str>) -> Option<Self> {
        // In the types that a shell gives these numbers, so that it prints them bare.
        let bare =
            |number: i64| i32::try_from(number).map_or(Bson::Double(number as f64), Bson::Int32);
        let between =
            |range: Range<i64>| bson!({ "$gte": bare(range.start), "$lt": bare(range.end) });
        let old = Bson::from(format!("${field}"));
        let (test, millis) = match cause {
            NoDeadlineCause::IsoString => {
                let (pattern, options) = (RFC_3339.try_into().ok()?, "".try_into().ok()?);
                (bson::Regex { pattern, options }.into(), old)
            }
            NoDeadlineCause::EpochSeconds => {
                (between(EPOCH_SECONDS), bson!({ "$multiply": [old, 1000] }))
            }
            NoDeadlineCause::EpochMillis => (between(EPOCH_MILLIS), old),
            NoDeadlineCause::Timestamp => (bson!({ "$type": "timestamp" }), old),
            _ => {
                let filter = doc! { field: { "$exists": false } };
                return Some(Self { filter, update: bson!({ "$rename": { spelled?: field } }) });
            }
        };
        let update = bson!([{ "$set": { field: { "$toDate": millis } } }]);
        Some(Self { filter: doc! { field: test }, update })
    }
}

#[derive(Clone, Copy)]
enum Spelling {
    Exact,
    OtherCase,
}

/// The value at `path`, or the first array on the way. `took` hears each name that was followed.
fn reach<'a>(
    document: &'a RawDocument,
    path: &str,
    took: &mut dyn FnMut(&'a [u8]),
) -> Option<(Value<'a>, Spelling)> {
    let (mut value, mut spelling) = (Value::of_document(document), Spelling::Exact);
    for wanted in path.split('.') {
        if value.kind() == ElementType::Array {
            // Only a whole path can be renamed.
            return matches!(spelling, Spelling::Exact).then_some((value, spelling));
        }
        let within = value.as_document()?;
        let named = fields(within).find(|(name, _)| *name == wanted.as_bytes());
        let (exact, (name, inner)) = (named.is_some(), named.or_else(|| stand_in(within, wanted))?);
        took(name);
        (value, spelling) = (inner, if exact { spelling } else { Spelling::OtherCase });
    }
    Some((value, spelling))
}
