//! Counts of what a run has exercised, which show that its checks had something to check.

use std::fmt;

macro_rules! events {
    ($($event:ident: $label:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Event { $($event,)* }
        const LABELS: &[&str] = &[$($label,)*];
    };
}

events! {
    Kill: "crashes: kills",
    PowerLoss: "crashes: power losses",
    CrashInRecovery: "crashes during recovery",
    CrashInInstall: "crashes while a snapshot was being installed",
    DiskFull: "calls that failed for a full disk",
    ReadsWithheld: "recoveries after which reads had to wait",
    Election: "elections",
    Commit: "entries committed",
    Truncation: "logs truncated",
    Install: "snapshots installed",
    Write: "writes acknowledged",
    InDoubt: "writes retried after an unknown outcome",
    BulkInDoubt: "bulks retried after an unknown outcome",
    ErasureCheck: "searches of all files for ended versions",
}

/// How often each event has happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SetTally([u64; LABELS.len()]);

impl SetTally {
    pub fn crashes(&self) -> u64 {
        self.0[Event::Kill as usize] + self.0[Event::PowerLoss as usize]
    }

    /// Each count with its label.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        LABELS.iter().copied().zip(self.0)
    }

    pub(super) fn note(&mut self, event: Event) {
        self.note_if(true, event);
    }

    pub(super) fn note_if(&mut self, has_happened: bool, event: Event) {
        self.0[event as usize] += u64::from(has_happened);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}

impl fmt::Display for SetTally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.counts().try_for_each(|(label, count)| writeln!(f, "{count:>10}  {label}"))
    }
}
