//! Turns an expression into its value.

use super::call::{Arguments, Usage, lookup};
use super::constructors::{CONSTRUCTORS, Constructor};
use super::expression::{Chain, Expression, Kind, Member, Step, StepKind};
use super::{arithmetic, extended_json, members};
use crate::error::excerpt;
use crate::{Error, Result};
use bson::{Bson, DateTime, Document};

/// What values can refer to besides the constructors.
pub(crate) trait Scope {
    /// The time of `new Date()`.
    fn now(&self) -> DateTime;

    /// Whether the values are documents to store, among which there are no query operators.
    fn is_data(&self) -> bool {
        false
    }

    /// The value of a chain whose name is no constructor's.
    fn resolve(&mut self, chain: Chain) -> Result<Bson>;
}

pub(crate) fn evaluate(expression: Expression, scope: &mut dyn Scope) -> Result<Bson> {
    match expression.kind {
        Kind::Constant(value) => Ok(value),
        Kind::Array(items) => items
            .into_iter()
            .map(|item| evaluate(item, scope))
            .collect::<Result<_>>()
            .map(Bson::Array),
        Kind::Document(members) => document(members, scope),
        Kind::Arithmetic(first, rest) => {
            rest.into_iter().try_fold(evaluate(*first, scope)?, |left, operation| {
                let right = evaluate(operation.operand, scope)?;
                arithmetic::apply(left, operation.operator, right)
                    .map_err(|error| error.at(operation.at))
            })
        }
        Kind::Named(chain) => named(chain, scope),
        Kind::Followed(first, steps) => steps
            .into_iter()
            .try_fold(evaluate(*first, scope)?, |value, step| follow(value, step, scope)),
    }
    .map_err(|error| error.at(expression.at))
}

fn document(members: Vec<Member>, scope: &mut dyn Scope) -> Result<Bson> {
    let mut document = Document::new();
    let is_verbatim = members.iter().any(|member| member.is_verbatim);
    for Member { at, name, value, .. } in members {
        if document.contains_key(&name) {
            let message = format!("duplicate field name {}: keep one of them", excerpt(&name));
            return Err(Error::invalid(message).at(at));
        }
        document.insert(name, evaluate(value, scope)?);
    }
    if is_verbatim { Ok(document.into()) } else { extended_json::unwrap(document, scope.is_data()) }
}

fn named(chain: Chain, scope: &mut dyn Scope) -> Result<Bson> {
    let Some((usage, construct)) = constructor(&chain) else { return scope.resolve(chain) };
    let given = chain.arguments.unwrap_or_default();
    let value = construct(&mut arguments(usage, given, scope)?, scope)?;
    chain.steps.into_iter().try_fold(value, |value, step| follow(value, step, scope))
}

pub(crate) fn constructor(chain: &Chain) -> Option<(Usage, Constructor)> {
    let is_called = chain.arguments.is_some() || chain.name == "MinKey" || chain.name == "MaxKey";
    lookup(CONSTRUCTORS, &chain.name).filter(|_| is_called)
}

pub(crate) fn arguments(
    usage: Usage,
    given: Vec<Expression>,
    scope: &mut dyn Scope,
) -> Result<Arguments> {
    let values = given.into_iter().map(|argument| Ok((argument.at, evaluate(argument, scope)?)));
    Arguments::new(usage, values.collect::<Result<_>>()?)
}

/// Takes a field or an item of a value, or calls a method on it.
pub(crate) fn follow(value: Bson, step: Step, scope: &mut dyn Scope) -> Result<Bson> {
    match step.kind {
        StepKind::Field(name) => members::member(value, &name.into()),
        StepKind::Index(index) => members::member(value, &evaluate(*index, scope)?),
        StepKind::Call(name, given) => members::method(&name).and_then(|(usage, method)| {
            arguments(usage, given, scope)?;
            method(&value).ok_or_else(|| {
                Error::invalid(format!("{} has no method `{name}`", members::describe(&value)))
            })
        }),
    }
    .map_err(|error| error.at(step.at))
}

/// The error for a chain whose name means nothing.
pub(crate) fn undefined(Chain { name, arguments, .. }: &Chain) -> Error {
    if name == "Date" {
        Error::invalid(
            "`Date()` without `new` is a string in JavaScript, and a string never expires: write \
             `new Date()`",
        )
    } else if lookup(CONSTRUCTORS, name).is_some() {
        Error::invalid(format!("`{name}` must be called: write `{name}(...)`"))
    } else if arguments.is_some() {
        Error::not_javascript(format!("there is no function {}", excerpt(name)))
    } else {
        Error::not_javascript(format!(
            "{} is not defined: there are no variables, and a string needs quotes",
            excerpt(name)
        ))
    }
}
