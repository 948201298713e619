//! Replays sessions at the prompt: those in `transcripts/`, and for `manual` its examples.
//!
//! `name> ` begins what is typed and `... ` continues it. The other lines are what must be printed,
//! where ` ... ` stands for any text.

use crate::support::{TestStore, assert_holds};

const MANUAL: &str = include_str!("../../../docs/shell.md");

fn typed(line: &str) -> Option<&str> {
    let (database, statement) = line.split_once("> ")?;
    database.chars().all(|next| next.is_alphanumeric() || next == '-').then_some(statement)
}

/// Puts `...` in place of each resume token's digits, since they hold the time.
fn without_tokens(printed: &str) -> String {
    let parts = printed.split("_data: '").enumerate().map(|(place, part)| match place {
        0 => part,
        _ => part.trim_start_matches(|next: char| next.is_ascii_hexdigit()),
    });
    parts.collect::<Vec<_>>().join("_data: '...")
}

pub fn matches(printed: &str, expected: &str) -> bool {
    let printed = without_tokens(printed);
    match expected.split_once(" ... ") {
        Some((start, end)) => printed.starts_with(start) && printed.ends_with(end),
        None => printed == expected,
    }
}

pub fn replay(transcript: &str) {
    let store = TestStore::new();
    let mut shell = store.shell().page_size(20);
    let mut lines = transcript.lines().filter(|line| !line.is_empty()).peekable();
    let mut differences = String::new();
    while let Some(first) = lines.next() {
        let mut entry = typed(first).expect(first).to_owned();
        while let Some(line) = lines.next_if(|line| line.starts_with("... ")) {
            entry.extend(["\n", &line[4..]]);
        }
        let expected: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|line| typed(line).is_none())).collect();
        let error = shell.run(entry.as_bytes()).err().map(|error| format!("error: {error}"));
        let printed = store.printed.take() + &error.unwrap_or_default();
        if !matches(printed.trim_end(), &expected.join("\n")) {
            differences +=
                &format!("\n> {entry}\n{printed}\n-- expected:\n{}\n", expected.join("\n"));
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn statements() {
    replay(include_str!("transcripts/statements.txt"));
}

#[test]
fn reading() {
    replay(include_str!("transcripts/reading.txt"));
}

#[test]
fn writing() {
    replay(include_str!("transcripts/writing.txt"));
}

#[test]
fn watching() {
    replay(include_str!("transcripts/watching.txt"));
}

#[test]
fn transactions() {
    replay(include_str!("transcripts/transactions.txt"));
}

#[test]
fn indexes_and_collections() {
    replay(include_str!("transcripts/catalog.txt"));
}

#[test]
fn the_manual_names_every_method() {
    let store = TestStore::new();
    assert_holds(store.json("help").unwrap(), "show collections");
    store.shell().run(&b"db.help(); db.c.help(); db.c.find().help()"[..]).unwrap();
    let help = store.printed.take();
    assert_holds(&help, "\n  findOne(");
    for usage in help.lines().filter_map(|line| line.strip_prefix("  ")) {
        let name = usage.split('(').next().unwrap();
        assert!(
            MANUAL.contains(&format!("`{name}`")) || MANUAL.contains(&format!("`{usage}`")),
            "{name}"
        );
    }
}
