//! What a process, and its directory, cost. Linux only. MB means 10^6 bytes.

use anyhow::{Result, ensure};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{io, thread};

pub type Metrics = Vec<(&'static str, f64)>;

fn proc_field(file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(file).expect("Linux /proc");
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    value.and_then(|v| v.parse().ok()).expect("a numeric /proc field")
}

fn cpu_seconds(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid timespec to write to.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn thread_cpu_s() -> f64 {
    cpu_seconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn rss_anon_mb() -> f64 {
    proc_field("/proc/self/status", "RssAnon:") * 1024.0 / 1e6
}

pub fn loadavg() -> f64 {
    proc_field("/proc/loadavg", "")
}

pub fn maps() -> Result<usize> {
    Ok(fs::read_to_string("/proc/self/maps")?.lines().count())
}

pub fn open_files() -> Result<usize> {
    Ok(fs::read_dir("/proc/self/fd")?.count())
}

/// What all processes have written to the device with this file of statistics.
fn device_bytes(statistics: &Path) -> Option<f64> {
    let text = fs::read_to_string(statistics).ok()?;
    Some(text.split_whitespace().nth(6)?.parse::<f64>().ok()? * 512.0)
}

/// Usage by all the threads of this process since `start`.
pub struct Meter {
    wall: Instant,
    cpu: f64,
    wchar: f64,
    read_bytes: f64,
    device: Option<(PathBuf, f64)>,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            wchar: proc_field("/proc/self/io", "wchar:"),
            read_bytes: proc_field("/proc/self/io", "read_bytes:"),
            device: None,
            cpu: cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID),
            wall: Instant::now(),
        }
    }

    /// Also counts what reaches the device that holds `dir`, if there is one.
    pub fn on(dir: &Path) -> Self {
        let device = dir.metadata().ok().and_then(|found| {
            let (major, minor) = (libc::major(found.dev()), libc::minor(found.dev()));
            let statistics = PathBuf::from(format!("/sys/dev/block/{major}:{minor}/stat"));
            device_bytes(&statistics).map(|bytes| (statistics, bytes))
        });
        Self { device, ..Self::start() }
    }

    pub fn wall_s(&self) -> f64 {
        self.wall.elapsed().as_secs_f64()
    }

    pub fn cpu_s(&self) -> f64 {
        cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID) - self.cpu
    }

    /// What went to write(). It knows neither pages nor holes.
    pub fn written_mb(&self) -> f64 {
        (proc_field("/proc/self/io", "wchar:") - self.wchar) / 1e6
    }

    /// Not a number unless the meter is [`Meter::on`] a disk.
    pub fn device_mb(&self) -> f64 {
        let since =
            |(statistics, before): &(PathBuf, f64)| Some(device_bytes(statistics)? - before);
        self.device.as_ref().and_then(since).unwrap_or(f64::NAN) / 1e6
    }

    /// What came from the device, readahead included.
    pub fn read_mb(&self) -> f64 {
        (proc_field("/proc/self/io", "read_bytes:") - self.read_bytes) / 1e6
    }

    pub fn bytes(&self) -> Metrics {
        vec![("written_mb", self.written_mb()), ("device_mb", self.device_mb())]
    }

    pub fn rate(&self, ops: u64, wall_s: f64) -> Metrics {
        let (ops, cpu_s) = (ops as f64, self.cpu_s());
        vec![
            ("ops_s", ops / wall_s),
            ("ops_per_cpu_s", ops / cpu_s),
            ("wall_s", wall_s),
            ("cpu_s", cpu_s),
        ]
    }
}

/// Runs `work`, and also gives the highest `reading` meanwhile.
pub fn peak_during<T>(
    every: Duration,
    reading: impl Fn() -> Result<f64> + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, f64)> {
    let ((working, done), reading) = (channel::<()>(), &reading);
    thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            let mut peak = reading()?;
            while done.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(reading()?);
            }
            anyhow::Ok(peak.max(reading()?))
        });
        let outcome = work();
        drop(working);
        Ok((outcome?, watcher.join().expect("the watcher panicked")?))
    })
}

/// Writes out all that is dirty in the file system of `dir`, so that a later meter does not count it.
pub fn sync(dir: &Path) -> Result<()> {
    let dir = File::open(dir)?;
    // SAFETY: the descriptor is open.
    ensure!(unsafe { libc::syncfs(dir.as_raw_fd()) } == 0, io::Error::last_os_error());
    Ok(())
}

/// Drops the files of a closed store from the page cache.
pub fn evict(dir: &Path) -> Result<()> {
    sync(dir)?;
    for path in files(dir)? {
        let file = File::open(path)?;
        // SAFETY: the descriptor is open.
        let code =
            unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        ensure!(code == 0, io::Error::from_raw_os_error(code));
    }
    Ok(())
}

pub fn quantile(samples: &mut [f64], q: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples
        .get((samples.len().saturating_sub(1) as f64 * q).ceil() as usize)
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    Ok(found)
}

/// Allocated blocks, as `du` counts them. Skips any file that a background thread deletes meanwhile.
pub fn disk_mb(dir: &Path) -> Result<f64> {
    files(dir)?.iter().try_fold(0.0, |sum, path| match path.metadata() {
        Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(sum),
        other => Ok(sum + other?.blocks() as f64 * 512.0 / 1e6),
    })
}
