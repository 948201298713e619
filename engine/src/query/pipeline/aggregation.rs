//! The output of an aggregation, each document as it is in the call that takes it.

use super::Pipeline;
use super::collections::{Collections, Input, Stamp};
use super::execution::Execution;
use super::row::Row;
use super::stage::Surroundings;
use crate::Result;
use crate::query::Context;
use crate::query::output::check_document_size;
use bson::{RawDocument, RawDocumentBuf};
use std::borrow::Cow;

pub(crate) struct Aggregation {
    pipeline: Pipeline,
    context: Context,
    execution: Execution,
    next: Option<Row<'static>>,
    /// Of all that was read for the first row, until that is taken, if it sums up joined documents.
    opening: Option<Stamp>,
}

impl Aggregation {
    /// Runs as far as the first row, so that the call that opens a cursor does the work and meets its
    /// failures.
    pub(crate) fn start(
        pipeline: Pipeline,
        context: Context,
        collections: &dyn Collections,
    ) -> Result<Self> {
        let around = Surroundings::new(context, collections);
        let mut execution = Execution::open(&pipeline, pipeline.own_input(), true, &around)?;
        let next = execution.next(&around)?.map(within_size).transpose()?;
        let opening = pipeline.summarises_joins().then(|| collections.moment()).transpose()?;
        let opening = opening.map(|moment| moment.stamp(around.until.get()));
        Ok(Self { pipeline, context, execution, next, opening })
    }

    pub(crate) fn peek(&mut self, collections: &dyn Collections) -> Result<Option<&RawDocument>> {
        if let Some(opening) = self.opening {
            let moment = collections.moment()?;
            if moment.call != opening.call && moment.now >= opening.until {
                *self = Self::start(self.pipeline.clone(), self.context, collections)?;
            }
        }
        let around = Surroundings::new(self.context, collections);
        while let Some(row) =
            self.next.take().map_or_else(|| self.execution.next(&around), |row| Ok(Some(row)))?
        {
            collections.check_time()?;
            if let Some(row) = self.pipeline.refreshed(row, self.pipeline.own_input(), &around)? {
                return Ok(Some(&self.next.insert(within_size(row)?).document));
            }
        }
        Ok(None)
    }

    /// Takes the document that [`Aggregation::peek`] has just shown.
    pub(crate) fn take(&mut self) -> Option<RawDocumentBuf> {
        self.opening = None;
        self.next.take().map(|row| row.document.into_owned())
    }

    /// About how much memory it keeps between calls.
    pub(crate) fn held_bytes(&self) -> usize {
        self.execution.held_bytes()
            + self.pipeline.held_bytes()
            + self.next.as_ref().map_or(0, |row| row.document.as_bytes().len())
    }
}

fn within_size(Row { document, trace }: Row) -> Result<Row<'static>> {
    Ok(Row { document: Cow::Owned(check_document_size(document.into_owned())?), trace })
}

impl Pipeline {
    fn own_input(&self) -> Option<Input<'static>> {
        self.reads_collection().then_some(Input::Own)
    }
}
