//! Getting at a store: by its lock if that is free, and otherwise through its owner.

use super::attempts::Attempts;
use super::errand::{Errand, call_as_guest};
use super::greeting::{Answer, Purpose, Wishes, greet};
use super::guest::{Guest, cannot_connect, is_absence, no_room};
use super::plan::Plan;
use super::socket::is_timeout;
use crate::calls::{Call, Caller, Terms};
use crate::operations::refuse_inside_transaction_on;
use crate::storage::{Config, Directory};
use crate::{Error, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long to keep trying while a process has the store that takes no guests. It may be one that only
/// holds the lock for a moment, to find that it cannot have the store.
const WAIT_FOR_LONER: Duration = Duration::from_millis(50);
/// The same for a holder that has not named itself, as a writer has not at first and at last.
const WAIT_FOR_STRANGER: Duration = Duration::from_secs(1);
const PAUSES: (Duration, Duration) = (Duration::from_micros(200), Duration::from_millis(50));

pub(super) enum Attached<T> {
    Here(T),
    There(Arc<Guest>),
}

/// How a process goes about it.
pub(super) struct Approach<'a> {
    /// For so long it leaves the lock to others.
    pub deference: Duration,
    /// Is asked between tries, and ends them if it fails.
    pub may_go_on: &'a dyn Fn() -> Result<()>,
}

impl Approach<'_> {
    pub const AT_ONCE: Approach<'static> =
        Approach { deference: Duration::ZERO, may_go_on: &|| Ok(()) };
}

enum Knocked {
    Joined(Guest),
    /// The owner is there, and is leaving.
    Later,
    /// What to say if that does not change.
    NotYet(Option<Error>),
}

/// Gives what `open` makes of the directory, or else a guest of the process that has it.
pub(super) fn attach<T>(
    plan: &Plan,
    Approach { deference, may_go_on }: Approach,
    mut open: impl FnMut(Config) -> Result<T>,
) -> Result<Attached<T>> {
    let began = Instant::now();
    let (mut holder, mut held_since) = (None, began);
    loop {
        plan.check_directory()?;
        let config = plan.config()?;
        let vfs = Arc::clone(&config.vfs);
        if began.elapsed() >= deference {
            match open(config) {
                Err(Error::InUse { .. }) if plan.simulated.is_none() => {}
                opened => return opened.map(Attached::Here),
            }
        }
        let last = std::mem::replace(&mut holder, vfs.lock_holder(Directory::LOCK));
        let (knocked, limit) = match holder {
            None => (Knocked::NotYet(None), WAIT_FOR_STRANGER + deference),
            Some(it) if it.takes_guests => (knock(plan, it.process)?, plan.tuning.patience),
            Some(_) => (Knocked::NotYet(None), WAIT_FOR_LONER + deference),
        };
        match knocked {
            Knocked::Joined(guest) => return Ok(Attached::There(Arc::new(guest))),
            Knocked::NotYet(error) if holder == last && held_since.elapsed() >= limit => {
                return Err(error.unwrap_or_else(|| in_use(plan, holder.map(|it| it.process))));
            }
            Knocked::NotYet(_) if holder == last => {}
            Knocked::NotYet(_) | Knocked::Later => held_since = Instant::now(),
        }
        may_go_on()?;
        std::thread::sleep((began.elapsed() / 16).clamp(PAUSES.0, PAUSES.1));
    }
}

fn in_use(plan: &Plan, process: Option<u32>) -> Error {
    Error::InUse { dir: plan.dir.to_path_buf(), process }
}

fn knock(plan: &Plan, process: u32) -> Result<Knocked> {
    let (options, is_program, patience) = (&plan.options, plan.is_program(), plan.tuning.patience);
    let purpose = match plan.may_be_guest() {
        true => Purpose::Join(Wishes {
            is_program,
            read_only: options.read_only,
            as_of: options.as_of,
            erase_within: is_program.then_some(options.erase_within),
        }),
        false if is_program => Purpose::Claim,
        false => return Err(in_use(plan, Some(process))),
    };
    let greeted = match greet(&plan.dir, purpose, patience) {
        Ok(greeted) => greeted,
        Err(error) if is_absence(&error) => return Ok(Knocked::NotYet(None)),
        Err(error) if is_timeout(&error) && plan.may_be_guest() => {
            return Err(Error::Unresponsive { process });
        }
        Err(error) if plan.may_be_guest() => return Err(cannot_connect(&plan.dir, error)),
        Err(_) => return Err(in_use(plan, Some(process))),
    };
    match greeted.answer? {
        Answer::Welcome(id) => Guest::new(&plan.dir, patience, greeted.stream, greeted.owner, id)
            .map(Knocked::Joined)
            .map_err(|error| cannot_connect(&plan.dir, error)),
        Answer::Later => Ok(Knocked::Later),
        Answer::Full => Ok(Knocked::NotYet(Some(no_room(greeted.owner)))),
        Answer::Never => Err(in_use(plan, Some(greeted.owner))),
    }
}

/// Makes one call that only reads. `here` does its work on the files of a store that nobody writes to.
/// If a writer comes meanwhile, or the owner leaves, it starts again.
pub(crate) fn here_or_there<'a, C: Call<'a>>(
    plan: &Plan,
    call: &C,
    caller: &mut dyn Caller,
    here: impl Fn(Config, &mut dyn Caller) -> Result<C::Reply>,
) -> Result<C::Reply> {
    debug_assert!(plan.options.read_only, "a writer must not let the store be taken from it");
    // The owner's work may need the writer lock.
    refuse_inside_transaction_on(|| plan.dir.to_path_buf())?;
    let terms = Terms { collection: None, durability: plan.options.durability };
    let mut attempts = Attempts::new(&plan.dir);
    loop {
        let unless_disturbed = |config: Config| {
            let vfs = Arc::clone(&config.vfs);
            let outcome = here(config, caller);
            if vfs.has_writer_come() {
                caller.start_over().map(|()| None)
            } else {
                outcome.map(Some)
            }
        };
        let reply = match attach(plan, Approach::AT_ONCE, unless_disturbed)? {
            Attached::Here(reply) => reply,
            Attached::There(guest) => {
                let mut errand = Errand { terms, transaction: None, kept: None, caller };
                call_as_guest(&guest, call, &mut errand)?
            }
        };
        match reply {
            Some(reply) => return Ok(reply),
            None => attempts.again()?,
        }
    }
}
