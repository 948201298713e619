//! `$lookup`: an array of the documents that another collection has for a row.

use super::join_keys::{equals_any, values_at};
use super::options::Options;
use super::sub_pipeline::{Binding, SubPipeline};
use super::unwind::with_path;
use crate::Result;
use crate::query::expression::{Expression, new_variable};
use crate::query::output::Output;
use crate::query::path::Path;
use crate::query::pipeline::Stages;
use crate::query::pipeline::collections::Stamp;
use crate::query::pipeline::parse::Parent;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::row::Step;
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker, stateless};
use crate::query::value::{Datum, text};
use crate::query::work::Budget;
use crate::query::{Context, Environment, refused};
use bson::RawDocument;
use ebbdb_index::{Value, fields};
use std::sync::Arc;

pub(super) struct Lookup {
    pub into: Path,
    /// `localField` and `foreignField`.
    equality: Option<(Path, Path)>,
    variables: Variables,
    pub pipeline: SubPipeline,
}

/// The `let` of a stage, whose values come from each row.
#[derive(Default)]
pub(super) struct Variables(Vec<(String, Expression)>);

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    const KNOWN: &[&str] = &["from", "as", "localField", "foreignField", "let", "pipeline"];
    let options = Options::read("$lookup", operand, KNOWN, [9, 40415])?;
    let (from, stages) = (options.string("from", 9)?, options.get("pipeline"));
    if from.is_none() && stages.is_none() {
        return Err(options.missing("from", 9));
    }
    let into =
        Path::strict(options.string("as", 14)?.ok_or_else(|| options.missing("as", 40414))?)?;
    let path = |name| {
        options.string(name, 14)?.filter(|path| !path.is_empty()).map(Path::strict).transpose()
    };
    let equality = match (path("localField")?, path("foreignField")?) {
        (Some(local), Some(foreign)) => Some((local, foreign)),
        (None, None) if stages.is_some() => None,
        _ => {
            return Err(refused(
                9,
                "$lookup needs both localField and foreignField, or a pipeline and neither",
            ));
        }
    };
    let definitions = options.document("let", 14)?;
    if definitions.is_some() && stages.is_none() {
        return Err(refused(9, "$lookup's `let` needs a pipeline"));
    }
    let variables = Variables::parse(definitions, &scope.environment)?;
    let within = scope.within(Parent::Lookup)?;
    let pipeline =
        SubPipeline::parse(from, stages, &variables.names(), equality.is_some(), within)?;
    one(Lookup { into, equality, variables, pipeline })
}

impl Variables {
    pub fn parse(definitions: Option<&RawDocument>, environment: &Environment) -> Result<Self> {
        let variable = |(name, value)| {
            Ok((new_variable(&text(name))?, Expression::parse(value, environment)?))
        };
        definitions.map(fields).unwrap_or_default().map(variable).collect::<Result<_>>().map(Self)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub fn values(
        &self,
        row: &RawDocument,
        context: &Context,
    ) -> Result<Vec<(String, Datum<'static>)>> {
        let budget = Budget::new();
        let value = |(name, expression): &(String, Expression)| {
            Ok((name.clone(), expression.evaluate(row, context, &budget)?.into_owned()))
        };
        self.0.iter().map(value).collect()
    }
}

impl Lookup {
    pub fn binding(&self, row: &RawDocument, context: &Context) -> Result<Binding> {
        let equality = self.equality.as_ref().map(|(local, foreign)| {
            let mut values = Vec::new();
            values_at(Value::of_document(row), local.parts(), &mut values);
            let values = if values.is_empty() { &[Value::NULL] } else { &values[..] };
            equals_any(foreign, values, &self.pipeline.scope().environment)
        });
        Ok(Binding {
            variables: self.variables.values(row, context)?,
            equality: equality.transpose()?,
        })
    }
}

/// The row with what stage number `stage` has read for it, at `path`.
pub(super) fn joined(
    row: Row,
    stage: usize,
    path: &Path,
    (array, stamp): (Output, Stamp),
) -> Result<Row<'static>> {
    let document = with_path(&row.document, path.parts(), Some(array.into_array().as_value()))?;
    let mut joined = Row { trace: row.trace, ..Row::new(document, false) };
    joined.note(|| Step::Joined {
        stage,
        input: Arc::new(row.document.into_owned()),
        stamp,
        partner: None,
    });
    Ok(joined)
}

impl Stage for Lookup {
    fn role(&self) -> Role {
        Role::Maps
    }

    fn apply<'a>(
        &self,
        row: Row<'a>,
        redo: Redo,
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        let found = around.at_one_moment(|around| {
            let (binding, mut array) =
                (self.binding(&row.document, &around.context)?, Output::new());
            let collect = |found: Row| array.push(Value::of_document(&found.document));
            self.pipeline.run(binding, false, around, collect)?;
            Ok(array)
        })?;
        joined(row, redo.stage, &self.into, found).map(Some)
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        stateless(self, place)
    }

    fn joins(&self) -> bool {
        true
    }

    fn held_bytes(&self) -> usize {
        self.pipeline.held_bytes()
    }
}
