//! A selection's documents, copied out of the store a chunk at a time.

use super::given::Given;
use super::view::View;
use crate::error::{Code, Error, Result};
use crate::operations::Selection;
use crate::operations::search::{Bookmark, Place, Route, Search, context_at};
use crate::operations::values::ELEMENT_OVERHEAD_BYTES;
use crate::query::Context;
use crate::storage::{
    CollectionId, Engine, Found, Namespace, Reader, Snapshot, SnapshotId, UnixMillis, id_key, id_of,
};
use bson::RawDocumentBuf;
use ebbdb_index::{MAX_DOCUMENT_BYTES, Value};
use std::collections::VecDeque;
use std::sync::Arc;

const MAX_CHUNK_DOCUMENTS: usize = 1024;
const CHUNK_BYTES: usize = 1 << 20;
/// The most documents that a chunk has room for at first.
const FIRST_CAPACITY: usize = 16;
/// A query with a limit usually finds as many documents as the limit allows.
const FIRST_CAPACITY_WITH_LIMIT: usize = 128;

/// How much is copied from one snapshot.
#[derive(Clone, Copy)]
pub(crate) struct ChunkSize {
    documents: usize,
    /// A chunk ends with the document that takes it past this.
    bytes: usize,
}

impl ChunkSize {
    /// For a reader that may take this many, in its own time.
    pub fn ahead(documents: usize) -> Self {
        Self { documents: documents.min(MAX_CHUNK_DOCUMENTS), bytes: CHUNK_BYTES }
    }

    /// For a reply that is sent at once, and is to show one moment.
    pub fn whole_batch(documents: usize) -> Self {
        Self { documents, bytes: MAX_DOCUMENT_BYTES }
    }

    fn within(self, allowed: u64) -> Self {
        let allowed = usize::try_from(allowed).unwrap_or(usize::MAX);
        Self { documents: self.documents.min(allowed), ..self }
    }
}

/// When a copy was made, which tells how long it can be trusted.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub snapshot_id: SnapshotId,
    pub deadline: UnixMillis,
}

impl Seen {
    /// Whether a read now would find the same version.
    #[inline(always)]
    fn still_holds(self, engine: &Engine) -> Result<bool> {
        engine.health.check_open()?;
        Ok(self.snapshot_id.still_shows(&engine.timeline, self.deadline))
    }
}

pub(super) struct Copied {
    pub document: RawDocumentBuf,
    pub seen: Seen,
}

impl Copied {
    pub fn of(found: Found, snapshot_id: SnapshotId) -> Self {
        Self {
            document: found.document.into_owned(),
            seen: Seen { snapshot_id, deadline: found.deadline },
        }
    }
}

/// What has become of a document since it was copied.
enum Since {
    Untouched,
    /// It is live and still matches, and may have changed.
    Present(Copied),
    Gone,
}

/// What a cursor reads.
pub(super) struct Subject {
    pub collection: CollectionId,
    pub selection: Arc<Selection>,
    pub context: Context,
}

pub(super) fn dropped() -> Error {
    Error::refused(Code::QUERY_PLAN_KILLED, "the cursor's collection was dropped")
}

/// The document with this `_id`, if it is live and matches.
pub(super) fn matching<'a>(
    reader: Reader<'a>,
    id: Value,
    selection: &Selection,
    context: &Context,
) -> Result<Option<Found<'a>>> {
    let Some(found) = reader.get(&id_key(id))? else { return Ok(None) };
    Ok(selection.filter.matches(&found.document, context)?.then_some(found))
}

impl Subject {
    fn reader<'a>(&self, snapshot: &'a Snapshot) -> Result<Reader<'a>> {
        snapshot.table_by_id(self.collection).ok_or_else(dropped)
    }

    #[inline(always)]
    fn recheck(&self, view: View, copy: &Copied) -> Result<Since> {
        if view.access.transaction.is_none() && copy.seen.still_holds(view.engine())? {
            return Ok(Since::Untouched);
        }
        self.look_again(view, copy)
    }

    #[inline(never)]
    fn look_again(&self, view: View, Copied { document, seen }: &Copied) -> Result<Since> {
        view.read(|snapshot| {
            if snapshot.id() == seen.snapshot_id && snapshot.now() < seen.deadline {
                return Ok(Since::Untouched);
            }
            let found =
                matching(self.reader(snapshot)?, id_of(document), &self.selection, &self.context)?;
            Ok(found.map_or(Since::Gone, |found| Since::Present(Copied::of(found, snapshot.id()))))
        })
    }
}

struct Chunk {
    copies: VecDeque<Copied>,
    /// `None` at the end of the route.
    bookmark: Option<Bookmark>,
    /// What is left to do then.
    second_pass: Option<SecondPass>,
}

/// A search for the matches that writes have moved behind the bookmark.
#[derive(Clone)]
struct SecondPass {
    after: Option<Place>,
}

impl Chunk {
    fn read(
        search: &Search,
        (route, from): (&Route, Option<&Bookmark>),
        mut passes_over: impl FnMut(&Found) -> Result<bool>,
        size: ChunkSize,
        snapshot_id: SnapshotId,
    ) -> Result<Self> {
        let likely = if search.has_limit() { FIRST_CAPACITY_WITH_LIMIT } else { FIRST_CAPACITY };
        let (mut copies, mut bytes) = (VecDeque::with_capacity(size.documents.min(likely)), 0);
        let bookmark = search.walk(route, from, |found| {
            if passes_over(&found)? {
                return Ok(true);
            }
            bytes += found.document.as_bytes().len() + ELEMENT_OVERHEAD_BYTES;
            copies.push_back(Copied::of(found, snapshot_id));
            Ok(copies.len() < size.documents && bytes < size.bytes)
        })?;
        Ok(Self { copies, bookmark, second_pass: None })
    }
}

/// Reads a selection one chunk after another, each from the snapshot of its own moment.
pub(super) struct ChunkReader {
    pub subject: Subject,
    route: Route,
    chunk: Chunk,
    /// `None` if no document can be met twice.
    given: Option<Box<Given>>,
    /// How many more documents the selection's limit allows.
    allowed: u64,
    /// The buffer was filled during this call, and needs no second look.
    is_fresh: bool,
}

impl ChunkReader {
    /// Plans, sorts if it must, and reads the first chunk. `None` if there is no such collection.
    /// With no `context` it has that of its first snapshot.
    pub fn open(
        view: View,
        namespace: &Namespace,
        selection: Arc<Selection>,
        context: Option<Context>,
        first: ChunkSize,
    ) -> Result<Option<Self>> {
        let allowed = selection.limit.unwrap_or(u64::MAX);
        let size = first.within(allowed);
        let opened = view.read(|snapshot| {
            let Some(reader) = snapshot.table(namespace) else { return Ok(None) };
            let context = context.unwrap_or(context_at(snapshot.now()));
            let search = Search::new(reader, &selection, context);
            let route = search.route(selection.needed())?;
            let mut passed = 0;
            let skips = |_: &Found| {
                passed += 1;
                Ok(passed <= selection.skip)
            };
            let chunk = Chunk::read(&search, (&route, None), skips, size, snapshot.id())?;
            let may_repeat = chunk.bookmark.is_some()
                && route.can_shift(reader.def())
                && !view.engine().is_read_only();
            let given = may_repeat.then(|| Box::new(Given::new(reader)));
            Ok(Some((reader.def().id, context, route, chunk, given)))
        })?;
        Ok(opened.map(|(collection, context, route, chunk, given)| {
            let subject = Subject { collection, selection, context };
            Self { subject, route, chunk, given, allowed, is_fresh: true }
        }))
    }

    pub fn has_ended(&self) -> bool {
        let Chunk { copies, bookmark, second_pass } = &self.chunk;
        self.allowed == 0 || (copies.is_empty() && bookmark.is_none() && second_pass.is_none())
    }

    /// The memory of the route, of the buffered documents, and of knowing which were given.
    pub fn held_bytes(&self) -> usize {
        let bytes = |copy: &Copied| copy.document.as_bytes().len();
        self.route.held_bytes()
            + self.given.as_deref().map_or(0, Given::held_bytes)
            + self.chunk.bookmark.as_ref().map_or(0, Bookmark::held_bytes)
            + self.chunk.copies.capacity() * size_of::<Copied>()
            + self.chunk.copies.iter().map(bytes).sum::<usize>()
    }

    pub fn needs_chunk(&self) -> bool {
        self.chunk.copies.is_empty() && !self.has_ended()
    }

    /// Leaves the current version of the next match, if any, at the front.
    #[inline(always)]
    pub fn settle(&mut self, view: View, read_ahead: usize) -> Result<()> {
        loop {
            if self.needs_chunk() {
                self.refill(view, read_ahead)?;
            }
            let Some(front) = self.chunk.copies.front_mut().filter(|_| !self.is_fresh) else {
                return Ok(());
            };
            match self.subject.recheck(view, front)? {
                Since::Untouched => return Ok(()),
                Since::Present(current) => {
                    *front = current;
                    return Ok(());
                }
                // It does not count towards the limit.
                Since::Gone => drop(self.chunk.copies.pop_front()),
            }
        }
    }

    /// Time passes from here until the next [`ChunkReader::settle`].
    pub fn end_call(&mut self) {
        self.is_fresh = false;
    }

    /// Reads on until a document is buffered or none is left.
    #[inline(never)]
    fn refill(&mut self, view: View, read_ahead: usize) -> Result<()> {
        self.given.iter_mut().for_each(|given| given.end_chunk(view.engine()));
        while self.needs_chunk() {
            if let Some(cut) = self.route.cut_reached(self.chunk.bookmark.as_ref()) {
                let Subject { selection, context, .. } = &self.subject;
                self.route = view.read(|snapshot| {
                    let search = Search::new(self.subject.reader(snapshot)?, selection, *context);
                    search.sorted_after(cut, self.allowed, |found| self.was_given(found))
                })?;
                self.chunk.bookmark = Some(Bookmark::Passed(0));
            }
            self.chunk = view.read(|snapshot| self.next_chunk(snapshot, read_ahead))?;
        }
        self.is_fresh = true;
        Ok(())
    }

    #[inline]
    fn was_given(&self, found: &Found) -> Result<bool> {
        self.given.as_ref().map_or(Ok(false), |all| all.has(found))
    }

    /// Changes nothing, because a read may run twice.
    fn next_chunk(&self, snapshot: &Snapshot, read_ahead: usize) -> Result<Chunk> {
        let Subject { selection, context, .. } = &self.subject;
        let reader = self.subject.reader(snapshot)?;
        let search = Search::new(reader, selection, *context);
        let size = ChunkSize::ahead(read_ahead).within(self.allowed);
        let was_given = |found: &Found| self.was_given(found);
        let read = |from: Option<&Bookmark>, second_pass| {
            let chunk = Chunk::read(&search, (&self.route, from), was_given, size, snapshot.id())?;
            Ok(Chunk { second_pass, ..chunk })
        };
        let Chunk { bookmark, second_pass, .. } = &self.chunk;
        let Some((given, scan)) = self.given.as_ref().zip(self.route.secondary_scan()) else {
            return read(bookmark.as_ref(), None);
        };
        match bookmark {
            Some(place @ Bookmark::After(_)) => {
                // Going back would also bring what was inserted or skipped there, out of order.
                let may_go_back = selection.sort.is_none() && selection.skip == 0;
                let goes_back = may_go_back && !given.opening.is_current(reader);
                read(Some(place), goes_back.then_some(SecondPass { after: None }))
            }
            Some(listed) => read(Some(listed), second_pass.clone()),
            // A list of `_id`s from one snapshot has an end, and no write moves anything in it.
            None => {
                let after = second_pass.as_ref().and_then(|pass| pass.after.as_ref());
                let is_owed = |found: &Found| Ok(!given.has(found)?);
                let (missed, stop) = search.written_since(scan, after, &given.opening, is_owed)?;
                read(Some(&missed), stop.map(|stop| SecondPass { after: Some(stop) }))
            }
        }
    }

    /// The first buffered document.
    pub fn front(&self) -> Option<&Copied> {
        self.chunk.copies.front()
    }

    /// Hands out the first buffered document.
    #[inline(always)]
    pub fn take(&mut self) -> Option<Copied> {
        let copied = self.chunk.copies.pop_front()?;
        self.allowed -= 1;
        self.given.iter_mut().for_each(|given| given.add(&copied.document));
        Some(copied)
    }
}
