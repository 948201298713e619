//! Characters with their line and column, white space and comments.
//!
//! A source that fails looks like the end of the text, which keeps `peek` simple. Whoever acts on
//! that end must ask [`Scanner::check`] first.

use crate::text::{Need, Source};
use crate::{Error, Position, Result};

/// Room for the largest document, even with every other character escaped. In a data file all may
/// be, and there is twice this room.
const MAX_TEXT_BYTES: usize = 64 << 20;

pub(crate) struct Scanner<'a> {
    source: Box<dyn Source + 'a>,
    /// Whether the text is a data file, and not statements.
    pub(super) is_data: bool,
    text: String,
    offset: usize,
    position: Position,
    after_carriage_return: bool,
    need: Need,
    /// Since the statement or value began.
    bytes_taken: usize,
    failure: Option<Error>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(source: impl Source + 'a) -> Self {
        Self {
            source: Box::new(source),
            is_data: false,
            text: String::new(),
            offset: 0,
            position: Position { line: 1, column: 1 },
            after_carriage_return: false,
            need: Need::Rest,
            bytes_taken: 0,
            failure: None,
        }
    }

    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// Fails if the text only seems to have ended.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn restart_size_limit(&mut self) {
        self.bytes_taken = 0;
    }

    /// What the limits apply to, for messages.
    pub(super) fn unit(&self) -> &'static str {
        if self.is_data { "document" } else { "statement" }
    }

    fn refill(&mut self) -> bool {
        if self.failure.is_some() {
            return false;
        }
        let limit = if self.is_data { 2 * MAX_TEXT_BYTES } else { MAX_TEXT_BYTES };
        let piece = if self.need == Need::Rest && self.bytes_taken > limit {
            let (unit, limit) = (self.unit(), limit >> 20);
            Err(Error::invalid(format!("the {unit} is longer than {limit} MiB: split it")))
        } else {
            self.source.read(self.need)
        };
        match piece {
            Ok(Some(piece)) => {
                self.text.drain(..self.offset);
                self.text.push_str(&piece);
                self.offset = 0;
                return true;
            }
            Ok(None) => {}
            Err(error) => self.failure = Some(error.at(self.position)),
        }
        false
    }

    pub(crate) fn peek(&mut self) -> Option<char> {
        match self.text.as_bytes().get(self.offset).copied() {
            Some(byte) if byte.is_ascii() => Some(byte.into()),
            Some(_) => self.text[self.offset..].chars().next(),
            None if self.refill() => self.peek(),
            None => None,
        }
    }

    pub(crate) fn peek_second(&mut self) -> Option<char> {
        loop {
            let second = self.text[self.offset..].chars().nth(1);
            if second.is_some() || !self.refill() {
                return second;
            }
        }
    }

    pub(crate) fn take(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.offset += next.len_utf8();
        self.bytes_taken += next.len_utf8();
        match next {
            '\n' if self.after_carriage_return => {}
            '\n' | '\r' => self.position = Position { line: self.position.line + 1, column: 1 },
            _ => self.position.column += 1,
        }
        self.after_carriage_return = next == '\r';
        Some(next)
    }

    pub(crate) fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        if wanted(self.peek()?) { self.take() } else { None }
    }

    pub(crate) fn eat(&mut self, wanted: char) -> bool {
        self.take_if(|next| next == wanted).is_some()
    }

    pub(crate) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.take_if(&wanted)).collect()
    }

    /// Takes what is at hand of a string's printable ASCII, up to any quote or backslash.
    pub(super) fn take_plain(&mut self) -> &str {
        let rest = &self.text[self.offset..];
        let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\"'\\".contains(byte);
        let len = rest.bytes().take_while(is_plain).count();
        (self.offset, self.bytes_taken) = (self.offset + len, self.bytes_taken + len);
        self.position.column += len as u64;
        self.after_carriage_return &= len == 0;
        &rest[..len]
    }

    /// Skips white space and comments, line ends included, and peeks at what follows.
    pub(crate) fn skip_space(&mut self, need: Need) -> Option<char> {
        self.need = need;
        let mut next = self.skip_space_in_line();
        while next.is_some_and(is_line_end) {
            self.take();
            next = self.skip_space_in_line();
        }
        self.need = Need::Rest;
        next
    }

    /// The same, but stops at a line end.
    pub(crate) fn skip_space_in_line(&mut self) -> Option<char> {
        loop {
            match self.peek() {
                Some('/') if self.peek_second() == Some('/') => self.skip_rest_of_line(),
                Some('/') if self.peek_second() == Some('*') => self.skip_block_comment(),
                Some('#') if self.peek_second() == Some('!') => self.skip_rest_of_line(),
                Some(next) if is_blank(next) => drop(self.take()),
                next => return next,
            }
        }
    }

    fn skip_rest_of_line(&mut self) {
        // Giving up in the middle of a comment would make a statement of its second half.
        let need = std::mem::replace(&mut self.need, Need::Rest);
        self.take();
        while self.take_if(|next| !is_line_end(next)).is_some() {}
        self.need = need;
    }

    fn skip_block_comment(&mut self) {
        let need = std::mem::replace(&mut self.need, Need::Rest);
        let start = self.position;
        self.take();
        self.take();
        loop {
            match self.take() {
                Some('*') if self.eat('/') => break,
                Some(_) => {}
                None => {
                    let unclosed = Error::invalid("this comment is never closed with `*/`");
                    self.failure.get_or_insert(unclosed.at(start));
                    break;
                }
            }
        }
        self.need = need;
    }

    /// The error for finding something other than `expected` next.
    pub(crate) fn unexpected(&mut self, expected: &str) -> Error {
        let Some(found) = self.peek() else {
            return Error::invalid(format!("expected {expected}, but the text ends"))
                .at(self.position);
        };
        let message = format!("expected {expected}, found `{found}`");
        match found {
            '\n' | '\r' => Error::invalid(format!("expected {expected}, but the line ends")),
            '\0' => Error::invalid(
                "the text holds a NUL, as UTF-16 without a byte-order mark does: save it as UTF-8",
            ),
            '‘' | '’' | '“' | '”' | '„' => {
                Error::invalid(format!("{message}: use straight quotes"))
            }
            '#' => Error::invalid(format!("{message}: comments begin with `//`")),
            ',' | ';' | ':' | ']' | '}' | '"' | '\'' => Error::invalid(message),
            _ => Error::not_javascript(message),
        }
        .at(self.position)
    }
}

pub(crate) fn is_line_end(next: char) -> bool {
    matches!(next, '\n' | '\r')
}

/// Joining files leaves byte-order marks in the middle.
fn is_blank(next: char) -> bool {
    (next.is_whitespace() && !is_line_end(next)) || next == '\u{FEFF}'
}
