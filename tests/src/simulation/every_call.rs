//! One fixed workload, run once for each call that it makes to the disk, with a fault at that call.

use super::operations::Mix;
use super::tally::Tally;
use super::world::World;
use crate::disk::{Fault, When};
use ebbdb::Durability;
use std::panic::{AssertUnwindSafe, catch_unwind};

const SEED: u64 = 1;

/// It passes through creation, each kind of maintenance, recovery from a log, and closing.
const WORKLOAD: &[&str] = &[
    "insert many",
    "build a TTL index",
    "transaction",
    "flush",
    "replace",
    "delete many",
    "read for long",
    "erase when due",
    "insert many",
    "change a lifetime",
    "go to a deadline",
    "advance the clock",
    "expire",
    "kill",
    "put the clock in doubt",
    "expire",
    "correct a clock in doubt",
    "wait for erasure",
    "insert many",
    "drop an index",
    "compact",
    "insert",
    "drop",
    "close",
];

/// Gives the number of calls, and what the workload does when none fails. Panics if a run does.
pub fn fail_every_call(fault: Fault, durability: Durability, loses_power: bool) -> (u64, Tally) {
    let new_world = || World::new(SEED, Mix::fixed(durability, loses_power));
    let mut unharmed = new_world();
    work(&mut unharmed);
    let calls = unharmed.disk.calls();
    for call in 0..calls {
        let mut world = new_world();
        world.disk.fail(fault, When::After(call));
        if catch_unwind(AssertUnwindSafe(|| work(&mut world))).is_err() {
            panic!("{fault:?} at call {call} of {calls}: {durability:?}, power loss {loses_power}");
        }
        // A full disk passes over the calls that need no space, as the last ones do.
        assert!(world.disk.faults_struck() == 1 || fault == Fault::Full, "no call {call} came");
    }
    (calls, unharmed.tally)
}

/// Goes on for a few operations after the fault, to show what it has left behind, and then crashes.
fn work(world: &mut World) {
    world.recover();
    let mut after_fault = 0;
    for name in WORKLOAD {
        after_fault += world.disk.faults_struck();
        let name = if after_fault > 2 { "kill" } else { name };
        world.act_as(name);
        world.restart_if_ended();
        if after_fault > 2 {
            return;
        }
    }
}
