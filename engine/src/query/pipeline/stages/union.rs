//! `$unionWith`: the output of another pipeline, after the last row.

use super::options::Options;
use super::sub_pipeline::{Query, check_source};
use crate::Result;
use crate::query::pipeline::Stages;
use crate::query::pipeline::execution::Execution;
use crate::query::pipeline::parse::{self, Parent};
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::refresh::Since;
use crate::query::pipeline::row::Row;
use crate::query::pipeline::row::Step;
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use ebbdb_index::Value;
use std::sync::Arc;

pub(in crate::query::pipeline) struct Union(Query);

struct Uniting {
    union: Arc<Union>,
    place: Place,
    /// `None` until the input has ended.
    execution: Option<Execution>,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    let (collection, stages) = match operand.as_str() {
        Some(collection) => (Some(collection), None),
        None => {
            let options = Options::read("$unionWith", operand, &["coll", "pipeline"], [9, 40415])?;
            (options.string("coll", 14)?, options.get("pipeline"))
        }
    };
    let scope = scope.within(Parent::Union)?;
    let pipeline =
        stages.map(|stages| parse::pipeline(stages, &scope)).transpose()?.unwrap_or_default();
    check_source("$unionWith", collection, pipeline.reads_collection())?;
    one(Union(Query::new(collection.map(Arc::from), pipeline)))
}

impl Union {
    /// Makes a row of its own pipeline into one of the pipeline in which it is stage number `stage`.
    pub fn adopt(row: Row<'static>, stage: usize) -> Row<'static> {
        Row { trace: row.trace.map(|trace| vec![Step::Appended { stage, trace }]), ..row }
    }

    /// What has become of a row that has this trace in its own pipeline.
    pub fn since(&self, trace: &[Step], around: &Surroundings) -> Result<Since> {
        self.0.rest.since(trace, self.0.input(), around)
    }
}

impl Stage for Union {
    fn role(&self) -> Role {
        Role::Appends
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        Box::new(Uniting { union: self, place, execution: None })
    }

    fn ignores_order(&self) -> bool {
        true
    }

    fn joins(&self) -> bool {
        true
    }

    fn held_bytes(&self) -> usize {
        self.0.rest.held_bytes()
    }
}

impl Worker for Uniting {
    fn take<'a>(&mut self, row: Row<'a>, _: &Surroundings) -> Result<Option<Row<'a>>> {
        Ok(Some(row))
    }

    fn end(&mut self, _: bool, around: &Surroundings) -> Result<()> {
        let Union(query) = &*self.union;
        self.execution =
            Some(Execution::open(&query.rest, query.input(), self.place.is_traced, around)?);
        Ok(())
    }

    fn next(&mut self, around: &Surroundings) -> Result<Option<Row<'static>>> {
        let Some(execution) = &mut self.execution else { return Ok(None) };
        Ok(execution.next(around)?.map(|row| Union::adopt(row, self.place.stage)))
    }

    fn held_bytes(&self) -> usize {
        self.execution.as_ref().map_or(0, Execution::held_bytes)
    }
}
