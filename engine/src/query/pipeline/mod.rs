//! Aggregation pipelines. Documents stream through; only `$sort` and `$group` hold them back.
//!
//! To add a stage, give it a variant of `Stage`, a line in `parse.rs` and an arm in `Stage::run`.

mod accumulator;
mod group;
mod parse;
mod unwind;

use super::expression::Expression;
use super::output::check_document_size;
use super::value::wrong_type;
use super::{Context, Filter, Projection, Sort, Sorter};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Value;
use group::Group;
use std::collections::VecDeque;
use std::iter;
use unwind::Unwind;

pub(super) use parse::update_stages;

/// A stream of documents. It means nothing after its first error.
pub(crate) type Documents = Box<dyn Iterator<Item = Result<RawDocumentBuf>> + Send>;

/// A parsed pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    stages: VecDeque<Stage>,
}

/// The leading stages of a pipeline that a find can do, in the order of these fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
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
    pub(crate) fn parse(stages: Value) -> Result<Self> {
        Ok(Self { stages: parse::stages(stages)?.into() })
    }

    pub(crate) fn split_source(mut self) -> (Source, Self) {
        let mut source = Source::default();
        while let Some(stage) = self.stages.pop_front() {
            let is_whole = source.skip == 0 && source.limit.is_none();
            match stage {
                Stage::Match(filter) if is_whole => source.filter = source.filter.and(filter),
                Stage::Sort(sort) if is_whole && source.sort.is_none() => source.sort = Some(sort),
                stage if source.narrow(&stage) => {}
                stage => {
                    self.stages.push_front(stage);
                    break;
                }
            }
        }
        (source, self)
    }

    /// Nothing is read until the result is.
    pub(crate) fn run(mut self, mut documents: Documents, context: Context) -> Documents {
        while let Some(stage) = self.stages.pop_front() {
            documents = stage.run(documents, self.documents_wanted(), context);
        }
        Box::new(documents.map(|document| check_document_size(document?)))
    }

    /// How many documents the stages will read at most, if they begin with a limit.
    fn documents_wanted(&self) -> Option<usize> {
        let mut window = Source::default();
        let moves_window =
            |stage: &&Stage| matches!(stage, Stage::Transform(_)) || window.narrow(stage);
        self.stages.iter().take_while(moves_window).for_each(drop);
        usize::try_from(window.limit?.checked_add(window.skip)?).ok()
    }
}

impl Source {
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
    fn run(self, input: Documents, wanted: Option<usize>, context: Context) -> Documents {
        match self {
            Self::Match(filter) => Box::new(input.filter_map(move |document| {
                let keep = |document: RawDocumentBuf| {
                    Ok(filter.matches(&document, &context)?.then_some(document))
                };
                document.and_then(keep).transpose()
            })),
            Self::Sort(order) => deferred(move || sort(&order, input, wanted)),
            // Not `Iterator::skip`, which would skip errors too.
            Self::Skip(mut left) => Box::new(input.filter(move |document| {
                let passes = left == 0 || document.is_err();
                left = left.saturating_sub(1);
                passes
            })),
            Self::Limit(limit) => Box::new(input.take(limit.try_into().unwrap_or(usize::MAX))),
            Self::Transform(transform) => {
                Box::new(input.map(move |document| transform.apply(&document?, &context)))
            }
            Self::Unwind(unwind) => unwind.run(input),
            Self::Group(group) => deferred(move || group.run(input, &context)),
        }
    }
}

impl Transform {
    pub fn apply(&self, document: &RawDocument, context: &Context) -> Result<RawDocumentBuf> {
        match self {
            Self::Reshape(projection) => projection.reshape(document, context),
            Self::ReplaceRoot(expression) => {
                let root = expression.evaluate(document, context)?;
                let not_document =
                    || wrong_type(Code(40228), "the new root", "a document", root.value());
                Ok(root.or_null().as_document().ok_or_else(not_document)?.to_owned())
            }
        }
    }
}

/// The output of a stage that reads all of its input first, which it does when first asked.
fn deferred(run: impl FnOnce() -> Result<Documents> + Send + 'static) -> Documents {
    let mut run = Some(run);
    let mut output: Documents = Box::new(iter::empty());
    Box::new(iter::from_fn(move || {
        match run.take().map(|run| run()) {
            Some(Ok(documents)) => output = documents,
            Some(Err(error)) => return Some(Err(error)),
            None => {}
        }
        output.next()
    }))
}

fn sort(order: &Sort, input: Documents, wanted: Option<usize>) -> Result<Documents> {
    let mut sorter = Sorter::new(wanted);
    for document in input {
        let document = document?;
        let (mut key, bytes) = (Vec::new(), document.as_bytes().len());
        order.key(&document, &mut key)?;
        sorter.push(key, document, bytes)?;
    }
    Ok(Box::new(sorter.finish().into_iter().map(Ok)))
}
