//! A class in brackets, such as `[^a-z\d[:punct:]]`.

use super::escape::{self, Escape};
use super::group::Flags;
use super::scanner::Scanner;
use super::sets::{self, Repertoire};
use crate::Result;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

const SET_IN_RANGE: &str = r"a range needs a character at each end: write \- for a hyphen";

enum Member {
    Character(char),
    /// One that is neither escaped nor quoted, and so may make a range.
    Hyphen,
    Set(ClassUnicode, Kind),
}

/// What a named set means for the characters from U+0100 on, which [`add_named`] decides.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It lists its own.
    Listed,
    /// So does a Unicode property.
    Property,
    /// A POSIX class of ASCII characters has none.
    Posix,
    /// The opposite of an ASCII set, such as `\W` or `[:^alpha:]`, has all.
    Opposite,
}

/// Reads a class from after its `[`.
pub(super) fn read(
    scanner: &mut Scanner,
    flags: Flags,
    repertoire: Repertoire,
) -> Result<ClassUnicode> {
    if posix_name(&mut { *scanner }).is_some() {
        scanner.refuse_request("a POSIX class stands inside brackets, as in [[:alpha:]]")?;
    }
    skip_nothing(scanner, flags);
    let is_negated = scanner.take("^");
    let members = members(scanner, flags, repertoire)?;
    let (mut ranges, mut named) = (Vec::new(), Vec::new());
    let mut rest = &members[..];
    while let [first, after @ ..] = rest {
        rest = after;
        let start = match first {
            Member::Character(start) => *start,
            Member::Hyphen => '-',
            Member::Set(set, kind) => {
                named.push((set, *kind));
                continue;
            }
        };
        let end = match rest {
            [Member::Hyphen, Member::Character(end), ..] => Some(*end),
            [Member::Hyphen, Member::Hyphen, ..] => Some('-'),
            [Member::Hyphen, Member::Set(..), ..] => return Err(scanner.invalid(SET_IN_RANGE)),
            _ => None,
        };
        if end.is_some_and(|end| end < start) {
            return Err(scanner.invalid("a range in a class is out of order"));
        }
        rest = &rest[if end.is_some() { 2 } else { 0 }..];
        ranges.push(ClassUnicodeRange::new(start, end.unwrap_or(start)));
    }
    let mut set = flags.with_other_cases(ClassUnicode::new(ranges));
    add_named(&mut set, &named, is_negated);
    Ok(sets::negated_if(is_negated, set))
}

/// MongoDB's PCRE2 keeps one switch for all characters from U+0100 on. An opposite turns it on, a
/// later POSIX class turns it off, and a negated class with a property ignores it. That is odd, but
/// a filter must select the same documents here as there.
fn add_named(set: &mut ClassUnicode, named: &[(&ClassUnicode, Kind)], is_negated: bool) {
    let kinds = || named.iter().map(|(_, kind)| *kind);
    let is_on = kinds().rfind(|kind| matches!(kind, Kind::Posix | Kind::Opposite))
        == Some(Kind::Opposite)
        && !(is_negated && kinds().any(|kind| kind == Kind::Property));
    for &(members, kind) in named {
        let mut members = members.clone();
        if kind == Kind::Opposite && !is_on {
            members.intersect(&sets::range('\0', '\u{ff}'));
        }
        set.union(&members);
    }
}

/// Reads through the closing bracket, which cannot be the first member.
fn members(scanner: &mut Scanner, flags: Flags, repertoire: Repertoire) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    loop {
        skip_nothing(scanner, flags);
        let member = match scanner.next().ok_or_else(|| scanner.invalid("a [ is never closed"))? {
            ']' if !members.is_empty() => return Ok(members),
            '\\' if scanner.take("Q") => {
                members.extend(scanner.take_through_or_all(r"\E").chars().map(Member::Character));
                continue;
            }
            '\\' => escaped(scanner, repertoire)?,
            '[' => posix(scanner, flags, repertoire)?.unwrap_or(Member::Character('[')),
            '-' => Member::Hyphen,
            plain => Member::Character(plain),
        };
        let begins_range = scanner.rest.starts_with('-') && !scanner.rest.starts_with("-]");
        let is_set = matches!(member, Member::Set(..));
        members.push(member);
        if is_set && begins_range {
            scanner.refuse_request(SET_IN_RANGE)?;
            members.extend(scanner.next().map(Member::Character));
        }
    }
}

/// Passes over what stands for nothing in a class.
fn skip_nothing(scanner: &mut Scanner, flags: Flags) {
    let blanks: &[_] = if flags.extended_in_classes { &[" ", "\t"] } else { &[] };
    while [r"\E", r"\Q\E"].iter().chain(blanks).any(|nothing| scanner.take(nothing)) {}
}

fn escaped(scanner: &mut Scanner, repertoire: Repertoire) -> Result<Member> {
    let kind = match scanner.rest.chars().next() {
        Some('D' | 'S' | 'W') if repertoire == Repertoire::Ascii => Kind::Opposite,
        Some('p' | 'P') => Kind::Property,
        _ => Kind::Listed,
    };
    Ok(match escape::read(scanner, repertoire, None)? {
        Escape::Character(character) => Member::Character(character),
        Escape::Set(set) => Member::Set(set, kind),
        Escape::Letter('b') => Member::Character('\x08'),
        Escape::Letter('g') => Member::Character('g'),
        Escape::Letter(letter) => {
            return Err(scanner.invalid(&format!(r"\{letter} means nothing in a class")));
        }
    })
}

/// After a `[` inside a class: the POSIX class that it begins, if it begins one.
fn posix(scanner: &mut Scanner, flags: Flags, repertoire: Repertoire) -> Result<Option<Member>> {
    let mut ahead = *scanner;
    let Some((delimiter, name)) = posix_name(&mut ahead) else { return Ok(None) };
    if delimiter != ':' {
        return scanner.refuse_request("there are no POSIX collating elements").map(|()| None);
    }
    *scanner = ahead;
    let (is_negated, name) = name.strip_prefix('^').map_or((false, name), |name| (true, name));
    let is_either_case = flags.ignore_case && repertoire == Repertoire::Ascii;
    let name = if is_either_case && matches!(name, "lower" | "upper") { "alpha" } else { name };
    let set = sets::posix(name, repertoire);
    let set = set.ok_or_else(|| scanner.invalid(&format!("there is no POSIX class {name:?}")))?;
    let kind = match repertoire {
        Repertoire::Unicode => Kind::Listed,
        Repertoire::Ascii if is_negated => Kind::Opposite,
        Repertoire::Ascii => Kind::Posix,
    };
    Ok(Some(Member::Set(sets::negated_if(is_negated, set), kind)))
}

/// After a `[`: the delimiter and the name in `:name:]`, `.name.]` or `=name=]`.
fn posix_name<'a>(scanner: &mut Scanner<'a>) -> Option<(char, &'a str)> {
    let delimiter = scanner.next().filter(|next| ":.=".contains(*next))?;
    let start = scanner.rest;
    loop {
        let name = &start[..start.len() - scanner.rest.len()];
        match scanner.next()? {
            '\\' => _ = scanner.take("]") || scanner.take("\\"),
            '[' if scanner.rest.starts_with(delimiter) => return None,
            ']' => return None,
            next if next == delimiter && scanner.take("]") => return Some((delimiter, name)),
            _ => {}
        }
    }
}
