//! Finds the values that a filter's path reaches.
//!
//! A path goes on into each document of an array that it meets, and a numeric part may also name
//! a position. It does not enter an array directly inside an array, except by position.

use crate::query::value::children;
use ebbdb_index::{Fields, Value, field};
use std::collections::BTreeSet;

/// What a path starts from.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// The first part names a field of this document, or a position of this array.
    Fields(Value<'a>),
    /// The first part, if there is one, stands for this value.
    Named(Value<'a>),
    /// There is no path, and the value is taken whole even if it is an array.
    Whole(Value<'a>),
}

/// A value was accepted.
#[derive(Clone, Copy, Default)]
pub(super) struct Hit {
    /// Its place in the outermost array that was searched.
    pub position: Option<usize>,
}

/// One search along one path.
pub(super) struct Walk<F> {
    /// Judges a value, or the lack of one.
    accept: F,
    /// Whether an array at the end of the path also offers its elements.
    offers_elements: bool,
    /// Where a part was both a position and a field name, by address and parts left. Without this,
    /// `a.0.0.0…` over `[{"0": [{"0": …` would take exponential time.
    forks: BTreeSet<(usize, usize)>,
}

impl<'a, F: FnMut(Option<Value<'a>>) -> Option<Hit>> Walk<F> {
    pub fn new(offers_elements: bool, accept: F) -> Self {
        Self { accept, offers_elements, forks: BTreeSet::new() }
    }

    /// Stops at the first value that is accepted.
    pub fn find(&mut self, subject: Subject<'a>, parts: &[String]) -> Option<Hit> {
        match (subject, parts) {
            (Subject::Fields(container), [first, rest @ ..]) => {
                let child = children(container)?.find(|(name, _)| *name == first.as_bytes());
                self.descend(child.map(|(_, value)| value), rest)
            }
            (Subject::Named(value), _) => self.descend(Some(value), parts.get(1..).unwrap_or(&[])),
            (Subject::Fields(value) | Subject::Whole(value), _) => (self.accept)(Some(value)),
        }
    }

    fn descend(&mut self, value: Option<Value<'a>>, parts: &[String]) -> Option<Hit> {
        let array = value.and_then(|value| value.as_array());
        match (parts.split_first(), array) {
            (None, Some(array)) if self.offers_elements => {
                self.any_element(array).or_else(|| (self.accept)(value))
            }
            (None, _) => (self.accept)(value),
            (Some(_), Some(array)) => self.through_array(array, parts),
            (Some((part, rest)), None) => match value.and_then(|value| value.as_document()) {
                Some(document) => self.descend(field(document, part), rest),
                None => (self.accept)(None),
            },
        }
    }

    fn any_element(&mut self, mut array: Fields<'a>) -> Option<Hit> {
        let position = array.position(|(_, element)| (self.accept)(Some(element)).is_some())?;
        Some(Hit { position: Some(position) })
    }

    fn through_array(&mut self, array: Fields<'a>, parts: &[String]) -> Option<Hit> {
        let (part, rest) = parts.split_first()?;
        for (position, (name, element)) in array.enumerate() {
            let at_position = name == part.as_bytes();
            if let Some(document) = element.as_document() {
                let child = field(document, part);
                let fork = (element.payload().as_ptr().addr(), rest.len());
                if at_position && child.is_some() && !self.forks.insert(fork) {
                    continue;
                }
                if self.descend(child, rest).is_some() {
                    return Some(Hit { position: Some(position) });
                }
            }
            if at_position && let Some(hit) = self.at_position(element, rest) {
                return Some(hit);
            }
        }
        None
    }

    fn at_position(&mut self, element: Value<'a>, rest: &[String]) -> Option<Hit> {
        if rest.is_empty() {
            return (self.accept)(Some(element));
        }
        children(element).and_then(|_| self.descend(Some(element), rest))
    }
}
