//! A closure transaction. A guest's holds the owner's writer lock through one connection.

use super::channel::Request;
use super::errand::{Errand, call_as_owner, send};
use super::guest::{Connection, Guest, Loss};
use super::seat::{Role, Seat};
use crate::calls::{Call, Silent, transactions};
use crate::open_store::OpenStore;
use crate::operations::{LockedBatch, Transacting, Within};
use crate::{Code, Durability, Error, Result};
use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The way into a transaction that holds the writer lock.
#[derive(Clone, Copy)]
pub(crate) struct Locked<'a>(Holder<'a>);

#[derive(Clone, Copy)]
enum Holder<'a> {
    Owner(&'a OpenStore, &'a dyn LockedBatch),
    Guest(&'a Borrowed),
}

/// The writer lock, as a guest has it.
struct Borrowed {
    guest: Arc<Guest>,
    /// Once the connection is lost, why.
    connection: RefCell<Result<Connection>>,
    asked: Instant,
    limit: Duration,
    origin: forkguard::Guard,
}

impl Locked<'_> {
    pub fn call<'a, C: Call<'a>>(self, call: C, mut errand: Errand) -> Result<C::Reply> {
        match self.0 {
            Holder::Owner(store, batch) => {
                call_as_owner(store, call, Some(Within::Locked(batch)), &mut errand)
            }
            Holder::Guest(borrowed) => {
                let connection = &mut *borrowed.connection.borrow_mut();
                let usable = connection.as_mut().map_err(|lost| lost.clone())?;
                match send(&borrowed.guest, usable, &call, &mut errand) {
                    Ok((outcome, _)) => outcome,
                    Err(loss) => {
                        let lost = borrowed.explain(loss);
                        *connection = Err(lost.clone());
                        Err(lost)
                    }
                }
            }
        }
    }
}

impl Borrowed {
    /// For a transaction of which nothing is stored.
    fn explain(&self, loss: Loss) -> Error {
        let (process, limit) = (self.guest.owner, self.limit);
        match loss {
            _ if self.origin.clone().detected_fork() => Error::Forked,
            Loss::Own(error) => error,
            Loss::Silence { .. } => Error::Unresponsive { process },
            Loss::NotBegun | Loss::Cut if self.asked.elapsed() < limit => Error::transaction_lost(),
            Loss::NotBegun | Loss::Cut => {
                let message = format!(
                    "process {process} owns the store, and lets another hold its writer lock for \
                     {limit:?}, so nothing was stored: do less in the transaction, or use \
                     `begin_transaction`"
                );
                Error::refused(Code::TRANSACTION_EXCEEDED_LIFETIME_LIMIT_SECONDS, message)
            }
        }
    }

    /// Commits if a durability is given, and otherwise undoes all.
    fn unlock(&self, durability: Option<Durability>) -> Result<()> {
        let mut connection = self.connection.replace(Err(Error::Closed))?;
        match self.guest.exchange(&mut connection, &Request::Unlock(durability), &(), &mut Silent) {
            Ok((outcome, _)) => {
                self.guest.give_back(connection);
                outcome
            }
            Err(Loss::Cut | Loss::Silence { is_sent: true }) => {
                Err(Error::Unconfirmed { process: self.guest.owner })
            }
            Err(loss) => Err(self.explain(loss)),
        }
    }
}

impl Seat {
    /// Runs `body` under the writer lock as one commit, which is as durable as `body` says in the end.
    pub fn transact<T, E: From<Error>>(
        self: &Arc<Self>,
        body: impl FnOnce(Locked<'_>) -> Result<(T, Durability), E>,
    ) -> Result<T, E> {
        let borrowed = loop {
            let role = self.role()?;
            match &*role {
                Role::Owner(owned) => {
                    let store = &*owned.store;
                    let body = |batch: &dyn LockedBatch| body(Locked(Holder::Owner(store, batch)));
                    return transactions::under_lock(store, body);
                }
                Role::Guest(guest) => match self.lock_as_guest(guest)? {
                    Some(borrowed) => break borrowed,
                    None => self.give_up(&role),
                },
            }
        };
        let _inside = Transacting::enter(self.plan.dir.to_path_buf());
        match body(Locked(Holder::Guest(&borrowed))) {
            Ok((value, durability)) => Ok(borrowed.unlock(Some(durability)).map(|()| value)?),
            Err(error) => {
                // If the owner cannot be told, the end of the connection undoes it.
                _ = borrowed.unlock(None);
                Err(error)
            }
        }
    }

    /// `None` if the owner has gone.
    fn lock_as_guest(&self, guest: &Arc<Guest>) -> Result<Option<Borrowed>> {
        self.refuse_inside_transaction()?;
        let asked = Instant::now();
        let locked =
            guest.through_any(|line| guest.exchange(line, &Request::Lock, &(), &mut Silent));
        match locked {
            Ok(((outcome, _), connection)) => Ok(Some(Borrowed {
                guest: Arc::clone(guest),
                connection: Ok(outcome.map(|()| connection)?).into(),
                asked,
                limit: self.plan.tuning.patience,
                origin: forkguard::new(),
            })),
            Err(Loss::NotBegun | Loss::Cut) => Ok(None),
            Err(Loss::Silence { .. }) => Err(Error::Unresponsive { process: guest.owner }),
            Err(Loss::Own(error)) => Err(error),
        }
    }
}
