//! The pipeline of a `$lookup`, which runs for each row with that row's variables.
//!
//! Variables become constants, so the stages that name one are parsed again for each row. The stages
//! before the first of those give the same rows each time, and run once if that saves work.

use super::Match;
use crate::query::Filter;
use crate::query::limits::SHELF_MEMORY_BYTES;
use crate::query::pipeline::collections::{Input, Stamp};
use crate::query::pipeline::parse::{Named, Scope, named_stages};
use crate::query::pipeline::row::{self, Row};
use crate::query::pipeline::run::Run;
use crate::query::pipeline::stage::{Role, Surroundings};
use crate::query::pipeline::{FindPrefix, Pipeline, Stages};
use crate::query::spill::{Shelf, ShelfReader};
use crate::query::value::{Datum, children};
use crate::{Code, Error, Result};
use ebbdb_index::{OwnedValue, Value};
use parking_lot::Mutex;
use std::sync::Arc;

/// A pipeline over another collection, split into what a find can do and the rest.
pub(super) struct Query {
    /// `None` if the pipeline brings its own documents.
    collection: Option<Arc<str>>,
    find: FindPrefix,
    pub rest: Pipeline,
}

impl Query {
    pub fn new(collection: Option<Arc<str>>, pipeline: Pipeline) -> Self {
        let (find, rest) = pipeline.split_find_prefix();
        Self { collection, find, rest }
    }

    pub fn input(&self) -> Option<Input<'_>> {
        self.collection.as_ref().map(|name| Input::Other(name, &self.find))
    }
}

/// A stage reads either a collection or `$documents`.
pub(super) fn check_source(
    stage: &str,
    collection: Option<&str>,
    reads_collection: bool,
) -> Result<()> {
    let (code, problem) = match (collection, reads_collection) {
        (None, true) => {
            (Code::FAILED_TO_PARSE, "needs a collection, or a pipeline that begins with $documents")
        }
        (Some(_), false) => {
            (Code::INVALID_NAMESPACE, "cannot have both a collection and $documents")
        }
        (Some(""), _) => (Code::INVALID_NAMESPACE, "needs a collection whose name is not empty"),
        _ => return Ok(()),
    };
    Err(Error::refused(code, format!("{stage} {problem}")))
}

pub(super) struct SubPipeline {
    collection: Option<Arc<str>>,
    scope: Scope,
    /// The leading stages, if they run once.
    shared: Option<Shared>,
    pieces: Vec<Piece>,
    /// Whether each of its rows is made of one stored document, and of no other row.
    is_one_to_one: bool,
}

enum Piece {
    Fixed(Stages),
    Varying(fn(Value, &Scope) -> Result<Stages>, OwnedValue),
    /// The `$match` of `localField` and `foreignField`.
    Equality,
}

/// What one row of the outer pipeline gives to the inner.
pub(super) struct Binding {
    pub variables: Vec<(String, Datum<'static>)>,
    pub equality: Option<Filter>,
}

struct Shared {
    query: Query,
    output: Mutex<Option<Kept>>,
}

#[derive(Clone)]
struct Kept {
    rows: Arc<Shelf>,
    stamp: Stamp,
    retries: u64,
}

impl SubPipeline {
    pub fn parse(
        collection: Option<&str>,
        stages: Option<Value>,
        variables: &[&str],
        has_equality: bool,
        scope: Scope,
    ) -> Result<Self> {
        let unknown = variables.iter().map(|&name| (name.to_owned(), Datum::Missing));
        let trial = scope.with(scope.environment.with_values(unknown));
        let (mut pieces, mut all) = (Vec::new(), Pipeline::default());
        for stage in
            stages.map(|stages| named_stages(stages, &scope)).transpose()?.into_iter().flatten()
        {
            let Named { name, operand, parse } = stage?;
            let parsed = parse(operand, &trial)?;
            all.stages.extend(parsed.iter().cloned());
            pieces.push(if name == "$sample" || varies(operand, variables) {
                Piece::Varying(parse, operand.to_owned())
            } else {
                Piece::Fixed(parsed)
            });
        }
        check_source("$lookup", collection, all.reads_collection())?;
        if has_equality {
            pieces.insert(usize::from(!all.reads_collection()), Piece::Equality);
        }
        let is_one_to_one = ![Role::Multiplies, Role::Appends, Role::Summarises]
            .into_iter()
            .any(|role| all.has(role));
        let collection = collection.map(Arc::from);
        let shared = Shared::split_off(&collection, &mut pieces);
        Ok(Self { collection, scope, shared, pieces, is_one_to_one })
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn is_one_to_one(&self) -> bool {
        self.is_one_to_one
    }

    /// The stages that do not run once.
    fn bind(&self, Binding { variables, mut equality }: Binding) -> Result<Pipeline> {
        let scope = self.scope.with(self.scope.environment.with_values(variables));
        let mut stages = Stages::new();
        for piece in &self.pieces {
            match piece {
                Piece::Fixed(fixed) => stages.extend(fixed.iter().cloned()),
                Piece::Varying(parse, operand) => stages.extend(parse(operand.as_value(), &scope)?),
                Piece::Equality => {
                    stages.push(Arc::new(Match(equality.take().unwrap_or_default())))
                }
            }
        }
        Ok(Pipeline::of(stages))
    }

    /// Gives `receive` its output, with traces if `is_traced`. Only at one moment.
    pub fn run(
        &self,
        binding: Binding,
        is_traced: bool,
        around: &Surroundings,
        mut receive: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let bound = self.bind(binding)?;
        let Some(shared) = &self.shared else {
            let query = Query::new(self.collection.clone(), bound);
            return query.rest.run_to_end(query.input(), is_traced, around, receive);
        };
        let (rows, mut reader) = (shared.rows(around)?, ShelfReader::default());
        let mut run = Run::new(&bound, false);
        while let Some(record) = reader.next(&rows)? {
            around.collections.check_time()?;
            if !run.feed(Row::decode(record)?, around, &mut receive)? {
                break;
            }
        }
        run.end_input(around)?;
        while let Some(row) = run.pull(around)? {
            receive(row)?;
        }
        Ok(())
    }

    /// What it makes now of the document with this `_id`, if it is one to one. Only at one moment.
    pub fn run_on(
        &self,
        binding: Binding,
        id: Value,
        around: &Surroundings,
    ) -> Result<Option<Row<'static>>> {
        let (mut later, own);
        later = self.bind(binding)?;
        let query = match &self.shared {
            Some(shared) => &shared.query,
            None => {
                own = Query::new(self.collection.clone(), std::mem::take(&mut later));
                &own
            }
        };
        let stored = query.input().map(|input| around.collections.get(input, id)).transpose()?;
        let Some(stored) = stored.flatten() else { return Ok(None) };
        around.note(stored.stamp.until);
        let row = query.rest.redo(0, Row::read(stored, false), &[], around)?;
        Ok(row.map(|row| later.redo(0, row, &[], around)).transpose()?.flatten())
    }

    pub fn held_bytes(&self) -> usize {
        let fixed = self.pieces.iter().flat_map(|piece| match piece {
            Piece::Fixed(stages) => stages.as_slice(),
            _ => &[],
        });
        let shared = self.shared.iter().map(|Shared { query, output }| {
            query.rest.held_bytes()
                + output.lock().as_ref().map_or(0, |kept| kept.rows.held_bytes())
        });
        fixed.map(|stage| stage.held_bytes()).chain(shared).sum()
    }
}

impl Shared {
    /// Takes the leading stages that are the same for each row, unless a search by a later stage's
    /// filter is likely to be quicker than going through their output.
    fn split_off(collection: &Option<Arc<str>>, pieces: &mut Vec<Piece>) -> Option<Self> {
        let leading = pieces.iter().map_while(|piece| match piece {
            Piece::Fixed(stages) => Some(stages.clone()),
            _ => None,
        });
        let leading: Vec<_> = leading.collect();
        let (count, pipeline) = (leading.len(), Pipeline::of(leading.concat()));
        let is_worth_it =
            count == pieces.len() || pipeline.summarises() || pipeline.has(Role::Counts);
        is_worth_it.then(|| {
            pieces.drain(..count);
            Self { query: Query::new(collection.clone(), pipeline), output: Mutex::default() }
        })
    }

    /// Its output, which is made again only when some of it is no longer true.
    fn rows(&self, around: &Surroundings) -> Result<Arc<Shelf>> {
        let moment = around.collections.moment()?;
        let old = self.output.lock().take().filter(|kept| kept.retries == moment.retries);
        let kept = match old {
            Some(kept) if kept.stamp.holds(moment) => kept,
            Some(kept) if let Some(stamp) = self.renew(&kept, around)? => Kept { stamp, ..kept },
            _ => {
                let (rows, stamp) = around.at_one_moment(|around| {
                    let mut rows = Shelf::new(around.collections.spill(), SHELF_MEMORY_BYTES);
                    let keep = |row: Row| rows.push(|record| row.encode(record));
                    self.query.rest.run_to_end(self.query.input(), true, around, keep)?;
                    Ok(Arc::new(rows))
                })?;
                Kept { rows, stamp, retries: moment.retries }
            }
        };
        around.note(kept.stamp.until);
        Ok(Arc::clone(&self.output.lock().insert(kept).rows))
    }

    /// A later stamp, if each row is as it was. A summary holds until a document in it expires.
    fn renew(&self, kept: &Kept, around: &Surroundings) -> Result<Option<Stamp>> {
        let (Query { rest, .. }, moment) = (&self.query, around.collections.moment()?);
        let mut until = if rest.summarises() { kept.stamp.until } else { bson::DateTime::MAX };
        let mut reader = ShelfReader::default();
        while moment.now < until
            && let Some(record) = reader.next(&kept.rows)?
        {
            around.collections.check_time()?;
            let old = Row::decode(record)?;
            match rest.refreshed(old.borrowed(), self.query.input(), around)? {
                Some(new) if new.document == old.document => {
                    until = until.min(row::until(new.steps()))
                }
                _ => return Ok(None),
            }
        }
        Ok((moment.now < until).then(|| moment.stamp(until)))
    }
}

/// Whether a stage may give other rows for other `variables`, or by chance. It errs towards yes.
fn varies(operand: Value, variables: &[&str]) -> bool {
    if let Some(text) = operand.as_str() {
        let name = text.strip_prefix("$$").and_then(|path| path.split('.').next());
        return variables.iter().any(|&variable| variable == "CURRENT" || Some(variable) == name);
    }
    children(operand).into_iter().flatten().any(|(name, child)| {
        matches!(name, b"$rand" | b"$sample" | b"$sampleRate") || varies(child, variables)
    })
}
