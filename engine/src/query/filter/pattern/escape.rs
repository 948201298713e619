//! What follows a backslash.

use super::scanner::Scanner;
use super::sets::{self, Repertoire};
use super::unsupported;
use crate::Result;
use regex_syntax::hir::ClassUnicode;

pub(super) enum Escape {
    Character(char),
    /// Ignoring case does not widen it.
    Set(ClassUnicode),
    /// A letter whose meaning, if it has one, depends on whether it stands in a class.
    Letter(char),
}

/// Reads an escape other than `\Q` and `\E`. Outside a class, `groups` says how many groups have
/// been opened, which tells a backreference from an octal number.
pub(super) fn read(
    scanner: &mut Scanner,
    repertoire: Repertoire,
    groups: Option<u32>,
) -> Result<Escape> {
    if scanner.rest.starts_with(|next: char| next.is_ascii_digit()) {
        return numbered(scanner, groups).map(Escape::Character);
    }
    let escaped = scanner.next().ok_or_else(|| scanner.invalid("it ends in a backslash"))?;
    Ok(Escape::Character(match escaped {
        'a' => '\x07',
        'e' => '\x1b',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'c' => control(scanner)?,
        'o' if scanner.take("{") => in_braces(scanner, 8)?,
        'x' if scanner.take("{") => in_braces(scanner, 16)?,
        'N' if scanner.take("{U+") => in_braces(scanner, 16)?,
        'x' => bare(scanner, 2, 16)?,
        'u' | 'U' => {
            scanner.refuse_request(&format!(r"there is no \{escaped}: write \x{{20ac}}"))?;
            bare(scanner, if escaped == 'u' { 4 } else { 8 }, 16)?
        }
        'p' | 'P' => {
            return Ok(Escape::Set(sets::negated_if(escaped == 'P', sets::property(scanner)?)));
        }
        'a'..='z' | 'A'..='Z' => {
            let set = sets::of_letter(escaped, repertoire);
            return Ok(set.map_or(Escape::Letter(escaped), Escape::Set));
        }
        itself => itself,
    }))
}

fn numbered(scanner: &mut Scanner, groups: Option<u32>) -> Result<char> {
    let digits = { *scanner }.take_while(usize::MAX, |next| next.is_ascii_digit());
    let is_octal = !digits.starts_with(['8', '9']);
    if let Some(groups) = groups.filter(|_| !digits.starts_with('0')) {
        let number = digits.parse().unwrap_or(u32::MAX);
        if number < 10 || number <= groups || !is_octal {
            return Err(unsupported("backreferences"));
        }
    }
    if is_octal { bare(scanner, 3, 8) } else { Ok(scanner.next().unwrap_or_default()) }
}

fn control(scanner: &mut Scanner) -> Result<char> {
    match scanner.next() {
        Some(key @ ' '..='~') => Ok(char::from(key.to_ascii_uppercase() as u8 ^ 0x40)),
        _ => Err(scanner.invalid(r"\c needs a printable ASCII character")),
    }
}

/// A code of up to `most` digits. None at all stand for zero.
fn bare(scanner: &mut Scanner, most: usize, radix: u32) -> Result<char> {
    match scanner.take_while(most, |next| next.is_digit(radix)) {
        "" => Ok('\0'),
        digits => character(scanner, digits, radix),
    }
}

fn in_braces(scanner: &mut Scanner, radix: u32) -> Result<char> {
    let digits = scanner.take_while(usize::MAX, |next| next.is_digit(radix));
    if digits.is_empty() || !scanner.take("}") {
        return Err(scanner.invalid("a character's code needs digits, and then }"));
    }
    character(scanner, digits, radix)
}

fn character(scanner: &Scanner, digits: &str, radix: u32) -> Result<char> {
    let character = u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
    character.ok_or_else(|| scanner.invalid(&format!("no character has the code {digits}")))
}
