//! Looking at a store: what it holds, where, and until when. Nothing here writes to a file.
//!
//! | File | Tells |
//! | --- | --- |
//! | `stats`, `usage` | the numbers of `Store::stats`, without reading documents |
//! | `doubt` | what a clock in doubt hides |
//! | `documents` | each version's deadline, by reading it |
//! | `segments`, `log` | what each file holds |
//! | `open` | what there is to look at when the manifest is lost |

mod documents;
mod doubt;
mod log;
mod open;
mod segments;
mod stats;
mod usage;

pub use documents::{DeadVersion, VersionInfo};
pub use doubt::{clock_doubt, clock_doubt_in};
pub use log::{file_sizes, log_files};
pub use open::open;
pub use segments::unreadable_segments;
pub use stats::stats;

use super::catalog::{CollectionDef, IndexDef};
use super::engine::Engine;
use super::ids::Seq;
use super::recovery::OnFault;
use super::system_collections::SystemCollection;
use super::time::UnixMillis;
use super::view::{Moment, Part, Table, View};
use crate::Result;
use crate::reports::stats::{CollectionStats, IndexStats, Usage};
use std::sync::Arc;

/// The store as of one commit and one time.
pub struct Inspector {
    view: Arc<View>,
    seq: Seq,
    pub now: UnixMillis,
}

impl Inspector {
    /// The present state. This takes no lock that a writer holds for long.
    pub fn of(engine: &Engine) -> Result<Self> {
        engine.health.check_open()?;
        let Moment { view, seq, now, .. } = engine.timeline.moment();
        view.tables.values().for_each(|table| table.look_up_new_revocations(seq));
        Ok(Self { view: Arc::clone(&view), seq, now: engine.timeline.time_to_show(now) })
    }

    /// Every collection of the users', in the order of their names, as in `Stats`.
    pub fn collections(&self) -> impl Iterator<Item = &CollectionDef> {
        self.tables().map(|table| &*table.def).filter(|def| !SystemCollection::is(def))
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

    /// The users' collections, and what the store's own ones take on disk and have left to erase.
    fn usage_of_all(&self, fault: OnFault<'_>) -> Result<(Vec<CollectionStats>, Usage)> {
        let (mut listed, mut own) = (Vec::new(), Usage::default());
        for table in self.tables() {
            let stats = self.collection(table, fault)?;
            if SystemCollection::is(&table.def) {
                let ((live, expired, dead), next_deadline) = (Default::default(), None);
                own.absorb(&Usage { live, expired, dead, next_deadline, ..stats.usage });
            } else {
                listed.push(stats);
            }
        }
        Ok((listed, own))
    }

    fn collection(&self, table: &Table, fault: OnFault<'_>) -> Result<CollectionStats> {
        let (def, mut usage) = (&*table.def, Usage::default());
        // The segment that has the next deadline should come early, to spare the others a search.
        let mut parts: Vec<_> = table.parts.iter().collect();
        parts.sort_by_key(|part| part.safe_until);
        for part in parts {
            let before = usage.next_deadline.map_or(UnixMillis::NEVER, UnixMillis::from);
            usage.absorb(&self.best_usage(def, part, before, fault)?);
        }
        let index = |index: &Arc<IndexDef>| {
            let ids = def.indexes.iter().filter(|it| it.name == index.name).map(|it| it.id);
            let trees = ids.flat_map(|id| {
                table.parts.iter().filter_map(move |part| part.as_segment()?.tree(id))
            });
            IndexStats {
                name: index.name.clone(),
                spec: index.spec.clone(),
                ready: index.is_ready(),
                bytes: trees.map(|tree| tree.span.len() as u64).sum(),
            }
        };
        Ok(CollectionStats {
            namespace: def.namespace.to_string(),
            capped: def.cap.is_some(),
            max_bytes: def.max_bytes,
            usage,
            indexes: def.named_indexes().map(index).collect(),
            unbuilt_indexes: def.unbuilt.clone(),
        })
    }

    fn best_usage(
        &self,
        def: &CollectionDef,
        part: &Part,
        before: UnixMillis,
        fault: OnFault<'_>,
    ) -> Result<Usage> {
        self.usage(def, part, before)
            .or_else(|error| fault(error).map(|()| self.usage_ignoring_deadlines(part)))
    }
}
