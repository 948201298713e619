//! Strings and regular expressions, with JavaScript's escapes.

use super::scanner::{Scanner, is_line_end};
use crate::{Error, Result};
use bson::{Bson, Regex};

/// Reads a string. The scanner stands at its opening quote.
pub(crate) fn string(scanner: &mut Scanner) -> Result<String> {
    let start = scanner.position();
    let quote = scanner.take();
    let mut text = String::new();
    loop {
        text.push_str(scanner.take_plain());
        let at = scanner.position();
        match scanner.take_if(|next| !is_line_end(next)) {
            None => {
                let message = "this string is not closed on its line: write \\n for a line break";
                return Err(Error::invalid(message).at(start));
            }
            next if next == quote => return Ok(text),
            Some('\\') => text.extend(escape(scanner).map_err(|error| error.at(at))?),
            Some(next) => text.push(next),
        }
    }
}

/// What follows a backslash. An escaped line end stands for nothing.
fn escape(scanner: &mut Scanner) -> Result<Option<char>> {
    Ok(match scanner.take() {
        None | Some('\n') => None,
        Some('\r') => {
            scanner.eat('\n');
            None
        }
        Some('b') => Some('\u{8}'),
        Some('f') => Some('\u{C}'),
        Some('n') => Some('\n'),
        Some('r') => Some('\r'),
        Some('t') => Some('\t'),
        Some('v') => Some('\u{B}'),
        Some('x') => char::from_u32(hex_digits(scanner, 2)?),
        Some('u') => Some(unicode_escape(scanner)?),
        Some('0') if !scanner.peek().is_some_and(|next| next.is_ascii_digit()) => Some('\0'),
        Some('0'..='9') => {
            return Err(Error::invalid(
                "octal escapes are not read: write \\xHH, or \\\\ for a backslash",
            ));
        }
        // JavaScript drops the backslash, which would quietly change `C:\data`.
        Some(letter) if scanner.is_data && letter.is_alphabetic() => {
            return Err(Error::invalid(format!(
                "`\\{letter}` is no escape: write \\\\ for a backslash"
            )));
        }
        itself => itself,
    })
}

fn unicode_escape(scanner: &mut Scanner) -> Result<char> {
    let character = if scanner.eat('{') {
        let digits = scanner.take_while(|next| next.is_ascii_hexdigit());
        u32::from_str_radix(&digits, 16).ok().filter(|_| scanner.eat('}')).and_then(char::from_u32)
    } else {
        let first = hex_digits(scanner, 4)?;
        if (0xD800..0xDC00).contains(&first) && scanner.eat('\\') && scanner.eat('u') {
            let pair = [first as u16, hex_digits(scanner, 4)? as u16];
            char::decode_utf16(pair).next().and_then(Result::ok)
        } else {
            char::from_u32(first)
        }
    };
    character.ok_or_else(|| Error::invalid("this \\u escape is not a whole Unicode character"))
}

fn hex_digits(scanner: &mut Scanner, count: usize) -> Result<u32> {
    (0..count).try_fold(0, |value, _| {
        let digit = scanner.take().and_then(|next| next.to_digit(16));
        digit.map(|digit| value * 16 + digit).ok_or_else(|| {
            Error::invalid(format!(
                "this escape needs {count} hexadecimal digits: write \\\\ for a backslash"
            ))
        })
    })
}

/// Reads `/pattern/flags`. The scanner stands at the first slash.
pub(crate) fn regex_literal(scanner: &mut Scanner) -> Result<Bson> {
    scanner.take();
    let mut pattern = String::new();
    let (mut in_class, mut escaped) = (false, false);
    loop {
        let next = scanner
            .take_if(|next| !is_line_end(next))
            .ok_or_else(|| Error::invalid("this regular expression is not closed with `/`"))?;
        match next {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '[' => in_class = true,
            ']' => in_class = false,
            '/' if !in_class => return regex(pattern, &scanner.take_while(char::is_alphanumeric)),
            _ => {}
        }
        pattern.push(next);
    }
}

/// BSON keeps the flags sorted. JavaScript's `g` does not change what matches, and has no place.
pub(super) fn regex(pattern: String, flags: &str) -> Result<Bson> {
    if let Some(flag) = flags.chars().find(|&flag| !"gilmsux".contains(flag)) {
        return Err(Error::invalid(format!(
            "`{flag}` is not a flag of regular expressions: the flags are i, m, s, u and x"
        )));
    }
    let options: String = "ilmsux".chars().filter(|&flag| flags.contains(flag)).collect();
    Ok(Regex { pattern: pattern.try_into()?, options: options.try_into()? }.into())
}
