//! `$skip` and `$limit`.

use crate::Result;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use crate::query::refused;
use crate::query::value::whole_number;
use ebbdb_index::Value;
use std::sync::Arc;

/// As a worker, it counts down.
#[derive(Clone, Copy)]
pub(in crate::query::pipeline) enum Window {
    Skip(u64),
    Limit(u64),
}

pub(in crate::query::pipeline) fn skip(operand: Value, _: &Scope) -> Result<Stages> {
    one(Window::Skip(count("$skip", operand, 5107200)?))
}

pub(in crate::query::pipeline) fn limit(operand: Value, _: &Scope) -> Result<Stages> {
    match count("$limit", operand, 5107201)? {
        0 => Err(refused(15958, "$limit must be above 0")),
        limit => one(Window::Limit(limit)),
    }
}

fn count(stage: &str, operand: Value, code: i32) -> Result<u64> {
    let count = whole_number(operand).and_then(|count| u64::try_from(count).ok());
    count.ok_or_else(|| refused(code, format!("{stage} needs a whole number that is not negative")))
}

impl Stage for Window {
    fn role(&self) -> Role {
        Role::Counts
    }

    fn start(self: Arc<Self>, _: Place) -> Box<dyn Worker> {
        Box::new(*self)
    }
}

impl Worker for Window {
    fn take<'a>(&mut self, row: Row<'a>, _: &Surroundings) -> Result<Option<Row<'a>>> {
        let passes = matches!(self, Self::Skip(0) | Self::Limit(1..));
        let (Self::Skip(left) | Self::Limit(left)) = self;
        *left = left.saturating_sub(1);
        Ok(passes.then_some(row))
    }

    fn is_satisfied(&self) -> bool {
        matches!(self, Self::Limit(0))
    }
}
