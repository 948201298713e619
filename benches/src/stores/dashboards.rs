//! The dashboard's questions as EbbDB's pipelines and as SQL. Both index the time of an event.

use super::sqlite::Sqlite;
use super::{Dashboard, Ebb, Mode};
use crate::events::{AGENT, Answer, Event, HOUR_MS, Question};
use anyhow::{Context, Result};
use ebbdb::bson::{Bson, DateTime, Document, doc, oid::ObjectId};
use ebbdb::{Collection, Index};
use rusqlite::params;
use std::path::Path;
use std::time::Duration;

pub struct Pipelines {
    ebb: Ebb,
    events: Collection<Document>,
}

impl Pipelines {
    pub fn open(dir: &Path) -> Result<Self> {
        let ebb = Ebb::open(dir, Mode::NoFsync)?;
        let events = ebb.store.database("bench").collection("events");
        let month = Duration::from_hours(30 * 24);
        events.create_index(Index::new(doc! { "at": 1 }).expire_after(month))?;
        Ok(Self { ebb, events })
    }
}

impl Dashboard for Pipelines {
    fn load(&self, events: &[Event]) -> Result<()> {
        self.events.insert_many(events.iter().map(|event| {
            doc! {
                "_id": ObjectId::from_bytes(event.id), "at": DateTime::from_millis(event.at),
                "userId": event.user, "action": event.action, "page": &event.page,
                "millis": event.millis, "ua": AGENT,
            }
        }))?;
        Ok(())
    }

    fn index_users(&self) -> Result<()> {
        self.events.create_index(Index::new(doc! { "userId": 1 }))?;
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        Ok(self.ebb.store.compact()?)
    }

    fn ask(&self, question: Question) -> Result<Answer> {
        let count_by = |label: Bson| doc! { "$group": { "_id": label, "n": { "$sum": 1 } } };
        let pipeline = match question {
            Question::ByHour => vec![
                count_by(doc! { "$dateTrunc": { "date": "$at", "unit": "hour" } }.into()),
                doc! { "$sort": { "_id": 1 } },
            ],
            Question::DistinctUsers => {
                vec![doc! { "$group": { "_id": "$userId" } }, doc! { "$count": "n" }]
            }
            Question::TopTen => vec![
                count_by("$page".into()),
                doc! { "$sort": { "n": -1, "_id": 1 } },
                doc! { "$limit": 10 },
            ],
        };
        let row = |row: Document| {
            let label = match row.get("_id") {
                Some(Bson::DateTime(hour)) => hour.timestamp_millis().to_string(),
                label => label.and_then(Bson::as_str).unwrap_or_default().into(),
            };
            Ok((label, row.get_i32("n").context("a count")?.into()))
        };
        self.events.aggregate(pipeline)?.map(|found| row(found?)).collect()
    }
}

/// Each field is a column. The queries do not hide expired rows, so an index alone can answer them.
pub struct Sql(Sqlite);

impl Sql {
    pub fn open(dir: &Path) -> Result<Self> {
        let store = Sqlite::open(dir, Mode::NoFsync, "", false)?;
        store.db.lock().execute_batch(
            "CREATE TABLE IF NOT EXISTS events (id BLOB PRIMARY KEY, at INTEGER NOT NULL,
                 user_id INTEGER NOT NULL, action TEXT NOT NULL, page TEXT NOT NULL,
                 millis INTEGER NOT NULL, ua TEXT NOT NULL);
             CREATE INDEX IF NOT EXISTS events_at ON events (at);",
        )?;
        Ok(Self(store))
    }
}

impl Dashboard for Sql {
    fn load(&self, events: &[Event]) -> Result<()> {
        let mut db = self.0.db.lock();
        let tx = db.transaction()?;
        for Event { id, at, user, action, page, millis } in events {
            tx.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![id, at, user, action, page, millis, AGENT])?;
        }
        Ok(tx.commit()?)
    }

    fn index_users(&self) -> Result<()> {
        Ok(self.0.db.lock().execute_batch("CREATE INDEX events_user ON events (user_id)")?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.0.db.lock().execute_batch("ANALYZE; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn ask(&self, question: Question) -> Result<Answer> {
        let query = match question {
            Question::ByHour => &format!(
                "SELECT CAST(at / {HOUR_MS} * {HOUR_MS} AS TEXT), count(*) FROM events
                 GROUP BY at / {HOUR_MS} ORDER BY at / {HOUR_MS}"
            ),
            Question::DistinctUsers => "SELECT '', count(DISTINCT user_id) FROM events",
            Question::TopTen => {
                "SELECT page, count(*) AS n FROM events GROUP BY page ORDER BY n DESC, page LIMIT 10"
            }
        };
        let db = self.0.db.lock();
        let mut select = db.prepare_cached(query)?;
        let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}
