//! Running work that has no caller, and telling what is wrong with it.

use super::Dependencies;
use crate::reports::stats::Failure;
use crate::storage::health::{Failed, Health, Subject, Work};
use crate::storage::store_files::StoreFiles;
use crate::storage::view::Timeline;
use crate::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub struct Failures {
    health: Arc<Health>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
}

impl Failures {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            health: Arc::clone(below.health),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
        }
    }

    /// Runs one attempt at `work`, and notes how it went.
    pub fn attempt(&self, work: Work, step: impl FnOnce() -> Result<()>) {
        self.halt_on_panic(|| self.note(work, step()));
    }

    /// Notes how an attempt at `work` went.
    pub(super) fn note(&self, work: Work, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.health.note_success(work),
            Err(Error::Closed) => {}
            Err(halt @ Error::Halted { .. }) => self.health.note_halt(&halt),
            Err(error) if error.is_handover() => {}
            Err(error) => self.health.note_failure(work, error),
        }
    }

    pub fn halt_on_panic(&self, step: impl FnOnce()) {
        if catch_unwind(AssertUnwindSafe(step)).is_err() {
            self.files.halt("a background thread panicked, which is a bug in EbbDB".into());
        }
    }

    /// The halt if there is one, and the failures that are not over.
    pub fn report(&self) -> Vec<Failure> {
        let halt =
            self.files.check_writable().err().filter(|it| matches!(it, Error::Halted { .. }));
        let halt =
            halt.map(|halt| Failure { work: "writing".into(), cause: halt.for_log(), times: 1 });
        halt.into_iter().chain(self.remaining().into_iter().map(Failure::from)).collect()
    }

    /// The failures that are not over.
    pub fn remaining(&self) -> Vec<Failed> {
        let view = self.timeline.view();
        self.health.remaining(|subject| match subject {
            Subject::Attempt => false,
            Subject::Segment(file, offset) => !self.files.live().has_segment_at(*file, *offset),
            Subject::Index(namespace, name) => {
                let table = view.names.get(namespace).and_then(|id| view.tables.get(id));
                table.is_none_or(|table| table.def.indexes.iter().any(|index| index.name == *name))
            }
        })
    }
}
