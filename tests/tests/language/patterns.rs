//! Regular expressions against MongoDB's recorded answers, which `conformance/README.md` describes.

use bson::{Document, doc};
use ebbdb::Code;
use ebbdb_tests::TestStore;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::collections::BTreeMap;

/// The features that may be refused where MongoDB answers.
const REFUSED: [&str; 10] = [
    "lookaround",
    "backreferences",
    "atomic groups",
    "possessive quantifiers",
    "recursion",
    "conditions",
    "callouts",
    "the verb",
    "grapheme clusters",
    "single bytes",
];

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Query(String, String, Answer),
    /// The last is MongoDB's answer without an optimization that should make no difference.
    Contradiction(String, String, IgnoredAny, Answer),
    Texts {
        texts: Vec<String>,
    },
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Answer {
    /// In hexadecimal, with a bit for each text.
    Matches(String),
    Code(i32),
}

fn holding<T: AsRef<str>>(texts: &[T]) -> TestStore {
    let db = TestStore::default();
    let documents = texts.iter().zip(0..).map(|(text, id)| doc! { "_id": id, "s": text.as_ref() });
    db.collection().insert_many(documents).unwrap();
    db
}

/// A bit for each text that matches.
fn matches(db: &TestStore, pattern: &str, flags: &str) -> ebbdb::Result<u128> {
    let found = db.collection().find(doc! { "s": { "$regex": pattern, "$options": flags } })?;
    found.map(|document| document.map(|d: Document| 1 << d.get_i32("_id").unwrap())).sum()
}

#[test]
fn each_pattern_gets_mongodbs_answer_or_a_refusal_by_name() {
    let recorded = concat!(env!("CARGO_MANIFEST_DIR"), "/conformance/patterns.jsonl");
    let table = std::fs::read_to_string(std::env::var("EBB_PATTERNS").unwrap_or(recorded.into()));
    let (mut db, mut tally, mut different) = (TestStore::default(), BTreeMap::new(), Vec::new());
    for line in table.unwrap().lines() {
        let (pattern, flags, expected, same) = match serde_json::from_str(line).unwrap() {
            Line::Query(pattern, flags, expected) => (pattern, flags, expected, "the same matches"),
            Line::Contradiction(pattern, flags, _, expected) => {
                (pattern, flags, expected, "the same only as (*NO_AUTO_POSSESS)")
            }
            Line::Texts { texts } => {
                db = holding(&texts);
                continue;
            }
        };
        let actual = matches(&db, &pattern, &flags).map(|bits| format!("{bits:x}"));
        let feature = actual.as_ref().err().filter(|e| e.code() == Code::NOT_IMPLEMENTED);
        let feature = feature.and_then(|e| REFUSED.into_iter().find(|f| e.to_string().contains(f)));
        let verdict = match (&expected, &actual, feature) {
            (Answer::Matches(theirs), Ok(ours), _) if theirs == ours => same,
            (Answer::Code(code), Err(error), _) if *code == error.code().0 => "the same error",
            (Answer::Code(_), _, Some(_)) => "refused by name, and invalid in MongoDB",
            (_, _, Some(feature)) => feature,
            _ => {
                different.push(format!("{pattern:?} /{flags}: {expected:?}, but {actual:?}"));
                "different"
            }
        };
        *tally.entry(verdict).or_insert(0) += 1;
    }
    println!("{tally:#?}");
    assert!(different.is_empty(), "{}", different.join("\n"));
    assert!(tally["the same matches"] * 4 > tally.values().sum::<i32>() * 3, "too many refusals");
}

#[test]
fn a_pattern_that_backtracks_for_ever_elsewhere_is_answered() {
    let long = "a".repeat(100_000);
    let db = holding(&[format!("{long}!"), format!("{long}\n")]);
    for pattern in ["^(a+)+$", "^(a|aa)*$", r"^(\w*\s?)*$", r"\B(a*)*$\n"] {
        assert_eq!(matches(&db, pattern, "").unwrap(), 0b10, "{pattern}");
    }
}

#[test]
fn the_largest_patterns_run_or_are_refused() {
    let db = holding(&["ab", "c"]);
    let deep = |levels| format!("{}a{}", "(b|x?".repeat(levels), ")+".repeat(levels));
    let innermost = doc! { "s": { "$regex": deep(42) } };
    assert_eq!(db.ids_where((0..50).fold(innermost, |inner, _| doc! { "$or": [inner] })), [0]);
    let plain = |levels| format!("{}c{}", "(".repeat(levels), ")".repeat(levels));
    assert_eq!(matches(&db, &plain(250), "").unwrap(), 0b10);
    let words: Vec<_> = (0..2500).map(|n| format!("w{n}")).collect();
    assert_eq!(matches(&db, &format!("^({}|c)$", words.join("|")), "i").unwrap(), 0b10);
    for (pattern, cause) in [
        (plain(251), "nest at most 250"),
        (deep(250), "nest at most 128"),
        ("((a{1000}){1000}){1000}".into(), "too large to run in linear time"),
        (r"\pL".repeat(5000), "too large to run in linear time"),
        ("a".repeat(20_000), "at most"),
    ] {
        let refusal = matches(&db, &pattern, "").unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
