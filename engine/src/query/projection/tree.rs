//! A projection's rules, as a tree of field names, and how they rewrite a document.

use crate::Result;
use crate::query::expression::Expression;
use crate::query::filter::ElementFilter;
use crate::query::output::Output;
use crate::query::value::{Datum, elements, is_array, slice_of};
use crate::query::work::Budget;
use crate::query::{Context, OrderedMap};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Value, field, fields};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    /// Only the marked fields stay, and computed fields follow them.
    Include,
    /// The marked fields go.
    Exclude,
    /// Every field stays, and a computed field takes the place of one with its name.
    Add,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    pub rules: OrderedMap<Box<[u8]>, Rule>,
    /// Whether a rule here or below computes a field.
    computes: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Mark,
    Nested(Tree),
    Compute(Expression),
    ElemMatch(ElementFilter),
    Slice { first: i32, count: Option<i32> },
}

/// Two rules name the same field, or one names a field inside the other's.
pub(super) enum Collision {
    AtEnd,
    OnTheWay,
}

impl Tree {
    pub fn insert(&mut self, parts: &[String], rule: Rule) -> Result<(), Collision> {
        let Some((part, rest)) = parts.split_first() else { return Err(Collision::AtEnd) };
        self.computes |= matches!(rule, Rule::Compute(_) | Rule::ElemMatch(_));
        let name = part.as_bytes().into();
        if rest.is_empty() {
            return self.rules.insert(name, rule).map_or(Ok(()), |_| Err(Collision::AtEnd));
        }
        match self.rules.entry(name).or_insert_with(|| Rule::Nested(Self::default())) {
            Rule::Nested(tree) => tree.insert(rest, rule),
            _ => Err(Collision::OnTheWay),
        }
    }
}

/// The projection of one document.
pub(super) struct Pass<'a> {
    pub mode: Mode,
    pub root: &'a RawDocument,
    pub context: &'a Context,
    pub budget: &'a Budget,
}

impl<'a> Pass<'a> {
    /// With no input, makes a document of the computed fields alone.
    pub fn document(
        &self,
        tree: &'a Tree,
        input: Option<&'a RawDocument>,
    ) -> Result<RawDocumentBuf> {
        let including = self.mode == Mode::Include;
        let mut output = Output::new();
        let mut pending = if tree.computes { vec![true; tree.rules.len()] } else { Vec::new() };
        for (name, value) in input.map(fields).unwrap_or_default() {
            match tree.rules.get_full(name) {
                None if !including => output.keep(name, value)?,
                Some((.., Rule::Mark)) if including => output.keep(name, value)?,
                None | Some((.., Rule::Mark)) => {}
                Some((.., Rule::Compute(_) | Rule::ElemMatch(_))) if including => {}
                Some((index, _, rule)) => {
                    output.append(name, self.field(rule, Some(value))?.value())?;
                    if let Some(pending) = pending.get_mut(index) {
                        *pending = false;
                    }
                }
            }
        }
        for ((name, rule), _) in tree.rules.iter().zip(pending).filter(|(_, pending)| *pending) {
            let old = match rule {
                Rule::ElemMatch(_) => input.and_then(|input| field(input, name)),
                _ => None,
            };
            output.append(name, self.field(rule, old)?.value())?;
        }
        Ok(output.into_document())
    }

    fn field(&self, rule: &'a Rule, old: Option<Value<'a>>) -> Result<Datum<'a>> {
        match (rule, old) {
            (Rule::Compute(expression), _) => {
                expression.evaluate(self.root, self.context, self.budget)
            }
            (Rule::Nested(tree), _) => self.nested(tree, old),
            (Rule::ElemMatch(filter), _) => {
                let found = old.and_then(|old| elements(old)?.find(|e| filter.accepts(*e)));
                found
                    .map_or(Ok(Datum::Missing), |found| Output::array_of([found]).map(Datum::Owned))
            }
            (&Rule::Slice { first, count }, Some(array)) if is_array(array) => {
                Output::array_of(slice_of(array, first, count)).map(Datum::Owned)
            }
            (Rule::Slice { .. } | Rule::Mark, _) => Ok(old.into()),
        }
    }

    /// Rules for the fields of a value apply to each element if it is an array.
    fn nested(&self, tree: &'a Tree, old: Option<Value<'a>>) -> Result<Datum<'a>> {
        if let Some(elements) = old.and_then(elements) {
            let mut array = Output::new();
            for element in elements {
                if let Some(projected) = self.nested(tree, Some(element))?.value() {
                    array.push(projected)?;
                }
            }
            return Ok(Datum::Owned(array.into_array()));
        }
        let document = old.and_then(Value::as_document);
        if document.is_some() || tree.computes {
            return self.document(tree, document).map(Datum::new);
        }
        Ok(old.filter(|_| self.mode != Mode::Include).into())
    }
}
