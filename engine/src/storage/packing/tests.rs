use super::*;
use crate::storage::ids::Order;
use bson::{Bson, DateTime, Document, RawDocumentBuf, doc};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// The group's bytes, and where each record begins.
fn packed(documents: &[RawDocumentBuf], compresses: bool) -> (Vec<u8>, Vec<usize>) {
    let (mut packer, mut bytes, mut offsets) = (Packer::new(compresses), vec![7], Vec::new());
    (0..).zip(documents).for_each(|(n, document)| packer.add(document, Order(n)));
    packer.write(&mut bytes, |offset| offsets.push(offset));
    (bytes, offsets)
}

fn raw(document: Document) -> RawDocumentBuf {
    RawDocumentBuf::try_from(&document).unwrap()
}

fn log_lines() -> Vec<RawDocumentBuf> {
    let line = |n: i64| {
        raw(doc! {
            "_id": format!("{:032x}", n * 0x1234_5678_9abc),
            "at": DateTime::from_millis(1_900_000_000_000 + n),
            "level": if n % 9 == 0 { "WARNING" } else { "INFO" },
            "source": { "host": "storage-node", "pid": n as i32 % 3 },
            "text": format!("Received block blk_{} of size {} from /10.0.0.{n}", n * 7919, n * 31),
        })
    };
    (0..40).map(line).collect()
}

fn value() -> impl Strategy<Value = Bson> {
    let leaf = prop_oneof![
        any::<i32>().prop_map(Bson::from),
        any::<i64>().prop_map(Bson::from),
        any::<i64>().prop_map(|millis| DateTime::from_millis(millis).into()),
        (0..3_i32).prop_map(|n| Bson::Double(n.into())),
        Just(Bson::Null),
        "[0-9a-f]{0,9}|[ab]{0,4}|(é\\x00){0,3}".prop_map(Bson::from),
        "([A-Za-z0-9_-]{16,200}|[A-Za-z0-9+/]{16,200})={0,2}[ é]?".prop_map(Bson::from),
        "\\{\"a\": \"7[A-Za-z0-9_-]{20,30}\", \"b\": [0-9]\\}".prop_map(Bson::from),
        "(user|job) [0-9a-z]{1,4} did [0-9]{1,3}, then left( 7)?".prop_map(Bson::from),
        (0..9000_usize).prop_map(|len| "word ".repeat(len * len / 20_000).into()),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Bson::Array),
            vec(("[abc]{0,2}", inner), 0..4).prop_map(|fields| Document::from_iter(fields).into()),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 100, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn documents_come_back_byte_for_byte(
        values in vec((value(), value()), 1..12),
        compresses in prop::bool::weighted(0.9),
    ) {
        let documents: Vec<_> =
            values.into_iter().map(|(id, other)| raw(doc! { "_id": id, "other": other })).collect();
        let (bytes, offsets) = packed(&documents, compresses);
        let mut out = Vec::new();
        for (n, (document, &offset)) in documents.iter().zip(&offsets).enumerate() {
            let unpacked = unpack(&bytes, offset, &mut out).unwrap();
            prop_assert_eq!((&out[..], unpacked.order), (document.as_bytes(), Order(n as u64)));
            prop_assert_eq!(unpacked.end, offsets.get(n + 1).copied().unwrap_or(bytes.len()));
        }
    }
}

#[test]
fn log_lines_take_a_third_and_noise_little_more_than_itself() {
    let size = |documents: &[RawDocumentBuf]| {
        let plain: usize = documents.iter().map(|document| document.as_bytes().len()).sum();
        (packed(documents, true).0.len(), plain)
    };
    let (lines, plain) = size(&log_lines());
    assert!(lines < plain / 3, "{lines} of {plain}");

    let noise = (0..50_000_u32).map(|n| crc32fast::hash(&n.pow(2).to_le_bytes()) as u8).collect();
    let noise = bson::Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: noise };
    let (noise, plain) = size(&[raw(doc! { "_id": 1, "noise": noise })]);
    assert!(noise <= plain + 16, "{noise} of {plain}");
}

#[test]
fn base64_of_every_length_takes_three_quarters() {
    let alphanumeric = || ('A'..='Z').chain('a'..='z').chain('0'..='9');
    for (signs, len) in ["-_", "+/"].into_iter().flat_map(|it| (20..160).map(move |len| (it, len)))
    {
        let characters = alphanumeric().chain(signs.chars()).cycle();
        let token: String = characters.skip(len).step_by(7).take(len).collect();
        let document = [raw(doc! { "_id": token })];

        let ((bytes, offsets), mut out) = (packed(&document, true), Vec::new());

        assert!(unpack(&bytes, offsets[0], &mut out).is_some() && out == document[0].as_bytes());
        assert!(bytes.len() <= len * 3 / 4 + 24, "{} for {len}", bytes.len());
    }
}

#[test]
fn a_token_is_one_variable_wherever_its_signs_fall() {
    let variables = |text: &'static str| {
        let mut places = Vec::new();
        super::templates::find_variables(text.as_bytes(), &mut places);
        Vec::from_iter(places.into_iter().map(|place| &text[place]))
    };
    assert_eq!(variables(r#"{"secret":"Qx-k7Z_abC","n":1}"#), ["Qx-k7Z_abC", "1"]);
    assert_eq!(variables("req-38a0-2096 for blk_-17"), ["38a0", "2096", "17"]);
}

#[test]
fn what_is_the_same_in_all_texts_of_a_template_is_stored_once() {
    let line = |n: i32| {
        raw(doc! { "_id": n, "text": format!("in the year 1999x, {} job {n}", "7 ".repeat(70)) })
    };
    let lines = Vec::from_iter((0..50).map(line));
    let (bytes, offsets) = packed(&lines, true);
    assert_eq!(memchr::memmem::find_iter(&bytes, b"1999x").count(), 1);
    for (offset, line) in offsets.into_iter().zip(lines) {
        let mut out = Vec::new();
        assert!(unpack(&bytes, offset, &mut out).is_some() && out == line.as_bytes());
    }
}

#[test]
fn a_flipped_bit_never_gives_another_document() {
    // Two, so that they share their shape. A link to a table that is not used is for `verify` to check.
    let with_token =
        |n: i32| raw(doc! { "_id": n, "token": format!("Zq{n}____________________=") });
    let documents = &[&log_lines()[..6], &[7, 8].map(with_token)].concat();
    let (bytes, offsets) = packed(documents, true);
    let mut out = Vec::new();
    for bit in 8..8 * bytes.len() {
        let mut bytes = bytes.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        for (document, &offset) in documents.iter().zip(&offsets) {
            assert!(unpack(&bytes, offset, &mut out).is_none() || out == document.as_bytes());
        }
        assert!(
            frames(&bytes, 1).any(|(_, frame)| matches!(frame, Frame::Damaged { .. })),
            "bit {bit}"
        );
    }
}
