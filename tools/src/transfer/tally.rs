//! What a load has stored in one collection, and what will become of it.

use super::duplicates::Duplicates;
use super::{Name, Place};
use crate::render::report::{count, counted, table};
use crate::report::{evidence, in_shell};
use bson::{DateTime, Document, doc};
use ebbdb::Expiry;
use ebbdb::offline::{NoDeadline, NoDeadlineCause};
use std::collections::BTreeMap;

pub(crate) struct Tally {
    pub name: Name,
    /// Those that had expired included.
    pub stored: u64,
    pub expired: u64,
    /// For a capped collection, how many documents have made way, old ones included.
    pub evicted: Option<u64>,
    /// They are not among those stored.
    pub duplicates: Duplicates,
    without_index: u64,
    causes: BTreeMap<(NoDeadlineCause, String), Group>,
}

/// The documents that never expire for one reason.
struct Group {
    count: u64,
    first: Place,
    reason: Box<NoDeadline>,
}

impl Tally {
    pub fn new(name: Name) -> Self {
        Self {
            name,
            stored: 0,
            expired: 0,
            evicted: None,
            duplicates: Duplicates::default(),
            without_index: 0,
            causes: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, place: Place, expiry: Expiry, now: DateTime) {
        self.stored += 1;
        match expiry {
            Expiry::At(deadline) => self.expired += u64::from(deadline <= now),
            Expiry::NoTtlIndex => self.without_index += 1,
            Expiry::Never(reason) => {
                let group = self.causes.entry((reason.cause, reason.field.clone()));
                group.or_insert(Group { count: 0, first: place, reason }).count += 1;
            }
        }
    }

    pub fn warning(&self) -> Option<String> {
        self.duplicates.in_words(&self.name)
    }

    pub fn never_expiring(&self) -> u64 {
        self.without_index + self.causes.values().map(|group| group.count).sum::<u64>()
    }

    pub fn lines(&self) -> Vec<String> {
        let Self { name, stored, expired, .. } = self;
        let mut lines = vec![format!(
            "{name}: {} stored; {} had already expired, and {} will never expire",
            counted(*stored, "document"),
            count(*expired),
            count(self.never_expiring())
        )];
        let causes = self.causes.values().map(|Group { count: n, first, reason }| {
            let value = evidence(reason).map(|value| format!(": {value}")).unwrap_or_default();
            [count(*n), format!("{reason} (first at {first}{value})")]
        });
        let no_index = [count(self.without_index), "the collection has no TTL index".into()];
        let rows = causes.chain((self.without_index > 0).then_some(no_index));
        lines.extend(table([">", ""], rows).into_iter().map(|row| format!("  {row}")));
        lines.extend(self.evicted.filter(|&evicted| evicted > 0).map(|evicted| {
            format!(
                "  The collection is capped, and has evicted its {} to make room",
                counted(evicted, "oldest document")
            )
        }));
        lines
    }

    /// What someone who has just imported a file can do about those that never expire.
    pub fn advice(&self) -> Vec<String> {
        let option = |(cause, field): &(NoDeadlineCause, String)| match cause {
            NoDeadlineCause::IsoString | NoDeadlineCause::DateLikeString => {
                Some(format!("--date {field}"))
            }
            NoDeadlineCause::EpochSeconds => Some(format!("--date {field}:s")),
            NoDeadlineCause::EpochMillis => Some(format!("--date {field}:ms")),
            _ => None,
        };
        // One with a unit takes strings too.
        let dates = self.causes.keys().filter_map(option).max_by_key(String::len).map(|option| {
            format!("An import with {option} makes dates of them. `ebb inspect DIR ttl` shows how to mend those that are stored.")
        });
        let index = (self.without_index > 0 && self.evicted.is_none()).then(|| {
            format!(
                "A TTL index at once expires all in the collection that is older. For one, run this in `ebb shell`: {}.createIndex({{ FIELD: 1 }}, {{ expireAfterSeconds: SECONDS }})",
                in_shell(&self.name.to_string())
            )
        });
        dates.into_iter().chain(index).collect()
    }

    pub fn to_document(&self) -> crate::Result<Document> {
        let mut causes = Vec::new();
        for Group { count, first, reason } in self.causes.values() {
            let mut cause = doc! { "count": count.cast_signed(), "first": first.to_string() };
            cause.extend(bson::serialize_to_document(reason)?);
            causes.push(cause);
        }
        if self.without_index > 0 {
            causes.push(doc! { "count": self.without_index.cast_signed(), "cause": "noTtlIndex" });
        }
        Ok(doc! {
            "namespace": self.name.to_string(),
            "stored": self.stored.cast_signed(),
            "alreadyExpired": self.expired.cast_signed(),
            "neverExpiring": self.never_expiring().cast_signed(),
            "evicted": self.evicted.unwrap_or(0).cast_signed(),
            "duplicates": self.duplicates.count.cast_signed(),
            "firstDuplicates": self.duplicates.first_to_documents(),
            "causes": causes,
        })
    }
}
