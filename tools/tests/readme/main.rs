//! Compiles and runs the README's Rust example, of which `example.rs` is a copy.
//!
//! It is a test program of its own because the example needs another working directory, and that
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
fn the_copy_is_what_the_readme_shows() {
    let blocks = include_str!("../../../README.md").split("```");
    let shown = blocks.filter_map(|block| block.strip_prefix("rust")).map(str::trim);
    assert_eq!(shown.collect::<Vec<_>>(), [include_str!("example.rs").trim()]);
}

#[test]
fn the_example_stores_a_token_that_lasts_ten_minutes() {
    let dir = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&dir).unwrap();

    example::run().unwrap();

    let clock = ManualClock::new(ebbdb::bson::DateTime::now());
    let store = Store::open_with("data", Options::default().clock(clock.clone())).unwrap();
    let tokens = store.database("app").collection::<Document>("tokens");
    let token = tokens.find_one(doc! { "user": "ada" }).unwrap().unwrap();
    clock.set(token.get_datetime("issued").unwrap().saturating_add_millis(599_999));
    assert_eq!(tokens.count_documents(doc! {}).unwrap(), 1);
    clock.advance(Duration::from_millis(1));
    assert_eq!(tokens.count_documents(doc! {}).unwrap(), 0);
}
