//! What lets a driver follow the primary, and read its own writes anywhere.

use crate::support::*;
use ebbdb::wire;
use mongodb::bson::{Document, doc, rawdoc};
use mongodb::options::{ReadPreference, SelectionCriteria};
use std::io::{Read, Write};

#[test]
fn a_hello_that_waits_is_answered_when_the_primary_changes() {
    let set = TestSet::running();
    let (old, [watched, _]) = (set.primary(), set.secondaries());
    let version = |hello: &Document| hello.get_document("topologyVersion").unwrap().clone();
    let wait = |known: &Document, millis: i32| {
        let hello =
            doc! { "hello": 1, "topologyVersion": version(known), "maxAwaitTimeMS": millis };
        set.admin(watched, hello).unwrap()
    };
    let first = set.admin(watched, doc! { "hello": 1 }).unwrap();
    items(&set.client()).insert_one(doc! {}).run().unwrap();
    assert_eq!(version(&wait(&first, 1)), version(&first));

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| wait(&first, 60_000));
        set.admin(old, doc! { "replSetStepDown": 60 }).unwrap();
        let next = waiting.join().unwrap();
        assert_ne!(next.get("primary"), first.get("primary"));
        assert!(version(&next).get_i64("counter").ok() > version(&first).get_i64("counter").ok());
    });
    let half = doc! { "hello": 1, "maxAwaitTimeMS": 1 };
    assert_eq!(code(set.admin(watched, half).unwrap_err()), 2);
}

#[test]
fn a_session_sees_its_own_writes_on_a_secondary() {
    let set = TestSet::running();
    let client = set.client();
    let mut session = client.start_session().run().unwrap();
    let secondary = SelectionCriteria::ReadPreference(ReadPreference::Secondary { options: None });
    for id in 0..100 {
        let (items, token) = (items(&client), doc! { "_id": id / 2 });
        let write = match id % 2 {
            0 => items.insert_one(&token).session(&mut session).run().map(drop),
            _ => items.delete_one(token.clone()).session(&mut session).run().map(drop),
        };
        let find = items.find_one(token).selection_criteria(secondary.clone());
        let found = write.and_then(|()| find.session(&mut session).run()).unwrap();
        assert_eq!(found.is_some(), id % 2 == 0);
    }
}

#[test]
fn a_member_that_is_behind_a_session_waits_and_does_not_answer_from_the_past() {
    let set = TestSet::running();
    let [behind, _] = set.secondaries();
    set.cut_off(behind);
    let insert = doc! { "insert": "items", "documents": [{}] };
    let reply = set.client().database("app").run_command(insert).run().unwrap();
    let count = |millis: i32| {
        let concern = doc! { "afterClusterTime": reply.get_timestamp("operationTime").unwrap() };
        let count = doc! { "count": "items", "readConcern": concern, "maxTimeMS": millis };
        set.direct(behind).database("app").run_command(count).run()
    };
    assert_eq!(code(count(50).unwrap_err()), 50);
    set.reconnect();
    assert_eq!(count(60_000).unwrap().get_i32("n").unwrap(), 1);
}

#[test]
fn a_write_that_wants_no_reply_ends_its_connection_unless_that_is_to_the_primary() {
    let set = TestSet::running();
    for (n, stays_open) in [(set.primary(), true), (set.secondaries()[0], false)] {
        let insert = rawdoc! { "insert": "items", "documents": [{}], "writeConcern": { "w": 0 }, "$db": "app" };
        let [mut silent, ping] = [insert, rawdoc! { "ping": 1, "$db": "app" }].map(|command| {
            let mut message = Vec::new();
            wire::write(wire::Envelope::default(), &command, &mut message);
            message
        });
        // The flag `moreToCome`.
        silent[16] = 2;
        let mut stream = std::net::TcpStream::connect(set.nodes[n].proxy.target()).unwrap();
        stream.write_all(&[silent, ping].concat()).unwrap();
        assert_eq!(stream.read_exact(&mut [0]).is_ok(), stays_open);
    }
    assert_eq!(set.agreed(&[0, 1, 2]).len(), 1);
}
