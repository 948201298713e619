//! Calls: the tables that name functions and methods, and the checks on their arguments.

use super::number::as_integer;
use crate::error::excerpt;
use crate::{Error, Position, Result};
use bson::{Bson, Document};
use std::collections::VecDeque;

/// How a function is called, such as `find(filter?, projection?)`. `?` marks an argument that may
/// be left out, and `...` one that may repeat. Help, lookup and the count of arguments all read it.
#[derive(Clone, Copy)]
pub(crate) struct Usage(pub &'static str);

impl Usage {
    pub(crate) fn name(self) -> &'static str {
        self.0.split_once('(').map_or(self.0, |(name, _)| name)
    }

    fn parameters(self) -> impl Iterator<Item = &'static str> {
        self.0.split(['(', ',', ')']).skip(1).map(str::trim).filter(|name| !name.is_empty())
    }

    fn allows(self, count: usize) -> bool {
        let least = self.parameters().filter(|name| !name.ends_with(['?', '.'])).count();
        count >= least && (count <= self.parameters().count() || self.0.ends_with("...)"))
    }
}

/// Usages, each with what carries it out.
pub(crate) type Table<F> = &'static [(&'static str, F)];

pub(crate) fn lookup<F: Copy>(table: Table<F>, name: &str) -> Option<(Usage, F)> {
    let is_named = |usage: &str| usage.strip_prefix(name).is_some_and(|rest| rest.starts_with('('));
    table.iter().find(|(usage, _)| is_named(usage)).map(|&(usage, run)| (Usage(usage), run))
}

/// The values of one call's arguments, taken from the left.
pub(crate) struct Arguments {
    usage: Usage,
    values: VecDeque<(Position, Bson)>,
    taken: usize,
    last_position: Option<Position>,
}

impl Arguments {
    pub(super) fn new(usage: Usage, values: VecDeque<(Position, Bson)>) -> Result<Self> {
        if !usage.allows(values.len()) {
            let (name, count) = (usage.name(), values.len());
            let plural = if count == 1 { "" } else { "s" };
            let message = format!("{name} cannot take {count} argument{plural}: write {}", usage.0);
            return Err(Error::invalid(message));
        }
        Ok(Self { usage, values, taken: 0, last_position: None })
    }

    pub(crate) fn name(&self) -> &'static str {
        self.usage.name()
    }

    pub(crate) fn remaining(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn peek(&self) -> Option<&Bson> {
        self.values.front().map(|(_, value)| value)
    }

    /// The next argument. One that was left out is null.
    pub(crate) fn value(&mut self) -> Bson {
        self.taken += 1;
        let (position, value) = self.values.pop_front().unzip();
        self.last_position = position;
        value.unwrap_or(Bson::Null)
    }

    pub(crate) fn rest(&mut self) -> Vec<Bson> {
        self.values.drain(..).map(|(_, value)| value).collect()
    }

    /// The error for an argument, just taken, that is not what it must be.
    pub(crate) fn wrong(&self, wanted: &str) -> Error {
        let parameter = self.usage.parameters().take(self.taken).last().unwrap_or("argument");
        let parameter = parameter.trim_end_matches(['?', '.']);
        self.locate(Error::invalid(format!("`{parameter}` in {} must be {wanted}", self.usage.0)))
    }

    /// Points an error at the argument just taken.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match self.last_position {
            Some(position) => error.at(position),
            None => error,
        }
    }

    /// The next argument as `take` reads it, unless it is left out or null.
    pub(crate) fn optional<T>(&mut self, take: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if matches!(self.peek(), None | Some(Bson::Null)) {
            self.value();
            return Ok(None);
        }
        take(self).map(Some)
    }

    pub(crate) fn string(&mut self) -> Result<String> {
        match self.value() {
            Bson::String(text) => Ok(text),
            _ => Err(self.wrong("a string")),
        }
    }

    pub(crate) fn boolean(&mut self) -> Result<bool> {
        as_boolean(&self.value()).ok_or_else(|| self.wrong("true or false"))
    }

    pub(crate) fn integer<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let integer = as_integer(&self.value()).ok_or_else(|| self.wrong("a whole number"))?;
        T::try_from(integer).map_err(|_| self.wrong(&format!("in range, which {integer} is not")))
    }

    pub(crate) fn document(&mut self) -> Result<Document> {
        match self.value() {
            Bson::Document(document) => Ok(document),
            _ => Err(self.wrong("a document")),
        }
    }

    pub(crate) fn document_or_empty(&mut self) -> Result<Document> {
        Ok(self.optional(Self::document)?.unwrap_or_default())
    }

    pub(crate) fn documents(&mut self) -> Result<Vec<Document>> {
        let Bson::Array(items) = self.value() else {
            return Err(self.wrong("an array of documents"));
        };
        let document = |(index, item)| match item {
            Bson::Document(document) => Ok(document),
            _ => Err(self.wrong(&format!("an array of documents, and item {index} is not one"))),
        };
        items.into_iter().enumerate().map(document).collect()
    }

    /// A document of options that may be left out. Any not in `known` is refused.
    pub(crate) fn options(&mut self, known: &[&[&str]]) -> Result<Document> {
        let options = self.document_or_empty()?;
        refuse_unknown(self.name(), &options, known).map_err(|error| self.locate(error))?;
        Ok(options)
    }
}

pub(crate) fn refuse_unknown(owner: &str, options: &Document, known: &[&[&str]]) -> Result<()> {
    match options.keys().find(|name| !known.iter().any(|names| names.contains(&name.as_str()))) {
        None => Ok(()),
        Some(name) => Err(Error::invalid(format!(
            "{owner} has no option {}: it takes {}",
            excerpt(name),
            known.concat().join(", ")
        ))),
    }
}

/// Older scripts write 1 and 0.
pub(crate) fn as_boolean(value: &Bson) -> Option<bool> {
    value.as_bool().or_else(|| as_integer(value).map(|integer| integer != 0))
}
