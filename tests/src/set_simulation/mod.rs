//! The crash simulation of a replica set: three members, each with its real store, its real Raft log and
//! its real state machine on [simulated disks](crate::disk::SimDisk).
//!
//! The simulation plays the part of openraft, whose timers and tasks no seed could replay. It makes the
//! same calls of the storage, and decides elections and commits by what the storage answers. So a member
//! that forgets a vote or an entry breaks Raft's rules here as it would in a real set.
//!
//! | To change | See |
//! | --- | --- |
//! | what the client writes, and what it must then read | `client.rs` |
//! | elections, replication, snapshots, and that all members hold the same | `raft.rs` |
//! | how a member ends, and what it must remember | `member.rs` |
//! | faults, maintenance and the check of erasure | `steps.rs` |

mod client;
mod member;
mod raft;
mod steps;
mod tally;

pub use tally::SetTally;

use crate::seeds::Simulation;
use crate::{Rng, at};
use client::Client;
use ebbdb::ManualClock;
use parking_lot::Mutex;
use raft::Raft;
use std::sync::Arc;

/// The simulation of a set.
pub struct ThreeMembers {
    rng: Rng,
    /// Unlocked during any call of a store's that may commit, since the commit comes back to it.
    raft: Arc<Mutex<Raft>>,
    client: Client,
    clock: ManualClock,
    /// What `clock` shows.
    time: i64,
}

impl Simulation for ThreeMembers {
    type Tally = SetTally;
    const OPTION: &str = " --set";

    fn begin(seed: u64, trace: bool) -> Self {
        let (mut rng, clock) = (Rng::new(seed), ManualClock::new(at(0)));
        let raft = Raft::new(rng.next_u64(), &clock, trace);
        let mut set = Self { rng, raft, client: Client::default(), clock, time: 0 };
        set.create_ttl_index();
        set
    }

    fn step(&mut self) -> bool {
        self.act();
        true
    }

    fn crashes(&self) -> u64 {
        self.raft.lock().tally.crashes()
    }

    fn add_to(&self, total: &mut SetTally) {
        total.add(&self.raft.lock().tally);
    }
}
