//! The parts of a pattern whose meaning depends on what follows a line's end.
//!
//! In PCRE2 `$` also holds before a newline that ends the text, a multi-line `^` does not hold
//! after that newline, and `\R` never splits `\r\n`. An automaton looks only one byte ahead. So in
//! the text these characters are replaced with bytes that UTF-8 never has, which tell it the rest.

use super::sets::holds;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, ClassUnicode, Hir, Look};
use std::borrow::Cow;

/// The automaton's line terminator, so `Look::EndLF` holds before it and at the end.
pub(super) const FINAL_NEWLINE: u8 = 0xFF;
const LONE_RETURN: u8 = 0xFE;
const RETURN_BEFORE_NEWLINE: u8 = 0xFD;

/// Which characters a pattern needs replaced.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LineEnds {
    final_newline: bool,
    /// With every `\r` replaced, the automaton's CRLF assertions react to `\n` alone.
    returns: bool,
}

impl LineEnds {
    /// `\Z`, and `$` without the flag `m`.
    pub fn end_of_text(&mut self) -> Hir {
        self.final_newline = true;
        Hir::look(Look::EndLF)
    }

    /// `^` with the flag `m`.
    pub fn start_of_line(&mut self) -> Hir {
        (self.final_newline, self.returns) = (true, true);
        Hir::look(Look::StartCRLF)
    }

    /// `$` with the flag `m`.
    pub fn end_of_line(&mut self) -> Hir {
        self.returns = true;
        Hir::alternation(vec![Hir::look(Look::EndCRLF), self.end_of_text()])
    }

    /// `\R`, where `others` are the line breaks of one character besides `\r`.
    pub fn line_break(&mut self, others: ClassUnicode) -> Hir {
        self.returns = true;
        let pair = vec![any_byte(&[RETURN_BEFORE_NEWLINE]), any_byte(&[b'\n', FINAL_NEWLINE])];
        Hir::alternation(vec![Hir::concat(pair), any_byte(&[LONE_RETURN]), one_of(others)])
    }

    /// The text as the automaton must see it. Most texts need no copy.
    pub fn mark(self, text: &[u8]) -> Cow<'_, [u8]> {
        let mut marked = Cow::Borrowed(text);
        if self.returns && text.contains(&b'\r') {
            for (at, byte) in marked.to_mut().iter_mut().enumerate() {
                if *byte == b'\r' {
                    let is_paired = text.get(at + 1) == Some(&b'\n');
                    *byte = if is_paired { RETURN_BEFORE_NEWLINE } else { LONE_RETURN };
                }
            }
        }
        if self.final_newline && text.ends_with(b"\n") {
            marked.to_mut()[text.len() - 1] = FINAL_NEWLINE;
        }
        marked
    }
}

/// Matches one character of `set`, whether or not it was replaced.
pub(super) fn one_of(set: ClassUnicode) -> Hir {
    let marks = [('\n', FINAL_NEWLINE), ('\r', LONE_RETURN), ('\r', RETURN_BEFORE_NEWLINE)];
    let marks: Vec<_> =
        marks.into_iter().filter_map(|(of, mark)| holds(&set, of).then_some(mark)).collect();
    let plain = Hir::class(Class::Unicode(set));
    if marks.is_empty() { plain } else { Hir::alternation(vec![plain, any_byte(&marks)]) }
}

fn any_byte(bytes: &[u8]) -> Hir {
    let ranges = bytes.iter().map(|&byte| ClassBytesRange::new(byte, byte));
    Hir::class(Class::Bytes(ClassBytes::new(ranges)))
}
