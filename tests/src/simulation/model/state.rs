//! The whole store after one commit.

use super::{Index, Stage, Table};
use std::collections::BTreeMap;

/// The name of a collection.
pub type Name = &'static str;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub tables: BTreeMap<Name, Table>,
    /// The highest time that the store has seen in this state. The log may or may not hold the
    /// expiry of what is due by then, and holds that of nothing else.
    pub now: i64,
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

    pub fn expire(&mut self) {
        self.tables.values_mut().for_each(|table| table.expire(self.now));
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
            let (now, advanced) = (self.now, stage.map(|stage| Index { stage, ..index }));
            self.table(name).set_index(index.field, advanced, now);
        }
    }

    /// Corrects what is known of the unfinished index, without a commit.
    pub fn assume_stage(&mut self, stage: Stage) {
        let indexes = self.tables.values_mut().flat_map(|table| &mut table.indexes);
        indexes.filter(|index| !index.is_ready()).for_each(|index| index.stage = stage);
    }
}
