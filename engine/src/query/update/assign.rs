//! The commonest update, as when a deadline is extended: a `$set` of a few top-level fields.
//!
//! It gives what the tree of operators would, without the cost of building one.

use super::tree::Name;
use crate::Result;
use crate::query::output::Output;
use crate::query::path::is_short_name;
use crate::query::value::children;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Value, field, fields};
use smallvec::SmallVec;

/// Each field of a document is compared with all of them.
const MAX_FIELDS: usize = 8;

/// The operand of the `$set`.
#[derive(Clone, Debug)]
pub(super) struct Assignments(RawDocumentBuf);

impl Assignments {
    /// `None` unless `update` is only such a `$set`, and no fault can be found with its names.
    pub fn of(update: &RawDocument) -> Option<Self> {
        let mut operators = fields(update);
        let (Some((b"$set", operand)), None) = (operators.next(), operators.next()) else {
            return None;
        };
        let operand = operand.as_document()?;
        let is_plain = |(count, (name, _)): (usize, (&[u8], Value))| {
            count < MAX_FIELDS && is_short_name(name) && !matches!(name, b"" | b"_id" | [b'$', ..])
        };
        fields(operand).enumerate().all(is_plain).then(|| Self(operand.to_owned()))
    }

    pub fn apply(&self, old: &RawDocument) -> Result<RawDocumentBuf> {
        self.overwrite(old).map_or_else(|| self.rebuild(old), Ok)
    }

    /// A copy of `old` with new bytes in one place, if one field gets a value of the type and size
    /// that it had.
    fn overwrite(&self, old: &RawDocument) -> Option<RawDocumentBuf> {
        let mut assigned = fields(&self.0);
        let (Some((name, new)), None) = (assigned.next(), assigned.next()) else { return None };
        let fits =
            |was: &Value| (was.kind(), was.payload().len()) == (new.kind(), new.payload().len());
        // A document or an array may nest deeper than the one it replaces, which `rebuild` checks.
        let was = field(old, name).filter(fits).filter(|_| children(new).is_none())?;
        let at = was.payload().as_ptr().addr() - old.as_bytes().as_ptr().addr();
        let mut bytes = old.as_bytes().to_vec();
        bytes[at..][..new.payload().len()].copy_from_slice(new.payload());
        RawDocumentBuf::from_bytes(bytes).ok()
    }

    fn rebuild(&self, old: &RawDocument) -> Result<RawDocumentBuf> {
        let mut pending: SmallVec<[_; MAX_FIELDS]> = fields(&self.0).collect();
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
                assert_eq!(set.apply(&old).unwrap(), set.rebuild(&old).unwrap(), "{was} to {new}");
                overwritten += usize::from(set.overwrite(&old).is_some());
            }
        }
        // In each of the three fields: four scalar types have two values of one size, which makes four
        // pairs each, and four other scalars can only replace themselves.
        assert_eq!(overwritten, 3 * (4 * 4 + 4));
    }
}
