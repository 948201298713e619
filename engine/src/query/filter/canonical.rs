//! One form for the spellings of a partial filter that MongoDB takes for the same filter.
//!
//! The order of clauses, their nesting, the type of a number and `$or` against `$in` make no
//! difference. Under one collation, equal forms select the same documents, though the reverse does
//! not hold.

use super::{Comparison, Node, Test};
use ebbdb_index::{Direction, OwnedValue, encode_key};
use std::collections::{BTreeMap, BTreeSet};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Canonical<'a> {
    And(Vec<Self>),
    Or(Vec<Self>),
    /// The keys of the values, and the patterns, that the path may equal or match.
    In(&'a str, BTreeSet<Vec<u8>>, Vec<&'a [u8]>),
    Range(&'a str, u8, Vec<u8>),
    Exists(&'a str),
    Type(&'a str, Vec<u8>),
}

impl<'a> Canonical<'a> {
    /// `None` if the filter has something that a partial one cannot.
    pub fn of(node: &'a Node) -> Option<Self> {
        let all = |nodes: &'a [Node]| nodes.iter().map(Self::of).collect::<Option<Vec<_>>>();
        match node {
            Node::And(nodes) => all(nodes).map(Self::conjunction),
            Node::Or(nodes) => all(nodes).map(Self::disjunction),
            Node::Path(path, test) => Self::of_test(path.as_str(), test),
            Node::Not(_) | Node::Expr(_) | Node::Schema(_) => None,
        }
    }

    fn of_test(path: &'a str, test: &'a Test) -> Option<Self> {
        Some(match test {
            Test::Compare(Comparison::Eq, value) => Self::In(path, [key(value)].into(), Vec::new()),
            Test::Compare(comparison, bound) => Self::Range(path, *comparison as u8, key(bound)),
            Test::In(members) => {
                let patterns = members.patterns.iter().map(|pattern| pattern.source());
                Self::In(path, members.values().iter().map(key).collect(), patterns.collect())
            }
            Test::Collated(collated) => Self::of_test(path, &collated.keyed)?,
            Test::Exists => Self::Exists(path),
            Test::Type(kinds) => Self::Type(path, kinds.iter().map(|kind| *kind as u8).collect()),
            _ => return None,
        })
    }

    fn conjunction(clauses: Vec<Self>) -> Self {
        let lifted = clauses.into_iter().flat_map(|clause| match clause {
            Self::And(nested) => nested,
            other => vec![other],
        });
        Self::sorted(Self::And, lifted.collect())
    }

    fn disjunction(clauses: Vec<Self>) -> Self {
        let lifted = clauses.into_iter().flat_map(|clause| match clause {
            Self::Or(nested) => nested,
            other => vec![other],
        });
        let (mut clauses, mut by_path) = (Vec::new(), BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new());
        for clause in lifted {
            match clause {
                Self::In(path, keys, patterns) => {
                    let members = by_path.entry(path).or_default();
                    members.0.extend(keys);
                    members.1.extend(patterns);
                }
                other => clauses.push(other),
            }
        }
        let merged =
            by_path.into_iter().map(|(path, members)| Self::In(path, members.0, members.1));
        clauses.extend(merged);
        Self::sorted(Self::Or, clauses)
    }

    fn sorted(combine: fn(Vec<Self>) -> Self, mut clauses: Vec<Self>) -> Self {
        clauses.sort();
        <[Self; 1]>::try_from(clauses).map_or_else(combine, |[only]| only)
    }
}

fn key(value: &OwnedValue) -> Vec<u8> {
    let mut key = Vec::new();
    encode_key(value.as_value(), Direction::Ascending, &mut key);
    key
}
