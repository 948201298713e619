//! A serde value is refused if it has a TTL index's field under another spelling.

use crate::fixture::{Fixture, assert_refused, at_ms};
use ebbdb::bson::{Bson, DateTime, Document, doc};
use ebbdb::{Code, Index, Result, UpdateOptions};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    expires_at: DateTime,
}

/// A serde type with any fields.
#[derive(Serialize)]
struct Typed(Document);

fn ttl(path: &str) -> Index {
    Index::new(doc! { path: 1 }).expire_after(Duration::ZERO)
}

fn insert(indexes: impl IntoIterator<Item = Index>, fields: Document) -> Result<()> {
    let f = Fixture::new();
    f.items.create_indexes(indexes).unwrap();
    f.items.clone_with_type::<Typed>().insert_one(Typed(fields)).map(drop)
}

#[track_caller]
fn assert_misnamed<T: std::fmt::Debug>(result: Result<T>) {
    assert_refused(result, Code::DOCUMENT_VALIDATION_FAILURE, "#[serde(rename = ");
}

#[test]
fn every_way_to_write_a_renamed_struct_is_refused_with_both_names() {
    let f = Fixture::new();
    f.items.create_index(ttl("expires_at")).unwrap();
    f.items.insert_one(doc! { "_id": 1, "expiresAt": at_ms(5) }).unwrap();
    let (tokens, token) = (f.items.clone_with_type::<Token>(), Token { expires_at: at_ms(9) });
    let upsert = UpdateOptions::default().upsert(true);

    let advice = r#"`#[serde(rename = "expires_at", alias = "expiresAt")]`"#;
    assert_refused(tokens.insert_one(&token), Code::DOCUMENT_VALIDATION_FAILURE, advice);
    assert_misnamed(tokens.insert_many([&token]));
    assert_misnamed(tokens.replace_one(doc! { "_id": 1 }, &token));
    assert_misnamed(tokens.replace_one_with(doc! { "_id": 2 }, &token, upsert));
    assert_misnamed(tokens.find_one_and_replace(doc! { "_id": 1 }, &token));
    assert_misnamed(f.store.transaction(|tx| tx.collection(&tokens).insert_one(&token)));
    assert_eq!(f.all(), [doc! { "_id": 1, "expiresAt": at_ms(5) }]);
}

#[test]
fn each_of_serdes_conventions_is_told_from_the_others() {
    let names = ["expires_at", "expiresAt", "ExpiresAt", "EXPIRES_AT", "expires-at", "expiresat"];
    for (indexed, written) in names.iter().flat_map(|a| names.map(|b| (*a, b))) {
        let result = insert([ttl(indexed)], doc! { written: at_ms(5) });
        if indexed == written { result.unwrap() } else { assert_misnamed(result) }
    }
    assert_misnamed(insert([ttl("expires_at")], doc! { "expiresAt": "2031-04-26T20:00:00Z" }));
}

#[test]
fn only_an_s_at_the_end_of_a_word_is_a_slip() {
    let both_ways = |[one, other]: [&str; 2]| {
        [(one, other), (other, one)].map(|(a, b)| insert([ttl(a)], doc! { b: at_ms(5) }))
    };
    for slip in [
        ["expiresAt", "expireAt"],
        ["EXPIRES_AT", "expireat"],
        ["expires", "expire"],
        ["items_seen", "itemSeen"],
    ] {
        both_ways(slip).into_iter().for_each(assert_misnamed);
    }
    for different in [
        ["endsAt", "sendAt"],
        ["endAt", "sendAt"],
        ["last_end_at", "last_send_at"],
        ["itemsEnd", "itemSend"],
        ["postAt", "potAt"],
        ["tokensExpire", "tokenExpires"],
        ["at", "s_at"],
    ] {
        assert!(both_ways(different).iter().all(Result::is_ok), "{different:?}");
    }
}

#[test]
fn any_part_of_a_path_or_of_a_partial_filter_may_be_the_misspelled_one() {
    let date = at_ms(5);
    for fields in [
        doc! { "myCookie": { "valid_until": date } },
        doc! { "my_cookie": { "validUntil": date } },
        doc! { "myCookie": [{ "other": 1 }, { "validUntil": date }] },
    ] {
        assert_misnamed(insert([ttl("my_cookie.valid_until")], fields));
    }
    assert_misnamed(insert([ttl("all.1.made_at")], doc! { "all": [0, { "madeAt": date }] }));

    let present = ttl("made_at").partial_filter(doc! { "made_at": { "$exists": true } });
    assert_misnamed(insert([present], doc! { "madeAt": date }));
    let guests = || ttl("made_at").partial_filter(doc! { "$and": [{ "is_guest": true }] });
    assert_misnamed(insert([guests()], doc! { "madeAt": date, "isGuest": true }));
    assert_misnamed(insert([guests()], doc! { "made_at": date, "isGuest": true }));
    insert([guests()], doc! { "madeAt": date, "isGuest": false }).unwrap();
}

#[test]
fn a_value_that_means_to_have_no_deadline_is_taken() {
    let date = at_ms(5);
    for fields in [
        doc! {},
        doc! { "created_at": date, "expired_at": date },
        doc! { "expires_at": Bson::Null, "expiresAt": date },
        doc! { "expiresAt": Bson::Null },
        doc! { "expiresAt": [] },
        doc! { "plan": { "expiresAt": date } },
    ] {
        insert([ttl("expires_at")], fields).unwrap();
    }
    insert([ttl("id")], doc! { "_id": 1 }).unwrap();
    insert([ttl("login")], doc! { "logins": 3 }).unwrap();
}

#[test]
fn each_spelling_may_have_its_own_index() {
    insert([ttl("expires_at"), ttl("expiresAt")], doc! { "expiresAt": at_ms(5) }).unwrap();
    let fields = doc! { "expiresAt": at_ms(5), "made": at_ms(9) };
    assert_misnamed(insert([ttl("expires_at"), ttl("made")], fields));
}
