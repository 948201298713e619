//! A B+tree in memory whose clones share their nodes.
//!
//! A clone costs one reference count and never sees later changes, so a scan holds no lock. A change
//! copies only the nodes on its path that some clone still shares. Nodes are dropped when empty and
//! never merged, since the tree lives only as long as one memtable.

use super::Position;
use crate::Direction;
use std::sync::Arc;

const NODE_ENTRIES: usize = 32;

/// One key of one document. Entries are ordered by key, then `_id`, then position.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    key: Arc<[u8]>,
    /// Shared by all the entries of a document, of which an array can give it very many.
    id: Arc<[u8]>,
    position: Position,
}

impl Entry {
    /// An entry for the document at `position`, whose encoded `_id` is `id`.
    pub fn new(key: &[u8], id: Arc<[u8]>, position: Position) -> Self {
        Self { key: key.into(), id, position }
    }

    /// The index key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The document's encoded `_id`.
    pub fn id(&self) -> &[u8] {
        &self.id
    }

    /// Where the document is.
    pub fn position(&self) -> Position {
        self.position
    }
}

/// In a leaf, `entries` are the contents. Otherwise `entries[i]` is at most everything under
/// `children[i + 1]`, and above everything under `children[i]`.
#[derive(Clone, Debug, Default)]
struct Node {
    entries: Vec<Entry>,
    children: Vec<Arc<Node>>,
}

impl Node {
    fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    /// Returns the upper half, after its separator, if the node had to split.
    fn insert(&mut self, entry: Entry) -> Option<(Entry, Node)> {
        let at = self.entries.partition_point(|other| *other <= entry);
        if self.is_leaf() {
            self.entries.insert(at, entry);
        } else if let Some((separator, upper)) = Arc::make_mut(&mut self.children[at]).insert(entry)
        {
            self.entries.insert(at, separator);
            self.children.insert(at + 1, Arc::new(upper));
        }
        (self.entries.len() > NODE_ENTRIES).then(|| self.split())
    }

    fn split(&mut self) -> (Entry, Node) {
        let half = self.entries.len() / 2;
        let mut entries = self.entries.split_off(half);
        if self.is_leaf() {
            return (entries[0].clone(), Node { entries, children: Vec::new() });
        }
        (entries.remove(0), Node { entries, children: self.children.split_off(half + 1) })
    }

    /// Returns whether the node is now empty.
    fn remove(&mut self, entry: &Entry) -> bool {
        let at = self.entries.partition_point(|other| other <= entry);
        if self.is_leaf() {
            if at > 0 && self.entries[at - 1] == *entry {
                self.entries.remove(at - 1);
            }
        } else if Arc::make_mut(&mut self.children[at]).remove(entry) {
            self.children.remove(at);
            if !self.entries.is_empty() {
                self.entries.remove(at.saturating_sub(1));
            }
        }
        self.entries.is_empty() && self.children.is_empty()
    }
}

/// An ordered set of [`Entry`]s.
#[derive(Clone, Debug, Default)]
pub struct MutableTree {
    root: Arc<Node>,
}

impl MutableTree {
    /// Adds an entry that is not in the tree.
    pub fn insert(&mut self, entry: Entry) {
        if let Some((separator, upper)) = Arc::make_mut(&mut self.root).insert(entry) {
            let children = vec![Arc::clone(&self.root), Arc::new(upper)];
            self.root = Arc::new(Node { entries: vec![separator], children });
        }
    }

    /// Removes the entry, if it is there.
    pub fn remove(&mut self, entry: &Entry) {
        Arc::make_mut(&mut self.root).remove(entry);
    }

    /// The entry that a walk of the whole tree in `direction` begins with.
    pub fn first(&self, direction: Direction) -> Option<&Entry> {
        fn edge<T>(items: &[T], direction: Direction) -> Option<&T> {
            if direction == Direction::Ascending { items.first() } else { items.last() }
        }
        let mut node = &self.root;
        while let Some(child) = edge(&node.children, direction) {
            node = child;
        }
        edge(&node.entries, direction)
    }

    /// Walks in `direction` from the boundary between the entries that are `before` and the rest.
    pub fn seek(&self, before: impl Fn(&Entry) -> bool, direction: Direction) -> TreeCursor {
        let (mut path, mut node) = (Vec::with_capacity(4), &self.root);
        loop {
            let at = node.entries.partition_point(&before);
            path.push((Arc::clone(node), at));
            match node.children.get(at) {
                Some(child) => node = child,
                None => break,
            }
        }
        let mut cursor = TreeCursor { path, direction };
        match cursor.entry() {
            Some(_) if direction == Direction::Ascending => {}
            _ => cursor.advance(),
        }
        cursor
    }
}

/// A place in a [`MutableTree`] as it was when the cursor was made.
#[derive(Debug)]
pub struct TreeCursor {
    /// Each node from the root down, with the child or entry that the cursor is in.
    path: Vec<(Arc<Node>, usize)>,
    direction: Direction,
}

impl TreeCursor {
    /// The entry at the cursor, or `None` past the end.
    #[inline]
    pub fn entry(&self) -> Option<&Entry> {
        let (leaf, at) = self.path.last()?;
        leaf.entries.get(*at)
    }

    /// Moves on by one entry.
    pub fn advance(&mut self) {
        let ascending = self.direction == Direction::Ascending;
        let width = |node: &Node| node.entries.len().max(node.children.len());
        while let Some((node, at)) = self.path.last_mut() {
            *at = if ascending { *at + 1 } else { at.wrapping_sub(1) };
            if *at < width(node) {
                break;
            }
            self.path.pop();
        }
        while let Some(child) = self.path.last().and_then(|(node, at)| node.children.get(*at)) {
            let edge = if ascending { 0 } else { width(child) - 1 };
            self.path.push((Arc::clone(child), edge));
        }
    }
}
