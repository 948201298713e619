//! Aggregation pipelines. Documents stream through; only `$sort` and `$group` hold them back.
//!
//! To add a stage, give it a variant of `Stage`, a line in `parse.rs`, and an arm in `Stage::run`
//! and in `intake.rs`.

mod accumulator;
mod group;
mod intake;
mod parse;
mod unwind;

use super::expression::Expression;
use super::output::check_document_size;
use super::value::wrong_type;
use super::work::Budget;
use super::{Context, Environment, Filter, Held, Projection, Sort};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Value;
use group::Group;
use intake::Gatherer;
use std::collections::VecDeque;
use std::iter;
use unwind::Unwind;

pub(crate) use intake::Intake;
pub(super) use parse::update_stages;

/// A document on its way through a pipeline.
pub(crate) struct Row<O> {
    pub document: RawDocumentBuf,
    /// The caller's mark on the input that it was made from. A group has none.
    pub origin: Option<O>,
}

/// A stream of rows. It means nothing after its first error.
pub(crate) type Rows<O> = Box<dyn Iterator<Item = Result<Row<O>>> + Send>;

/// What a [`Row`]'s origin can be.
pub(crate) trait Origin: Clone + Send + 'static {}

impl<O: Clone + Send + 'static> Origin for O {}

impl<O> Row<O> {
    fn try_map(self, f: impl FnOnce(RawDocumentBuf) -> Result<RawDocumentBuf>) -> Result<Self> {
        Ok(Self { document: f(self.document)?, origin: self.origin })
    }
}

/// A parsed pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    stages: VecDeque<Stage>,
}

/// The leading stages of a pipeline that a find can do, in the order of these fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct FindPrefix {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub skip: u64,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug)]
enum Stage {
    Match(Filter),
    Sort(Sort),
    Skip(u64),
    Limit(u64),
    Transform(Transform),
    Unwind(Unwind),
    Group(Group),
}

/// A stage that turns each document into one other, as an update's stages must.
#[derive(Clone, Debug)]
pub(super) enum Transform {
    Reshape(Projection),
    ReplaceRoot(Expression),
}

impl Pipeline {
    pub(crate) fn parse(stages: Value, environment: &Environment) -> Result<Self> {
        Ok(Self { stages: parse::stages(stages, environment)?.into() })
    }

    pub(crate) fn split_find_prefix(mut self) -> (FindPrefix, Self) {
        let mut prefix = FindPrefix::default();
        while let Some(stage) = self.stages.pop_front() {
            let is_whole = prefix.skip == 0 && prefix.limit.is_none();
            match stage {
                Stage::Match(filter) if is_whole => prefix.filter = prefix.filter.and(filter),
                Stage::Sort(sort) if is_whole && prefix.sort.is_none() => prefix.sort = Some(sort),
                stage if prefix.narrow(&stage) => {}
                stage => {
                    self.stages.push_front(stage);
                    break;
                }
            }
        }
        (prefix, self)
    }

    /// Nothing is read until the result is.
    pub(crate) fn run<O: Origin>(self, rows: Rows<O>, context: Context) -> Rows<O> {
        self.run_watched(rows, context, &Held::default(), |rows| rows)
    }

    /// Passes the input of each stage through `watch`, which can so stop a pipeline that makes and
    /// drops any number of rows between one that it reads and one that it gives. Stages count the
    /// rows that they hold back in `held`.
    pub(crate) fn run_watched<O: Origin>(
        mut self,
        mut rows: Rows<O>,
        context: Context,
        held: &Held,
        watch: impl Fn(Rows<O>) -> Rows<O>,
    ) -> Rows<O> {
        while let Some(stage) = self.stages.pop_front() {
            rows = stage.run(watch(rows), self.documents_wanted(), context, held.clone());
        }
        Box::new(rows.map(|row| row?.try_map(check_document_size)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Whether some stage needs all of its input before it gives anything.
    pub(crate) fn gathers(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Sort(_) | Stage::Group(_)))
    }

    /// Whether each row of the output comes from one row of the input.
    pub(crate) fn keeps_origins(&self) -> bool {
        !self.stages.iter().any(|stage| matches!(stage, Stage::Group(_)))
    }

    /// Whether one row of the input can give several.
    pub(crate) fn multiplies_rows(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Unwind(_)))
    }

    /// What the stages that look at one document at a time make of `document`.
    pub(crate) fn reshape(
        &self,
        mut document: RawDocumentBuf,
        context: &Context,
    ) -> Result<Option<RawDocumentBuf>> {
        for stage in &self.stages {
            match stage {
                Stage::Match(filter) if !filter.matches(&document, context)? => return Ok(None),
                Stage::Transform(transform) => {
                    document = transform.apply(&document, context, &Budget::new())?
                }
                _ => {}
            }
        }
        check_document_size(document).map(Some)
    }

    /// If the pipeline does nothing but count its input, as drivers' `countDocuments` does: its
    /// output for a count that is not zero.
    pub(crate) fn as_count(&self) -> Option<impl FnOnce(u64) -> Result<RawDocumentBuf>> {
        match self.stages.front() {
            Some(Stage::Group(group)) if self.stages.len() == 1 => group.as_count(),
            _ => None,
        }
    }

    /// How many documents the stages will read at most, if they begin with a limit.
    fn documents_wanted(&self) -> Option<usize> {
        let mut window = FindPrefix::default();
        let moves_window =
            |stage: &&Stage| matches!(stage, Stage::Transform(_)) || window.narrow(stage);
        self.stages.iter().take_while(moves_window).for_each(drop);
        usize::try_from(window.limit?.checked_add(window.skip)?).ok()
    }
}

impl FindPrefix {
    /// Takes on a `$skip` or a `$limit`; false for any other stage.
    fn narrow(&mut self, stage: &Stage) -> bool {
        match *stage {
            Stage::Limit(limit) => {
                self.limit = Some(self.limit.map_or(limit, |old| old.min(limit)))
            }
            // A limit is never brought down to 0, which a find would take for no limit.
            Stage::Skip(skip) if self.limit.is_none_or(|limit| skip < limit) => {
                self.skip = self.skip.saturating_add(skip);
                self.limit = self.limit.map(|limit| limit - skip);
            }
            _ => return false,
        }
        true
    }
}

impl Stage {
    /// `wanted` is the most documents that later stages will take from this one.
    fn run<O: Origin>(
        self,
        input: Rows<O>,
        wanted: Option<usize>,
        context: Context,
        held: Held,
    ) -> Rows<O> {
        match self {
            Self::Match(filter) => Box::new(input.filter_map(move |row| {
                let keep =
                    |row: Row<O>| Ok(filter.matches(&row.document, &context)?.then_some(row));
                row.and_then(keep).transpose()
            })),
            Self::Sort(order) => gathered(Gatherer::sorting(order, wanted), input, context, held),
            // Not `Iterator::skip`, which would skip errors too.
            Self::Skip(mut left) => Box::new(input.filter(move |row| {
                let passes = left == 0 || row.is_err();
                left = left.saturating_sub(1);
                passes
            })),
            Self::Limit(limit) => Box::new(input.take(limit.try_into().unwrap_or(usize::MAX))),
            Self::Transform(transform) => Box::new(input.map(move |row| {
                row?.try_map(|document| transform.apply(&document, &context, &Budget::new()))
            })),
            Self::Unwind(unwind) => unwind.run(input, held),
            Self::Group(group) => gathered(Gatherer::grouping(group), input, context, held),
        }
    }
}

impl Transform {
    pub fn apply(
        &self,
        document: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<RawDocumentBuf> {
        budget.step(Value::of_document(document))?;
        match self {
            Self::Reshape(projection) => projection.reshape(document, context, budget),
            Self::ReplaceRoot(expression) => {
                let root = expression.evaluate(document, context, budget)?;
                let not_document =
                    || wrong_type(Code(40228), "the new root", "a document", root.value());
                Ok(root.or_null().as_document().ok_or_else(not_document)?.to_owned())
            }
        }
    }
}

/// The output of a stage that reads all of its input first, which it does when first asked.
fn gathered<O: Origin>(
    gatherer: Gatherer<O>,
    input: Rows<O>,
    context: Context,
    held: Held,
) -> Rows<O> {
    let mut waiting = Some((gatherer, input));
    let mut output: Rows<O> = Box::new(iter::empty());
    Box::new(iter::from_fn(move || {
        if let Some((mut gatherer, mut input)) = waiting.take() {
            if let Err(failure) = input.try_for_each(|row| gatherer.add(row?, &context)) {
                return Some(Err(failure));
            }
            output = gatherer.finish(&held);
        }
        output.next()
    }))
}
