//! Follows a chain such as `db.logs.find().limit(5)` from one subject to the next, and shows the
//! last one.

use super::Shell;
use super::cursor::{BATCH_SIZE, Cursor};
use super::functions::FUNCTIONS;
use super::handle::{Collection, Database};
use super::methods::query::Query;
use super::methods::{self, Method};
use crate::error::excerpt;
use crate::literal::call::{Table, lookup};
use crate::literal::evaluate::{self, Scope, evaluate};
use crate::literal::expression::{Chain, Expression, Kind, Step, StepKind};
use crate::literal::members;
use crate::{Error, Result};
use bson::{Bson, DateTime};

/// How long `forEach` waits for an event before it looks whether Ctrl-C was pressed.
const LOOK_FOR_INTERRUPT_MS: i32 = 200;

/// What a chain has arrived at.
pub(super) enum Subject {
    /// The result of `sleep`, `print` and the like.
    Nothing,
    Value(Bson),
    Database(Database),
    Collection(Collection),
    /// `db.c.explain(verbosity)`, before its `find` or `aggregate`.
    Explainer(Collection, String),
    /// A cursor that is still being described.
    Query(Query),
}

impl Subject {
    pub(super) fn value(value: impl Into<Bson>) -> Result<Self> {
        Ok(Self::Value(value.into()))
    }
}

impl Scope for Shell<'_> {
    fn now(&self) -> DateTime {
        self.database.backend.now()
    }

    fn resolve(&mut self, chain: Chain) -> Result<Bson> {
        Ok(match self.follow_chain(chain)? {
            Subject::Value(value) => value,
            Subject::Database(database) => database.name.into(),
            Subject::Collection(collection) => collection.namespace().into(),
            Subject::Query(query) => query.into_value()?,
            Subject::Nothing | Subject::Explainer(..) => {
                return Err(Error::invalid("this gives no value"));
            }
        })
    }
}

impl Shell<'_> {
    pub(super) fn subject(&mut self, Expression { at, kind }: Expression) -> Result<Subject> {
        match kind {
            Kind::Named(chain) if evaluate::constructor(&chain).is_none() => {
                self.follow_chain(chain)
            }
            kind => evaluate(Expression { at, kind }, self).map(Subject::Value),
        }
    }

    fn follow_chain(&mut self, chain: Chain) -> Result<Subject> {
        let mut subject = match lookup(FUNCTIONS, &chain.name) {
            Some((usage, function)) => {
                let mut arguments =
                    evaluate::arguments(usage, chain.arguments.unwrap_or_default(), self)?;
                function(self, &mut arguments)?;
                Subject::Nothing
            }
            None if chain.name == "db" && chain.arguments.is_none() => {
                Subject::Database(self.database.clone())
            }
            None => return Err(evaluate::undefined(&chain)),
        };
        let mut steps = chain.steps.into_iter();
        while let Some(step) = steps.next() {
            let at = step.at;
            if matches!(subject, Subject::Database(_) | Subject::Collection(_)) {
                refuse_stray_calls(&step, steps.as_slice())?;
            }
            subject = self.follow(subject, step).map_err(|error| error.at(at))?;
        }
        Ok(subject)
    }

    fn follow(&mut self, subject: Subject, Step { at, kind }: Step) -> Result<Subject> {
        match (subject, kind) {
            (Subject::Nothing, _) => Err(Error::invalid("what comes before this gives no value")),
            (Subject::Value(value), kind) => {
                evaluate::follow(value, Step { at, kind }, self).map(Subject::Value)
            }
            (Subject::Database(database), StepKind::Call(name, given)) => {
                self.call(methods::database::METHODS, database, &name, given)
            }
            (Subject::Collection(collection), StepKind::Call(name, given)) => {
                self.call(methods::COLLECTION, collection, &name, given)
            }
            (Subject::Explainer(collection, verbosity), StepKind::Call(name, given))
                if name == "find" || name == "aggregate" =>
            {
                match self.call(methods::COLLECTION, collection, &name, given)? {
                    Subject::Query(query) => Ok(Subject::Query(query.explained(verbosity))),
                    other => Ok(other),
                }
            }
            (Subject::Explainer(..), _) => Err(nothing_to_explain()),
            (Subject::Query(query), StepKind::Call(name, given)) if name == "forEach" => {
                self.print_each(query, &given)
            }
            (Subject::Query(query), StepKind::Call(name, given)) => {
                self.call(methods::query::METHODS, query, &name, given)
            }
            (subject, StepKind::Field(name)) => descend(subject, name),
            (subject, StepKind::Index(index)) => match evaluate(*index, self)? {
                Bson::String(name) => descend(subject, name),
                _ => Err(Error::invalid(
                    "expected a collection's name. For one document of a cursor, write \
                     `.toArray()[0]`",
                )),
            },
        }
    }

    fn call<T: methods::Owner>(
        &mut self,
        table: Table<Method<T>>,
        owner: T,
        name: &str,
        given: Vec<Expression>,
    ) -> Result<Subject> {
        if name == "help" {
            return self
                .output
                .print(&[super::help::methods(T::NOUN, table).into()])
                .map(|()| Subject::Nothing);
        }
        let (usage, method) = lookup(table, name).ok_or_else(|| methods::unknown(table, name))?;
        method(owner, &mut evaluate::arguments(usage, given, self)?)
    }

    /// `.forEach(printjson)`, the one callback that needs no JavaScript.
    fn print_each(&mut self, query: Query, given: &[Expression]) -> Result<Subject> {
        let is_printer = |name| matches!(name, "print" | "printjson" | "console.log");
        if !matches!(given, [callback] if callback.bare_name().is_some_and(is_printer)) {
            return Err(Error::not_javascript("`forEach` takes only `printjson`"));
        }
        let mut cursor = query.open(BATCH_SIZE)?;
        while cursor.may_have_more() {
            self.check_interrupt()?;
            let next = cursor.next_within(BATCH_SIZE, LOOK_FOR_INTERRUPT_MS)?;
            next.iter().try_for_each(|document| self.output.value(document))?;
            if cursor.is_endless {
                self.output.flush()?;
            }
        }
        Ok(Subject::Nothing)
    }

    pub(super) fn show(&mut self, subject: Subject) -> Result<()> {
        let value = match subject {
            Subject::Nothing => return Ok(()),
            Subject::Value(value) => value,
            Subject::Database(database) => database.name.into(),
            // Alone, `db.c.drop` would otherwise look as if it had worked.
            Subject::Collection(collection) => match methods::uncalled(&collection.name) {
                Some(error) => return Err(error),
                None => collection.namespace().into(),
            },
            Subject::Explainer(..) => return Err(nothing_to_explain()),
            Subject::Query(query) if query.is_explained() => query.into_value()?,
            Subject::Query(query) => {
                let cursor = query.open(self.page_size.unwrap_or(BATCH_SIZE))?;
                return self.show_page(cursor);
            }
        };
        self.output.value(&value)
    }

    pub(super) fn show_page(&mut self, mut cursor: Cursor) -> Result<()> {
        self.paused = None;
        let page_size = self.page_size.unwrap_or(usize::MAX);
        let mut shown = 0;
        let mut fill_page = || {
            while shown < page_size
                && let Some(document) = cursor.next(page_size - shown)?
            {
                self.check_interrupt()?;
                self.output.list_item(&document, shown)?;
                shown += 1;
            }
            Ok(())
        };
        let filled: Result<()> = fill_page();
        // A list cut short by an error is closed too, so that the message starts a line.
        let ended = if filled.is_ok() || shown > 0 { self.output.end_list(shown) } else { Ok(()) };
        filled.and(ended)?;
        if cursor.may_have_more() {
            self.paused = Some(cursor);
            self.output.remark("Type \"it\" for more")?;
        }
        Ok(())
    }
}

/// `db.a` is a collection, and so is `db.a.b`.
fn descend(subject: Subject, name: String) -> Result<Subject> {
    match subject {
        Subject::Database(database) => Ok(Subject::Collection(database.collection(name))),
        Subject::Collection(mut collection) => {
            collection.name.extend([".", &name]);
            Ok(Subject::Collection(collection))
        }
        _ => Err(Error::invalid(format!(
            "a cursor has no field {}: call a method, such as `.toArray()`",
            excerpt(&name)
        ))),
    }
}

/// `deleteMany({}).limit(1)` must fail before it deletes everything, not after.
fn refuse_stray_calls(step: &Step, later: &[Step]) -> Result<()> {
    let Some(name) = step.method().filter(|name| !methods::leads_on(name)) else { return Ok(()) };
    let is_stray = |step: &&Step| step.method().is_some_and(|name| members::method(name).is_err());
    match later.iter().find(is_stray) {
        None => Ok(()),
        Some(stray) => Err(Error::not_javascript(format!(
            "{} gives no cursor, so {} cannot follow it, and nothing was run",
            excerpt(name),
            excerpt(stray.method().unwrap_or_default())
        ))
        .at(stray.at)),
    }
}

fn nothing_to_explain() -> Error {
    Error::invalid(
        "`explain()` on a collection must be followed by `.find(...)` or `.aggregate(...)`",
    )
}
