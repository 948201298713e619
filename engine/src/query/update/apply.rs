//! Runs an update's tree over a document. Only the documents and arrays on its paths are rebuilt;
//! every other value is copied as bytes.

use super::modifier::{Change, Place};
use super::tree::{self, Name, Node, Step, Tree};
use super::{Operators, check_top_level_name};
use crate::query::limits::MAX_ARRAY_PADDING;
use crate::query::output::{Output, check_size};
use crate::query::path::position;
use crate::query::value::bad_value;
use crate::query::{Context, Filter};
use crate::{Code, Error, Result};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Fields, OwnedValue, Value, fields};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The update of one document.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    operators: &'a Operators,
    /// The position that `$` stands for.
    matched: Option<usize>,
    pub root: &'a RawDocument,
    pub context: &'a Context,
    pub is_insert: bool,
    /// Whether the path so far has entered an array.
    pub in_array: bool,
}

/// A field that the update names.
struct Slot<'t> {
    name: &'t [u8],
    node: &'t Node,
    old: Option<Value<'t>>,
    change: Change,
}

impl<'a> Pass<'a> {
    pub fn new(
        operators: &'a Operators,
        root: &'a RawDocument,
        matched_by: Option<&Filter>,
        context: &'a Context,
    ) -> Self {
        let matched = matched_by.filter(|_| operators.is_positional);
        let matched = matched.and_then(|filter| filter.matched_position(root));
        Self { operators, matched, root, context, is_insert: matched_by.is_none(), in_array: false }
    }

    pub fn collation(self) -> &'a Collation {
        &self.operators.collation
    }

    /// `None` if no operator found anything to do.
    pub fn run(self) -> Result<Option<RawDocumentBuf>> {
        self.document(&self.operators.tree, Some(self.root), true)
    }

    fn node(self, node: &Node, place: Place) -> Result<Change> {
        match node {
            Node::Leaf(leaf) => leaf.apply(place, self),
            Node::Tree(tree) => self.inside(&*self.with_position(tree)?, place),
        }
    }

    fn inside(self, tree: &Tree, place: Place) -> Result<Change> {
        let array = place.value().and_then(Value::as_array);
        let document = place.value().and_then(Value::as_document);
        let updated = match array {
            Some(array) => Self { in_array: true, ..self }.array(tree, array)?,
            None if tree.is_over_elements() => {
                return Err(bad_value(format!("{:?} needs an array before its $[", tree.path())));
            }
            None if document.is_some() || matches!(place, Place::Absent) => {
                self.document(tree, document, false)?.map(Into::into)
            }
            None => {
                for node in tree.branches.values() {
                    self.node(node, Place::Blocked)?;
                }
                None
            }
        };
        Ok(updated.map_or(Change::Keep, Change::Set))
    }

    /// The tree with its `$` turned into the position that the filter matched.
    fn with_position(self, tree: &Tree) -> Result<Cow<'_, Tree>> {
        let mut tree = Cow::Borrowed(tree);
        if tree.branches.contains_key(&Step::Matched)
            && let Some(node) = tree.to_mut().branches.remove(&Step::Matched)
        {
            let position = self.matched.ok_or_else(|| {
                bad_value(format!("{:?} needs a filter that matches in that array", node.path()))
            })?;
            tree.to_mut().add(Step::Field(Name(position.to_string())), node)?;
        }
        Ok(tree)
    }

    /// `None` if nothing changes. With no old document, one is made if a field is set.
    fn document(
        self,
        tree: &Tree,
        old: Option<&RawDocument>,
        is_root: bool,
    ) -> Result<Option<RawDocumentBuf>> {
        let old_fields = old.map(fields).unwrap_or_default();
        let slot = |(name, node)| Slot { name, node, old: None, change: Change::Keep };
        let mut slots: Vec<_> =
            named(tree).map(|(name, node)| slot((name.as_bytes(), node))).collect();
        for (name, value) in old_fields.clone() {
            if let Some(index) = find(&slots, name) {
                slots[index].old = Some(value);
            }
        }
        let mut new_bytes = 0;
        for slot in &mut slots {
            slot.change = self.node(slot.node, slot.old.map_or(Place::Absent, Place::Holds))?;
            new_bytes += slot.change.new_value().map_or(0, |value| value.payload().len());
            check_size(new_bytes)?;
            if is_root && matches!(slot.change, Change::Set(_)) {
                check_top_level_name(slot.name)?;
            }
        }
        slots.retain(|slot| !matches!(slot.change, Change::Keep));
        if slots.is_empty() {
            return Ok(None);
        }
        let mut output = Output::like(old.map_or(Value::NULL, Value::of_document));
        for (name, value) in old_fields {
            match find(&slots, name) {
                Some(index) => output.append(name, slots[index].change.new_value())?,
                None => output.keep(name, value)?,
            }
        }
        for slot in slots.iter().filter(|slot| slot.old.is_none()) {
            output.append(slot.name, slot.change.new_value())?;
        }
        Ok(Some(output.into_document()))
    }

    fn array(self, tree: &Tree, old: Fields) -> Result<Option<OwnedValue>> {
        let mut by_position = self.positions(tree)?;
        let mut output = Output::new();
        let (mut length, mut changed) = (0, false);
        for (_, element) in old {
            let node = match by_position.remove(&length) {
                Some(node) => Some(Cow::Borrowed(node)),
                None => self.for_element(tree, element)?,
            };
            let change =
                node.map_or(Ok(Change::Keep), |node| self.node(&node, Place::Holds(element)))?;
            changed |= !matches!(change, Change::Keep);
            // A removed element leaves a null, so that the others keep their positions.
            output.push(match change {
                Change::Keep => element,
                _ => change.new_value().unwrap_or(Value::NULL),
            })?;
            length += 1;
        }
        for (position, node) in by_position {
            if let Change::Set(value) = self.node(node, Place::Absent)? {
                pad(&mut output, position - length, node)?;
                output.push(value.as_value())?;
                (length, changed) = (position + 1, true);
            }
        }
        Ok(changed.then(|| output.into_array()))
    }

    /// The branches that name positions. An array has no place for the others.
    fn positions(self, tree: &Tree) -> Result<BTreeMap<usize, &Node>> {
        let mut by_position = BTreeMap::new();
        for (name, node) in named(tree) {
            match position(name).map(|position| by_position.insert(position, node)) {
                None => _ = self.node(node, Place::Blocked)?,
                Some(Some(_)) => return Err(tree::conflict(node)),
                Some(None) => {}
            }
        }
        Ok(by_position)
    }

    /// The `$[]` and `$[name]` branches that select this element, merged.
    fn for_element<'t>(self, tree: &'t Tree, element: Value) -> Result<Option<Cow<'t, Node>>> {
        let mut merged: Option<Cow<Node>> = None;
        for (step, node) in &tree.branches {
            let Step::Elements(filter) = step else { break };
            if filter.is_none_or(|filter| self.operators.array_filters[filter].accepts(element)) {
                match &mut merged {
                    Some(merged) => merged.to_mut().merge(node.clone())?,
                    None => merged = Some(Cow::Borrowed(node)),
                }
            }
        }
        Ok(merged)
    }
}

fn named(tree: &Tree) -> impl Iterator<Item = (&str, &Node)> {
    tree.branches.iter().filter_map(|(step, node)| match step {
        Step::Field(Name(name)) => Some((name.as_str(), node)),
        _ => None,
    })
}

fn find(slots: &[Slot], name: &[u8]) -> Option<usize> {
    slots.binary_search_by(|slot| Name::order(slot.name, name)).ok()
}

fn pad(array: &mut Output, nulls: usize, node: &Node) -> Result<()> {
    if nulls > MAX_ARRAY_PADDING {
        let message = format!(
            "{:?} is more than {MAX_ARRAY_PADDING} positions past the end of its array",
            node.path()
        );
        return Err(Error::refused(Code::CANNOT_BACKFILL_ARRAY, message));
    }
    (0..nulls).try_for_each(|_| array.push(Value::NULL))
}
