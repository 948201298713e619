//! What drivers are told, and retried writes.

use crate::support::*;
use mongodb::bson::{Document, doc};
use mongodb::options::{ReadPreference, SelectionCriteria};

#[test]
fn a_secondary_refuses_writes_and_serves_reads_when_asked() {
    let set = TestSet::running();
    let (client, primary, [secondary, _]) = (set.client(), set.primary(), set.secondaries());
    items(&client).insert_one(doc! { "_id": 1 }).run().unwrap();
    set.agreed(&[0, 1, 2]);

    let hello = set.admin(secondary, doc! { "hello": 1 }).unwrap();
    assert_eq!(
        (hello.get_str("setName").unwrap(), hello.get_bool("secondary").unwrap()),
        ("rs", true)
    );
    assert_eq!(hello.get_str("primary").unwrap(), set.nodes[primary].host());
    assert_eq!(code(items(&set.direct(secondary)).insert_one(doc! {}).run().unwrap_err()), 10107);
    let from_secondary =
        SelectionCriteria::ReadPreference(ReadPreference::Secondary { options: None });
    assert!(
        items(&client)
            .find_one(doc! {})
            .selection_criteria(from_secondary)
            .run()
            .unwrap()
            .is_some()
    );

    let insert = |w: i32| {
        client.database("app").run_command(doc! { "insert": "items", "documents": [{}], "writeConcern": { "w": w, "j": true } }).run()
    };
    assert!(insert(2).is_ok());
    assert_eq!(code(insert(3).unwrap_err()), 100);
    assert_eq!(code(client.database("local").drop().run().unwrap_err()), 20);
}

#[test]
fn writes_that_share_a_commit_succeed_and_fail_one_by_one() {
    let set = TestSet::running();
    let items = items(&set.client());
    let winners: usize = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8)
            .map(|_| {
                scope.spawn(|| {
                    (0..20).filter(|id| items.insert_one(doc! { "_id": id }).run().is_ok()).count()
                })
            })
            .collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!((winners, set.agreed(&[0, 1, 2]).len()), (20, 20));
}

#[test]
fn a_retry_on_another_primary_gets_the_first_reply_and_writes_nothing() {
    let mut set = TestSet::running();
    let client = set.client();
    expire_items(&client);
    let mut session = client.start_session().run().unwrap();
    let mut count = |set: &TestSet, number: i64| -> mongodb::error::Result<Document> {
        let update = doc! { "$inc": { "n": 1 }, "$set": { "until": at(10) } };
        let command = doc! { "findAndModify": "items", "query": { "_id": 1 }, "update": update, "upsert": true, "new": true, "txnNumber": number };
        set.primary();
        // A command of this kind is not retried by the driver, which may still know the old primary.
        eventually("an answer", || {
            let outcome =
                client.database("app").run_command(command.clone()).session(&mut session).run();
            let is_answer = |error: &mongodb::error::Error| matches!(&*error.kind, mongodb::error::ErrorKind::Command(c) if c.code != 10107);
            outcome.as_ref().err().is_none_or(is_answer).then_some(outcome)
        })
    };
    let mut first = count(&set, 5).unwrap();
    let old = set.primary();
    set.nodes[old].stop();

    let mut again = count(&set, 5).unwrap();
    assert!(again.remove("operationTime").is_some() && first.remove("operationTime").is_some());
    assert_eq!(again, first);
    assert_eq!(code(count(&set, 4).unwrap_err()), 225);
    assert_eq!(count(&set, 6).unwrap().get_document("value").unwrap().get_i32("n").unwrap(), 2);
    // The reply has expired with the document, and the write is still not made again.
    set.set_clocks(10);
    assert_eq!(code(count(&set, 6).unwrap_err()), 217);
    assert_eq!(set.shown_by(set.primary()).unwrap(), []);
}

#[test]
fn a_retry_gets_its_job_though_documents_that_the_scan_passed_have_expired() {
    let mut set = TestSet::planned();
    set.erase_within = std::time::Duration::from_secs(60);
    let set = set.started();
    let (client, app) = (set.client(), set.client().database("app"));
    expire_items(&client);
    let mut session = client.start_session().run().unwrap();
    // The second scan is too long to be made under the writer lock.
    for (round, passed) in [(1, 3), (2, 5000)] {
        let others = (0..passed).map(|id| doc! { "_id": id, "until": at(10 * round) });
        let job = doc! { "_id": "job", "ready": true, "until": at(10 * round + 5) };
        app.collection("items").insert_many(others.chain([job.clone()])).run().unwrap();
        let take = doc! { "findAndModify": "items", "query": { "ready": true }, "remove": true, "txnNumber": round };
        let mut take =
            || client.database("app").run_command(take.clone()).session(&mut session).run();
        assert_eq!(take().unwrap().get_document("value").unwrap(), &job);
        set.set_clocks(10 * round);
        assert_eq!(take().unwrap().get_document("value").unwrap(), &job);
        set.set_clocks(10 * round + 5);
        assert_eq!(code(take().unwrap_err()), 217);
    }
}

#[test]
fn a_long_bulk_takes_many_commits_and_a_retry_on_another_primary_repeats_none() {
    let mut set = TestSet::planned();
    set.erase_within = std::time::Duration::from_secs(600);
    let mut set = set.started();
    let client = set.client();
    let mut session = client.start_session().run().unwrap();
    items(&client).insert_one(doc! { "_id": "a", "n": 0 }).run().unwrap();
    let slow = doc! { "q": { "_id": { "$regex": "a" } }, "u": { "$inc": { "n": 1 } } };
    let bulk = doc! { "update": "items", "updates": vec![slow; 320] };
    let mut numbered = bulk.clone();
    numbered.insert("txnNumber", 1_i64);
    let mut send = |command: &Document| {
        let reply =
            client.database("app").run_command(command.clone()).session(&mut session).run().ok()?;
        Some((
            reply.get_i32("n").unwrap_or(0),
            reply.get_timestamp("operationTime").unwrap().increment,
        ))
    };

    let [before, plain, first] =
        [&doc! { "ping": 1 }, &bulk, &numbered].map(|it| send(it).unwrap());
    assert!(plain.1 >= before.1 + 15 && first.1 >= plain.1 + 15, "{before:?} {plain:?} {first:?}");
    let old = set.primary();
    set.nodes[old].stop();
    assert_eq!((first.0, eventually("the retry", || send(&numbered)).0), (320, 320));
    assert_eq!(set.agreed(&[]), [doc! { "_id": "a", "n": 640 }]);
}

#[test]
fn wtimeout_ends_the_wait_for_a_majority() {
    let set = TestSet::running();
    let update = |multi| doc! { "update": "items", "updates": [{ "q": {}, "u": { "$set": { "a": 1 } }, "multi": multi }] };
    // The first shares a commit with others, and the second goes by itself.
    for mut write in [update(false), update(true)] {
        let primary = set.primary();
        let app = set.direct(primary).database("app");
        write.insert("writeConcern", doc! { "w": "majority", "wtimeout": 60_000 });
        assert!(!app.run_command(write.clone()).run().unwrap().contains_key("writeConcernError"));

        write.insert("writeConcern", doc! { "w": "majority", "wtimeout": 20 });
        set.cut_off(primary);
        let reply = app.run_command(write).run().unwrap();
        let failure = reply.get_document("writeConcernError").unwrap();
        assert_eq!(failure.get_i32("code").unwrap(), 64);
        assert_eq!(failure.get_document("errInfo").unwrap(), &doc! { "wtimeout": true });
        eventually("another primary", || (set.primary() != primary).then_some(()));
        set.reconnect();
        set.await_voters(&[0, 1, 2]);
    }
}

#[test]
fn what_a_primary_with_a_wrong_clock_keeps_for_a_retry_is_neither_lost_nor_erased_late() {
    const YEAR: i64 = 365 * 86_400;
    for skew in [-YEAR, YEAR] {
        let set = TestSet::running();
        let (client, wrong) = (set.client(), set.primary());
        let mut session = client.start_session().run().unwrap();
        items(&client)
            .insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "note": "<quoted>" }])
            .run()
            .unwrap();
        let mut send = |command: &Document| {
            client.database("app").run_command(command.clone()).session(&mut session).run().ok()
        };
        let take = doc! { "findAndModify": "items", "query": { "_id": 2 }, "remove": true, "txnNumber": 1_i64 };
        let increment = doc! { "q": { "_id": 1 }, "u": { "$inc": { "n": 1 } } };
        let count = doc! { "update": "items", "updates": [increment], "txnNumber": 2_i64 };

        set.nodes[wrong].set_clock(skew);
        for command in [&take, &count] {
            eventually("the write", || send(command));
        }
        eventually("another primary", || (set.primary() != wrong).then_some(()));
        set.set_clocks(5);

        eventually("the erasure", || {
            set.nodes.iter().all(|it| !it.files_hold("<quoted>")).then_some(())
        });
        eventually("the retry", || send(&count));
        assert_eq!(set.agreed(&[]), [doc! { "_id": 1, "n": 1 }]);
    }
}
