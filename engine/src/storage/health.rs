//! Whether a store may be called, and what has gone wrong in its background.
//!
//! Nobody waits for background work, and its failure is not the next caller's business. It goes to
//! the diagnostic log and to `Store::stats`, and `Store::close` reports it if it remains.

use super::catalog::Namespace;
use super::ids::FileId;
use crate::reports::stats::Failure;
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Further failures are logged, and not kept.
const MAX_FAILURES: usize = 100;

pub struct Health {
    /// Tells a forked child from the process that opened the store.
    origin: forkguard::Guard,
    closed: AtomicBool,
    halt_is_logged: AtomicBool,
    failures: Mutex<Vec<Failed>>,
}

/// A kind of background work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Sweep,
    Flush,
    Compaction,
    Sync,
    IndexBuild,
    DirectoryCheck,
}

/// What a failure is about, which decides when it is over.
#[derive(Clone, PartialEq, Eq)]
pub enum Subject {
    /// The latest attempt at the work. It is over when one succeeds.
    Attempt,
    /// Damage at this offset of a file. Its segment is not read again, and it is over when that is gone.
    Segment(FileId, u64),
    /// An index that could not be built. It is over when the collection has one of that name.
    Index(Namespace, String),
}

#[derive(Clone)]
pub struct Failed {
    work: Work,
    subject: Subject,
    /// It quotes no document.
    cause: String,
    pub error: Error,
    times: u64,
}

impl Work {
    fn name(self) -> &'static str {
        match self {
            Self::Sweep => "sweep",
            Self::Flush => "flush",
            Self::Compaction => "compaction",
            Self::Sync => "sync",
            Self::IndexBuild => "index build",
            Self::DirectoryCheck => "directory check",
        }
    }

    /// Whether `Engine::tidy_and_seal` does this work once more, so that a clean close ends its failures.
    fn is_repeated_by_closing(self) -> bool {
        match self {
            Self::Sweep | Self::Flush | Self::Compaction | Self::Sync | Self::DirectoryCheck => {
                true
            }
            Self::IndexBuild => false,
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        Self {
            origin: forkguard::new(),
            closed: false.into(),
            halt_is_logged: false.into(),
            failures: Mutex::default(),
        }
    }
}

impl Health {
    /// Fails in a forked child. There the threads are missing, and any lock may be held for ever.
    #[inline]
    pub fn check_process(&self) -> Result<()> {
        if self.origin.clone().detected_fork() { Err(Error::Forked) } else { Ok(()) }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.check_process()?;
        if self.closed.load(SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    /// Turns callers away from now on. False if that had been done already.
    pub fn refuse_callers(&self) -> bool {
        !self.closed.swap(true, SeqCst)
    }

    /// Logs that the store has stopped writing, once.
    pub fn note_halt(&self, halt: &Error) {
        if !self.halt_is_logged.swap(true, SeqCst) {
            tracing::error!(error = halt.for_log(), "the store has halted");
        }
    }

    pub fn note_success(&self, work: Work) {
        let is_over =
            |failed: &mut Failed| failed.work == work && failed.subject == Subject::Attempt;
        let over = self.failures.lock().extract_if(.., is_over).count();
        if over > 0 {
            tracing::info!(work = work.name(), "background work succeeds again");
        }
    }

    /// Closing has done its work without a fault, so the earlier failures of that work are over.
    pub fn note_clean_close(&self) {
        let failed: Vec<_> = self.failures.lock().iter().map(|failed| failed.work).collect();
        let repeated = failed.into_iter().filter(|work| work.is_repeated_by_closing());
        repeated.for_each(|work| self.note_success(work));
    }

    pub fn note_failure(&self, work: Work, error: Error) {
        let subject = damaged_segment(&error).unwrap_or(Subject::Attempt);
        self.note(Failed { work, subject, cause: error.for_log(), error, times: 1 });
    }

    /// For a build that went on without a caller, and met a document that the index refuses.
    pub fn note_dropped_index(&self, namespace: &Namespace, name: &str, refusal: &Error) {
        let cause = format!(
            "the unfinished index {name} of {namespace} was dropped ({}): create it again to see \
             which document is in the way",
            refusal.for_log()
        );
        let error = Error::refused(crate::Code::INDEX_BUILD_ABORTED, cause.clone());
        let subject = Subject::Index(namespace.clone(), name.to_owned());
        self.note(Failed { work: Work::IndexBuild, subject, cause, error, times: 1 });
    }

    fn note(&self, mut failed: Failed) {
        let mut failures = self.failures.lock();
        let is_same = |old: &mut Failed| old.work == failed.work && old.subject == failed.subject;
        failed.times += failures.extract_if(.., is_same).map(|old| old.times).sum::<u64>();
        if failures.len() < MAX_FAILURES {
            failures.push(failed.clone());
        }
        drop(failures);
        // Work is tried again each second or so, which must not fill the log.
        let Failed { work, cause, times, error, .. } = failed;
        match error {
            _ if !times.is_power_of_two() => {}
            Error::DiskFull { .. } => {
                tracing::warn!(work = work.name(), error = cause, times, "background work waits");
            }
            _ => {
                tracing::error!(work = work.name(), error = cause, times, "background work failed")
            }
        }
    }

    /// Forgets the failures whose subject `is_mended`, and gives the others.
    pub fn remaining(&self, is_mended: impl Fn(&Subject) -> bool) -> Vec<Failed> {
        let mut failures = self.failures.lock();
        failures.retain(|failed| !is_mended(&failed.subject));
        failures.clone()
    }
}

/// The segment in which `error` has found damage, if it is such an error.
fn damaged_segment(error: &Error) -> Option<Subject> {
    let Error::Damaged { file, offset, .. } = error else { return None };
    Some(Subject::Segment(FileId::of_file(file.file_name()?.to_str()?)?, *offset))
}

impl From<Failed> for Failure {
    fn from(Failed { work, cause, times, .. }: Failed) -> Self {
        Self { work: work.name().to_owned(), cause, times }
    }
}
