//! Reads a document of update operators, and the array filters that its paths name.

use super::Operators;
use super::modifier::Modifier;
use super::tree::{Name, Step, Tree};
use crate::query::filter::ElementFilter;
use crate::query::path::Path;
use crate::query::value::{bad_value, document_for, elements, text, wrong_type};
use crate::query::{OrderedMap, unknown_name};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Collation, Value, fields};

type ArrayFilters = OrderedMap<String, ElementFilter>;

pub(super) fn array_filters(given: Option<Value>, collation: &Collation) -> Result<ArrayFilters> {
    let mut filters = ArrayFilters::default();
    let Some(given) = given else { return Ok(filters) };
    let not_array = || wrong_type(Code::TYPE_MISMATCH, "arrayFilters", "an array", Some(given));
    for filter in elements(given).ok_or_else(not_array)? {
        let filter = document_for("an array filter", filter, Code::TYPE_MISMATCH)?;
        let (name, filter) = ElementFilter::for_array_filter(filter, collation)?;
        if filters.insert(name.clone(), filter).is_some() {
            let message = format!("two array filters have the name {name:?}: join them");
            return Err(Error::refused(Code::FAILED_TO_PARSE, message));
        }
    }
    Ok(filters)
}

pub(super) fn operators(
    update: &RawDocument,
    filters: ArrayFilters,
    collation: &Collation,
) -> Result<Operators> {
    let used = vec![false; filters.len()];
    let mut parser = Parser { tree: Tree::default(), filters, used, is_positional: false };
    for (operator, operands) in fields(update) {
        parser.operator(&text(operator), operands, collation)?;
    }
    let Parser { tree, filters, used, is_positional } = parser;
    if let Some((name, _)) = filters.keys().zip(used).find(|(_, used)| !used) {
        let message = format!("no path of the update uses the array filter $[{name}]");
        return Err(Error::refused(Code::FAILED_TO_PARSE, message));
    }
    let (array_filters, collation) = (filters.into_values().collect(), collation.clone());
    Ok(Operators { tree, array_filters, is_positional, collation })
}

struct Parser {
    tree: Tree,
    filters: ArrayFilters,
    used: Vec<bool>,
    is_positional: bool,
}

impl Parser {
    fn operator(&mut self, operator: &str, operands: Value, collation: &Collation) -> Result<()> {
        let parse = Modifier::parser(operator);
        if parse.is_none() && operator != "$rename" {
            return Err(unknown_name("update operator", operator, "", Code::FAILED_TO_PARSE));
        }
        for (path, operand) in fields(document_for(operator, operands, Code::FAILED_TO_PARSE)?) {
            let path = update_path(&text(path))?;
            match parse {
                Some(parse) => {
                    let steps = self.steps(&path)?;
                    self.tree.insert(&path, steps, parse(operand, collation)?)?;
                }
                None => self.rename(path, operand)?,
            }
        }
        Ok(())
    }

    /// A rename is two changes, so that either end conflicts with other operators.
    fn rename(&mut self, from: Path, operand: Value) -> Result<()> {
        let not_path =
            || wrong_type(Code::BAD_VALUE, "$rename", "a path to rename to", Some(operand));
        let to =
            update_path(operand.as_str().filter(|to| !to.contains('\0')).ok_or_else(not_path)?)?;
        if from.parts().starts_with(to.parts()) || to.parts().starts_with(from.parts()) {
            return Err(bad_value(
                "$rename cannot move a field to itself, into itself or around itself",
            ));
        }
        let mut parts = from.parts().iter().chain(to.parts());
        if parts.any(|part| part == "$" || filter_name(part).is_some()) {
            return Err(bad_value("$rename cannot use $, $[] or $[name]"));
        }
        self.tree.insert_literal(&from, Modifier::Unset)?;
        self.tree.insert_literal(&to, Modifier::RenameFrom(from))
    }

    fn steps(&mut self, path: &Path) -> Result<Vec<Step>> {
        let mut steps = Vec::with_capacity(path.parts().len());
        for part in path.parts() {
            let step = match filter_name(part) {
                Some("") => Step::Elements(None),
                Some(name) => Step::Elements(Some(self.use_filter(name)?)),
                None if part == "$" => Step::Matched,
                None => Step::Field(Name(part.clone())),
            };
            if steps.is_empty() && !matches!(step, Step::Field(_)) {
                return Err(bad_value(format!(
                    "the path {:?} must begin with a field",
                    path.as_str()
                )));
            }
            if step == Step::Matched && steps.contains(&step) {
                let message =
                    format!("the path {:?} has more than one $: use $[name]", path.as_str());
                return Err(bad_value(message));
            }
            self.is_positional |= step == Step::Matched;
            steps.push(step);
        }
        Ok(steps)
    }

    fn use_filter(&mut self, name: &str) -> Result<usize> {
        let unknown = || bad_value(format!("arrayFilters has no filter for $[{name}]"));
        let index = self.filters.get_index_of(name).ok_or_else(unknown)?;
        self.used[index] = true;
        Ok(index)
    }
}

fn filter_name(part: &str) -> Option<&str> {
    part.strip_prefix("$[")?.strip_suffix(']')
}

fn update_path(dotted: &str) -> Result<Path> {
    let path = Path::new(dotted)?;
    if path.parts().iter().any(String::is_empty) {
        let message = format!("the update path {dotted:?} has an empty field name");
        return Err(Error::refused(Code::EMPTY_FIELD_NAME, message));
    }
    Ok(path)
}
