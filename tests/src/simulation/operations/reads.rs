//! Queries, and cursors that stay open while everything else goes on.

use crate::at;
use crate::simulation::checks::assert_same;
use crate::simulation::model::{Fields, KEYS, State, Table};
use crate::simulation::tally::Event;
use crate::simulation::world::{World, collection};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb::{Code, Cursor};

const MOST_CURSORS: usize = 2;

pub struct OpenCursor {
    cursor: Cursor<RawDocumentBuf>,
    table: u64,
    /// The set of `_id`s that have been live ever since it was opened, and have not come yet.
    owed: u64,
    last_id: Option<i32>,
}

impl OpenCursor {
    fn table<'a>(&self, state: &'a State) -> Option<&'a Table> {
        state.tables.values().find(|table| table.serial == self.table)
    }

    /// Takes one document, which must be live and current. False at the end.
    fn advance(&mut self, state: &State) -> bool {
        let (document, table) = match (self.cursor.next(), self.table(state)) {
            (Some(Ok(document)), Some(table)) => (document, table),
            (Some(Err(error)), None) if error.code() == Code::QUERY_PLAN_KILLED => return false,
            (None, _) if self.owed == 0 => return false,
            (next, _) => panic!("a cursor that owes the set {:b} gave {next:?}", self.owed),
        };
        let id = document.get_i32("_id").expect("an _id");
        assert_same(&"a cursor", Ok(vec![document]), table.get(id, state.now).into_iter());
        assert!(table.cap.is_some() || Some(id) > self.last_id, "a cursor went back to {id}");
        (self.owed, self.last_id) = (self.owed & !(1 << id), Some(id));
        true
    }
}

fn live_ids(table: &Table, now: i64) -> u64 {
    table.live(now).fold(0, |set, document| set | 1 << document.id)
}

pub(super) type Test = Box<dyn Fn(&Fields) -> bool + Send>;

impl World {
    /// Finds and counts by a filter, through whichever index the planner likes.
    pub fn query(&mut self) {
        let (name, (filter, test)) = (self.any_name(), self.any_filter());
        let (collection, state) = (collection(self.store(), name), self.state());
        let live = state.tables.get(name).into_iter().flat_map(|table| table.live(state.now));
        let expected: Vec<_> = live.filter(|document| test(document)).collect();
        let count = collection.count_documents(filter.clone()).expect("a count");
        let found = collection.find(filter.clone()).and_then(Iterator::collect);
        assert_same(&(name, &filter), found, expected.iter().copied());
        assert_eq!(count, expected.len() as u64, "the count of {filter} in {name}");
    }

    pub(super) fn any_filter(&mut self) -> (Document, Test) {
        let (id, group, date) = (self.any_id(), self.any_group(), self.any_date());
        let key = self.rng.below(KEYS) as i32;
        match self.rng.below(7) {
            0 => (doc! {}, Box::new(|_| true)),
            1 => (doc! { "_id": id }, Box::new(move |d| d.id == id)),
            2 => (doc! { "group": group }, Box::new(move |d| d.group == group)),
            3 => (doc! { "owner": { "$lt": key } }, Box::new(move |d| d.owner < key)),
            4 => (
                doc! { "tags": { "$gt": key }, "group": group },
                Box::new(move |d| d.group == group && d.tags.iter().any(|&tag| tag > key)),
            ),
            5 => (doc! { "until": { "$gt": at(date) } }, Box::new(move |d| d.until > Some(date))),
            _ => (
                doc! { "seen": { "$lte": at(date) } },
                Box::new(move |d| d.seen.iter().flatten().any(|&seen| seen <= date)),
            ),
        }
    }

    /// Opens a cursor, or takes a few documents from one.
    pub fn use_cursor(&mut self) {
        let chosen = self.rng.below(MOST_CURSORS).min(self.process.cursors.len());
        if chosen == self.process.cursors.len() && !self.open_cursor() {
            return;
        }
        if self.rng.one_in(4) {
            self.go_to_deadline();
        }
        for _ in 0..self.rng.pick(&[1, 2, 8, KEYS]) {
            if !self.process.cursors[chosen].advance(&self.history.current) {
                self.process.cursors.remove(chosen);
                return;
            }
            self.tally.note(Event::CursorDocument);
        }
    }

    fn open_cursor(&mut self) -> bool {
        let name = self.any_name();
        let Some(table) = self.state().tables.get(name) else { return false };
        let cursor = collection(self.store(), name).find(doc! {}).expect("a cursor opens");
        let (table, owed) = (table.serial, live_ids(table, self.state().now));
        self.process.cursors.push(OpenCursor { cursor, table, owed, last_id: None });
        true
    }

    /// For each change of the state: a cursor may pass over what was gone for a moment.
    pub fn update_cursors(&mut self) {
        let state = &self.history.current;
        for cursor in &mut self.process.cursors {
            cursor.owed &= cursor.table(state).map_or(0, |table| live_ids(table, state.now));
        }
    }
}
