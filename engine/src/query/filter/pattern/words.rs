//! Word boundaries after `(*UCP)`, where any letter or number is part of a word.
//!
//! The automaton's Unicode words have other characters than PCRE2's, so it is given ASCII
//! boundaries alone. In the text, each other character of a word is put between underscores, and so
//! is the underscore itself. A search that begins at a character cannot mistake one for another.

use super::line_ends::one_of;
use super::sets::{self, Repertoire};
use regex_syntax::hir::{ClassUnicode, Hir};
use std::sync::LazyLock;

/// Whether the pattern may have a boundary. A wrong yes only costs time.
pub(super) fn may_have_boundary(pattern: &str) -> bool {
    [r"\b", r"\B", "[[:<:]]", "[[:>:]]"].iter().any(|boundary| pattern.contains(boundary))
}

/// The text as the automaton must see it.
pub(super) fn mark(text: &[u8]) -> String {
    static WORD: LazyLock<ClassUnicode> = LazyLock::new(|| {
        sets::posix("word", Repertoire::Unicode).unwrap_or_else(ClassUnicode::empty)
    });
    let mut marked = String::with_capacity(text.len());
    for character in String::from_utf8_lossy(text).chars() {
        if !character.is_ascii_alphanumeric() && sets::holds(&WORD, character) {
            marked.extend(['_', character, '_']);
        } else {
            marked.push(character);
        }
    }
    marked
}

/// Matches one character of `set` in a marked text.
pub(super) fn marked_one_of(mut set: ClassUnicode) -> Hir {
    let underscore = || Hir::literal(*b"_");
    let enclosed = Hir::concat(vec![underscore(), one_of(set.clone()), underscore()]);
    set.difference(&sets::range('_', '_'));
    Hir::alternation(vec![one_of(set), enclosed])
}
