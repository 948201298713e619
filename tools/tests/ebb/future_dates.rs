//! `inspect ttl` and `why` on the marks of a wrong time zone and of a misspelled field.

use crate::folder::Folder;
use crate::support::assert_holds;

const NOW: &str = "2131-04-26T20:00Z";

fn ttl(folder: &Folder) -> String {
    folder.output(&["inspect", "data", "ttl", "--now", NOW])
}

fn why(folder: &Folder, id: &str) -> String {
    folder.output(&["why", "data", "app.c", id, "--now", NOW])
}

#[test]
fn a_date_that_a_lifetime_counts_from_is_pointed_out_if_it_is_yet_to_come() {
    let folder = Folder::with(
        "db.c.createIndex({ seen: 1 }, { expireAfterSeconds: 1800 });
         db.c.insertMany([{ _id: 1, seen: ISODate('2131-04-27T01:00Z') },
           { _id: 2, seen: ISODate('2131-04-27T01:30Z') }, { _id: 3, seen: ISODate('2131-04-26T20:01Z') },
           { _id: 4, seen: ISODate('2131-04-26T19:59Z') }])",
    );
    assert_holds(
        ttl(&folder),
        "  `seen` is in the future in 2 documents:
    The latest is 2131-04-27T01:30:00Z (in 5 h 30 min), in { _id: 2 }.
    If `seen` tells when something happened, local time was probably stored as UTC.
    Check the writer's clock and time zone",
    );
    assert_holds(why(&folder, "1"), "`seen` is in the future: 2131-04-27T01:00:00Z (in 5 h).");
    assert!(!why(&folder, "3").contains("future"), "a minute is within what clocks differ by");

    let report = folder.json(&["inspect", "data", "ttl", "--now", NOW]);
    let group = &report["collections"][0]["futureDates"][0];
    assert_eq!((&group["count"], &group["exampleId"]), (&2.into(), &2.into()));
    let report = folder.json(&["why", "data", "app.c", "1", "--now", NOW]);
    assert_eq!(report["documents"][0]["futureDates"][0]["field"], "seen");
}

#[test]
fn deadlines_may_lie_ahead_but_a_creation_date_beside_them_may_not() {
    let folder = Folder::with(
        "db.c.createIndex({ end: 1 }, { expireAfterSeconds: 0 });
         db.c.createIndex({ expiresAt: 1 }, { expireAfterSeconds: 60 });
         db.c.insertMany([{ _id: 1, end: ISODate('2131-04-27'), expiresAt: ISODate('2131-04-27') },
           { _id: 2, end: ISODate('2131-06-27'), created_at: ISODate('2131-05-27') }])",
    );
    assert!(!why(&folder, "1").contains("future"));
    assert_holds(why(&folder, "2"), "it is wrong by more than a time zone");
    let text = ttl(&folder);
    assert_holds(&text, "`created_at` is in the future in 1 document:");
    assert_eq!(text.matches("future").count(), 1);
}

#[test]
fn a_field_in_another_naming_convention_is_found_and_mended() {
    let folder = Folder::with(
        "db.c.createIndex({ expires_at: 1 }, { expireAfterSeconds: 0 });
         db.c.insertOne({ _id: 1, expiresAt: ISODate('2131-04-27') })",
    );
    let text = ttl(&folder);
    assert_holds(&text, "`expires_at` is missing, but `expiresAt` is there, and spelling matters");
    assert_eq!(
        folder.eval(&text[text.find("db.get").unwrap()..text.find("Run a fix").unwrap()]).0,
        0
    );
    assert_holds(why(&folder, "1"), "Expires at 2131-04-27T00:00:00Z");
}
