//! Where a collection's calls run.

use super::{OpenTransaction, Transaction};
use crate::calls::{Call, Effect, Silent, Terms};
use crate::sharing::{Errand, Kept};
use crate::storage::Namespace;
use crate::{Durability, Result, Store};

/// Where a [`Collection`](crate::Collection)'s calls run: on a [`Store`], in a [`Transaction`] or in an
/// [`OpenTransaction`].
///
/// A function that takes `&Collection<T, impl Scope>` works in each.
pub trait Scope: Clone + sealed::Sealed {}

impl Scope for Store {}
impl Scope for Transaction<'_> {}
impl Scope for &OpenTransaction {}

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Alone(&'a Store),
    Locked(Transaction<'a>),
    Open(&'a OpenTransaction),
}

pub(super) mod sealed {
    use super::{OpenTransaction, Route, Store, Transaction};

    pub struct Way<'a>(pub(in crate::api) Route<'a>);

    pub trait Sealed {
        fn route(&self) -> Way<'_>;
    }

    impl Sealed for Store {
        #[inline]
        fn route(&self) -> Way<'_> {
            Way(Route::Alone(self))
        }
    }

    impl Sealed for Transaction<'_> {
        fn route(&self) -> Way<'_> {
            Way(Route::Locked(*self))
        }
    }

    impl Sealed for &OpenTransaction {
        fn route(&self) -> Way<'_> {
            Way(Route::Open(self))
        }
    }
}

/// What the calls in a transaction ask of its commit.
#[derive(Clone, Copy)]
pub(super) struct Demands {
    pub may_write: bool,
    /// The store's own, unless a write has asked for a sync.
    pub durability: Durability,
}

impl Demands {
    pub fn of(store: &Store) -> Self {
        Self { may_write: false, durability: store.durability() }
    }

    fn with(self, effect: Effect, asked: Durability) -> Self {
        match (effect, asked) {
            (Effect::Reads, _) => self,
            (_, Durability::Sync) => Self { may_write: true, durability: asked },
            (_, Durability::Buffered) => Self { may_write: true, ..self },
        }
    }
}

impl<'s> Route<'s> {
    #[inline]
    pub fn store(self) -> &'s Store {
        match self {
            Self::Alone(store) => store,
            Self::Locked(transaction) => transaction.store,
            Self::Open(transaction) => &transaction.store,
        }
    }

    #[inline]
    pub fn call<'a, C: Call<'a>>(
        self,
        call: C,
        collection: Option<&Namespace>,
        durability: Option<Durability>,
        kept: Option<&mut Kept>,
    ) -> Result<C::Reply> {
        let durability = durability.unwrap_or(self.store().durability());
        let (terms, caller) = (Terms { collection, durability }, &mut Silent);
        let errand = Errand { terms, transaction: None, kept, caller };
        match self {
            Self::Alone(store) => store.seat().call(call, errand),
            Self::Locked(Transaction { locked, demands, .. }) => {
                demands.set(demands.get().with(call.nature().0, durability));
                locked.call(call, errand)
            }
            Self::Open(OpenTransaction { store, open }) => {
                let (kept, demands) = &mut *open.lock();
                *demands = demands.with(call.nature().0, durability);
                store.seat().call(call, Errand { transaction: Some(kept), ..errand })
            }
        }
    }

    /// Makes a call that names no collection, and keeps nothing.
    pub fn call_plainly<'a, C: Call<'a>>(self, call: C) -> Result<C::Reply> {
        self.call(call, None, None, None)
    }
}
