//! MongoDB's `updateDescription`: the fields in which an updated document differs from the old one.
//!
//! The two are compared, and a change is named only as deep as the update's own paths go. So
//! `$set: {a: {..}}` gives all of `a`, and `$set: {"a.b": ..}` gives `a.b`. No old value is quoted.

use super::modifier::Modifier;
use super::tree::{Name, Node, Step, Tree};
use crate::query::value::{identical, text};
use bson::spec::ElementType;
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value, fields};

/// A long name repeats in the path of everything below it. If the paths take this much more than
/// the document, only top-level fields are named.
const SPARE_PATH_BYTES: usize = 64 << 10;

/// `paths` are those of the update's operators, if it has any below the top level.
pub(super) fn describe(
    paths: Option<&Tree>,
    old: &RawDocument,
    new: &RawDocument,
) -> RawDocumentBuf {
    let room = old.as_bytes().len() + new.as_bytes().len() + SPARE_PATH_BYTES;
    let compare = |paths: &[&Tree]| {
        let (updated, removed) = (DocumentBuilder::new(), DocumentBuilder::new());
        let mut changes = Changes { updated, removed, room };
        changes.in_document(None, paths, old, new).map(|()| changes)
    };
    let changes = compare(paths.as_slice()).or_else(|| compare(&[]));
    let Some(Changes { updated, removed, .. }) = changes else {
        unreachable!("top-level names take less room than their documents")
    };
    let mut description = DocumentBuilder::new();
    description.append("updatedFields", Value::of_document(&updated.finish()));
    description.append("removedFields", removed.finish_array().as_value());
    description.append("truncatedArrays", DocumentBuilder::new().finish_array().as_value());
    description.finish()
}

/// Its methods give `None` when the paths have run out of room.
struct Changes {
    updated: DocumentBuilder,
    removed: DocumentBuilder,
    room: usize,
}

impl Changes {
    fn path(&mut self, parent: Option<&str>, name: &str) -> Option<String> {
        self.room = self.room.checked_sub(parent.map_or(0, str::len) + 1 + name.len())?;
        Some(parent.map_or_else(|| name.to_owned(), |parent| format!("{parent}.{name}")))
    }

    fn in_document(
        &mut self,
        parent: Option<&str>,
        trees: &[&Tree],
        old: &RawDocument,
        new: &RawDocument,
    ) -> Option<()> {
        let mut unmatched: foldhash::HashMap<_, _> = fields(old).collect();
        for (name, value) in fields(new) {
            let before = unmatched.remove(name);
            if !before.is_some_and(|before| identical(before, value)) {
                self.at(parent, &text(name), trees, before, value)?;
            }
        }
        for (name, _) in fields(old).filter(|(name, _)| unmatched.contains_key(name)) {
            let path = self.path(parent, &text(name))?;
            self.removed.push(OwnedValue::from(&*path).as_value());
        }
        Some(())
    }

    /// For a field or an element that has changed. `trees` are the paths inside its parent.
    fn at(
        &mut self,
        parent: Option<&str>,
        name: &str,
        trees: &[&Tree],
        old: Option<Value>,
        new: Value,
    ) -> Option<()> {
        let path = self.path(parent, name)?;
        let (mut inner, mut appends, mut is_whole) = (Vec::new(), false, false);
        for node in trees.iter().flat_map(|tree| leading_to(tree, name)) {
            match node {
                Node::Tree(tree) => inner.push(tree),
                Node::Leaf(leaf) => match leaf.modifier {
                    Modifier::Push(_) | Modifier::AddToSet(_) => appends = true,
                    _ => is_whole = true,
                },
            }
        }
        if let Some(old) = old.filter(|_| !is_whole && (appends || !inner.is_empty())) {
            if let Some((old, new)) = old.as_document().zip(new.as_document()) {
                return self.in_document(Some(&path), &inner, old, new);
            }
            if let Some(changed) = changed_elements(old, new, &inner, appends) {
                return changed.into_iter().try_for_each(|(position, old, new)| {
                    self.at(Some(&path), &position.to_string(), &inner, old, new)
                });
            }
        }
        self.updated.append(path, new);
        Some(())
    }
}

/// What the update may do at `name`. A positional step may stand for any element.
fn leading_to<'a>(tree: &'a Tree, name: &str) -> impl Iterator<Item = &'a Node> {
    let named = tree.branches.get(&Step::Field(Name(name.to_owned())));
    named.into_iter().chain(tree.branches.range(Step::Matched..).map(|(_, node)| node))
}

/// An element's position, and its old and new values.
type Element<'a> = (usize, Option<Value<'a>>, Value<'a>);

/// The elements to name, or `None` if MongoDB gives the whole array.
fn changed_elements<'a>(
    old: Value<'a>,
    new: Value<'a>,
    trees: &[&Tree],
    appends: bool,
) -> Option<Vec<Element<'a>>> {
    let (mut old, mut changed) = (old.as_array()?.map(|(_, value)| value), Vec::new());
    let mut new = new.as_array()?.map(|(_, value)| value).enumerate().peekable();
    while let Some((position, value)) = new.next() {
        let before = old.next();
        // Setting an element past the end fills the gap with nulls.
        let is_padding = !appends && value.kind() == ElementType::Null && new.peek().is_some();
        match before {
            Some(before) if identical(before, value) => {}
            Some(_) if appends => return None,
            None if is_padding => {}
            _ => changed.push((position, before, value)),
        }
    }
    let is_many = changed.len() > 1 && trees.iter().any(|tree| tree.is_over_elements());
    (old.next().is_none() && !is_many).then_some(changed)
}

#[cfg(test)]
mod tests {
    use crate::query::{Context, Filter, Update};
    use bson::{Bson, DateTime, Document, RawDocumentBuf, bson, doc};
    use ebbdb_index::OwnedValue;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

    fn old() -> Document {
        doc! { "_id": 1, "a": { "b": 1, "c": 2 }, "l": [1, 2, 3], "d": [{ "x": 1 }, { "x": 2 }] }
    }

    /// The new document and the description, unless the update is refused.
    fn run(update: impl Into<Bson>, old: &Document) -> Option<(Document, Document)> {
        let update = OwnedValue::from_bson(&update.into()).unwrap();
        let update = Update::parse(update.as_value(), None, &Default::default()).ok()?;
        let (old, now) = (RawDocumentBuf::try_from(old).unwrap(), DateTime::MIN);
        let new = update.apply(&old, &Filter::default(), &Context { now }).ok()?.document;
        let description = update.describe(&old, &new);
        Some((new.try_into().unwrap(), description.try_into().unwrap()))
    }

    #[test]
    fn changes_are_named_as_mongodb_names_them() {
        for (update, updated, removed) in [
            (bson!({ "$set": { "a.b": 5, "a.c": 2 } }), doc! { "a.b": 5 }, vec![]),
            (bson!({ "$set": { "a": { "b": 1 } } }), doc! { "a": { "b": 1 } }, vec![]),
            (bson!({ "$set": { "n.m": 1 } }), doc! { "n": { "m": 1 } }, vec![]),
            (bson!({ "$push": { "l": 4 } }), doc! { "l.3": 4 }, vec![]),
            (bson!({ "$pop": { "l": 1 } }), doc! { "l": [1, 2] }, vec![]),
            (bson!({ "$set": { "l.5": 1 } }), doc! { "l.5": 1 }, vec![]),
            (bson!({ "$unset": { "l.0": 1 } }), doc! { "l.0": null }, vec![]),
            (bson!({ "$inc": { "l.$[]": 1 } }), doc! { "l": [2, 3, 4] }, vec![]),
            (bson!({ "$max": { "d.$[].x": 2 } }), doc! { "d.0.x": 2 }, vec![]),
            (bson!({ "$rename": { "a.b": "e" } }), doc! { "e": 1 }, vec!["a.b"]),
            (bson!([{ "$set": { "e": 1 } }, { "$unset": "l" }]), doc! { "e": 1 }, vec!["l"]),
        ] {
            let expected =
                doc! { "updatedFields": updated, "removedFields": removed, "truncatedArrays": [] };
            assert_eq!(run(update, &old()).unwrap().1, expected);
        }
    }

    #[test]
    fn a_long_name_is_not_repeated_for_each_element() {
        let name = "n".repeat(200);
        let push = doc! { "$push": { &name: { "$each": vec![0; 1000] } } };
        let (_, description) = run(push, &doc! { &name: [] }).unwrap();
        assert_eq!(description.get_document("updatedFields").unwrap().len(), 1);
    }

    #[test]
    fn a_description_turns_the_old_document_into_the_new() {
        let operators =
            vec!["$set", "$unset", "$inc", "$push", "$addToSet", "$pull", "$pop", "$rename"];
        let paths = "a a.b a.n.m l l.0 l.5 l.$[] d d.1 d.0.x d.$[].x d.$[].y d.3.x n".split(' ');
        let operands = bson!([1, -1, null, "e", "a.e", { "x": 1 }, [], { "$each": [null, 7] },
            { "$each": [9], "$position": 0 }, { "$each": [9], "$slice": 2 }]);
        let operands = operands.as_array().unwrap().clone();
        let clause = (select(operators), select(Vec::from_iter(paths)), select(operands));
        let config = Config { cases: 3000, failure_persistence: None, ..Config::default() };
        let mut runner =
            TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let checked = std::cell::Cell::new(0);
        let outcome = runner.run(&prop::collection::vec(clause, 1..4), |clauses| {
            let clauses =
                clauses.into_iter().map(|(op, path, it)| (op.into(), bson!({ path: it })));
            let Some((new, description)) = run(Document::from_iter(clauses), &old()) else {
                return Ok(());
            };
            let removed = description.get_array("removedFields").unwrap().iter();
            let removed = removed.map(|path| (path.as_str().unwrap().into(), 1.into()));
            let set = description.get("updatedFields").unwrap();
            let replay = doc! { "$set": set, "$unset": Document::from_iter(removed) };
            prop_assert_eq!(run(replay, &old()).map(|(replayed, _)| replayed), Some(new));
            checked.set(checked.get() + 1);
            Ok(())
        });
        outcome.unwrap();
        assert!(checked.get() > 500, "{checked:?}");
    }
}
