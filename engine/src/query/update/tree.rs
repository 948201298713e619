//! The paths of an update, merged into a tree so that overlaps show and one pass applies them all.

use super::modifier::Modifier;
use crate::query::path::Path;
use crate::{Code, Error, Result};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

/// What an update does inside one document or array.
#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    /// Never both `Elements` and other steps.
    pub branches: BTreeMap<Step, Node>,
}

#[derive(Clone, Debug)]
pub(super) enum Node {
    Leaf(Arc<Leaf>),
    Tree(Tree),
}

#[derive(Debug)]
pub(super) struct Leaf {
    /// The whole path as it was written, for messages.
    pub path: String,
    pub modifier: Modifier,
}

/// One part of a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Field(Name),
    /// `$`
    Matched,
    /// `$[]`, or `$[name]` with the number of its array filter.
    Elements(Option<usize>),
}

/// A field name, ordered as MongoDB orders new fields: by bytes, but numbers by value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Name(pub String);

impl Name {
    pub fn order(a: &[u8], b: &[u8]) -> Ordering {
        // Numbers stay together, where "0" would sort; otherwise 9 < 10 < 1a < 9 would be a cycle.
        fn key(name: &[u8]) -> (&[u8], usize, &[u8]) {
            let is_number =
                matches!(name, [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit));
            if is_number { (b"0", name.len(), name) } else { (name, 0, b"") }
        }
        key(a).cmp(&key(b))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        Self::order(self.0.as_bytes(), other.0.as_bytes())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Tree {
    pub fn insert(&mut self, path: &Path, steps: Vec<Step>, modifier: Modifier) -> Result<()> {
        let mut node = Node::Leaf(Arc::new(Leaf { path: path.as_str().into(), modifier }));
        let mut steps = steps.into_iter();
        let Some(first) = steps.next() else { return Ok(()) };
        for step in steps.rev() {
            node = Node::Tree(Self { branches: BTreeMap::from([(step, node)]) });
        }
        self.add(first, node)
    }

    /// Inserts a path in which every part is a field name, whatever it looks like.
    pub fn insert_literal(&mut self, path: &Path, modifier: Modifier) -> Result<()> {
        let steps = path.parts().iter().map(|part| Step::Field(Name(part.clone())));
        self.insert(path, steps.collect(), modifier)
    }

    /// Fails if the node touches anything that the tree already does.
    pub fn add(&mut self, step: Step, node: Node) -> Result<()> {
        if !self.branches.is_empty() && self.is_over_elements() != matches!(step, Step::Elements(_))
        {
            return Err(conflict(&node));
        }
        match self.branches.entry(step) {
            Entry::Vacant(entry) => _ = entry.insert(node),
            Entry::Occupied(entry) => entry.into_mut().merge(node)?,
        }
        Ok(())
    }

    pub fn is_over_elements(&self) -> bool {
        matches!(self.branches.first_key_value(), Some((Step::Elements(_), _)))
    }

    /// One of the paths that go through here, for messages.
    pub fn path(&self) -> &str {
        self.branches.values().next().map_or("", Node::path)
    }
}

impl Node {
    pub fn merge(&mut self, other: Self) -> Result<()> {
        match (self, other) {
            (Self::Tree(tree), Self::Tree(other)) => {
                other.branches.into_iter().try_for_each(|(step, node)| tree.add(step, node))
            }
            (_, other) => Err(conflict(&other)),
        }
    }

    pub fn path(&self) -> &str {
        match self {
            Self::Leaf(leaf) => &leaf.path,
            Self::Tree(tree) => tree.path(),
        }
    }
}

pub(super) fn conflict(node: &Node) -> Error {
    let message =
        format!("the update changes {:?} twice, or it and a field around it", node.path());
    Error::refused(Code::CONFLICTING_UPDATE_OPERATORS, message)
}
