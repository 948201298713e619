//! The accumulators of `$group`.

use crate::query::number::Sum;
use crate::query::output::Output;
use crate::query::value::{Datum, document_for, is_null};
use crate::query::{OrderedMap, ValueSet, unknown_name};
use crate::{Code, Result};
use ebbdb_index::{OwnedValue, Value, compare, fields};
use std::cmp::Ordering;

const UNSUPPORTED: &str = "$accumulator $bottom $bottomN $concatArrays $firstN $lastN $maxN $median \
    $minN $percentile $setUnion $stdDevPop $stdDevSamp $top $topN";

/// What a hash table spends on an entry besides its contents.
const ENTRY_BYTES: usize = 48;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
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
    pub fn parse(name: &str) -> Result<Self> {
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
pub(super) enum Accumulator {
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

impl Accumulator {
    pub fn new(kind: Kind) -> Self {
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

    pub fn add(&mut self, input: Option<Value>) -> Result<()> {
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

    pub fn finish(self) -> Result<Datum<'static>> {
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
