//! `$graphLookup`: an array of the documents that can be reached from a row, link by link.

use super::join_keys::{equals_any, values_at};
use super::lookup::joined;
use super::options::Options;
use super::sub_pipeline::check_source;
use super::unwind::with_path;
use crate::Result;
use crate::query::expression::Expression;
use crate::query::output::Output;
use crate::query::path::Path;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker, stateless};
use crate::query::pipeline::{FindPrefix, Input};
use crate::query::value::whole_number;
use crate::query::work::Budget;
use crate::query::{Environment, Filter, ValueSet, refused};
use bson::RawDocument;
use ebbdb_index::{OwnedValue, Value, field};
use std::sync::Arc;

struct GraphLookup {
    collection: String,
    start: Expression,
    link_from: Path,
    link_to: Path,
    into: Path,
    depth_path: Option<Path>,
    max_depth: i64,
    restriction: Filter,
    environment: Environment,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    #[rustfmt::skip]
    const KNOWN: &[&str] = &["from", "startWith", "connectFromField", "connectToField", "as",
        "depthField", "maxDepth", "restrictSearchWithMatch"];
    let options = Options::read("$graphLookup", operand, KNOWN, [9, 40104])?;
    let collection = options.string("from", 9)?.ok_or_else(|| options.missing("from", 9))?;
    check_source("$graphLookup", Some(collection), true)?;
    let path = |name| options.string(name, 40103)?.map(Path::strict).transpose();
    let required = |name| path(name)?.ok_or_else(|| options.missing(name, 40105));
    options.typed("maxDepth", ("a number", 40100), Value::as_number)?;
    let max_depth = options.typed("maxDepth", ("a whole number", 40102), whole_number)?;
    if max_depth.is_some_and(|depth| depth < 0) {
        return Err(refused(40101, "$graphLookup's maxDepth cannot be negative"));
    }
    let environment = scope.environment.clone();
    let restriction = options.document("restrictSearchWithMatch", 40185)?;
    let restriction =
        restriction.map(|filter| Filter::parse_in(filter, &environment)).transpose()?;
    let start = options.get("startWith").ok_or_else(|| options.missing("startWith", 40105))?;
    one(GraphLookup {
        collection: collection.into(),
        start: Expression::parse(start, &environment)?,
        link_from: required("connectFromField")?,
        link_to: required("connectToField")?,
        into: required("as")?,
        depth_path: path("depthField")?,
        max_depth: max_depth.unwrap_or(i64::MAX),
        restriction: restriction.unwrap_or_default(),
        environment,
    })
}

impl GraphLookup {
    /// Searches breadth first, so each document has the least depth at which it is found.
    fn search(&self, row: &RawDocument, around: &Surroundings) -> Result<Output> {
        let (mut array, mut sought, mut found) =
            (Output::new(), ValueSet::default(), ValueSet::default());
        let mut follow = |value: Value, parts: &[String], frontier: &mut Vec<OwnedValue>| {
            let mut links = Vec::new();
            values_at(value, parts, &mut links);
            frontier
                .extend(links.into_iter().filter(|&link| sought.insert(link)).map(Value::to_owned));
        };
        let (mut frontier, budget) = (Vec::new(), Budget::new());
        if let Some(start) = self.start.evaluate(row, &around.context, &budget)?.value() {
            follow(start, &[], &mut frontier);
        }
        for depth in 0..=self.max_depth {
            if frontier.is_empty() {
                break;
            }
            around.collections.check_time()?;
            let level = std::mem::take(&mut frontier);
            let links: Vec<_> = level.iter().map(OwnedValue::as_value).collect();
            let filter = equals_any(&self.link_to, &links, &self.environment)?;
            let find = FindPrefix {
                filter: filter.and(self.restriction.clone()),
                ..FindPrefix::default()
            };
            let has_null = links.iter().any(|&link| crate::query::value::is_null(link));
            around.collections.each(
                Input::Other(&self.collection, &find),
                false,
                &mut |stored| {
                    let document = &*stored.document;
                    let is_linked = !has_null || self.has_end(document);
                    if is_linked && found.insert(field(document, "_id").unwrap_or(Value::NULL)) {
                        around.note(stored.stamp.until);
                        follow(Value::of_document(document), self.link_from.parts(), &mut frontier);
                        let depth = OwnedValue::from(depth);
                        let marked = self.depth_path.as_ref();
                        let marked = marked
                            .map(|path| with_path(document, path.parts(), Some(depth.as_value())));
                        array.push(Value::of_document(
                            marked.transpose()?.as_deref().unwrap_or(document),
                        ))?;
                    }
                    Ok(true)
                },
            )?;
        }
        Ok(array)
    }

    /// Unlike in a filter, null here does not match a field that is missing.
    fn has_end(&self, document: &RawDocument) -> bool {
        let mut ends = Vec::new();
        values_at(Value::of_document(document), self.link_to.parts(), &mut ends);
        !ends.is_empty()
    }
}

impl Stage for GraphLookup {
    fn role(&self) -> Role {
        Role::Maps
    }

    fn apply<'a>(
        &self,
        row: Row<'a>,
        redo: Redo,
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        let found = around.at_one_moment(|around| self.search(&row.document, around))?;
        joined(row, redo.stage, &self.into, found).map(Some)
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        stateless(self, place)
    }

    fn joins(&self) -> bool {
        true
    }
}
