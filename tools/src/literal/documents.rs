//! The documents of a data file: one to a line, pretty-printed, or in an array.
//!
//! An array is entered and not read whole, so memory holds one document whatever the file's size.

use super::FixedTime;
use super::evaluate::evaluate;
use super::expression::Expression;
use super::members::describe;
use super::parser::Parser;
use crate::text::{Decoded, Need};
use crate::{Error, Position, Result};
use bson::{Bson, DateTime, Document};
use std::io::Read;

/// Each document with the place where it begins. Nothing after an error has a meaning.
pub(crate) struct Documents<'a> {
    parser: Parser<'a>,
    scope: FixedTime,
    /// Where the array that is being read was opened.
    array: Option<Position>,
    /// Whether a document has just ended.
    after_document: bool,
}

impl<'a> Documents<'a> {
    /// `now` is the value of `new Date()`.
    pub(crate) fn new(text: impl Read + 'a, now: DateTime) -> Self {
        let parser = Parser::for_data(Decoded::new(text).with_replacement_characters());
        Self { parser, scope: FixedTime { now, is_data: true }, array: None, after_document: false }
    }

    /// Whether the text begins as JSON does, or is empty.
    pub(crate) fn looks_like_json(&mut self) -> bool {
        matches!(self.parser.scanner.skip_space(Need::Start), None | Some('{' | '[' | '\0'))
    }

    /// Passes brackets and commas. False at the end of the text.
    fn go_to_document(&mut self) -> Result<bool> {
        let scanner = &mut self.parser.scanner;
        loop {
            scanner.restart_size_limit();
            let next = scanner.skip_space(Need::Start);
            match (next, self.array, std::mem::take(&mut self.after_document)) {
                (None, array, _) => {
                    scanner.check()?;
                    let cut = "this array is never closed with `]`, so the file may be cut short";
                    return array.map_or(Ok(false), |at| Err(Error::invalid(cut).at(at)));
                }
                (Some('['), None, _) => self.array = Some(scanner.position()),
                (Some(']'), Some(_), _) => (self.array, self.after_document) = (None, true),
                (Some(','), _, true) | (Some(';'), None, true) => {}
                (Some(_), Some(_), true) => return Err(scanner.unexpected("`,` or `]`")),
                (Some(_), ..) => return Ok(true),
            }
            scanner.take();
        }
    }

    /// Passes over a document, of which only the syntax must be right. False at the end of the text.
    pub(crate) fn pass(&mut self) -> Result<bool> {
        self.parse().map(|expression| expression.is_some()).map_err(Error::in_data)
    }

    fn parse(&mut self) -> Result<Option<Expression>> {
        if !self.go_to_document()? {
            return Ok(None);
        }
        self.after_document = true;
        self.parser.next_item(Parser::datum)
    }

    fn read(&mut self) -> Result<Option<(Position, Document)>> {
        let Some(expression) = self.parse()? else { return Ok(None) };
        let at = expression.at;
        match evaluate(expression, &mut self.scope)? {
            Bson::Document(document) => Ok(Some((at, document))),
            other => {
                let message = format!("expected a document, found {}", describe(&other));
                Err(Error::invalid(message).at(at))
            }
        }
    }
}

impl Iterator for Documents<'_> {
    type Item = Result<(Position, Document)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().map_err(Error::in_data).transpose()
    }
}
