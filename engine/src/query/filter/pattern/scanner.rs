//! A position in a pattern's text, and the errors that name the pattern.

use super::{INVALID_PATTERN, Origin};
use crate::{Error, Result};

const MAX_COUNT: u32 = 65_535;

/// The least and the most times that a quantifier repeats its item.
pub(super) type Count = (u32, Option<u32>);

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    pattern: &'a str,
    origin: Origin,
    pub rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(pattern: &'a str, origin: Origin) -> Self {
        Self { pattern, origin, rest: pattern }
    }

    pub fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    pub fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes at most `most` characters that are `wanted`.
    pub fn take_while(&mut self, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken = self.rest.chars().take(most).take_while(|next| wanted(*next));
        let (taken, rest) = self.rest.split_at(taken.map(char::len_utf8).sum());
        self.rest = rest;
        taken
    }

    /// Consumes through `end`, and gives what came before it. Without an `end` it consumes nothing.
    pub fn take_through(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// As [`Scanner::take_through`], but the end of the pattern does as well as `end`.
    pub fn take_through_or_all(&mut self, end: &str) -> &'a str {
        self.take_through(end).unwrap_or_else(|| std::mem::take(&mut self.rest))
    }

    /// After a `{`: the rest of `{n}`, `{n,}` or `{n,m}`. Any other brace is a plain character.
    pub fn count(&mut self) -> Result<Option<Count>> {
        let mut ahead = *self;
        let digits = |ahead: &mut Self| ahead.take_while(usize::MAX, |c| c.is_ascii_digit());
        let least = digits(&mut ahead);
        let most = if ahead.take(",") { digits(&mut ahead) } else { least };
        if least.is_empty() || !ahead.take("}") {
            return Ok(None);
        }
        *self = ahead;
        let number = |digits: &str| {
            let number = digits.parse().unwrap_or(u32::MAX);
            if number > MAX_COUNT {
                self.refuse_request(&format!("a count in braces is at most {MAX_COUNT}"))?;
            }
            Ok::<_, Error>(number)
        };
        match (number(least)?, (!most.is_empty()).then(|| number(most)).transpose()?) {
            (least, Some(most)) if most < least => {
                Err(self.invalid("the counts in braces are out of order"))
            }
            count => Ok(Some(count)),
        }
    }

    pub fn invalid(&self, cause: &str) -> Error {
        let message = format!("invalid regular expression {:?}: {cause}", self.pattern);
        Error::refused(INVALID_PATTERN, message)
    }

    /// For a mistake that a stored filter may hold. There it keeps the meaning that it had when
    /// the index was built, so the caller goes on.
    pub fn refuse_request(&self, cause: &str) -> Result<()> {
        match self.origin {
            Origin::Request => Err(self.invalid(cause)),
            Origin::Catalog => Ok(()),
        }
    }
}
