//! Reads the stages of a pipeline.

use super::group::Group;
use super::unwind::Unwind;
use super::{Stage, Transform};
use crate::query::expression::Expression;
use crate::query::limits::MAX_STAGES;
use crate::query::value::{
    document_for, elements, leading_operator, text, whole_number, wrong_type,
};
use crate::query::{Environment, Filter, Projection, Sort, refused, unknown_name};
use crate::{Code, Error, Result};
use bson::{RawDocument, rawdoc};
use ebbdb_index::{Value, field, fields};

const UNSUPPORTED: &str = "$bucket $bucketAuto $changeStream $changeStreamSplitLargeEvent \
    $collStats $currentOp $densify $documents $facet $fill $geoNear $graphLookup $indexStats \
    $listCatalog $listClusterCatalog $listLocalSessions $listSampledQueries $listSearchIndexes \
    $listSessions $lookup $merge $out $planCacheStats $querySettings $queryStats $rankFusion \
    $redact $sample $score $scoreFusion $search $searchMeta $setWindowFields \
    $shardedDataDistribution $unionWith $vectorSearch";

pub(super) fn stages(pipeline: Value, environment: &Environment) -> Result<Vec<Stage>> {
    let mut stages = Vec::new();
    for (name, operand) in named_stages(pipeline)? {
        stages.push(stage(&name, operand, environment)?);
        if name == "$sortByCount" {
            stages.push(Stage::Sort(Sort::parse(&rawdoc! { "count": -1 })?));
        }
    }
    Ok(stages)
}

/// The stages of a pipeline that is an update.
pub(in crate::query) fn update_stages(
    pipeline: Value,
    environment: &Environment,
) -> Result<Vec<Transform>> {
    let transform = |(name, operand): (String, Value)| match stage(&name, operand, environment) {
        Ok(Stage::Transform(transform)) => Ok(transform),
        Ok(_) => Err(Error::refused(Code::INVALID_OPTIONS, format!("an update cannot use {name}"))),
        Err(error) => Err(error),
    };
    named_stages(pipeline)?.into_iter().map(transform).collect()
}

fn named_stages(pipeline: Value<'_>) -> Result<Vec<(String, Value<'_>)>> {
    let not_array = || wrong_type(Code::TYPE_MISMATCH, "a pipeline", "an array", Some(pipeline));
    let mut named = Vec::new();
    for stage in elements(pipeline).ok_or_else(not_array)? {
        if named.len() == MAX_STAGES {
            return Err(refused(
                7749501,
                format!("a pipeline may have at most {MAX_STAGES} stages"),
            ));
        }
        let mut fields = fields(document_for("a stage", stage, Code::TYPE_MISMATCH)?);
        match (fields.next(), fields.next()) {
            (Some((name, operand)), None) => named.push((text(name).into_owned(), operand)),
            _ => return Err(refused(40323, "a stage must have exactly one field")),
        }
    }
    Ok(named)
}

fn stage(name: &str, operand: Value, environment: &Environment) -> Result<Stage> {
    let document = |code| document_for(name, operand, Code(code));
    let reshape = |projection| Stage::Transform(Transform::Reshape(projection));
    let replace =
        |root| Ok(Stage::Transform(Transform::ReplaceRoot(Expression::parse(root, environment)?)));
    match name {
        "$match" => Filter::parse_in(document(15959)?, environment).map(Stage::Match),
        "$sort" if document(15973)?.is_empty() => Err(refused(15976, "$sort needs a field")),
        "$sort" => Sort::parse(document(15973)?).map(Stage::Sort),
        "$skip" => count(name, operand, 5107200).map(Stage::Skip),
        "$limit" => match count(name, operand, 5107201)? {
            0 => Err(refused(15958, "$limit must be above 0")),
            limit => Ok(Stage::Limit(limit)),
        },
        "$project" => Projection::parse_project_stage(document(15969)?, environment).map(reshape),
        "$set" | "$addFields" => {
            Projection::parse_set_stage(document(40272)?, environment).map(reshape)
        }
        "$unset" => Projection::parse_unset_stage(operand).map(reshape),
        "$replaceRoot" => replace(new_root(document(40229)?)?),
        "$replaceWith" => replace(operand),
        "$unwind" => Unwind::parse(operand).map(Stage::Unwind),
        "$group" => Group::parse(document(15947)?, environment).map(Stage::Group),
        "$count" => Ok(Stage::Group(Group::counting(None, count_field(operand)?))),
        "$sortByCount" => {
            Ok(Stage::Group(Group::counting(Some(count_key(operand, environment)?), "count")))
        }
        _ => Err(unknown_name("pipeline stage", name, UNSUPPORTED, Code(40324))),
    }
}

fn count(stage: &str, operand: Value, code: i32) -> Result<u64> {
    let count = whole_number(operand).and_then(|count| u64::try_from(count).ok());
    count.ok_or_else(|| refused(code, format!("{stage} needs a whole number that is not negative")))
}

fn new_root(options: &RawDocument) -> Result<Value<'_>> {
    if let Some((name, _)) = fields(options).find(|(name, _)| *name != b"newRoot") {
        let message = format!("$replaceRoot has no option {:?}", text(name));
        return Err(Error::refused(Code::IDL_UNKNOWN_FIELD, message));
    }
    field(options, "newRoot")
        .ok_or_else(|| Error::refused(Code::IDL_FAILED_TO_PARSE, "$replaceRoot needs newRoot"))
}

fn count_field(operand: Value<'_>) -> Result<&str> {
    let code = match operand.as_str() {
        None => 40156,
        Some("") => 40157,
        Some(name) if name.starts_with('$') => 40158,
        Some(name) if name.contains('\0') => 40159,
        Some(name) if name.contains('.') => 40160,
        Some("_id") => 9039800,
        Some(name) => return Ok(name),
    };
    Err(refused(code, "$count needs the name of a field: not _id, with no dot and no leading $"))
}

fn count_key(operand: Value, environment: &Environment) -> Result<Expression> {
    let code = match (operand.as_str(), operand.as_document()) {
        (Some(path), _) if !path.starts_with('$') => 40148,
        (_, Some(_)) if leading_operator(operand).is_none() => 40147,
        (None, None) => 40149,
        _ => return Expression::parse(operand, environment),
    };
    Err(refused(code, "$sortByCount needs a path that begins with $, or an operator"))
}
