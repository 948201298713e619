//! Finds where a pattern matches, and what its groups capture.

use super::parse::{self, Purpose};
use super::{Marks, Origin, Pattern, build, check_source, unsupported};
use crate::Result;
use ebbdb_index::{OwnedValue, Value};
use regex_automata::Input;
use regex_automata::meta::Regex;
use std::borrow::Cow;
use std::ops::Range;

/// A pattern that is asked only whether it matches.
#[derive(Clone, Debug)]
pub(in crate::query) struct Matcher(Pattern);

impl Matcher {
    pub fn new(pattern: &str, flags: &str) -> Result<Self> {
        let (pattern, flags) = (OwnedValue::from(pattern), OwnedValue::from(flags));
        Pattern::parse(pattern.as_value(), Some(flags.as_value()), Origin::Request).map(Self)
    }

    pub fn accepts(&self, text: Value) -> bool {
        self.0.accepts(text)
    }
}

/// A pattern that is asked where it matches.
#[derive(Clone, Debug)]
pub(in crate::query) struct Finder {
    regex: Regex,
    marks: Marks,
    groups: usize,
    longest: Option<usize>,
}

/// The bytes of a match, and of each group that took part in it.
pub(in crate::query) struct Found {
    pub whole: Range<usize>,
    pub groups: Vec<Option<Range<usize>>>,
}

impl Finder {
    pub fn new(pattern: &str, flags: &str) -> Result<Self> {
        check_source(pattern, flags)?;
        let (tree, marks, groups) = parse::parse(pattern, flags, Origin::Request, Purpose::Find)?;
        if marks.words {
            return Err(unsupported("finding word boundaries after (*UCP)"));
        }
        let longest = tree.properties().maximum_len();
        Ok(Self { regex: build(pattern, &tree)?, marks, groups: groups as usize, longest })
    }

    /// The most bytes that a match can have, if there is a limit.
    pub fn longest(&self) -> Option<usize> {
        self.longest
    }

    /// The text as `find` must be given it. Each byte keeps its place.
    pub fn mark<'a>(&self, text: &'a str) -> Cow<'a, [u8]> {
        self.marks.line_ends.mark(text.as_bytes())
    }

    /// The first match that begins at the byte `from` or later.
    pub fn find(&self, text: &str, marked: &[u8], mut from: usize) -> Option<Found> {
        let mut captures = self.regex.create_captures();
        loop {
            self.regex.captures(Input::new(marked).range(from..), &mut captures);
            let whole = captures.get_match()?.range();
            // `\B` also holds between the bytes of one character.
            if text.is_char_boundary(whole.start) {
                let group = |number| Some(captures.get_group(number)?.range());
                return Some(Found { whole, groups: (1..=self.groups).map(group).collect() });
            }
            from = whole.start + 1;
        }
    }
}
