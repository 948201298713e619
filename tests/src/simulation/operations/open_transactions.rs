//! Transactions that stay open while everything else goes on.
//!
//! The check is that of serializability, made at every step: all that a transaction has done so far is
//! played on the model's present state, and must give the answers that the store gave back then.

use super::reads::Test;
use super::writes::Write;
use crate::simulation::model::{Name, State};
use crate::simulation::tally::Event;
use crate::simulation::world::{Outcome, World, collection};
use bson::{Document, RawDocumentBuf};
use ebbdb::{Code, Error, OpenTransaction};

const MOST_OPEN: usize = 3;

/// Commits and times.
type Activity = (u64, i64, i64);

pub struct Interleaved {
    transaction: OpenTransaction,
    steps: Vec<(Name, Step, Answer)>,
    /// [`World::activity`] when it began.
    began: Activity,
}

enum Step {
    Write(Write),
    Find(Document, Test),
}

#[derive(Debug, PartialEq)]
enum Answer {
    Matched(usize),
    Duplicate,
    /// In the order of their `_id`s, and with their count.
    Found(Vec<RawDocumentBuf>, u64),
}

impl Step {
    fn send(&self, world: &World, tx: &OpenTransaction, name: Name) -> ebbdb::Result<Answer> {
        let inside = tx.collection(&collection(world.store(), name));
        match self {
            Self::Write(write) => match write.send(&inside) {
                Err(Error::DuplicateKey(_)) => Ok(Answer::Duplicate),
                outcome => outcome.map(Answer::Matched),
            },
            Self::Find(filter, _) => {
                let mut found: Vec<_> = inside.find(filter.clone())?.collect::<Result<_, _>>()?;
                found.sort_by_cached_key(|document| document.get_i32("_id").ok());
                Ok(Answer::Found(found, inside.count_documents(filter.clone())?))
            }
        }
    }

    fn apply(&self, state: &mut State, name: Name) -> Answer {
        match self {
            Self::Write(write) => {
                let mut next = state.clone();
                let Ok(matched) = write.apply(&mut next, name) else { return Answer::Duplicate };
                *state = next;
                Answer::Matched(matched)
            }
            Self::Find(_, test) => {
                let live = state.tables.get(name).into_iter().flat_map(|it| it.live(state.now));
                let mut found: Vec<_> = live.filter(|document| test(document)).collect();
                found.sort_by_key(|version| version.id);
                let count = found.len() as u64;
                Answer::Found(found.into_iter().map(|it| it.raw().clone()).collect(), count)
            }
        }
    }
}

impl Interleaved {
    /// Whether its steps, made on `state`, would all give the answers that they gave.
    fn agrees_with(&self, mut state: State) -> bool {
        self.steps.iter().all(|(name, step, answer)| step.apply(&mut state, name) == *answer)
    }
}

impl World {
    /// Begins a transaction, takes a step in one, or ends one.
    pub fn use_open_transaction(&mut self) {
        // The model does not know which hidden documents a step would end, nor which keys it checks.
        if self.jump.is_some() || self.state().unfinished().is_some_and(|(_, index)| index.unique) {
            return;
        }
        let chosen = self.rng.below(MOST_OPEN);
        let mut open = if chosen < self.process.transactions.len() {
            self.process.transactions.remove(chosen)
        } else {
            let transaction = self.store().begin_transaction().expect("a transaction begins");
            Interleaved { transaction, steps: Vec::new(), began: self.activity() }
        };
        match self.rng.below(12) {
            0 if !open.steps.is_empty() => {}
            1..=3 if !open.steps.is_empty() => self.commit_open(open),
            _ if self.take_step(&mut open) => self.process.transactions.push(open),
            _ => {}
        }
    }

    /// Changes whenever something happens that may give a transaction cause to conflict.
    fn activity(&self) -> Activity {
        (self.process.planned + self.process.moved, self.elapsed, self.state().now)
    }

    /// Says whether the transaction can go on.
    fn take_step(&mut self, open: &mut Interleaved) -> bool {
        let name = self.any_name();
        let is_capped = self.state().tables.get(name).is_some_and(|table| table.cap.is_some());
        let step = match self.rng.below(8) {
            0 if !is_capped => Step::Write(self.any_write_of_many()),
            1..=4 if !is_capped => Step::Write(self.any_write()),
            _ => {
                let (filter, test) = self.any_filter();
                Step::Find(filter, test)
            }
        };
        match &step {
            Step::Write(write) => self.say(format_args!("  {name}: {write:?}")),
            Step::Find(filter, _) => self.say(format_args!("  {name}: find {filter}")),
        }
        match step.send(self, &open.transaction, name) {
            Ok(answer) => open.steps.push((name, step, answer)),
            Err(error) => {
                self.expect_conflict(open.began, &error);
                return false;
            }
        }
        assert!(open.agrees_with(self.state().clone()), "a transaction saw a state that is not");
        true
    }

    fn commit_open(&mut self, open: Interleaved) {
        self.say(format_args!("  commit"));
        let (is_interleaved, planned) = (open.began != self.activity(), self.process.planned);
        let Interleaved { transaction, steps, began } = open;
        let outcome = self.call(|_| transaction.commit());
        if let Outcome::Refused(error) = &outcome {
            return self.expect_conflict(began, error);
        }
        // One that has written nothing was complete at its last step.
        if self.process.planned == planned {
            return;
        }
        let mut next = self.state().clone();
        let agrees =
            steps.iter().all(|(name, step, answer)| step.apply(&mut next, name) == *answer);
        if let Outcome::Done(()) = outcome {
            assert!(agrees, "a transaction was committed although its reads no longer held");
            self.tally.note_many(Event::InterleavedCommit, is_interleaved.into());
        }
        if agrees {
            let writes = steps.iter().filter_map(|(name, step, _)| match step {
                Step::Write(write) => Some((*name, write)),
                Step::Find(..) => None,
            });
            self.expect_events(&outcome, writes);
            self.follow(&outcome, |state| *state = next);
        }
    }

    fn expect_conflict(&mut self, began: Activity, error: &Error) {
        assert_eq!(error.code(), Code::WRITE_CONFLICT, "a transaction failed: {error}");
        assert_ne!(began, self.activity(), "a transaction conflicted with nothing: {error}");
        self.tally.note(Event::Conflict);
    }
}
