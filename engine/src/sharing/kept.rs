//! The state of a cursor, a feed or an open transaction, which lies with the store's owner.
//!
//! It does not outlive that owner. A call on another finds no state, and fails.

use super::channel::Slot;
use super::guest::Guest;
use crate::calls::State;
use crate::open_store::{OpenStore, Opening};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Kept(Place);

#[derive(Default)]
enum Place {
    #[default]
    Nowhere,
    Here(Held),
    There(Loan),
}

struct Held {
    opening: Opening,
    state: State,
    origin: forkguard::Guard,
}

/// A slot of the owner's, which is released when this is dropped.
struct Loan {
    guest: Arc<Guest>,
    slot: Option<Slot>,
}

impl Kept {
    /// False once a call has ended the state, or it is lost.
    pub fn is_alive(&self) -> bool {
        matches!(
            self.0,
            Place::Here(Held { state: Some(_), .. }) | Place::There(Loan { slot: Some(_), .. })
        )
    }

    #[inline]
    pub(super) fn here(&mut self, store: &OpenStore) -> &mut State {
        let opening = store.opening();
        if !matches!(&self.0, Place::Here(held) if held.opening == opening) {
            self.0 = Place::Here(Held { opening, state: None, origin: forkguard::new() });
        }
        let Place::Here(held) = &mut self.0 else { unreachable!("it has just been put here") };
        &mut held.state
    }

    pub(super) fn there(&mut self, guest: &Arc<Guest>) -> Slot {
        if let Place::There(Loan { guest: own, slot: Some(slot) }) = &self.0
            && Arc::ptr_eq(own, guest)
        {
            return *slot;
        }
        let slot = guest.new_slot();
        self.0 = Place::There(Loan { guest: Arc::clone(guest), slot: Some(slot) });
        slot
    }

    /// The owner has dropped the state by itself.
    pub(super) fn note_end(&mut self) {
        if let Place::There(loan) = &mut self.0 {
            loan.slot = None;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.origin.detected_fork() {
            // To drop it takes locks, which a thread of the parent's may have held at the fork.
            std::mem::forget(self.state.take());
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.slot.inspect(|slot| self.guest.release(*slot));
    }
}
