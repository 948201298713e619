//! The stored documents that one aggregation reads, in its own collection and in those that it joins.

use super::chunk_reader::{ChunkReader, ChunkSize, dropped, matching};
use super::join_tables::{JoinTables, Sought};
use super::view::View;
use crate::error::Result;
use crate::operations::plan::{Path, Plan};
use crate::operations::search::{Search, context_at};
use crate::operations::{Access, Selection, Target, names};
use crate::query::{
    Collections, Context, FindPrefix, Input, Moment, Reading, Spill, Stamp, Stored, Visit,
};
use crate::storage::{CollectionId, Found, Namespace, Reader, Snapshot, SnapshotId, UnixMillis};
use ebbdb_index::Value;
use std::any::Any;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// Small, so that a `$limit` late in a pipeline stops the work early. It then grows.
const FIRST_READ_AHEAD: usize = 16;

/// A smaller collection is read in the order of its plan, since no other would be noticeably quicker.
const MIN_VERSIONS_TO_SHUFFLE: u64 = 1024;

/// Reading through an index costs about this many times as much for a document as reading in place.
const COST_OF_INDEX: u64 = 5;

pub(super) struct Sources {
    namespace: Namespace,
    /// `None` until the collection has been met. Another that takes its name is not the same.
    collection: Cell<Option<CollectionId>>,
    selection: Arc<Selection>,
    first: ChunkSize,
    pub context: Context,
    call: u64,
    /// The last state of the store that was met, and its number.
    epoch: Cell<(SnapshotId, u64)>,
    retries: Cell<u64>,
    turns: Cell<u64>,
    tables: RefCell<JoinTables>,
}

/// The same, during one call.
pub(super) struct Reads<'a> {
    sources: &'a Sources,
    view: View<'a>,
}

struct Chunks {
    reader: ChunkReader,
    read_ahead: usize,
    /// The call in which it was last read.
    call: u64,
}

impl Reading for Chunks {
    fn held_bytes(&self) -> usize {
        self.reader.held_bytes()
    }
}

impl Sources {
    /// `first` is as for a find.
    pub fn new(target: Target, selection: Selection, first: ChunkSize) -> Result<Self> {
        let (id, now) = target.access.read(|snapshot| Ok((snapshot.id(), snapshot.now())))?;
        Ok(Self {
            namespace: target.namespace.clone(),
            collection: Cell::default(),
            selection: Arc::new(selection),
            first,
            context: context_at(now),
            call: 0,
            epoch: Cell::new((id, 0)),
            retries: Cell::default(),
            turns: Cell::default(),
            tables: RefCell::default(),
        })
    }

    pub fn through<'a>(&'a self, access: Access<'a>) -> Reads<'a> {
        Reads { sources: self, view: View::of(access) }
    }

    pub fn end_call(&mut self) {
        self.call += 1;
    }

    pub fn held_bytes(&self) -> usize {
        self.tables.borrow().held_bytes()
    }

    fn epoch_of(&self, snapshot: SnapshotId) -> u64 {
        let (last, number) = self.epoch.get();
        let number = number + u64::from(last != snapshot);
        self.epoch.set((snapshot, number));
        number
    }

    fn stamp(&self, snapshot: SnapshotId, deadline: UnixMillis) -> Stamp {
        Stamp { call: self.call, epoch: self.epoch_of(snapshot), until: deadline.into() }
    }

    fn select(&self, input: Input) -> Result<(Cow<'_, Namespace>, Arc<Selection>)> {
        let Input::Other(collection, find) = input else {
            return Ok((Cow::Borrowed(&self.namespace), Arc::clone(&self.selection)));
        };
        let Selection { time_limit, spill, .. } = &*self.selection;
        let selection = Selection {
            time_limit: time_limit.clone(),
            spill: spill.clone(),
            ..selection_of(find.clone())
        };
        let namespace = names::namespace(self.namespace.database(), collection)?;
        Ok((Cow::Owned(namespace), Arc::new(selection)))
    }

    fn reader<'s>(
        &self,
        snapshot: &'s Snapshot,
        input: Input,
        namespace: &Namespace,
    ) -> Result<Option<Reader<'s>>> {
        match (input, self.collection.get()) {
            (Input::Other(..), _) => Ok(snapshot.table(namespace)),
            (Input::Own, Some(id)) => snapshot.table_by_id(id).map(Some).ok_or_else(dropped),
            (Input::Own, None) => {
                Ok(snapshot.table(namespace).inspect(|own| self.collection.set(Some(own.def().id))))
            }
        }
    }

    /// Shows `visit` the matches, and says whether they came as they lie. The search of a join is one of
    /// many alike, so it may have a table.
    fn search(
        &self,
        (reader, selection): (Reader, &Selection),
        is_join: bool,
        in_any_order: bool,
        visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<bool> {
        let search = Search::new(reader, selection, self.context);
        let sought = is_join.then(|| Sought::of(reader.def().id, &selection.filter)).flatten();
        let listed =
            |sought| self.tables.borrow_mut().candidates(sought, reader, selection, self.context);
        if let Some(ids) = sought.as_ref().map(listed).transpose()?.flatten() {
            return search.each_among(ids, visit).map(|()| false);
        }
        let Selection { sort, hint, skip, limit, .. } = selection;
        let is_whole = sort.is_none() && hint.is_none() && *skip == 0 && limit.is_none();
        let is_shuffled = in_any_order && is_whole && covers_most(&search.plan()?, reader)?;
        if is_shuffled {
            search.in_any_order(&Path::Everything, visit)?
        } else {
            search.each(visit)?
        }
        sought.iter().for_each(|sought| self.tables.borrow_mut().record(sought, &search));
        Ok(is_shuffled)
    }
}

pub(super) fn selection_of(FindPrefix { filter, sort, skip, limit }: FindPrefix) -> Selection {
    Selection { sort, skip, limit, ..Selection::new(filter) }
}

/// Whether reading the whole collection in place is quicker than following `plan`.
fn covers_most(plan: &Plan, reader: Reader) -> Result<bool> {
    let versions = reader.versions();
    Ok(versions >= MIN_VERSIONS_TO_SHUFFLE
        && plan.estimate(reader)?.saturating_mul(COST_OF_INDEX) >= versions)
}

impl Collections for Reads<'_> {
    fn moment(&self) -> Result<Moment> {
        let (id, now) = self.view.read(|snapshot| Ok((snapshot.id(), snapshot.now())))?;
        let Sources { call, retries, .. } = self.sources;
        Ok(Moment {
            call: *call,
            epoch: self.sources.epoch_of(id),
            retries: retries.get(),
            now: now.into(),
        })
    }

    fn at_one_moment(&self, look: &mut dyn FnMut(&dyn Collections) -> Result<()>) -> Result<()> {
        let (sources, mut is_retry) = (self.sources, false);
        self.view.read(|snapshot| {
            // A void read may have hidden a document whose deadline was about to be extended.
            if std::mem::replace(&mut is_retry, true) {
                sources.retries.set(sources.retries.get() + 1);
                sources.tables.take();
            }
            look(&Reads { sources, view: View { pinned: Some(snapshot), ..self.view } })
        })
    }

    fn each(&self, input: Input, in_any_order: bool, visit: Visit) -> Result<bool> {
        let Some(snapshot) = self.view.pinned else { unreachable!("a visit cannot be repeated") };
        let (sources, (namespace, selection)) = (self.sources, self.sources.select(input)?);
        let Some(reader) = sources.reader(snapshot, input, &namespace)? else { return Ok(false) };
        let stamp = sources.stamp(snapshot.id(), UnixMillis::NEVER);
        let visit = |found: Found| {
            visit(Stored {
                stamp: Stamp { until: found.deadline.into(), ..stamp },
                document: found.document,
            })
        };
        sources.search((reader, &selection), matches!(input, Input::Other(..)), in_any_order, visit)
    }

    fn get(&self, input: Input, id: Value) -> Result<Option<Stored<'static>>> {
        let (sources, (namespace, selection)) = (self.sources, self.sources.select(input)?);
        self.view.read(|snapshot| {
            let Some(reader) = sources.reader(snapshot, input, &namespace)? else {
                return Ok(None);
            };
            Ok(matching(reader, id, &selection, &sources.context)?.map(|found| Stored {
                stamp: sources.stamp(snapshot.id(), found.deadline),
                document: Cow::Owned(found.document.into_owned()),
            }))
        })
    }

    fn open(&self, input: Input) -> Result<Option<Box<dyn Reading>>> {
        let (sources, (namespace, selection)) = (self.sources, self.sources.select(input)?);
        let is_own = matches!(input, Input::Own);
        // A sort's first results are read at the moment that put them in order.
        let is_sorted = is_own && selection.sort.is_some();
        let first = if is_sorted { sources.first } else { ChunkSize::ahead(FIRST_READ_AHEAD) };
        let Some(reader) =
            ChunkReader::open(self.view, &namespace, selection, Some(sources.context), first)?
        else {
            return Ok(None);
        };
        if is_own {
            sources.collection.set(Some(reader.subject.collection));
        }
        Ok(Some(Box::new(Chunks { reader, read_ahead: FIRST_READ_AHEAD, call: sources.call })))
    }

    fn next(&self, reading: &mut dyn Reading) -> Result<Option<Stored<'static>>> {
        let Some(chunks) = (reading as &mut dyn Any).downcast_mut::<Chunks>() else {
            unreachable!("`open` made the reading")
        };
        if std::mem::replace(&mut chunks.call, self.sources.call) != self.sources.call {
            chunks.reader.end_call();
        }
        if chunks.reader.needs_chunk() {
            chunks.read_ahead = chunks.read_ahead.saturating_mul(4);
        }
        chunks.reader.settle(self.view, chunks.read_ahead)?;
        Ok(chunks.reader.take().map(|copy| Stored {
            stamp: self.sources.stamp(copy.seen.snapshot_id, copy.seen.deadline),
            document: Cow::Owned(copy.document),
        }))
    }

    fn check_time(&self) -> Result<()> {
        let Sources { turns, selection, .. } = self.sources;
        selection.time_limit.check_at_row(turns.replace(turns.get() + 1) + 1)
    }

    fn spill(&self) -> &Spill {
        &self.sources.selection.spill
    }
}
