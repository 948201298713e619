//! Transactions and a change stream in a set whose primary is killed.

use crate::bank;
use crate::support::*;
use std::time::Duration;

#[test]
fn transfers_keep_their_total_and_are_each_heard_of_once_across_failovers() {
    let mut set = TestSet::planned();
    // A stream can resume for half of this, and an election takes some seconds.
    (set.as_processes, set.erase_within) = (true, Duration::from_mins(1));
    let mut set = set.started();
    bank::keeps_its_total(&set.uri(), || {
        let primary = set.primary();
        set.nodes[primary].stop();
        set.primary();
        set.start(primary);
    });
}
