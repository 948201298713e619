//! Reshaping documents: a find's projection, and the stages `$project`, `$set` and `$unset`.

mod parse;
mod tree;

use super::output::{Output, with_field};
use super::path::Path;
use super::value::elements;
use super::work::Budget;
use super::{Context, Environment, Filter};
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{OwnedValue, Value, field};
use parse::{Dialect, Parser};
use tree::{Mode, Pass, Tree};

/// A parsed projection. An empty one keeps everything.
#[derive(Clone, Debug)]
pub(crate) struct Projection {
    mode: Mode,
    tree: Tree,
    /// The path before `.$`, whose array is cut down to the element that the filter matched.
    positional: Option<Path>,
}

impl Projection {
    /// Parses the projection of a find.
    pub(crate) fn parse(projection: &RawDocument, environment: &Environment) -> Result<Self> {
        Parser::new(Dialect::Find, environment).projection(projection)
    }

    pub(super) fn parse_project_stage(
        projection: &RawDocument,
        environment: &Environment,
    ) -> Result<Self> {
        if projection.is_empty() {
            return Err(Error::refused(Code(51272), "$project needs at least one field"));
        }
        Parser::new(Dialect::Stage, environment).projection(projection)
    }

    pub(super) fn parse_set_stage(
        additions: &RawDocument,
        environment: &Environment,
    ) -> Result<Self> {
        Ok(Self {
            mode: Mode::Add,
            tree: parse::additions(additions, environment)?,
            positional: None,
        })
    }

    pub(super) fn parse_unset_stage(paths: Value) -> Result<Self> {
        Ok(Self { mode: Mode::Exclude, tree: parse::removals(paths)?, positional: None })
    }

    /// Projects a document that `filter` matched.
    pub(crate) fn apply(
        &self,
        document: &RawDocument,
        filter: &Filter,
        context: &Context,
    ) -> Result<RawDocumentBuf> {
        let projected = self.reshape(document, context, &Budget::new())?;
        match &self.positional {
            Some(path) => {
                keep_position(&projected, path.parts(), filter.matched_position(document))
            }
            None => Ok(projected),
        }
    }

    pub(super) fn reshape(
        &self,
        root: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<RawDocumentBuf> {
        Pass { mode: self.mode, root, context, budget }.document(&self.tree, Some(root))
    }
}

/// Cuts the first array on the path down to one element.
fn keep_position(
    document: &RawDocument,
    parts: &[String],
    position: Option<usize>,
) -> Result<RawDocumentBuf> {
    let unmatched = |code| {
        Error::refused(Code(code), "projecting `.$` needs a filter that matches in that array")
    };
    let Some((part, rest)) = parts.split_first() else { return Ok(document.to_owned()) };
    let child = field(document, part).unwrap_or(Value::NULL);
    let cut: OwnedValue = match (elements(child), child.as_document()) {
        (Some(mut array), _) => {
            let found = position.ok_or_else(|| unmatched(51246))?;
            Output::array_of([array.nth(found).ok_or_else(|| unmatched(51247))?])?
        }
        (_, Some(nested)) => keep_position(nested, rest, position)?.into(),
        _ => return Ok(document.to_owned()),
    };
    with_field(document, part, Some(cut.as_value()))
}
