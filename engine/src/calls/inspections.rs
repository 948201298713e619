//! What `offline` asks of a store that is in use. Its owner looks, and writers go on meanwhile.

use super::message::message;
use super::{Call, Site};
use crate::Result;
use crate::offline::{
    Contents, Expiries, Explanations, Inspection, Log, Segments, Verification, look_at_open,
};
use crate::stats::ClockDoubt;
use crate::storage::{self, Namespace, inspect};
use bson::DateTime;
use ebbdb_index::OwnedValue;

#[derive(Clone, Copy)]
pub(crate) struct Verify {}

message!(Verify {});

impl Call<'_> for Verify {
    const NAME: &'static str = "verify";
    type Reply = Verification;

    fn run(self, Site { store, caller, .. }: Site<'_>) -> Result<Verification> {
        storage::verify_open(store.engine(), &mut |progress| caller.progress(progress))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct InspectClock {}

message!(InspectClock {});

impl Call<'_> for InspectClock {
    const NAME: &'static str = "inspectClock";
    type Reply = Option<ClockDoubt>;

    fn run(self, site: Site<'_>) -> Result<Self::Reply> {
        Ok(inspect::clock_doubt(site.store.engine()))
    }
}

/// A call that looks at the store as of some time.
pub(crate) trait Timed {
    fn now(&self) -> DateTime;
}

/// Declares calls that look at the store as of `now`. `offline::inspect` says what each one finds.
macro_rules! looks {
    ($($call:ident $name:literal { $($field:ident: $kind:ty),* } -> $found:ty;)*) => {$(
        #[derive(Clone)]
        pub(crate) struct $call {
            pub now: DateTime,
            $(pub $field: $kind,)*
        }

        message!($call { now, $($field),* });

        impl Timed for $call {
            fn now(&self) -> DateTime {
                self.now
            }
        }

        impl Call<'_> for $call {
            const NAME: &'static str = $name;
            type Reply = Inspection<$found>;

            fn run(self, site: Site<'_>) -> Result<Self::Reply> {
                look_at_open(site.store.engine(), self.now, &self, site.caller)
            }
        }
    )*};
}

looks! {
    InspectContents "inspect" {} -> Contents;
    InspectTtl "inspectTtl" {} -> Expiries;
    InspectSegments "inspectSegments" {} -> Segments;
    InspectLog "inspectLog" {} -> Log;
    Why "why" { namespace: Namespace, ids: Vec<OwnedValue> } -> Explanations;
}
