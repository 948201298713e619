//! Making one call in a given role.

use super::channel::{Heading, Request};
use super::guest::{Answered, Connection, Guest, Loss};
use super::kept::Kept;
use crate::calls::{self, Call, Caller, Effect, Terms, transactions};
use crate::open_store::OpenStore;
use crate::operations::Within;
use crate::{Error, Result};
use std::sync::Arc;

/// All about a call but its arguments.
pub(crate) struct Errand<'a> {
    pub terms: Terms<'a>,
    /// The open transaction that it is made in.
    pub transaction: Option<&'a mut Kept>,
    /// The state that it works on.
    pub kept: Option<&'a mut Kept>,
    pub caller: &'a mut dyn Caller,
}

#[inline]
pub(super) fn call_as_owner<'a, C: Call<'a>>(
    store: &OpenStore,
    call: C,
    locked: Option<Within>,
    Errand { terms, transaction, kept, caller }: &mut Errand,
) -> Result<C::Reply> {
    let within = match transaction {
        Some(open) => Some(transactions::within(open.here(store))?),
        None => locked,
    };
    let mut no_state = None;
    let state = kept.as_mut().map_or(&mut no_state, |kept| kept.here(store));
    calls::run(call, store, *terms, within, state, *caller)
}

/// `None` if the owner has gone, and the call is to be made again.
pub(super) fn call_as_guest<'a, C: Call<'a>>(
    guest: &Arc<Guest>,
    call: &C,
    errand: &mut Errand,
) -> Result<Option<C::Reply>> {
    let loss = match guest.through_any(|connection| send(guest, connection, call, errand)) {
        Ok(((outcome, _), connection)) => {
            guest.give_back(connection);
            return outcome.map(Some);
        }
        Err(loss) => loss,
    };
    // Within an open transaction a write stores nothing.
    let effect = if errand.transaction.is_some() { Effect::Reads } else { call.nature().0 };
    let process = guest.owner;
    if !matches!(loss, Loss::Own(_)) {
        // The owner may yet work on them, so they can no longer be trusted.
        errand.transaction.iter_mut().chain(&mut errand.kept).for_each(|it| **it = Kept::default());
    }
    match loss {
        Loss::Cut if effect == Effect::Writes => Err(Error::Unconfirmed { process }),
        Loss::Silence { is_sent: true } if effect != Effect::Reads => {
            Err(Error::Unconfirmed { process })
        }
        Loss::NotBegun | Loss::Cut => errand.caller.start_over().map(|()| None),
        Loss::Silence { .. } => Err(Error::Unresponsive { process }),
        Loss::Own(error) => Err(error),
    }
}

pub(super) fn send<'a, C: Call<'a>>(
    guest: &Arc<Guest>,
    connection: &mut Connection,
    call: &C,
    Errand { terms, transaction, kept, caller }: &mut Errand,
) -> Answered<C::Reply> {
    let request = Request::Call(Heading {
        name: C::NAME,
        collection: terms.collection.cloned(),
        durability: terms.durability,
        transaction: transaction.as_mut().map(|open| open.there(guest)),
        state: kept.as_mut().map(|kept| kept.there(guest)),
    });
    guest.exchange(connection, &request, call, *caller).inspect(|(_, is_kept)| {
        kept.iter_mut().filter(|_| !is_kept).for_each(|kept| kept.note_end());
    })
}
