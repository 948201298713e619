//! The limits on the cursors that commands leave open, and who gives way at them.

use crate::fixture::{Fixture, assert_refused};
use ebbdb::Code;
use ebbdb::bson::{Document, doc};

const BUDGET: i32 = 256 << 20;

fn open(f: &Fixture, session: i32, mut command: Document) -> i64 {
    command.insert("lsid", doc! { "id": session });
    f.db.run_command(command).unwrap().get_document("cursor").unwrap().get_i64("id").unwrap()
}

fn find() -> Document {
    doc! { "find": "items", "batchSize": 1 }
}

fn aggregate(stages: &[Document]) -> Document {
    doc! { "aggregate": "items", "pipeline": stages, "cursor": { "batchSize": 0 } }
}

fn get_more(f: &Fixture, id: i64) -> ebbdb::Result<Document> {
    f.db.run_command(doc! { "getMore": id, "collection": "items", "batchSize": 1 })
}

fn held_bytes(f: &Fixture) -> i32 {
    let status = f.db.run_command(doc! { "serverStatus": 1 }).unwrap();
    let cursor = status.get_document("metrics").unwrap().get_document("cursor").unwrap();
    cursor.get_i32("heldBytes").unwrap()
}

#[test]
fn the_session_with_the_most_cursors_loses_its_longest_idle_one() {
    let f = Fixture::new();
    f.fill(9, |id| doc! { "_id": id });
    let modest = open(&f, 1, find());
    let leaked: Vec<_> = (0..999).map(|_| open(&f, 2, find())).collect();
    get_more(&f, leaked[0]).unwrap();

    let newcomer = open(&f, 3, find());

    assert_refused(get_more(&f, leaked[1]), Code::CURSOR_NOT_FOUND, "1000 open cursors");
    for kept in [modest, newcomer, leaked[0], leaked[2]] {
        get_more(&f, kept).unwrap();
    }
}

#[test]
fn the_session_that_holds_the_most_memory_gives_way() {
    let f = Fixture::new();
    f.fill(30, |id| doc! { "_id": id, "text": "x".repeat(1 << 20) });
    let small: Vec<_> = (0..12).map(|_| open(&f, 1, find())).collect();
    let sort = [doc! { "$set": { "x": 1 } }, doc! { "$sort": { "x": 1 } }];

    let large: Vec<_> = (0..10).map(|_| open(&f, 2, aggregate(&sort))).collect();

    assert!((BUDGET - (32 << 20)..=BUDGET).contains(&held_bytes(&f)));
    assert_refused(get_more(&f, large[0]), Code::CURSOR_NOT_FOUND, "256 MiB");
    get_more(&f, large[9]).unwrap();
    get_more(&f, small[0]).unwrap();
}

#[test]
fn whatever_a_cursor_holds_is_counted_until_its_session_ends() {
    let f = Fixture::new();
    let text = "x".repeat(10_000);
    f.fill(400, |id| doc! { "_id": format!("{id}{text}"), "list": [1, 2] });
    let group = doc! { "$group": { "_id": "$_id" } };
    let all_in_one = doc! { "$group": { "_id": null, "all": { "$push": "$_id" } } };
    let other_session = open(&f, 1, find());
    let before = held_bytes(&f);
    for (command, megabytes) in [
        (doc! { "find": "items", "sort": { "n": 1 }, "batchSize": 1 }, 4),
        (
            doc! { "find": "items", "filter": { "n": { "$ne": text.repeat(400) } }, "batchSize": 1 },
            4,
        ),
        (aggregate(&[]), 0),
        (aggregate(std::slice::from_ref(&group)), 8),
        // The sort has used up the group, which then holds nothing.
        (aggregate(&[group, doc! { "$sort": { "n": 1 } }]), 4),
        (aggregate(&[all_in_one, doc! { "$unwind": "$all" }]), 12),
    ] {
        let id = open(&f, 2, command);
        assert_eq!((held_bytes(&f) - before) / 1_000_000, megabytes);
        f.db.run_command(doc! { "endSessions": [{ "id": 2 }] }).unwrap();
        assert_eq!(held_bytes(&f), before);
        assert_refused(get_more(&f, id), Code::CURSOR_NOT_FOUND, "was closed");
    }
    get_more(&f, other_session).unwrap();
}

const MINUTE_MS: u64 = 60_000;

fn lasting() -> Document {
    doc! { "find": "items", "batchSize": 1, "noCursorTimeout": true }
}

#[test]
fn a_refresh_keeps_its_sessions_cursors_for_thirty_minutes() {
    let f = Fixture::new();
    f.fill(9, |id| doc! { "_id": id });
    let [read, unread, other] = [1, 1, 2].map(|session| open(&f, session, find()));
    let refresh =
        |session: i32| f.db.run_command(doc! { "refreshSessions": [{ "id": session }] }).unwrap();

    f.advance_ms(9 * MINUTE_MS);
    refresh(1);
    get_more(&f, read).unwrap();
    f.advance_ms(MINUTE_MS);
    refresh(2);
    assert_refused(get_more(&f, other), Code::CURSOR_NOT_FOUND, "idle");

    f.advance_ms(29 * MINUTE_MS - 1);
    get_more(&f, read).unwrap();
    f.advance_ms(1);
    assert_refused(get_more(&f, unread), Code::CURSOR_NOT_FOUND, "idle");
}

#[test]
fn a_cursor_without_a_timeout_lasts_until_its_session_is_ended() {
    let f = Fixture::new();
    f.fill(9, |id| doc! { "_id": id });
    let cursor = open(&f, 1, lasting());

    f.advance_ms(100_000 * MINUTE_MS);
    // Others' leaks do not take it either.
    (0..1100).for_each(|_| _ = open(&f, 2, find()));
    get_more(&f, cursor).unwrap();

    f.db.run_command(doc! { "endSessions": [{ "id": 1 }] }).unwrap();
    assert_refused(get_more(&f, cursor), Code::CURSOR_NOT_FOUND, "was closed");
}

#[test]
fn abandoned_cursors_without_a_timeout_give_way_to_those_in_use() {
    let f = Fixture::new();
    f.fill(9, |id| doc! { "_id": id });
    (0..1000).for_each(|session| _ = open(&f, session, lasting()));
    f.advance_ms(10 * MINUTE_MS);

    let cursors = [(); 20].map(|()| open(&f, -1, find()));

    assert!(cursors.into_iter().all(|cursor| get_more(&f, cursor).is_ok()));
}
