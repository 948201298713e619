//! The accumulators of `$group`.
//!
//! `parse.rs` lists every accumulator with the form of its operand. To add one, give it a line
//! there, and a state in `tally.rs`.

mod best;
mod parse;
mod tally;

pub(super) use tally::Tally;

use crate::Result;
use crate::query::expression::Expression;
use crate::query::number::{Population, Ranks};
use crate::query::value::{Datum, whole_number};
use crate::query::work::Budget;
use crate::query::{Context, Sort, refused};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Number, Value};
use std::cmp::Ordering;

/// A parsed `{operator: operand}`. It keeps a [`Tally`] for each group.
#[derive(Clone, Debug)]
pub(super) struct Accumulator {
    kind: Kind,
    input: Expression,
    /// The argument `n`, of those that keep so many values.
    most: Option<Expression>,
    /// The argument `sortBy`.
    sort: Option<Sort>,
    /// The argument `p`.
    ranks: Ranks,
    collation: Collation,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Sum,
    Avg,
    Deviation(Population),
    Percentile,
    /// The value that compares so to all others.
    Extreme(Ordering),
    /// The values at one end of an order: that of `sortBy`, or else their own.
    Best(Ordering),
    First,
    Last,
    FirstN,
    LastN,
    Push,
    ConcatArrays,
    AddToSet,
    SetUnion,
    MergeObjects,
}

impl Accumulator {
    fn new(kind: Kind, input: Expression) -> Self {
        Self {
            kind,
            input,
            most: None,
            sort: None,
            ranks: Ranks::Median,
            collation: Collation::default(),
        }
    }

    /// `{$sum: 1}`.
    pub fn count() -> Self {
        Self::new(Kind::Sum, Expression::constant(1))
    }

    /// Whether its result is the number of documents.
    pub fn counts(&self) -> bool {
        let step = self.input.as_constant().and_then(Value::as_number);
        matches!((self.kind, step), (Kind::Sum, Some(Number::Int(1))))
    }

    /// Whether MongoDB promises a result that follows the order in which documents come.
    pub fn depends_on_order(&self) -> bool {
        use Kind::*;
        matches!(self.kind, First | Last | FirstN | LastN | Push | ConcatArrays | MergeObjects)
            || self.sort.is_some()
    }

    /// Shows each path that it reads from a document. One with no parts is the whole document.
    pub fn visit_paths(&self, visit: &mut impl FnMut(&[String])) {
        self.input.visit_paths(visit);
        for (path, _) in self.sort.iter().flat_map(Sort::fields) {
            visit(&path.split('.').map(String::from).collect::<Vec<_>>());
        }
    }

    /// The state of a new group, which may depend on the group's `_id`.
    pub fn start(&self, id: Value, context: &Context) -> Result<Tally> {
        let Some(most) = &self.most else { return Ok(Tally::new(self.kind, 1)) };
        let (nothing, budget) = (RawDocumentBuf::new(), Budget::new());
        let most = most.evaluate(id.as_document().unwrap_or(&nothing), context, &budget)?;
        match most.value().map(whole_number) {
            Some(Some(most @ 1..)) => {
                Ok(Tally::new(self.kind, most.try_into().unwrap_or(usize::MAX)))
            }
            Some(_) => Err(refused(7548606, "an accumulator's n must be a whole number above 0")),
            None => Err(refused(
                7548607,
                "an accumulator's n can use only the fields of the group's _id",
            )),
        }
    }

    #[inline]
    pub fn add(
        &self,
        tally: &mut Tally,
        document: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<()> {
        let input = self.input.evaluate(document, context, budget)?;
        match (tally, &self.sort) {
            (Tally::Best(best), Some(sort)) => {
                best.offer(input.or_null(), |key| sort.key(document, key))
            }
            (tally, _) => tally.add(input.value(), &self.collation),
        }
    }

    pub fn finish(&self, tally: Tally) -> Result<Datum<'static>> {
        tally.finish(self)
    }
}
