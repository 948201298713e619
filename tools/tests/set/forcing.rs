//! Going on after the loss of a majority.

use crate::support::*;
use mongodb::bson::{Document, doc};

fn force(set: &TestSet, on: usize, members: &[usize]) -> mongodb::error::Result<Document> {
    let members = Vec::from_iter(members.iter().map(|&n| doc! { "host": set.nodes[n].host() }));
    let config = doc! { "_id": "rs", "version": 1, "members": members };
    set.admin(on, doc! { "replSetReconfig": config, "force": true })
}

#[test]
fn a_running_driver_follows_a_forced_set_and_those_left_out_serve_nobody() {
    let mut set = TestSet::running();
    let (items, primary, [survivor, other]) =
        (items(&set.client()), set.primary(), set.secondaries());
    items.insert_one(doc! { "_id": 1 }).run().unwrap();
    set.agreed(&[0, 1, 2]);
    assert!(
        force(&set, survivor, &[survivor]).unwrap_err().to_string().contains("a majority is up")
    );
    set.nodes[survivor].stop();
    items.insert_one(doc! { "_id": 2 }).run().unwrap();
    [primary, other].into_iter().for_each(|n| set.nodes[n].stop());
    set.start(survivor);

    assert_eq!(code(force(&set, survivor, &[other]).unwrap_err()), 93);
    force(&set, survivor, &[survivor, other]).unwrap();
    items.insert_one(doc! { "_id": 3 }).run().unwrap();

    // They are a majority of the old set, and have a write that the new one lacks.
    [primary, other].into_iter().for_each(|n| set.start(n));
    for n in [primary, other] {
        eventually("its warning", || {
            set.warnings(n).contains("this member was left out").then_some(())
        });
        assert_eq!(set.shown_by(n), None);
    }
    items.insert_one(doc! { "_id": 4 }).run().unwrap();
    assert_eq!((set.primary(), ids(set.agreed(&[]))), (survivor, vec![1, 3, 4]));

    let refusal = force(&set, other, &[other]).unwrap_err().to_string();
    assert!(refusal.contains("forced already"), "{refusal}");
    (0..3).for_each(|n| set.nodes[n].stop());
    set.start(other);
    assert!(set.warnings(other).contains("this member was left out"));
    set.start(survivor);

    set.nodes[other].stop();
    set.nodes[other].dir = tempfile::tempdir().unwrap();
    set.start(other);
    set.await_voters(&[survivor, other]);
    assert_eq!(ids(set.agreed(&[other])), [1, 3, 4]);
}

#[test]
fn of_two_survivors_only_the_one_that_is_ahead_can_be_forced_and_both_go_on() {
    let mut set = TestSet::planned();
    (0..2).for_each(|_| set.add_node());
    set.founders = 5;
    (0..5).for_each(|n| set.start(n));
    set.await_voters(&[0, 1, 2, 3, 4]);
    let [behind, ahead] = [1, 2].map(|step| (set.primary() + step) % 5);
    set.nodes[behind].stop();
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    set.agreed(&[ahead]);
    (0..5).filter(|&n| n != ahead).for_each(|n| set.nodes[n].stop());
    set.start(behind);

    let refusal = force(&set, behind, &[behind, ahead]).unwrap_err().to_string();
    assert!(refusal.contains(&format!("{} has writes", set.nodes[ahead].host())), "{refusal}");
    force(&set, ahead, &[behind, ahead]).unwrap();

    items(&set.client()).insert_one(doc! { "_id": 2 }).run().unwrap();
    assert_eq!(ids(set.agreed(&[behind, ahead])), [1, 2]);
}

#[test]
fn two_survivors_that_are_forced_at_once_never_both_go_on() {
    let mut set = TestSet::planned();
    set.add_node();
    set.founders = 4;
    (0..4).for_each(|n| set.start(n));
    set.await_voters(&[0, 1, 2, 3]);
    [set.primary(), (set.primary() + 1) % 4].into_iter().for_each(|n| set.nodes[n].stop());
    let survivors = Vec::from_iter((0..4).filter(|&n| set.nodes[n].is_running()));

    let forced = std::thread::scope(|scope| {
        let set = &set;
        let both = Vec::from_iter(
            survivors.iter().map(|&n| scope.spawn(move || force(set, n, &[n]).is_ok())),
        );
        both.into_iter().map(|it| it.join().unwrap()).filter(|is_forced| *is_forced).count()
    });

    assert!(forced <= 1);
    let later = survivors.iter().filter(|&&n| force(&set, n, &[n]).is_ok()).count();
    assert_eq!(later, 1);
}
