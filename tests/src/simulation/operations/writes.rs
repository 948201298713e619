//! Writing documents, alone and in transactions.

use crate::at;
use crate::simulation::model::{Duplicate, Fields, GROUPS, KEYS, Name, Stage, State, Version};
use crate::simulation::tally::Event;
use crate::simulation::world::{Outcome, World, collection};
use bson::{RawDocumentBuf, doc};
use ebbdb::{Collection, Error, Scope, UpdateOptions};

#[derive(Debug)]
pub(super) enum Write {
    Insert(Vec<Version>),
    Upsert(Version),
    /// Gives the document with this `_id` this marker and this `until`.
    Extend(Fields),
    ExtendGroup {
        group: i32,
        until: i64,
    },
    Delete(i32),
    DeleteGroup(i32),
}

impl Write {
    /// Gives the number of documents that were inserted or matched.
    pub fn send(&self, to: &Collection<RawDocumentBuf, impl Scope>) -> ebbdb::Result<usize> {
        let count = match self {
            Self::Insert(versions) => match &versions[..] {
                [only] => to.insert_one(only.raw()).map(|_| 1)?,
                _ => to.insert_many(versions.iter().map(Version::raw))?.inserted_ids.len() as u64,
            },
            Self::Upsert(new) => {
                let upsert = UpdateOptions::default().upsert(true);
                to.replace_one_with(doc! { "_id": new.id }, new.raw(), upsert)?.matched_count
            }
            Self::Extend(new) => {
                let set = doc! { "marker": new.marker_text(), "until": new.until.map(at) };
                to.update_one(doc! { "_id": new.id }, doc! { "$set": set })?.matched_count
            }
            Self::ExtendGroup { group, until } => {
                let update = doc! { "$set": { "until": at(*until) } };
                to.update_many(doc! { "group": group }, update)?.matched_count
            }
            Self::Delete(id) => to.delete_one(doc! { "_id": id })?.deleted_count,
            Self::DeleteGroup(group) => to.delete_many(doc! { "group": group })?.deleted_count,
        };
        Ok(count as usize)
    }

    /// The same, in the model. While the clock is in doubt, it ends for good the matches that are
    /// hidden before it, and those that it gives a past deadline nearer to the clock's time.
    pub fn apply(&self, state: &mut State, name: Name) -> Result<usize, Duplicate> {
        let (witnessed, now) = (state.final_through(), state.now);
        let end_if_hidden = |state: &mut State, ids: &[i32], live_at| {
            ids.iter().for_each(|&id| state.table(name).end_if_hidden(id, live_at, now));
        };
        let matches = |state: &State, time| {
            let live = state.tables.get(name).into_iter().flat_map(|table| table.live(time));
            live.filter(|old| self.selects(old)).map(|old| old.id).collect::<Vec<_>>()
        };
        let (with_hidden, live) = (matches(state, witnessed), matches(state, now));
        end_if_hidden(state, &with_hidden, witnessed);
        let count = self.apply_to_live(state, name)?;
        end_if_hidden(state, &live, witnessed + (now - witnessed) / 2);
        Ok(count)
    }

    fn apply_to_live(&self, state: &mut State, name: Name) -> Result<usize, Duplicate> {
        let now = state.now;
        let live = state.tables.get(name).into_iter().flat_map(|table| table.live(now));
        let matches: Vec<Fields> = live.filter(|old| self.selects(old)).map(|old| **old).collect();
        let mut put = |new| state.table(name).put(&Version::new(new), now);
        match *self {
            Self::Insert(ref versions) => {
                versions.iter().try_for_each(|new| state.table(name).insert(new, now))?;
                return Ok(versions.len());
            }
            Self::Upsert(ref new) => state.table(name).put(new, now)?,
            Self::Extend(Fields { marker, until, .. }) => {
                matches.iter().try_for_each(|&old| put(Fields { marker, until, ..old }))?;
            }
            Self::ExtendGroup { until, .. } => {
                matches.iter().try_for_each(|&old| put(Fields { until: Some(until), ..old }))?;
            }
            Self::Delete(_) | Self::DeleteGroup(_) => {
                matches.iter().for_each(|old| state.table(name).remove(old.id));
            }
        }
        Ok(matches.len())
    }

    pub fn deletes(&self) -> bool {
        matches!(self, Self::Delete(_) | Self::DeleteGroup(_))
    }

    fn selects(&self, document: &Fields) -> bool {
        match self {
            Self::Insert(_) => false,
            Self::Upsert(new) => document.id == new.id,
            Self::Extend(Fields { id, .. }) | Self::Delete(id) => document.id == *id,
            Self::ExtendGroup { group, .. } | Self::DeleteGroup(group) => document.group == *group,
        }
    }
}

impl World {
    pub fn any_name(&mut self) -> Name {
        self.rng.pick(self.mix.names)
    }

    pub fn any_id(&mut self) -> i32 {
        self.rng.below(self.mix.ids) as i32
    }

    pub fn any_group(&mut self) -> i32 {
        self.rng.below(GROUPS) as i32
    }

    pub fn new_version(&mut self) -> Version {
        Version::new(self.new_fields())
    }

    fn new_fields(&mut self) -> Fields {
        self.last_marker += 1;
        let shared_markers = Fields::shared_markers_for(self.last_marker);
        self.process.erasure.begin_anew(&shared_markers);
        let [owner, tags @ ..] = self.any_keys();
        let [seen, also_seen, until] = [(); 3].map(|()| self.any_date());
        let most_padding = self.rng.pick(&[1, 1, 100, 700]);
        Fields {
            id: self.any_id(),
            marker: self.last_marker,
            shared_markers,
            seen: [(!self.rng.one_in(5)).then_some(seen), self.rng.one_in(8).then_some(also_seen)],
            until: self.rng.one_in(2).then_some(until),
            group: self.any_group(),
            owner,
            tags,
            padding: self.rng.below(most_padding),
        }
    }

    /// An owner and two tags. Chance alone would seldom pick those of a document that is just due.
    fn any_keys(&mut self) -> [i32; 3] {
        let (name, envies_the_living) = (self.any_name(), self.rng.one_in(8));
        let State { tables, now, .. } = &self.history.current;
        let rival = tables.get(name).and_then(|table| {
            table.documents.iter().find(|rival| envies_the_living || table.is_due(rival, *now))
        });
        match rival {
            Some(rival) if self.rng.one_in(2) => [rival.owner, rival.tags[0], rival.tags[1]],
            _ => [(); 3].map(|()| self.rng.below(KEYS) as i32),
        }
    }

    pub fn insert(&mut self) {
        let write = Write::Insert(vec![self.new_version()]);
        self.write_alone(write);
    }

    /// Mostly under `_id`s that are free, or few such writes would succeed.
    pub fn insert_many(&mut self) {
        let (name, mut versions) = (self.any_name(), vec![]);
        for _ in 0..2 + self.rng.below(self.mix.ids / 2) {
            let (new, state) = (self.new_version(), &self.history.current);
            let taken = state.tables.get(name).is_some_and(|t| t.get(new.id, state.now).is_some())
                || versions.iter().any(|other: &Version| other.id == new.id);
            if !taken || self.rng.one_in(20) {
                versions.push(new);
            }
        }
        if !versions.is_empty() {
            self.write(name, Write::Insert(versions));
        }
    }

    pub fn replace(&mut self) {
        let write = Write::Upsert(self.new_version());
        self.write_alone(write);
    }

    pub fn extend(&mut self) {
        let write = Write::Extend(self.new_fields());
        self.write_alone(write);
    }

    pub fn update_many(&mut self) {
        // Old duplicates would stop it part of the way, in an order that the model does not know.
        if self.state().unfinished().is_none_or(|(_, index)| !index.unique) {
            let write = Write::ExtendGroup { group: self.any_group(), until: self.any_date() };
            self.write_alone(write);
        }
    }

    pub fn delete(&mut self) {
        let write = Write::Delete(self.any_id());
        self.write_alone(write);
    }

    pub fn delete_many(&mut self) {
        let write = Write::DeleteGroup(self.any_group());
        self.write_alone(write);
    }

    /// Several writes to any collections, which the transaction sometimes takes back.
    pub fn transaction(&mut self) {
        let writes: Vec<_> =
            (0..2 + self.rng.below(4)).map(|_| (self.any_name(), self.any_write())).collect();
        let gives_up = self.rng.one_in(8);
        if !self.is_predictable(&writes) {
            return;
        }
        self.say(format_args!("  {writes:?}, gives up: {gives_up}"));
        let outcome = self.call(|store| {
            let mut counts = Vec::new();
            let ended = store.transaction(|tx| {
                for (name, write) in &writes {
                    counts.push(write.send(&tx.collection(&collection(store, name)))?);
                }
                if gives_up { Err(None) } else { Ok(()) }
            });
            ended.err().flatten().map_or(Ok(counts), Err)
        });
        self.follow_writes(&outcome, &writes, !gives_up);
    }

    pub(super) fn any_write(&mut self) -> Write {
        match self.rng.below(10) {
            0 => Write::Insert(vec![self.new_version()]),
            1 => Write::Extend(self.new_fields()),
            2 | 3 => Write::Delete(self.any_id()),
            _ => Write::Upsert(self.new_version()),
        }
    }

    pub(super) fn any_write_of_many(&mut self) -> Write {
        match self.rng.below(3) {
            0 => Write::Insert(vec![self.new_version(), self.new_version()]),
            1 => Write::ExtendGroup { group: self.any_group(), until: self.any_date() },
            _ => Write::DeleteGroup(self.any_group()),
        }
    }

    fn write_alone(&mut self, write: Write) {
        let name = self.any_name();
        self.write(name, write);
    }

    fn write(&mut self, name: Name, write: Write) {
        let writes = [(name, write)];
        if !self.is_predictable(&writes) {
            return;
        }
        let [(_, write)] = &writes;
        self.say(format_args!("  {name}: {write:?}"));
        let outcome = self.call(|store| Ok(vec![write.send(&collection(store, name))?]));
        if let (Outcome::Done(_), Write::Insert(new)) = (&outcome, write) {
            let evicts = self.state().tables.get(name).is_some_and(|t| !t.has_room_for(&new[0]));
            self.tally.note_many(Event::Eviction, usize::from(evicts));
        }
        self.follow_writes(&outcome, &writes, true);
    }

    /// An interrupted unique index may or may not be checking keys. If it is, a write that takes
    /// the key of a hidden document ends that document, and its reply does not tell.
    fn is_predictable(&self, writes: &[(Name, Write)]) -> bool {
        let unfinished = self.state().unfinished();
        if self.jump.is_none() || unfinished.is_none_or(|(_, it)| it.stage != Stage::Interrupted) {
            return true;
        }
        let [checking, building] = [Stage::Checking, Stage::Building].map(|stage| {
            let mut next = self.state().clone();
            next.assume_stage(stage);
            let applied =
                writes.iter().try_for_each(|(name, w)| w.apply(&mut next, name).map(drop));
            applied.map(|()| next.hidden())
        });
        checking.is_err() || checking == building
    }

    fn follow_writes(
        &mut self,
        outcome: &Outcome<Vec<usize>>,
        writes: &[(Name, Write)],
        keeps: bool,
    ) {
        if let Outcome::Refused(Error::DuplicateKey(duplicate)) = outcome
            && let Some((name, index)) = self.state().unfinished()
            && index.stage == Stage::Interrupted
            && duplicate.namespace.ends_with(name)
            && duplicate.index == index.field.name()
        {
            self.history.current.assume_stage(Stage::Checking);
        }
        let mut next = self.state().clone();
        let expected: Result<Vec<_>, _> =
            writes.iter().map(|(name, write)| write.apply(&mut next, name)).collect();
        match outcome {
            Outcome::Done(counts) => {
                assert_eq!(Ok(counts), expected.as_ref(), "the answer to {writes:?}");
                self.tally.note_many(Event::MidStepWrite, usize::from(self.process.depth > 0));
            }
            Outcome::Refused(error) => {
                let rightly = matches!(error, Error::DuplicateKey(_)) && expected.is_err();
                assert!(rightly, "{writes:?} was refused: {error}");
                self.tally.note(Event::Duplicate);
            }
            Outcome::Failed | Outcome::CutOff => {}
        }
        if keeps && expected.is_ok() {
            self.expect_events(outcome, writes.iter().map(|(name, write)| (*name, write)));
            let ended = self.state().hidden().saturating_sub(next.hidden());
            self.tally.note_many(Event::HiddenDocumentEnded, ended);
            self.follow(outcome, |state| *state = next);
        }
    }
}
