//! `ebb why`.

use crate::folder::Folder;
use crate::support::assert_holds;

fn why(folder: &Folder, id: &str, now: &str) -> String {
    folder.output(&["why", "data", "app.c", "--now", now, "--", id])
}

#[test]
fn the_id_is_read_in_every_plausible_way() {
    let folder = Folder::with(
        "db.c.insertMany([{ _id: 'k7' }, { _id: 42 }, { _id: '42' }, { _id: -5 }, { _id: '-x y' },
           { _id: '007' }, { _id: ObjectId('507f1f77bcf86cd799439011') }, { _id: { a: 1, b: 'x' } },
           { _id: 'aaaaaaaaaaaaaaaaaaaaaaaa' }, { _id: ObjectId('123456789012345678901234') },
           { _id: UUID('3b241101-e2bb-4255-8caf-4136c566a962') }, { _id: ISODate('2131-04-26') }])",
    );
    for (typed, expected) in [
        ("k7", &["'k7' (a string)"][..]),
        ("42", &["42 (a number)", "'42' (a string)"]),
        ("'42'", &["'42' (a string)"]),
        ("NumberLong(42)", &["42 (a number)"]),
        ("{ _id: 42 }", &["42 (a number)"]),
        ("-5", &["-5 (a number)"]),
        ("-x y", &["'-x y' (a string)"]),
        ("007", &["'007' (a string)"]),
        ("507F1F77BCF86CD799439011", &["ObjectId('507f1f77bcf86cd799439011')"]),
        ("ObjectId(\"507f1f77bcf86cd799439011\")", &["ObjectId('507f1f77bcf86cd799439011')"]),
        ("123456789012345678901234", &["ObjectId('123456789012345678901234')"]),
        ("aaaaaaaaaaaaaaaaaaaaaaaa", &["'aaaaaaaaaaaaaaaaaaaaaaaa' (a string)"]),
        ("{a: 1, b: \"x\"}", &["{ a: 1, b: 'x' }"]),
        ("3b241101-e2bb-4255-8caf-4136c566a962", &["UUID('3b241101-e2bb-4255-8caf-4136c566a962')"]),
        ("2131-04-26", &["ISODate('2131-04-26T00:00:00.000Z')"]),
    ] {
        let text = why(&folder, typed, "now");
        let found: Vec<_> =
            text.lines().filter_map(|line| line.strip_prefix("app.c, _id ")).collect();
        assert_eq!(found, expected, "{typed}");
    }
}

#[test]
fn the_earliest_deadline_is_named_with_its_index_before_and_after_it_passes() {
    let folder = Folder::with(
        "db.c.createIndex({ until: 1 }, { expireAfterSeconds: 0 });
         db.c.createIndex({ seen: -1 }, { expireAfterSeconds: 600 });
         db.c.insertOne({ _id: 1, until: ISODate('2131-05-01'), seen: [ISODate('2131-04-27'), ISODate('2131-04-26')] })",
    );
    assert_eq!(
        why(&folder, "1", "2131-04-26T00:09:59.999"),
        "data at 2131-04-26T00:09:59.999Z

app.c, _id 1 (a number)
  Expires at 2131-04-26T00:10:00Z (in 1 ms), by the index seen_-1.

  Index until_1: at the date in `until`
    `until` is 2131-05-01T00:00:00Z, which gives 2131-05-01T00:00:00Z (not the earliest).

  Index seen_-1: 10 minutes after `seen`
    `seen` is 2131-04-26T00:00:00Z, which gives 2131-04-26T00:10:00Z.
"
    );
    let later = why(&folder, "1", "2131-04-26T00:10");
    assert_holds(&later, "Live now, but will have expired at 2131-04-26T00:10:00Z");
    assert!(!later.contains("No read sees it"));
    let document = &folder.json(&["why", "data", "app.c", "1"])["documents"][0];
    assert_eq!(document["index"], "seen_-1");
    assert_eq!(document["deadline"]["$date"], "2131-04-26T00:10:00Z");
}

#[test]
fn what_expired_under_a_shorter_lifetime_is_not_called_live() {
    let folder = Folder::with("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 0 })");
    folder.crash_after(
        "db.c.insertOne({ _id: 1, at: new Date(Date.now() - 1000) });
         db.runCommand({ collMod: 'c', index: { name: 'at_1', expireAfterSeconds: 999999 } });",
    );
    assert_holds(why(&folder, "1", "now"), "Expired for good");
    assert_holds(why(&folder, "1", "+30d"), "No read sees it, but it is not yet erased");
}

#[test]
fn a_document_without_a_deadline_is_told_the_reason() {
    let folder = Folder::with(
        "db.c.createIndex({ at: 1 }, { expireAfterSeconds: 60, partialFilterExpression: { state: 'cart' } });
         db.c.insertMany([{ _id: 1, state: 'paid', at: new Date() }, { _id: 2, state: 'cart', AT: new Date() },
                          { _id: 3, state: 'cart', at: '2131-04-26T20:00:00Z' }]);
         db.plain.insertOne({ _id: 1, made: new Date() })",
    );
    for (id, reason) in [
        ("1", "1 minute after `at` if { state: 'cart' }\n    No deadline: the partial filter"),
        ("2", "`at` is missing, but `AT` is there"),
        ("3", "`at` is a date written as a string"),
    ] {
        let text = why(&folder, id, "now");
        assert_holds(&text, "Never expires.");
        assert_holds(&text, reason);
    }
    let plain = || folder.output(&["why", "data", "app.plain", "1"]);
    let text = plain();
    assert_holds(&text, "Never expires: the collection has no TTL index.");
    assert_eq!(folder.eval(&text[text.find("db.").unwrap()..]).0, 0);
    assert_holds(plain(), "by the index made_1");
}

#[test]
fn what_is_not_there_fails_with_what_was_tried() {
    let folder = Folder::with("db.c.insertMany([{ _id: 1 }, { _id: 2, note: 'marked' }])");
    let damaged = folder.damage("marked");
    for (namespace, id, message) in [
        ("app.c", "9", "no document with the _id 9 (a number) or '9' (a string)"),
        ("app.c", "ObjectId('12')", "As a shell literal, ID is not valid"),
        ("app.C", "1", "there is no collection app.C; the store has app.c"),
        ("app.c", "2", &damaged),
    ] {
        let (status, _, stderr) = folder.run(&["why", "data", namespace, id]);
        assert_eq!(status, 1);
        assert_holds(stderr, message);
    }
}

#[test]
fn a_malformed_name_or_a_mistyped_flag_is_wrong_usage() {
    let folder = Folder::with("db.c.insertOne({ _id: -5 })");
    for (namespace, id, message) in
        [("c", "1", "`database.collection`"), ("app.c", "--nwo", "--nwo")]
    {
        let (status, _, stderr) = folder.run(&["why", "data", namespace, id]);
        assert_eq!(status, 2);
        assert_holds(stderr, message);
    }
    assert_holds(folder.output(&["why", "data", "app.c", "-5"]), "_id -5");
}
