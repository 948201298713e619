//! Only the primary decides what expires, and every member erases it.

use crate::support::*;
use mongodb::bson::doc;

const DAY: i64 = 86_400;

fn with_two_documents() -> TestSet {
    let set = TestSet::running();
    expire_items(&set.client());
    let documents = [
        doc! { "_id": 1, "until": at(10), "secret": "<one>" },
        doc! { "_id": 2, "until": at(2 * DAY) },
    ];
    items(&set.client()).insert_many(documents).run().unwrap();
    set.agreed(&[0, 1, 2]);
    set
}

/// Stops a member, and reads its files at the time when nothing had expired.
fn stored_in(set: &mut TestSet, n: usize) -> u64 {
    set.nodes[n].stop();
    let options = ebbdb::Options::default().read_only(true).clock(ebbdb::ManualClock::new(at(0)));
    let store = ebbdb::Store::open_with(&set.nodes[n].dir, options).unwrap();
    store
        .database("app")
        .collection::<ebbdb::bson::Document>("items")
        .count_documents(doc! {})
        .unwrap()
}

#[test]
fn a_secondary_whose_clock_is_a_day_ahead_hides_and_deletes_nothing() {
    let mut set = with_two_documents();
    let [ahead, _] = set.secondaries();
    set.nodes[ahead].set_clock(DAY);
    assert_eq!(ids(set.shown_by(ahead).unwrap()), [2]);
    set.nodes[ahead].compact();

    set.nodes[ahead].set_clock(0);
    assert_eq!(ids(set.agreed(&[ahead])), [1, 2]);
    set.nodes[ahead].set_clock(DAY);
    assert_eq!(stored_in(&mut set, ahead), 2);
}

#[test]
fn the_last_member_hides_what_is_due_and_deletes_none() {
    let mut set = with_two_documents();
    let (primary, [other, last]) = (set.primary(), set.secondaries());
    set.nodes[other].stop();
    set.nodes[primary].stop();
    set.set_clocks(10);
    assert_eq!(ids(set.shown_by(last).unwrap()), [2]);
    set.nodes[last].compact();
    assert!(!set.admin(last, doc! { "hello": 1 }).unwrap().get_bool("isWritablePrimary").unwrap());
    assert_eq!(stored_in(&mut set, last), 2);
}

#[test]
fn what_expired_leaves_every_file_and_no_new_primary_brings_it_back() {
    let mut set = with_two_documents();
    // An old version, and a reply that is kept for a retry, hold bytes too.
    let items = items(&set.client());
    items.insert_one(doc! { "_id": 3, "until": at(10), "secret": "<old>" }).run().unwrap();
    items
        .find_one_and_replace(doc! { "_id": 3 }, doc! { "until": at(DAY) })
        .run()
        .unwrap()
        .unwrap();
    set.agreed(&[0, 1, 2]);
    let primary = set.primary();
    assert!(set.nodes.iter().all(|node| node.files_hold("<one>") && node.files_hold("<old>")));

    set.set_clocks(10);
    eventually("the expiry", || (set.agreed(&[0, 1, 2]).len() == 2).then_some(()));
    set.set_clocks(12);
    eventually("the erasure", || {
        set.nodes
            .iter()
            .all(|node| !node.files_hold("<one>") && !node.files_hold("<old>"))
            .then_some(())
    });

    set.nodes[primary].stop();
    set.set_clocks(0);
    assert_eq!(ids(set.agreed(&[set.primary()])), [2, 3]);
}

#[test]
fn what_is_deleted_leaves_every_file_with_the_reply_that_quotes_it() {
    let set = with_two_documents();
    let items = items(&set.client());
    items.insert_one(doc! { "_id": 3, "until": at(DAY), "secret": "<popped>" }).run().unwrap();
    set.nodes.iter().for_each(Node::compact);
    items.find_one_and_delete(doc! { "_id": 3 }).run().unwrap().unwrap();
    set.agreed(&[0, 1, 2]);
    set.nodes.iter().for_each(Node::compact);
    assert!(set.nodes.iter().all(|node| node.files_hold("<popped>")));

    set.set_clocks(set.erase_within.as_secs() as i64);
    eventually("the erasure", || {
        set.nodes.iter().all(|node| !node.files_hold("<popped>")).then_some(())
    });
}

#[test]
fn a_new_primary_delivers_what_the_old_one_left_and_each_only_once() {
    let mut set = with_two_documents();
    set.client()
        .database("app")
        .run_command(doc! { "collMod": "items", "expireInto": "lapsed" })
        .run()
        .unwrap();
    let old = set.primary();
    set.nodes[old].stop();
    set.set_clocks(10);
    set.start(old);
    let lapsed = |n| {
        set.direct(n)
            .database("app")
            .collection::<mongodb::bson::Document>("lapsed")
            .count_documents(doc! {})
            .run()
            .ok()
    };
    eventually("the delivery", || (0..3).all(|n| lapsed(n) > Some(0)).then_some(()));
    assert_eq!([0, 1, 2].map(lapsed), [Some(1); 3]);
}

#[test]
fn an_old_version_that_only_secondaries_still_have_is_erased_too() {
    let set = with_two_documents();
    set.nodes.iter().for_each(Node::compact);
    items(&set.client()).replace_one(doc! { "_id": 1 }, doc! { "until": at(DAY) }).run().unwrap();
    let (primary, secondaries) = (set.primary(), set.secondaries());
    set.nodes[primary].compact();
    eventually("the purge", || (!set.nodes[primary].files_hold("<one>")).then_some(()));
    assert!(secondaries.iter().all(|&n| set.nodes[n].files_hold("<one>")));

    set.set_clocks(12);
    eventually("the erasure", || {
        set.nodes.iter().all(|node| !node.files_hold("<one>")).then_some(())
    });
}

#[test]
fn a_members_own_notes_are_no_backlog() {
    let set = TestSet::running();
    for id in 0..3 {
        items(&set.client()).insert_one(doc! { "_id": id }).run().unwrap();
    }
    set.agreed(&[0, 1, 2]);

    for n in 0..3 {
        let status = set.admin(n, doc! { "serverStatus": 1 }).unwrap();
        assert_eq!(status.get_document("expiry").unwrap().get_i32("backlogDocuments").unwrap(), 0);
    }
}

#[test]
fn the_primary_evicts_for_all_members_and_the_next_goes_on_in_the_same_order() {
    let mut set = TestSet::running();
    let insert =
        |set: &TestSet, id: i32| items(&set.client()).insert_one(doc! { "_id": id }).run().unwrap();
    set.admin(set.primary(), doc! { "limitStore": 1, "maxBytes": 3 * 14 }).unwrap();
    [5, 1, 4, 2].into_iter().for_each(|id| drop(insert(&set, id)));
    assert_eq!(ids(set.agreed(&[0, 1, 2])), [1, 2, 4]);

    let (primary, others) = (set.primary(), set.secondaries());
    set.nodes[primary].stop();
    [0, 9].into_iter().for_each(|id| drop(insert(&set, id)));

    assert_eq!(ids(set.agreed(&others)), [0, 2, 9]);
}
