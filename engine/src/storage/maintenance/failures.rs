//! Running work that has no caller, and telling what is wrong with it.

use crate::stats::Failure;
use crate::storage::engine::Engine;
use crate::storage::health::{Failed, Subject, Work};
use crate::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};

impl Engine {
    /// Runs one attempt at `work`, and notes how it went.
    pub fn attempt(&self, work: Work, step: impl FnOnce(&Self) -> Result<()>) {
        self.halt_on_panic(|| match step(self) {
            Ok(()) => self.health.note_success(work),
            Err(Error::Closed) => {}
            Err(halt @ Error::Halted { .. }) => self.health.note_halt(&halt),
            Err(error) if error.is_handover() => {}
            Err(error) => self.health.note_failure(work, error),
        });
    }

    pub(super) fn halt_on_panic(&self, step: impl FnOnce()) {
        if catch_unwind(AssertUnwindSafe(step)).is_err() {
            self.halt("a background thread panicked, which is a bug in EbbDB".into());
        }
    }

    /// The failures that are not over, and the halt if there is one.
    pub fn failures(&self) -> Vec<Failure> {
        let halt = self.check_log().err().filter(|error| matches!(error, Error::Halted { .. }));
        let halt =
            halt.map(|halt| Failure { work: "writing".into(), cause: halt.for_log(), times: 1 });
        halt.into_iter().chain(self.remaining_failures().into_iter().map(Failure::from)).collect()
    }

    pub(super) fn remaining_failures(&self) -> Vec<Failed> {
        let view = self.timeline.view();
        self.health.remaining(|subject| match subject {
            Subject::Attempt => false,
            Subject::Segment(id) => !self.maintenance.files.lock().segments.contains_key(id),
            Subject::Index(namespace, name) => {
                let table = view.names.get(namespace).and_then(|id| view.tables.get(id));
                table.is_none_or(|table| table.def.indexes.iter().any(|index| index.name == *name))
            }
        })
    }

    /// Logs when erasure falls behind `erase_within`, for whatever reason, and when it has caught up.
    /// Gives whether it is behind.
    pub(super) fn check_erasure(&self, was_late: bool) -> bool {
        // Damage is reported by the work that it holds up.
        let Ok(stats) = self.stats(&mut |_| Ok(())) else { return was_late };
        let (lag, backlog) = (stats.total.erasure_lag, stats.total.backlog.count);
        let is_late = lag > self.config.erase_within;
        if is_late && !was_late {
            tracing::warn!(
                lag_seconds = lag.as_secs(),
                backlog,
                "erasure is late: look for a failure in the background, a long transaction or a \
                 slow disk"
            );
        } else if was_late && !is_late {
            tracing::info!("erasure has caught up");
        }
        is_late
    }
}
