//! `$sort`, and `$sample`, which keeps the first rows in a random order.

use super::options::Options;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use crate::query::sort::{Sorted, SpillingSorter};
use crate::query::value::document_for;
use crate::query::{Sort, number, refused};
use crate::{Code, Result};
use bson::RawDocument;
use ebbdb_index::Value;
use std::sync::Arc;

pub(in crate::query::pipeline) struct Order(pub Sort);

struct Sample(usize);

pub(in crate::query::pipeline) fn sort(operand: Value, scope: &Scope) -> Result<Stages> {
    match document_for("$sort", operand, Code(15973))? {
        order if order.is_empty() => Err(refused(15976, "$sort needs a field")),
        order => one(Order(Sort::parse(order, scope.environment.collation())?)),
    }
}

pub(in crate::query::pipeline) fn sample(operand: Value, _: &Scope) -> Result<Stages> {
    let options = Options::read("$sample", operand, &["size"], [28745, 28748])?;
    let size = options.typed("size", ("a number", 28746), Value::as_number)?;
    let size = size.ok_or_else(|| options.missing("size", 28749))?;
    let size = number::truncate(size).and_then(|size| usize::try_from(size).ok());
    let size = size.filter(|&size| size > 0);
    one(Sample(size.ok_or_else(|| refused(28747, "$sample's size must be at least 1"))?))
}

impl Stage for Order {
    fn role(&self) -> Role {
        Role::Orders
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        Ordering::start(place.wanted, move |document, key| self.0.key(document, key))
    }
}

impl Stage for Sample {
    fn role(&self) -> Role {
        Role::Orders
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        let mut random = fastrand::Rng::new();
        Ordering::start(Some(self.0.min(place.wanted.unwrap_or(usize::MAX))), move |_, key| {
            key.extend(random.u64(..).to_be_bytes());
            Ok(())
        })
    }
}

struct Ordering<K> {
    key_of: K,
    key: Vec<u8>,
    keep: Option<usize>,
    /// `None` before the first row, and after the last.
    sorter: Option<SpillingSorter>,
    sorted: Option<Sorted>,
}

impl<K: FnMut(&RawDocument, &mut Vec<u8>) -> Result<()> + Send + 'static> Ordering<K> {
    fn start(keep: Option<usize>, key_of: K) -> Box<dyn Worker> {
        Box::new(Self { key_of, key: Vec::new(), keep, sorter: None, sorted: None })
    }
}

impl<K: FnMut(&RawDocument, &mut Vec<u8>) -> Result<()> + Send> Worker for Ordering<K> {
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        self.key.clear();
        (self.key_of)(&row.document, &mut self.key)?;
        let new = || SpillingSorter::new(self.keep, around.collections.spill());
        self.sorter.get_or_insert_with(new).push(&self.key, || row.encoded())?;
        Ok(None)
    }

    fn end(&mut self, _: bool, _: &Surroundings) -> Result<()> {
        self.sorted = self.sorter.take().map(SpillingSorter::finish).transpose()?;
        Ok(())
    }

    fn next(&mut self, _: &Surroundings) -> Result<Option<Row<'static>>> {
        let next = self.sorted.as_mut().map(Sorted::next).transpose()?.flatten();
        next.map(|(_, record)| Row::decode(&record).map(Row::into_owned)).transpose()
    }

    fn held_bytes(&self) -> usize {
        self.sorted.as_ref().map_or(0, Sorted::held_bytes)
    }
}
