//! The clock that counts from the machine's start, and that nobody can set.

use std::fmt::Debug;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// One run of a machine, from its start to its shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootId(pub u128);

/// A reading of a [`BootClock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uptime {
    /// The boot that it counts from.
    pub boot: BootId,
    /// The time since that boot.
    pub elapsed: Duration,
}

impl Uptime {
    /// A reading of no boot that there is.
    pub(super) const UNKNOWN: Self = Self { boot: BootId(0), elapsed: Duration::MAX };

    /// The time since `earlier`, unless the machine has restarted in between.
    pub(super) fn since(self, earlier: Self) -> Option<Duration> {
        self.elapsed.checked_sub(earlier.elapsed).filter(|_| self.boot == earlier.boot)
    }
}

/// Tells how much time has really passed, whatever the wall clock says.
pub trait BootClock: Debug + Send + Sync {
    /// The present reading.
    fn now(&self) -> Uptime;
}

/// The machine's boot clock. Without `/proc` it counts from the start of the process, and each run
/// of a program then looks like a new boot.
#[derive(Debug, Default)]
pub struct SystemBootClock(OnceLock<Option<Proc>>);

impl BootClock for SystemBootClock {
    fn now(&self) -> Uptime {
        static PROCESS: LazyLock<(BootId, Instant)> =
            LazyLock::new(|| (BootId(RandomState::new().hash_one(()).into()), Instant::now()));
        let machine = self.0.get_or_init(Proc::open).as_ref().and_then(Proc::read);
        machine.unwrap_or_else(|| Uptime { boot: PROCESS.0, elapsed: PROCESS.1.elapsed() })
    }
}

/// Linux's boot clock, read from `/proc` because tools such as `faketime` shift every clock that
/// libc gives. The file stays open, so that it can be read when no descriptor is left.
#[derive(Debug)]
struct Proc {
    boot: BootId,
    uptime: File,
}

impl Proc {
    fn open() -> Option<Self> {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let boot = BootId(u128::from_str_radix(&id.trim().replace('-', ""), 16).ok()?);
        Some(Self { boot, uptime: File::open("/proc/uptime").ok()? })
    }

    #[cfg(unix)]
    fn read(&self) -> Option<Uptime> {
        let mut line = [0; 64];
        let len = std::os::unix::fs::FileExt::read_at(&self.uptime, &mut line, 0).ok()?;
        let seconds = str::from_utf8(&line[..len]).ok()?.split(' ').next()?.parse::<f64>().ok()?;
        Some(Uptime {
            boot: self.boot,
            elapsed: Duration::from_millis((seconds * 1e3).round() as u64),
        })
    }

    #[cfg(not(unix))]
    fn read(&self) -> Option<Uptime> {
        None
    }
}
