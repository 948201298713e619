//! A list of statements that succeed or fail one by one, as in MongoDB's write commands.
//!
//! Neighbouring statements share a commit, so a thousand of them cost one sync.

use super::{COMMIT_BYTES, Change, DateGuard, Outcome, modify_counting};
use crate::error::{Code, Error, Result};
use crate::operations::collections::existing_or_new;
use crate::operations::{Target, TimeLimit};
use crate::query::WorkMark;
use crate::storage::{Batch, Namespace, ValidDocument};
use ebbdb_index::OwnedValue;
use std::collections::VecDeque;

/// Statements that scan give up the writer lock after about this many documents.
const EXAMINED_PER_COMMIT: u64 = 10_000;

/// The most statements that are compiled before their turn.
const MAX_QUEUED: usize = 10_000;

pub(crate) enum Statement {
    Insert(ValidDocument),
    Change(Box<Change>),
}

/// Statements are known by their position in the list.
#[derive(Default)]
pub(crate) struct Report {
    /// Documents inserted, matched, upserted or deleted.
    pub affected: u64,
    pub modified: u64,
    pub upserted: Vec<(usize, OwnedValue)>,
    pub failures: Vec<(usize, Error)>,
}

impl Report {
    fn add(&mut self, position: usize, outcome: Outcome) {
        self.affected += outcome.matched + u64::from(outcome.upserted_id.is_some());
        self.modified += outcome.modified;
        self.upserted.extend(outcome.upserted_id.map(|id| (position, id)));
    }

    fn absorb(&mut self, later: Self) {
        self.affected += later.affected;
        self.modified += later.modified;
        self.upserted.extend(later.upserted);
        self.failures.extend(later.failures);
    }
}

/// A statement that could not be parsed fails when its turn comes.
type Queue = VecDeque<(usize, Result<Statement>)>;

/// Runs `statements`, stopping at the first failure if they are `ordered`.
///
/// The time limit, or a commit that fails, stops the list in either case. If it is not ordered, every
/// statement from there on is then a failure, since the caller takes the others for done. The result
/// is an `Err` if nothing was run, or if nobody can tell what was stored.
pub(crate) fn bulk(
    target: Target,
    statements: impl ExactSizeIterator<Item = Result<Statement>>,
    ordered: bool,
    time_limit: &TimeLimit,
) -> Result<Report> {
    let (total, mut statements) = (statements.len(), statements.enumerate());
    let (mut queue, mut report) = (Queue::new(), Report::default());
    while !ordered || report.failures.is_empty() {
        if queue.is_empty() {
            refill(&mut queue, &mut statements);
        }
        let Some(&(position, ref next)) = queue.front() else { break };
        if let Some(change) = needing_own_commits(next) {
            let mut outcome = Outcome::default();
            if let Err(failure) = modify_counting(target, change, &mut outcome) {
                report.failures.push((position, certain(failure, position)?));
            }
            report.add(position, outcome);
            queue.pop_front();
            continue;
        }
        let committed = time_limit.check().and_then(|()| {
            target.access.write(|batch| Ok(fill(batch, target.namespace, &mut queue, ordered)))
        });
        match committed {
            Ok(part) => report.absorb(part),
            Err(failure) => {
                let failure = certain(failure, position)?;
                if position == 0 {
                    return Err(failure);
                }
                let undone = position..if ordered { position + 1 } else { total };
                report.failures.extend(undone.map(|position| (position, failure.clone())));
                break;
            }
        }
    }
    Ok(report)
}

/// Gives `failure` back if its commit is surely not stored, which is what a statement's failure
/// says. Any other fails the command, and that also has drivers look for a set's next primary.
fn certain(failure: Error, position: usize) -> Result<Error> {
    if failure.is_handover() {
        let message = "the primary has changed, and the write may have been made wholly, partly or not at all";
        return Err(Error::refused(Code::PRIMARY_STEPPED_DOWN, message));
    }
    if matches!(failure, Error::Halted { .. }) || failure.is_failed_sync() {
        let message = format!(
            "{failure}. The statements from index {position} on may have been stored wholly, partly \
             or not at all: check them once the store is reopened"
        );
        return Err(Error::refused(failure.code(), message));
    }
    Ok(failure)
}

/// Taking a statement compiles it, which is best done outside the writer lock. One with a regular
/// expression can be thousands of times larger than its text, so only a few such are held at once.
fn refill(queue: &mut Queue, statements: &mut impl Iterator<Item = (usize, Result<Statement>)>) {
    let start = WorkMark::now();
    while queue.len() < MAX_QUEUED
        && !start.turn_is_over()
        && let Some(statement) = statements.next()
    {
        queue.push_back(statement);
    }
}

fn needing_own_commits(statement: &Result<Statement>) -> Option<&Change> {
    match statement {
        Ok(Statement::Change(change)) if change.may_touch_many() => Some(change),
        _ => None,
    }
}

/// Applies statements from the front of `queue` until the commit is large enough.
fn fill(batch: &mut Batch, namespace: &Namespace, queue: &mut Queue, ordered: bool) -> Report {
    let (mut report, mut examined, start) = (Report::default(), 0, WorkMark::now());
    while let Some((position, statement)) =
        queue.pop_front_if(|(_, next)| needing_own_commits(next).is_none())
    {
        match statement.and_then(|statement| apply(batch, namespace, statement)) {
            Ok(outcome) => {
                examined += outcome.examined;
                report.add(position, outcome);
            }
            Err(failure) => report.failures.push((position, failure)),
        }
        let stopped = ordered && !report.failures.is_empty();
        let is_long = examined >= EXAMINED_PER_COMMIT || start.turn_is_over();
        if stopped || is_long || batch.weight() >= COMMIT_BYTES {
            break;
        }
    }
    report
}

fn apply(batch: &mut Batch, namespace: &Namespace, statement: Statement) -> Result<Outcome> {
    match statement {
        Statement::Insert(document) => {
            let collection = existing_or_new(batch, namespace)?;
            DateGuard::default().check(&collection, document.document())?;
            batch.insert(collection.id, document)?;
            Ok(Outcome { matched: 1, ..Outcome::default() })
        }
        Statement::Change(change) => change.apply_to_first(batch, namespace, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;
    use crate::operations::write::Action;
    use crate::operations::{Access, Selection};
    use crate::query::Filter;
    use bson::{Document, doc, rawdoc};

    #[test]
    fn few_regular_expressions_are_compiled_before_their_turn() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let items = store.database("app").collection::<Document>("items");
        items.insert_many((0..100).map(|_| doc! { "name": "a" })).unwrap();

        let deletes = (0..100_u32).map(u64::from).map(|compiled| {
            let deleted = 100 - items.count_documents(doc! {}).unwrap();
            assert!(compiled - deleted < 16, "{compiled} compiled, {deleted} run");
            let selection = Selection::new(Filter::parse(&rawdoc! { "name": { "$regex": "a" } })?);
            Ok(Statement::Change(Box::new(Change::new(selection, Action::Delete, false)?)))
        });
        let namespace = Namespace::new("app", "items");
        let target = Target { access: Access::direct(store.engine()), namespace: &namespace };
        assert_eq!(bulk(target, deletes, true, &TimeLimit::default()).unwrap().affected, 100);
    }
}
