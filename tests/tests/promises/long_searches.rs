//! A write that has to scan holds up no other writer, and is atomic all the same.

use bson::{Binary, DateTime, Document, Uuid, doc};
use ebbdb::simulation::{self, Tuning};
use ebbdb::{Clock, Code, Collection, Options, Store};
use ebbdb_tests::at;
use ebbdb_tests::disk::SimDisk;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

const DOCUMENTS: i32 = 8_000;

type Action = Box<dyn FnOnce() + Send>;

/// A search with `maxTimeMS` reads the clock every 64 documents, which lets a test act in its middle.
#[derive(Clone, Default)]
struct Interrupting {
    /// How many more readings there are before the action.
    planned: Arc<Mutex<Option<(u32, Action)>>>,
    millis_per_reading: Arc<AtomicI64>,
    millis: Arc<AtomicI64>,
}

impl std::fmt::Debug for Interrupting {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Interrupting")
    }
}

impl Clock for Interrupting {
    fn now(&self) -> DateTime {
        let due = self.planned.lock().take_if(|(left, _)| {
            *left -= 1;
            *left == 0
        });
        if let Some((_, action)) = due {
            let (done, has_ended) = mpsc::channel();
            std::thread::spawn(move || {
                action();
                done.send(())
            });
            // The limit only keeps a failing test from hanging.
            has_ended.recv_timeout(Duration::from_secs(30)).expect("the other writer was held up");
        }
        at(self.millis.fetch_add(self.millis_per_reading.load(SeqCst), SeqCst))
    }
}

fn filled(clock: &Interrupting) -> (Store, Collection<Document>) {
    let options = Options::default().clock(clock.clone());
    let store = simulation::open(SimDisk::new(1).mount(), options, Tuning::default()).unwrap();
    let jobs = store.database("app").collection("jobs");
    jobs.insert_many((0..DOCUMENTS).map(|id| doc! { "_id": id, "n": id })).unwrap();
    (store, jobs)
}

/// Runs `command` as it is and as a retryable write, with `other` in the middle of its search.
fn interrupted(
    command: Document,
    other: fn(&Collection<Document>),
    check: impl Fn(Document, &Collection<Document>),
) {
    let session = doc! { "lsid": { "id": Binary::from_uuid(Uuid::new()) }, "txnNumber": 1_i64 };
    for mut extra in [doc! {}, session] {
        let clock = Interrupting::default();
        let ((store, jobs), mut command) = (filled(&clock), command.clone());
        extra.insert("maxTimeMS", 1000);
        command.extend(extra);
        let inside = jobs.clone();
        // The first 64 or so are those of the brief search, under the lock.
        *clock.planned.lock() = Some((130, Box::new(move || other(&inside))));
        let reply = store.database("app").run_command(command).unwrap();
        assert!(clock.planned.lock().is_none(), "the search was not interrupted");
        check(reply, &jobs);
    }
}

#[test]
fn an_upsert_meets_the_document_that_was_inserted_behind_its_search() {
    let upsert = doc! { "q": { "n": -1 }, "u": { "$inc": { "hits": 1 } }, "upsert": true };
    let later = doc! { "q": { "_id": 0 }, "u": { "$set": { "last": true } } };
    interrupted(
        doc! { "update": "jobs", "updates": [upsert, later] },
        |jobs| drop(jobs.insert_one(doc! { "_id": -1, "n": -1, "hits": 1 }).unwrap()),
        |reply, jobs| {
            assert_eq!(reply, doc! { "n": 2, "nModified": 2, "ok": 1.0 });
            assert_eq!(jobs.get(-1).unwrap(), Some(doc! { "_id": -1, "n": -1, "hits": 2 }));
            assert_eq!(jobs.count_documents(doc! {}).unwrap(), DOCUMENTS as u64 + 1);
        },
    );
}

#[test]
fn a_job_that_another_has_taken_meanwhile_is_not_taken_again() {
    interrupted(
        doc! { "findAndModify": "jobs", "sort": { "n": 1 }, "remove": true },
        |jobs| assert_eq!(jobs.delete_one(doc! { "_id": 0 }).unwrap().deleted_count, 1),
        |reply, jobs| {
            assert_eq!(reply.get_document("value").unwrap(), &doc! { "_id": 1, "n": 1 });
            assert_eq!(jobs.count_documents(doc! {}).unwrap(), DOCUMENTS as u64 - 2);
        },
    );
}

#[test]
fn the_time_limit_covers_the_wait_for_another_writer() {
    let clock = Interrupting::default();
    let (store, jobs) = filled(&clock);
    clock.millis_per_reading.store(10, SeqCst);
    let insert = doc! { "insert": "jobs", "documents": [{ "_id": "late" }], "maxTimeMS": 50 };
    let outcome = store.transaction(|_| {
        let waiting = || store.database("app").run_command(insert);
        std::thread::scope(|scope| scope.spawn(waiting).join().unwrap())
    });
    assert_eq!(outcome.unwrap_err().code(), Code::MAX_TIME_MS_EXPIRED);
    assert_eq!(jobs.get("late").unwrap(), None);
}
