//! `$documents`: a pipeline that brings its own input.

use crate::query::expression::Expression;
use crate::query::output::Output;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use crate::query::value::{document_for, elements, wrong_type};
use crate::query::work::Budget;
use crate::{Code, Result};
use bson::RawDocumentBuf;
use ebbdb_index::{OwnedValue, Value};
use std::sync::Arc;
use std::vec;

pub(in crate::query::pipeline) struct Documents(Expression);

struct Listing {
    stage: Arc<Documents>,
    is_traced: bool,
    left: vec::IntoIter<OwnedValue>,
    bytes: usize,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    one(Documents(Expression::parse(operand, &scope.environment)?))
}

impl Documents {
    pub fn of(documents: &[RawDocumentBuf]) -> Result<Self> {
        let array = Output::array_of(documents.iter().map(|each| Value::of_document(each)))?;
        Ok(Self(Expression::constant(array)))
    }
}

impl Stage for Documents {
    fn role(&self) -> Role {
        Role::Appends
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        let (is_traced, left) = (place.is_traced, vec::IntoIter::default());
        Box::new(Listing { stage: self, is_traced, left, bytes: 0 })
    }
}

impl Worker for Listing {
    fn take<'a>(&mut self, row: Row<'a>, _: &Surroundings) -> Result<Option<Row<'a>>> {
        Ok(Some(row))
    }

    fn end(&mut self, _: bool, around: &Surroundings) -> Result<()> {
        let (nothing, budget) = (RawDocumentBuf::new(), Budget::new());
        let array = self.stage.0.evaluate(&nothing, &around.context, &budget)?;
        let not_array = || wrong_type(Code(5858203), "$documents", "an array", array.value());
        let all = elements(array.or_null()).ok_or_else(not_array)?;
        self.left = Vec::from_iter(all.map(Value::to_owned)).into_iter();
        self.bytes = array.or_null().payload().len();
        Ok(())
    }

    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        let Some(next) = self.left.next() else { return Ok(None) };
        let document = document_for("an element of $documents", next.as_value(), Code(40228))?;
        Ok(Some(Row::new(document.to_owned(), self.is_traced)))
    }

    fn held_bytes(&self) -> usize {
        self.bytes
    }
}
