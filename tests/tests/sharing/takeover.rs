//! When the owner leaves, a guest takes its place.

use crate::*;
use ebbdb::simulation::Steps;
use ebbdb::{Code, Error, FindOptions};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::sync::mpsc::channel;

#[test]
fn an_idle_guest_takes_over_after_a_close_or_a_death() {
    for end in [|owner: Store| owner.close().unwrap(), Steps::abandon] {
        let shared = Shared::new();
        let (owner, guest) = (shared.open(), shared.open());
        fill(&guest, 3);
        end(owner);
        eventually(|| guest.is_owner());
        assert_eq!(items(&shared.open()).count_documents(doc! {}).unwrap(), 3);
    }
}

#[test]
fn no_read_or_write_fails_and_none_is_made_twice_across_clean_closes() {
    let shared = Shared::new();
    let mut owner = shared.open();
    items(&owner).insert_one(doc! { "_id": 0, "n": 0 }).unwrap();
    let (made, add) = (AtomicI32::new(0), || doc! { "$inc": { "n": 1 } });
    for round in 0..20 {
        let (guest, done) = (shared.open(), AtomicBool::new(false));
        let count = |in_transaction: bool| {
            while !done.load(SeqCst) {
                let counter = items(&guest);
                match in_transaction {
                    true => {
                        guest.transaction(|tx| tx.collection(&counter).update_one(doc! {}, add()))
                    }
                    false => counter.update_one(doc! {}, add()),
                }
                .unwrap();
                let least = made.fetch_add(1, SeqCst) + 1;
                assert!(counter.get(0).unwrap().unwrap().get_i32("n").unwrap() >= least);
            }
        };
        std::thread::scope(|scope| {
            let counters = [false, false, false, true].map(|kind| scope.spawn(move || count(kind)));
            let goal = made.load(SeqCst) + 5 + round;
            eventually(|| made.load(SeqCst) >= goal || counters.iter().any(|it| it.is_finished()));
            owner.clone().close().unwrap();
            eventually(|| guest.is_owner());
            done.store(true, SeqCst);
        });
        owner = guest.clone();
    }
    assert_eq!(items(&owner).get(0).unwrap().unwrap().get_i32("n").unwrap(), made.into_inner());
}

#[test]
fn a_transaction_may_read_through_an_ordinary_handle_while_the_owner_waits_to_close() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    std::thread::scope(|scope| {
        let body = |tx: ebbdb::Transaction| {
            let closing = owner.clone();
            scope.spawn(|| closing.close().unwrap());
            eventually(|| !owner.is_owner());
            // Longer than the owner lingers.
            let began = Instant::now();
            while began.elapsed() < Duration::from_millis(100) {
                assert_eq!(items(&shared.open()).count_documents(doc! {})?, 0);
            }
            tx.collection(&items(&guest)).insert_one(doc! {})
        };
        guest.transaction(body).unwrap();
    });
    assert_eq!(items(&guest).count_documents(doc! {}).unwrap(), 1);
}

#[test]
fn an_idle_guest_that_cannot_open_the_store_takes_over_later() {
    let shared = Shared::new();
    let owner = shared.open();
    let idle = shared.open_with_patience(Duration::from_secs(1)).unwrap();
    let manifest = shared.path().join("manifest");
    let sound = std::fs::read(&manifest).unwrap();
    std::fs::write(&manifest, "spoiled").unwrap();
    owner.abandon();
    // The first call may come before the guest's own try, and the second comes after it.
    (0..2).for_each(|_| assert!(matches!(items(&idle).get(1), Err(Error::Damaged { .. }))));
    std::fs::write(&manifest, sound).unwrap();
    eventually(|| idle.is_owner());
}

#[test]
fn a_write_under_which_the_owner_dies_says_that_it_may_have_been_made() {
    let shared = Shared::new();
    let ((is_planned, planned), (may_go_on, going_on)) = (channel(), channel::<()>());
    let going_on = std::sync::Mutex::new(going_on);
    let pause = move |at| {
        if at == ebbdb::simulation::Pause::Planned && is_planned.send(()).is_ok() {
            _ = going_on.lock().unwrap().recv();
        }
    };
    let tuning = Tuning { pause: Some(std::sync::Arc::new(pause)), ..Tuning::default() };
    let (owner, guest) =
        (open_shared(shared.path(), shared.options(), tuning).unwrap(), shared.open());
    std::thread::scope(|scope| {
        let write = scope.spawn(|| items(&guest).insert_one(doc! {}));
        planned.recv().unwrap();
        scope.spawn(move || owner.abandon());
        let error = write.join().unwrap().unwrap_err();
        drop(may_go_on);
        assert!(matches!(error, Error::Unconfirmed { process } if process == std::process::id()));
    });
    assert!(items(&guest).count_documents(doc! {}).unwrap() <= 1);
}

#[test]
fn a_plain_cursor_goes_on_and_a_sorted_one_unless_what_it_has_given_has_changed() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    fill(&guest, 100);
    let find = |options| items(&guest).find_with(doc! {}, options).unwrap();
    let sorted = || find(FindOptions::default().sort(doc! { "_id": -1 }));
    let (mut plain, mut limited) =
        (find(FindOptions::default()), find(FindOptions::default().limit(50)));
    let (mut begun, mut outdated, unread) = (sorted(), sorted(), sorted());
    let mut emptied =
        items(&guest).aggregate([doc! { "$match": { "_id": { "$lt": 2 } } }]).unwrap();
    let [mut given, mut few] =
        [&mut plain, &mut limited].map(|it| Vec::from_iter(it.take(40).map(id)));
    assert_eq!(begun.next().map(id), Some(99));
    assert_eq!((outdated.nth(30).map(id), emptied.next().map(id)), (Some(69), Some(0)));

    items(&owner).delete_many(doc! { "_id": { "$in": [0, 1, 70] } }).unwrap();
    owner.close().unwrap();

    given.extend(plain.map(id));
    assert_eq!(given, Vec::from_iter((0..100).filter(|id| *id != 70)));
    few.extend(limited.map(id));
    assert_eq!(few, Vec::from_iter(0..50));
    assert_eq!(unread.count(), 97);
    assert_eq!(Vec::from_iter(begun.map(id)), Vec::from_iter((2..99).rev().filter(|id| *id != 70)));
    for mut cursor in [outdated, emptied] {
        assert_eq!(cursor.next().unwrap().unwrap_err().code(), Code::CURSOR_NOT_FOUND);
        assert!(cursor.next().is_none());
    }
}

#[test]
fn a_change_stream_and_a_tail_miss_nothing() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    guest.database("app").create_capped_collection("items", 1 << 20, None).unwrap();
    let mut feeds = [items(&guest).watch().unwrap(), items(&guest).tail(doc! {}).unwrap()];
    let mut next_ids = || {
        feeds.each_mut().map(|feed| {
            let result = feed.try_next().unwrap()?;
            result.get_document("fullDocument").unwrap_or(&result).get_i32("_id").ok()
        })
    };
    items(&owner).insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }]).unwrap();
    assert_eq!(next_ids(), [Some(1); 2]);

    owner.close().unwrap();
    items(&guest).insert_one(doc! { "_id": 3 }).unwrap();

    assert_eq!([next_ids(), next_ids(), next_ids()], [[Some(2); 2], [Some(3); 2], [None; 2]]);
}

#[test]
fn an_open_transaction_conflicts_and_is_run_again() {
    let shared = Shared::new();
    let (mut owner, guest, mut runs) = (Some(shared.open()), shared.open(), 0);
    let unfinished = guest.begin_transaction().unwrap();
    unfinished.collection(&items(&guest)).insert_one(doc! { "_id": 0 }).unwrap();
    guest
        .retry_transaction(|tx| {
            runs += 1;
            tx.collection(&items(&guest)).insert_one(doc! { "_id": 1 })?;
            owner.take().map_or(Ok(()), Store::close)?;
            tx.collection(&items(&guest)).insert_one(doc! { "_id": 2 })
        })
        .unwrap();
    assert_eq!(unfinished.commit().unwrap_err().code(), Code::WRITE_CONFLICT);
    assert_eq!(
        (runs, Vec::from_iter(items(&guest).find(doc! {}).unwrap().map(id))),
        (2, vec![1, 2])
    );
}

#[test]
fn a_tool_hands_the_store_to_a_program_and_takes_it_back_at_its_first_call_after_that_has_gone() {
    let shared = Shared::new();
    let tool = shared.open_with(shared.options().for_tool());
    fill(&tool, 3);
    let other_tool = shared.open_with(shared.options().for_tool());
    assert!(tool.is_owner());
    drop(other_tool);

    let program = shared.open();
    eventually(|| program.is_owner());
    items(&tool).insert_one(doc! {}).unwrap();
    drop(program);
    assert!(!tool.is_owner());
    items(&tool).get(1).unwrap();
    assert!(tool.is_owner());

    let exclusive = shared.open_with(shared.options().exclusive(true));
    assert_eq!(items(&exclusive).count_documents(doc! {}).unwrap(), 4);
    assert!(matches!(items(&tool).get(1), Err(Error::InUse { .. })));
}

#[test]
fn a_store_that_was_removed_is_not_made_anew_by_a_guest() {
    let shared = Shared::new();
    let (owner, guest) = (shared.open(), shared.open());
    std::fs::remove_dir_all(shared.path()).unwrap();
    drop(owner);
    assert!(matches!(items(&guest).insert_one(doc! {}), Err(Error::NotAStore { .. })));
    assert!(!shared.path().exists());
}

#[test]
fn a_guest_does_not_take_another_store_that_has_been_put_in_its_place() {
    let (shared, other, aside) = (Shared::new(), Shared::new(), TempDir::new().unwrap());
    let (owner, guest) = (shared.open(), shared.open());
    drop(other.open());
    std::fs::rename(shared.path(), &aside).unwrap();
    std::fs::rename(other.path(), shared.path()).unwrap();
    drop(owner);
    assert!(matches!(items(&guest).get(1), Err(Error::NotAStore { .. })));
}
