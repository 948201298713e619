//! The ways in which an operator's arguments are written, and the checks of each.

use super::Term;
use super::operators::Operator;
use super::parse::Parser;
use crate::query::refused;
use crate::query::value::{document_for, text};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Value, field, fields};

/// An operator's function gets its arguments as a list, however they are written.
#[derive(Debug)]
pub(super) enum Shape {
    List(List),
    Named(Named),
    /// A syntax of the operator's own, with the function that reads it.
    Own(fn(&mut Parser, &'static Operator, Value) -> Result<Term>),
}

/// An array of so many arguments, or one alone; with MongoDB's code for another count.
#[derive(Debug)]
pub(super) struct List {
    pub least: usize,
    pub most: usize,
    pub code: i32,
}

/// A document of arguments, with MongoDB's code for each way to get it wrong.
#[derive(Debug)]
pub(in crate::query) struct Named {
    pub not_document: i32,
    pub unknown: i32,
    /// Each name, with the code for leaving it out unless it is optional.
    pub parameters: &'static [(&'static str, Option<i32>)],
    /// The parameters that are taken as they are written, and not as expressions.
    pub literal: &'static [&'static str],
    /// The parameters that MongoDB has and EbbDB lacks.
    pub unsupported: &'static [&'static str],
    /// The argument that sees new variables, and for each its default name and the option that
    /// renames it.
    pub binds: Option<(&'static str, &'static [(&'static str, &'static str)])>,
}

impl List {
    pub const fn exactly(count: usize) -> Self {
        Self { least: count, most: count, code: 16020 }
    }

    pub fn check(&self, operator: &str, count: usize) -> Result<()> {
        let wanted = match (self.least, self.most) {
            (least, most) if (least..=most).contains(&count) => return Ok(()),
            (least, usize::MAX) => format!("at least {least}"),
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        };
        Err(refused(
            self.code,
            format!("{operator} was given {count} arguments, and takes {wanted}"),
        ))
    }
}

impl Named {
    pub const fn new(
        not_document: i32,
        unknown: i32,
        parameters: &'static [(&'static str, Option<i32>)],
    ) -> Self {
        Self { not_document, unknown, parameters, literal: &[], unsupported: &[], binds: None }
    }

    pub fn check<'a>(&self, operator: &str, operand: Value<'a>) -> Result<&'a RawDocument> {
        let given = document_for(operator, operand, Code(self.not_document))?;
        let renames =
            self.binds.iter().flat_map(|(_, variables)| *variables).map(|(_, option)| option);
        let known = self.parameters.iter().map(|(name, _)| name).chain(renames);
        for (name, _) in fields(given) {
            let name = text(name);
            if self.unsupported.contains(&&*name) {
                return Err(Error::unsupported(format!("{name} in {operator}")));
            }
            if !known.clone().any(|known| *known == name) {
                return Err(refused(self.unknown, format!("{operator} has no argument {name:?}")));
            }
        }
        for (name, if_missing) in self.parameters {
            if let (None, Some(code)) = (field(given, name), if_missing) {
                return Err(refused(*code, format!("{operator} needs the argument {name:?}")));
            }
        }
        Ok(given)
    }
}
