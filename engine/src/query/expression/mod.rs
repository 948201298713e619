//! Expressions: the values that `$expr`, projections and pipeline stages compute.
//!
//! `operators.rs` lists every operator with the shape of its arguments. To add one, give it a line
//! there and a function in the file for its kind. `parse.rs` makes terms of BSON, `fold.rs` computes
//! their constant parts, and this file evaluates the rest for each document.

mod arithmetic;
mod array;
mod call;
mod convert;
mod date;
mod document;
mod fold;
pub(super) mod inspect;
mod logic;
mod maths;
mod operators;
mod order;
mod parse;
mod prepared;
mod regex;
mod search;
mod set;
mod shape;
mod statistics;
mod string;
mod text;

pub(super) use operators::exists as is_operator;
pub(super) use parse::new_variable;
pub(super) use shape::Named;

use super::output::{Output, check_size};
use super::path::Path;
use super::value::{Datum, elements};
use super::work::Budget;
use super::{Context, Environment, refused};
use crate::Result;
use bson::{DateTime, RawDocument};
use call::Call;
use ebbdb_index::{Collation, Fields, OwnedValue, Value, fields};
use operators::Operator;
use prepared::Prepared;
use std::sync::Arc;

/// Passing over a field takes about as long as walking this many bytes, and those of its name.
const FIELD_BYTES: usize = 4;

/// A parsed expression.
#[derive(Clone, Debug)]
pub(crate) struct Expression(Term);

#[derive(Clone, Debug)]
enum Term {
    Constant(OwnedValue),
    /// A path from a variable of the environment, whose value is shared and not copied.
    Given(Arc<Datum<'static>>, Path),
    /// `$$REMOVE`.
    Missing,
    /// An optional argument that was left out.
    Absent,
    Now,
    /// A path from a variable; `$a.b` is one from the document.
    Path(Variable, Path),
    Array(Vec<Term>),
    Document(Vec<(String, Term)>),
    Call(Site),
}

/// An operator with its arguments.
#[derive(Clone, Debug)]
struct Site {
    operator: &'static Operator,
    arguments: Vec<Term>,
    prepared: Option<Box<Prepared>>,
    collation: Collation,
}

#[derive(Clone, Copy, Debug)]
enum Variable {
    Root,
    /// The value at `index` in the frame that is `up` frames out from the innermost.
    Bound {
        up: usize,
        index: usize,
    },
}

/// What variables stand for during one evaluation.
#[derive(Clone, Copy)]
struct Scope<'a> {
    root: &'a RawDocument,
    now: DateTime,
    budget: &'a Budget,
    frame: &'a [Datum<'a>],
    outer: Option<&'a Scope<'a>>,
}

impl Expression {
    pub(super) fn parse(expression: Value, environment: &Environment) -> Result<Self> {
        let mut parser = parse::Parser::new(environment);
        let mut term = parser.term(expression)?;
        fold::fold(&mut term, expression.payload().len(), parser.has_used_environment())?;
        Ok(Self(term))
    }

    /// For an expression that is evaluated only once.
    pub(super) fn parse_without_folding(
        expression: Value,
        environment: &Environment,
    ) -> Result<Self> {
        parse::Parser::new(environment).term(expression).map(Self)
    }

    pub(super) fn constant(value: impl Into<OwnedValue>) -> Self {
        Self(Term::Constant(value.into()))
    }

    pub(super) fn as_constant(&self) -> Option<Value<'_>> {
        self.0.as_constant()
    }

    #[inline]
    pub(super) fn evaluate<'a>(
        &'a self,
        root: &'a RawDocument,
        context: &Context,
        budget: &'a Budget,
    ) -> Result<Datum<'a>> {
        self.0.evaluate(Scope { root, now: context.now, budget, frame: &[], outer: None })
    }

    /// Evaluates an expression that runs before any document is read.
    pub(super) fn evaluate_without_document(
        &self,
        context: &Context,
        budget: &Budget,
    ) -> Result<Datum<'static>> {
        let mut reads_document = false;
        self.visit_paths(&mut |_| reads_document = true);
        if reads_document {
            return Err(refused(4890500, "a command's `let` cannot use a document's fields"));
        }
        self.evaluate(&bson::RawDocumentBuf::new(), context, budget).map(Datum::into_owned)
    }
}

impl Term {
    fn call(operator: &'static Operator, arguments: Vec<Self>) -> Self {
        Self::Call(Site { operator, arguments, prepared: None, collation: Collation::default() })
    }

    /// Most terms are a constant or a field of the document, which are worth no call.
    #[inline(always)]
    fn evaluate<'a>(&'a self, scope: Scope<'a>) -> Result<Datum<'a>> {
        let value = match self {
            Self::Constant(value) => Some(value.as_value()),
            Self::Path(Variable::Root, path) if let [name] = path.parts() => {
                find_field(fields(scope.root), name, scope.budget)?
            }
            _ => return self.compute(scope),
        };
        scope.budget.step(value.unwrap_or(Value::NULL))?;
        Ok(value.into())
    }

    fn compute<'a>(&'a self, scope: Scope<'a>) -> Result<Datum<'a>> {
        let value = match self {
            Self::Constant(value) => Ok(Datum::Borrowed(value.as_value())),
            Self::Given(value, path) => follow(value.value(), path.parts(), scope.budget),
            Self::Missing | Self::Absent => Ok(Datum::Missing),
            Self::Now => Ok(Datum::new(scope.now)),
            Self::Path(variable, path) => {
                follow(scope.lookup(*variable), path.parts(), scope.budget)
            }
            Self::Array(terms) => build_array(terms, scope),
            Self::Document(terms) => build_document(terms, scope),
            Self::Call(site) => (site.operator.evaluate)(Call::new(site, scope)),
        };
        if let Ok(value) = &value {
            scope.budget.step(value.or_null())?;
        }
        value
    }

    /// Evaluates with one more frame of variables.
    fn evaluate_with(&self, frame: &[Datum], outer: Scope) -> Result<Datum<'static>> {
        self.evaluate(Scope { frame, outer: Some(&outer), ..outer }).map(Datum::into_owned)
    }
}

impl<'a> Scope<'a> {
    fn lookup(self, variable: Variable) -> Option<Value<'a>> {
        let Variable::Bound { up, index } = variable else {
            return Some(Value::of_document(self.root));
        };
        let scope = std::iter::successors(Some(self), |scope| scope.outer.copied()).nth(up)?;
        scope.frame.get(index)?.value()
    }
}

/// A path through an array gives the array of what it finds in each document there.
fn follow<'a>(value: Option<Value<'a>>, parts: &[String], budget: &Budget) -> Result<Datum<'a>> {
    let (Some(value), Some((part, rest))) = (value, parts.split_first()) else {
        return Ok(value.into());
    };
    let Some(elements) = elements(value) else {
        let fields = value.as_document().map(fields).unwrap_or_default();
        return follow(find_field(fields, part, budget)?, rest, budget);
    };
    budget.step(value)?;
    let mut found = Output::new();
    for element in elements.filter(|element| element.as_document().is_some()) {
        if let Some(value) = follow(Some(element), parts, budget)?.value() {
            found.push(value)?;
        }
    }
    Ok(Datum::Owned(found.into_array()))
}

#[inline]
fn find_field<'a>(
    mut fields: Fields<'a>,
    wanted: &str,
    budget: &Budget,
) -> Result<Option<Value<'a>>> {
    let mut passed = 0;
    let found = fields.find(|(name, _)| {
        passed += FIELD_BYTES + name.len();
        // Names are too short to repay a call of `memcmp`.
        name.len() == wanted.len() && name.iter().zip(wanted.as_bytes()).all(|(a, b)| a == b)
    });
    budget.bytes(passed)?;
    Ok(found.map(|(_, value)| value))
}

fn build_array<'a>(terms: &[Term], scope: Scope) -> Result<Datum<'a>> {
    let mut array = Output::new();
    for term in terms {
        array.push(term.evaluate(scope)?.or_null())?;
    }
    Ok(Datum::Owned(array.into_array()))
}

fn build_document<'a>(terms: &[(String, Term)], scope: Scope) -> Result<Datum<'a>> {
    let mut document = Output::new();
    for (name, term) in terms {
        document.append(name, term.evaluate(scope)?.value())?;
    }
    Ok(Datum::new(document.into_document()))
}

/// The values of several terms, which together must stay within the size of one.
fn evaluate_all<'a>(terms: &'a [Term], scope: Scope<'a>) -> Result<Vec<Datum<'a>>> {
    let mut values = Vec::with_capacity(terms.len());
    let mut bytes = 0;
    for term in terms {
        let value = term.evaluate(scope)?;
        bytes += value.or_null().payload().len();
        check_size(bytes)?;
        values.push(value);
    }
    Ok(values)
}
