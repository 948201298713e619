//! No module of the library uses one above it.
//!
//! Storage's layers are read from the table in `src/storage/mod.rs`, so that the table stays true.

#![cfg(test)]

use regex::Regex;
use std::fs;
use std::path::{Path, PathBuf};

/// The library's lower modules, highest first. All others stand above these, and may use each other.
const LOWER: [&str; 7] =
    ["operations", "query", "storage", "collation", "reports", "clock", "error"];
/// What the crate's root re-exports from the lowest two.
const BASICS: [&str; 6] = ["Clock", "Code", "DuplicateKey", "Error", "ManualClock", "Result"];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Highest first.
fn storage_layers() -> Vec<String> {
    let text = fs::read_to_string(src().join("storage/mod.rs")).unwrap();
    let table = text.split("# Layers").nth(1).unwrap().split("# Glossary").next().unwrap();
    let first_cells = table.lines().filter_map(|row| row.split('|').nth(1));
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

/// Each file below `dir` that is no test: its module's path, and its text.
fn modules(dir: &Path, path: &[String]) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for file in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let own = [path, &[name.to_owned()][..usize::from(name != "mod")]].concat();
        match name {
            "tests" => {}
            _ if file.is_dir() => found.extend(modules(&file, &own)),
            _ => found.push((own, fs::read_to_string(&file).unwrap())),
        }
    }
    found
}

/// Every path in `source` that begins with `crate` or `super`, as seen from the crate's root.
fn paths_in(module: &[String], source: &str) -> Vec<Vec<String>> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new(r"//.*|pub\(in [\w:]+\)").unwrap().replace_all(code, "");
    let token = Regex::new(r"\w+|::|\S").unwrap();
    let mut tokens = token.find_iter(&code).map(|token| token.as_str()).peekable();
    let mut paths = Vec::new();
    while let Some(token) = tokens.next() {
        if tokens.peek() == Some(&"::") && (token == "crate" || token == "super") {
            let start = if token == "crate" { &[] } else { &module[..module.len() - 1] };
            read_rest(start.to_vec(), &mut tokens, &mut paths);
        }
    }
    paths
}

/// Reads what follows `path`, such as `::a::{b, c::d}`.
fn read_rest<'a>(
    mut path: Vec<String>,
    tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>,
    paths: &mut Vec<Vec<String>>,
) {
    while tokens.next_if_eq(&"::").is_some() {
        match tokens.next().unwrap() {
            "super" => drop(path.pop()),
            "{" => {
                while let Some(name) = tokens.next().filter(|&token| token != "}") {
                    match name {
                        "," => {}
                        "as" => drop(tokens.next()),
                        _ => read_rest([&path[..], &[name.to_owned()]].concat(), tokens, paths),
                    }
                }
                return;
            }
            name => path.push(name.to_owned()),
        }
    }
    paths.push(path);
}

/// Whether `module` may use `path`. What is not in a list counts as above all that is.
fn is_allowed(module: &[String], path: &[String], storage: &[String]) -> bool {
    let top = |path: &[String]| LOWER.iter().position(|name| *name == path[0]);
    let layer = |path: &[String]| storage.iter().position(|name| Some(name) == path.get(1));
    match (&*module[0], &*path[0]) {
        (_, name) if BASICS.contains(&name) => true,
        ("storage", "storage") => layer(module) <= layer(path),
        // The query language is pure, and knows nothing of storage.
        ("query", "storage") => false,
        _ => top(module) <= top(path),
    }
}

fn upward_uses(module: &[String], source: &str, storage: &[String]) -> Vec<String> {
    let upward = paths_in(module, source).into_iter().filter(|it| !is_allowed(module, it, storage));
    upward.map(|path| format!("{} uses {}", module.join("::"), path.join("::"))).collect()
}

#[test]
fn no_module_uses_one_above_it() {
    let (storage, modules) = (storage_layers(), modules(&src(), &[]));
    let upward = modules.iter().flat_map(|(module, source)| upward_uses(module, source, &storage));
    assert_eq!(upward.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_table_of_layers_has_every_module_of_storage_once() {
    let modules = modules(&src().join("storage"), &[]).into_iter();
    let mut present: Vec<_> = modules.filter_map(|(path, _)| path.into_iter().next()).collect();
    present.sort();
    present.dedup();
    let mut listed = storage_layers();
    listed.sort();
    assert_eq!(listed, present);
}

#[test]
fn an_upward_use_is_found_however_it_is_spelled() {
    let module = ["storage", "write", "commit"].map(String::from);
    let count = |source| upward_uses(&module, source, &storage_layers()).len();
    for source in [
        "use crate::storage::maintenance::Build;",
        "use crate::storage::{time::UnixMillis, engine::{self}};",
        "use crate::{Error, storage::Engine as Store};",
        "use crate::{Result, Options};",
        "use super::super::workers::*;",
        "fn f() { crate::offline::verify() }",
        "use crate::storage::*;",
    ] {
        assert_eq!(count(source), 1, "{source}");
    }
    let fine = "use super::batch::Batch; use crate::{Error, storage::view::View}; // crate::Store";
    assert_eq!(count(fine), 0);
}
