//! The last lines of the log, as JSON, for `getLog`.

use parking_lot::Mutex;
use std::collections::VecDeque;
use tracing::Level;

const MAX_LINES: usize = 1024;
/// Far less than a reply can carry.
const MAX_BYTES: usize = 1 << 20;

/// The end of a log.
#[derive(Clone)]
pub(crate) struct Excerpt {
    pub lines: VecDeque<String>,
    /// How many there have been.
    pub total: i64,
    bytes: usize,
}

struct Recent {
    all: Excerpt,
    startup_warnings: Excerpt,
    is_starting: bool,
}

static RECENT: Mutex<Recent> =
    Mutex::new(Recent { all: Excerpt::EMPTY, startup_warnings: Excerpt::EMPTY, is_starting: true });

impl Excerpt {
    const EMPTY: Self = Self { lines: VecDeque::new(), total: 0, bytes: 0 };

    fn push(&mut self, line: String) {
        self.total += 1;
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.lines.len() > MAX_LINES || self.bytes > MAX_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len());
        }
    }
}

/// Keeps a line for `getLog`. mongosh expects `json` to have the fields of MongoDB's log: `t`, `s`,
/// `msg` and `attr`. The lines belong to the process, so all its servers show the same ones.
pub fn keep(level: Level, json: String) {
    let mut recent = RECENT.lock();
    if recent.is_starting && [Level::ERROR, Level::WARN].contains(&level) {
        recent.startup_warnings.push(json.clone());
    }
    recent.all.push(json);
}

/// Marks the end of the start. mongosh shows the warnings and errors up to here when it connects.
pub fn end_startup() {
    RECENT.lock().is_starting = false;
}

pub(crate) fn all_recent() -> Excerpt {
    RECENT.lock().all.clone()
}

pub(crate) fn startup_warnings() -> Excerpt {
    RECENT.lock().startup_warnings.clone()
}
