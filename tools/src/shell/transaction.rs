//! `transaction { ... }`: several statements as one commit.
//!
//! The library lends a transaction to a closure, but the shell's handles own what they hold. So the
//! closure runs on a thread of its own, and the handles send it their commands.

use super::Shell;
use super::backend::Backend;
use super::subject::Subject;
use crate::literal::expression::Expression;
use crate::{Error, Result};
use bson::{RawDocumentBuf, doc};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

enum Message {
    Run { database: String, command: RawDocumentBuf, reply: Sender<ebbdb::Result<RawDocumentBuf>> },
    End(Result<()>),
}

/// The way to an open transaction.
#[derive(Clone)]
pub(super) struct Link(Sender<Message>);

impl Link {
    pub(super) fn run(&self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let (reply, replies) = channel();
        let message = Message::Run { database: database.into(), command, reply };
        self.0.send(message).map_err(|_| broken_off())?;
        Ok(replies.recv().map_err(|_| broken_off())??)
    }
}

fn broken_off() -> Error {
    Error::invalid("the transaction ended before its last statement")
}

/// Commits only when told to: if the shell goes away, nothing is written.
fn serve(backend: &Backend, messages: Receiver<Message>) -> Result<()> {
    backend.transaction(|run| {
        loop {
            match messages.recv().map_err(|_| broken_off())? {
                Message::Run { database, command, reply } => {
                    let result = run(&database, &command);
                    reply.send(result).map_err(|_| broken_off())?;
                }
                Message::End(outcome) => return outcome,
            }
        }
    })
}

impl Shell<'_> {
    pub(super) fn transact(&mut self, body: Vec<Expression>) -> Result<()> {
        let (sender, messages) = channel();
        let backend = self.database.backend.clone();
        let server = thread::Builder::new()
            .spawn(move || serve(&backend, messages))
            .map_err(|cause| Error::invalid(format!("cannot begin a transaction: {cause}")))?;
        self.database.transaction = Some(Link(sender.clone()));
        let outcome = body.into_iter().try_for_each(|statement| self.run_inside(statement));
        self.database.transaction = None;
        // Nobody listens if the transaction could not begin, and then the thread's result says why.
        let _ = sender.send(Message::End(outcome));
        server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        self.output.value(&doc! { "committed": true }.into())
    }

    /// Prints no result, because a write that is acknowledged here may still be undone.
    fn run_inside(&mut self, statement: Expression) -> Result<()> {
        let at = statement.at;
        let done = self.subject(statement).and_then(|subject| match subject {
            Subject::Value(_) => Ok(()),
            Subject::Query(query) => query.into_value().map(drop),
            other => self.show(other),
        });
        let failure = match (done.and(self.check_interrupt()), self.exit_status.take()) {
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(_)) => Error::invalid("the shell cannot exit inside a transaction"),
            // As it is, this would count as a quiet end, and hide that nothing was written.
            (Err(error), _) if error.is_closed_pipe() => Error::invalid("the output was closed"),
            (Err(error), _) => error,
        };
        Err(failure.with_note("The transaction wrote nothing").at(at))
    }
}
