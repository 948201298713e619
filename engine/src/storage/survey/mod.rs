//! Looking at a store: what it holds, where, and until when. Nothing here changes anything.
//!
//! | File | Tells |
//! | --- | --- |
//! | `census`, `counters` | the numbers of `Store::stats`, without reading documents |
//! | `documents` | each version's deadline, by reading it |
//! | `segments`, `log` | what each file holds |
//! | `open` | what there is to look at when the manifest is lost |

mod census;
mod counters;
mod documents;
mod log;
mod open;
mod segments;

pub use counters::Counters;
pub use documents::Sighting;

use super::catalog::{CollectionDef, IndexDef};
use super::engine::Engine;
use super::ids::Seq;
use super::part::Part;
use super::recovery::Fault;
use super::time::UnixMillis;
use super::timeline::Moment;
use super::view::{Table, View};
use crate::Result;
use crate::stats::{CollectionStats, IndexStats, Stats, Usage};
use std::sync::Arc;

/// The store as of one commit and one time.
pub struct Survey {
    view: Arc<View>,
    seq: Seq,
    pub now: UnixMillis,
}

impl Engine {
    /// Takes no lock that a writer holds for long.
    pub fn survey(&self) -> Result<Survey> {
        self.check_open()?;
        let Moment { view, seq, now, .. } = self.timeline.moment();
        Ok(Survey { view: Arc::clone(&view), seq, now: self.time_to_show(now) })
    }

    pub fn stats(&self, fault: Fault<'_>) -> Result<Stats> {
        let mut activity = self.maintenance.counters.read();
        let survey = self.survey()?;
        let clock_doubt = self.clock_doubt();
        let mut collections = survey.census_of_all(fault)?;
        let mut expired: u64 = collections.iter().map(|each| each.usage.expired.count).sum();
        let (now, witnessed) = (survey.now, self.witness.confirm(survey.now));
        if witnessed < now {
            // What only a clock in doubt hides has not expired for good, and waits for no erasure.
            let certain = Survey { now: witnessed, ..survey }.census_of_all(fault)?;
            expired = certain.iter().map(|each| each.usage.expired.count).sum();
            for (CollectionStats { usage, .. }, certain) in collections.iter_mut().zip(certain) {
                (usage.backlog, usage.erasure_lag) =
                    (certain.usage.backlog, certain.usage.erasure_lag);
            }
        }
        let erasure_lag = witnessed.since(self.maintenance.oldest_unremoved());
        let mut total = Usage { erasure_lag, ..Usage::default() };
        collections.iter().for_each(|collection| total.absorb(&collection.usage));
        activity.documents_expired =
            self.maintenance.counters.expired_at_least(activity.documents_expired + expired);
        let failures = self.failures();
        Ok(Stats { now: now.into(), clock_doubt, failures, total, collections, activity })
    }
}

impl Survey {
    /// Every collection, in the order of their names, as in [`Stats`].
    pub fn collections(&self) -> impl Iterator<Item = &CollectionDef> {
        self.tables().map(|table| &*table.def)
    }

    /// How many commits have been replayed or made since the store was opened.
    pub fn commits(&self) -> u64 {
        self.seq.0
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        let mut tables: Vec<_> = self.view.tables.values().map(|table| &**table).collect();
        tables.sort_by_key(|table| &table.def.namespace);
        tables.into_iter()
    }

    fn has_passed(&self, deadline: UnixMillis) -> bool {
        deadline <= self.now && deadline != UnixMillis::NEVER
    }

    fn census_of_all(&self, fault: Fault<'_>) -> Result<Vec<CollectionStats>> {
        self.tables().map(|table| self.collection(table, fault)).collect()
    }

    fn collection(&self, table: &Table, fault: Fault<'_>) -> Result<CollectionStats> {
        let (def, mut usage) = (&*table.def, Usage::default());
        // The segment that has the next deadline should come early, to spare the others a search.
        let mut parts: Vec<_> = table.parts.iter().collect();
        parts.sort_by_key(|part| part.safe_until);
        for part in parts {
            let before = usage.next_deadline.map_or(UnixMillis::NEVER, UnixMillis::from);
            usage.absorb(&self.best_census(def, part, before, fault)?);
        }
        let index = |index: &Arc<IndexDef>| {
            let files = table.parts.iter().filter_map(Part::as_segment);
            let trees = files.flat_map(|file| file.tree_sizes()).filter(|(id, _)| *id == index.id);
            IndexStats {
                name: index.name.clone(),
                spec: index.spec.clone(),
                ready: index.is_ready(),
                bytes: trees.map(|(_, bytes)| bytes).sum(),
            }
        };
        Ok(CollectionStats {
            namespace: def.namespace.to_string(),
            capped: def.cap.is_some(),
            usage,
            indexes: def.indexes.iter().map(index).collect(),
        })
    }

    fn best_census(
        &self,
        def: &CollectionDef,
        part: &Part,
        before: UnixMillis,
        fault: Fault<'_>,
    ) -> Result<Usage> {
        self.census(def, part, before)
            .or_else(|error| fault(error).map(|()| self.timeless_census(part)))
    }
}
