//! How the texts that a pattern matches must begin.

use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, Look};

/// Branches, classes and the flag `i` multiply the prefixes. Past this many they are cut shorter.
const MAX_PREFIXES: usize = 64;
const MAX_PREFIX_BYTES: usize = 1024;

/// UTF-8 has no byte from this one on. In a tree they are marks, which the stored text lacks.
const FIRST_MARK: u8 = 0xF8;

/// Every match begins with one of these, none of which is empty. `None` if there are no such.
pub(super) fn of(tree: &Hir) -> Option<Vec<Vec<u8>>> {
    if !tree.properties().look_set_prefix().contains(Look::Start) {
        return None;
    }
    let found = Extractor::new()
        .limit_total(MAX_PREFIXES)
        .limit_literal_len(MAX_PREFIX_BYTES)
        .extract(tree);
    let unmarked = found.literals()?.iter().map(|literal| {
        let bytes = literal.as_bytes().split(|&byte| byte >= FIRST_MARK).next()?;
        (!bytes.is_empty()).then(|| bytes.to_vec())
    });
    unmarked.collect()
}
