//! Which documents an operation concerns, and in what order.

use super::TimeLimit;
use super::values::integer;
use crate::error::{Code, Error, Result};
use crate::query::{Filter, Sort, Spill};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Direction, Value, field, fields};

pub(crate) struct Selection {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub hint: Option<Hint>,
    pub skip: u64,
    pub limit: Option<u64>,
    pub time_limit: TimeLimit,
    /// For a sort that outgrows its memory.
    pub spill: Spill,
}

/// A way through the collection that the caller insists on.
pub(crate) enum Hint {
    Name(String),
    Key(RawDocumentBuf),
    /// Insertion order in a capped collection, and `_id` order in any other.
    Natural(Direction),
}

impl Selection {
    pub fn new(filter: Filter) -> Self {
        let time_limit = TimeLimit::default();
        Self {
            filter,
            sort: None,
            hint: None,
            skip: 0,
            limit: None,
            spill: Spill::default(),
            time_limit,
        }
    }

    /// Takes the sort and the hint together, because `{$natural: 1}` may be given as either. The
    /// sort has the filter's collation.
    pub fn set_order(&mut self, sort: Option<&RawDocument>, hint: Option<Value>) -> Result<()> {
        self.hint = hint.map(Hint::parse).transpose()?.flatten();
        let Some(sort) = sort.filter(|sort| !sort.is_empty()) else { return Ok(()) };
        match (natural_direction(sort)?, &self.hint) {
            (None, _) => self.sort = Some(Sort::parse(sort, self.filter.collation())?),
            (Some(direction), None) => self.hint = Some(Hint::Natural(direction)),
            (Some(direction), Some(Hint::Natural(hinted))) if direction == *hinted => {}
            (Some(_), Some(_)) => {
                return Err(Error::refused(
                    Code::BAD_VALUE,
                    "a `$natural` sort contradicts the hint: remove one of them",
                ));
            }
        }
        Ok(())
    }

    /// How many matches must be found to serve the skip and the limit.
    pub fn needed(&self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_add(self.skip))
    }
}

impl Hint {
    fn parse(hint: Value) -> Result<Option<Self>> {
        if let Some(name) = hint.as_str() {
            return Ok(Some(Self::Name(name.to_owned())));
        }
        let key = hint.as_document().ok_or_else(|| {
            Error::refused(Code::FAILED_TO_PARSE, "a hint is the name or the key of an index")
        })?;
        Ok(match natural_direction(key)? {
            Some(direction) => Some(Self::Natural(direction)),
            None => (!key.is_empty()).then(|| Self::Key(key.to_owned())),
        })
    }
}

fn natural_direction(order: &RawDocument) -> Result<Option<Direction>> {
    let Some(direction) = field(order, "$natural") else { return Ok(None) };
    match (integer(direction), fields(order).count()) {
        (Some(1), 1) => Ok(Some(Direction::Ascending)),
        (Some(-1), 1) => Ok(Some(Direction::Descending)),
        _ => Err(Error::refused(Code::BAD_VALUE, "`$natural` stands alone, and is 1 or -1")),
    }
}
