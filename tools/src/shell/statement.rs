//! Statements: `use`, `show`, `transaction` and expressions, ended by a semicolon or a line end.

use super::methods;
use crate::error::excerpt;
use crate::literal::Numbers;
use crate::literal::expression::{Chain, Expression, Kind};
use crate::literal::parser::{Parser, continues_name};
use crate::literal::quoted;
use crate::literal::scanner::{Scanner, is_line_end};
use crate::text::{Need, Source};
use crate::{Error, Position, Result};

pub(super) struct Statement {
    pub at: Position,
    pub action: Action,
}

pub(super) enum Action {
    Use(String),
    /// `db = db.getSiblingDB("name")`, the one assignment there is.
    AssignDatabase(Expression),
    ShowDatabases,
    ShowCollections,
    Transaction(Vec<Expression>),
    Evaluate(Expression),
}

pub(super) struct Statements<'a>(Parser<'a>);

impl<'a> Statements<'a> {
    pub(super) fn new(source: impl Source + 'a) -> Self {
        Self(Parser::new(source, Numbers::Shell))
    }

    /// Reads no further than it must to know that the statement is over.
    pub(super) fn next(&mut self) -> Result<Option<Statement>> {
        while self.0.scanner.skip_space(Need::Start) == Some(';') {
            self.0.scanner.take();
        }
        self.0.next_item(statement)
    }
}

fn statement(parser: &mut Parser) -> Result<Statement> {
    let at = parser.scanner.position();
    if parser.scanner.peek() == Some('.')
        && parser.scanner.peek_second().is_some_and(char::is_alphabetic)
    {
        return Err(Error::invalid(
            "the statement before this `.` is over: to go on with one, end its line with the `.`",
        )
        .at(at));
    }
    let expression = parser.expression()?;
    let action = match expression.bare_name() {
        Some("use") => Action::Use(database_name(&mut parser.scanner)?),
        Some("show") => shown(&mut parser.scanner)?,
        Some("transaction") => Action::Transaction(block(parser)?),
        Some("db") if parser.scanner.eat('=') => Action::AssignDatabase(parser.expression()?),
        _ => return Ok(Statement { at, action: Action::Evaluate(continued(parser, expression)?) }),
    };
    expect_end(&mut parser.scanner)?;
    Ok(Statement { at, action })
}

/// The statements between the braces of a transaction.
fn block(parser: &mut Parser) -> Result<Vec<Expression>> {
    parser.scanner.skip_space(Need::Rest);
    let opened = parser.scanner.position();
    if !parser.scanner.eat('{') {
        return Err(parser.scanner.unexpected("`{` after `transaction`"));
    }
    let mut body = Vec::new();
    while parser.scanner.skip_space(Need::Rest).is_some() {
        if parser.scanner.eat('}') {
            return Ok(body);
        }
        if !parser.scanner.eat(';') {
            body.push(inner_statement(parser)?);
        }
    }
    Err(Error::invalid("this bracket is never closed with `}`").at(opened))
}

fn inner_statement(parser: &mut Parser) -> Result<Expression> {
    let mut expression = parser.expression()?;
    if let Some(word @ ("use" | "show" | "transaction")) = expression.bare_name() {
        let message = format!("`{word}` cannot be inside a transaction: put it before or after");
        return Err(Error::invalid(message).at(expression.at));
    }
    while parser.scanner.skip_space_in_line() != Some('}') {
        expect_end(&mut parser.scanner)?;
        match (&mut expression.kind, parser.scanner.skip_space(Need::Rest)) {
            (Kind::Named(chain), Some('.')) => parser.steps(&mut chain.steps)?,
            _ => break,
        }
    }
    Ok(expression)
}

/// Adds the calls on the following lines that begin with a dot.
fn continued(parser: &mut Parser, mut expression: Expression) -> Result<Expression> {
    let mut has_cursor = false;
    let mut steps_seen = 0;
    loop {
        expect_end(&mut parser.scanner)?;
        let Kind::Named(Chain { name, steps, .. }) = &mut expression.kind else { break };
        has_cursor |=
            steps[steps_seen..].iter().any(|step| step.method().is_some_and(methods::leads_on));
        steps_seen = steps.len();
        let lacks_call = name == "db" && steps.last().is_none_or(|step| step.method().is_none());
        let likely = has_cursor || lacks_call;
        if parser.scanner.skip_space(Need::Continuation { likely }) != Some('.') {
            break;
        }
        parser.steps(steps)?;
    }
    Ok(expression)
}

fn expect_end(scanner: &mut Scanner) -> Result<()> {
    match scanner.skip_space_in_line() {
        None => scanner.check(),
        Some(next) if next == ';' || is_line_end(next) => Ok(()),
        Some('=') => {
            Err(Error::not_javascript("there are no variables to assign to").at(scanner.position()))
        }
        Some(_) => Err(scanner.unexpected("`;` or the end of the line")),
    }
}

fn database_name(scanner: &mut Scanner) -> Result<String> {
    if matches!(scanner.peek(), Some('"' | '\'')) {
        return quoted::string(scanner);
    }
    let name = scanner.take_while(|next| !next.is_whitespace() && !matches!(next, ';' | '/'));
    if name.is_empty() { Err(scanner.unexpected("the name of a database")) } else { Ok(name) }
}

fn shown(scanner: &mut Scanner) -> Result<Action> {
    let at = scanner.position();
    match scanner.take_while(continues_name).as_str() {
        "dbs" | "databases" => Ok(Action::ShowDatabases),
        "collections" | "tables" => Ok(Action::ShowCollections),
        other => Err(Error::invalid(format!(
            "cannot show {}: write `show dbs` or `show collections`",
            excerpt(other)
        ))
        .at(at)),
    }
}
