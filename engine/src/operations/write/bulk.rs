//! A list of statements that succeed or fail one by one, as in MongoDB's write commands.
//!
//! Neighbouring statements share a commit, so a thousand of them cost one sync.

use super::long_search::{Searching, without_lock};
use super::{Change, DateGuard, Ledger, Outcome, Report, modify_counting};
use crate::error::{Code, Error, Result};
use crate::operations::collections::existing_or_new;
use crate::operations::search::context_at;
use crate::operations::{Access, Target, TimeLimit, Within};
use crate::query::WorkMark;
use crate::storage::{Batch, Namespace, ValidDocument};
use std::cell::OnceCell;
use std::collections::VecDeque;

/// Statements that scan give up the writer lock after about this many documents.
const EXAMINED_PER_COMMIT: u64 = 10_000;

/// The most statements that are compiled before their turn.
const MAX_QUEUED: usize = 10_000;

pub(crate) enum Statement {
    Insert(ValidDocument, DateGuard),
    Change(Box<Change>),
}

/// A statement and its collection. One that could not be parsed fails when its turn comes.
type Addressed<'a> = (&'a Namespace, Result<Statement>);
type Queue<'a> = VecDeque<(usize, Addressed<'a>)>;

/// Runs `statements`, stopping at the first failure if they are `ordered`.
///
/// The time limit, or a commit that fails, stops the list in either case. If it is not ordered, every
/// statement from there on is then a failure, since the caller takes the others for done. The result
/// is an `Err` if nothing was run, or if nobody can tell what was stored.
///
/// In a shared commit it fails with `Error::long_write` if it needs more than one turn. Whoever shares
/// the commit out then runs the whole command again, by itself.
pub(crate) fn bulk<'a>(
    access: Access,
    statements: impl ExactSizeIterator<Item = Addressed<'a>>,
    ordered: bool,
    time_limit: &TimeLimit,
    ledger: Option<&dyn Ledger>,
) -> Result<Report> {
    let (total, mut statements) = (statements.len(), statements.enumerate());
    let (mut queue, mut report) = (Queue::new(), Report::default());
    while (!ordered || report.failures.is_empty()) && report.end() < total {
        // The ledger may have told of statements that an earlier attempt ran.
        while queue.pop_front_if(|(position, _)| *position < report.end()).is_some() {}
        let Some(&(position, (namespace, ref next))) = queue.front() else {
            refill(&mut queue, &mut statements);
            assert!(!queue.is_empty(), "a statement was taken and not reported");
            continue;
        };
        if matches!(access.transaction, Some(Within::Shared(_))) && queue.len() < total {
            return Err(Error::long_write());
        }
        if let Some(change) = needing_own_commits(next) {
            let mut outcome = Outcome::default();
            if let Err(failure) =
                modify_counting(Target { access, namespace }, change, &mut outcome)
            {
                report.failures.push((position, certain(failure, position)?));
            }
            report.add(position, outcome);
            queue.pop_front();
            continue;
        }
        let mut long = None;
        let mut work = |batch: &mut Batch| {
            let part;
            (part, long) = fill(batch, access, &mut queue, ordered);
            Ok(part)
        };
        let committed = time_limit.check().and_then(|()| {
            access.write(|batch| match ledger {
                Some(ledger) => ledger.once(batch, position, &mut work),
                None => work(batch),
            })
        });
        let mut failed = committed.map(|part| report.absorb(part)).err();
        if let Some(long) = long.filter(|_| failed.is_none()) {
            access.transaction.map_or(Ok(()), |_| Err(Error::long_write()))?;
            failed = search_long(access, &long, ledger).map(|part| report.absorb(part)).err();
        }
        if let Some(failure) = failed {
            let position = position.max(report.end());
            let failure = certain(failure, position)?;
            if position == 0 {
                return Err(failure);
            }
            let undone = position..if ordered { position + 1 } else { total };
            report.failures.extend(undone.map(|position| (position, failure.clone())));
            break;
        }
    }
    Ok(report)
}

/// Gives `failure` back if its commit is surely not stored, which is what a statement's failure
/// says. Any other fails the command, and that also has drivers look for a set's next primary.
fn certain(failure: Error, position: usize) -> Result<Error> {
    // The ledger has refused it, so an earlier attempt may have run it.
    let by_ledger = [Code::INCOMPLETE_TRANSACTION_HISTORY, Code::TRANSACTION_TOO_OLD];
    if failure.is_long_write() || by_ledger.contains(&failure.code()) {
        return Err(failure);
    }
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
fn refill<'a>(
    queue: &mut Queue<'a>,
    statements: &mut impl Iterator<Item = (usize, Addressed<'a>)>,
) {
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

/// A statement that has given up its search, with its position and its collection.
type LongSearch<'a> = (usize, &'a Namespace, Box<Change>);

/// Runs a statement that has to scan, in a commit of its own. An `Err` stops the list.
fn search_long(
    access: Access,
    &(position, namespace, ref change): &LongSearch,
    ledger: Option<&dyn Ledger>,
) -> Result<Report> {
    let apply = |batch: &mut Batch| change.apply_to_first(batch, namespace, None, Searching::Fully);
    let Some(ledger) = ledger else {
        return match access.write_after_long_search(apply) {
            Err(failure) if certain(failure.clone(), position).is_err() => Err(failure),
            outcome => Ok(Report::of(position, outcome)),
        };
    };
    // Even one that fails or finds nothing is noted. After the later statements it might find something.
    let search = |open: Access| match open.write(apply) {
        Err(conflict) if conflict.code() == Code::WRITE_CONFLICT => Err(conflict),
        outcome => Ok(Report::of(position, outcome)),
    };
    let noted = OnceCell::new();
    without_lock(access, search, |open, report| {
        let mut store = |batch: &mut Batch| {
            batch.note_deadline(open.earliest_deadline());
            open.commit_into(batch).map(|()| report.clone())
        };
        access.write(|batch| ledger.once(batch, position, &mut store)).map(|it| _ = noted.set(it))
    })?;
    let mut under_lock = |batch: &mut Batch| Ok(Report::of(position, batch.attempt(apply)));
    noted
        .into_inner()
        .map_or_else(|| access.write(|batch| ledger.once(batch, position, &mut under_lock)), Ok)
}

/// Applies statements from the front of `queue` until the commit is large enough, or one has to search
/// for long.
fn fill<'a>(
    batch: &mut Batch,
    access: Access,
    queue: &mut Queue<'a>,
    ordered: bool,
) -> (Report, Option<LongSearch<'a>>) {
    let (mut report, mut examined, start) = (Report::default(), 0, WorkMark::now());
    while let Some((position, (namespace, statement))) =
        queue.pop_front_if(|(_, (_, next))| needing_own_commits(next).is_none())
    {
        let outcome = match statement {
            Ok(Statement::Insert(document, guard)) => insert(batch, namespace, document, guard),
            Ok(Statement::Change(change)) => {
                match change.apply_to_first(batch, namespace, None, access.searching()) {
                    Err(failure) if failure.is_long_write() => {
                        return (report, Some((position, namespace, change)));
                    }
                    outcome => outcome,
                }
            }
            Err(failure) => Err(failure),
        };
        match outcome {
            Ok(outcome) => {
                examined += outcome.examined;
                report.add(position, outcome);
            }
            Err(failure) => report.failures.push((position, failure)),
        }
        let stopped = ordered && !report.failures.is_empty();
        let is_long = examined >= EXAMINED_PER_COMMIT || start.turn_is_over();
        if stopped || is_long || batch.fullness_in(&access.engine.config.tuning) >= 1.0 {
            break;
        }
    }
    (report, None)
}

fn insert(
    batch: &mut Batch,
    namespace: &Namespace,
    document: ValidDocument,
    guard: DateGuard,
) -> Result<Outcome> {
    let collection = existing_or_new(batch, namespace)?;
    guard.check(&collection, document.document(), None, &context_at(batch.now()))?;
    batch.insert(collection.id, document)?;
    Ok(Outcome { matched: 1, ..Outcome::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;
    use crate::operations::Selection;
    use crate::operations::write::Action;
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
        let deletes = deletes.map(|delete| (&namespace, delete));
        let report = bulk(
            Access::direct(store.owned().engine()),
            deletes,
            true,
            &TimeLimit::default(),
            None,
        );
        assert_eq!(report.unwrap().affected(), 100);
    }
}
