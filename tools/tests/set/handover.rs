//! A primary that gives up its place: on request, at its shutdown, or for its clock.

use crate::support::*;
use mongodb::bson::doc;

#[test]
fn a_primary_steps_down_on_request_but_only_for_a_secondary_that_can_take_over() {
    let mut set = TestSet::running();
    let step_down =
        |n| set.admin(n, doc! { "replSetStepDown": 600, "secondaryCatchUpPeriodSecs": 10 });
    let first = set.primary();
    step_down(first).unwrap();
    assert_eq!(code(step_down(first).unwrap_err()), 10107);
    let second = set.primary();
    items(&set.client()).insert_one(doc! { "_id": 1 }).run().unwrap();
    // A member that has stepped down is passed over, once the others have heard of that.
    let hear_again = || {
        let applied =
            |n| set.admin(n, doc! { "hello": 1 }).unwrap().get_timestamp("operationTime").unwrap();
        items(&set.client()).insert_one(doc! {}).run().unwrap();
        let index = i64::from(applied(set.primary()).increment);
        eventually("new probes", || {
            let members = set.status(set.primary())?;
            members.iter().all(|it| it.get_i64("appliedIndex").unwrap_or(0) >= index).then_some(())
        });
    };
    hear_again();
    step_down(second).unwrap();
    let third = set.primary();
    assert_eq!(first + second + third, 3);

    hear_again();
    let hopeless = doc! { "replSetStepDown": 1, "secondaryCatchUpPeriodSecs": 0 };
    assert_eq!(code(set.admin(third, hopeless).unwrap_err()), 262);
    assert_eq!(set.primary(), third);

    set.nodes[third].stop();
    assert_ne!(set.primary(), third);
}

#[test]
fn a_primary_that_is_told_to_stop_has_another_take_over_first() {
    let mut set = TestSet::planned();
    set.as_processes = true;
    let mut set = set.started();
    let (old, others) = (set.primary(), set.secondaries());
    set.nodes[old].terminate();
    let known = others.map(|n| {
        let hello = set.admin(n, doc! { "hello": 1 }).unwrap();
        hello.get_str("primary").ok().map(str::to_owned)
    });
    assert!(!known.contains(&Some(set.nodes[old].host())), "{known:?}");
}

#[test]
fn a_primary_whose_clock_is_a_year_ahead_shows_expires_nothing_and_makes_way() {
    let set = TestSet::running();
    let (client, ahead, [other, _]) = (set.client(), set.primary(), set.secondaries());
    expire_items(&client);
    let documents = [doc! { "_id": 1, "until": at(30) }, doc! { "_id": 2, "until": at(86_400) }];
    items(&client).insert_many(documents).run().unwrap();

    set.nodes[ahead].set_clock(365 * 86_400);
    set.nodes[ahead].compact();
    eventually("another primary", || (set.primary() != ahead).then_some(()));

    let skew = set.status(other).unwrap()[ahead].get_i64("clockSkewMillis").unwrap();
    assert_eq!(skew, 365 * 86_400_000);
    assert!(set.warnings(other).contains(&format!("{} is ahead", set.nodes[ahead].host())));
    assert_eq!(ids(set.agreed(&[other])), [1, 2]);
    set.nodes[ahead].set_clock(0);
    items(&client).insert_one(doc! { "_id": 3 }).run().unwrap();
    assert_eq!(ids(set.agreed(&[other])), [1, 2, 3]);
}

#[test]
fn a_clock_that_was_half_a_minute_ahead_expires_nothing_when_it_is_set_right() {
    let set = TestSet::running();
    let (client, ahead, [other, _]) = (set.client(), set.primary(), set.secondaries());
    expire_items(&client);
    items(&client).insert_one(doc! { "_id": 1, "until": at(20) }).run().unwrap();
    for (seconds, is_skewed) in [(30, true), (0, false)] {
        set.nodes[ahead].set_clock(seconds);
        set.nodes[ahead].compact();
        set.shown_by(ahead).unwrap();
        eventually("a comparison", || {
            (set.warnings(ahead).contains("clock") == is_skewed).then_some(())
        });
    }
    items(&client).insert_one(doc! { "_id": 2 }).run().unwrap();
    eventually("the insert", || set.shown_by(other).filter(|all| ids(all.clone()).contains(&2)));
    assert_eq!(ids(set.shown_by(other).unwrap()), [1, 2]);
}
