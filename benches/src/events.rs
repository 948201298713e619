//! A week of a web site's events, and what a dashboard asks of them. `dashboard.py` makes the same.

use crate::doc::{T0, mix};
use std::collections::{BTreeMap, HashSet};

pub const HOUR_MS: i64 = 3_600_000;
const WEEK_MS: i64 = 7 * 24 * HOUR_MS;
const USERS: u64 = 100_000;
const PAGES: u64 = 1000;
const ACTIONS: [&str; 4] = ["view", "click", "search", "purchase"];
pub const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64) Gecko/20";

pub struct Event {
    pub id: [u8; 12],
    pub at: i64,
    pub user: i64,
    pub action: &'static str,
    pub page: String,
    pub millis: i32,
}

impl Event {
    /// Number `i` of `n`. They are evenly spread in time, and some pages are far more popular.
    pub fn new(i: u64, n: u64) -> Self {
        let random = |k| mix(4 * i + k);
        let mut id = [0; 12];
        id[4..].copy_from_slice(&i.to_be_bytes());
        Self {
            id,
            at: T0 - WEEK_MS + i as i64 * WEEK_MS / n as i64,
            user: (random(0) % USERS) as i64,
            action: ACTIONS[(random(1) % 4) as usize],
            page: format!("/products/{}", random(2) % (1 + random(3) % PAGES)),
            millis: (random(1) % 997) as i32,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Question {
    /// How many events each hour has, in the order of time.
    ByHour,
    DistinctUsers,
    /// The ten pages with the most events. Ties go by name.
    TopTen,
}

/// Rows of a label and a count. An hour's label is its first millisecond.
pub type Answer = Vec<(String, i64)>;

impl Question {
    /// The answer that every store must give.
    pub fn answer(self, events: impl Iterator<Item = Event>) -> Answer {
        match self {
            Self::ByHour => {
                let hours = counted(events.map(|event| event.at - event.at % HOUR_MS));
                hours.into_iter().map(|(hour, count)| (hour.to_string(), count)).collect()
            }
            Self::DistinctUsers => {
                let users: HashSet<_> = events.map(|event| event.user).collect();
                vec![(String::new(), users.len() as i64)]
            }
            Self::TopTen => {
                let mut pages = Vec::from_iter(counted(events.map(|event| event.page)));
                pages.sort_by_key(|(_, count)| -count);
                pages.into_iter().take(10).collect()
            }
        }
    }
}

fn counted<T: Ord>(labels: impl Iterator<Item = T>) -> BTreeMap<T, i64> {
    let mut counts = BTreeMap::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    counts
}

/// A number by which the report tells that another process had the same answers.
pub fn checksum(answers: &[Answer]) -> u32 {
    let rows = answers.iter().flatten().map(|(label, count)| format!("{label} {count}\n"));
    rows.collect::<String>().bytes().fold(0, |sum, byte| mix(sum ^ u64::from(byte))) as u32
}
