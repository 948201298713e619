//! What the parser makes of a value. Nothing is computed until all of it has been read.
//!
//! Runs of operators and of method calls are lists, so the tree is only as deep as its brackets.

use crate::Position;
use bson::Bson;

pub(crate) struct Expression {
    pub at: Position,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Constant(Bson),
    Array(Vec<Expression>),
    Document(Vec<Member>),
    /// Operators of one precedence, applied from the left.
    Arithmetic(Box<Expression>, Vec<Operation>),
    Named(Chain),
    /// Another value and what follows it, such as `(new Date()).getTime()`.
    Followed(Box<Expression>, Vec<Step>),
}

/// A name and what follows it, such as `db.c.find()` or `ObjectId()`.
pub(crate) struct Chain {
    pub name: String,
    /// Present if the name is called.
    pub arguments: Option<Vec<Expression>>,
    pub steps: Vec<Step>,
}

pub(crate) struct Member {
    pub at: Position,
    pub name: String,
    /// Whether the name begins with a `$` that was written as an escape, and so is only a name.
    pub is_verbatim: bool,
    pub value: Expression,
}

pub(crate) struct Operation {
    pub at: Position,
    pub operator: char,
    pub operand: Expression,
}

pub(crate) struct Step {
    pub at: Position,
    pub kind: StepKind,
}

pub(crate) enum StepKind {
    Field(String),
    Index(Box<Expression>),
    Call(String, Vec<Expression>),
}

impl Expression {
    /// The name, if the expression is nothing more.
    pub(crate) fn bare_name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Named(Chain { name, arguments: None, steps }) if steps.is_empty() => Some(name),
            _ => None,
        }
    }
}

impl Step {
    /// The name of the method, if this step calls one.
    pub(crate) fn method(&self) -> Option<&str> {
        match &self.kind {
            StepKind::Call(name, _) => Some(name),
            _ => None,
        }
    }
}
