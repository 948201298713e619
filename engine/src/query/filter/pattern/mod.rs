//! Regular expressions, with the syntax and the answers of MongoDB's PCRE2 10.40.
//!
//! A pattern is parsed here, and run by automata that take time linear in the text. What needs
//! backtracking, such as lookaround and backreferences, is refused by name.

mod class;
mod escape;
pub(in crate::query) mod finder;
mod group;
mod line_ends;
mod parse;
mod prefixes;
mod scanner;
mod sets;
mod words;

use crate::query::limits::MAX_PATTERN_BYTES;
use crate::query::value::{bad_value, wrong_type};
use crate::query::work;
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use ebbdb_index::Value;
use line_ends::LineEnds;
use regex_automata::meta::Regex;
use regex_syntax::hir::{ClassUnicode, Hir};

pub(super) const INVALID_PATTERN: Code = Code(51091);

/// Where a pattern comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Request,
    /// The filter of a stored partial index. Format 1 holds some syntax that PCRE2 refuses, and a
    /// store must open whatever its filters say.
    Catalog,
}

/// A compiled regular expression.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// The expression as a BSON payload, since it also matches a stored copy of itself.
    stored: Box<[u8]>,
    regex: Regex,
    marks: Marks,
    prefixes: Option<Vec<Vec<u8>>>,
    /// Why it cannot be compiled, if it is a stored one that therefore matches no text.
    pub(super) unreadable: Option<Box<Error>>,
}

/// What must be marked in a text, so that an automaton can tell what the pattern asks.
#[derive(Clone, Copy, Debug, Default)]
struct Marks {
    line_ends: LineEnds,
    words: bool,
}

impl Marks {
    /// Matches one character of `set`.
    fn one_of(self, set: ClassUnicode) -> Hir {
        if self.words { words::marked_one_of(set) } else { line_ends::one_of(set) }
    }
}

impl Pattern {
    /// From a BSON regular expression or a string, and the `$options` beside it.
    pub(super) fn parse(source: Value, options: Option<Value>, origin: Origin) -> Result<Self> {
        let (pattern, own_flags) = source_and_flags(source).ok_or_else(|| {
            wrong_type(Code::BAD_VALUE, "$regex", "a string or a regular expression", Some(source))
        })?;
        let flags = match options.map(|options| options.as_str()) {
            None | Some(Some("")) => own_flags,
            Some(Some(flags)) if own_flags.is_empty() => flags,
            Some(Some(_)) => {
                return Err(Error::refused(Code(51075), "both $regex and $options have flags"));
            }
            Some(None) => return Err(wrong_type(Code::BAD_VALUE, "$options", "a string", options)),
        };
        if pattern.contains('\0') || flags.contains('\0') {
            return Err(bad_value("a regular expression cannot hold a zero byte: write \\x00"));
        }
        let stored: Box<[u8]> = format!("{pattern}\0{flags}\0").into_bytes().into();
        let compile = |tree: &Hir, marks: Marks| {
            let (regex, stored) = (build(pattern, tree)?, stored.clone());
            let prefixes = if marks.words { None } else { prefixes::of(tree) };
            Ok(Self { stored, regex, marks, prefixes, unreadable: None })
        };
        let parsed = check_source(pattern, flags)
            .and_then(|()| parse::parse(pattern, flags, origin, parse::Purpose::Test));
        match parsed.and_then(|(tree, marks, _)| compile(&tree, marks)) {
            // No document expires by a filter that cannot be understood.
            Err(refusal) if origin == Origin::Catalog => {
                let unreadable = Some(Box::new(refusal));
                Ok(Self { unreadable, ..compile(&Hir::fail(), Marks::default())? })
            }
            compiled => compiled,
        }
    }

    pub(super) fn accepts(&self, value: Value) -> bool {
        match value.as_text() {
            Some(text) => self.is_match(text),
            None => {
                value.kind() == ElementType::RegularExpression && *self.stored == *value.payload()
            }
        }
    }

    pub(super) fn is_match(&self, text: &[u8]) -> bool {
        let is_match = |text: &[u8]| self.regex.is_match(&*self.marks.line_ends.mark(text));
        if self.marks.words { is_match(words::mark(text).as_bytes()) } else { is_match(text) }
    }

    /// Every text that it matches begins with one of these. `None` if it may begin anyhow.
    pub(crate) fn prefixes(&self) -> Option<&[Vec<u8>]> {
        self.prefixes.as_deref()
    }

    /// The stored regular expression that it also matches.
    pub(crate) fn as_value(&self) -> Value<'_> {
        Value::new(ElementType::RegularExpression, &self.stored)
    }

    /// The pattern and its flags.
    pub(super) fn source(&self) -> &[u8] {
        &self.stored
    }
}

fn source_and_flags(value: Value<'_>) -> Option<(&str, &str)> {
    if value.kind() != ElementType::RegularExpression {
        return Some((value.as_str()?, ""));
    }
    str::from_utf8(value.payload()).ok()?.strip_suffix('\0')?.split_once('\0')
}

/// Checks the length and the flags, and counts the work of compiling.
fn check_source(pattern: &str, flags: &str) -> Result<()> {
    if pattern.len() > MAX_PATTERN_BYTES {
        let message = format!("a regular expression may be at most {MAX_PATTERN_BYTES} bytes");
        return Err(Error::refused(INVALID_PATTERN, message));
    }
    if let Some(flag) = flags.chars().find(|flag| !"imsux".contains(*flag)) {
        let message = format!("{flag:?} is no regular expression flag: use i, m, s, u or x");
        return Err(Error::refused(Code(51108), message));
    }
    work::record_pattern();
    Ok(())
}

fn build(pattern: &str, tree: &Hir) -> Result<Regex> {
    let config = Regex::config().utf8_empty(false).line_terminator(line_ends::FINAL_NEWLINE);
    let attempt = |config| Regex::builder().configure(config).build_from_hir(tree).ok();
    // The fastest engine also needs the pattern reversed, which for `\p{L}{1,255}` is too large.
    attempt(config.clone()).or_else(|| attempt(config.hybrid(false).dfa(false))).ok_or_else(|| {
        let message = format!(
            "the regular expression {pattern:?} is too large to run in linear time: lower the \
             counts in its braces"
        );
        Error::refused(INVALID_PATTERN, message)
    })
}

fn unsupported(feature: &str) -> Error {
    Error::unsupported(format!("{feature} in regular expressions"))
}
