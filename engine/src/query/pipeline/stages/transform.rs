//! `$project`, `$set`, `$unset`, `$replaceRoot` and `$replaceWith`.

use super::options::Options;
use crate::query::expression::Expression;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker, stateless};
use crate::query::value::{document_for, wrong_type};
use crate::query::work::Budget;
use crate::query::{Context, Projection};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::Value;
use std::sync::Arc;

/// A stage that turns each document into one other, as an update's stages must.
#[derive(Clone, Debug)]
pub(in crate::query) enum Transform {
    Reshape(Projection),
    ReplaceRoot(Expression),
}

pub(in crate::query::pipeline) fn project(operand: Value, scope: &Scope) -> Result<Stages> {
    let fields = document_for("$project", operand, Code(15969))?;
    one(Transform::Reshape(Projection::parse_project_stage(fields, &scope.environment)?))
}

pub(in crate::query::pipeline) fn set(operand: Value, scope: &Scope) -> Result<Stages> {
    let fields = document_for("$set or $addFields", operand, Code(40272))?;
    one(Transform::Reshape(Projection::parse_set_stage(fields, &scope.environment)?))
}

pub(in crate::query::pipeline) fn unset(operand: Value, _: &Scope) -> Result<Stages> {
    one(Transform::Reshape(Projection::parse_unset_stage(operand)?))
}

pub(in crate::query::pipeline) fn replace_root(operand: Value, scope: &Scope) -> Result<Stages> {
    let options = Options::read("$replaceRoot", operand, &["newRoot"], [40229, 40415])?;
    replace_with(options.get("newRoot").ok_or_else(|| options.missing("newRoot", 40414))?, scope)
}

pub(in crate::query::pipeline) fn replace_with(operand: Value, scope: &Scope) -> Result<Stages> {
    one(Transform::ReplaceRoot(Expression::parse(operand, &scope.environment)?))
}

impl Transform {
    pub fn apply(
        &self,
        document: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<RawDocumentBuf> {
        budget.step(Value::of_document(document))?;
        match self {
            Self::Reshape(projection) => projection.reshape(document, context, budget),
            Self::ReplaceRoot(expression) => {
                let root = expression.evaluate(document, context, budget)?;
                let not_document =
                    || wrong_type(Code(40228), "the new root", "a document", root.value());
                Ok(root.or_null().as_document().ok_or_else(not_document)?.to_owned())
            }
        }
    }
}

impl Stage for Transform {
    fn role(&self) -> Role {
        Role::Maps
    }

    fn apply<'a>(&self, row: Row<'a>, _: Redo, around: &Surroundings) -> Result<Option<Row<'a>>> {
        let document = self.apply(&row.document, &around.context, &Budget::new())?;
        Ok(Some(row.with_document(document)))
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        stateless(self, place)
    }
}
