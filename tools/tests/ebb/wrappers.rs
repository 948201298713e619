//! Extended JSON's wrappers and the constructors make up no value.

use crate::folder::Folder;
use crate::support::{assert_holds, read};
use bson::doc;
use ebbdb_tools::literal::Numbers;

#[test]
fn text_that_spells_no_value_is_refused_by_every_wrapper_and_constructor() {
    let wrappers = "$numberDecimal $numberDouble $numberInt $numberLong $date $oid $uuid";
    let constructors = "NumberDecimal Decimal128 Double NumberInt Int32 NumberLong Long ISODate \
                        Date.parse ObjectId UUID Timestamp";
    for text in ["", " ", ".", "-", "+", "-.", "e5", ".e5", "1e", "0+5", "1.2.3", "1e99999", "é"] {
        let wrapped = wrappers.split(' ').map(|name| format!("{{ {name}: '{text}' }}"));
        let called = constructors.split_whitespace().map(|name| format!("{name}('{text}')"));
        for spelling in wrapped.chain(called) {
            assert!(read(&spelling, Numbers::Json).is_err(), "{spelling}");
        }
    }
    for spelling in [
        "NumberInt(null)",
        "NumberLong(undefined)",
        "NumberDecimal(null)",
        "{ $numberDecimal: '1e-9999' }",
        "{ $numberInt: '3000000000' }",
        "{ $date: { $numberLong: '' } }",
        "{ $timestamp: { t: 4294967296, i: 1 } }",
        "{ $binary: { base64: 'AQ==', subType: '' } }",
        "{ $binary: { base64: 'AQ==', subType: '0100' } }",
    ] {
        assert!(read(spelling, Numbers::Json).is_err(), "{spelling}");
    }
}

#[test]
fn an_import_takes_the_spellings_that_mongoimport_takes() {
    let folder = Folder::new();
    let line = r#"{"_id":1,"a":{"n":1,"$date":5},"b":{"$binary":"AQ==","$type":"0"},"c":{"$regex":"a","$options":"z"}}"#;
    folder.write("in", line);
    folder.output(&["import", "data", "app.c", "in"]);
    let binary = bson::Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: vec![1] };
    let expected = doc! { "_id": 1, "a": { "n": 1, "$date": 5 }, "b": binary.clone(), "c": { "$regex": "a", "$options": "z" } };
    assert_eq!(folder.stored("data", "c"), expected.to_vec().unwrap());

    let line =
        r#"{"_id":18446744073709551615,"b":{"$binary":{"base64":"AR\n==","subType":"000"}}}"#;
    folder.write("in", line);
    folder.output(&["import", "data", "app.d", "in"]);
    let id: bson::Decimal128 = "18446744073709551615".parse().unwrap();
    assert_eq!(folder.stored("data", "d"), doc! { "_id": id, "b": binary }.to_vec().unwrap());
    assert_holds(folder.refusal(format!("{{ a: {} }}", "7".repeat(35)), &[]), "too large");
    assert_holds(folder.refusal(r#"{"a":{"$numberDecimal":""}}"#, &[]), "not valid Extended JSON");
}
