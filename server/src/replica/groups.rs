//! The writes that arrive while one commit is being agreed on are planned together as the next.

use super::Set;
use super::receipts::{Attempt, run_once};
use bson::RawDocumentBuf;
use ebbdb::replica::Group;
use ebbdb::{Code, Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, SyncSender};

/// A commit takes no further write from this size on.
const GROUP_BYTES: usize = 4 << 20;
const GROUP_WRITES: usize = 1000;

pub(super) struct Job {
    database: String,
    command: RawDocumentBuf,
    attempt: Option<Attempt>,
    reply: SyncSender<Result<RawDocumentBuf>>,
}

pub(super) fn submit(
    set: &Set,
    database: &str,
    command: RawDocumentBuf,
    attempt: Option<Attempt>,
) -> Result<RawDocumentBuf> {
    let (reply, replied) = mpsc::sync_channel(1);
    let job = Job { database: database.into(), command, attempt, reply };
    // A job that cannot be sent is dropped, which ends the wait.
    set.writes.lock().as_ref().map(|writes| writes.send(job).is_ok());
    replied.recv().unwrap_or_else(|_| {
        Err(Error::refused(Code::PRIMARY_STEPPED_DOWN, "this member is stopping"))
    })
}

pub(super) fn serve(set: &Set, waiting: &Receiver<Job>) {
    while let Ok(first) = waiting.recv() {
        commit(set, vec![first], Some(waiting));
    }
}

fn commit(set: &Set, mut jobs: Vec<Job>, waiting: Option<&Receiver<Job>>) {
    let together = || set.replica.together(|group| plan(set, group, &mut jobs, waiting));
    // One command's bug must not end the writes of all.
    let bug = |_| {
        Err(Error::refused(
            Code::INTERNAL_ERROR,
            "a write met a bug in EbbDB, and nothing was stored",
        ))
    };
    let replies = match catch_unwind(AssertUnwindSafe(together)).unwrap_or_else(bug) {
        Ok(replies) => replies,
        // Nothing was written, and the fault may be of one alone: a full disk still takes deletes.
        Err(error) if jobs.len() > 1 && error.code() != Code::PRIMARY_STEPPED_DOWN => {
            return jobs.into_iter().for_each(|job| commit(set, vec![job], None));
        }
        Err(error) => vec![Err(error); jobs.len()],
    };
    // A client that has gone needs no reply.
    jobs.into_iter().zip(replies).for_each(|(job, reply)| drop(job.reply.send(reply)));
}

/// Runs `jobs`, and adds to them those that are waiting.
fn plan(
    set: &Set,
    group: Group,
    jobs: &mut Vec<Job>,
    waiting: Option<&Receiver<Job>>,
) -> Result<Vec<Result<RawDocumentBuf>>> {
    let mut replies = Vec::new();
    while let Some(Job { database, command, attempt, .. }) = jobs.get(replies.len()) {
        replies.push(match *attempt {
            Some(attempt) => {
                run_once(group, attempt, set.replica.store().now(), database, command)?.reply
            }
            None => group.run(database, command).map(|(reply, _)| reply),
        });
        if group.bytes() < GROUP_BYTES && jobs.len() < GROUP_WRITES {
            jobs.extend(waiting.and_then(|waiting| waiting.try_recv().ok()));
        }
    }
    Ok(replies)
}
