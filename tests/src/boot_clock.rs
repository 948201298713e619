//! A boot clock that moves only when told to.

use ebbdb::simulation::{BootClock, BootId, Uptime};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

/// Clones share one machine.
#[derive(Clone, Debug)]
pub struct ManualBootClock(Arc<Mutex<Uptime>>);

impl Default for ManualBootClock {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Uptime { boot: BootId(1), elapsed: Duration::ZERO })))
    }
}

impl ManualBootClock {
    pub fn advance(&self, millis: i64) {
        let millis = millis.try_into().expect("a boot clock never steps back");
        self.0.lock().elapsed += Duration::from_millis(millis);
    }

    pub fn reboot(&self) {
        let mut uptime = self.0.lock();
        *uptime = Uptime { boot: BootId(uptime.boot.0 + 1), elapsed: Duration::ZERO };
    }
}

impl BootClock for ManualBootClock {
    fn now(&self) -> Uptime {
        *self.0.lock()
    }
}
