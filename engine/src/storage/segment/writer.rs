//! Writing a segment from front to back. Documents stream out; their keys wait in memory.

use super::footer::{Dates, Footer, Tree};
use super::{MAGIC, MAX_DOCUMENTS, ORDERED, Segment};
use crate::storage::catalog::{CollectionDef, IndexDef};
use crate::storage::files::{Directory, Encoder};
use crate::storage::ids::{IndexId, Order, SegmentId};
use crate::storage::invariant;
use crate::storage::record::{Record, key_head};
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::id_of;
use crate::{Error, Result};
use ebbdb_index::{
    Blocks, Direction, FrozenTree, KeyFilter, Keys, Locator, Position, Probe, encode_key,
};
use ebbdb_wal::{Header, VfsFile};

/// Writes of whole, aligned huge pages let the system cache and map the file in those. A read at
/// random then seldom waits for the page tables.
const WRITE_BYTES: usize = 2 << 20;
/// A segment takes no more documents once their keys need this much memory.
const MAX_KEY_BYTES: usize = 128 << 20;

pub struct SegmentWriter<'a> {
    dir: &'a Directory,
    def: &'a CollectionDef,
    /// That of the last document, in builds that check the order.
    last_deadline: UnixMillis,
    id: SegmentId,
    name: String,
    file: Box<dyn VfsFile>,
    written: usize,
    buffer: Vec<u8>,
    offsets: Vec<u32>,
    document_bytes: u64,
    last_order: Order,
    primary: TreeBuilder,
    natural: Option<TreeBuilder>,
    secondary: Vec<(&'a IndexDef, TreeBuilder)>,
    keys: Keys,
    /// Why the indexes that get no tree get none. Only one that is being built can refuse a
    /// stored document, and that must fail the build but not a flush.
    pub refusals: Vec<(IndexId, Error)>,
}

impl<'a> SegmentWriter<'a> {
    pub fn create(dir: &'a Directory, id: SegmentId, def: &'a CollectionDef) -> Result<Self> {
        let flags = if def.cap.is_some() { ORDERED } else { 0 };
        let mut buffer = Header { magic: MAGIC, flags, number: id.0 }.encode().to_vec();
        // Only a repair reads this, to learn whose documents these are when the manifest is lost.
        let collection = def.encode()?;
        buffer.u32(crc32fast::hash(collection.as_bytes()));
        buffer.bytes(collection.as_bytes());
        let name = id.file_name();
        Ok(Self {
            dir,
            def,
            last_deadline: UnixMillis::MIN,
            id,
            file: dir.vfs.create(&name).map_err(dir.io("create", &name))?,
            name,
            written: 0,
            buffer,
            offsets: Vec::new(),
            document_bytes: 0,
            last_order: Order::default(),
            primary: TreeBuilder::new(IndexId::PRIMARY),
            natural: def.cap.map(|_| TreeBuilder::new(IndexId::NATURAL)),
            secondary: def.secondary().iter().map(|i| (&**i, TreeBuilder::new(i.id))).collect(),
            keys: Keys::default(),
            refusals: Vec::new(),
        })
    }

    /// Whether the next document belongs in another segment.
    pub fn is_full(&self) -> bool {
        let trees = self.secondary.iter().map(|(_, tree)| tree).chain([&self.primary]);
        self.offsets.len() == MAX_DOCUMENTS as usize
            || self.written > (u32::MAX / 2) as usize
            || trees.map(TreeBuilder::memory).sum::<usize>() > MAX_KEY_BYTES
    }

    pub fn add(&mut self, Record { document, order }: Record<'_>) -> Result<()> {
        let position = Position(self.offsets.len() as u32);
        let start = self.buffer.len();
        let Ok(offset) = u32::try_from(self.written + start) else {
            invariant::broken("a segment is ended before an offset exceeds 32 bits")
        };
        invariant::check_in_tests(
            || {
                let deadline = self.def.deadline(document);
                std::mem::replace(&mut self.last_deadline, deadline) <= deadline
            },
            "a segment's documents are in the order of their deadlines",
        );
        self.offsets.push(offset);
        self.buffer.u32(0);
        if let Some(natural) = &mut self.natural {
            self.buffer.u64(order.0);
            natural.add(position, |out| out.bytes(&order.key()));
        }
        self.buffer.bytes(document.as_bytes());
        let sum = crc32fast::hash(&self.buffer[start + 4..]);
        self.buffer[start..start + 4].copy_from_slice(&sum.to_le_bytes());
        self.document_bytes += document.as_bytes().len() as u64;
        self.last_order = self.last_order.max(order);

        self.primary.add(position, |out| encode_key(id_of(document), Direction::Ascending, out));
        self.secondary.retain_mut(|(index, tree)| {
            let keyed = index.keys(document, &mut self.keys);
            let keyed =
                keyed.map(|()| tree.add_all(position, &self.keys, index.single_direction()));
            keyed.map_err(|error| self.refusals.push((index.id, error))).is_ok()
        });
        if self.buffer.len() < WRITE_BYTES {
            return Ok(());
        }
        self.write_buffer(self.buffer.len() / WRITE_BYTES * WRITE_BYTES)?;
        // Piece by piece, or a commit's sync would wait at the disk behind the whole file.
        self.file.sync().map_err(self.dir.syncing(&self.name))
    }

    /// Writes the trees and the footer, syncs the file and opens it for reading.
    pub fn finish(mut self) -> Result<Segment> {
        let start = (self.written + self.buffer.len()).next_multiple_of(64);
        self.buffer.resize(start - self.written, 0);

        let index_area = &mut Vec::new();
        index_area.extend(self.offsets.iter().flat_map(|offset| offset.to_le_bytes()));
        let hashes = self.primary.unsorted_keys().map(|key| Probe::new(key).hash());
        Locator::write(hashes.zip(self.offsets.iter().copied()), index_area);
        let mut trees = vec![self.primary.write(&[], index_area)];
        let mut id_ranks = vec![0; self.offsets.len()];
        for (rank, entry) in (0..).zip(&self.primary.entries) {
            id_ranks[entry.position.index()] = rank;
        }
        for mut tree in self.natural.take().into_iter().chain(self.secondary.drain(..).map(|s| s.1))
        {
            trees.push(tree.write(&id_ranks, index_area));
        }
        let footer = Footer {
            documents: self.offsets.len() as u32,
            document_bytes: self.document_bytes,
            last_order: self.last_order,
            index: start..start + index_area.len(),
            trees,
        };
        Blocks::seal(index_area);
        index_area.extend(footer.encode());
        for piece in index_area.chunks(WRITE_BYTES) {
            self.buffer.bytes(piece);
            self.write_buffer(self.buffer.len() / WRITE_BYTES * WRITE_BYTES)?;
        }
        self.write_buffer(self.buffer.len())?;
        self.file.sync().map_err(self.dir.syncing(&self.name))?;
        drop(self.file);
        Segment::open(self.dir, self.id, self.written as u64)
    }

    /// Writes out the first `len` bytes of the buffer.
    fn write_buffer(&mut self, len: usize) -> Result<()> {
        if len > 0 {
            let written = self.file.write_at(self.written as u64, &self.buffer[..len]);
            written.map_err(self.dir.io("write", &self.name))?;
            self.written += len;
            self.buffer.drain(..len);
        }
        Ok(())
    }
}

struct TreeBuilder {
    index: IndexId,
    keys: Vec<u8>,
    entries: Vec<Unsorted>,
    multikey: bool,
    dates: Dates,
}

struct Unsorted {
    /// The start of the key, which settles most comparisons without a look at `keys`.
    head: u128,
    start: u32,
    end: u32,
    position: Position,
}

impl Unsorted {
    fn key<'k>(&self, keys: &'k [u8]) -> &'k [u8] {
        &keys[self.start as usize..self.end as usize]
    }
}

impl TreeBuilder {
    fn new(index: IndexId) -> Self {
        Self { index, keys: Vec::new(), entries: Vec::new(), multikey: false, dates: Dates::NONE }
    }

    fn memory(&self) -> usize {
        self.keys.len() + self.entries.len() * size_of::<Unsorted>()
    }

    fn add(&mut self, position: Position, write_key: impl FnOnce(&mut Vec<u8>)) {
        let start = self.keys.len();
        write_key(&mut self.keys);
        let (head, end) = (key_head(&self.keys[start..]), self.keys.len() as u32);
        self.entries.push(Unsorted { head, start: start as u32, end, position });
    }

    fn add_all(&mut self, position: Position, keys: &Keys, single: Option<Direction>) {
        keys.iter().for_each(|key| self.add(position, |out| out.bytes(key)));
        self.multikey |= keys.is_multikey();
        let dates = keys.iter().filter_map(|key| ebbdb_index::decode_date(key, single?));
        if let Some(date) = dates.min() {
            self.dates.add(UnixMillis(date));
        }
    }

    /// Equal keys go in `_id` order, which a scan can resume in after the documents have moved.
    fn sort(&mut self, id_ranks: &[u32]) {
        let rest = |entry: &Unsorted| (entry.key(&self.keys), id_ranks.get(entry.position.index()));
        self.entries
            .sort_unstable_by(|a, b| a.head.cmp(&b.head).then_with(|| rest(a).cmp(&rest(b))));
    }

    fn unsorted_keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.entries.iter().map(|entry| entry.key(&self.keys))
    }

    fn write(&mut self, id_ranks: &[u32], out: &mut Vec<u8>) -> Tree {
        // Before sorting, while the keys still come in the order that they lie in memory.
        let filter = KeyFilter::write(self.unsorted_keys(), out);
        self.sort(id_ranks);
        let entries = self.entries.iter().map(|entry| (entry.key(&self.keys), entry.position));
        let head = |entry: Option<&Unsorted>| entry.map_or(0, |entry| entry.head);
        Tree {
            index: self.index,
            heads: head(self.entries.first())..=head(self.entries.last()),
            filter,
            entries: FrozenTree::write(entries, out),
            multikey: self.multikey,
            dates: self.dates,
        }
    }
}
