//! Counts of what a run has exercised, which show that its checks had something to check.

use super::operations::OPERATIONS;
use std::fmt;

macro_rules! events {
    ($($event:ident: $label:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Event { $($event,)* }
        const LABELS: &[&str] = &[$($label,)*];
    };
}

events! {
    Kill: "crashes: kills",
    PowerLoss: "crashes: power losses",
    CrashInRecovery: "crashes during recovery",
    CrashInMidStep: "crashes during an operation in mid-step",
    BufferedLife: "recoveries into buffered mode",
    RecoveryOnFullDisk: "recoveries on a full disk",
    LostCommits: "recoveries that lost buffered commits",
    DoubtKept: "cut-off commits found whole",
    DoubtLost: "cut-off commits found absent",
    IoError: "calls that failed with an I/O error",
    DiskFull: "calls that failed for a full disk",
    Halt: "halts after a failed sync",
    RemovalRefused: "removals refused for a mapped file",
    Flush: "flushes",
    Publication: "flushes and rewrites published",
    Manifest: "manifests written",
    Blanking: "files in which records were blanked",
    CrashInBlanking: "crashes after the eraser had begun on a file",
    LongReadBesideBlanks: "long reads that outlasted a blanking",
    MidStep: "operations in mid-step",
    MidStepWrite: "writes in mid-step",
    MidCommitRead: "reads in mid-commit",
    Duplicate: "writes refused as duplicates",
    Eviction: "inserts into a full capped collection",
    BuildStep: "steps of index builds",
    BuildDone: "builds finished",
    BuildRefused: "builds refused for duplicates",
    BuildAborted: "builds ended by a drop",
    BuildResumed: "background builds resumed",
    BuildAbandoned: "foreground builds dropped by recovery",
    TimeRestart: "commits after a step back of the clock",
    RebootInDoubt: "reboots while the clock was in doubt",
    DocumentReturned: "hidden documents that returned with the clock",
    HiddenDocumentEnded: "hidden documents that a write ended",
    HiddenDocumentBelieved: "hidden documents that expired when the clock was believed",
    DeliveryCommit: "commits that only deliver",
    Delivery: "delivered documents taken from the queue",
    CursorDocument: "documents from open cursors",
    InterleavedCommit: "open transactions committed after others' commits",
    Conflict: "open transactions that conflicted",
    ChangeHeard: "changes that the watcher heard of",
    ExpiryHeard: "expiries that the watcher heard of",
    StreamResumed: "streams resumed",
    HistoryLost: "streams that rightly lost their history",
    Erasure: "ended versions seen to be erased",
}

/// How often each event and each operation has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    events: [u64; LABELS.len()],
    operations: [u64; OPERATIONS.len()],
}

impl Default for Tally {
    fn default() -> Self {
        Self { events: [0; _], operations: [0; _] }
    }
}

impl Tally {
    pub fn crashes(&self) -> u64 {
        self.events[Event::Kill as usize] + self.events[Event::PowerLoss as usize]
    }

    /// Each count with its label.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let labels = LABELS.iter().copied().chain(OPERATIONS.iter().map(|op| op.name));
        labels.zip(self.events.into_iter().chain(self.operations))
    }

    pub(super) fn note(&mut self, event: Event) {
        self.note_many(event, 1);
    }

    pub(super) fn note_many(&mut self, event: Event, times: usize) {
        self.events[event as usize] += times as u64;
    }

    pub(super) fn note_operation(&mut self, position: usize) {
        self.operations[position] += 1;
    }

    pub(super) fn add(&mut self, other: &Self) -> &Self {
        let sums = self.events.iter_mut().chain(&mut self.operations);
        sums.zip(other.counts()).for_each(|(sum, (_, count))| *sum += count);
        self
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.counts().try_for_each(|(label, count)| writeln!(f, "{count:>10}  {label}"))
    }
}
