//! Aggregation pipelines.
//!
//! To add a stage, implement [`Stage`] in a file of `stages/`, and give it a line in the table of
//! `parse.rs`. A stage that looks at one row at a time needs only `apply`; any other has a `Worker`.
//! Stages reach stored documents through [`Collections`], which the caller provides.

mod accumulator;
mod aggregation;
mod collections;
mod execution;
mod parse;
mod refresh;
mod row;
mod run;
mod stage;
mod stages;

use super::output::check_document_size;
use super::work::Budget;
use super::{Context, Environment, Filter, Sort};
use crate::Result;
use bson::RawDocumentBuf;
use ebbdb_index::{Collation, Value};
use stage::{Role, Stage};
use stages::{Documents, Facet, Group, Match, Order, Window};
use std::any::Any;
use std::sync::Arc;

pub(crate) use aggregation::Aggregation;
pub(crate) use collections::{Collections, Input, Moment, Reading, Stamp, Stored, Visit};
pub(super) use parse::update_stages;
pub(super) use stages::Transform;
pub(crate) use stages::{Destination, Merge, WhenNotMatched};

type Stages = Vec<Arc<dyn Stage>>;

/// A parsed pipeline. It serves one operation, since its stages may keep what they have read.
#[derive(Clone, Default)]
pub(crate) struct Pipeline {
    stages: Stages,
}

/// The leading stages of a pipeline that a find can do, in the order of these fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct FindPrefix {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub skip: u64,
    pub limit: Option<u64>,
}

fn downcast<S: Stage>(stage: &Arc<dyn Stage>) -> Option<&S> {
    (&**stage as &dyn Any).downcast_ref()
}

impl Pipeline {
    pub(crate) fn parse(stages: Value, environment: &Environment) -> Result<Self> {
        parse::pipeline(stages, &parse::Scope::outermost(environment))
    }

    fn of(stages: Stages) -> Self {
        Self { stages: stages::fuse_joins(stages) }
    }

    /// The same stages, which read `documents` and no collection.
    pub(crate) fn reading(mut self, documents: &[RawDocumentBuf]) -> Result<Self> {
        self.stages.insert(0, Arc::new(Documents::of(documents)?));
        Ok(self)
    }

    /// The same stages, which give nothing before they have read all that they will read.
    pub(crate) fn held_back(mut self) -> Result<Self> {
        self.stages
            .push(Arc::new(Order(Sort::parse(&RawDocumentBuf::new(), &Collation::default())?)));
        Ok(self)
    }

    pub(crate) fn split_find_prefix(mut self) -> (FindPrefix, Self) {
        let mut prefix = FindPrefix::default();
        let taken = self.stages.iter().take_while(|stage| prefix.take_on(stage)).count();
        self.stages.drain(..taken);
        (prefix, self)
    }

    /// Takes off a last stage that writes the output to a collection.
    pub(crate) fn take_destination(&mut self) -> Option<Arc<Destination>> {
        let last: Arc<dyn Any + Send + Sync> =
            self.stages.pop_if(|last| downcast::<Destination>(last).is_some())?;
        last.downcast().ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// False if it begins with documents of its own.
    pub(crate) fn reads_collection(&self) -> bool {
        self.stages.first().is_none_or(|first| downcast::<Documents>(first).is_none())
    }

    /// Whether some stage reads another collection, or the same one again.
    pub(crate) fn joins(&self) -> bool {
        self.stages.iter().any(|stage| stage.joins())
    }

    /// If the pipeline does nothing but count its input, as drivers' `countDocuments` does: its
    /// output for a count that is not zero.
    pub(crate) fn as_count(&self) -> Option<impl FnOnce(u64) -> Result<RawDocumentBuf>> {
        let [only] = &self.stages[..] else { return None };
        downcast::<Group>(only)?.as_count()
    }

    /// What a pipeline makes of `document`, if it has only `$match` and stages that an update may use.
    pub(crate) fn reshape(
        &self,
        mut document: RawDocumentBuf,
        context: &Context,
    ) -> Result<Option<RawDocumentBuf>> {
        for stage in &self.stages {
            match (downcast(stage), downcast::<Transform>(stage)) {
                (Some(Match(filter)), _) if !filter.matches(&document, context)? => {
                    return Ok(None);
                }
                (Some(_), _) => {}
                (_, Some(transform)) => {
                    document = transform.apply(&document, context, &Budget::new())?
                }
                (None, None) => unreachable!("the pipeline only reshapes"),
            }
        }
        check_document_size(document).map(Some)
    }

    fn has(&self, role: Role) -> bool {
        self.stages.iter().any(|stage| stage.role() == role)
    }

    /// Whether some stage needs all of its input before it gives anything.
    fn gathers(&self) -> bool {
        self.has(Role::Orders) || self.summarises()
    }

    fn summarises(&self) -> bool {
        self.has(Role::Summarises)
    }

    /// Whether a row may hold whole documents of which it has no trace, beyond those that a plain
    /// `$group` has collected.
    fn summarises_joins(&self) -> bool {
        let last = self.stages.iter().rposition(|stage| stage.role() == Role::Summarises);
        let holds_documents =
            |stage: &Arc<dyn Stage>| stage.joins() || downcast::<Facet>(stage).is_some();
        last.is_some_and(|last| self.stages[..=last].iter().any(holds_documents))
    }

    /// Whether its output is the same in whatever order its input comes.
    fn ignores_order(&self) -> bool {
        let mut stages = self.stages.iter().take_while(|stage| stage.ignores_order());
        stages.any(|stage| stage.role() == Role::Summarises)
    }

    fn held_bytes(&self) -> usize {
        self.stages.iter().map(|stage| stage.held_bytes()).sum()
    }
}

impl FindPrefix {
    /// False if a find cannot do the stage after those that it has.
    fn take_on(&mut self, stage: &Arc<dyn Stage>) -> bool {
        let is_whole = self.skip == 0 && self.limit.is_none();
        if let Some(Match(filter)) = downcast(stage).filter(|_| is_whole) {
            self.filter = std::mem::take(&mut self.filter).and(filter.clone());
        } else if let Some(Order(sort)) =
            downcast(stage).filter(|_| is_whole && self.sort.is_none())
        {
            self.sort = Some(sort.clone());
        } else {
            return self.narrow(stage);
        }
        true
    }

    /// Takes on a `$skip` or a `$limit`; false for any other stage.
    fn narrow(&mut self, stage: &Arc<dyn Stage>) -> bool {
        match downcast(stage) {
            Some(&Window::Limit(limit)) => {
                self.limit = Some(self.limit.map_or(limit, |old| old.min(limit)))
            }
            // A limit is never brought down to 0, which a find would take for no limit.
            Some(&Window::Skip(skip)) if self.limit.is_none_or(|limit| skip < limit) => {
                self.skip = self.skip.saturating_add(skip);
                self.limit = self.limit.map(|limit| limit - skip);
            }
            _ => return false,
        }
        true
    }
}
