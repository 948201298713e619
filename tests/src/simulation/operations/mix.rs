//! What a seed fixes for the whole life of its store.
//!
//! Each seed leaves some operations out and favours others. An even mix would seldom reach a state
//! that takes many steps of one kind and none of another.

use super::OPERATIONS;
use crate::Rng;
use crate::simulation::model::{KEYS, Name};
use ebbdb::Durability::{self, Buffered, Sync};
use ebbdb::simulation::Tuning;
use std::time::Duration;

const NAMES: [Name; 3] = ["a", "b", "c"];

const OBSERVING: [&str; 3] = ["watch", "tell of expiry", "use an open transaction"];

pub struct Mix {
    pub weights: [usize; OPERATIONS.len()],
    pub names: &'static [Name],
    pub ids: usize,
    /// How many milliseconds lie between the present and most dates.
    pub horizon: usize,
    /// Each process has one of these.
    pub durabilities: &'static [Durability],
    pub erase_within: Duration,
    pub tuning: Tuning,
    pub interrupts_one_in: Option<usize>,
    /// Whether recovery is given faults of its own.
    pub has_faults: bool,
    /// Whether a crash is a power loss. `None` leaves it to chance.
    pub loses_power: Option<bool>,
}

impl Default for Mix {
    fn default() -> Self {
        Self {
            weights: [0; _],
            names: &NAMES[..1],
            ids: 16,
            horizon: 2_000,
            durabilities: &[Sync],
            erase_within: Duration::from_secs(8),
            tuning: Tuning::TINY,
            interrupts_one_in: None,
            has_faults: false,
            loses_power: None,
        }
    }
}

impl Mix {
    pub fn has(&self, name: &str) -> bool {
        OPERATIONS.iter().zip(self.weights).any(|(it, weight)| it.name == name && weight > 0)
    }

    /// For a workload that names its operations.
    pub fn fixed(durability: Durability, loses_power: bool) -> Self {
        let durabilities: &[_] = if durability == Sync { &[Sync] } else { &[Buffered] };
        Self { durabilities, loses_power: Some(loses_power), ..Self::default() }
    }

    pub fn has_small_history(&self) -> bool {
        self.tuning.history_bytes < Tuning::TINY.history_bytes
    }

    /// A watch changes how documents expire, and an open transaction how they are written. So only
    /// a store that is `observed` has those.
    pub fn random(rng: &mut Rng, observed: bool) -> Self {
        let weight = |position: usize| {
            let operation = &OPERATIONS[position];
            if !observed && OBSERVING.contains(&operation.name) {
                return 0;
            }
            // Without this one, a run might never end.
            let factors: &[_] = if operation.name == "kill" { &[2] } else { &[0, 1, 2, 2, 2, 6] };
            operation.weight * rng.pick(factors)
        };
        Self {
            weights: std::array::from_fn(weight),
            names: &NAMES[..rng.pick(&[1, 2, 2, 3])],
            ids: rng.pick(&[4, 8, 16, 16, 32, KEYS]),
            horizon: rng.pick(&[2_000, 60_000, 600_000]),
            durabilities: rng.pick(&[&[Sync][..], &[Buffered], &[Sync, Buffered]]),
            erase_within: Duration::from_secs(rng.pick(&[1, 8, 60])),
            tuning: Tuning {
                memtable_bytes: rng.pick(&[2 << 10, 16 << 10, 64 << 10]),
                small_segment_bytes: rng.pick(&[256, 512, 4 << 10]),
                max_segment_bytes: rng.pick(&[4 << 10, 64 << 10]),
                segments_per_collection: rng.pick(&[2, 4, 8]),
                block_bytes: rng.pick(&[16, 64, 64, 512]),
                id_map_bytes: rng.pick(&[64, 192, 4 << 10]),
                history_bytes: if observed && rng.one_in(4) { 4 << 10 } else { 1 << 20 },
                ..Tuning::TINY
            },
            interrupts_one_in: Some(rng.pick(&[2, 4, 12])),
            has_faults: true,
            loses_power: None,
        }
    }
}
