//! Text through the shell's parser, and from there through the commands to a store.

use super::sample;
use crate::{TestStore, at};
use ebbdb::Options;
use ebbdb_tools::shell::{Format, Shell, check_syntax};
use serde_json::Value as Json;
use std::path::Path;
use std::{fs, io};

/// A script stops at its first error, so an input holds several, with this byte between them.
const SEPARATOR: u8 = 0x1e;

pub fn run(input: &[u8]) -> bool {
    let scripts = input.split(|&byte| byte == SEPARATOR);
    let parsed = scripts.clone().filter(|script| check_syntax(*script).is_ok()).count();

    let db = TestStore::open(sample::disk(), Options::default(), sample::NOW).expect("the sample");
    let format = if input.len().is_multiple_of(2) { Format::Human } else { Format::Json };
    let mut shell = Shell::new(&db.store(), io::sink())
        .format(format)
        .page_size(3)
        .sleep_with(|time| db.clock().advance(time));
    for script in scripts.clone() {
        if let Err(error) = shell.run(script) {
            assert_ne!(error.to_string(), "");
        }
    }
    // Whatever the statements stored, the store takes it into its segments and opens again.
    db.kill_and_reopen();
    db.close();
    parsed == scripts.count()
}

/// The statements of the manual and of the shell's tests, and the conformance cases' commands.
pub fn seeds() -> Vec<Vec<u8>> {
    let transcripts = [texts_in("../docs"), texts_in("../tools/tests/ebb/transcripts")].concat();
    let sessions = transcripts.iter().flat_map(|text| text.split("\n\n")).map(typed_statements);
    let cases = texts_in("conformance/cases");
    let cases = cases.iter().flat_map(|text| text.lines()).map(commands);
    let seeds = sessions.chain(cases).filter(|scripts| !scripts.is_empty());
    seeds.map(|scripts| scripts.join(&char::from(SEPARATOR).to_string()).into_bytes()).collect()
}

fn texts_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).expect(folder);
    let mut paths: Vec<_> = entries.map(|entry| entry.expect(folder).path()).collect();
    paths.sort();
    paths.iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
}

fn typed_statements(transcript: &str) -> Vec<String> {
    let joined = transcript.replace("\n... ", " ");
    joined.lines().filter_map(|line| line.strip_prefix("test> ")).map(str::to_owned).collect()
}

fn commands(case: &str) -> Vec<String> {
    let mut case: Json = serde_json::from_str(case).expect("a case");
    fill_dates(&mut case);
    let steps = case["steps"].as_array().expect("steps");
    // The cases' collection has the name of the sample's, and every other case works beside it.
    let database = if steps.len().is_multiple_of(2) { "db" } else { "db.getSiblingDB('new')" };
    let statement = |step: &Json| match step.get("cmd") {
        Some(command) => format!("{database}.runCommand({command})"),
        None => format!("sleep({})", step["sleep"].as_u64().unwrap_or(1)),
    };
    steps.iter().map(statement).collect()
}

/// Turns each `{"$now": millis}` into a date.
fn fill_dates(value: &mut Json) {
    if let Some(millis) = value.get("$now").and_then(Json::as_i64) {
        *value = bson::Bson::from(at(sample::NOW + millis)).into_relaxed_extjson();
    }
    match value {
        Json::Array(items) => items.iter_mut().for_each(fill_dates),
        Json::Object(fields) => fields.values_mut().for_each(fill_dates),
        _ => {}
    }
}
