//! The log on a real directory: what comes back after each way of ending or harming it.
#![allow(clippy::unwrap_used)]

use ebbdb_wal::{Disk, Error, Header, Log, LogNumber, LogPosition, LogRecord, Replay, Vfs};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

const FIRST: LogNumber = LogNumber(1);

struct Dir(tempfile::TempDir, Arc<dyn Vfs>);

impl Dir {
    fn with_log() -> (Self, Log) {
        let dir = tempfile::tempdir().unwrap();
        let vfs: Arc<dyn Vfs> = Arc::new(Disk::new(dir.path()).unwrap());
        let log = Log::create(vfs.clone(), FIRST).unwrap();
        (Self(dir, vfs), log)
    }

    fn file(&self, number: u64) -> PathBuf {
        self.0.path().join(LogNumber(number).file_name())
    }

    fn change(&self, number: u64, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.file(number)).unwrap();
        change(&mut bytes);
        fs::write(self.file(number), bytes).unwrap();
    }

    fn records(&self) -> Result<Vec<String>, Error> {
        let replay = Replay::read(&*self.1, FIRST)?;
        Ok(replay.records().map(|(_, r)| String::from_utf8_lossy(r.payload).into()).collect())
    }

    fn resume(&self) -> Log {
        Log::resume(self.1.clone(), &Replay::read(&*self.1, FIRST).unwrap()).unwrap()
    }
}

fn append(log: &Log, text: &str) -> LogPosition {
    let mut record = LogRecord::default();
    record.extend(text.as_bytes());
    log.append(&mut record, false).unwrap()
}

fn commit(log: &Log, text: &str) {
    log.sync(append(log, text)).unwrap();
}

#[test]
fn a_tail_cut_at_any_byte_leaves_the_whole_records_before_it() {
    let (dir, log) = Dir::with_log();
    let texts = ["one", "two", "three"];
    let ends = texts.map(|text| append(&log, text).offset as usize);
    for len in (Header::LEN..=ends[2]).rev() {
        dir.change(1, |bytes| bytes.truncate(len));
        let whole = ends.iter().filter(|&&end| end <= len).count();
        assert_eq!(dir.records().unwrap(), texts[..whole]);
    }
}

#[test]
fn a_flip_of_any_synced_byte_is_reported() {
    let (dir, log) = Dir::with_log();
    commit(&log, "one");
    commit(&log, "two");
    let end = log.end().offset as usize;
    log.vouch().unwrap();
    for at in 0..end {
        dir.change(1, |bytes| bytes[at] ^= 4);
        assert!(dir.records().unwrap_err().to_string().contains("00000001.log"), "byte {at}");
        dir.change(1, |bytes| bytes[at] ^= 4);
    }
}

#[test]
fn records_after_an_unsynced_gap_never_come_back() {
    let (dir, log) = Dir::with_log();
    commit(&log, "one");
    let gap = log.end().offset as usize..append(&log, "two").offset as usize;
    append(&log, "three");
    dir.change(1, |bytes| bytes[gap].fill(0));
    assert_eq!(dir.records().unwrap(), ["one"]);

    // As long as "two", so "three" would follow it if resuming had not cut it off.
    commit(&dir.resume(), "new");
    assert_eq!(dir.records().unwrap(), ["one", "new"]);
}

#[test]
fn a_copy_of_a_record_and_zeros_are_not_records() {
    let (dir, log) = Dir::with_log();
    append(&log, "one");
    dir.change(1, |bytes| {
        bytes.extend_from_within(Header::LEN..);
        bytes.extend([0; 100]);
    });
    assert_eq!(dir.records().unwrap(), ["one"]);
}

#[test]
fn the_log_goes_on_in_the_next_file_and_misses_it() {
    let (dir, log) = Dir::with_log();
    append(&log, "one");
    log.rotate(log.prepare_next().unwrap()).unwrap();
    commit(&log, "two");
    assert_eq!(dir.records().unwrap(), ["one", "two"]);

    fs::remove_file(dir.file(2)).unwrap();
    assert!(dir.records().unwrap_err().to_string().contains("00000002.log"));
}

#[test]
fn a_lost_seal_is_a_torn_tail_only_until_the_next_file_is_synced() {
    for synced in [false, true] {
        let (dir, log) = Dir::with_log();
        let end = append(&log, "one").offset as usize;
        log.rotate(log.prepare_next().unwrap()).unwrap();
        append(&log, "two");
        if synced {
            log.sync(log.end()).unwrap();
        }
        append(&log, "three");
        dir.change(1, |bytes| bytes.truncate(end));
        assert_eq!(dir.records().ok(), (!synced).then(|| vec!["one".to_owned()]));
    }
}

#[test]
fn concurrent_writers_all_reach_the_log() {
    let (dir, log) = Dir::with_log();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let log = &log;
            scope.spawn(move || (0..20).for_each(|i| commit(log, &format!("{writer}.{i}"))));
        }
    });
    let records: std::collections::BTreeSet<_> = dir.records().unwrap().into_iter().collect();
    assert_eq!(records.len(), 160);
}

#[test]
fn a_halt_reaches_all_who_wait_for_a_sync() {
    for halt_after in 1..30 {
        let (dir, log) = Dir::with_log();
        let write_until_halted = |writer| {
            let mut durable = Vec::new();
            loop {
                let (text, mut record) =
                    (format!("{writer}.{}", durable.len()), LogRecord::default());
                record.extend(text.as_bytes());
                match log.append(&mut record, true).and_then(|end| log.sync(end)) {
                    Ok(()) => durable.push(text),
                    Err(Error::Halted(_)) => return durable,
                    Err(other) => panic!("{other}"),
                }
                if durable.len() == halt_after {
                    log.halt("stopped".into());
                }
            }
        };
        let durable: Vec<_> = std::thread::scope(|scope| {
            let writers = [0, 1, 2, 3, 4, 5].map(|it| scope.spawn(move || write_until_halted(it)));
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
        });
        let records = dir.records().unwrap();
        assert!(durable.len() >= halt_after && durable.iter().all(|text| records.contains(text)));
    }
}

#[test]
fn a_newer_format_is_named() {
    let (dir, _log) = Dir::with_log();
    dir.change(1, |bytes| bytes[8] = 9);
    assert!(matches!(dir.records(), Err(Error::NewerFormat { found: 9, .. })));
}

#[test]
fn synced_records_after_a_seal_are_damage() {
    let (sealed, log) = Dir::with_log();
    log.rotate(log.prepare_next().unwrap()).unwrap();
    let (dir, log) = Dir::with_log();
    // An empty record is as long as a seal, so the others keep their offsets and checksums.
    let end = append(&log, "").offset as usize;
    ["one", "two"].into_iter().for_each(|text| commit(&log, text));
    dir.change(1, |bytes| bytes[..end].copy_from_slice(&fs::read(sealed.file(1)).unwrap()[..end]));
    fs::copy(sealed.file(2), dir.file(2)).unwrap();

    assert!(matches!(dir.records(), Err(Error::Damaged { offset, .. }) if offset == end as u64));
}
