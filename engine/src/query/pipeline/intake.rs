//! The stages up to the first `$sort` or `$group`, which need all of their input before they give
//! anything. The caller hands them their rows, and so can take them all from one borrowed snapshot.

use super::group::{Group, Groups};
use super::{Origin, Pipeline, Row, Rows, Stage};
use crate::Result;
use crate::query::work::Budget;
use crate::query::{Context, Held, Sort, Sorter};

/// A `$sort` or a `$group`, with what it has taken in so far.
pub(super) enum Gatherer<O> {
    Sort(Sort, Sorter<Row<O>>),
    Group(Groups),
}

impl<O: Origin> Gatherer<O> {
    /// `wanted` is the most rows that later stages will take.
    pub fn sorting(order: Sort, wanted: Option<usize>) -> Self {
        Self::Sort(order, Sorter::new(wanted))
    }

    pub fn grouping(group: Group) -> Self {
        Self::Group(Groups::new(group))
    }

    pub fn add(&mut self, row: Row<O>, context: &Context) -> Result<()> {
        match self {
            Self::Sort(order, sorter) => {
                let (mut key, bytes) = (Vec::new(), row.document.as_bytes().len());
                order.key(&row.document, &mut key)?;
                sorter.push(key, row, bytes)
            }
            Self::Group(groups) => groups.add(&row.document, context),
        }
    }

    pub fn finish(self, held: &Held) -> Rows<O> {
        match self {
            Self::Sort(_, sorter) => {
                Box::new(held.charge(sorter.bytes()).attach(sorter.finish().into_iter().map(Ok)))
            }
            Self::Group(groups) => groups.finish(held),
        }
    }
}

pub(crate) struct Intake<O> {
    /// Their skips and limits count down.
    before: Vec<Stage>,
    gatherer: Gatherer<O>,
    after: Pipeline,
    context: Context,
}

impl<O: Origin> Intake<O> {
    /// For a pipeline that [gathers](Pipeline::gathers).
    pub(crate) fn new(mut after: Pipeline, context: Context) -> Self {
        let mut before = Vec::new();
        let gatherer = loop {
            match after.stages.pop_front() {
                Some(Stage::Sort(order)) => {
                    break Gatherer::sorting(order, after.documents_wanted());
                }
                Some(Stage::Group(group)) => break Gatherer::grouping(group),
                Some(stage) => before.push(stage),
                None => unreachable!("the pipeline has a sort or a group"),
            }
        };
        Self { before, gatherer, after, context }
    }

    /// Takes in one row, and says whether more are wanted. `watch` is called for each row that
    /// reaches a stage, and can stop the work.
    pub(crate) fn push(
        &mut self,
        row: Row<O>,
        watch: &mut impl FnMut() -> Result<()>,
    ) -> Result<bool> {
        Passage { gatherer: &mut self.gatherer, context: &self.context, watch }
            .through(&mut self.before, row)
    }

    /// The output of the whole pipeline. The arguments are those of [`Pipeline::run_watched`].
    pub(crate) fn finish(self, held: &Held, watch: impl Fn(Rows<O>) -> Rows<O>) -> Rows<O> {
        self.after.run_watched(self.gatherer.finish(held), self.context, held, watch)
    }
}

/// The way of one row to the gatherer.
struct Passage<'a, O, W> {
    gatherer: &'a mut Gatherer<O>,
    context: &'a Context,
    watch: &'a mut W,
}

impl<O: Origin, W: FnMut() -> Result<()>> Passage<'_, O, W> {
    /// False once a limit among `stages` is used up.
    fn through(&mut self, stages: &mut [Stage], row: Row<O>) -> Result<bool> {
        (self.watch)()?;
        let context = self.context;
        let Some((stage, later)) = stages.split_first_mut() else {
            return self.gatherer.add(row, context).map(|()| true);
        };
        match stage {
            Stage::Match(filter) if !filter.matches(&row.document, context)? => Ok(true),
            Stage::Match(_) | Stage::Skip(0) => self.through(later, row),
            Stage::Skip(left) => {
                *left -= 1;
                Ok(true)
            }
            Stage::Limit(left) => {
                *left -= 1;
                Ok(self.through(later, row)? && *left > 0)
            }
            Stage::Transform(transform) => {
                let apply =
                    |old: bson::RawDocumentBuf| transform.apply(&old, context, &Budget::new());
                self.through(later, row.try_map(apply)?)
            }
            Stage::Unwind(unwind) => {
                for unwound in unwind.rows_of(row) {
                    if !self.through(later, unwound?)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Stage::Sort(_) | Stage::Group(_) => unreachable!("the first of these is the gatherer"),
        }
    }
}
