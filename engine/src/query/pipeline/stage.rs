//! What every stage is: a [`Stage`] once it is parsed, and a [`Worker`] while it runs.

use super::collections::{Collections, Stamp};
use super::row::{Element, Row, Step};
use crate::Result;
use crate::query::Context;
use bson::DateTime;
use ebbdb_index::Value;
use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;

/// What a stage does with rows, as far as the rest of the pipeline has to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It makes one row of each.
    Maps,
    /// It drops some for what they hold.
    Filters,
    /// It drops some for their place in the order.
    Counts,
    /// It makes any number of rows of each.
    Multiplies,
    /// It adds rows after the last.
    Appends,
    /// It takes in all rows, and then gives some or all in an order of its own.
    Orders,
    /// It takes in all rows, and then gives new ones that describe that moment.
    Summarises,
}

pub(super) trait Stage: Any + Send + Sync {
    fn role(&self) -> Role;

    /// What it makes of one row by itself. A stage that needs no more has [`Stage::start`] return
    /// [`stateless`]. It is also how a row that was held back is made anew when its documents have
    /// changed.
    fn apply<'a>(&self, row: Row<'a>, _: Redo, _: &Surroundings) -> Result<Option<Row<'a>>> {
        Ok(Some(row))
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker>;

    /// Whether its output is the same, but for its order, in whatever order its input comes.
    fn ignores_order(&self) -> bool {
        matches!(self.role(), Role::Maps | Role::Filters | Role::Multiplies)
    }

    /// Whether it brings in documents of a collection.
    fn joins(&self) -> bool {
        false
    }

    /// About how much memory it keeps from one run to the next.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// The arguments of [`Stage::apply`] besides the row.
#[derive(Clone, Copy)]
pub(super) struct Redo<'a> {
    /// The stage's number in its pipeline.
    pub stage: usize,
    /// The trace that the row had when it was first made. It is empty for a new row.
    pub trace: &'a [Step],
}

impl<'a> Redo<'a> {
    /// The element that the stage took for the row.
    pub fn element(self) -> Element {
        let found = self.trace.iter().find_map(|step| match *step {
            Step::Unwound { stage, element } if stage == self.stage => Some(element),
            _ => None,
        });
        found.unwrap_or_default()
    }

    /// The `_id` of the one document that the stage joined to the row.
    pub fn partner(self) -> Option<Value<'a>> {
        self.trace.iter().find_map(|step| match step {
            Step::Joined { stage, partner: Some(id), .. } if *stage == self.stage => {
                Some(id.as_value())
            }
            _ => None,
        })
    }
}

/// Where a stage stands in its pipeline.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub stage: usize,
    /// The most rows that later stages will take.
    pub wanted: Option<usize>,
    /// Whether the rows that it gives need a trace.
    pub is_traced: bool,
    /// Whether the order of its output matters to a later stage or to the reader.
    pub order_matters: bool,
}

pub(super) trait Worker: Send {
    /// Takes in a row, and gives the first that comes of it at once.
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>>;

    /// A further row. It is asked until it has none: after each [`Worker::take`] if the stage
    /// multiplies, and after [`Worker::end`].
    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        Ok(None)
    }

    /// No more rows will come. If they were `shuffled`, their order would differ on another day.
    fn end(&mut self, _shuffled: bool, _: &Surroundings) -> Result<()> {
        Ok(())
    }

    /// Whether it would drop any further row.
    fn is_satisfied(&self) -> bool {
        false
    }

    /// About how much memory it holds.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// The worker of a stage that remembers nothing between rows.
pub(super) fn stateless<S: Stage>(stage: Arc<S>, place: Place) -> Box<dyn Worker> {
    struct Stateless<S>(Arc<S>, usize);

    impl<S: Stage> Worker for Stateless<S> {
        fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
            self.0.apply(row, Redo { stage: self.1, trace: &[] }, around)
        }
    }
    Box::new(Stateless(stage, place.stage))
}

/// What a stage works in, during one call.
pub(super) struct Surroundings<'a> {
    pub context: Context,
    pub collections: &'a dyn Collections,
    /// No later than the earliest deadline of all that was read in them.
    pub until: Cell<DateTime>,
}

impl<'a> Surroundings<'a> {
    pub fn new(context: Context, collections: &'a dyn Collections) -> Self {
        Self { context, collections, until: Cell::new(DateTime::MAX) }
    }

    #[inline]
    pub fn note(&self, until: DateTime) {
        self.until.set(self.until.get().min(until));
    }

    /// Runs `work` on the store as it is at one moment, and tells how long the result holds. `work`
    /// may run more than once, so it must change nothing outside itself.
    pub fn at_one_moment<T>(
        &self,
        mut work: impl FnMut(&Surroundings) -> Result<T>,
    ) -> Result<(T, Stamp)> {
        let mut outcome = None;
        self.collections.at_one_moment(&mut |collections| {
            let within = Surroundings::new(self.context, collections);
            outcome = Some((work(&within)?, collections.moment()?.stamp(within.until.get())));
            Ok(())
        })?;
        let Some((result, stamp)) = outcome else { unreachable!("a read has run") };
        self.note(stamp.until);
        Ok((result, stamp))
    }
}
