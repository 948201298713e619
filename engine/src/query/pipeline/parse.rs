//! Reads a pipeline: the table of stages, and where each may stand.

use super::stage::Stage;
use super::stages::{self, Transform};
use super::{Pipeline, Stages, downcast};
use crate::query::limits::{MAX_PIPELINE_DEPTH, MAX_STAGES};
use crate::query::value::{document_for, elements, text, wrong_type};
use crate::query::{Environment, refused, unknown_name};
use crate::{Code, Error, Result};
use ebbdb_index::{Value, fields};
use std::sync::Arc;

/// Reads a stage's operand. It may stand for several stages.
type Parse = fn(Value, &Scope) -> Result<Stages>;

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Any,
    First,
    Last,
}

static STAGES: &[(&str, Position, Parse)] = &[
    ("$addFields", Position::Any, stages::transform::set),
    ("$bucket", Position::Any, stages::bucket::parse),
    ("$bucketAuto", Position::Any, stages::bucket_auto::parse),
    ("$count", Position::Any, stages::group::count),
    ("$documents", Position::First, stages::documents::parse),
    ("$facet", Position::Any, stages::facet::parse),
    ("$graphLookup", Position::Any, stages::graph_lookup::parse),
    ("$group", Position::Any, stages::group::parse),
    ("$limit", Position::Any, stages::window::limit),
    ("$lookup", Position::Any, stages::lookup::parse),
    ("$match", Position::Any, stages::filter::parse),
    ("$merge", Position::Last, stages::destination::merge),
    ("$out", Position::Last, stages::destination::out),
    ("$project", Position::Any, stages::transform::project),
    ("$replaceRoot", Position::Any, stages::transform::replace_root),
    ("$replaceWith", Position::Any, stages::transform::replace_with),
    ("$sample", Position::Any, stages::order::sample),
    ("$set", Position::Any, stages::transform::set),
    ("$skip", Position::Any, stages::window::skip),
    ("$sort", Position::Any, stages::order::sort),
    ("$sortByCount", Position::Any, stages::group::sort_by_count),
    ("$unionWith", Position::Any, stages::union::parse),
    ("$unset", Position::Any, stages::transform::unset),
    ("$unwind", Position::Any, stages::unwind::parse),
];

const UNSUPPORTED: &str = "$changeStream $changeStreamSplitLargeEvent $collStats $currentOp \
    $densify $fill $geoNear $indexStats $listCatalog $listClusterCatalog $listLocalSessions \
    $listSampledQueries $listSearchIndexes $listSessions $planCacheStats $querySettings \
    $queryStats $rankFusion $redact $score $scoreFusion $search $searchMeta $setWindowFields \
    $shardedDataDistribution $vectorSearch";

/// What a stage is parsed in.
#[derive(Clone)]
pub(super) struct Scope {
    pub environment: Environment,
    /// The stage whose pipeline it belongs to.
    parent: Option<Parent>,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    Facet,
    Lookup,
    Union,
}

impl Scope {
    pub fn outermost(environment: &Environment) -> Self {
        Self { environment: environment.clone(), parent: None, depth: 0 }
    }

    /// For the pipeline of a stage in this one.
    pub fn within(&self, parent: Parent) -> Result<Self> {
        let depth = self.depth + usize::from(parent != Parent::Facet);
        if depth > MAX_PIPELINE_DEPTH {
            let message = format!("pipelines may nest at most {MAX_PIPELINE_DEPTH} deep");
            return Err(Error::refused(Code::MAX_SUB_PIPELINE_DEPTH_EXCEEDED, message));
        }
        Ok(Self { environment: self.environment.clone(), parent: Some(parent), depth })
    }

    pub fn with(&self, environment: Environment) -> Self {
        Self { environment, ..*self }
    }
}

/// A stage that has not been parsed.
pub(super) struct Named<'a> {
    pub name: &'static str,
    pub operand: Value<'a>,
    pub parse: Parse,
}

pub(super) fn one(stage: impl Stage) -> Result<Stages> {
    Ok(vec![Arc::new(stage)])
}

pub(super) fn pipeline(stages: Value, scope: &Scope) -> Result<Pipeline> {
    let mut parsed = Stages::new();
    for stage in named_stages(stages, scope)? {
        let Named { operand, parse, .. } = stage?;
        parsed.extend(parse(operand, scope)?);
    }
    Ok(Pipeline::of(parsed))
}

/// The stages of a pipeline that is an update.
pub(in crate::query) fn update_stages(
    pipeline: Value,
    environment: &Environment,
) -> Result<Vec<Transform>> {
    let scope = Scope::outermost(environment);
    let transform = |stage: Result<Named>| {
        let Named { name, operand, parse } = stage?;
        let transform = parse(operand, &scope)?.first().and_then(downcast::<Transform>).cloned();
        transform.ok_or_else(|| {
            Error::refused(Code::INVALID_OPTIONS, format!("an update cannot use {name}"))
        })
    };
    named_stages(pipeline, &scope)?.map(transform).collect()
}

/// A pipeline's stages, each known and in a place where it may stand.
pub(super) fn named_stages<'a>(
    pipeline: Value<'a>,
    scope: &Scope,
) -> Result<impl Iterator<Item = Result<Named<'a>>> + use<'a>> {
    let not_array = || wrong_type(Code::TYPE_MISMATCH, "a pipeline", "an array", Some(pipeline));
    let mut all = Vec::new();
    for stage in elements(pipeline).ok_or_else(not_array)? {
        if all.len() == MAX_STAGES {
            let message = format!("a pipeline may have at most {MAX_STAGES} stages");
            return Err(refused(7749501, message));
        }
        let mut fields = fields(document_for("a stage", stage, Code::TYPE_MISMATCH)?);
        match (fields.next(), fields.next()) {
            (Some(only), None) => all.push(only),
            _ => return Err(refused(40323, "a stage must have exactly one field")),
        }
    }
    let (count, parent) = (all.len(), scope.parent);
    Ok(all.into_iter().enumerate().map(move |(number, (name, operand))| {
        let Some(&(name, position, parse)) = STAGES.iter().find(|row| row.0.as_bytes() == name)
        else {
            return Err(unknown_name("pipeline stage", &text(name), UNSUPPORTED, Code(40324)));
        };
        let (code, rule) = match (position, parent) {
            (_, Some(Parent::Facet)) if position != Position::Any || name == "$facet" => {
                (40600, "cannot be used in $facet")
            }
            (Position::Last, Some(Parent::Lookup)) => (51047, "cannot be used in $lookup"),
            (Position::Last, Some(Parent::Union)) => (31441, "cannot be used in $unionWith"),
            (Position::Last, _) if number + 1 < count => (40601, "must be the last stage"),
            (Position::First, _) if number > 0 => (40602, "must be the first stage"),
            _ => return Ok(Named { name, operand, parse }),
        };
        Err(refused(code, format!("{name} {rule}")))
    }))
}
