//! A change stream on the database, which is read now and then, and resumed after each crash.
//!
//! The watcher keeps a mirror of the documents from its events alone. Each event must fit the mirror.
//! Whenever it has caught up, the mirror must be the model's, and every acknowledged write heard of.

use super::writes::Write;

use crate::simulation::model::{Name, State, markers_in};
use crate::simulation::tally::Event;
use crate::simulation::world::{DATABASE, Outcome, QUEUE, World};
use bson::{Document, RawDocumentBuf};
use ebbdb::{Code, Error, Feed, WatchOptions};
use std::collections::{BTreeMap, BTreeSet};

/// What outlasts a crash. The stream itself is part of the process.
pub struct Watcher {
    token: Document,
    mirror: BTreeMap<String, BTreeMap<i32, Document>>,
    /// The versions that were due when it began. Their expiry may have come before that.
    maybe_gone: BTreeSet<u32>,
    /// The versions that acknowledged writes have made, and that it has not heard of yet.
    owed: BTreeSet<u32>,
    /// The versions that a user has tried to delete, and whether that was acknowledged.
    deleted: BTreeMap<u32, bool>,
    may_evict: bool,
    lag: Lag,
}

/// What has happened since the watcher last caught up, and may excuse a lost history.
struct Lag {
    earliest: i64,
    latest: i64,
    has_excuse: bool,
}

fn marker_of(document: &Document) -> u32 {
    let text = document.get_str("marker").expect("a marker");
    markers_in(text.as_bytes()).next().expect("a marker's number")
}

fn decoded(raw: &RawDocumentBuf) -> Document {
    Document::try_from(raw).expect("a document")
}

impl Watcher {
    /// For each move of the clock.
    pub fn note_time(&mut self, time: i64) {
        (self.lag.earliest, self.lag.latest) =
            (self.lag.earliest.min(time), self.lag.latest.max(time));
    }

    /// For a full disk, on which expiry goes on untold, and for a large step back of the clock.
    pub fn excuse_loss(&mut self) {
        self.lag.has_excuse = true;
    }

    /// For a power loss that may have taken acknowledged commits.
    pub fn forget_writes(&mut self) {
        self.owed.clear();
        self.deleted.values_mut().for_each(|is_acknowledged| *is_acknowledged = false);
        self.excuse_loss();
    }

    fn hear(&mut self, event: &Document) -> Option<Event> {
        let names = |field| event.get_document(field).and_then(|ns| ns.get_str("coll"));
        let name = names("ns").expect("a collection");
        let operation = event.get_str("operationType").expect("an operation");
        match operation {
            _ if name == QUEUE => return None,
            "drop" => return self.mirror.remove(name).and(None),
            "rename" => {
                let documents = self.mirror.remove(name).unwrap_or_default();
                return self
                    .mirror
                    .insert(names("to").expect("a name").into(), documents)
                    .and(None);
            }
            _ => {}
        }
        let id = event.get_document("documentKey").and_then(|key| key.get_i32("_id")).expect("_id");
        let documents = self.mirror.entry(name.to_owned()).or_default();
        let full = || event.get_document("fullDocument").expect("a document").clone();
        let new = match (operation, documents.remove(&id)) {
            ("insert", old)
                if old.as_ref().is_none_or(|it| self.maybe_gone.contains(&marker_of(it))) =>
            {
                full()
            }
            ("replace", Some(_)) => full(),
            ("update", Some(mut old)) => {
                let description = event.get_document("updateDescription").expect("a description");
                old.extend(description.get_document("updatedFields").expect("fields").clone());
                old
            }
            ("delete", Some(old)) => {
                let (is_expiry, deleted) =
                    (event.contains_key("expiredAt"), self.deleted.get(&marker_of(&old)));
                assert!(
                    !is_expiry || deleted != Some(&true),
                    "a delete passed for expiry: {event}"
                );
                assert!(
                    is_expiry || deleted.is_some() || self.may_evict,
                    "nobody deleted: {event}"
                );
                return Some(if is_expiry { Event::ExpiryHeard } else { Event::ChangeHeard });
            }
            (_, old) => panic!("the event {event} cannot follow {old:?}"),
        };
        self.owed.remove(&marker_of(&new));
        documents.insert(id, new);
        Some(Event::ChangeHeard)
    }

    fn check(&self, state: &State) {
        assert!(self.owed.is_empty(), "the watcher has missed the versions {:?}", self.owed);
        for (name, table) in &state.tables {
            // Only an expiry that may be final is ever told of.
            for version in table.live(state.final_through()) {
                let heard = self.mirror.get(*name).and_then(|all| all.get(&version.id));
                assert_eq!(heard, Some(&decoded(version.raw())), "the watcher's mirror of {name}");
            }
        }
        for (name, documents) in &self.mirror {
            let stored = || state.tables.get(&**name).into_iter().flat_map(|it| &it.documents);
            for heard in documents.values().filter(|it| !self.maybe_gone.contains(&marker_of(it))) {
                let is_stored = stored().any(|version| decoded(version.raw()) == *heard);
                assert!(is_stored, "the watcher has not heard of the end of {heard} in {name}");
            }
        }
    }
}

impl World {
    /// Begins or resumes the stream, reads some of it, or leaves it.
    pub fn watch(&mut self) {
        if !self.state().may_be_watched {
            return;
        }
        let Some(mut stream) = self.process.stream.take().or_else(|| self.open_stream()) else {
            return;
        };
        for _ in 0..self.rng.pick(&[1, 4, usize::MAX, usize::MAX, usize::MAX]) {
            let (lag, Some(watcher)) = (self.no_lag(), &mut self.watcher) else { unreachable!() };
            match stream.try_next() {
                Ok(Some(event)) => {
                    watcher.token = event.get_document("_id").expect("a token").clone();
                    let heard = watcher.hear(&event);
                    heard.into_iter().for_each(|heard| self.tally.note(heard));
                    self.say(format_args!("  heard {event}"));
                }
                Ok(None) => {
                    watcher.check(&self.history.current);
                    watcher.lag = lag;
                    break;
                }
                Err(error) => return self.expect_lost_history(&error),
            }
        }
        self.process.stream = (!self.rng.one_in(8)).then_some(stream);
    }

    fn no_lag(&self) -> Lag {
        let earliest = self.state().witnessed.unwrap_or(self.time).min(self.time);
        Lag {
            earliest,
            latest: self.state().now,
            has_excuse: self.disk_is_small
                || self.mix.has_small_history()
                || self.has_stepped_far_back(),
        }
    }

    fn open_stream(&mut self) -> Option<Feed> {
        let token = self.watcher.as_ref().map(|watcher| watcher.token.clone());
        let options = token.into_iter().fold(WatchOptions::default(), WatchOptions::start_after);
        // A stream begins before its own commit, which may expire documents after a step of the clock.
        let state = self.state().clone();
        let stream = match self.call(|store| store.database(DATABASE).watch_with([], options)) {
            Outcome::Done(stream) => stream,
            Outcome::Refused(error) => {
                self.expect_lost_history(&error);
                return None;
            }
            Outcome::Failed | Outcome::CutOff => return None,
        };
        // It changes no document, but power loss can take it away like any commit.
        self.commit(|_| {});
        self.tally.note_many(Event::StreamResumed, self.watcher.is_some().into());
        if self.watcher.is_none() {
            let token = stream.resume_token().expect("a token");
            let mirror = state.tables.iter().map(|(name, table)| {
                let documents = table.documents.iter().map(|it| (it.id, decoded(it.raw())));
                (name.to_string(), documents.collect())
            });
            let due = state.tables.values().flat_map(|table| {
                table.documents.iter().filter(|it| table.is_due(it, state.final_through()))
            });
            self.watcher = Some(Watcher {
                token,
                mirror: mirror.collect(),
                maybe_gone: due.map(|version| version.marker).collect(),
                owed: BTreeSet::new(),
                deleted: BTreeMap::new(),
                may_evict: false,
                lag: self.no_lag(),
            });
        }
        Some(stream)
    }

    fn expect_lost_history(&mut self, error: &Error) {
        assert_eq!(error.code(), Code::CHANGE_STREAM_HISTORY_LOST, "a stream failed: {error}");
        let Watcher { lag, .. } = self.watcher.take().expect("a new stream has lost nothing");
        let is_late = lag.latest - lag.earliest >= self.mix.erase_within.as_millis() as i64 / 2;
        assert!(is_late || lag.has_excuse, "a history was lost early");
        self.tally.note(Event::HistoryLost);
    }

    /// Tells the watcher what `writes` will do to the model, in a call that ended with `outcome`.
    pub(super) fn expect_events<'a, T>(
        &mut self,
        outcome: &Outcome<T>,
        writes: impl Iterator<Item = (Name, &'a Write)>,
    ) {
        let Some(watcher) = &mut self.watcher else { return };
        let is_acknowledged = matches!(outcome, Outcome::Done(_));
        let mut state = self.history.current.clone();
        for (name, write) in writes {
            let mut next = state.clone();
            if write.apply(&mut next, name).is_err() {
                continue;
            }
            let [before, after] = [&state, &next].map(|state| markers(state, name, i64::MIN));
            watcher.owed.extend(after.difference(&before).filter(|_| is_acknowledged));
            watcher.may_evict |= next.tables.get(name).is_some_and(|table| table.cap.is_some());
            let live = markers(&state, name, state.now);
            for &marker in live.difference(&after).filter(|_| write.deletes()) {
                watcher.deleted.insert(marker, is_acknowledged);
            }
            state = next;
        }
    }
}

/// Those of the versions in a collection that are live at `time`.
fn markers(state: &State, name: Name, time: i64) -> BTreeSet<u32> {
    let live = state.tables.get(name).into_iter().flat_map(|table| table.live(time));
    live.map(|version| version.marker).collect()
}
