//! What follows an opening parenthesis, and the flags that it may set.

use super::scanner::Scanner;
use super::unsupported;
use crate::Result;
use regex_syntax::hir::ClassUnicode;

const MAX_NAME_BYTES: usize = 32;

/// What may follow `(?` in PCRE2 and needs its backtracking.
const UNSUPPORTED: [(&[&str], &str); 6] = [
    (&["=", "!", "*", "<=", "<!", "<*"], "lookaround"),
    (&["P="], "backreferences"),
    (&[">"], "atomic groups"),
    (&["("], "conditions"),
    (&["R", "&", "P>"], "recursion"),
    (&["C"], "callouts"),
];

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub ignore_case: bool,
    pub multi_line: bool,
    pub dot_takes_newline: bool,
    pub extended: bool,
    pub extended_in_classes: bool,
    pub only_names_capture: bool,
    pub names_may_repeat: bool,
    pub lazy: bool,
}

pub(super) enum Opening<'a> {
    /// `(`, or with a name `(?<name>` and its other spellings.
    Capturing(Option<&'a str>),
    /// `(?:` or `(?i:`.
    Plain(Flags),
    /// `(?|`, whose branches number their groups alike.
    SharedNumbers,
    /// `(?i)`, which is no group. Its flags hold to the end of the group around it.
    Setting(Flags),
}

impl Flags {
    /// From a query's `$options`. `u` asks for UTF-8, which is always on.
    pub fn of(options: &str) -> Self {
        Self {
            ignore_case: options.contains('i'),
            multi_line: options.contains('m'),
            dot_takes_newline: options.contains('s'),
            extended: options.contains('x'),
            ..Self::default()
        }
    }

    pub fn with_other_cases(self, mut set: ClassUnicode) -> ClassUnicode {
        if self.ignore_case {
            set.case_fold_simple();
        }
        set
    }
}

/// Reads from after a `(` to where the group's contents begin.
pub(super) fn open<'a>(scanner: &mut Scanner<'a>, flags: Flags) -> Result<Opening<'a>> {
    if scanner.rest.starts_with('*') && !scanner.rest.starts_with("*)") {
        scanner.next();
        let verb = scanner.take_while(32, |next| next.is_ascii_alphabetic() || next == '_');
        return Err(match verb {
            "" if !scanner.take(":") => scanner.invalid("a quantifier has nothing to repeat"),
            _ => unsupported(&format!("the verb (*{verb})")),
        });
    }
    if !scanner.take("?") {
        return Ok(match flags.only_names_capture {
            true => Opening::Plain(flags),
            false => Opening::Capturing(None),
        });
    }
    let begins = |starts: &[&str]| starts.iter().any(|start| scanner.rest.starts_with(start));
    if let Some((_, feature)) = UNSUPPORTED.iter().find(|(starts, _)| begins(starts)) {
        return Err(unsupported(feature));
    }
    let unsigned = scanner.rest.strip_prefix(['+', '-']).unwrap_or(scanner.rest);
    if unsigned.starts_with(|next: char| next.is_ascii_digit()) {
        return Err(unsupported("recursion"));
    }
    if scanner.take("|") {
        return Ok(Opening::SharedNumbers);
    }
    let quotes = [("<", ">"), ("P<", ">"), ("'", "'")];
    match quotes.into_iter().find(|(start, _)| scanner.take(start)) {
        Some((_, end)) => name(scanner, end).map(|name| Opening::Capturing(Some(name))),
        None => set_flags(scanner, flags),
    }
}

fn name<'a>(scanner: &mut Scanner<'a>, end: &str) -> Result<&'a str> {
    let usage = format!(
        "a group's name has up to {MAX_NAME_BYTES} letters, digits and underscores, begins with \
         no digit, and ends in {end}"
    );
    let name = scanner.take_through(end).ok_or_else(|| scanner.invalid(&usage))?;
    let is_name = (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.starts_with(char::is_numeric)
        && name.chars().all(|next| next.is_alphanumeric() || next == '_');
    if !is_name {
        scanner.refuse_request(&usage)?;
    }
    Ok(name)
}

fn set_flags<'a>(scanner: &mut Scanner<'a>, mut flags: Flags) -> Result<Opening<'a>> {
    const USAGE: &str = "(? needs a kind of group, or flags among i, m, n, s, x, J and U";
    let resets = scanner.take("^");
    if resets {
        let Flags { names_may_repeat, lazy, .. } = flags;
        flags = Flags { names_may_repeat, lazy, ..Flags::default() };
    }
    let (mut is_on, mut is_doubly_extended) = (true, false);
    loop {
        match scanner.next() {
            Some(')') => return Ok(Opening::Setting(flags)),
            Some(':') => return Ok(Opening::Plain(flags)),
            Some('-') if is_on && !resets => is_on = false,
            Some('i') => flags.ignore_case = is_on,
            Some('m') => flags.multi_line = is_on,
            Some('n') => flags.only_names_capture = is_on,
            Some('s') => flags.dot_takes_newline = is_on,
            Some('x') => {
                is_doubly_extended |= scanner.take("x");
                (flags.extended, flags.extended_in_classes) = (is_on, is_on && is_doubly_extended);
            }
            Some('J') => flags.names_may_repeat = is_on,
            Some('U') => flags.lazy = is_on,
            Some('u') => scanner.refuse_request(USAGE)?,
            _ => return Err(scanner.invalid(USAGE)),
        }
    }
}
