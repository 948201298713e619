//! Updates: a replacement, a pipeline, or operators such as `$set`.
//!
//! Operators become one tree of paths (`tree.rs`), which `apply.rs` runs over a document's bytes.
//! To add an operator, give it a `Modifier` in `modifier.rs`.

mod apply;
mod array;
mod assign;
mod describe;
mod modifier;
mod parse;
mod tree;

use super::filter::ElementFilter;
use super::output::{Output, check_document_size};
use super::path::Path;
use super::pipeline::{Transform, update_stages};
use super::value::{identical, is_array, leading_operator, text, wrong_type};
use super::work::Budget;
use super::{Context, Environment, Filter};
use crate::{Code, Error, Result};
use apply::Pass;
use assign::{Assignments, Increment};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Value, compare, field, fields};
use modifier::Modifier;
use tree::Tree;

/// A parsed update.
#[derive(Clone, Debug)]
pub(crate) struct Update(Form);

/// What an update makes of one document.
pub(crate) struct Updated {
    pub document: RawDocumentBuf,
    /// Whether MongoDB counts the document in `nModified` even if its bytes are as they were, as
    /// after a `$push` that its own `$slice` undoes.
    pub counts_as_change: bool,
}

#[derive(Clone, Debug)]
enum Form {
    Replacement(RawDocumentBuf),
    Pipeline(Vec<Transform>),
    Operators(Operators),
    Assignments(Assignments),
    Increment(Increment),
}

#[derive(Clone, Debug, Default)]
struct Operators {
    tree: Tree,
    array_filters: Vec<ElementFilter>,
    /// Whether a path holds `$`, whose position takes a second run of the filter to find.
    is_positional: bool,
    collation: Collation,
}

impl Update {
    pub(crate) fn parse(
        update: Value,
        array_filters: Option<Value>,
        environment: &Environment,
    ) -> Result<Self> {
        let array_filters = parse::array_filters(array_filters, environment.collation())?;
        if is_array(update) {
            if !array_filters.is_empty() {
                let message = "a pipeline update takes no arrayFilters: use $map or $filter";
                return Err(Error::refused(Code::FAILED_TO_PARSE, message));
            }
            return Ok(Self(Form::Pipeline(update_stages(update, environment)?)));
        }
        let document = update.as_document().ok_or_else(|| {
            wrong_type(Code::FAILED_TO_PARSE, "an update", "a document or an array", Some(update))
        })?;
        if array_filters.is_empty() {
            if let Some(assignments) = Assignments::of(document) {
                return Ok(Self(Form::Assignments(assignments)));
            }
            if let Some(increment) = Increment::of(document) {
                return Ok(Self(Form::Increment(increment)));
            }
        }
        Ok(Self(match leading_operator(update) {
            Some(_) => {
                Form::Operators(parse::operators(document, array_filters, environment.collation())?)
            }
            None => Form::Replacement(document.to_owned()),
        }))
    }

    pub(crate) fn is_replacement(&self) -> bool {
        matches!(self.0, Form::Replacement(_))
    }

    /// The new version of a document that `filter` matched.
    pub(crate) fn apply(
        &self,
        document: &RawDocument,
        filter: &Filter,
        context: &Context,
    ) -> Result<Updated> {
        self.rewrite(document, Some(filter), context)
    }

    /// MongoDB's `updateDescription`, for a `new` version that this update has made of `old`.
    pub(crate) fn describe(&self, old: &RawDocument, new: &RawDocument) -> RawDocumentBuf {
        let paths = if let Form::Operators(it) = &self.0 { Some(&it.tree) } else { None };
        describe::describe(paths, old, new)
    }

    /// The document to insert when `filter` matched none. It may lack an `_id`.
    pub(crate) fn upsert(&self, filter: &Filter, context: &Context) -> Result<RawDocumentBuf> {
        filter.check_upsert()?;
        Ok(self.rewrite(&self.seed(filter, context)?, None, context)?.document)
    }

    /// The document that an upsert starts from: the filter's equalities, or only its `_id`.
    fn seed(&self, filter: &Filter, context: &Context) -> Result<RawDocumentBuf> {
        let mut seed = Operators::default();
        for (path, value) in filter.equalities() {
            if self.is_replacement() && path.starts_with("_id.") {
                let message = "to upsert a replacement, the filter must give the whole _id";
                return Err(Error::refused(Code::NOT_EXACT_VALUE_FIELD, message));
            }
            if !self.is_replacement() || path == "_id" {
                let set = Modifier::Set(value.to_owned());
                seed.tree.insert_literal(&Path::new(path)?, set).map_err(|_| {
                    let message = format!("an upsert cannot tell which value to give {path:?}");
                    Error::refused(Code::NOT_SINGLE_VALUE_FIELD, message)
                })?;
            }
        }
        Ok(Pass::new(&seed, &RawDocumentBuf::new(), None, context).run()?.unwrap_or_default())
    }

    /// `matched_by` is `None` for an insert.
    fn rewrite(
        &self,
        old: &RawDocument,
        matched_by: Option<&Filter>,
        context: &Context,
    ) -> Result<Updated> {
        let old_id = field(old, "_id");
        // MongoDB compares a whole new document with the old one before it puts `_id` in place.
        let replaced_by = |new: &RawDocument| {
            Ok::<_, Error>((
                with_id(new, old_id)?,
                !new.is_empty() && new.as_bytes() != old.as_bytes(),
            ))
        };
        let (new, counts_as_change) = match &self.0 {
            Form::Assignments(assignments) => (assignments.apply(old)?, false),
            Form::Increment(increment) => {
                increment.apply(old)?.map_or_else(|| (old.to_owned(), false), |new| (new, true))
            }
            Form::Replacement(new) => {
                fields(new).try_for_each(|(name, _)| check_top_level_name(name))?;
                replaced_by(new)?
            }
            Form::Pipeline(stages) => {
                let budget = Budget::new();
                let run = |document: RawDocumentBuf, stage: &Transform| {
                    stage.apply(&document, context, &budget)
                };
                replaced_by(&stages.iter().try_fold(old.to_owned(), run)?)?
            }
            Form::Operators(operators) => {
                let new = Pass::new(operators, old, matched_by, context).run()?;
                let has_acted = new.is_some();
                let new = new.unwrap_or_else(|| old.to_owned());
                let is_kept = |old| field(&new, "_id").is_some_and(|new| identical(old, new));
                if !old_id.is_none_or(is_kept) {
                    return Err(id_changed());
                }
                (new, has_acted)
            }
        };
        Ok(Updated { document: check_document_size(new)?, counts_as_change })
    }
}

/// The new document with `_id` first: its own, which must equal the old one, or else the old one.
fn with_id(new: &RawDocument, old_id: Option<Value>) -> Result<RawDocumentBuf> {
    let id = field(new, "_id").or(old_id);
    if id.zip(old_id).is_some_and(|(id, old_id)| compare(id, old_id).is_ne()) {
        return Err(id_changed());
    }
    let mut output = Output::like(Value::of_document(new));
    output.append("_id", id)?;
    for (name, value) in fields(new).filter(|(name, _)| *name != b"_id") {
        output.keep(name, value)?;
    }
    Ok(output.into_document())
}

fn id_changed() -> Error {
    let message = "an update cannot change _id: insert a new document and delete the old one";
    Error::refused(Code::IMMUTABLE_FIELD, message)
}

/// At the top level, such a name is most likely an operator in the wrong place.
fn check_top_level_name(name: &[u8]) -> Result<()> {
    if name.starts_with(b"$") {
        // An update left with only its plain fields would replace the whole document.
        let message = format!(
            "an update cannot write the top-level field {:?}: if it is an operator, put the plain \
             fields beside it into $set. A pipeline with $setField writes such a name",
            text(name)
        );
        return Err(Error::refused(Code::DOLLAR_PREFIXED_FIELD_NAME, message));
    }
    Ok(())
}
