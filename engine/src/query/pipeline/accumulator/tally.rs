//! What an accumulator keeps for one group.

use super::best::Best;
use super::{Accumulator, Kind};
use crate::query::number::{Deviation, Population, Samples, Sum};
use crate::query::output::Output;
use crate::query::value::{Datum, document_for, elements, is_null, wrong_type};
use crate::query::{OrderedMap, ValueSet};
use crate::{Code, Result};
use ebbdb_index::{Collation, Direction, OwnedValue, Value, compare, fields};
use std::cmp::Ordering;
use std::collections::VecDeque;

/// What a hash table or a queue spends on an entry besides its contents.
const ENTRY_BYTES: usize = 48;

pub(in crate::query::pipeline) enum Tally {
    Sum(Sum),
    Avg(Sum),
    Deviation(Population, Deviation),
    Percentile(Samples),
    Extreme(Ordering, Option<OwnedValue>),
    Best(Box<Best>),
    First(Option<OwnedValue>),
    Last(Option<OwnedValue>),
    FirstN {
        kept: Output,
        room: usize,
    },
    LastN {
        kept: VecDeque<OwnedValue>,
        most: usize,
        bytes: usize,
    },
    Push(List),
    /// The elements of arrays.
    Join(List),
    MergeObjects {
        latest: OrderedMap<Box<[u8]>, OwnedValue>,
        bytes: usize,
    },
}

/// An array that grows.
pub(in crate::query::pipeline) struct List {
    elements: Output,
    /// Its members, if it takes each only once.
    seen: Option<Box<ValueSet>>,
}

impl List {
    fn new(seen: Option<Box<ValueSet>>) -> Self {
        Self { elements: Output::new(), seen }
    }

    fn push(&mut self, value: Value, collation: &Collation) -> Result<()> {
        if self.seen.as_mut().is_none_or(|seen| seen.insert(collation.apply(value).as_value())) {
            self.elements.push(value)?;
        }
        Ok(())
    }
}

impl Tally {
    /// `most` is how many values to keep, for the kinds that keep so many.
    pub(super) fn new(kind: Kind, most: usize) -> Self {
        match kind {
            Kind::Sum => Self::Sum(Sum::default()),
            Kind::Avg => Self::Avg(Sum::default()),
            Kind::Deviation(population) => Self::Deviation(population, Deviation::default()),
            Kind::Percentile => Self::Percentile(Samples::default()),
            Kind::Extreme(wanted) => Self::Extreme(wanted, None),
            Kind::Best(wanted) => Self::Best(Box::new(Best::new(wanted, most))),
            Kind::First => Self::First(None),
            Kind::Last => Self::Last(None),
            Kind::FirstN => Self::FirstN { kept: Output::new(), room: most },
            Kind::LastN => Self::LastN { kept: VecDeque::new(), most, bytes: 0 },
            Kind::Push => Self::Push(List::new(None)),
            Kind::AddToSet => Self::Push(List::new(Some(Box::default()))),
            Kind::ConcatArrays => Self::Join(List::new(None)),
            Kind::SetUnion => Self::Join(List::new(Some(Box::default()))),
            Kind::MergeObjects => Self::MergeObjects { latest: OrderedMap::default(), bytes: 0 },
        }
    }

    pub(super) fn add(&mut self, input: Option<Value>, collation: &Collation) -> Result<()> {
        let value = input.unwrap_or(Value::NULL);
        let number = || value.as_number().into_iter();
        match self {
            Self::Sum(sum) | Self::Avg(sum) => number().for_each(|n| sum.add(n)),
            Self::Deviation(_, deviation) => number().for_each(|n| deviation.add(n)),
            Self::Percentile(samples) => number().for_each(|n| samples.add(n)),
            Self::First(Some(_)) | Self::FirstN { room: 0, .. } => {}
            Self::First(kept) | Self::Last(kept) => *kept = Some(value.to_owned()),
            Self::FirstN { kept, room } => {
                kept.push(value)?;
                *room -= 1;
            }
            Self::LastN { kept, most, bytes } => {
                let size = |value: Value| ENTRY_BYTES + value.payload().len();
                if kept.len() == *most {
                    *bytes -= kept.pop_front().map_or(0, |old| size(old.as_value()));
                }
                *bytes += size(value);
                kept.push_back(value.to_owned());
            }
            Self::Push(_) | Self::Join(_) if input.is_none() => {}
            Self::Push(list) => list.push(value, collation)?,
            Self::Join(list) => {
                let not_array = || {
                    wrong_type(Code::TYPE_MISMATCH, "$concatArrays or $setUnion", "arrays", input)
                };
                elements(value)
                    .ok_or_else(not_array)?
                    .try_for_each(|element| list.push(element, collation))?;
            }
            Self::Extreme(..) | Self::Best(_) | Self::MergeObjects { .. } if is_null(value) => {}
            Self::Extreme(wanted, best) => {
                if best.as_ref().is_none_or(|best| compare(value, best.as_value()) == *wanted) {
                    *best = Some(value.to_owned());
                }
            }
            Self::Best(best) => best.offer(value, |key| {
                collation.encode_key(value, Direction::Ascending, key);
                Ok(())
            })?,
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
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Sum(_) | Self::Avg(_) | Self::Deviation(..) => 0,
                Self::Percentile(samples) => samples.bytes(),
                Self::Extreme(_, kept) | Self::First(kept) | Self::Last(kept) => {
                    kept.as_ref().map_or(0, |kept| kept.as_value().payload().len())
                }
                Self::Best(best) => best.bytes(),
                Self::FirstN { kept, .. } => kept.bytes(),
                Self::Push(list) | Self::Join(list) => {
                    list.elements.bytes() + list.seen.as_ref().map_or(0, |seen| seen.bytes())
                }
                Self::LastN { bytes, .. } | Self::MergeObjects { bytes, .. } => *bytes,
            }
    }

    pub(super) fn finish(self, accumulator: &Accumulator) -> Result<Datum<'static>> {
        Ok(match self {
            Self::Sum(sum) => Datum::new(sum.total()),
            Self::Avg(sum) => sum.average().map_or(Datum::NULL, Datum::new),
            Self::Deviation(population, deviation) => {
                deviation.of(population).map_or(Datum::NULL, Datum::new)
            }
            Self::Percentile(samples) => Datum::Owned(samples.at(&accumulator.ranks)?),
            Self::Extreme(_, kept) | Self::First(kept) | Self::Last(kept) => {
                kept.map_or(Datum::NULL, Datum::Owned)
            }
            Self::Best(best) => match accumulator {
                Accumulator { most: None, .. } => Datum::copy_of(best.best_first().next()),
                // `$bottomN` gives its values in the order of `sortBy`, so with the best last.
                Accumulator { sort: Some(_), kind: Kind::Best(Ordering::Greater), .. } => {
                    Datum::Owned(Output::array_of(best.best_first().rev())?)
                }
                _ => Datum::Owned(Output::array_of(best.best_first())?),
            },
            Self::FirstN { kept, .. } => Datum::Owned(kept.into_array()),
            Self::LastN { kept, .. } => {
                Datum::Owned(Output::array_of(kept.iter().map(OwnedValue::as_value))?)
            }
            Self::Push(list) | Self::Join(list) => Datum::Owned(list.elements.into_array()),
            Self::MergeObjects { latest, .. } => {
                let fields = latest.iter().map(|(name, value)| (&**name, value.as_value()));
                Datum::new(Output::document_of(fields)?)
            }
        })
    }
}
