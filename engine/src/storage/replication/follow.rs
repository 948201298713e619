//! Applying what the members have agreed on. The clock decides nothing here.

use super::Ledger;
use crate::Result;
use crate::storage::catalog::{BuildState, CollectionDef};
use crate::storage::engine::Engine;
use crate::storage::stored::Stored;
use crate::storage::write::Effect;

impl Engine {
    pub fn apply(&self, effects: &[u8], notes: Vec<Stored>) -> Result<()> {
        self.check_open()?;
        self.keep_pace()?;
        for effect in Effect::all(effects).flatten() {
            if let Effect::Define { entry } = effect {
                self.prepare_for(&CollectionDef::decode(entry, self.config.compile)?)?;
            }
        }
        self.commit_agreed(|batch| {
            batch.replay(effects)?;
            notes.into_iter().try_for_each(|note| batch.enter(Ledger::Notes, note))
        })
    }

    /// Each member has segments of its own, which need their trees before an index is used.
    fn prepare_for(&self, next: &CollectionDef) -> Result<()> {
        let view = self.timeline.view();
        let Some(table) = view.tables.get(&next.id) else { return Ok(()) };
        let building = table.def.indexes.iter().filter(|index| index.state == BuildState::Building);
        let ids: Vec<_> = building
            .map(|index| index.id)
            .filter(|&id| next.index(id).is_some_and(|index| index.state > BuildState::Building))
            .collect();
        drop(view);
        if !ids.is_empty() {
            self.flush()?;
            // The leader has found that no document is refused.
            while let Some(refusals) = self.add_trees(next.id, &ids)? {
                refusals
                    .into_iter()
                    .find(|(id, _)| ids.contains(id))
                    .map_or(Ok(()), |(_, refusal)| Err(refusal))?;
            }
        }
        Ok(())
    }

    pub fn build_ahead(&self) -> Result<bool> {
        for (collection, index) in self.unfinished(|index| index.state == BuildState::Building) {
            if self.add_trees(collection, &[index])?.is_some_and(|refusals| refusals.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn with_reserve<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.reserve.lend(work)
    }

    pub fn clear(&self) -> Result<()> {
        let collections: Vec<_> = self.timeline.view().tables.keys().copied().collect();
        self.commit_agreed(|batch| {
            collections.iter().try_for_each(|&id| batch.drop_collection(id))
        })?;
        // Their numbers will be used again, so no file and no rewrite of theirs may be left.
        self.flush()?;
        self.reclaim()
    }
}
