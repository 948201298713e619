//! Real processes, killed and cut off while a driver writes.

use crate::support::*;
use mongodb::bson::{DateTime, doc};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

/// Runs `trouble` three times on whichever member is primary, and `mend` after writes have resumed.
fn survives(trouble: fn(&mut TestSet, usize), mend: fn(&mut TestSet, usize)) {
    let mut set = TestSet::planned();
    set.as_processes = true;
    let mut set = set.started();
    let (client, done, acknowledged) = (set.client(), AtomicBool::new(false), AtomicI32::new(0));
    expire_items(&client);
    items(&client).insert_one(doc! { "_id": -1, "count": 0 }).run().unwrap();
    let doubtful = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut doubtful = 0;
            for id in (0..).take_while(|_| !done.load(SeqCst)) {
                // The driver tries each twice, and neither must count twice.
                match items(&client)
                    .update_one(
                        doc! { "_id": -1 },
                        doc! { "$inc": { "count": 1 }, "$set": { "last": id } },
                    )
                    .run()
                {
                    Ok(_) => drop(acknowledged.fetch_add(1, SeqCst)),
                    Err(_) => doubtful += 1,
                }
            }
            doubtful
        });
        let await_writes = || {
            let goal = acknowledged.load(SeqCst) + 10;
            eventually("writes", || (acknowledged.load(SeqCst) >= goal).then_some(()));
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for round in 0..3 {
                await_writes();
                let documents =
                    [doc! { "_id": round }, doc! { "_id": 100 + round, "until": DateTime::now() }];
                items(&client).insert_many(documents).run().unwrap();
                let primary = set.primary();
                trouble(&mut set, primary);
                await_writes();
                mend(&mut set, primary);
            }
        }));
        done.store(true, SeqCst);
        outcome.map(|()| writer.join().unwrap()).unwrap()
    });

    let contents = set.agreed(&[0, 1, 2]);
    let (count, acknowledged) = (contents[0].get_i32("count").unwrap(), acknowledged.into_inner());
    assert!(
        (acknowledged..=acknowledged + doubtful).contains(&count),
        "{count} of {acknowledged} and {doubtful}"
    );
    assert_eq!(ids(contents), [-1, 0, 1, 2]);
}

#[test]
fn killing_the_primary_loses_no_write_and_repeats_none() {
    survives(|set, primary| set.nodes[primary].stop(), |set, primary| set.start(primary));
}

#[test]
fn a_primary_that_is_cut_off_acknowledges_nothing_and_serves_no_stale_read() {
    let cut_off = |set: &mut TestSet, primary| {
        let app = set.direct(primary).database("app");
        app.run_command(doc! { "ping": 1 }).run().unwrap();
        set.cut_off(primary);
        std::thread::scope(|scope| {
            let read = doc! { "find": "items", "readConcern": { "level": "linearizable" } };
            let read = scope.spawn(|| app.run_command(read).run());
            let delete = doc! { "delete": "items", "deletes": [{ "q": { "_id": { "$gte": 0 } }, "limit": 0 }] };
            let many = scope.spawn(|| app.run_command(delete).run());
            let write =
                app.run_command(doc! { "insert": "items", "documents": [{ "_id": 999 }] }).run();
            assert!([189, 10107].contains(&code(write.unwrap_err())));
            assert!([189, 10107].contains(&code(many.join().unwrap().unwrap_err())));
            assert_eq!(code(read.join().unwrap().unwrap_err()), 13435);
        });
    };
    survives(cut_off, |set, _| set.reconnect());
}
