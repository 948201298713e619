//! Turns BSON into an expression's terms, and resolves its variables.

use super::operators::{self, Operator};
use super::shape::{List, Named, Shape};
use super::{Term, Variable};
use crate::query::path::{Path, check_name};
use crate::query::value::{document_for, elements, leading_operator, text};
use crate::query::{Environment, unknown_name};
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
    has_used_environment: bool,
}

impl<'e> Parser<'e> {
    pub fn new(environment: &'e Environment) -> Self {
        Self { environment, frames: Vec::new(), has_used_environment: false }
    }

    pub fn has_used_environment(&self) -> bool {
        self.has_used_environment
    }

    pub fn term(&mut self, value: Value) -> Result<Term> {
        if let Some(reference) = value.as_str().and_then(|text| text.strip_prefix('$')) {
            return self.reference(reference);
        }
        if let Some(elements) = elements(value) {
            return self.terms(elements).map(Term::Array);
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

    pub fn terms<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<Vec<Term>> {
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
    pub fn reference(&mut self, reference: &str) -> Result<Term> {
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
                self.has_used_environment = true;
                Ok(Term::Given(given.clone(), path))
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
        let operator = operators::find(name).ok_or_else(|| {
            let code = Code::INVALID_PIPELINE_OPERATOR;
            unknown_name("expression operator", name, operators::UNSUPPORTED, code)
        })?;
        let mut term = match &operator.shape {
            Shape::List(shape) => Term::call(operator, self.list(name, shape, operand)?),
            Shape::Named(shape) => Term::call(operator, self.named(name, shape, operand)?),
            Shape::Own(parse) => parse(self, operator, operand)?,
        };
        if let Term::Call(site) = &mut term {
            site.collation = self.environment.collation().clone();
        }
        Ok(term)
    }

    pub fn list(&mut self, operator: &str, shape: &List, operand: Value) -> Result<Vec<Term>> {
        let arguments = match elements(operand) {
            Some(elements) => self.terms(elements)?,
            None => vec![self.term(operand)?],
        };
        shape.check(operator, arguments.len())?;
        Ok(arguments)
    }

    pub fn named(&mut self, operator: &str, shape: &Named, operand: Value) -> Result<Vec<Term>> {
        let given = shape.check(operator, operand)?;
        let mut terms = Vec::new();
        for (parameter, _) in shape.parameters {
            terms.push(match (field(given, parameter), shape.binds) {
                (None, _) => Term::Absent,
                (Some(value), _) if shape.literal.contains(parameter) => {
                    Term::Constant(value.to_owned())
                }
                (Some(value), Some((body, variables))) if body == *parameter => {
                    self.within(variable_names(given, variables)?, value)?
                }
                (Some(value), _) => self.term(value)?,
            });
        }
        Ok(terms)
    }

    fn within(&mut self, names: Vec<String>, body: Value) -> Result<Term> {
        self.frames.push(names.into_iter().zip(0..).collect());
        let body = self.term(body);
        self.frames.pop();
        body
    }
}

/// The syntax of `$literal`, whose operand is its value.
pub(super) fn literal(_: &mut Parser, _: &'static Operator, operand: Value) -> Result<Term> {
    Ok(Term::Constant(operand.to_owned()))
}

/// The syntax of `$let`. Its arguments are the value of each variable, and then the body.
pub(super) fn binding(
    parser: &mut Parser,
    operator: &'static Operator,
    operand: Value,
) -> Result<Term> {
    let given = LET.check(operator.name, operand)?;
    let [variables, body] = ["vars", "in"].map(|name| field(given, name).unwrap_or(Value::NULL));
    let (mut names, mut terms) = (Vec::new(), Vec::new());
    for (name, value) in fields(document_for("$let's vars", variables, Code(10065))?) {
        names.push(new_variable(&text(name))?);
        terms.push(parser.term(value)?);
    }
    terms.push(parser.within(names, body)?);
    Ok(Term::call(operator, terms))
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
