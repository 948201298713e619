//! Hash tables that keep a join linear where no index serves it.
//!
//! A join searches one collection again and again for the same fields. Once those searches have passed
//! over as many documents in vain as the collection has, one more pass lists each `_id` under the
//! hashes of a field's values. A table only names candidates. Each is then read and matched as it is at
//! that moment, so none comes that has expired or changed. One that is written later may be missed.

use crate::error::Result;
use crate::operations::Selection;
use crate::operations::plan::Path;
use crate::operations::search::Search;
use crate::query::{
    Comparison, Context, Demand, Filter, SHELF_MEMORY_BYTES, Shelf, ShelfReader, SpillingSorter,
    Test, take_array,
};
use crate::storage::{CollectionId, Reader, id_key, id_of};
use bson::spec::ElementType;
use ebbdb_index::{Collation, Value, field};
use std::hash::BuildHasher;

/// One entry in so many has its hash and its place in memory, wherever the table is.
const ENTRIES_PER_SIGNPOST: usize = 16;

/// The most fields of one filter that are tried for a table.
const MAX_FIELDS: usize = 4;

/// A search that has passed no more than this in vain is as quick as one with a table.
const FREE_PASSES: u64 = 4;

/// The entry of a document in which the path goes on through an array. It may then equal null, or as
/// an expression's path an array, in ways that its values do not show.
const THROUGH_ARRAY: u64 = 0;

/// The values that a filter allows for each of some paths.
pub(super) struct Sought<'a> {
    collection: CollectionId,
    fields: Vec<(&'a str, Vec<Value<'a>>)>,
}

#[derive(Default)]
pub(super) struct JoinTables(foldhash::HashMap<(CollectionId, String), Join>);

/// The searches of one collection for the same paths.
#[derive(Default)]
struct Join {
    searches: u64,
    examined: u64,
    in_vain: u64,
    /// With the number of its path among them.
    table: Option<(usize, Table)>,
}

struct Table {
    /// Each is a hash and an `_id`'s key, and they ascend.
    entries: Shelf,
    signposts: Vec<(u64, usize)>,
    different_hashes: usize,
    hasher: foldhash::quality::RandomState,
    collation: Collation,
}

impl<'a> Sought<'a> {
    /// `None` if the filter asks for no value in particular.
    pub fn of(collection: CollectionId, filter: &'a Filter) -> Option<Self> {
        let mut fields: Vec<_> =
            filter.demand().parts().iter().filter_map(allowed_values).collect();
        fields.sort_by_key(|(path, _)| *path);
        fields.truncate(MAX_FIELDS);
        (!fields.is_empty()).then_some(Self { collection, fields })
    }

    fn name(&self) -> (CollectionId, String) {
        (self.collection, self.fields.iter().flat_map(|(path, _)| [path, "\0"]).collect())
    }
}

/// The path at which `demand` allows only certain values, and those values.
fn allowed_values<'a>(demand: &Demand<'a>) -> Option<(&'a str, Vec<Value<'a>>)> {
    match *demand {
        Demand::Passes(path, test) => match test.as_written() {
            Test::Compare(Comparison::Eq, value) => Some((path, vec![value.as_value()])),
            Test::In(members) if !members.has_patterns() => {
                Some((path, members.values().iter().map(|value| value.as_value()).collect()))
            }
            _ => None,
        },
        Demand::Compares(path, Comparison::Eq, value, _) => Some((path, vec![value])),
        Demand::Any(ref clauses) => {
            let mut each = clauses.iter().map(|clause| allowed_values(&clause.demand));
            each.try_fold((None, Vec::new()), |(only, mut all), next| {
                let (path, values) =
                    next.filter(|(path, _)| only.is_none_or(|only| only == *path))?;
                all.extend(values);
                Some((Some(path), all))
            })
            .and_then(|(path, values)| Some((path?, values)))
        }
        _ => None,
    }
}

impl JoinTables {
    /// Notes a search that used no table.
    pub fn record(&mut self, sought: &Sought, search: &Search) {
        let join = self.0.entry(sought.name()).or_default();
        join.searches += 1;
        join.examined += search.examined();
        join.in_vain += search.rejected().saturating_sub(FREE_PASSES);
    }

    /// The `_id` keys of all documents that may match, in ascending order. `None` if a search is likely
    /// to be quicker.
    pub fn candidates(
        &mut self,
        sought: &Sought,
        reader: Reader,
        selection: &Selection,
        context: Context,
    ) -> Result<Option<Vec<Box<[u8]>>>> {
        let Some(join) = self.0.get_mut(&sought.name()) else { return Ok(None) };
        if join.table.is_none() && join.in_vain > reader.versions() {
            for (number, (path, _)) in sought.fields.iter().enumerate() {
                let table = Table::build(path, reader, selection, context)?;
                if join
                    .table
                    .as_ref()
                    .is_none_or(|(_, best)| best.different_hashes < table.different_hashes)
                {
                    join.table = Some((number, table));
                }
            }
        }
        let Some((number, table)) = &join.table else { return Ok(None) };
        let at_most = usize::try_from(join.examined / join.searches).unwrap_or(usize::MAX);
        table.candidates(&sought.fields[*number].1, at_most)
    }

    pub fn held_bytes(&self) -> usize {
        let tables = self.0.values().filter_map(|join| join.table.as_ref());
        tables
            .map(|(_, table)| table.entries.held_bytes() + size_of_val(&table.signposts[..]))
            .sum()
    }
}

impl Table {
    fn build(path: &str, reader: Reader, selection: &Selection, context: Context) -> Result<Self> {
        let spill = &selection.spill;
        let (entries, hasher) = (Shelf::new(spill, SHELF_MEMORY_BYTES), Default::default());
        // All searches of one pipeline have the same.
        let collation = selection.filter.collation().clone();
        let mut table =
            Self { entries, signposts: Vec::new(), different_hashes: 0, hasher, collation };
        let time_limit = selection.time_limit.clone();
        let everything = Selection { time_limit, ..Selection::new(Filter::default()) };
        let (mut sorter, mut hashes) = (SpillingSorter::new(None, spill), Vec::new());
        let parts: Vec<_> = path.split('.').collect();
        Search::new(reader, &everything, context).in_any_order(&Path::Everything, |found| {
            table.hashes_at(Some(Value::of_document(&found.document)), &parts, &mut hashes);
            hashes.sort_unstable();
            hashes.dedup();
            let id = id_key(id_of(&found.document));
            for hash in hashes.drain(..) {
                sorter.push(&[&hash.to_be_bytes()[..], &id].concat(), Vec::new)?;
            }
            Ok(true)
        })?;
        let (mut sorted, mut count, mut last) = (sorter.finish()?, 0_usize, None);
        while let Some((entry, _)) = sorted.next()? {
            let hash = u64::from_be_bytes(take_array(&mut &entry[..])?);
            if count.is_multiple_of(ENTRIES_PER_SIGNPOST) {
                table.signposts.push((hash, table.entries.end()));
            }
            table.different_hashes += usize::from(last.replace(hash) != Some(hash));
            table.entries.push(|record| record.extend_from_slice(&entry))?;
            count += 1;
            selection.time_limit.check_at_row(count as u64)?;
        }
        Ok(table)
    }

    fn hash(&self, value: Value) -> u64 {
        let value = if value.kind() == ElementType::Undefined { Value::NULL } else { value };
        self.hasher.hash_one(&*self.collation.key(value))
    }

    /// Adds the hash of each value that a filter or an expression might find at the path, and maybe more.
    fn hashes_at(&self, value: Option<Value>, parts: &[&str], hashes: &mut Vec<u64>) {
        let value = value.unwrap_or(Value::NULL);
        let Some((part, rest)) = parts.split_first() else {
            let elements = value.as_array().into_iter().flatten().map(|(_, element)| element);
            return hashes.extend(elements.chain([value]).map(|value| self.hash(value)));
        };
        let Some(elements) = value.as_array() else {
            return self.hashes_at(
                value.as_document().and_then(|fields| field(fields, part)),
                rest,
                hashes,
            );
        };
        hashes.push(THROUGH_ARRAY);
        for (position, element) in elements {
            if let Some(child) = element.as_document().and_then(|fields| field(fields, part)) {
                self.hashes_at(Some(child), rest, hashes);
            }
            if position == part.as_bytes() {
                self.hashes_at(Some(element), rest, hashes);
            }
        }
    }

    /// `None` if there are more than `at_most`.
    fn candidates(&self, values: &[Value], at_most: usize) -> Result<Option<Vec<Box<[u8]>>>> {
        let is_vague = |value: &Value| {
            matches!(value.kind(), ElementType::Null | ElementType::Undefined | ElementType::Array)
        };
        let hashes = values.iter().map(|&value| self.hash(value));
        let mut ids = Vec::new();
        for hash in hashes.chain(values.iter().any(is_vague).then_some(THROUGH_ARRAY)) {
            let before = self.signposts.partition_point(|(other, _)| *other < hash).checked_sub(1);
            let mut reader = ShelfReader::at(before.map_or(0, |before| self.signposts[before].1));
            while let Some(mut entry) = reader.next(&self.entries)? {
                match u64::from_be_bytes(take_array(&mut entry)?) {
                    other if other < hash => {}
                    other if other > hash => break,
                    _ if ids.len() == at_most => return Ok(None),
                    _ => ids.push(Box::from(entry)),
                }
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(Some(ids))
    }
}
