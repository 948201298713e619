//! Values as people write them: JSON, Extended JSON and the mongo shell's literals.
//!
//! This module knows nothing of statements or stores. It reads in one pass, limits nesting and
//! size, never rounds an integer, and refuses a repeated field name.

mod arithmetic;
pub(crate) mod call;
pub(crate) mod constructors;
mod date;
mod documents;
pub(crate) mod evaluate;
pub(crate) mod expression;
mod extended_json;
pub(crate) mod members;
pub(crate) mod number;
pub(crate) mod parser;
pub(crate) mod quoted;
pub(crate) mod scanner;

pub use date::parse_date;
pub(crate) use documents::Documents;
pub(crate) use extended_json::reads_as_a_value;
pub use number::Numbers;

use crate::Result;
use crate::text::Decoded;
use bson::{Bson, DateTime};
use evaluate::{Scope, evaluate, undefined};
use expression::Chain;
use parser::Parser;
use std::io::Read;

/// The values in a stream of text, one at a time. It ends at the first error.
///
/// ```
/// use bson::{DateTime, bson};
/// use ebbdb_tools::literal::{Numbers, Values};
///
/// let text = r#"{ at: ISODate("1970-01-01T00:00:01Z") } {"at": {"$date": 1000}}"#;
/// for value in Values::new(text.as_bytes(), Numbers::Json, DateTime::now()) {
///     assert_eq!(value?, bson!({ "at": DateTime::from_millis(1000) }));
/// }
/// # Ok::<(), ebbdb_tools::Error>(())
/// ```
pub struct Values<'a> {
    parser: Option<Parser<'a>>,
    scope: FixedTime,
}

impl<'a> Values<'a> {
    /// Reads UTF-8, or UTF-16 with a byte-order mark. `now` is the value of `new Date()`.
    pub fn new(text: impl Read + 'a, numbers: Numbers, now: DateTime) -> Self {
        Self {
            parser: Some(Parser::new(Decoded::new(text), numbers)),
            scope: FixedTime { now, is_data: false },
        }
    }
}

impl Iterator for Values<'_> {
    type Item = Result<Bson>;

    fn next(&mut self) -> Option<Self::Item> {
        let expression = self.parser.as_mut()?.next_item(Parser::expression).transpose()?;
        let value = expression.and_then(|expression| evaluate(expression, &mut self.scope));
        if value.is_err() {
            self.parser = None;
        }
        Some(value)
    }
}

struct FixedTime {
    now: DateTime,
    is_data: bool,
}

impl Scope for FixedTime {
    fn now(&self) -> DateTime {
        self.now
    }

    fn is_data(&self) -> bool {
        self.is_data
    }

    fn resolve(&mut self, chain: Chain) -> Result<Bson> {
        Err(undefined(&chain))
    }
}
