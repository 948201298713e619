//! Following the paths of an index through a document's arrays.
//!
//! All paths advance together until they end or meet an array, which must be the same one for all.
//! Then they go on once for each element, so fields of one element stay together in one key. A path
//! that goes on with a position (`tags.0`) takes that element every time.

use super::{KeyError, MAX_KEY_BYTES};
use crate::{Direction, Fields, Value, field};
use bson::RawDocument;
use bson::spec::ElementType;
use smallvec::SmallVec;

/// How far a path leads without entering an array.
#[derive(Clone, Copy)]
pub enum Reached<'a> {
    /// To a value that is no array, or to nothing.
    End(Option<Value<'a>>),
    /// To an array, with the rest of the path unless it ends there.
    Array(Value<'a>, Option<&'a str>),
}

#[inline]
pub fn follow<'a>(document: &'a RawDocument, path: &'a str) -> Reached<'a> {
    let (name, rest) = split_path(path);
    follow_name(document, name, rest)
}

/// Follows a path that is split into its first name and the `rest`.
#[inline(always)]
pub fn follow_name<'a>(
    document: &'a RawDocument,
    name: &str,
    rest: Option<&'a str>,
) -> Reached<'a> {
    field(document, name).map_or(Reached::End(None), |value| follow_from(value, rest))
}

#[inline]
fn follow_from<'a>(value: Value<'a>, rest: Option<&'a str>) -> Reached<'a> {
    match rest {
        _ if value.kind() == ElementType::Array => Reached::Array(value, rest),
        None => Reached::End(Some(value)),
        Some(path) => value.as_document().map_or(Reached::End(None), |inner| follow(inner, path)),
    }
}

#[inline]
fn split_path(path: &str) -> (&str, Option<&str>) {
    match path.bytes().position(|byte| byte == b'.') {
        Some(dot) => (&path[..dot], Some(&path[dot + 1..])),
        None => (path, None),
    }
}

/// What a path does with each element of the array that is being expanded.
#[derive(Clone, Copy)]
enum Step<'a> {
    /// Nothing: it has ended already.
    Stay(Option<Value<'a>>),
    /// Takes the element as its value.
    Take,
    /// Goes on inside the element.
    Enter(&'a str),
    /// Goes where the element at the position `name` leads.
    Position { name: &'a str, target: Reached<'a>, element_is_array: bool },
}

type PerPath<T> = SmallVec<[T; 4]>;

/// Calls `each` with the values of every key, where `None` is a missing field. Keys may repeat.
pub struct Walk<'a, F> {
    paths: &'a [(String, Direction)],
    each: F,
    revisited_bytes: usize,
}

impl<'a, F: FnMut(&[Option<Value<'a>>]) -> Result<(), KeyError>> Walk<'a, F> {
    pub fn run(
        paths: &'a [(String, Direction)],
        document: &'a RawDocument,
        each: F,
    ) -> Result<(), KeyError> {
        let reached: PerPath<_> = paths.iter().map(|(path, _)| follow(document, path)).collect();
        Self { paths, each, revisited_bytes: 0 }.visit(&reached, false)
    }

    /// With `keep_whole`, the array was picked out of another by position. MongoDB then indexes it
    /// as one value instead of element by element.
    fn visit(&mut self, reached: &[Reached<'a>], keep_whole: bool) -> Result<(), KeyError> {
        let Some(array) = self.only_array(reached)? else {
            let values = reached.iter().map(|reached| match *reached {
                Reached::End(value) => value,
                Reached::Array(..) => None,
            });
            return (self.each)(&values.collect::<PerPath<_>>());
        };
        let is_empty = elements(array).next().is_none();
        let steps: PerPath<_> = reached
            .iter()
            .map(|reached| match *reached {
                Reached::End(value) => Step::Stay(value),
                Reached::Array(_, None) if is_empty => Step::Stay(Some(Value::UNDEFINED)),
                Reached::Array(_, None) if keep_whole => Step::Stay(Some(array)),
                Reached::Array(_, None) => Step::Take,
                Reached::Array(_, Some(path)) => step_into(array, path),
            })
            .collect();
        self.refuse_ambiguity(array, &steps)?;
        if is_empty
            || steps.iter().all(|step| matches!(step, Step::Stay(_) | Step::Position { .. }))
        {
            return self.visit_element(Value::UNDEFINED, &steps);
        }
        self.limit_revisits(array, &steps)?;
        elements(array).try_for_each(|element| self.visit_element(element, &steps))
    }

    fn visit_element(&mut self, element: Value<'a>, steps: &[Step<'a>]) -> Result<(), KeyError> {
        let mut keep_whole = false;
        let advance = |step: &Step<'a>| match *step {
            Step::Stay(value) => Reached::End(value),
            Step::Take => Reached::End(Some(element)),
            Step::Enter(path) => {
                element.as_document().map_or(Reached::End(None), |inner| follow(inner, path))
            }
            Step::Position { target, element_is_array, .. } => {
                keep_whole |= element_is_array;
                target
            }
        };
        let reached: PerPath<_> = steps.iter().map(advance).collect();
        self.visit(&reached, keep_whole)
    }

    /// The array that the paths have met, if any.
    fn only_array(&self, reached: &[Reached<'a>]) -> Result<Option<Value<'a>>, KeyError> {
        let mut arrays = reached.iter().zip(self.paths).filter_map(|pair| match pair {
            (Reached::Array(array, _), (path, _)) => Some((*array, path)),
            (Reached::End(_), _) => None,
        });
        let Some((array, first)) = arrays.next() else { return Ok(None) };
        match arrays.find(|(other, _)| !std::ptr::eq(other.payload(), array.payload())) {
            Some((_, second)) => {
                Err(KeyError::ParallelArrays { first: first.clone(), second: second.clone() })
            }
            None => Ok(Some(array)),
        }
    }

    fn refuse_ambiguity(&self, array: Value<'a>, steps: &[Step<'a>]) -> Result<(), KeyError> {
        for (step, (path, _)) in steps.iter().zip(self.paths) {
            let Step::Position { name, .. } = step else { continue };
            let mut documents = elements(array).filter_map(Value::as_document);
            if documents.any(|document| field(document, name).is_some()) {
                return Err(KeyError::AmbiguousPath { path: path.clone() });
            }
        }
        Ok(())
    }

    /// An array that a position leads to is walked again for every element of the outer one, which
    /// without a limit would take quadratic time.
    fn limit_revisits(&mut self, outer: Value<'a>, steps: &[Step<'a>]) -> Result<(), KeyError> {
        for step in steps {
            if let Step::Position { target: Reached::Array(inner, _), .. } = step {
                let bytes = inner.payload().len().saturating_mul(elements(outer).count());
                self.revisited_bytes = self.revisited_bytes.saturating_add(bytes);
            }
        }
        if self.revisited_bytes > MAX_KEY_BYTES {
            return Err(KeyError::TooLarge { limit: MAX_KEY_BYTES });
        }
        Ok(())
    }
}

fn elements(array: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    Fields::of_bytes(array.payload()).map(|(_, element)| element)
}

fn step_into<'a>(array: Value<'a>, path: &'a str) -> Step<'a> {
    let (name, rest) = split_path(path);
    // "01" and "+1" parse as numbers, but are field names.
    let is_position = name == "0" || name.starts_with(|first| matches!(first, '1'..='9'));
    let position = name.parse().ok().filter(|_| is_position);
    match position.and_then(|position| elements(array).nth(position)) {
        Some(element) => Step::Position {
            name,
            target: follow_from(element, rest),
            element_is_array: element.kind() == ElementType::Array,
        },
        None => Step::Enter(path),
    }
}
