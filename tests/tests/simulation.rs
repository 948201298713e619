//! The crash simulation, for as long as a test may take. The program `simulate` runs it for longer.

use ebbdb::Durability::{self, Buffered, Sync};
use ebbdb_tests::disk::Fault;
use ebbdb_tests::seeds::{CRASHES_PER_SEED, Run};
use ebbdb_tests::set_simulation::{SetTally, ThreeMembers};
use ebbdb_tests::simulation::{OneStore, Tally, fail_every_call};

fn simulate(seed: u64, crashes: u64, threads: usize) -> Tally {
    let run = Run { seed, crashes, threads, trace: false };
    run.simulate::<OneStore>(|_| {}).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn every_promise_holds_through_two_thousand_crashes() {
    // One store more, since a store's life ends early where the model cannot follow it.
    let tally = simulate(0, 2_000 + CRASHES_PER_SEED, 2);

    println!("{tally}");
    assert!(tally.crashes() >= 2_000);
    for (label, count) in tally.counts() {
        assert!(count > 0, "the run had no {label}");
    }
}

/// The side file stays from before a reboot, since the disk is full, and then the clock returns.
#[test]
fn a_run_ends_where_the_model_cannot_tell_whether_the_clock_is_in_doubt() {
    assert!(simulate(23_261, 100, 1).crashes() < 100);
}

#[test]
fn a_seed_replays_the_same_run() {
    assert_eq!(simulate(1_000, 40, 1), simulate(1_000, 40, 1));
    assert_ne!(simulate(1_000, 5, 1), simulate(1_001, 5, 1));
}

fn simulate_sets(seed: u64, crashes: u64) -> SetTally {
    let run = Run { seed, crashes, threads: 2, trace: false };
    run.simulate::<ThreeMembers>(|_| {}).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn a_set_keeps_its_promises_through_a_thousand_crashes() {
    for (label, count) in simulate_sets(0, 1_000).counts() {
        assert!(count > 0, "the run had no {label}");
    }
    assert_eq!(simulate_sets(77, 30), simulate_sets(77, 30));
}

fn survives_at_every_call(fault: Fault, durability: Durability, loses_power: bool) {
    let (calls, tally) = fail_every_call(fault, durability, loses_power);

    println!("{calls} calls\n{tally}");
    for wanted in [
        "flushes",
        "steps of index builds",
        "ended versions seen to be erased",
        "files in which records were blanked",
    ] {
        assert!(tally.counts().any(|(label, count)| label == wanted && count > 0), "no {wanted}");
    }
}

#[test]
fn power_may_fail_at_any_call() {
    survives_at_every_call(Fault::Crash, Sync, true);
}

#[test]
fn a_buffered_store_may_be_killed_at_any_call() {
    survives_at_every_call(Fault::Crash, Buffered, false);
}

#[test]
fn any_call_may_fail_with_an_io_error() {
    survives_at_every_call(Fault::Io, Sync, true);
}

#[test]
fn any_call_may_find_the_disk_full() {
    survives_at_every_call(Fault::Full, Buffered, true);
}
