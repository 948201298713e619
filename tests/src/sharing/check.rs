//! What the workers have written down, against the store and against what was done to them.

use super::{Note, OPENING_BALANCE, collection, now};
use bson::{Document, doc};
use ebbdb::{Options, Store, offline};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

/// A worker may note a failure this long after the harm that has caused it.
const NOTED_WITHIN_MS: i64 = 5000;
const CHECK_ERASURE_EVERY_MS: i64 = 250;

/// A process was killed, or was stopped for a while.
pub struct Harm {
    pub process: u32,
    pub from: i64,
    pub to: i64,
    pub is_stop: bool,
}

#[derive(Default)]
pub struct Records {
    /// Each worker's file, and the notes that have been read from it.
    workers: Vec<(BufReader<File>, Vec<Note>)>,
    /// By the time at which each has expired or was stored, whichever is later.
    unchecked_marks: BTreeMap<i64, String>,
    last_check: i64,
    pub erasures: usize,
}

impl Records {
    pub fn follow(&mut self, file: &Path) {
        self.workers.push((BufReader::new(File::open(file).unwrap()), Vec::new()));
    }

    fn catch_up(&mut self) {
        for (file, notes) in &mut self.workers {
            let mut line = String::new();
            while file.read_line(&mut line).unwrap() > 0 {
                if !line.ends_with('\n') {
                    file.seek_relative(-(line.len() as i64)).unwrap();
                    break;
                }
                notes.push(serde_json::from_str(&std::mem::take(&mut line)).unwrap());
                if let Some(Note::Marked { text, until }) = notes.last() {
                    self.unchecked_marks.insert(*until, text.clone());
                }
            }
        }
    }

    fn notes(&self) -> impl Iterator<Item = &Note> {
        self.workers.iter().flat_map(|(_, notes)| notes)
    }

    /// Searches the files for the latest mark whose time is up. Erasure waits while a process is stopped.
    pub fn check_erasure(&mut self, dir: &Path, within: Duration, harms: &[Harm]) {
        let now = now();
        if now < self.last_check + CHECK_ERASURE_EVERY_MS {
            return;
        }
        self.last_check = now;
        self.catch_up();
        let stops = harms.iter().rev().filter(|harm| harm.is_stop);
        let due = stops.fold(now - within.as_millis() as i64, |due, stop| {
            if stop.to > due { due - (stop.to - stop.from) } else { due }
        });
        let later = self.unchecked_marks.split_off(&due);
        if let Some((until, text)) = std::mem::replace(&mut self.unchecked_marks, later).pop_last()
        {
            let late = now - until;
            offline::grep(dir, &text, |found| panic!("{late} ms after its deadline: {found:?}"))
                .unwrap();
            self.erasures += 1;
        }
    }
}

/// Gives a summary.
pub fn all(dir: &Path, mut records: Records, harms: &[Harm]) -> String {
    records.catch_up();
    assert_eq!(offline::verify(dir, Options::default(), drop).unwrap().damage, []);
    let store = Store::open(dir).unwrap();
    let all =
        |name| Vec::from_iter(collection(&store, name).find(doc! {}).unwrap().map(Result::unwrap));
    let counted = counter(&records, all("counters")[0].get_i64("n").unwrap());
    let transfers = transfers(&records, &all("ledger"), &all("accounts"));
    let (locks, failures) = (locks(&records), failures(&records, harms));
    assert!(counted > 0 && transfers > 0 && locks > 0, "the workers did nothing");
    let stops = harms.iter().filter(|harm| harm.is_stop).count();
    format!(
        "{} processes, {} kills, {stops} stops: {counted} counts, {transfers} transfers, {locks} locks, \
         {} erasures checked, {failures} calls failed",
        records.workers.len(),
        harms.len() - stops,
        records.erasures
    )
}

/// No value was given twice, and the counter has each acknowledged step and none that was not asked for.
fn counter(records: &Records, stored: i64) -> usize {
    let (mut asked, mut given) = (0, BTreeSet::new());
    for note in records.notes() {
        match note {
            Note::Counting => asked += 1,
            Note::Counted(value) => assert!(given.insert(*value), "{value} was given twice"),
            _ => {}
        }
    }
    let highest = given.last().copied().unwrap_or(0);
    assert!(
        (highest..=asked).contains(&stored),
        "{stored} is stored: {highest} given, {asked} asked"
    );
    given.len()
}

fn transfers(records: &Records, ledger: &[Document], accounts: &[Document]) -> usize {
    let stored: BTreeSet<_> = ledger.iter().map(|entry| entry.get_str("_id").unwrap()).collect();
    for note in records.notes() {
        assert!(
            !matches!(note, Note::Transferred(id) if !stored.contains(&**id)),
            "a transfer is lost"
        );
    }
    for account in accounts {
        let times = |side| {
            ledger.iter().filter(|entry| entry.get(side) == account.get("_id")).count() as i32
        };
        assert_eq!(
            account.get_i32("balance").unwrap(),
            OPENING_BALANCE + times("to") - times("from")
        );
    }
    stored.len()
}

/// Each worker surely held the lock from its note until it unlocked, or the lease ran out.
fn locks(records: &Records) -> usize {
    let mut held = Vec::new();
    for note in records.notes() {
        match (note, held.last_mut()) {
            (Note::Locked { at, until }, _) => held.push((*at, *until)),
            (Note::Unlocking { at }, Some((_, end))) => *end = i64::min(*end, *at),
            _ => {}
        }
    }
    held.retain(|(from, to)| from < to);
    held.sort_unstable();
    assert!(held.windows(2).all(|pair| pair[0].1 <= pair[1].0), "the lock had two holders");
    held.len()
}

/// Only a kill or a stop may make a call fail, and an error that names a process names the one harmed.
fn failures(records: &Records, harms: &[Harm]) -> usize {
    let mut count = 0;
    for note in records.notes() {
        let Note::Failed { at, owner, error } = note else { continue };
        let explains = |harm: &Harm| {
            [0, harm.process].contains(owner) && (harm.from..harm.to + NOTED_WITHIN_MS).contains(at)
        };
        assert!(harms.iter().any(explains), "no kill or stop explains this: {error}");
        count += 1;
    }
    count
}
