//! A comparison with strings under a collation other than the simple one.
//!
//! It is a test of its own, so that whatever takes a filter's values for keys or hashes passes over
//! it unless it knows of collations.

use super::test::Members;
use super::{Comparison, Test};
use crate::query::set::SortedValues;
use ebbdb_index::{Collation, OwnedValue, Value, holds_text, type_rank};

#[derive(Clone, Debug)]
pub(crate) struct Collated {
    pub collation: Collation,
    /// A comparison or an `$in`, as it was given.
    pub written: Test,
    /// The same, with its values in their collated form.
    pub keyed: Test,
}

impl Test {
    /// This test under `collation`.
    #[inline]
    pub(super) fn under(self, collation: &Collation) -> Self {
        if collation.is_simple() || !self.compares_text() { self } else { self.collated(collation) }
    }

    #[inline(never)]
    fn collated(self, collation: &Collation) -> Self {
        let keyed = match &self {
            Self::Compare(comparison, value) => {
                Self::Compare(*comparison, collation.apply(value.as_value()).as_value().to_owned())
            }
            Self::In(members) => {
                let all: Vec<_> =
                    members.values().iter().map(|it| collation.apply(it.as_value())).collect();
                let values = SortedValues::new(all.iter().map(|it| it.as_value()));
                Self::In(Members { values, patterns: members.patterns.clone() })
            }
            _ => unreachable!("no other test compares text"),
        };
        Self::Collated(Box::new(Collated { collation: collation.clone(), written: self, keyed }))
    }

    fn compares_text(&self) -> bool {
        let has_text = |value: &OwnedValue| holds_text(value.as_value());
        match self {
            Self::Compare(_, value) => has_text(value),
            Self::In(members) => members.values().iter().any(has_text),
            _ => false,
        }
    }

    /// The test with the strings that it was given.
    pub(crate) fn as_written(&self) -> &Self {
        if let Self::Collated(collated) = self { &collated.written } else { self }
    }

    /// The test that means the same for values in their form under `collation`, if there is one.
    /// Its patterns are still for the texts themselves.
    #[inline]
    pub(crate) fn keyed_under(&self, collation: &Collation) -> Option<&Self> {
        match self {
            Self::Collated(own) => (own.collation == *collation).then_some(&own.keyed),
            _ => (collation.is_simple() || !self.compares_text()).then_some(self),
        }
    }
}

impl Collated {
    #[inline(never)]
    pub(super) fn accepts(&self, value: Value) -> bool {
        let key = || self.collation.apply(value);
        match &self.keyed {
            Test::In(members) => {
                members.patterns.iter().any(|pattern| pattern.accepts(value))
                    || members.values.contains(key().as_value())
            }
            Test::Compare(comparison, operand) => {
                type_rank(value.kind()) == type_rank(operand.as_value().kind())
                    && Comparison::accepts(*comparison, key().as_value(), operand.as_value())
            }
            _ => unreachable!("no other test is collated"),
        }
    }

    pub(super) fn simplified(self) -> Self {
        Self { written: self.written.simplified(), keyed: self.keyed.simplified(), ..self }
    }
}
