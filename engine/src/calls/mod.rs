//! What the typed API asks of a store, as plain values.
//!
//! Each method of the API makes a [`Call`], and hands it to `sharing`. In the store's owner that is a
//! plain function call. A guest sends the call through the socket, and the owner runs the same code.
//!
//! | File | Calls |
//! | --- | --- |
//! | `reads`, `writes` | on a collection's documents, with the options in `settings` |
//! | `cache` | the writes of a cache and of its locks |
//! | `cursors`, `feeds`, `transactions` | those that keep something from one call to the next |
//! | `catalog` | on indexes, collections and databases |
//! | `store` | commands, maintenance, `stats` and `backup` |
//! | `inspections` | what `offline` asks of a store that is in use |
//! | `message`, `failure`, `reports` | none: how arguments, errors and replies travel |
//!
//! To add a call, give it a struct with a `message!` and an `impl Call`, and list it in [`dispatch`]. If
//! the bytes of an existing one change, raise `PROTOCOL` in `sharing/greeting.rs`.

pub(crate) mod cache;
pub(crate) mod catalog;
pub(crate) mod cursors;
mod failure;
pub(crate) mod feeds;
pub(crate) mod inspections;
pub(crate) mod message;
pub(crate) mod reads;
mod reports;
pub(crate) mod settings;
pub(crate) mod store;
pub(crate) mod transactions;
pub(crate) mod writes;

use crate::open_store::{OpenStore, Operation};
use crate::operations::{Access, Target, Within};
use crate::reports::Progress;
use crate::storage::Namespace;
use crate::{Code, Durability, Error, Result};
use ebbdb_wal::Vfs;
use message::{Message, Reader};
use std::any::Any;
use std::sync::Arc;

pub(crate) trait Call<'a>: Message<'a> + Clone {
    /// It stands for the call in the socket.
    const NAME: &'static str;
    const EFFECT: Effect = Effect::Reads;
    /// What `stats` counts it as, if anything.
    const OPERATION: Option<Operation> = None;
    type Reply: for<'r> Message<'r>;

    /// The two constants, for a call in which they depend on the arguments.
    #[inline]
    fn nature(&self) -> (Effect, Option<Operation>) {
        (Self::EFFECT, Self::OPERATION)
    }

    fn run(self, site: Site<'_>) -> Result<Self::Reply>;
}

/// What a call does to the store. That decides whether it may be sent again if no reply came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    /// It changes the store, and to do so twice is the same as once.
    Maintains,
    Writes,
}

/// A cursor, a feed or an open transaction, between its calls. `None` before and after its life.
pub(crate) type State = Option<Box<dyn Any + Send>>;

/// What a call is made on, and how.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub collection: Option<&'a Namespace>,
    pub durability: Durability,
}

/// The caller, as far as a call needs it while it runs.
pub(crate) trait Caller {
    /// The call has been cut off, and is about to be made again.
    fn start_over(&mut self) -> Result<()> {
        Ok(())
    }

    fn progress(&mut self, _: Progress) {}

    /// Where a backup goes.
    fn target(&mut self) -> Option<Arc<dyn Vfs>> {
        None
    }
}

/// A caller that only waits for the reply.
pub(crate) struct Silent;

impl Caller for Silent {}

/// A caller that wants to hear of progress.
pub(crate) struct Listening<F>(pub F);

impl<F: FnMut(Progress)> Caller for Listening<F> {
    fn progress(&mut self, progress: Progress) {
        self.0(progress);
    }
}

/// Where a call runs.
pub(crate) struct Site<'a> {
    pub store: &'a OpenStore,
    pub access: Access<'a>,
    collection: Option<&'a Namespace>,
    pub state: &'a mut State,
    pub caller: &'a mut dyn Caller,
}

impl<'a> Site<'a> {
    #[inline]
    pub fn target(&self) -> Result<Target<'a>> {
        let namespace =
            self.collection.ok_or_else(|| message::garbled("it names no collection"))?;
        Ok(Target { access: self.access, namespace })
    }
}

/// The state that an earlier call has left, which must be a `T`.
#[inline]
pub(crate) fn state_as<T: 'static>(state: &mut State) -> Result<&mut T> {
    state.as_mut().and_then(|state| state.downcast_mut()).ok_or_else(Error::state_lost)
}

/// Runs `call` in the process that has `store` open.
#[inline]
pub(crate) fn run<'a, C: Call<'a>>(
    call: C,
    store: &OpenStore,
    Terms { collection, durability }: Terms<'_>,
    transaction: Option<Within<'_>>,
    state: &mut State,
    caller: &mut dyn Caller,
) -> Result<C::Reply> {
    let access = Access { transaction, durability, ..Access::direct(store.engine()) };
    let (effect, operation) = call.nature();
    let _timing = operation.map(|operation| store.traffic().count(operation));
    let outcome = call.run(Site { store, access, collection, state, caller });
    if effect != Effect::Reads && transaction.is_none() {
        store.make_durable(durability)?;
    }
    outcome
}

/// Is given a call that came through the socket, once its type is known.
pub(crate) trait Visitor {
    type Outcome;

    fn visit<'a, C: Call<'a>>(self, call: C) -> Self::Outcome;
}

/// Reads the call `name` from `from`, and gives it to `visitor`.
pub(crate) fn dispatch<R: Visitor>(
    name: &str,
    mut from: Reader<'_>,
    visitor: R,
) -> Result<R::Outcome> {
    macro_rules! one_of {
        ($($module:ident: $($call:ident)*;)*) => {
            match name {
                $($($module::$call::NAME => {
                    let call: $module::$call = from.take()?;
                    from.end().map(|()| visitor.visit(call))
                })*)*
                _ => {
                    let message = format!("the store's owner does not know the call {name:?}: upgrade it");
                    Err(Error::refused(Code::COMMAND_NOT_FOUND, message))
                }
            }
        };
    }
    one_of! {
        reads: Get FindOne Count Distinct Explain ExpiryOf;
        writes: Insert Modify;
        cache: Put Increment Acquire;
        cursors: Open Next;
        feeds: Follow Await;
        transactions: Begin Confirm Commit;
        catalog: CreateIndexes ListIndexes Preview Redefine ListNames;
        store: Command Maintain CheckHealth ReadStats BackUp;
        inspections: Verify InspectContents InspectTtl InspectSegments InspectLog Why InspectClock;
    }
}
