//! `expireInto`, and a consumer of its queue.

use crate::simulation::checks::Queue;
use crate::simulation::model::State;
use crate::simulation::tally::Event;
use crate::simulation::world::{DATABASE, Outcome, QUEUE, World, collection};
use bson::doc;
use ebbdb::simulation::Steps;

impl World {
    pub fn toggle_delivery(&mut self) {
        let name = self.any_name();
        let Some(table) = self.state().tables.get(name).filter(|t| t.cap.is_none()) else { return };
        if table.indexes.iter().any(|index| !index.is_ready() && index.background) {
            return;
        }
        let delivers = !table.delivers;
        let command = doc! { "collMod": name, "expireInto": delivers.then_some(QUEUE) };
        self.command(DATABASE, command, |state| {
            let now = state.final_through();
            state.table(name).expire(now);
            state.table(name).delivers = delivers;
        });
    }

    /// Sweeps, after which the queue's contents are certain, and then takes them all.
    pub fn consume_queue(&mut self) {
        let swept = self.call_after(State::expire_in_place, |store| store.expire());
        if !matches!(swept, Outcome::Done(())) || self.has_ended() {
            return;
        }
        self.commit(State::expire);
        let queue = Queue::of(self.store());
        if let Some(difference) = queue.difference_from(self.state().delivered().cloned(), []) {
            panic!("a sweep has left {difference}");
        }
        let outcome = self.call(|store| {
            store.transaction(|tx| tx.collection(&collection(store, QUEUE)).delete_many(doc! {}))
        });
        if let Outcome::Done(deleted) = &outcome {
            assert_eq!(deleted.deleted_count, queue.len() as u64);
            self.tally.note_many(Event::Delivery, queue.len());
        }
        self.follow(&outcome, State::consume);
    }
}
