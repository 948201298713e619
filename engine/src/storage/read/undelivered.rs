//! The documents that are due and that no `Expire` has marked, for `expireInto` to move.

use super::Reader;
use crate::Result;
use crate::storage::time::UnixMillis;
use crate::storage::view::{Expired, Located, Part};
use ebbdb_index::Position;
use ebbdb_wal::Access;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

impl<'a> Reader<'a> {
    /// Those whose deadline is no later than `now`, in the order of their deadlines as far as the
    /// segments lie in it.
    pub(in crate::storage) fn undelivered(
        self,
        now: UnixMillis,
    ) -> Result<impl Iterator<Item = Result<Located<'a>>>> {
        let parts = self.table.parts.iter().filter(|part| part.safe_until <= now);
        let mut queues = parts.map(|part| self.due_in(part, now)).collect::<Result<Vec<_>>>()?;
        // Each queue's next deadline, and its place among them.
        let mut fronts = BinaryHeap::new();
        let mut unentered: Vec<_> = (0..queues.len()).collect();
        let mut taken: Vec<Option<Located<'a>>> = queues.iter().map(|_| None).collect();
        Ok(std::iter::from_fn(move || {
            while let Some(place) = unentered.pop() {
                let (part, positions) = &mut queues[place];
                let Some(position) = positions.next() else { continue };
                let record = match part.record(position, Access::Scan) {
                    Ok(record) => record,
                    Err(damage) => return Some(Err(damage)),
                };
                fronts.push(Reverse((self.def().deadline(&record.document), place)));
                taken[place] = Some(Located { part, position, record });
            }
            let Reverse((_, place)) = fronts.pop()?;
            unentered.push(place);
            taken[place].take().map(Ok)
        }))
    }

    fn due_in(self, part: &'a Part, now: UnixMillis) -> Result<Queue<'a>> {
        let gone =
            |expired| part.gone(self.def(), self.snapshot.seq, expired).map(|(gone, _)| gone);
        let due = gone(Expired::ByClock(now))?.into_without(&gone(Expired::ByLog)?);
        if part.as_segment().is_some() {
            return Ok((part, Box::new(due)));
        }
        let deadline = |at| Ok((self.def().deadline(&part.record(at, Access::Scan)?.document), at));
        let mut dated = due.map(deadline).collect::<Result<Vec<_>>>()?;
        dated.sort_unstable();
        Ok((part, Box::new(dated.into_iter().map(|(_, position)| position))))
    }
}

type Queue<'a> = (&'a Part, Box<dyn Iterator<Item = Position>>);
