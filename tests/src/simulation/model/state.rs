//! The whole store after one commit.

use super::{Delivery, Index, Stage, Table, Version};
use std::collections::BTreeMap;

/// The name of a collection.
pub type Name = &'static str;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub tables: BTreeMap<Name, Table>,
    /// The highest time that the store has seen in this state. It hides what is due by then.
    pub now: i64,
    /// While the clock is in doubt, the time that has really come.
    pub witnessed: Option<i64>,
    /// Whether the run has a watcher. Its watch may then be kept at any time, and only a sweep tells it
    /// of an expiry.
    pub may_be_watched: bool,
    /// What the collections that are gone have delivered. See [`State::delivered`].
    queue: Vec<Delivery>,
    tables_made: u64,
}

impl State {
    /// The collection, which is created if need be.
    pub fn table(&mut self, name: Name) -> &mut Table {
        self.tables.entry(name).or_insert_with(|| {
            self.tables_made += 1;
            Table { serial: self.tables_made, ..Table::default() }
        })
    }

    /// The log may or may not hold the expiry of what is due by this time. Of anything else it holds
    /// the expiry only if a write has met that document.
    pub fn final_through(&self) -> i64 {
        self.witnessed.unwrap_or(self.now)
    }

    /// How many documents only a clock in doubt hides.
    pub fn hidden(&self) -> usize {
        let count = |now| self.tables.values().flat_map(|table| table.live(now)).count();
        count(self.final_through()) - count(self.now)
    }

    pub fn expire(&mut self) {
        let through = self.final_through();
        self.tables.values_mut().for_each(|table| table.expire(through));
    }

    /// What a flush does, and a sweep that finds no room to deliver.
    pub fn expire_in_place(&mut self) {
        if !self.may_be_watched {
            self.expire_undelivered();
        }
    }

    /// Makes expiry final, except in the collections that deliver.
    pub fn expire_undelivered(&mut self) {
        let through = self.final_through();
        self.tables.values_mut().filter(|t| !t.delivers).for_each(|table| table.expire(through));
    }

    /// What the queue must hold.
    pub fn delivered(&self) -> impl Iterator<Item = &Delivery> {
        self.queue.iter().chain(self.tables.values().flat_map(|table| &table.sent))
    }

    /// What it may hold besides.
    pub fn pending(&self) -> impl Iterator<Item = Delivery> {
        self.tables.values().flat_map(|table| table.pending(self.final_through()))
    }

    /// Notes that the pending deliveries which are `made` are no longer in doubt.
    pub fn confirm_deliveries(&mut self, made: impl Fn(&Table, &Version) -> bool) {
        let through = self.final_through();
        for table in self.tables.values_mut() {
            let sent: Vec<_> = table.pending(through).filter(|d| made(table, &d.version)).collect();
            table.documents.retain(|kept| sent.iter().all(|gone| gone.version.id != kept.id));
            table.sent.extend(sent);
        }
    }

    /// Empties the queue of what is certain to be in it.
    pub fn consume(&mut self) {
        self.tables.values_mut().for_each(|table| table.sent.clear());
        self.queue.clear();
    }

    /// Drops a collection, which first delivers what is due in it.
    pub fn drop_table(&mut self, name: Name) {
        if let Some(mut table) = self.tables.remove(name) {
            table.expire(self.final_through());
            self.queue.append(&mut table.sent);
        }
    }

    /// The index that is not ready. The simulation has at most one at a time.
    pub fn unfinished(&self) -> Option<(Name, Index)> {
        self.tables.iter().find_map(|(&name, table)| {
            Some((name, *table.indexes.iter().find(|index| !index.is_ready())?))
        })
    }

    /// Takes the unfinished index to a stage, or with `None` drops it.
    pub fn advance_build(&mut self, stage: Option<Stage>) {
        if let Some((name, index)) = self.unfinished() {
            let (now, advanced) =
                (self.final_through(), stage.map(|stage| Index { stage, ..index }));
            self.table(name).set_index(index.field, advanced, now);
        }
    }

    /// Corrects what is known of the unfinished index, without a commit.
    pub fn assume_stage(&mut self, stage: Stage) {
        let indexes = self.tables.values_mut().flat_map(|table| &mut table.indexes);
        indexes.filter(|index| !index.is_ready()).for_each(|index| index.stage = stage);
    }
}
