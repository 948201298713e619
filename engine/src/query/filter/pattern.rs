//! Regular expressions. MongoDB's are PCRE; these are rewritten for the `regex` crate, which
//! matches in linear time and so has no lookaround, backreferences or atomic groups.

use crate::query::limits::MAX_PATTERN_BYTES;
use crate::query::value::{bad_value, wrong_type};
use crate::query::work;
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use ebbdb_index::Value;
use regex::bytes::{Regex, RegexBuilder};

const INVALID_PATTERN: Code = Code(51091);

/// What `(?` can begin in PCRE that needs backtracking.
const UNSUPPORTED_GROUPS: [(&[&str], &str); 4] = [
    (&["=", "!", "<=", "<!"], "lookaround"),
    (&["P="], "backreferences"),
    (&[">"], "atomic groups"),
    (&["(", "|", "R", "&", "P>", "0", "1", "2", "3"], "conditions and recursion"),
];

/// A compiled regular expression.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// The expression as a BSON payload, since it also matches a stored copy of itself.
    stored: Box<[u8]>,
    regex: Regex,
}

impl Pattern {
    /// From a BSON regular expression or a string, and the `$options` beside it.
    pub(super) fn parse(source: Value, options: Option<Value>) -> Result<Self> {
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
        let stored = format!("{pattern}\0{flags}\0").into_bytes().into();
        Ok(Self { stored, regex: compile(pattern, flags)? })
    }

    pub(super) fn accepts(&self, value: Value) -> bool {
        match value.as_text() {
            Some(text) => self.regex.is_match(text),
            None => {
                value.kind() == ElementType::RegularExpression && *self.stored == *value.payload()
            }
        }
    }
}

fn source_and_flags(value: Value<'_>) -> Option<(&str, &str)> {
    if value.kind() != ElementType::RegularExpression {
        return Some((value.as_str()?, ""));
    }
    str::from_utf8(value.payload()).ok()?.strip_suffix('\0')?.split_once('\0')
}

fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        let message = format!("a regular expression may be at most {MAX_PATTERN_BYTES} bytes");
        return Err(Error::refused(INVALID_PATTERN, message));
    }
    if let Some(flag) = flags.chars().find(|flag| !"imsux".contains(*flag)) {
        let message = format!("{flag:?} is no regular expression flag: use i, m, s, u or x");
        return Err(Error::refused(Code(51108), message));
    }
    work::record_pattern();
    let (extended, multi_line) = (flags.contains('x'), flags.contains('m'));
    RegexBuilder::new(
        &Rewriter { rest: pattern, out: String::new(), extended, multi_line }.rewrite()?,
    )
    .case_insensitive(flags.contains('i'))
    .multi_line(multi_line)
    .dot_matches_new_line(flags.contains('s'))
    .ignore_whitespace(extended)
    .build()
    .map_err(|error| {
        // The lines before the last quote the rewritten pattern, which the user never saw.
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::refused(INVALID_PATTERN, format!("invalid regular expression {pattern:?}: {cause}"))
    })
}

fn unsupported(feature: &str) -> Error {
    Error::unsupported(format!("{feature} in regular expressions"))
}

/// Rewrites the PCRE syntax that the `regex` crate refuses or reads differently.
struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    extended: bool,
    multi_line: bool,
}

impl<'a> Rewriter<'a> {
    fn rewrite(mut self) -> Result<String> {
        while let Some(next) = self.next() {
            match next {
                '\\' => self.escape(false)?,
                '[' => self.class()?,
                // PCRE's `$` also matches before a final newline. Taking the newline gives the
                // same answer, unless the pattern goes on to match it again.
                '$' if !self.multi_line => self.out.push_str(r"(?:$|\n\z)"),
                '#' if self.extended => _ = self.take_until("\n"),
                '(' if self.take("?#") => _ = self.take_until(")"),
                '(' => self.group()?,
                '{' => self.brace()?,
                '*' | '+' | '?' => self.quantifier(next)?,
                _ => self.out.push(next),
            }
        }
        Ok(self.out)
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes through `end`, or everything, and gives what came before it.
    fn take_until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn literal(&mut self, character: char) {
        self.out.push_str(&format!(r"\x{{{:x}}}", u32::from(character)));
    }

    fn group(&mut self) -> Result<()> {
        self.out.push('(');
        if !self.take("?") {
            return Ok(());
        }
        self.out.push('?');
        let begins = |starts: &[&str]| starts.iter().any(|start| self.rest.starts_with(start));
        match UNSUPPORTED_GROUPS.iter().find(|(starts, _)| begins(starts)) {
            Some((_, feature)) => Err(unsupported(feature)),
            None => Ok(()),
        }
    }

    fn quantifier(&mut self, last: char) -> Result<()> {
        self.out.push(last);
        if self.take("+") { Err(unsupported("possessive quantifiers")) } else { Ok(()) }
    }

    /// A brace that begins no count is an ordinary character.
    fn brace(&mut self) -> Result<()> {
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        if !after.starts_with('}') || !self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            self.literal('{');
            return Ok(());
        }
        let count = self.take_until("}");
        self.out.extend(["{", count]);
        self.quantifier('}')
    }

    fn escape(&mut self, in_class: bool) -> Result<()> {
        let Some(escaped) = self.next() else {
            self.out.push('\\');
            return Ok(());
        };
        match escaped {
            // These classes and boundaries are ASCII in PCRE, and Unicode in the crate.
            'd' => self.out.push_str("[[:digit:]]"),
            'D' => self.out.push_str("[[:^digit:]]"),
            's' => self.out.push_str("[[:space:]]"),
            'S' => self.out.push_str("[[:^space:]]"),
            'w' => self.out.push_str("[[:word:]]"),
            'W' => self.out.push_str("[[:^word:]]"),
            'b' if in_class => self.literal('\x08'),
            'b' | 'B' => self.out.push_str(&format!(r"(?-u:\{escaped})")),
            'h' => self.out.push_str(r"[\t\p{Zs}]"),
            'v' => self.out.push_str(r"[\n-\r\x85\p{Zl}\p{Zp}]"),
            'Z' => self.out.push_str(r"(?:\n?\z)"),
            'e' => self.literal('\x1b'),
            'Q' => self.take_until(r"\E").chars().for_each(|quoted| self.literal(quoted)),
            'E' => {}
            'p' | 'P' | 'x' if self.take("{") => {
                let name = self.take_until("}");
                self.out.push_str(&format!(r"\{escaped}{{{name}}}"));
            }
            '1'..='9' | 'g' | 'k' => return Err(unsupported("backreferences")),
            '0' | 'c' | 'o' | 'C' | 'G' | 'H' | 'K' | 'N' | 'R' | 'V' | 'X' => {
                return Err(unsupported(&format!(r"\{escaped}")));
            }
            _ if escaped.is_ascii_alphabetic() => self.out.extend(['\\', escaped]),
            _ => self.literal(escaped),
        }
        Ok(())
    }

    /// The crate gives `[`, `&&`, `~~` and `--` a meaning in a class, and may skip spaces there.
    fn class(&mut self) -> Result<()> {
        self.out.push('[');
        if self.take("^") {
            self.out.push('^');
        }
        let mut can_begin_range = false;
        let mut is_first = true;
        while let Some(next) = self.next() {
            let ends_range = self.out.ends_with('-');
            match next {
                ']' if !is_first => {
                    self.out.push(']');
                    break;
                }
                '\\' => self.escape(true)?,
                '[' if self.rest.starts_with(':') && self.rest.contains(":]") => {
                    let name = self.take_until(":]");
                    self.out.extend(["[", name, ":]"]);
                }
                '-' if can_begin_range && !self.rest.starts_with(']') => self.out.push('-'),
                _ => self.literal(next),
            }
            can_begin_range = !ends_range && !self.out.ends_with(['-', ']']);
            is_first = false;
        }
        Ok(())
    }
}
