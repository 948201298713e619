//! The beginning and the end of transactions. The calls in between are the ordinary ones.

use super::message::message;
use super::{Call, Effect, Site, State, state_as};
use crate::open_store::{OpenStore, Operation};
use crate::operations::{self, LockedBatch, Within};
use crate::storage::OpenTransaction;
use crate::{Durability, Error, Result};
use parking_lot::Mutex;

/// Runs `body` under the writer lock as one commit, which is as durable as `body` says in the end.
pub(crate) fn under_lock<T, E: From<Error>>(
    store: &OpenStore,
    body: impl FnOnce(&dyn LockedBatch) -> Result<(T, Durability), E>,
) -> Result<T, E> {
    let _timing = store.traffic().count(Operation::Transaction);
    let (value, durability) = operations::transact(store.engine(), |locked| {
        body(locked).inspect(|(_, durability)| locked.batch().durability = *durability)
    })?;
    store.make_durable(durability)?;
    Ok(value)
}

/// The way into the open transaction that `state` holds.
pub(crate) fn within(state: &mut State) -> Result<Within<'_>> {
    let open = state_as::<Mutex<OpenTransaction>>(state).map_err(|_| Error::transaction_lost())?;
    Ok(Within::Open(open))
}

#[derive(Clone, Copy)]
pub(crate) struct Begin {}

message!(Begin {});

impl Call<'_> for Begin {
    const NAME: &'static str = "begin";
    type Reply = ();

    fn run(self, site: Site<'_>) -> Result<()> {
        *site.state = Some(Box::new(Mutex::new(site.store.engine().begin_transaction()?)));
        Ok(())
    }
}

/// Fails if the transaction that it is made in has met a conflict.
#[derive(Clone, Copy)]
pub(crate) struct Confirm {}

message!(Confirm {});

impl Call<'_> for Confirm {
    const NAME: &'static str = "confirm";
    type Reply = ();

    fn run(self, site: Site<'_>) -> Result<()> {
        site.access.confirm()
    }
}

/// Is made on an open transaction's state, and not in that transaction.
#[derive(Clone, Copy)]
pub(crate) struct Commit {
    /// If no call in it could write, there is nothing that might be stored twice.
    pub may_write: bool,
}

message!(Commit { may_write });

impl Call<'_> for Commit {
    const NAME: &'static str = "commit";
    type Reply = ();

    fn nature(&self) -> (Effect, Option<Operation>) {
        let effect = if self.may_write { Effect::Writes } else { Effect::Reads };
        (effect, Some(Operation::Transaction))
    }

    fn run(self, site: Site<'_>) -> Result<()> {
        let mut state = site.state.take();
        let open = state_as::<Mutex<OpenTransaction>>(&mut state)?.get_mut();
        if !open.has_writes() {
            return open.confirm();
        }
        open.catch_up()?;
        site.access.write(|batch| open.commit_into(batch))
    }
}
