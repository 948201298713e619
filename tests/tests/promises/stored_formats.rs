//! What an earlier build stored opens whole. `tests/fixtures/make` says what the fixtures hold.

use bson::{Bson, DateTime, Document, doc};
use ebbdb::simulation::{self, Steps, Tuning};
use ebbdb::{Code, ManualClock, Options, Store, WatchOptions};
use ebbdb_tests::disk::{Fault, SimDisk, When};
use ebbdb_tests::fixture;
use ebbdb_wal::Header;

/// Before the date of document 9, which only the log's record of its expiry hides.
fn clock() -> ManualClock {
    ManualClock::new(DateTime::from_millis(0))
}

fn open(disk: &SimDisk, options: Options) -> ebbdb::Result<Store> {
    simulation::open(disk.mount(), options, Tuning::TINY)
}

fn formats(disk: &SimDisk) -> Vec<Option<u32>> {
    let mut names = disk.names();
    names.retain(|name| name.ends_with(".seg") || name == "manifest");
    names.iter().map(|name| Header::version(&disk.contents(name))).collect()
}

/// It works on a copy.
#[track_caller]
fn assert_whole(disk: &SimDisk, read_only: bool) {
    let (disk, clock) = (disk.fork(), clock());
    let options = Options::default().clock(clock.clone());
    assert_eq!(simulation::verify(disk.mount(), options.clone()).unwrap().damage, []);
    let database = open(&disk, options.read_only(read_only)).unwrap().database("test");
    let ids = |name: &str, filter| {
        let found = database.collection::<Document>(name).find(filter).unwrap();
        Bson::from_iter(found.map(|document| document.unwrap().remove("_id").unwrap()))
    };

    assert_eq!(database.list_collection_names().unwrap(), ["recent", "tokens"]);
    assert_eq!(ids("recent", doc! {}), bson::bson!([3, 8, 1]));
    assert_eq!(ids("tokens", doc! {}), bson::bson!([1, 2, 3, "four"]));
    assert_eq!(ids("tokens", doc! { "_id": "four", "value": 4.5 }), bson::bson!(["four"]));
    assert_eq!(ids("tokens", doc! { "tags": "y", "value": "a" }), bson::bson!([1]));
    let taken = database
        .collection::<Document>("tokens")
        .insert_one(doc! { "kind": "login", "value": "a" });
    assert_eq!(taken.unwrap_err().code() == Code::DUPLICATE_KEY, !read_only);
    clock.set(DateTime::parse_rfc3339_str("2092-01-01T00:00:00Z").unwrap());
    assert_eq!(ids("tokens", doc! {}), bson::bson!([2, "four"]));
}

#[test]
fn each_format_opens_with_its_segments_and_its_log() {
    for (name, format) in [("format-1", 1), ("format-2", 2)] {
        let disk = fixture(name);
        assert!(formats(&disk).iter().all(|found| *found == Some(format)));
        assert_whole(&disk, true);
        assert_whole(&disk, false);
    }
}

#[test]
fn format_1_is_converted_in_the_background_through_a_crash_at_any_call() {
    let convert = |disk: &SimDisk| {
        let store = open(disk, Options::default().clock(clock()))?;
        let swept = store.sweep();
        store.abandon();
        swept
    };
    let unharmed = fixture("format-1");
    convert(&unharmed).unwrap();
    for call in 0..unharmed.calls() {
        let disk = fixture("format-1");
        disk.fail(Fault::Crash, When::After(call));
        drop(convert(&disk));
        disk.power_loss(call);
        assert_whole(&disk, false);

        convert(&disk).unwrap();
        assert!(formats(&disk).iter().all(|found| *found == Some(2)), "call {call}");
        assert_whole(&disk, true);
    }
}

/// `tests/fixtures/make-packed` made it.
#[test]
fn every_kind_of_piece_of_format_2_unpacks() {
    let (disk, options) = (fixture("format-2-packed"), Options::default().clock(clock()));
    let event = |n: i32| {
        let at = DateTime::parse_rfc3339_str(format!("209{n}-01-01T00:00:00Z")).unwrap();
        doc! {
            "_id": n, "level": "warning", "hash": format!("c0ffee{n}"),
            "line": format!("job 471{n} was done in {n} ms"),
            "url": format!("Zq7-_x{n}KwYp3m2JvAbCdEfGh{n}"),
            "key": format!("Zq7+x{n}KwYp3m2JvAbCdEfG="),
            "long": format!("again{n}X").repeat(40), "inner": { "at": at },
        }
    };

    assert_eq!(simulation::verify(disk.mount(), options.clone()).unwrap().damage, []);
    let events = open(&disk, options).unwrap().database("test").collection::<Document>("events");
    let found = events.find(doc! { "inner.at": { "$gt": DateTime::from_millis(0) } }).unwrap();
    assert_eq!(Vec::from_iter(found.map(Result::unwrap)), [1, 2, 3, 4, 6, 7, 8, 9].map(event));
}

/// `tests/fixtures/make-features` made it.
#[test]
fn the_options_limits_caches_and_histories_of_format_2_open() {
    let clock = ManualClock::new(DateTime::parse_rfc3339_str("2089-01-01T00:00:01Z").unwrap());
    let (disk, options) = (fixture("format-2-features"), Options::default().clock(clock.clone()));
    assert_eq!(simulation::verify(disk.mount(), options.clone()).unwrap().damage, []);
    let store = open(&disk, options).unwrap();
    let [names, readings, latest] = ["names", "readings", "latest"]
        .map(|name| store.database("test").collection::<Document>(name));

    assert!(names.get("ADA").unwrap().is_some() && names.insert_one(doc! { "age": -1 }).is_err());
    assert!(names.list_index_names().unwrap().contains(&"about_text".to_owned()));
    let token = names.get("token").unwrap().unwrap().get_document("token").unwrap().clone();
    let mut changes = latest.watch_with([], WatchOptions::default().start_after(token)).unwrap();
    let events =
        [(); 2].map(|()| changes.try_next().unwrap().unwrap().remove("documentKey").unwrap());
    assert_eq!(events, [1, 9].map(|id| Bson::from(doc! { "_id": id })));

    latest.insert_one(doc! { "_id": 0 }).unwrap();
    assert_eq!(latest.distinct("_id", doc! {}).unwrap(), [0, 1, 7].map(Bson::from));
    assert_eq!(store.stats().unwrap().max_bytes, Some(1_000_000));
    let cache = store.cache::<Vec<u8>>("default");
    assert_eq!(cache.get("bytes").unwrap(), Some(vec![1, 255]));
    let holder = cache.lock("job").holder().unwrap().unwrap();

    assert_eq!(readings.count_documents(doc! {}).unwrap(), 1);
    clock.set(DateTime::parse_rfc3339_str("2090-01-01T00:01:00Z").unwrap());
    assert_eq!((readings.get(1).unwrap(), cache.get("bytes").unwrap()), (None, None));
    assert!(cache.lock("job").acquire(None).unwrap().token() > holder);
}
