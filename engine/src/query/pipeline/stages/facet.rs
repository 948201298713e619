//! `$facet`: several pipelines over the same rows, whose outputs become the arrays of one document.

use crate::Result;
use crate::query::output::Output;
use crate::query::output::check_size;
use crate::query::path::check_name;
use crate::query::pipeline::Pipeline;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{self, Parent};
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::run::Run;
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use crate::query::refused;
use crate::query::value::{elements, text};
use bson::RawDocumentBuf;
use ebbdb_index::{Value, fields};
use std::sync::Arc;

pub(in crate::query::pipeline) struct Facet(Vec<(String, Pipeline)>);

struct Faceting {
    facet: Arc<Facet>,
    is_traced: bool,
    runs: Vec<(Run, Output)>,
    /// Of all outputs together.
    bytes: usize,
    output: Option<RawDocumentBuf>,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    let given = operand.as_document().filter(|given| !given.is_empty());
    let given = given.ok_or_else(|| refused(40169, "$facet needs a document of pipelines"))?;
    let (scope, mut facets) = (scope.within(Parent::Facet)?, Vec::new());
    for (name, stages) in fields(given) {
        let name = text(name).into_owned();
        check_name(&name)?;
        let wrong = |code| refused(code, format!("$facet's {name:?} must be an array of stages"));
        if elements(stages).ok_or_else(|| wrong(40170))?.any(|stage| stage.as_document().is_none())
        {
            return Err(wrong(40171));
        }
        facets.push((name, parse::pipeline(stages, &scope)?));
    }
    one(Facet(facets))
}

impl Stage for Facet {
    fn role(&self) -> Role {
        Role::Summarises
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        let runs = self.0.iter().map(|(_, pipeline)| (Run::new(pipeline, false), Output::new()));
        let (runs, is_traced) = (runs.collect(), place.is_traced);
        Box::new(Faceting { facet: self, is_traced, runs, bytes: 0, output: None })
    }

    fn ignores_order(&self) -> bool {
        self.0.iter().all(|(_, pipeline)| pipeline.ignores_order())
    }

    fn joins(&self) -> bool {
        self.0.iter().any(|(_, pipeline)| pipeline.joins())
    }

    fn held_bytes(&self) -> usize {
        self.0.iter().map(|(_, pipeline)| pipeline.held_bytes()).sum()
    }
}

fn collect(row: &Row, array: &mut Output, bytes: &mut usize) -> Result<()> {
    *bytes += row.document.as_bytes().len();
    check_size(*bytes)?;
    array.push(Value::of_document(&row.document))
}

impl Worker for Faceting {
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        for (run, array) in self.runs.iter_mut().filter(|(run, _)| run.wants_input()) {
            around.collections.check_time()?;
            run.feed(row.borrowed(), around, |row| collect(&row, array, &mut self.bytes))?;
        }
        Ok(None)
    }

    fn is_satisfied(&self) -> bool {
        !self.runs.iter().any(|(run, _)| run.wants_input())
    }

    fn end(&mut self, is_shuffled: bool, around: &Surroundings) -> Result<()> {
        let mut output = Output::new();
        for ((name, _), (mut run, mut array)) in self.facet.0.iter().zip(self.runs.drain(..)) {
            run.is_shuffled = is_shuffled;
            run.end_input(around)?;
            while let Some(row) = run.pull(around)? {
                collect(&row, &mut array, &mut self.bytes)?;
            }
            output.append(name, Some(array.into_array().as_value()))?;
        }
        self.output = Some(output.into_document());
        Ok(())
    }

    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        Ok(self.output.take().map(|document| Row::new(document, self.is_traced)))
    }
}
