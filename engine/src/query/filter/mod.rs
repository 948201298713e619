//! Filters: which documents a query selects.
//!
//! A filter is a tree of [`Node`]s whose leaves apply one [`Test`] to the values at one path. To
//! add an operator, give it a `Test` in `test.rs` and a line in `parse.rs`.

mod bits;
mod canonical;
mod collated;
mod demand;
mod implies;
mod matching;
mod parse;
mod partial;
pub(super) mod pattern;
mod schema;
mod test;
mod walk;

pub(crate) use demand::{Clause, Demand, Unproven};
pub(super) use matching::ElementFilter;
pub(crate) use test::{Comparison, Test};

use super::expression::Expression;
use super::path::Path;
use super::work::Budget;
use super::{Context, Environment};
use crate::Result;
use bson::RawDocument;
use bson::spec::ElementType;
use canonical::Canonical;
use collated::Collated;
use ebbdb_index::{Collation, OwnedValue, Value};
use parse::Parser;
use schema::Schema;
use walk::Subject;

/// A parsed query filter. The default one matches every document.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    root: Node,
    collation: Collation,
    /// The size of the BSON that it was parsed from.
    source_bytes: usize,
}

/// A part of a filter. An empty `And` matches everything, and an empty `Or` nothing.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
    /// Some value at the path passes the test.
    Path(Path, Test),
    Expr(Expression),
    Schema(Schema),
}

impl Default for Filter {
    fn default() -> Self {
        Self::everything(&Environment::default())
    }
}

impl Filter {
    pub(crate) fn parse(filter: &RawDocument) -> Result<Self> {
        Self::parse_in(filter, &Environment::default())
    }

    pub(crate) fn parse_in(filter: &RawDocument, environment: &Environment) -> Result<Self> {
        if filter.is_empty() {
            return Ok(Self::everything(environment));
        }
        let root = Parser::in_environment(environment.clone()).filter(filter)?.simplified();
        Ok(Self { root, source_bytes: filter.as_bytes().len(), ..Self::everything(environment) })
    }

    /// The filter `{}`.
    pub(crate) fn everything(environment: &Environment) -> Self {
        let collation = environment.collation().clone();
        Self { root: Node::And(Vec::new()), collation, source_bytes: 0 }
    }

    /// The collation that it was parsed under, which is that of its whole operation.
    pub(crate) fn collation(&self) -> &Collation {
        &self.collation
    }

    /// The filter `{_id: {$eq: id}}`.
    pub(crate) fn of_id(id: OwnedValue, collation: &Collation) -> Self {
        let source_bytes = id.as_value().payload().len();
        let test = Test::Compare(Comparison::Eq, id).under(collation);
        Self { root: Node::Path(Path::id(), test), collation: collation.clone(), source_bytes }
    }

    /// Checks a new index's `partialFilterExpression`, which may use only a few operators.
    pub(crate) fn check_partial(filter: &RawDocument) -> Result<()> {
        partial::check(&Parser::without_expressions(&Collation::default()).filter(filter)?)
    }

    /// Parses the `partialFilterExpression` of an index that is in the catalog.
    pub(crate) fn parse_partial(filter: &RawDocument, collation: &Collation) -> Result<Self> {
        let root = Parser::for_catalog(collation).filter(filter)?;
        partial::check(&root)?;
        let (collation, source_bytes) = (collation.clone(), filter.as_bytes().len());
        Ok(Self { root: root.simplified(), collation, source_bytes })
    }

    /// For a filter from the catalog: why one of its patterns matches no text, if one is unreadable.
    pub(crate) fn unreadable_pattern(&self) -> Option<&crate::Error> {
        partial::unreadable_pattern(&self.root)
    }

    /// Whether two partial filters differ only in how they are spelled.
    pub(crate) fn is_same_partial(&self, other: &Self) -> bool {
        Canonical::of(&self.root).is_some_and(|own| Some(own) == Canonical::of(&other.root))
    }

    #[inline]
    pub(crate) fn matches(&self, document: &RawDocument, context: &Context) -> Result<bool> {
        match &self.root {
            Node::Path(path, test) => Ok(test.passes_in(document, path)),
            root => root.matches_document(document, context, &Budget::new()),
        }
    }

    /// A rough measure of its memory.
    pub(crate) fn held_bytes(&self) -> usize {
        size_of::<Self>() + 8 * self.source_bytes
    }

    /// Whether it matches every document without looking.
    pub(crate) fn is_empty(&self) -> bool {
        self.conjuncts().is_empty()
    }

    /// How many things a document must satisfy.
    pub(crate) fn conjunct_count(&self) -> usize {
        self.conjuncts().len()
    }

    /// The tests of one path each that every matching document passes.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = (&str, &Test)> {
        self.conjuncts().iter().filter_map(|node| match node {
            Node::Path(path, test) => Some((path.as_str(), test)),
            _ => None,
        })
    }

    /// The `_id` that a matching document must have, in the order of bytes. Under a collation many
    /// strings are equal, so there is none.
    pub(crate) fn id_equality(&self) -> Option<Value<'_>> {
        self.conditions().find_map(|(path, test)| match test {
            Test::Compare(Comparison::Eq, id) if path == "_id" => Some(id.as_value()),
            _ => None,
        })
    }

    /// Values that a matching document has, each in the top-level field of that name or in an array
    /// there. Null is none of them, since a missing field equals it too.
    pub(crate) fn required_values(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.conditions().filter_map(|(path, test)| match test {
            Test::Compare(Comparison::Eq, value) if !path.contains('.') => {
                Some((path, value.as_value()))
                    .filter(|(_, value)| value.kind() != ElementType::Null)
            }
            _ => None,
        })
    }

    /// True only if every document that matches `self` also matches `other`. It may miss cases.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        implies::implies(&self.root, &other.root)
    }

    /// Refuses a filter that an upsert cannot have, whether or not it comes to insert.
    pub(crate) fn check_upsert(&self) -> Result<()> {
        if self.root.has_expression() {
            return Err(parse::expression_refused("the filter of an upsert"));
        }
        Ok(())
    }

    /// The filter that matches what both do.
    pub(super) fn and(self, other: Self) -> Self {
        let collation = if self.collation.is_simple() { other.collation } else { self.collation };
        let source_bytes = self.source_bytes + other.source_bytes;
        Self { root: Node::And(vec![self.root, other.root]).simplified(), collation, source_bytes }
    }

    pub(super) fn equalities(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.conditions().filter_map(|(path, test)| match test.as_written() {
            Test::Compare(Comparison::Eq, value) => Some((path, value.as_value())),
            _ => None,
        })
    }

    /// The array position that `$` stands for in a document that matches.
    pub(super) fn matched_position(&self, document: &RawDocument) -> Option<usize> {
        let subject = Subject::Fields(Value::of_document(document));
        let positions = self.conjuncts().iter().filter_map(|node| {
            let Node::Path(path, test) = node else { return None };
            let position = test.find(subject, path)?.position?;
            Some(((test.precedence(), path.as_str()), position))
        });
        positions.max_by_key(|(precedence, _)| *precedence).map(|(_, position)| position)
    }

    fn conjuncts(&self) -> &[Node] {
        match &self.root {
            Node::And(nodes) => nodes,
            node => std::slice::from_ref(node),
        }
    }
}

impl Node {
    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The one node, or else `combine` of them all.
    fn one_or(combine: fn(Vec<Self>) -> Self, nodes: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(nodes).map_or_else(combine, |[node]| node)
    }

    /// The same filter with nested conjunctions lifted, so that the planner and upserts see them.
    fn simplified(self) -> Self {
        match self {
            Self::And(nodes) => {
                let mut flat = Vec::with_capacity(nodes.len());
                for node in nodes {
                    match node.simplified() {
                        Self::And(nested) => flat.extend(nested),
                        node => flat.push(node),
                    }
                }
                Self::one_or(Self::And, flat)
            }
            Self::Or(nodes) => {
                Self::one_or(Self::Or, nodes.into_iter().map(Self::simplified).collect())
            }
            Self::Path(path, test) => Self::Path(path, test.simplified()),
            node => node,
        }
    }

    /// Calls `each` with every node that combines no others.
    fn for_each_leaf<'a>(&'a self, each: &mut impl FnMut(&'a Self)) {
        match self {
            Self::And(nodes) | Self::Or(nodes) => {
                nodes.iter().for_each(|node| node.for_each_leaf(each));
            }
            Self::Not(node) => node.for_each_leaf(each),
            leaf => each(leaf),
        }
    }

    fn has_expression(&self) -> bool {
        let mut found = false;
        self.for_each_leaf(&mut |leaf| found |= matches!(leaf, Self::Expr(_)));
        found
    }
}
