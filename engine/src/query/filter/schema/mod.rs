//! `$jsonSchema`: draft 4 of JSON Schema, with MongoDB's additions and omissions.
//!
//! A schema is a list of [`Rule`]s. Most concern one type, and let values of other types pass.
//! Unlike other operators, a rule never looks into an array that it is given.

mod keywords;
mod parse;
mod unordered;

use super::Test;
use super::pattern::Pattern;
use super::walk::{Subject, Walk};
use crate::query::number::{self, Operation};
use crate::query::path::Path;
use crate::query::value::{children, elements};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Number, Value, fields};
use foldhash::{HashMap, HashSet};
use std::ops::RangeInclusive;

pub(super) use parse::parse;

/// The default one accepts everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Schema(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    /// So many of the schemas accept: `allOf`, `anyOf`, `oneOf` and `not`.
    Accepted(RangeInclusive<usize>, Vec<Schema>),
    Check(Concerns, Check),
}

/// The values that a check applies to.
#[derive(Clone, Copy, Debug)]
enum Concerns {
    All,
    Numbers,
    Strings,
    Arrays,
    Documents,
}

#[derive(Clone, Debug)]
enum Check {
    /// A type, a bound or a pattern.
    Test(Test),
    /// The value has one of these [`unordered::key`]s.
    Enum(HashSet<Vec<u8>>),
    MultipleOf(Number),
    /// The number of characters, elements or fields.
    Length(RangeInclusive<usize>),
    UniqueItems,
    /// A schema for each of the first elements, and one for all the others.
    Items(Vec<Schema>, Schema),
    Required(Vec<Path>),
    Properties(Box<Properties>),
    /// A document that has the path must pass the schema.
    Dependency(Path, Schema),
}

/// `properties`, `patternProperties` and `additionalProperties`.
#[derive(Clone, Debug, Default)]
struct Properties {
    named: HashMap<Box<[u8]>, Schema>,
    /// MongoDB takes a name with a dot for a path.
    dotted: Vec<(Path, Schema)>,
    patterns: Vec<(Pattern, Schema)>,
    /// For the fields that have neither a name nor a pattern here.
    additional: Schema,
}

impl Schema {
    /// The schema that accepts nothing.
    fn never() -> Self {
        Self(vec![Rule::Accepted(1..=1, Vec::new())])
    }

    pub(super) fn accepts(&self, value: Value) -> bool {
        self.accepts_some(&[value])
    }

    /// A path through an array reaches several values. Each check needs one that passes it, if it
    /// concerns any.
    fn accepts_some(&self, values: &[Value]) -> bool {
        self.0.iter().all(|rule| match rule {
            Rule::Accepted(wanted, schemas) => {
                wanted.contains(&schemas.iter().filter(|one| one.accepts_some(values)).count())
            }
            Rule::Check(concerns, check) => {
                let mut concerned = values.iter().filter(|one| concerns.includes(**one)).peekable();
                concerned.peek().is_none() || concerned.any(|value| check.passes(*value))
            }
        })
    }
}

impl Concerns {
    fn includes(self, value: Value) -> bool {
        match self {
            Self::All => true,
            Self::Numbers => value.as_number().is_some(),
            Self::Strings => value.kind() == ElementType::String,
            Self::Arrays => value.kind() == ElementType::Array,
            Self::Documents => value.kind() == ElementType::EmbeddedDocument,
        }
    }
}

impl Check {
    fn passes(&self, value: Value) -> bool {
        let items = || elements(value).into_iter().flatten();
        let has = |path| !values_at(value, path).is_empty();
        match self {
            Self::Test(test) => test.accepts(Some(value)),
            Self::Enum(keys) => keys.contains(&unordered::key(value)),
            Self::MultipleOf(divisor) => {
                value.as_number().is_some_and(|number| is_multiple(number, *divisor))
            }
            Self::Length(allowed) => allowed.contains(&match value.as_str() {
                Some(text) => text.chars().count(),
                None => children(value).map_or(0, Iterator::count),
            }),
            Self::UniqueItems => {
                let mut seen = HashSet::default();
                items().all(|item| seen.insert(unordered::key(item)))
            }
            Self::Items(first, others) => {
                items().enumerate().all(|(at, item)| first.get(at).unwrap_or(others).accepts(item))
            }
            Self::Required(paths) => paths.iter().all(has),
            Self::Properties(all) => value.as_document().is_some_and(|fields| all.accept(fields)),
            Self::Dependency(path, schema) => !has(path) || schema.accepts(value),
        }
    }
}

impl Properties {
    fn accept(&self, document: &RawDocument) -> bool {
        let accepts_path = |(path, schema): &(Path, Schema)| {
            let values = values_at(Value::of_document(document), path);
            values.is_empty() || schema.accepts_some(&values)
        };
        fields(document).all(|(name, value)| self.accept_field(name, value))
            && self.dotted.iter().all(accepts_path)
    }

    fn accept_field(&self, name: &[u8], value: Value) -> bool {
        let matched = self.patterns.iter().filter(|(pattern, _)| pattern.is_match(name));
        let schemas = self.named.get(name).into_iter().chain(matched.map(|(_, schema)| schema));
        let mut schemas = schemas.peekable();
        match schemas.peek() {
            Some(_) => schemas.all(|schema| schema.accepts(value)),
            None => self.additional.accepts(value),
        }
    }
}

fn values_at<'a>(document: Value<'a>, path: &Path) -> smallvec::SmallVec<[Value<'a>; 1]> {
    let mut values = smallvec::SmallVec::new();
    let collect = |value| {
        values.extend(value);
        None
    };
    Walk::new(false, collect).find(Subject::Fields(document), path.parts());
    values
}

/// Fractions are divided as decimals, so that 0.3 is a multiple of 0.1.
fn is_multiple(number: Number, divisor: Number) -> bool {
    let are_integers = number::as_integer(number).and(number::as_integer(divisor)).is_some();
    let zero = Number::Decimal(bson::Decimal128::from_bytes(DECIMAL_ZERO.to_le_bytes()));
    let divisor = if are_integers { divisor } else { Operation::Add.widening(divisor, zero) };
    Operation::Remainder.checked(number, divisor).is_some_and(number::is_zero)
}

/// The bits of the decimal 0E0.
const DECIMAL_ZERO: u128 = 0x3040 << 112;
