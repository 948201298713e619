//! A writing process is killed at random moments, again and again in the same directory.
//!
//! Each of its threads makes numbered commits whose effects follow from the number. So the number
//! that the store has for a thread tells exactly which documents the store must hold.

use crate::{assert_verifies, open_busy, scaled, segments_written};
use bson::{Document, doc};
use ebbdb::{Collection, Durability, FindOptions, Index, ManualClock, Options, Store};
use ebbdb_tests::{Rng, at};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

/// Makes a test act as the writer, in the directory that it names.
const WRITER_DIR: &str = "EBB_WRITER_DIR";
const KILLS: usize = 12;
const THREADS: usize = 3;
/// A commit deletes the entry that its thread made this many commits before.
const KEPT_ENTRIES: i64 = 40;
/// Each commit of thread 0 moves the clock this far.
const TICK_MILLIS: i64 = 100;

/// The number of each thread's last commit.
type Progress = [i64; THREADS];

#[test]
fn a_killed_writer_loses_no_synced_commit() {
    run(Durability::Sync);
}

#[test]
fn a_killed_writer_loses_no_buffered_commit() {
    run(Durability::Buffered);
}

fn run(durability: Durability) {
    if let Some(dir) = env::var_os(WRITER_DIR) {
        return write_until_killed(Path::new(&dir), durability);
    }
    let dir = tempfile::tempdir().unwrap();
    create(dir.path());
    let (mut rng, mut stored) = (Rng::new(durability as u64), Progress::default());
    for _ in 0..scaled(KILLS) {
        let acknowledged = start_and_kill(dir.path(), stored, &mut rng);
        stored = check(dir.path(), acknowledged);
    }
    let segments = segments_written(dir.path());
    println!("{} kills, commits {stored:?}, {segments} segments written", scaled(KILLS));
    assert!(segments > KILLS as u64, "maintenance was not under way");
}

fn collection(store: &Store, name: &str) -> Collection<Document> {
    store.database("app").collection(name)
}

fn create(dir: &Path) {
    let store = Store::open(dir).unwrap();
    let expiring = Index::new(doc! { "t": 1 }).expire_after(Duration::ZERO);
    collection(&store, "tokens").create_index(expiring).unwrap();
    collection(&store, "entries").create_index(Index::new(doc! { "u": 1 }).unique(true)).unwrap();
    let counters = (0..THREADS as i64).map(|thread| doc! { "_id": thread, "n": 0_i64 });
    collection(&store, "counters").insert_many(counters).unwrap();
    store.close().unwrap();
}

fn id(thread: usize, commit: i64) -> i64 {
    (thread as i64) << 32 | commit
}

fn entry(thread: usize, commit: i64) -> Document {
    doc! { "_id": id(thread, commit), "u": format!("{commit}/{thread}"), "text": "x".repeat(200) }
}

fn token(thread: usize, commit: i64) -> Document {
    let lifetime = [1, 7, 30, 200][commit as usize % 4];
    doc! { "_id": id(thread, commit), "t": at((commit + lifetime) * TICK_MILLIS) }
}

fn progress(store: &Store) -> Progress {
    let counter = |thread| collection(store, "counters").get(thread as i64).unwrap().unwrap();
    std::array::from_fn(|thread| counter(thread).get_i64("n").unwrap())
}

/// Should the test die first, printing fails and ends each thread.
fn write_until_killed(dir: &Path, durability: Durability) {
    let clock = ManualClock::new(at(0));
    let store = open_busy(dir, Options::default().durability(durability).clock(clock.clone()));
    let write = |thread, last| {
        for number in last + 1.. {
            if let Err(error) = commit(&store, thread, number) {
                eprintln!("commit {number} of thread {thread} failed: {error}");
                std::process::exit(1);
            }
            println!("\ncommitted {thread} {number}");
            if thread == 0 {
                clock.set(at(number * TICK_MILLIS));
            }
        }
    };
    thread::scope(|scope| {
        for (thread, last) in progress(&store).into_iter().enumerate() {
            scope.spawn(move || write(thread, last));
        }
    });
}

fn commit(store: &Store, thread: usize, number: i64) -> ebbdb::Result<()> {
    store.transaction(|tx| {
        let inside = |name| tx.collection(&collection(store, name));
        inside("entries").insert_one(entry(thread, number))?;
        if number > KEPT_ENTRIES {
            inside("entries").delete_one(doc! { "_id": id(thread, number - KEPT_ENTRIES) })?;
        }
        inside("tokens").insert_one(token(thread, number))?;
        inside("counters")
            .update_one(doc! { "_id": thread as i64 }, doc! { "$inc": { "n": 1 } })?;
        Ok(())
    })
}

/// Runs this test as the writer, kills it, and gives what it has acknowledged by then.
fn start_and_kill(dir: &Path, mut acknowledged: Progress, rng: &mut Rng) -> Progress {
    let mut writer = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(WRITER_DIR, dir)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
    let mut commits = lines.filter_map(|line| {
        let line = line.unwrap();
        let (thread, number) = line.strip_prefix("committed ")?.split_once(' ')?;
        Some((thread.parse::<usize>().unwrap(), number.parse().unwrap()))
    });
    let mut note = |(thread, number)| acknowledged[thread] = number;

    // Some kills come while the writer is still recovering from the one before.
    let awaited = if rng.one_in(4) { 0 } else { rng.below(200) };
    commits.by_ref().take(awaited).for_each(&mut note);
    // Not a wait for anything: it moves the kill away from the end of a commit.
    thread::sleep(Duration::from_micros(rng.below(20_000) as u64));
    writer.kill().unwrap();
    let status = writer.wait().unwrap();
    assert!(cfg!(windows) || status.code().is_none(), "the writer ended by itself: {status}");
    commits.for_each(note);
    acknowledged
}

/// Checks the store without changing it, so that the next writer has to recover it.
fn check(dir: &Path, acknowledged: Progress) -> Progress {
    assert_verifies(dir);
    let clock = ManualClock::new(at(0));
    let options = Options::default().read_only(true).clock(clock.clone());
    let store = Store::open_with(dir, options).unwrap();
    let stored = progress(&store);
    let plausible = (0..THREADS).all(|i| matches!(stored[i] - acknowledged[i], 0 | 1));
    assert!(plausible, "{acknowledged:?} was acknowledged, and the store has {stored:?}");

    clock.set(at(stored[0] * TICK_MILLIS));
    let commits = || (0..THREADS).flat_map(|thread| (1..=stored[thread]).map(move |n| (thread, n)));
    let entries = commits().filter(|&(thread, n)| n + KEPT_ENTRIES > stored[thread]);
    assert_holds(&store, "entries", entries.map(|(thread, n)| entry(thread, n)).collect());
    let tokens = commits().map(|(thread, n)| token(thread, n));
    let live = tokens.filter(|token| *token.get_datetime("t").unwrap() > clock.now());
    assert_holds(&store, "tokens", live.collect());
    stored
}

/// Every index of the collection must show exactly `expected`.
fn assert_holds(store: &Store, name: &str, expected: Vec<Document>) {
    let collection = collection(store, name);
    for index in collection.list_index_names().unwrap() {
        let options = FindOptions::default().hint(index.as_str()).sort(doc! { "_id": 1 });
        let found = collection.find_with(doc! {}, options).unwrap();
        let found: Vec<_> = found.map(Result::unwrap).collect();
        assert_eq!(found, expected, "{name} through {index}");
    }
}
