//! What a cache's values come back as, and how bytes are stored.

use crate::fixture::{Fixture, START, assert_refused};
use ebbdb::Code;
use ebbdb::bson::spec::BinarySubtype;
use ebbdb::bson::{Binary, Bson, DateTime, Document, Uuid, doc, oid::ObjectId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

/// Gives what was stored for `value`, once that has come back as it went in.
#[track_caller]
fn stored<V: Serialize + DeserializeOwned + PartialEq + Debug + Send + 'static>(value: V) -> Bson {
    let fixture = Fixture::new();
    let cache = fixture.store.cache::<V>("c");
    cache.set("k", &value, None).unwrap();
    assert!(cache.touch("k", Duration::from_secs(1)).unwrap());
    assert_eq!(cache.get("k").unwrap(), Some(value));
    cache.collection::<Document>().get("k").unwrap().unwrap().remove("value").unwrap()
}

fn binary(bytes: &[u8]) -> Bson {
    Binary { subtype: BinarySubtype::Generic, bytes: bytes.into() }.into()
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Page {
    body: Vec<u8>,
}

fn page() -> Page {
    Page { body: vec![1, 255] }
}

#[test]
fn bytes_are_stored_as_bytes_wherever_they_lie() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    enum Plain {
        Newtype(Vec<u8>),
        Tuple(u8, Vec<u8>),
        Struct { page: Option<Page> },
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    #[serde(untagged)]
    enum Untagged {
        Number(i32),
        Page(Page),
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    struct Flat {
        #[serde(flatten)]
        page: Page,
    }
    let (bytes, as_page) = (binary(&[1, 255]), Bson::from(doc! { "body": binary(&[1, 255]) }));

    assert_eq!(
        [stored(page().body), stored(Some(page().body)), stored(BTreeSet::from([1_u8, 255]))],
        [(); 3].map(|()| bytes.clone())
    );
    assert_eq!(stored(serde_bytes::ByteBuf::from(page().body)), bytes);
    assert_eq!(stored(Vec::<u8>::new()), binary(&[]));
    assert_eq!(
        [stored(page()), stored(Untagged::Page(page())), stored(Flat { page: page() })],
        [(); 3].map(|()| as_page.clone())
    );
    assert_eq!(
        stored(vec![vec![1_u8, 255], vec![]]),
        vec![bytes.clone(), Bson::Array(vec![])].into()
    );
    assert_eq!(stored(BTreeMap::from([("body".to_owned(), page().body)])), as_page);
    assert_eq!(stored(Plain::Newtype(page().body)), doc! { "Newtype": &bytes }.into());
    assert_eq!(stored(Plain::Tuple(1, page().body)), doc! { "Tuple": [1, &bytes] }.into());
    assert_eq!(
        stored(Plain::Struct { page: Some(page()) }),
        doc! { "Struct": { "page": as_page } }.into()
    );
}

#[test]
fn lists_and_binary_values_are_told_apart_where_serde_reads_ahead() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    #[serde(tag = "kind")]
    enum Tagged {
        File { id: Uuid, hash: Binary, body: Vec<u8>, parts: Vec<Untagged> },
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    #[serde(untagged)]
    enum Untagged {
        Numbers(Vec<u8>),
        Blob(serde_bytes::ByteBuf),
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    struct Flat {
        body: Vec<u8>,
        #[serde(flatten)]
        rest: Document,
    }
    let part =
        |n| if n % 3 == 0 { Untagged::Blob(vec![7].into()) } else { Untagged::Numbers(vec![7]) };
    let hash = Binary { subtype: BinarySubtype::Generic, bytes: vec![7] };

    let file = stored(Tagged::File {
        id: Uuid::new(),
        hash,
        body: vec![7],
        parts: (0..20).map(part).collect(),
    });

    assert_eq!(file.as_document().unwrap().get_array("parts").unwrap(), &vec![binary(&[7]); 20]);
    assert_eq!(
        stored(Flat { body: vec![7], rest: doc! { "hash": binary(&[7]) } }),
        doc! { "body": binary(&[7]), "hash": binary(&[7]) }.into()
    );
}

#[test]
fn other_values_are_stored_as_a_collection_would() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    #[serde(untagged)]
    enum Item {
        Byte(u8),
        Text(String),
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    struct OfBson(DateTime, ObjectId, Uuid, Binary, Bson, Document);
    let generic = Binary { subtype: BinarySubtype::Generic, bytes: vec![7] };

    assert_eq!(stored(vec![Item::Byte(1), Item::Text("a".into())]), ebbdb::bson::bson!([1, "a"]));
    assert_eq!(stored(vec![1_u16, 2]), ebbdb::bson::bson!([1, 2]));
    assert_eq!([stored(()), stored(None::<i32>)], [Bson::Null, Bson::Null]);
    assert_eq!(stored(doc! { "$numberLong": "5" }), doc! { "$numberLong": "5" }.into());
    assert_eq!(stored(serde_json::json!({ "a": [1.5, null] })), doc! { "a": [1.5, null] }.into());
    let all = OfBson(
        START,
        ObjectId::new(),
        Uuid::new(),
        generic,
        binary(&[7]),
        doc! { "b": binary(&[7]) },
    );
    assert_eq!(stored(all).as_array().unwrap()[0], START.into());
}

#[test]
fn a_cache_takes_bytes_that_a_collection_refuses_with_the_fix() {
    #[derive(Serialize)]
    struct Fixed {
        #[serde(with = "serde_bytes")]
        body: Vec<u8>,
    }
    let (fixture, body) = (Fixture::new(), vec![7; 1_500_000]);

    let refused = fixture.items.clone_with_type::<Page>().insert_one(Page { body: body.clone() });

    assert_refused(
        refused,
        Code::BSON_OBJECT_TOO_LARGE,
        r#""body" is a list of bytes, and serde stores each as a number. Mark a `Vec<u8>` with `#[serde(with = "serde_bytes")]`"#,
    );
    fixture.items.clone_with_type::<Fixed>().insert_one(Fixed { body: body.clone() }).unwrap();
    fixture.store.cache::<Page>("c").set(1, Page { body }, None).unwrap();
    let too_large = fixture.store.cache::<Vec<u8>>("c").set(1, vec![0; 16 << 20], None);
    assert_refused(too_large, Code::BSON_OBJECT_TOO_LARGE, "in parts");
}
