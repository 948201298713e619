//! Inserts, updates, deletes and find-and-modify through the typed API.

use crate::fixture::{Fixture, assert_refused, at_ms, code, ids};
use ebbdb::bson::doc;
use ebbdb::{
    Code, Error, FindOneAndDeleteOptions, FindOneAndUpdateOptions, Index, ReturnDocument,
    UpdateOptions,
};

#[test]
fn insert_many_is_all_or_nothing() {
    let f = Fixture::new();
    let items = |ids: &[i32]| ids.iter().map(|id| doc! { "_id": id }).collect::<Vec<_>>();
    assert_eq!(code(f.items.insert_many(items(&[1, 2, 1]))), Code::DUPLICATE_KEY);
    assert_eq!(f.db.list_collection_names().unwrap(), [""; 0]);

    assert_eq!(f.items.insert_many(items(&[2, 1])).unwrap().inserted_ids, [2.into(), 1.into()]);
    let Err(Error::DuplicateKey(duplicate)) = f.items.insert_many(items(&[3, 2]).iter()) else {
        panic!("2 is taken");
    };
    assert_eq!(duplicate.key_value, doc! { "_id": 2 });
    assert_eq!(f.all(), items(&[1, 2]));
    assert_eq!(f.items.insert_many(items(&[])).unwrap().inserted_ids, []);
}

#[test]
fn updates_report_what_they_matched_changed_and_inserted() {
    let f = Fixture::new();
    f.fill(3, |id| doc! { "_id": id, "n": id });
    let result = f.items.update_many(doc! {}, doc! { "$max": { "n": 1 } }).unwrap();
    assert_eq!((result.matched_count, result.modified_count, result.upserted_id), (3, 1, None));

    let upsert = || UpdateOptions::default().upsert(true);
    let set_id = doc! { "$setOnInsert": { "_id": 7 } };
    let result = f.items.update_many_with(doc! { "n": 9 }, set_id, upsert()).unwrap();
    assert_eq!((result.matched_count, result.upserted_id), (0, Some(7.into())));

    let highest = UpdateOptions::default().sort(doc! { "n": -1 });
    let double = [doc! { "$set": { "n": { "$multiply": ["$n", 2] } } }];
    f.items.update_one_with(doc! {}, double, highest).unwrap();
    assert_eq!(f.items.get(7).unwrap(), Some(doc! { "_id": 7, "n": 18 }));

    f.items.replace_one(doc! { "n": 18 }, doc! { "list": [1, 5] }).unwrap();
    let large = UpdateOptions::default().array_filters(vec![doc! { "big": { "$gt": 3 } }]);
    f.items
        .update_one_with(doc! { "_id": 7 }, doc! { "$inc": { "list.$[big]": 1 } }, large)
        .unwrap();
    assert_eq!(f.items.get(7).unwrap(), Some(doc! { "_id": 7, "list": [1, 6] }));

    assert_eq!(f.items.delete_one(doc! { "n": 1 }).unwrap().deleted_count, 1);
    assert_eq!(f.items.delete_many(doc! {}).unwrap().deleted_count, 3);
}

#[test]
fn updates_and_replacements_are_not_mistaken_for_each_other() {
    let f = Fixture::new();
    f.items.insert_one(doc! { "_id": 1, "n": 1 }).unwrap();
    assert_refused(f.items.update_one(doc! {}, doc! { "n": 2 }), Code(9), "replace_one");
    assert_refused(f.items.update_one(doc! {}, doc! {}), Code(9), "replace_one");
    assert_refused(
        f.items.replace_one(doc! {}, doc! { "$set": { "n": 2 } }),
        Code(9),
        "update_one",
    );
    assert_eq!(f.all(), [doc! { "_id": 1, "n": 1 }]);
}

#[test]
fn find_and_modify_returns_the_version_asked_for() {
    let f = Fixture::expiring();
    let hit = || doc! { "$inc": { "hits": 1 } };
    let upsert = FindOneAndUpdateOptions::default().upsert(true);
    let after = upsert.clone().return_document(ReturnDocument::After);
    let key = || doc! { "_id": 1 };

    assert_eq!(f.items.find_one_and_update_with(key(), hit(), upsert).unwrap(), None);
    assert_eq!(
        f.items.find_one_and_update(key(), hit()).unwrap(),
        Some(doc! { "_id": 1, "hits": 1 })
    );
    let shaped = after.clone().projection(doc! { "_id": 0 });
    assert_eq!(
        f.items.find_one_and_update_with(key(), hit(), shaped).unwrap(),
        Some(doc! { "hits": 3 })
    );

    let past = doc! { "_id": 1, "until": at_ms(0) };
    assert_eq!(f.items.find_one_and_replace_with(key(), &past, after).unwrap(), Some(past));
    assert_eq!(f.items.get(1).unwrap(), None);

    f.fill(3, |id| doc! { "_id": id });
    let last = FindOneAndDeleteOptions::default().sort(doc! { "_id": -1 });
    assert_eq!(f.items.find_one_and_delete_with(doc! {}, last).unwrap(), Some(doc! { "_id": 2 }));
    assert_eq!(ids(f.items.find(doc! {}).unwrap()), [0, 1]);
}

#[test]
fn an_update_over_several_commits_changes_each_document_once() {
    const COUNT: i32 = 4500;
    let f = Fixture::new();
    f.items.create_index(Index::new(doc! { "n": 1 })).unwrap();
    f.fill(COUNT, |id| doc! { "_id": id, "n": 0 });
    let bump = || doc! { "$inc": { "n": 1 } };

    // Each change moves the document further along the index that is being read.
    let result = f.items.update_many(doc! { "n": { "$gte": 0 } }, bump()).unwrap();
    assert_eq!(result.modified_count, COUNT as u64);
    f.store.flush().unwrap();
    f.store.transaction(|tx| tx.collection(&f.items).update_many(doc! {}, bump())).unwrap();
    assert_eq!(f.items.delete_many(doc! { "n": 2 }).unwrap().deleted_count, COUNT as u64);
}

#[test]
fn a_failed_update_of_many_keeps_what_came_before() {
    let f = Fixture::new();
    f.items
        .insert_many([
            doc! { "_id": 1, "n": 1 },
            doc! { "_id": 2, "n": "x" },
            doc! { "_id": 3, "n": 1 },
        ])
        .unwrap();
    let result = f.items.update_many(doc! { "_id": { "$gt": 0 } }, doc! { "$inc": { "n": 1 } });
    assert_eq!(code(result), Code::TYPE_MISMATCH);
    assert_eq!(ids(f.items.find(doc! { "n": 2 }).unwrap()), [1]);
}

#[test]
fn an_update_of_many_knows_the_time_and_ignores_the_unswept() {
    let f = Fixture::expiring();
    f.items.insert_one(doc! { "_id": 1, "divisor": 0, "until": at_ms(5) }).unwrap();
    f.items.insert_one(doc! { "_id": 2, "divisor": 1 }).unwrap();
    f.advance_ms(5);

    let filter = doc! { "$expr": { "$divide": [1, "$divisor"] } };
    let result = f.items.update_many(filter, [doc! { "$set": { "seen": "$$NOW" } }]).unwrap();
    assert_eq!(result.matched_count, 1);
    assert_eq!(f.all(), [doc! { "_id": 2, "divisor": 1, "seen": at_ms(5) }]);
}

#[test]
fn a_null_query_or_a_malformed_last_statement_deletes_nothing() {
    let f = Fixture::new();
    f.fill(1, |id| doc! { "_id": id });
    let null = doc! { "findAndModify": "items", "query": null, "remove": true };
    assert_eq!(f.db.run_command(null).unwrap_err().code(), Code::TYPE_MISMATCH);
    let mut deletes = vec![doc! { "q": { "no": { "$not": { "$regex": "a" } } }, "limit": 1 }; 40];
    deletes.push(doc! { "q": {}, "limit": 2 });
    let malformed = f.db.run_command(doc! { "delete": "items", "deletes": deletes });
    assert_eq!(malformed.unwrap_err().code(), Code::FAILED_TO_PARSE);
    assert_eq!(f.all().len(), 1);
}
