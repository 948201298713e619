//! Compiles and runs the README's Rust examples, of which `cache.rs` and `example.rs` are copies.
//!
//! It is a test program of its own because the examples need another working directory, and that
//! is shared by the whole process.

#![cfg(test)]

use ebbdb::bson::{Document, doc};
use ebbdb::{ManualClock, Options, Store};
use std::time::Duration;

mod example {
    include!("example.rs");

    pub fn run() -> ebbdb::Result<()> {
        main()
    }
}

#[test]
fn the_copies_are_what_the_readme_shows() {
    let blocks = include_str!("../../../README.md").split("```");
    let shown: Vec<_> = blocks.filter_map(|block| block.strip_prefix("rust\n")).collect();
    let statements = include_str!("cache.rs").lines().filter_map(|line| line.strip_prefix("    "));
    let statements: String = statements.flat_map(|line| [line, "\n"]).collect();
    assert_eq!(shown, [&statements, include_str!("example.rs")]);
}

#[test]
fn the_examples_store_a_token_and_a_name_that_last_ten_minutes() -> ebbdb::Result<()> {
    let dir = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&dir).unwrap();

    include!("cache.rs");
    example::run().unwrap();

    let clock = ManualClock::new(ebbdb::bson::DateTime::now());
    let store = Store::open_with("data", Options::default().clock(clock.clone())).unwrap();
    let names = store.cache::<String>("names");
    assert_eq!(names.get("k7").unwrap().unwrap(), "ada");
    let tokens = store.database("app").collection::<Document>("tokens");
    let token = tokens.find_one(doc! { "user": "ada" }).unwrap().unwrap();
    clock.set(token.get_datetime("issued").unwrap().saturating_add_millis(599_999));
    assert_eq!(tokens.count_documents(doc! {}).unwrap(), 1);
    clock.advance(Duration::from_millis(1));
    assert_eq!(tokens.count_documents(doc! {}).unwrap(), 0);
    assert_eq!(names.get("k7").unwrap(), None);
    Ok(())
}
