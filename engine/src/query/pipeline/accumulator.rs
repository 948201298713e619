//! The accumulators of `$group`.

use crate::query::expression::Expression;
use crate::query::number::Sum;
use crate::query::output::Output;
use crate::query::value::{Datum, document_for, is_array, is_null};
use crate::query::work::Budget;
use crate::query::{Context, Environment, OrderedMap, ValueSet, refused, unknown_name};
use crate::{Code, Result};
use bson::RawDocument;
use ebbdb_index::{Number, OwnedValue, Value, compare, fields};
use std::cmp::Ordering;

const UNSUPPORTED: &str = "$accumulator $bottom $bottomN $concatArrays $firstN $lastN $maxN $median \
    $minN $percentile $setUnion $stdDevPop $stdDevSamp $top $topN";

/// What a hash table spends on an entry besides its contents.
const ENTRY_BYTES: usize = 48;

/// A parsed `{operator: operand}`. It keeps a [`Tally`] for each group.
#[derive(Clone, Debug)]
pub(super) struct Accumulator {
    kind: Kind,
    input: Expression,
}

impl Accumulator {
    pub fn parse(operator: &str, operand: Value, environment: &Environment) -> Result<Self> {
        match operator {
            _ if is_array(operand) => {
                Err(refused(40237, format!("{operator} needs one expression, not an array")))
            }
            "$count" if operand.as_document().is_some_and(RawDocument::is_empty) => {
                Ok(Self::count())
            }
            "$count" => Err(refused(Code::TYPE_MISMATCH.0, "$count must be {$count: {}}")),
            _ => Ok(Self {
                kind: Kind::parse(operator)?,
                input: Expression::parse(operand, environment)?,
            }),
        }
    }

    /// `{$sum: 1}`.
    pub fn count() -> Self {
        Self { kind: Kind::Sum, input: Expression::constant(1) }
    }

    /// Whether its result is the number of documents.
    pub fn counts(&self) -> bool {
        let step = self.input.as_constant().and_then(Value::as_number);
        matches!((self.kind, step), (Kind::Sum, Some(Number::Int(1))))
    }

    /// The state of a new group, which may depend on the group's `_id`.
    pub fn start(&self, _id: Value, _context: &Context) -> Result<Tally> {
        Ok(Tally::new(self.kind))
    }

    pub fn add(
        &self,
        tally: &mut Tally,
        document: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<()> {
        tally.add(self.input.evaluate(document, context, budget)?.value())
    }

    pub fn finish(&self, tally: Tally) -> Result<Datum<'static>> {
        tally.finish()
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    Push,
    AddToSet,
    MergeObjects,
}

impl Kind {
    fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "$sum" => Self::Sum,
            "$avg" => Self::Avg,
            "$min" => Self::Min,
            "$max" => Self::Max,
            "$first" => Self::First,
            "$last" => Self::Last,
            "$push" => Self::Push,
            "$addToSet" => Self::AddToSet,
            "$mergeObjects" => Self::MergeObjects,
            _ => return Err(unknown_name("accumulator", name, UNSUPPORTED, Code(15952))),
        })
    }
}

/// One accumulator's state for one group.
pub(super) enum Tally {
    Sum(Sum),
    Avg(Sum),
    /// The value that compares so to all others.
    Extreme(Ordering, Option<OwnedValue>),
    First(Option<OwnedValue>),
    Last(Option<OwnedValue>),
    Push(Output),
    AddToSet {
        members: Output,
        seen: Box<ValueSet>,
        bytes: usize,
    },
    MergeObjects {
        latest: OrderedMap<Box<[u8]>, OwnedValue>,
        bytes: usize,
    },
}

impl Tally {
    fn new(kind: Kind) -> Self {
        match kind {
            Kind::Sum => Self::Sum(Sum::default()),
            Kind::Avg => Self::Avg(Sum::default()),
            Kind::Min => Self::Extreme(Ordering::Less, None),
            Kind::Max => Self::Extreme(Ordering::Greater, None),
            Kind::First => Self::First(None),
            Kind::Last => Self::Last(None),
            Kind::Push => Self::Push(Output::new()),
            Kind::AddToSet => {
                Self::AddToSet { members: Output::new(), seen: Box::default(), bytes: 0 }
            }
            Kind::MergeObjects => Self::MergeObjects { latest: OrderedMap::default(), bytes: 0 },
        }
    }

    fn add(&mut self, input: Option<Value>) -> Result<()> {
        let value = input.unwrap_or(Value::NULL);
        match self {
            Self::Sum(sum) | Self::Avg(sum) => {
                value.as_number().into_iter().for_each(|n| sum.add(n))
            }
            Self::First(Some(_)) => {}
            Self::First(kept) | Self::Last(kept) => *kept = Some(value.to_owned()),
            Self::Push(_) | Self::AddToSet { .. } if input.is_none() => {}
            Self::Push(array) => array.push(value)?,
            Self::AddToSet { members, seen, bytes } => {
                if seen.insert(value) {
                    *bytes += ENTRY_BYTES + 2 * value.payload().len();
                    members.push(value)?;
                }
            }
            Self::Extreme(..) | Self::MergeObjects { .. } if is_null(value) => {}
            Self::Extreme(wanted, best) => {
                if best.as_ref().is_none_or(|best| compare(value, best.as_value()) == *wanted) {
                    *best = Some(value.to_owned());
                }
            }
            Self::MergeObjects { latest, bytes } => {
                for (name, value) in fields(document_for("$mergeObjects", value, Code(5911200))?) {
                    let size = |value: Value| ENTRY_BYTES + name.len() + value.payload().len();
                    *bytes += size(value);
                    let old = latest.insert(name.into(), value.to_owned());
                    *bytes -= old.map_or(0, |old| size(old.as_value()));
                }
            }
        }
        Ok(())
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Sum(_) | Self::Avg(_) => 0,
                Self::Extreme(_, kept) | Self::First(kept) | Self::Last(kept) => {
                    kept.as_ref().map_or(0, |kept| kept.as_value().payload().len())
                }
                Self::Push(array) => array.bytes(),
                Self::AddToSet { bytes, .. } | Self::MergeObjects { bytes, .. } => *bytes,
            }
    }

    fn finish(self) -> Result<Datum<'static>> {
        Ok(match self {
            Self::Sum(sum) => Datum::new(sum.total()),
            Self::Avg(sum) => sum.average().map_or(Datum::NULL, Datum::new),
            Self::Extreme(_, kept) | Self::First(kept) | Self::Last(kept) => {
                kept.map_or(Datum::NULL, Datum::Owned)
            }
            Self::Push(members) | Self::AddToSet { members, .. } => {
                Datum::Owned(members.into_array())
            }
            Self::MergeObjects { latest, .. } => {
                let fields = latest.iter().map(|(name, value)| (&**name, value.as_value()));
                Datum::new(Output::document_of(fields)?)
            }
        })
    }
}
