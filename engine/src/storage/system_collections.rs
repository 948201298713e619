//! The collections that a store keeps for itself. Users cannot make any with such names.

use super::catalog::{CollectionDef, Namespace};

pub const LOCAL_DATABASE: &str = "local";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SystemCollection {
    /// How far a member of a replica set has come, written by each member as it applies.
    Notes,
    /// Which writes were made, so that a retry makes none twice. They expire.
    Receipts,
    /// Where the history of each watch ends.
    Watches,
    /// The events in those histories. They expire.
    Changes,
    /// It has no documents. Its options are those of the store.
    Settings,
}

impl SystemCollection {
    fn name(self) -> &'static str {
        match self {
            Self::Notes => "system.notes",
            Self::Receipts => "system.receipts",
            Self::Watches => "system.watches",
            Self::Changes => "system.changes",
            Self::Settings => "system.settings",
        }
    }

    pub(super) fn namespace(self) -> Namespace {
        Namespace::new(LOCAL_DATABASE, self.name())
    }

    /// Which of them `def` is, if any.
    #[inline]
    pub fn of(def: &CollectionDef) -> Option<Self> {
        Self::named(&def.namespace)
    }

    #[inline]
    pub fn named(namespace: &Namespace) -> Option<Self> {
        let all = [Self::Notes, Self::Receipts, Self::Watches, Self::Changes, Self::Settings];
        let mut candidates = all.into_iter().filter(|_| namespace.database() == LOCAL_DATABASE);
        candidates.find(|system| system.name() == namespace.collection())
    }

    /// Whether `def` is one of them, or the draft of an `$out`. No listing shows these.
    #[inline]
    pub fn is(def: &CollectionDef) -> bool {
        def.namespace.database() == LOCAL_DATABASE
            && def.namespace.collection().starts_with("system.")
    }

    /// Whether a copy of the store has `def`. Without most of these, it belongs to no set.
    pub(super) fn is_copied(def: &CollectionDef) -> bool {
        !Self::is(def) || Self::of(def) == Some(Self::Settings)
    }

    /// Whether its documents may quote users' documents, and so have a deadline in the field `until`.
    pub(super) fn quotes(self) -> bool {
        matches!(self, Self::Receipts | Self::Changes)
    }
}
