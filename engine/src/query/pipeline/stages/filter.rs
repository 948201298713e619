//! `$match`.

use crate::query::Filter;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Redo, Role, Stage, Surroundings, Worker, stateless};
use crate::query::value::document_for;
use crate::{Code, Result};
use ebbdb_index::Value;
use std::sync::Arc;

pub(in crate::query::pipeline) struct Match(pub Filter);

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    one(Match(Filter::parse_in(document_for("$match", operand, Code(15959))?, &scope.environment)?))
}

impl Stage for Match {
    fn role(&self) -> Role {
        Role::Filters
    }

    fn apply<'a>(&self, row: Row<'a>, _: Redo, around: &Surroundings) -> Result<Option<Row<'a>>> {
        Ok(self.0.matches(&row.document, &around.context)?.then_some(row))
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        stateless(self, place)
    }
}
