//! MongoDB's collation documents: what may be in one, and the order of strings that it stands for.
//!
//! [`Collation`] applies that order to values. Its specification is the normal form that
//! `listIndexes` and `listCollections` show, with every default filled in.

mod icu;
mod locales;

pub(crate) use icu::version_of;

use crate::{Code, Error, Result};
use bson::spec::ElementType;
use bson::{Document, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_index::{Collation, Number, Value, field, fields};
use locales::Locale;

/// The name of the option, wherever it stands.
pub(crate) const COLLATION: &str = "collation";

/// The release of ICU that MongoDB has, and the only `version` that it takes. Listing the same lets
/// dumps go both ways. What EbbDB's own keys depend on is [`version_of`].
const LISTED_VERSION: &str = "57.1";

#[rustfmt::skip]
const OPTIONS: [&str; 10] = [
    "locale", "caseLevel", "caseFirst", "strength", "numericOrdering", "alternate", "maxVariable",
    "normalization", "backwards", "version",
];

/// A collation other than the simple one.
#[cfg_attr(not(feature = "collation"), expect(dead_code, reason = "only the collator reads some"))]
struct Settings<'a> {
    locale: Locale<'a>,
    case_level: bool,
    case_first: &'static str,
    strength: i32,
    numeric_ordering: bool,
    alternate: &'static str,
    max_variable: &'static str,
}

/// Reads a collation as a user gives it, or in its normal form.
pub(crate) fn parse(given: &RawDocument) -> Result<Collation> {
    let given = Given::new(given)?;
    let (name, strength) = (given.typed("locale", "a string", Value::as_str)?, given.strength()?);
    let case_first = given.choice("caseFirst", &["upper", "lower", "off"])?;
    let alternate = given.choice("alternate", &["non-ignorable", "shifted"])?;
    let max_variable = given.choice("maxVariable", &["punct", "space"])?.unwrap_or("punct");
    let [case_level, numeric_ordering, normalization, backwards] =
        ["caseLevel", "numericOrdering", "normalization", "backwards"].map(|it| given.flag(it));
    let (case_level, numeric_ordering) =
        (case_level? == Some(true), numeric_ordering? == Some(true));
    let (normalization, backwards) = (normalization?, backwards?);
    let version = given.typed("version", "a string", Value::as_str)?;
    let name = name.ok_or_else(|| {
        Error::refused(Code::IDL_FAILED_TO_PARSE, "a collation needs a `locale`, such as \"en\"")
    })?;
    if name == "simple" {
        return Ok(Collation::default());
    }
    if version.is_some_and(|version| version != LISTED_VERSION) {
        let message = format!("a collation's `version` is {LISTED_VERSION:?}: leave it out");
        return Err(Error::refused(Code::INCOMPATIBLE_COLLATION_VERSION, message));
    }
    let locale = Locale::named(name)?;
    let case_first = case_first.unwrap_or(locale.case_first());
    let alternate = alternate.unwrap_or(locale.alternate());
    let backwards = backwards.unwrap_or(locale.is_backwards());
    if backwards && strength == 1 {
        return Err(bad_value("`backwards` orders accents, so it needs a `strength` above 1"));
    }
    if case_first != "off" && strength < 3 && !case_level {
        return Err(bad_value(
            "`caseFirst`, which some locales have by default, needs `caseLevel` or a `strength` \
             above 2: otherwise set it to \"off\"",
        ));
    }
    if backwards != locale.is_backwards() && strength > 1 {
        return Err(Error::unsupported(format!("`backwards: {backwards}` in the locale {name:?}")));
    }
    let spec = rawdoc! {
        "locale": name,
        "caseLevel": case_level,
        "caseFirst": case_first,
        "strength": strength,
        "numericOrdering": numeric_ordering,
        "alternate": alternate,
        "maxVariable": max_variable,
        "normalization": normalization.unwrap_or(locale.normalizes()),
        "backwards": backwards,
        "version": LISTED_VERSION,
    };
    let settings = Settings {
        locale,
        case_level,
        case_first,
        strength,
        numeric_ordering,
        alternate,
        max_variable,
    };
    icu::collation(&settings, spec)
}

/// The collation in a collection's stored options or an index's stored specification.
pub(crate) fn stored_in(options: &Document) -> Result<Collation> {
    match options.get_document(COLLATION) {
        Ok(spec) => parse(&RawDocumentBuf::try_from(spec)?),
        Err(_) => Ok(Collation::default()),
    }
}

/// Adds `collation` to options or to a specification, where the simple one does not show.
pub(crate) fn store_in(options: &mut Document, collation: &Collation) -> Result<()> {
    if let Some(spec) = collation.spec() {
        options.insert(COLLATION, Document::try_from(spec)?);
    }
    Ok(())
}

fn bad_value(message: impl Into<String>) -> Error {
    Error::refused(Code::BAD_VALUE, message)
}

/// A document with no field but the options.
struct Given<'a>(&'a RawDocument);

impl<'a> Given<'a> {
    fn new(given: &'a RawDocument) -> Result<Self> {
        let mut names = fields(given).map(|(name, _)| String::from_utf8_lossy(name));
        let Some(unknown) = names.find(|name| !OPTIONS.contains(&&**name)) else {
            return Ok(Self(given));
        };
        let message =
            format!("a collation has no option {unknown:?}: it takes {}", OPTIONS.join(", "));
        Err(Error::refused(Code::IDL_UNKNOWN_FIELD, message))
    }

    fn typed<T>(
        &self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(Value<'a>) -> Option<T>,
    ) -> Result<Option<T>> {
        // MongoDB takes null for absent in all but one.
        let is_given = |value: &Value| value.kind() != ElementType::Null || name == "backwards";
        let wrong_type = || {
            Error::refused(
                Code::TYPE_MISMATCH,
                format!("a collation's `{name}` must be {expected}"),
            )
        };
        let value = field(self.0, name).filter(is_given);
        value.map(|value| convert(value).ok_or_else(wrong_type)).transpose()
    }

    fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", Value::as_bool)
    }

    fn choice(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let known = |given| {
            let known = choices.iter().copied().find(|choice| *choice == given);
            known.ok_or_else(|| bad_value(format!("a collation's `{name}` is one of {choices:?}")))
        };
        self.typed(name, "a string", Value::as_str)?.map(known).transpose()
    }

    /// A fraction is cut off.
    fn strength(&self) -> Result<i32> {
        let Some(given) = self.typed("strength", "a number", Value::as_number)? else {
            return Ok(3);
        };
        let reached = (1..=6).rev().find(|whole| given.compare(Number::Int(*whole)).is_ge());
        reached
            .filter(|whole| *whole < 6)
            .ok_or_else(|| bad_value("a collation's `strength` is 1 to 5"))
    }
}
