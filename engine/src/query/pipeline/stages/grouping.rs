//! A `$group` at work.
//!
//! Once its groups outgrow their memory they are set aside as they are, and the remaining rows go to
//! disk in partitions, by the hash of their key. Each partition then carries on with its own groups,
//! and is split again if it must be. So each group sees its rows in their order, and no accumulator
//! is ever written out.

use super::group::{Bucket, Group};
use crate::Result;
use crate::query::OrderedMap;
use crate::query::limits::MAX_GROUP_BYTES;
use crate::query::pipeline::row::{Row, put_value, take_document, take_value};
use crate::query::pipeline::stage::{Place, Surroundings, Worker};
use crate::query::spill::{Shelf, ShelfReader, out_of_memory, put_part};
use crate::query::work::Budget;
use bson::RawDocument;
use ebbdb_index::{Key, Value};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

const PARTITIONS: usize = 32;

#[derive(PartialEq, Eq)]
struct GroupKey(Key);

impl Hash for GroupKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.0);
    }
}

type Buckets = OrderedMap<GroupKey, Bucket>;

pub(super) struct Grouping {
    group: Arc<Group>,
    place: Place,
    table: Table,
    /// Groups that were set aside, with the rest of their rows.
    waiting: Vec<(Table, Shelf)>,
    /// Groups that are complete, and the memory that they took.
    complete: (indexmap::map::IntoValues<GroupKey, Bucket>, usize),
}

#[derive(Default)]
struct Table {
    buckets: Buckets,
    bytes: usize,
    /// The place of the last row's group. Neighbours often share one, as in a log by the hour.
    last: usize,
    /// Empty while the groups fit.
    partitions: Vec<Shelf>,
    /// How often its rows have been partitioned.
    depth: u32,
}

impl Grouping {
    pub fn new(group: Arc<Group>, place: Place) -> Self {
        Self {
            group,
            place,
            table: Table::default(),
            waiting: Vec::new(),
            complete: Default::default(),
        }
    }

    /// For a table that has had all of its rows.
    fn close(&mut self, table: Table) {
        if table.partitions.is_empty() {
            self.complete = (table.buckets.into_values(), table.bytes);
            return;
        }
        let new = |_| Table { depth: table.depth + 1, ..Table::default() };
        let mut parts: [_; PARTITIONS] = std::array::from_fn(new);
        for (key, bucket) in table.buckets {
            let part = &mut parts[partition_of(&key.0, table.depth)];
            part.bytes += key.0.len() + bucket.bytes();
            part.buckets.insert(key, bucket);
        }
        self.waiting.extend(parts.into_iter().zip(table.partitions));
    }
}

fn partition_of(key: &[u8], depth: u32) -> usize {
    foldhash::quality::FixedState::with_seed(depth.into()).hash_one(key) as usize % PARTITIONS
}

impl Table {
    #[inline]
    fn add(
        &mut self,
        group: &Group,
        (id, document): (Value, &RawDocument),
        budget: &Budget,
        around: &Surroundings,
    ) -> Result<()> {
        let key = GroupKey(Key::of(id));
        if !self.partitions.is_empty() {
            return self.partitions[partition_of(&key.0, self.depth)].push(|record| {
                put_value(record, id);
                put_part(record, group.needed_part(document).as_bytes());
            });
        }
        if self.buckets.get_index(self.last).is_none_or(|(last, _)| *last != key) {
            self.last = match self.buckets.get_index_of(&key) {
                Some(index) => index,
                None => {
                    let bucket = group.bucket(id, &around.context)?;
                    self.bytes += key.0.len() + bucket.bytes();
                    self.buckets.insert_full(key, bucket).0
                }
            };
        }
        group.accumulate(
            &mut self.buckets[self.last],
            document,
            &mut self.bytes,
            budget,
            &around.context,
        )?;
        // The groups of the other partitions wait in memory, so a partition has less of it.
        if self.bytes > MAX_GROUP_BYTES >> self.depth.min(1) {
            self.overflow(around)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn overflow(&mut self, around: &Surroundings) -> Result<()> {
        let spill = around.collections.spill();
        match self.buckets.len() {
            1 if self.bytes <= MAX_GROUP_BYTES => Ok(()),
            1 => Err(out_of_memory("one group of $group", MAX_GROUP_BYTES, "collect less in it")),
            _ if spill.is_allowed() => {
                self.partitions.resize_with(PARTITIONS, || Shelf::new(spill, 0));
                Ok(())
            }
            _ => {
                let advice = "$match fewer documents first, or leave out `allowDiskUse: false`";
                Err(out_of_memory("$group", MAX_GROUP_BYTES, advice))
            }
        }
    }
}

impl Worker for Grouping {
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        let budget = Budget::new();
        let id = self.group.id_of(&row.document, &around.context, &budget)?;
        self.table.add(&self.group, (id.or_null(), &row.document), &budget, around)?;
        Ok(None)
    }

    /// Groups come out in the order in which they were first seen, unless that means nothing.
    fn end(&mut self, is_shuffled: bool, _: &Surroundings) -> Result<()> {
        let mut table = std::mem::take(&mut self.table);
        if is_shuffled && self.place.order_matters {
            table.buckets.sort_unstable_by(|a, _, b, _| a.0.cmp(&b.0));
        }
        self.close(table);
        Ok(())
    }

    fn next(&mut self, around: &Surroundings) -> Result<Option<Row<'static>>> {
        loop {
            if let Some(bucket) = self.complete.0.next() {
                return Ok(Some(Row::new(self.group.finish(bucket)?, self.place.is_traced)));
            }
            self.complete = Default::default();
            let Some((mut table, rows)) = self.waiting.pop() else { return Ok(None) };
            let mut reader = ShelfReader::default();
            while let Some(mut record) = reader.next(&rows)? {
                around.collections.check_time()?;
                let row = (take_value(&mut record)?, take_document(&mut record)?);
                table.add(&self.group, row, &Budget::new(), around)?;
            }
            self.close(table);
        }
    }

    fn held_bytes(&self) -> usize {
        let waiting = self.waiting.iter().map(|(table, rows)| table.bytes + rows.held_bytes());
        self.complete.1 + waiting.sum::<usize>()
    }
}
