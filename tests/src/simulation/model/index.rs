//! An index, and what it means for one document.

use super::Fields;
use bson::doc;
use std::time::Duration;

/// A partial index covers the documents from this group on.
const FIRST_PARTIAL_GROUP: i32 = 2;

/// What an index is on. A collection has at most one index on each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Seen,
    Until,
    Owner,
    Tags,
    /// With the group, as a compound key. It puts markers into index keys.
    Marker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Building,
    /// A crash or a fault left it either building or checking, and nothing has shown which.
    Interrupted,
    /// If it is unique, it refuses new duplicates already.
    Checking,
    Ready,
}

#[derive(Clone, Copy, Debug)]
pub struct Index {
    pub field: Field,
    pub ttl_secs: Option<i32>,
    pub unique: bool,
    pub partial: bool,
    pub background: bool,
    pub stage: Stage,
}

impl Field {
    pub const ALL: [Self; 5] = [Self::Seen, Self::Until, Self::Owner, Self::Tags, Self::Marker];

    /// The name of the field, and of its index.
    pub fn name(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Until => "until",
            Self::Owner => "owner",
            Self::Tags => "tags",
            Self::Marker => "marker",
        }
    }

    pub fn holds_dates(self) -> bool {
        matches!(self, Self::Seen | Self::Until)
    }
}

impl Index {
    pub fn is_ready(&self) -> bool {
        self.stage == Stage::Ready
    }

    pub fn covers(&self, document: &Fields) -> bool {
        !self.partial || document.group >= FIRST_PARTIAL_GROUP
    }

    pub fn lifetime_in_force(&self) -> Option<i32> {
        self.ttl_secs.filter(|_| self.is_ready() || (self.background && !self.unique))
    }

    pub fn deadline(&self, document: &Fields) -> Option<i64> {
        let ttl_secs = self.lifetime_in_force().filter(|_| self.covers(document))?;
        let date = match self.field {
            Field::Seen => document.seen.into_iter().flatten().min(),
            _ => document.until,
        };
        Some(date? + i64::from(ttl_secs) * 1_000)
    }

    /// Whether this index forbids the two to be live together.
    pub fn collide(&self, a: &Fields, b: &Fields) -> bool {
        let share_key = || match self.field {
            Field::Owner => a.owner == b.owner,
            _ => a.tags.iter().any(|tag| b.tags.contains(tag)),
        };
        self.unique && a.id != b.id && self.covers(a) && self.covers(b) && share_key()
    }

    pub fn request(&self) -> ebbdb::Index {
        let key = match self.field {
            Field::Marker => doc! { "group": 1, "marker": 1 },
            Field::Until => doc! { "until": -1 },
            field => doc! { field.name(): 1 },
        };
        let mut index = ebbdb::Index::new(key).name(self.field.name());
        if let Some(secs) = self.ttl_secs {
            index = index.expire_after(Duration::from_secs(secs as u64));
        }
        if self.partial {
            index = index.partial_filter(doc! { "group": { "$gte": FIRST_PARTIAL_GROUP } });
        }
        index.unique(self.unique).background(self.background)
    }
}
