//! `$bucketAuto`: a given number of groups of neighbouring values, about equal in size.

use super::bucket::group_by;
use super::group::{Column, Group, Id};
use super::options::Options;
use crate::query::expression::Expression;
use crate::query::limits::MAX_GROUP_BYTES;
use crate::query::output::Output;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::row::Row;
use crate::query::pipeline::row::{put_value, take_document, take_value};
use crate::query::pipeline::stage::{Place, Role, Stage, Surroundings, Worker};
use crate::query::refused;
use crate::query::sort::{Keyed, Sorted, SpillingSorter};
use crate::query::spill::{out_of_memory, put_part};
use crate::query::value::whole_number;
use crate::query::work::Budget;
use crate::{Error, Result};
use ebbdb_index::{Direction, Value, fields};
use std::sync::Arc;

struct BucketAuto {
    /// Its `_id` is the value that the rows are ordered by.
    group: Group,
    buckets: usize,
}

struct Dividing {
    stage: Arc<BucketAuto>,
    is_traced: bool,
    sorter: Option<SpillingSorter>,
    rows: usize,
    /// The next row in order, and those after it.
    sorted: Option<(Keyed, Sorted)>,
    buckets_given: usize,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    const KNOWN: &[&str] = &["groupBy", "buckets", "output", "granularity"];
    let options = Options::read("$bucketAuto", operand, KNOWN, [40240, 40245])?;
    if options.get("granularity").is_some() {
        return Err(Error::unsupported("granularity in $bucketAuto"));
    }
    let key: Expression =
        group_by(options, 40239, scope)?.ok_or_else(|| options.missing("groupBy", 40246))?;
    options.typed("buckets", ("a number", 40241), Value::as_number)?;
    let narrow = |count| i32::try_from(whole_number(count)?).ok();
    let buckets = options.typed("buckets", ("a whole number of 32 bits", 40242), narrow)?;
    let buckets = buckets.ok_or_else(|| options.missing("buckets", 40246))?;
    let buckets = usize::try_from(buckets).ok().filter(|&buckets| buckets > 0);
    let buckets = buckets.ok_or_else(|| refused(40243, "$bucketAuto needs at least one bucket"))?;
    let columns = match options.document("output", 40244)?.filter(|output| !output.is_empty()) {
        Some(output) => Column::parse_all(fields(output), &scope.environment)?,
        None => vec![Column::count("count")],
    };
    one(BucketAuto { group: Group::new(Id::Computed(key, None), columns, scope), buckets })
}

impl Stage for BucketAuto {
    fn role(&self) -> Role {
        Role::Summarises
    }

    fn start(self: Arc<Self>, Place { is_traced, .. }: Place) -> Box<dyn Worker> {
        Box::new(Dividing {
            stage: self,
            is_traced,
            sorter: None,
            rows: 0,
            sorted: None,
            buckets_given: 0,
        })
    }
}

impl Worker for Dividing {
    fn take<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        let (group, budget, mut key) = (&self.stage.group, Budget::new(), Vec::new());
        let value = group.id_of(&row.document, &around.context, &budget)?;
        group.collation.encode_key(value.or_null(), Direction::Ascending, &mut key);
        self.rows += 1;
        let new = || SpillingSorter::new(None, around.collections.spill());
        self.sorter.get_or_insert_with(new).push(&key, || {
            let mut record = Vec::new();
            put_value(&mut record, value.or_null());
            put_part(&mut record, group.needed_part(&row.document).as_bytes());
            record
        })?;
        Ok(None)
    }

    fn end(&mut self, _: bool, _: &Surroundings) -> Result<()> {
        if let Some(mut sorted) = self.sorter.take().map(SpillingSorter::finish).transpose()? {
            self.sorted = sorted.next()?.map(|first| (first, sorted));
        }
        Ok(())
    }

    fn next(&mut self, around: &Surroundings) -> Result<Option<Row<'static>>> {
        let Some(((mut key, mut record), mut sorted)) = self.sorted.take() else { return Ok(None) };
        let BucketAuto { group, buckets } = &*self.stage;
        self.buckets_given += 1;
        let is_last = self.buckets_given == *buckets;
        let size = if is_last { usize::MAX } else { (2 * self.rows + buckets) / (2 * buckets) };
        let mut bucket = group.bucket(take_value(&mut &record[..])?, &around.context)?;
        let mut bytes = bucket.bytes();
        // Equal values stay together. A bucket ends where the next begins, and the last at its own end.
        for taken in 1.. {
            around.collections.check_time()?;
            let mut parts = &record[..];
            let (_, document) = (take_value(&mut parts)?, take_document(&mut parts)?);
            group.accumulate(&mut bucket, document, &mut bytes, &Budget::new(), &around.context)?;
            if bytes > MAX_GROUP_BYTES {
                return Err(out_of_memory("one bucket", MAX_GROUP_BYTES, "collect less in it"));
            }
            let Some(next) = sorted.next()? else { break };
            if taken >= size && next.0 != key {
                record.clone_from(&next.1);
                self.sorted = Some((next, sorted));
                break;
            }
            (key, record) = next;
        }
        let ends = [(&b"min"[..], bucket.id.as_value()), (b"max", take_value(&mut &record[..])?)];
        bucket.id = Output::document_of(ends)?.into();
        Ok(Some(Row::new(group.finish(bucket)?, self.is_traced)))
    }

    fn held_bytes(&self) -> usize {
        self.sorted.as_ref().map_or(0, |(_, sorted)| sorted.held_bytes())
    }
}
