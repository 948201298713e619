//! Turns BSON into an expression's terms, and resolves its variables.

use super::operators::{self, Named, Operator, Shape};
use super::{Term, Variable, document, follow, logic};
use crate::query::output::Output;
use crate::query::path::{Path, check_name};
use crate::query::value::{document_for, elements, leading_operator, text};
use crate::query::work::Budget;
use crate::query::{Environment, refused, unknown_name};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Value, field, fields};

const LET: Named = Named::new(16874, 16875, &[("vars", Some(16876)), ("in", Some(16877))]);
const UNSUPPORTED_VARIABLES: &str =
    "$$CLUSTER_TIME $$USER_ROLES $$SEARCH_META $$DESCEND $$PRUNE $$KEEP $$IDX";

pub(super) struct Parser<'a> {
    environment: &'a Environment,
    /// The variables in scope and their places, innermost frame last.
    frames: Vec<foldhash::HashMap<String, usize>>,
}

impl<'e> Parser<'e> {
    pub fn new(environment: &'e Environment) -> Self {
        Self { environment, frames: Vec::new() }
    }

    pub fn term(&mut self, value: Value) -> Result<Term> {
        if let Some(reference) = value.as_str().and_then(|text| text.strip_prefix('$')) {
            return self.reference(reference);
        }
        if let Some(elements) = elements(value) {
            return self.terms(elements).and_then(array_term);
        }
        match (value.as_document(), leading_operator(value)) {
            (Some(document), Some(_)) if fields(document).nth(1).is_some() => {
                Err(Error::refused(Code(15983), "an operator must be alone in its document"))
            }
            (_, Some((name, operand))) => self.operator(&text(name), operand),
            (Some(document), None) => self.document(document),
            (None, None) => Ok(Term::Constant(value.to_owned())),
        }
    }

    fn terms<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        for value in values {
            terms.push(self.term(value)?);
        }
        Ok(terms)
    }

    fn document(&mut self, document: &RawDocument) -> Result<Term> {
        let mut terms = Vec::new();
        for (name, value) in fields(document) {
            let name = text(name).into_owned();
            check_name(&name)?;
            terms.push((name, self.term(value)?));
        }
        Ok(Term::Document(terms))
    }

    /// Parses `$path` or `$$variable.path`, less its first `$`.
    fn reference(&self, reference: &str) -> Result<Term> {
        let (name, path) = match reference.strip_prefix('$') {
            None if reference.is_empty() => {
                return Err(Error::refused(Code(16872), "\"$\" is no field path: use $literal"));
            }
            None => ("CURRENT", Some(reference)),
            Some(rest) => {
                rest.split_once('.').map_or((rest, None), |(name, path)| (name, Some(path)))
            }
        };
        check_variable(name, char::is_ascii_alphabetic)?;
        let path = path.map(Path::strict).transpose()?.unwrap_or_default();
        let mut frames = self.frames.iter().rev().enumerate();
        let bound =
            frames.find_map(|(up, frame)| Some(Variable::Bound { up, index: *frame.get(name)? }));
        match (bound, name) {
            (Some(variable), _) => Ok(Term::Path(variable, path)),
            (None, _) if let Some(given) = self.environment.variable(name) => {
                let found = follow(given.value(), path.parts(), &Budget::new())?;
                Ok(found.value().map_or(Term::Missing, |value| Term::Constant(value.to_owned())))
            }
            (None, "ROOT" | "CURRENT") => Ok(Term::Path(Variable::Root, path)),
            (None, "NOW") if path.parts().is_empty() => Ok(Term::Now),
            (None, "NOW" | "REMOVE") => Ok(Term::Missing),
            _ => Err(unknown_name(
                "variable",
                &format!("$${name}"),
                UNSUPPORTED_VARIABLES,
                Code(17276),
            )),
        }
    }

    fn operator(&mut self, name: &str, operand: Value) -> Result<Term> {
        match name {
            "$literal" | "$const" => return Ok(Term::Constant(operand.to_owned())),
            "$let" => return self.binding(operand),
            _ => {}
        }
        let operator = operators::find(name).ok_or_else(|| {
            let code = Code::INVALID_PIPELINE_OPERATOR;
            unknown_name("expression operator", name, operators::UNSUPPORTED, code)
        })?;
        let arguments = self.arguments(operator, operand)?;
        if matches!(name, "$setField" | "$unsetField") {
            document::check_field_name(name, &arguments)?;
        }
        Ok(Term::Call(operator, arguments))
    }

    fn arguments(&mut self, operator: &Operator, operand: Value) -> Result<Vec<Term>> {
        let name = operator.name;
        let is_named = operand.as_document().is_some() && leading_operator(operand).is_none();
        match (name, &operator.shape) {
            ("$cond", _) if operand.as_document().is_some() => {
                self.named(name, &logic::COND, operand)
            }
            ("$getField", _) if !is_named => {
                Ok(vec![self.term(operand)?, self.reference("$CURRENT")?])
            }
            ("$switch", Shape::Named(shape)) => self.branches(check_named(name, shape, operand)?),
            (_, Shape::Named(shape)) => self.named(name, shape, operand),
            (_, &Shape::List { least, most, code }) => {
                let arguments = match elements(operand) {
                    Some(elements) => self.terms(elements)?,
                    None => vec![self.term(operand)?],
                };
                check_count(name, arguments.len(), least..=most, Code(code))?;
                Ok(arguments)
            }
        }
    }

    fn named(&mut self, operator: &str, shape: &Named, operand: Value) -> Result<Vec<Term>> {
        let given = check_named(operator, shape, operand)?;
        let mut terms = Vec::new();
        for (parameter, _) in shape.parameters {
            terms.push(match (field(given, parameter), shape.binds) {
                (None, _) => Term::Missing,
                (Some(value), Some((body, variables))) if body == *parameter => {
                    self.within(variable_names(given, variables)?, value)?
                }
                (Some(value), _) => self.term(value)?,
            });
        }
        Ok(terms)
    }

    /// The arguments of `$switch`: each case and its result, and then the default if there is one.
    fn branches(&mut self, given: &RawDocument) -> Result<Vec<Term>> {
        let branches = field(given, "branches").and_then(elements);
        let mut terms = Vec::new();
        for branch in
            branches.ok_or_else(|| refused(40061, "$switch needs an array of branches"))?
        {
            terms.extend(self.named("a branch of $switch", &logic::BRANCH, branch)?);
        }
        if terms.is_empty() {
            return Err(refused(40068, "$switch needs at least one branch"));
        }
        terms.extend(self.terms(field(given, "default").into_iter())?);
        Ok(terms)
    }

    fn binding(&mut self, operand: Value) -> Result<Term> {
        let given = check_named("$let", &LET, operand)?;
        let [variables, body] =
            ["vars", "in"].map(|name| field(given, name).unwrap_or(Value::NULL));
        let (mut names, mut terms) = (Vec::new(), Vec::new());
        for (name, value) in fields(document_for("$let's vars", variables, Code(10065))?) {
            names.push(new_variable(&text(name))?);
            terms.push(self.term(value)?);
        }
        Ok(Term::Let(terms, Box::new(self.within(names, body)?)))
    }

    fn within(&mut self, names: Vec<String>, body: Value) -> Result<Term> {
        self.frames.push(names.into_iter().zip(0..).collect());
        let body = self.term(body);
        self.frames.pop();
        body
    }
}

/// An array of constants is built once, not for each document.
fn array_term(terms: Vec<Term>) -> Result<Term> {
    let constants = terms.iter().map(|term| match term {
        Term::Constant(value) => Some(value.as_value()),
        _ => None,
    });
    match constants.collect::<Option<Vec<_>>>() {
        Some(constants) => Output::array_of(constants).map(Term::Constant),
        None => Ok(Term::Array(terms)),
    }
}

fn check_count(
    operator: &str,
    count: usize,
    allowed: std::ops::RangeInclusive<usize>,
    code: Code,
) -> Result<()> {
    let wanted = match (*allowed.start(), *allowed.end()) {
        _ if allowed.contains(&count) => return Ok(()),
        (least, usize::MAX) => format!("at least {least}"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} or {most}"),
    };
    Err(Error::refused(code, format!("{operator} was given {count} arguments, and takes {wanted}")))
}

fn check_named<'a>(operator: &str, shape: &Named, operand: Value<'a>) -> Result<&'a RawDocument> {
    let given = document_for(operator, operand, Code(shape.not_document))?;
    let renames =
        shape.binds.iter().flat_map(|(_, variables)| *variables).map(|(_, option)| option);
    let known = shape.parameters.iter().map(|(name, _)| name).chain(renames);
    for (name, _) in fields(given) {
        let name = text(name);
        if name == "arrayIndexAs" && shape.binds.is_some() {
            return Err(Error::unsupported(format!("arrayIndexAs in {operator}")));
        }
        if !known.clone().any(|known| *known == name) {
            return Err(refused(shape.unknown, format!("{operator} has no argument {name:?}")));
        }
    }
    for (name, if_missing) in shape.parameters {
        if let (None, Some(code)) = (field(given, name), if_missing) {
            return Err(refused(*code, format!("{operator} needs the argument {name:?}")));
        }
    }
    Ok(given)
}

fn variable_names(given: &RawDocument, variables: &[(&str, &str)]) -> Result<Vec<String>> {
    let name = |(default, option): &(&str, &str)| {
        new_variable(field(given, option).map_or(default, |name| name.as_str().unwrap_or_default()))
    };
    variables.iter().map(name).collect()
}

/// Capitals are kept for MongoDB's own variables, of which only `CURRENT` can be set.
pub(in crate::query) fn new_variable(name: &str) -> Result<String> {
    if name != "CURRENT" {
        check_variable(name, char::is_ascii_lowercase)?;
    }
    Ok(name.into())
}

fn check_variable(name: &str, may_begin: fn(&char) -> bool) -> Result<()> {
    if name.starts_with(|first: char| may_begin(&first) || !first.is_ascii())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii())
    {
        return Ok(());
    }
    let rule = "use a lowercase letter followed by letters, digits and underscores";
    Err(Error::refused(Code::FAILED_TO_PARSE, format!("{name:?} cannot name a variable: {rule}")))
}
