//! A selection's documents, copied out of the store a chunk at a time.

use crate::error::{Code, Error, Result};
use crate::operations::search::{Bookmark, Route, Search, context_at};
use crate::operations::{Access, Selection, Target};
use crate::query::Context;
use crate::storage::{CollectionId, Found, Reader, Snapshot, Stamp, UnixMillis, id_key};
use bson::RawDocumentBuf;
use ebbdb_index::Value;
use std::collections::VecDeque;
use std::sync::Arc;

const MAX_CHUNK_DOCUMENTS: usize = 1024;
const FIRST_CAPACITY: usize = 16;

/// A chunk ends with the document that takes it past this size.
const CHUNK_BYTES: usize = 1 << 20;

/// When a copy was made, which tells how long it can be trusted.
#[derive(Clone, Copy)]
pub(super) struct Seen {
    stamp: Stamp,
    pub deadline: UnixMillis,
}

pub(super) struct Copied {
    pub document: RawDocumentBuf,
    pub seen: Seen,
}

impl Copied {
    fn of(found: Found, stamp: Stamp) -> Self {
        Self { document: found.document.to_owned(), seen: Seen { stamp, deadline: found.deadline } }
    }
}

/// What has become of a document since it was copied.
pub(super) enum Since {
    Untouched,
    /// It is live and still matches, and may have changed.
    Present(Copied, UnixMillis),
    Gone,
}

/// What a cursor reads.
pub(super) struct Subject {
    collection: CollectionId,
    pub selection: Selection,
    pub context: Context,
}

impl Subject {
    fn reader<'a>(&self, snapshot: &'a Snapshot) -> Result<Reader<'a>> {
        snapshot.table_by_id(self.collection).ok_or_else(|| {
            Error::refused(Code::QUERY_PLAN_KILLED, "the cursor's collection was dropped")
        })
    }

    #[inline]
    pub fn recheck<'a>(
        &self,
        access: Access,
        id: impl Fn() -> Value<'a>,
        seen: Seen,
    ) -> Result<Since> {
        if access.transaction.is_none() && access.engine.still_shows(seen.stamp, seen.deadline)? {
            return Ok(Since::Untouched);
        }
        self.look_again(access, id(), seen)
    }

    fn look_again(&self, access: Access, id: Value, seen: Seen) -> Result<Since> {
        access.read(|snapshot| {
            if snapshot.stamp() == seen.stamp && snapshot.now() < seen.deadline {
                return Ok(Since::Untouched);
            }
            Ok(match self.reader(snapshot)?.get(&id_key(id))? {
                Some(found) if self.selection.filter.matches(found.document, &self.context)? => {
                    Since::Present(Copied::of(found, snapshot.stamp()), snapshot.now())
                }
                _ => Since::Gone,
            })
        })
    }
}

pub(super) struct Chunk {
    copies: VecDeque<Copied>,
    /// `None` at the end of the route.
    bookmark: Option<Bookmark>,
}

impl Chunk {
    fn read(
        search: &Search,
        (route, from): (&Route, Option<&Bookmark>),
        mut to_skip: u64,
        documents: usize,
        stamp: Stamp,
    ) -> Result<Self> {
        let (mut copies, mut bytes) = (VecDeque::with_capacity(documents.min(FIRST_CAPACITY)), 0);
        let bookmark = search.walk(route, from, |found| {
            if to_skip > 0 {
                to_skip -= 1;
                return Ok(true);
            }
            bytes += found.document.as_bytes().len();
            copies.push_back(Copied::of(found, stamp));
            Ok(copies.len() < documents && bytes < CHUNK_BYTES)
        })?;
        Ok(Self { copies, bookmark })
    }
}

fn chunk_documents(read_ahead: usize, allowed: u64) -> usize {
    read_ahead.min(usize::try_from(allowed).unwrap_or(usize::MAX)).clamp(1, MAX_CHUNK_DOCUMENTS)
}

pub(super) struct Source {
    pub subject: Arc<Subject>,
    route: Route,
    route_bytes: usize,
    chunk: Chunk,
    /// How many more documents the selection's limit allows.
    allowed: u64,
}

impl Source {
    /// Plans, sorts if it must, and reads the first chunk. `None` if there is no such collection.
    pub fn open(target: Target, selection: Selection, read_ahead: usize) -> Result<Option<Self>> {
        let allowed = selection.limit.unwrap_or(u64::MAX);
        let documents = chunk_documents(read_ahead, allowed);
        let opened = target.access.read(|snapshot| {
            let Some(reader) = snapshot.table(target.namespace) else { return Ok(None) };
            let context = context_at(snapshot.now());
            let search = Search::new(reader, &selection, context);
            let route = search.route(selection.needed())?;
            let chunk =
                Chunk::read(&search, (&route, None), selection.skip, documents, snapshot.stamp())?;
            Ok(Some((reader.def().id, context, route, chunk)))
        })?;
        Ok(opened.map(|(collection, context, route, chunk)| {
            let subject = Arc::new(Subject { collection, selection, context });
            Self { subject, route_bytes: route.held_bytes(), route, chunk, allowed }
        }))
    }

    pub fn has_ended(&self) -> bool {
        self.allowed == 0 || (self.chunk.copies.is_empty() && self.chunk.bookmark.is_none())
    }

    /// The memory of the route and of the buffered documents.
    pub fn held_bytes(&self) -> usize {
        let bytes = |copy: &Copied| size_of::<Copied>() + copy.document.as_bytes().len();
        self.route_bytes
            + self.chunk.bookmark.as_ref().map_or(0, Bookmark::held_bytes)
            + self.chunk.copies.iter().map(bytes).sum::<usize>()
    }

    pub fn needs_chunk(&self) -> bool {
        self.chunk.copies.is_empty() && !self.has_ended()
    }

    /// Changes nothing, because a read may run twice. Follow it with `accept`.
    pub fn next_chunk(&self, snapshot: &Snapshot, read_ahead: usize) -> Result<Chunk> {
        let subject = &self.subject;
        let search = Search::new(subject.reader(snapshot)?, &subject.selection, subject.context);
        let documents = chunk_documents(read_ahead, self.allowed);
        let from = (&self.route, self.chunk.bookmark.as_ref());
        Chunk::read(&search, from, 0, documents, snapshot.stamp())
    }

    pub fn accept(&mut self, chunk: Chunk) {
        self.chunk = chunk;
    }

    /// The first buffered document, and what it was read for.
    pub fn front(&mut self) -> Option<(&mut Copied, &Subject)> {
        Some((self.chunk.copies.front_mut()?, &self.subject))
    }

    /// Hands out the first buffered document.
    pub fn take(&mut self) -> Option<Copied> {
        let copied = self.chunk.copies.pop_front()?;
        self.allowed -= 1;
        Some(copied)
    }

    /// Forgets the first buffered document, which then does not count towards the limit.
    pub fn discard(&mut self) {
        self.chunk.copies.pop_front();
    }
}
