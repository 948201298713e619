//! The tests that a filter applies to a value.

use super::bits::Bits;
use super::pattern::Pattern;
use super::walk::{Hit, Subject, Walk};
use super::{Collated, Node};
use crate::query::number;
use crate::query::path::Path;
use crate::query::set::SortedValues;
use crate::query::value::{children, elements};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{OwnedValue, Value, compare, field, type_rank};
use std::cmp::Ordering;

/// One query operator with its operand. Negations are [`Node::Not`].
#[derive(Clone, Debug)]
pub(crate) enum Test {
    Compare(Comparison, OwnedValue),
    In(Members),
    /// One of those two, if it has strings and the collation is not simple.
    Collated(Box<Collated>),
    Exists,
    Type(Vec<ElementType>),
    Regex(Pattern),
    Mod {
        divisor: i64,
        remainder: i64,
    },
    Size(usize),
    Bits(Bits),
    /// `$elemMatch` with field names: some element is a document that matches.
    ElementFields(Box<Node>),
    /// `$elemMatch` with operators: some element passes them all.
    ElementValue(Box<Node>),
}

/// `$eq`, `$lte`, `$lt`, `$gt` or `$gte`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Lte,
    Lt,
    Gt,
    Gte,
}

/// The operand of `$in`.
#[derive(Clone, Debug)]
pub(crate) struct Members {
    pub(super) values: SortedValues,
    pub(super) patterns: Vec<Pattern>,
}

impl Members {
    /// The members that are not regular expressions, in order and distinct.
    pub(crate) fn values(&self) -> &[OwnedValue] {
        self.values.as_slice()
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }
}

impl Comparison {
    pub(crate) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Lte => order.is_le(),
            Self::Lt => order.is_lt(),
            Self::Gt => order.is_gt(),
            Self::Gte => order.is_ge(),
        }
    }

    /// Unlike a sort, a filter orders only values of one type, and puts NaN nowhere.
    #[inline(always)]
    pub(super) fn accepts(self, value: Value, operand: Value) -> bool {
        if let (Self::Eq, Some(text), Some(wanted)) = (self, value.as_text(), operand.as_text()) {
            return text.last() == wanted.last() && text == wanted;
        }
        if type_rank(value.kind()) != type_rank(operand.kind()) {
            let spans_types = matches!(operand.kind(), ElementType::MinKey | ElementType::MaxKey);
            return spans_types && self.holds(compare(value, operand));
        }
        let order = compare(value, operand);
        self.holds(order) && (order.is_eq() || !(number::is_nan(value) || number::is_nan(operand)))
    }
}

impl Test {
    /// Whether this one value passes, or with `None`, whether a missing field does.
    pub(crate) fn accepts(&self, value: Option<Value>) -> bool {
        let Some(value) = value else {
            return matches!(self, Self::Compare(..) | Self::In(_) | Self::Collated(_))
                && self.accepts(Some(Value::NULL));
        };
        match self {
            Self::Compare(comparison, operand) => comparison.accepts(value, operand.as_value()),
            Self::In(Members { values, patterns }) => {
                values.contains(value) || patterns.iter().any(|pattern| pattern.accepts(value))
            }
            Self::Collated(collated) => collated.accepts(value),
            Self::Exists => true,
            Self::Type(kinds) => kinds.contains(&value.kind()),
            Self::Regex(pattern) => pattern.accepts(value),
            Self::Mod { divisor, remainder } => (value.as_number().and_then(number::truncate))
                .is_some_and(|dividend| dividend.wrapping_rem(*divisor) == *remainder),
            Self::Bits(bits) => bits.accepts(value),
            Self::Size(size) => value.as_array().is_some_and(|array| array.count() == *size),
            Self::ElementFields(_) | Self::ElementValue(_) => self.first_element(value).is_some(),
        }
    }

    /// The patterns of which any one lets a text pass.
    pub(crate) fn patterns(&self) -> &[Pattern] {
        match self {
            Self::Regex(pattern) => std::slice::from_ref(pattern),
            Self::In(members) => &members.patterns,
            Self::Collated(collated) => collated.written.patterns(),
            _ => &[],
        }
    }

    /// Whether some value at `path` in `document` passes.
    #[inline]
    pub(super) fn passes_in(&self, document: &RawDocument, path: &Path) -> bool {
        if let [name] = path.parts() {
            let value = field(document, name);
            if value.is_none_or(|value| value.kind() != ElementType::Array) {
                return self.accepts(value);
            }
        }
        self.find(Subject::Fields(Value::of_document(document)), path).is_some()
    }

    /// Looks for a value at the path that passes.
    pub(super) fn find(&self, subject: Subject, path: &Path) -> Option<Hit> {
        let searches_array = matches!(self, Self::ElementFields(_) | Self::ElementValue(_));
        let offers_elements = !searches_array && !matches!(self, Self::Size(_));
        let mut walk = Walk::new(offers_elements, |value| {
            if searches_array {
                return Some(Hit { position: Some(self.first_element(value?)?) });
            }
            self.accepts(value).then(Hit::default)
        });
        walk.find(subject, path.parts())
    }

    /// The position of the first element that satisfies an `$elemMatch`.
    fn first_element(&self, array: Value) -> Option<usize> {
        elements(array)?.position(|element| self.accepts_element(element))
    }

    pub(super) fn accepts_element(&self, element: Value) -> bool {
        match self {
            Self::ElementFields(node) => {
                children(element).is_some() && node.matches(Subject::Fields(element))
            }
            Self::ElementValue(node) => node.matches(Subject::Whole(element)),
            _ => self.accepts(Some(element)),
        }
    }

    /// When several tests match in arrays, MongoDB takes `$` from the one that ranks highest here.
    pub(super) fn precedence(&self) -> u8 {
        match self {
            Self::ElementFields(_) => 0,
            Self::ElementValue(_) => 1,
            Self::Size(_) => 2,
            Self::Compare(comparison, _) => 3 + *comparison as u8,
            Self::Regex(_) => 8,
            Self::Mod { .. } => 9,
            Self::Exists => 10,
            Self::In(_) => 11,
            Self::Bits(_) => 12,
            Self::Type(_) => 13,
            Self::Collated(collated) => collated.keyed.precedence(),
        }
    }

    /// An `$in` of one value is an equality.
    pub(super) fn simplified(self) -> Self {
        match self {
            Self::Collated(collated) => Self::Collated(Box::new(collated.simplified())),
            Self::In(ref members) if !members.has_patterns() => match members.values() {
                [only] => Self::Compare(Comparison::Eq, only.clone()),
                _ => self,
            },
            _ => self,
        }
    }
}
