//! The writes that arrive while one commit is being agreed on are planned together as the next.

use super::ReplicaSet;
use super::write_concern::Patience;
use bson::RawDocumentBuf;
use ebbdb::replica::SharedCommit;
use ebbdb::wire::max_time;
use ebbdb::{Code, Error, Result};
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A commit takes no further write from this size on.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_WRITES: usize = 1000;

/// `None` for a write that takes long, and so must be run by itself.
type Outcome = Result<Option<RawDocumentBuf>>;

pub(super) struct QueuedWrite {
    database: String,
    command: RawDocumentBuf,
    reply: SyncSender<Outcome>,
    fate: Arc<OnceLock<Fate>>,
}

/// Whichever comes first to a write in the queue.
#[derive(PartialEq)]
enum Fate {
    Planned,
    TimedOut,
}

impl QueuedWrite {
    /// False if its client has been told that it was not made.
    fn claim(&self) -> bool {
        *self.fate.get_or_init(|| Fate::Planned) == Fate::Planned
    }
}

/// Waits for the reply, but for the write's turn only as long as its `maxTimeMS`.
pub(super) fn submit(
    queue: &Mutex<Option<Sender<QueuedWrite>>>,
    database: &str,
    command: RawDocumentBuf,
    patience: Option<Patience>,
) -> Outcome {
    let mut last_turn = max_time(&command).and_then(|limit| Instant::now().checked_add(limit));
    let ((reply, replied), fate) = (mpsc::sync_channel(1), Arc::<OnceLock<_>>::default());
    let write = QueuedWrite { database: database.into(), command, reply, fate: Arc::clone(&fate) };
    // If the queue is closed, the write is dropped with its sender, which ends the wait below.
    queue.lock().as_ref().map(|queue| queue.send(write).is_ok());
    loop {
        let for_turn = last_turn.map(|at| at.saturating_duration_since(Instant::now()));
        let wait = for_turn.into_iter().chain(patience.map(Patience::next_look)).min();
        match replied.recv_timeout(wait.unwrap_or(Duration::MAX)) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::refused(Code::PRIMARY_STEPPED_DOWN, "this member is stopping"));
            }
        }
        let is_late = last_turn.take_if(|at| Instant::now() >= *at).is_some();
        if is_late && fate.set(Fate::TimedOut).is_ok() {
            return Err(timed_out());
        }
        if let Some(patience) = patience.filter(|patience| patience.is_over()) {
            fate.get_or_init(|| Fate::TimedOut);
            return Ok(Some(patience.last_reply()));
        }
    }
}

fn timed_out() -> Error {
    let message = "the write waited for others until its time limit was over, and was not made";
    Error::refused(Code::MAX_TIME_MS_EXPIRED, message)
}

pub(super) fn serve(set: &ReplicaSet, waiting: &Receiver<QueuedWrite>) {
    while let Ok(first) = waiting.recv() {
        commit(set, vec![first], Some(waiting));
    }
}

fn commit(set: &ReplicaSet, mut writes: Vec<QueuedWrite>, waiting: Option<&Receiver<QueuedWrite>>) {
    let together =
        || set.replica.together(|shared_commit| Ok(plan(shared_commit, &mut writes, waiting)));
    // One command's bug must not end the writes of all.
    let bug = |_| {
        Err(Error::refused(
            Code::INTERNAL_ERROR,
            "a write met a bug in EbbDB, and nothing was stored",
        ))
    };
    let replies = match catch_unwind(AssertUnwindSafe(together)).unwrap_or_else(bug) {
        Ok(replies) => replies,
        // Nothing was written, and only one of the writes may be at fault: a full disk refuses an
        // insert, and still takes a delete. So try each in a commit of its own.
        Err(error) if writes.len() > 1 && error.code() != Code::PRIMARY_STEPPED_DOWN => {
            return writes.into_iter().for_each(|write| commit(set, vec![write], None));
        }
        Err(error) => vec![Err(error); writes.len()],
    };
    // A client that has gone needs no reply.
    writes.into_iter().zip(replies).for_each(|(write, reply)| drop(write.reply.send(reply)));
}

/// Plans `writes`, and then those that are waiting, until the commit is full. They are appended to
/// `writes`, and the replies are in the same order.
fn plan(
    mut shared_commit: SharedCommit,
    writes: &mut Vec<QueuedWrite>,
    waiting: Option<&Receiver<QueuedWrite>>,
) -> Vec<Outcome> {
    let mut replies = Vec::new();
    while let Some(write @ QueuedWrite { database, command, .. }) = writes.get(replies.len()) {
        let is_wanted = write.claim();
        replies.push(if is_wanted {
            shared_commit.run(database, command)
        } else {
            Err(timed_out())
        });
        if shared_commit.bytes() < BATCH_BYTES && writes.len() < BATCH_WRITES {
            writes.extend(waiting.and_then(|waiting| waiting.try_recv().ok()));
        }
    }
    replies
}

#[cfg(test)]
mod tests {
    use super::*;
    use bson::rawdoc;

    #[test]
    fn a_write_whose_time_ran_out_in_the_queue_is_never_planned() {
        let (queue, waiting) = mpsc::channel();
        let command = rawdoc! { "insert": "logins", "maxTimeMS": 1 };
        let refusal = submit(&Mutex::new(Some(queue)), "app", command, None).unwrap_err();
        assert_eq!(refusal.code(), Code::MAX_TIME_MS_EXPIRED);
        assert!(!waiting.recv().unwrap().claim());
    }
}
