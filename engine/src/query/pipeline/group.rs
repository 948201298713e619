//! `$group`, and `$count` and `$sortByCount`, which are groups too.

use super::accumulator::{Accumulator, Tally};
use super::{Origin, Row, Rows};
use crate::query::expression::Expression;
use crate::query::limits::MAX_GROUP_BYTES;
use crate::query::output::Output;
use crate::query::value::{Datum, leading_operator, text};
use crate::query::work::Budget;
use crate::query::{Context, Environment, Held, OrderedMap, refused};
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Direction, OwnedValue, Value, encode_key, field, fields};

#[derive(Clone, Debug)]
pub(super) struct Group {
    /// `None` puts everything in one group, which has no `_id`.
    id: Option<Expression>,
    /// Stands in for an `_id` of one field whose value is missing, which MongoDB takes for null.
    null_id: Option<OwnedValue>,
    columns: Vec<Column>,
}

/// One accumulated field.
#[derive(Clone, Debug)]
struct Column {
    name: String,
    accumulator: Accumulator,
}

struct Bucket {
    id: OwnedValue,
    tallies: Vec<Tally>,
}

/// A `$group` at work.
pub(super) struct Groups {
    group: Group,
    buckets: OrderedMap<Box<[u8]>, Bucket>,
    bytes: usize,
    key: Vec<u8>,
}

impl Groups {
    pub fn new(group: Group) -> Self {
        Self { group, buckets: OrderedMap::default(), bytes: 0, key: Vec::new() }
    }

    pub fn add(&mut self, document: &RawDocument, context: &Context) -> Result<()> {
        let Self { group, buckets, bytes, key } = self;
        let budget = Budget::new();
        let id = group.id_of(document, context, &budget)?;
        key.clear();
        encode_key(id.or_null(), Direction::Ascending, key);
        let index = match buckets.get_index_of(key.as_slice()) {
            Some(index) => index,
            None => {
                let bucket = group.bucket(id.or_null(), context)?;
                *bytes += key.len() + bucket.bytes();
                buckets.insert_full(key.as_slice().into(), bucket).0
            }
        };
        check_memory(*bytes)?;
        for (column, tally) in group.columns.iter().zip(&mut buckets[index].tallies) {
            *bytes -= tally.bytes();
            column.accumulator.add(tally, document, context, &budget)?;
            *bytes += tally.bytes();
            check_memory(*bytes)?;
        }
        Ok(())
    }

    /// Groups come out in the order in which they were first seen.
    pub fn finish<O: Origin>(self, held: &Held) -> Rows<O> {
        let Self { group, buckets, bytes, .. } = self;
        let finish = move |bucket| Ok(Row { document: group.finish(bucket)?, origin: None });
        Box::new(held.charge(bytes).attach(buckets.into_values().map(finish)))
    }
}

impl Group {
    pub fn parse(specification: &RawDocument, environment: &Environment) -> Result<Self> {
        let columns = fields(specification).filter(|(name, _)| *name != b"_id");
        let columns = columns.map(|(name, value)| Column::parse(&text(name), value, environment));
        let columns = columns.collect::<Result<_>>()?;
        let id = field(specification, "_id")
            .ok_or_else(|| refused(15955, "$group needs an _id: null makes one group of all"))?;
        let parts = id.as_document().filter(|_| leading_operator(id).is_none());
        let parts: Vec<_> = parts.map(fields).unwrap_or_default().collect();
        if parts.iter().any(|(_, part)| part.as_number().is_some() || part.as_bool().is_some()) {
            return Err(refused(17390, "a part of $group's _id needs a \"$path\" or a $literal"));
        }
        let null_id = match parts[..] {
            [(name, _)] => Some(Output::document_of([(name, Value::NULL)])?.into()),
            _ => None,
        };
        Ok(Self { id: Some(Expression::parse(id, environment)?), null_id, columns })
    }

    pub fn counting(id: Option<Expression>, name: &str) -> Self {
        Self { id, null_id: None, columns: vec![Column::count(name)] }
    }

    /// If there is one group and its columns all count: its output, given the count.
    pub fn as_count(&self) -> Option<impl FnOnce(u64) -> Result<RawDocumentBuf>> {
        let id = self.id.as_ref().map_or(Some(Value::NULL), Expression::as_constant)?;
        let all_count = self.columns.iter().all(|column| column.accumulator.counts());
        all_count.then_some(move |count: u64| {
            let count = i32::try_from(count).map_or(count.cast_signed().into(), OwnedValue::from);
            let id = self.id.as_ref().map(|_| (&b"_id"[..], id));
            let counts = self.columns.iter().map(|each| (each.name.as_bytes(), count.as_value()));
            Output::document_of(id.into_iter().chain(counts))
        })
    }

    fn id_of<'a>(
        &'a self,
        document: &'a RawDocument,
        context: &Context,
        budget: &'a Budget,
    ) -> Result<Datum<'a>> {
        let Some(expression) = &self.id else { return Ok(Datum::Missing) };
        let id = expression.evaluate(document, context, budget)?;
        Ok(match &self.null_id {
            Some(null_id) if id.or_null().as_document().is_some_and(RawDocument::is_empty) => {
                Datum::Borrowed(null_id.as_value())
            }
            _ => id,
        })
    }

    fn bucket(&self, id: Value, context: &Context) -> Result<Bucket> {
        let tallies = self.columns.iter().map(|column| column.accumulator.start(id, context));
        Ok(Bucket { id: id.to_owned(), tallies: tallies.collect::<Result<_>>()? })
    }

    fn finish(&self, bucket: Bucket) -> Result<RawDocumentBuf> {
        let mut output = Output::new();
        output.append("_id", self.id.as_ref().map(|_| bucket.id.as_value()))?;
        for (column, tally) in self.columns.iter().zip(bucket.tallies) {
            output.append(&column.name, Some(column.accumulator.finish(tally)?.or_null()))?;
        }
        Ok(output.into_document())
    }
}

impl Bucket {
    fn bytes(&self) -> usize {
        let tallies: usize = self.tallies.iter().map(Tally::bytes).sum();
        size_of::<Self>() + self.id.as_value().payload().len() + tallies
    }
}

impl Column {
    fn count(name: &str) -> Self {
        Self { name: name.into(), accumulator: Accumulator::count() }
    }

    fn parse(name: &str, value: Value, environment: &Environment) -> Result<Self> {
        let fail = |code, problem| Err(refused(code, format!("$group's field {name:?} {problem}")));
        let Some((operator, operand)) = leading_operator(value) else {
            return fail(40234, "needs an accumulator, such as {$first: ...}");
        };
        match &*text(operator) {
            _ if name.is_empty() => fail(40352, "needs a name"),
            _ if name.contains('.') => fail(40235, "cannot hold a dot"),
            _ if name.starts_with('$') => fail(40236, "cannot begin with $"),
            _ if value.as_document().is_some_and(|all| fields(all).count() > 1) => {
                fail(40238, "can have only one accumulator")
            }
            operator => Ok(Self {
                name: name.into(),
                accumulator: Accumulator::parse(operator, operand, environment)?,
            }),
        }
    }
}

fn check_memory(bytes: usize) -> Result<()> {
    if bytes > MAX_GROUP_BYTES {
        let limit = MAX_GROUP_BYTES >> 20;
        let message = format!("$group needs more than {limit} MiB: $match fewer documents first");
        return Err(Error::refused(Code::QUERY_EXCEEDED_MEMORY_LIMIT_NO_DISK_USE_ALLOWED, message));
    }
    Ok(())
}
