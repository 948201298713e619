//! What background work tells `tracing`. This has a binary of its own, because `tracing` remembers
//! for the whole process whether anyone listened to an event.

use bson::doc;
use ebbdb::simulation::{Pause, Steps};
use ebbdb_tests::disk::{Call, Fault, SimDisk, When};
use ebbdb_tests::{TestStore, at};
use parking_lot::Mutex;
use std::fmt::Debug;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event
            .record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
        LINES.lock().push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        unreachable!("the store opens no spans")
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn background_work_is_logged_at_its_level_and_without_any_document() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let db = TestStore::default();
    db.expire_at_t();
    for id in 1..=3 {
        db.insert(doc! { "_id": format!("secret{id}"), "key": "secret", "t": at(1000 * id) });
    }
    db.flush();

    // A build that a crash interrupts goes on without a caller, and fails on a stored key.
    let build = |db: &TestStore| db.try_index("key", doc! { "unique": true, "background": true });
    let (_, mut recoveries) = db.interrupt(build, Pause::Building, |db| db.recoveries_at(0));
    let recovered = recoveries.remove(0);
    recovered.store().start_threads().unwrap();
    while recovered.store().stats().unwrap().failures.is_empty() {
        std::thread::yield_now();
    }
    recovered.store().close().unwrap_err();

    let jumping = TestStore::witnessed();
    for millis in [3_600_000, 0] {
        jumping.set_clock(millis);
        jumping.sweep();
    }
    jumping.disk.delete("manifest");
    jumping.store().start_threads().unwrap();
    while !LINES.lock().iter().any(|line| line.contains("halted")) {
        std::thread::yield_now();
    }

    db.index("other", doc! {});
    db.store().backup_to(SimDisk::new(1).mount(), |_| {}).unwrap();
    db.set_clock(1000);
    db.compact();
    db.set_clock(3000);
    db.expire();
    db.disk.fail(Fault::Full, When::Every(Call::Create, ""));
    db.store().reclaim_in_background();
    db.disk.heal();
    db.close();

    let log = LINES.lock().join("\n");
    for expected in [
        "INFO message=opened the store",
        "INFO message=built an index collection=test.c index=\"other\"",
        "INFO message=made a backup",
        "DEBUG message=flushed collection=test.c versions=3 kept=3",
        "DEBUG message=rewrote collection=test.c inputs=1 versions=3 kept=2",
        "DEBUG message=unlinked collection=test.c segments=1 versions=2",
        "TRACE message=swept",
        "WARN message=background work waits",
        "WARN message=the disk is full",
        "INFO message=background work succeeds again",
        "WARN message=the clock is in doubt",
        "WARN message=the clock stepped back",
        "INFO message=the clock is no longer in doubt",
        "ERROR message=the store has halted",
        "ERROR message=background work failed work=\"index build\"",
        "test.c has a duplicate key in the index key",
    ] {
        assert!(log.contains(expected), "{expected} is not in\n{log}");
    }
    assert!(!log.contains("secret"), "{log}");
}
