//! A filter as the planner sees it: negations are moved down to single tests, and `$expr` is opened.

use super::{Comparison, Filter, Node, Test, implies};
use crate::query::expression::inspect::Condition;
use crate::query::value::elements;
use ebbdb_index::{Collation, Value};

/// Something that is true of a document. Each string is a path.
pub(crate) enum Demand<'a> {
    All(Vec<Self>),
    Any(Vec<Clause<'a>>),
    /// Some value at the path passes the test.
    Passes(&'a str, &'a Test),
    /// No value at the path passes the test.
    Fails(&'a str, &'a Test),
    /// One element of an array at the path meets a demand whose paths begin in that element.
    ElementFields(&'a str, Box<Self>),
    /// One element of an array at the path, taken whole, meets a demand whose paths are empty.
    ElementValue(&'a str, Box<Self>),
    /// The field compares so as an expression has it: across types, with an array as one value, and
    /// with a missing field as undefined. A path through an array gives an array.
    Compares(&'a str, Comparison, Value<'a>, &'a Collation),
    /// Only the filter can tell.
    Unknown,
}

/// One of several ways to match.
pub(crate) struct Clause<'a> {
    pub demand: Demand<'a>,
    /// The part of the filter that it stands for, if there is one.
    node: Option<&'a Node>,
}

/// The parts of a partial index's filter that a query has not been shown to imply.
pub(crate) struct Unproven<'a>(Vec<&'a Node>);

impl Filter {
    pub(crate) fn demand(&self) -> Demand<'_> {
        Demand::of(&self.root, true)
    }

    /// What is left to prove of this filter for a document that matches `query`.
    pub(crate) fn unproven_by(&self, query: &Self) -> Unproven<'_> {
        let parts = self.conjuncts().iter();
        Unproven(parts.filter(|part| !implies::implies(&query.root, part)).collect())
    }
}

impl Unproven<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn follows_from(&self, clause: &Clause) -> bool {
        self.0.iter().all(|part| clause.node.is_some_and(|node| implies::implies(node, part)))
    }
}

impl<'a> Demand<'a> {
    /// The demands that together make this one.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            whole => std::slice::from_ref(whole),
        }
    }

    /// Whether it says anything of the values at `path`.
    pub fn concerns(&self, path: &str) -> bool {
        self.parts().iter().any(|part| match part {
            Self::All(_) => part.concerns(path),
            Self::Any(clauses) => clauses.iter().all(|clause| clause.demand.concerns(path)),
            Self::ElementFields(array, _) => path.starts_with(array),
            Self::Passes(own, _)
            | Self::Fails(own, _)
            | Self::ElementValue(own, _)
            | Self::Compares(own, ..) => *own == path,
            Self::Unknown => false,
        })
    }

    /// What is true of a document that `matches` the node, or else of one that does not.
    fn of(node: &'a Node, matches: bool) -> Self {
        match (node, matches) {
            (Node::And(nodes), true) | (Node::Or(nodes), false) => {
                Self::all(nodes.iter().map(|node| Self::of(node, matches)))
            }
            (Node::Or(nodes), true) | (Node::And(nodes), false) => {
                let clause = |node| Clause {
                    demand: Self::of(node, matches),
                    node: matches.then_some(node),
                };
                Self::Any(nodes.iter().map(clause).collect())
            }
            (Node::Not(node), _) => Self::of(node, !matches),
            (Node::Path(path, Test::ElementFields(node)), true) => {
                Self::ElementFields(path.as_str(), Self::of(node, true).into())
            }
            (Node::Path(path, Test::ElementValue(node)), true) => {
                Self::ElementValue(path.as_str(), Self::of(node, true).into())
            }
            (Node::Path(path, test), true) => Self::Passes(path.as_str(), test),
            (Node::Path(path, test), false) => Self::Fails(path.as_str(), test),
            (Node::Expr(expression), true) => Self::of_condition(expression.as_condition()),
            (Node::Expr(_) | Node::Schema(_), _) => Self::Unknown,
        }
    }

    fn of_condition(condition: Condition<'a>) -> Self {
        let clause = |demand| Clause { demand, node: None };
        match condition {
            Condition::All(all) => Self::all(all.into_iter().map(Self::of_condition)),
            Condition::Any(any) => {
                Self::Any(any.into_iter().map(Self::of_condition).map(clause).collect())
            }
            Condition::Compare(path, comparison, constant, collation) => {
                Self::Compares(path.as_str(), comparison, constant, collation)
            }
            Condition::In(path, array, collation) => {
                let equals =
                    |member| Self::Compares(path.as_str(), Comparison::Eq, member, collation);
                Self::Any(elements(array).into_iter().flatten().map(equals).map(clause).collect())
            }
            Condition::Constant(true) => Self::All(Vec::new()),
            Condition::Constant(false) => Self::Any(Vec::new()),
            Condition::Other => Self::Unknown,
        }
    }

    fn all(demands: impl ExactSizeIterator<Item = Self>) -> Self {
        let mut flat = Vec::with_capacity(demands.len());
        for demand in demands {
            match demand {
                Self::All(nested) => flat.extend(nested),
                demand => flat.push(demand),
            }
        }
        Self::All(flat)
    }
}
