//! One collection.

use super::{Field, Fields, Index, Stage, Version};

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Tells it from another collection that has had its name.
    pub serial: u64,
    pub cap: Option<Cap>,
    pub indexes: Vec<Index>,
    /// In the order of insertion. One that is due stays until its expiry must be in the log.
    pub documents: Vec<Version>,
    /// The versions whose deadline was extended. Files may hold one until it is due or its document ends.
    pub lingering: Vec<Version>,
    /// Whether it has `expireInto`.
    pub delivers: bool,
    /// What must have been delivered, until the state takes it over.
    pub(super) sent: Vec<Delivery>,
}

/// A version that has expired into the queue.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub version: Version,
    pub deadline: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    pub bytes: i32,
    pub documents: i32,
}

/// A live document has the `_id` or a unique key already.
#[derive(Debug, PartialEq, Eq)]
pub struct Duplicate;

impl Table {
    pub fn index(&self, field: Field) -> Option<&Index> {
        self.indexes.iter().find(|index| index.field == field)
    }

    pub fn deadline(&self, document: &Fields) -> Option<i64> {
        self.indexes.iter().filter_map(|index| index.deadline(document)).min()
    }

    pub fn is_due(&self, document: &Fields, now: i64) -> bool {
        self.deadline(document).is_some_and(|deadline| now >= deadline)
    }

    pub fn live(&self, now: i64) -> impl Iterator<Item = &Version> {
        self.documents.iter().filter(move |document| !self.is_due(document, now))
    }

    pub fn get(&self, id: i32, now: i64) -> Option<&Version> {
        self.documents.iter().find(|document| document.id == id && !self.is_due(document, now))
    }

    pub fn has_duplicates(&self, index: &Index, now: i64) -> bool {
        index.unique && self.live(now).any(|a| self.live(now).any(|b| index.collide(a, b)))
    }

    /// The deliveries that are due, and that may or may not have been made.
    pub fn pending(&self, now: i64) -> impl Iterator<Item = Delivery> {
        self.documents.iter().filter_map(move |version| self.delivery(version, now))
    }

    pub fn delivery(&self, version: &Version, now: i64) -> Option<Delivery> {
        let deadline = self.deadline(version).filter(|&at| self.delivers && now >= at)?;
        Some(Delivery { version: version.clone(), deadline })
    }

    /// Makes the expiry of all that is due final.
    pub fn expire(&mut self, now: i64) {
        self.sent.extend(self.pending(now).collect::<Vec<_>>());
        self.documents = self.live(now).cloned().collect();
        self.lingering =
            self.lingering.iter().filter(|old| !self.is_due(old, now)).cloned().collect();
    }

    /// Adds, changes or drops an index. What has expired stays so.
    pub fn set_index(&mut self, field: Field, index: Option<Index>, now: i64) {
        let is_abandoned = index.is_none() && self.index(field).is_some_and(|old| !old.is_ready());
        if !(is_abandoned && self.delivers) {
            self.expire(now);
        }
        let old = self.indexes.extract_if(.., |index| index.field == field).next();
        if old.and_then(|old| old.lifetime_in_force())
            != index.and_then(|new| new.lifetime_in_force())
        {
            self.lingering.clear();
        }
        self.indexes.extend(index);
    }

    pub fn insert(&mut self, new: &Version, now: i64) -> Result<(), Duplicate> {
        if self.get(new.id, now).is_some() { Err(Duplicate) } else { self.put(new, now) }
    }

    /// Replaces the document with this `_id`, or inserts one.
    pub fn put(&mut self, new: &Version, now: i64) -> Result<(), Duplicate> {
        let checks = |index: &&Index| matches!(index.stage, Stage::Checking | Stage::Ready);
        let rivals = self.documents.iter().filter(|other| {
            self.indexes.iter().filter(checks).any(|index| index.collide(new, other))
        });
        // The write relies on the expiry of its rivals, so that is as durable as the write.
        for rival in rivals.cloned().collect::<Vec<_>>() {
            if !self.is_due(&rival, now) {
                return Err(Duplicate);
            }
            self.sent.extend(self.delivery(&rival, now));
            self.remove(rival.id);
        }
        let old = self.documents.iter().find(|old| old.id == new.id);
        self.sent.extend(old.and_then(|old| self.delivery(old, now)));
        match self.documents.iter_mut().find(|old| old.id == new.id) {
            Some(old) => {
                let old = std::mem::replace(old, new.clone());
                let [before, after] = [&old, new].map(|it| self.deadline(it).unwrap_or(i64::MAX));
                if after < before || before <= now {
                    self.lingering.retain(|earlier| earlier.id != new.id);
                } else if after > before {
                    self.lingering.push(old);
                }
            }
            None => {
                while !self.documents.is_empty() && !self.has_room_for(new) {
                    self.remove(self.documents[0].id);
                }
                self.documents.push(new.clone());
            }
        }
        Ok(())
    }

    /// Makes the expiry of the document with this `_id` final, if it is due at `now` and was not
    /// at `live_at`.
    pub fn end_if_hidden(&mut self, id: i32, live_at: i64, now: i64) {
        if let Some(hidden) = self.get(id, live_at).filter(|found| self.is_due(found, now)) {
            self.sent.extend(self.delivery(hidden, now));
            self.remove(id);
        }
    }

    pub fn remove(&mut self, id: i32) {
        self.documents.retain(|document| document.id != id);
        self.lingering.retain(|earlier| earlier.id != id);
    }

    pub fn has_room_for(&self, new: &Version) -> bool {
        self.cap.is_none_or(|cap| {
            let sizes = self.documents.iter().chain([new]).map(|d| d.raw().as_bytes().len());
            self.documents.len() < cap.documents as usize
                && sizes.sum::<usize>() <= cap.bytes as usize
        })
    }
}
