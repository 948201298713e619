//! What a process, and its directory, cost. Linux only. MB means 10^6 bytes.

use crate::doc::EXPIRY_FIELD;
use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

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

/// Usage by all the threads of this process since `start`.
pub struct Meter {
    wall: Instant,
    cpu: f64,
    wchar: f64,
    write_bytes: f64,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            wchar: proc_field("/proc/self/io", "wchar:"),
            write_bytes: proc_field("/proc/self/io", "write_bytes:"),
            cpu: cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID),
            wall: Instant::now(),
        }
    }

    pub fn wall_s(&self) -> f64 {
        self.wall.elapsed().as_secs_f64()
    }

    pub fn cpu_s(&self) -> f64 {
        cpu_seconds(libc::CLOCK_PROCESS_CPUTIME_ID) - self.cpu
    }

    /// `written_mb` went to write() and misses mmap writes; `dirtied_mb` counts whole page-cache folios.
    pub fn bytes(&self) -> Metrics {
        let now = Self::start();
        vec![
            ("written_mb", (now.wchar - self.wchar) / 1e6),
            ("dirtied_mb", (now.write_bytes - self.write_bytes) / 1e6),
        ]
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

/// Sums over the files, skipping any that a background thread deletes meanwhile.
fn sum_files(dir: &Path, measure: impl Fn(&Path) -> io::Result<f64>) -> Result<f64> {
    files(dir)?.iter().try_fold(0.0, |sum, path| match measure(path) {
        Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(sum),
        other => Ok(sum + other?),
    })
}

/// Allocated blocks, as `du` counts them.
pub fn disk_mb(dir: &Path) -> Result<f64> {
    sum_files(dir, |path| Ok(path.metadata()?.blocks() as f64 * 512.0 / 1e6))
}

/// Literal occurrences, so only a lower bound in a store that compresses.
pub fn occurrences(dir: &Path, marker: &[u8]) -> Result<f64> {
    sum_files(dir, |path| Ok(memchr::memmem::find_iter(&fs::read(path)?, marker).count() as f64))
}

/// The earliest deadline of any document whose bytes are in a file. Like [`occurrences`], it
/// misses what is compressed.
pub fn earliest_deadline(dir: &Path) -> Result<Option<i64>> {
    let mut earliest = i64::MAX;
    for path in files(dir)? {
        let bytes = match fs::read(path) {
            Err(e) if e.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        let fields = memchr::memmem::find_iter(&bytes, EXPIRY_FIELD);
        let dates = fields.filter_map(|at| bytes[at + EXPIRY_FIELD.len()..].split_first_chunk());
        // The next field shows that this is a whole date, not one cut by the end of a page.
        let whole = dates.filter(|(_, rest)| rest.starts_with(b"\x12userId"));
        earliest = whole.map(|(date, _)| i64::from_le_bytes(*date)).fold(earliest, i64::min);
    }
    Ok((earliest < i64::MAX).then_some(earliest))
}
