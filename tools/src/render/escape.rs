//! The characters that are never printed as they are.

use std::borrow::Cow;

/// Whether a terminal acts on the character, or it hides or reorders the text around it. The
/// replacement character is among them because scripts may hold it only as an escape.
pub(super) fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}'
            | '\u{FEFF}' | '\u{FFFD}')
}

/// Appends a character, or an escape for it that both JSON and JavaScript read.
fn push_safely(out: &mut String, character: char) {
    match character {
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        _ if is_unsafe(character) => out.push_str(&format!("\\u{:04x}", u32::from(character))),
        _ => out.push(character),
    }
}

/// The text on one line, with its unsafe characters escaped.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    text.chars().for_each(|character| push_safely(&mut out, character));
    out.into()
}

pub(super) fn push_quoted(out: &mut String, text: &str, quote: char) {
    out.push(quote);
    for character in text.chars() {
        if character == quote || character == '\\' {
            out.push('\\');
        }
        push_safely(out, character);
    }
    out.push(quote);
}
