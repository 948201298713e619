//! A `$group` at work.
//!
//! Once its groups outgrow their memory they are set aside as they are, and the remaining rows go to
//! disk in partitions, by the hash of their key. Each partition then carries on with its own groups,
//! and is split again if it must be. So each group sees its rows in their order, and no accumulator
//! is ever written out.

use super::group::{Bucket, Group};
use super::group_table::GroupTable;
use crate::Result;
use crate::query::limits::MAX_GROUP_BYTES;
use crate::query::pipeline::row::{Row, put_value, take_document, take_value};
use crate::query::pipeline::stage::{Place, Surroundings, Worker};
use crate::query::spill::{Shelf, ShelfReader, out_of_memory, put_part};
use crate::query::work::Budget;
use bson::RawDocument;
use ebbdb_index::{Collation, Value, compare, field};
use std::hash::BuildHasher;
use std::sync::Arc;

const PARTITIONS: usize = 32;

pub(super) struct Grouping {
    group: Arc<Group>,
    place: Place,
    table: Table,
    /// Groups that were set aside, with the rest of their rows.
    waiting: Vec<(Table, Shelf)>,
    /// Groups that are complete, and the memory that they took.
    complete: (std::vec::IntoIter<Bucket>, usize),
    /// Whether they come in the order of their `_id`s, and not in that in which they were first seen.
    sorts: bool,
}

#[derive(Default)]
struct Table {
    buckets: GroupTable,
    bytes: usize,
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
            sorts: false,
        }
    }

    /// For a table that has had all of its rows.
    fn close(&mut self, table: Table) -> Result<()> {
        let (mut buckets, collation) = (table.buckets.into_buckets(), &self.group.collation);
        if table.partitions.is_empty() {
            if self.sorts && !collation.is_simple() {
                buckets.sort_by_cached_key(|bucket| collation.key(bucket.id.as_value()));
            } else if self.sorts {
                buckets.sort_unstable_by(|a, b| compare(a.id.as_value(), b.id.as_value()));
            }
            self.complete = (buckets.into_iter(), table.bytes);
            return Ok(());
        }
        let new = |_| Table { depth: table.depth + 1, ..Table::default() };
        let mut parts: [_; PARTITIONS] = std::array::from_fn(new);
        for bucket in buckets {
            let id = bucket.id.clone();
            let part = &mut parts[partition_of(id.as_value(), collation, table.depth)];
            part.buckets.place_of(id.as_value(), collation, &mut part.bytes, || Ok(bucket))?;
        }
        self.waiting.extend(parts.into_iter().zip(table.partitions));
        Ok(())
    }
}

fn partition_of(id: Value, collation: &Collation, depth: u32) -> usize {
    foldhash::quality::FixedState::with_seed(depth.into()).hash_one(&*collation.key(id)) as usize
        % PARTITIONS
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
        if !self.partitions.is_empty() {
            return self.partitions[partition_of(id, &group.collation, self.depth)].push(
                |record| {
                    put_value(record, id);
                    put_part(record, group.needed_part(document).as_bytes());
                },
            );
        }
        let context = &around.context;
        let place = self
            .buckets
            .place_of(id, &group.collation, &mut self.bytes, || group.bucket(id, context))?;
        if group.has_columns() {
            group.accumulate(self.buckets.at(place), document, &mut self.bytes, budget, context)?;
        }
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
        if let Some(name) = self.group.id_field() {
            let id = field(&row.document, name).unwrap_or(Value::NULL);
            return self
                .table
                .add(&self.group, (id, &row.document), &budget, around)
                .map(|()| None);
        }
        let id = self.group.id_of(&row.document, &around.context, &budget)?;
        self.table.add(&self.group, (id.or_null(), &row.document), &budget, around)?;
        Ok(None)
    }

    /// Groups come out in the order in which they were first seen, unless that means nothing.
    fn end(&mut self, is_shuffled: bool, _: &Surroundings) -> Result<()> {
        self.sorts = is_shuffled && self.place.order_matters;
        let table = std::mem::take(&mut self.table);
        self.close(table)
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
            self.close(table)?;
        }
    }

    fn held_bytes(&self) -> usize {
        let waiting = self.waiting.iter().map(|(table, rows)| table.bytes + rows.held_bytes());
        self.complete.1 + waiting.sum::<usize>()
    }
}
