//! Keeping the clock's [witness](crate::storage::witness) up to date, in memory and in its side file.

use super::Dependencies;
use crate::Result;
use crate::storage::health::Health;
use crate::storage::store_files::StoreFiles;
use crate::storage::view::Timeline;
use std::sync::Arc;

pub struct ClockKeeper {
    health: Arc<Health>,
    files: Arc<StoreFiles>,
    timeline: Arc<Timeline>,
}

impl ClockKeeper {
    pub fn new(below: &Dependencies<'_>) -> Self {
        Self {
            health: Arc::clone(below.health),
            files: Arc::clone(below.files),
            timeline: Arc::clone(below.timeline),
        }
    }

    /// Compares the clocks, and keeps the result for the next run.
    pub fn record(&self) -> Result<()> {
        self.timeline.observe_clock();
        self.files.check_writable()?;
        self.files.change(|| self.timeline.witness().save(self.files.dir()))
    }

    /// Ends any doubt by believing the clock.
    pub fn trust(&self) -> Result<()> {
        self.health.check_open()?;
        self.files.check_writable()?;
        self.timeline.observe_clock();
        let highest = self.timeline.view().highest.get();
        self.files.change(|| self.timeline.witness().trust(self.files.dir(), highest))?;
        self.timeline.observe_clock();
        Ok(())
    }
}
