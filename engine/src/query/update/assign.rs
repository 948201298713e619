//! The commonest updates: a `$set` of a few top-level fields, as when a deadline is extended, and an
//! `$inc` of one, as when a request is counted.
//!
//! They give what the tree of operators would, without the cost of building one.

use super::modifier::{calculate, is_same_number};
use super::tree::Name;
use crate::Result;
use crate::query::number::Operation;
use crate::query::output::Output;
use crate::query::path::is_short_name;
use crate::query::value::{children, text};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Number, Value, field, fields, only_field};
use smallvec::{SmallVec, smallvec};

/// Each field of a document is compared with all of them.
const MAX_FIELDS: usize = 8;

type NewValues<'a> = SmallVec<[(&'a [u8], Value<'a>); MAX_FIELDS]>;

/// The operand of the `$set`.
#[derive(Clone, Debug)]
pub(super) struct Assignments(RawDocumentBuf);

#[derive(Clone, Debug)]
pub(super) struct Increment {
    name: String,
    by: Number,
}

impl Assignments {
    /// `None` unless `update` is only such a `$set`, and no fault can be found with its names.
    pub fn of(update: &RawDocument) -> Option<Self> {
        let operand = only_field(update, "$set")?.as_document()?;
        let mut names = fields(operand).map(|(name, _)| name).enumerate();
        names
            .all(|(count, name)| count < MAX_FIELDS && is_plain(name))
            .then(|| Self(operand.to_owned()))
    }

    pub fn apply(&self, old: &RawDocument) -> Result<RawDocumentBuf> {
        let overwritten = single_assignment(&self.0)
            .and_then(|(name, new)| overwrite(old, field(old, name)?, new));
        overwritten.map_or_else(|| rebuild(old, fields(&self.0).collect()), Ok)
    }
}

impl Increment {
    /// `None` unless `update` is only such an `$inc`, and no fault can be found with it.
    pub fn of(update: &RawDocument) -> Option<Self> {
        let (name, by) = single_assignment(only_field(update, "$inc")?.as_document()?)?;
        let by = by.as_number().filter(|_| is_plain(name))?;
        Some(Self { name: text(name).into(), by })
    }

    /// `None` if the number stays as it is.
    pub fn apply(&self, old: &RawDocument) -> Result<Option<RawDocumentBuf>> {
        let was = field(old, &self.name);
        let sum = calculate(Operation::Add, &self.name, was, self.by)?;
        let sum = sum.as_value();
        if was.is_some_and(|was| is_same_number(was, sum)) {
            return Ok(None);
        }
        let overwritten = was.and_then(|was| overwrite(old, was, sum));
        overwritten
            .map_or_else(|| rebuild(old, smallvec![(self.name.as_bytes(), sum)]), Ok)
            .map(Some)
    }
}

fn single_assignment(operand: &RawDocument) -> Option<(&[u8], Value<'_>)> {
    let mut all = fields(operand);
    all.next().filter(|_| all.next().is_none())
}

fn is_plain(name: &[u8]) -> bool {
    is_short_name(name) && !matches!(name, b"" | b"_id" | [b'$', ..])
}

/// A copy of `old` with `new` in the place of its value `was`, if the two have one type and size.
fn overwrite(old: &RawDocument, was: Value, new: Value) -> Option<RawDocumentBuf> {
    let fits = (was.kind(), was.payload().len()) == (new.kind(), new.payload().len());
    // A document or an array may nest deeper than the one it replaces, which `rebuild` checks.
    if !fits || children(new).is_some() {
        return None;
    }
    let at = was.payload().as_ptr().addr() - old.as_bytes().as_ptr().addr();
    let mut bytes = old.as_bytes().to_vec();
    bytes[at..][..new.payload().len()].copy_from_slice(new.payload());
    RawDocumentBuf::from_bytes(bytes).ok()
}

fn rebuild(old: &RawDocument, mut pending: NewValues) -> Result<RawDocumentBuf> {
    let mut output = Output::like(Value::of_document(old));
    for (name, value) in fields(old) {
        match pending.iter().position(|(assigned, _)| *assigned == name) {
            Some(at) => output.append(name, Some(pending.swap_remove(at).1))?,
            None => output.keep(name, value)?,
        }
    }
    pending.sort_unstable_by(|a, b| Name::order(a.0, b.0));
    pending.into_iter().try_for_each(|(name, value)| output.append(name, Some(value)))?;
    Ok(output.into_document())
}

#[cfg(test)]
mod tests {
    use super::*;
    use bson::{Bson, DateTime, bson, doc};

    #[test]
    fn overwriting_a_field_gives_what_rebuilding_does() {
        let date = |millis| Bson::from(DateTime::from_millis(millis));
        let numbers = [bson!(1), bson!(2), bson!(1i64), bson!(1.5), date(1), date(2)];
        let others = bson!(["ab", "cd", "abc", true, false, null, [1], [2], { "a": 1 }]);
        let values = [&numbers, others.as_array().unwrap().as_slice()].concat();
        let raw = |document| RawDocumentBuf::try_from(document).unwrap();
        let mut overwritten = 0;
        for (was, new) in values.iter().flat_map(|was| values.iter().map(move |new| (was, new))) {
            let old = raw(doc! { "first": was, "middle": was, "last": was });
            for name in ["first", "middle", "last", "absent"] {
                let set = Assignments(raw(doc! { name: new }));
                let rebuilt = rebuild(&old, fields(&set.0).collect()).unwrap();
                assert_eq!(set.apply(&old).unwrap(), rebuilt, "{was} to {new}");
                let new = field(&set.0, name).unwrap();
                overwritten +=
                    field(&old, name).and_then(|was| overwrite(&old, was, new)).iter().len();
            }
        }
        // In each of the three fields: four scalar types have two values of one size, which makes four
        // pairs each, and four other scalars can only replace themselves.
        assert_eq!(overwritten, 3 * (4 * 4 + 4));
    }
}
