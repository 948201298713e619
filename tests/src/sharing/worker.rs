//! One process that counts, takes a lock, transfers money and stores what expires.

use super::{ACCOUNTS, Note, OPENING_BALANCE, collection, now};
use crate::Rng;
use bson::{DateTime, Document, doc};
use ebbdb::{Code, Collection, Error, FindOneAndUpdateOptions, Options, Result, Scope, Store};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

const LEASE_MS: i64 = 100;

struct Worker {
    store: Store,
    rng: Rng,
}

/// Works until its standard input ends, and then closes the store. Its record goes to standard output.
pub fn work(dir: &Path, seed: u64, erase_within: Duration) {
    let open = || Store::open_with(dir, Options::default().erase_within(erase_within));
    let store = std::iter::repeat_with(open).find_map(|opened| opened.map_err(note_failure).ok());
    let mut worker = Worker { store: store.unwrap(), rng: Rng::new(seed) };
    let told = std::thread::spawn(|| std::io::read_to_string(std::io::stdin()));
    let jobs =
        [Worker::count, Worker::count, Worker::lock, Worker::transfer, Worker::audit, Worker::mark];
    while !told.is_finished() {
        worker.rng.pick(&jobs)(&mut worker).unwrap_or_else(note_failure);
    }
    worker.store.close().unwrap();
}

/// In one write, so that a kill leaves no part of a line.
fn note(note: Note) {
    let line = serde_json::to_string(&note).unwrap() + "\n";
    std::io::stdout().write_all(line.as_bytes()).unwrap();
}

fn note_failure(error: Error) {
    let owner = match (&error, error.code()) {
        (Error::Unconfirmed { process } | Error::Unresponsive { process }, _) => *process,
        (Error::InUse { process: Some(process), .. }, _) => *process,
        (_, Code::WRITE_CONFLICT | Code::TRANSACTION_EXCEEDED_LIFETIME_LIMIT_SECONDS) => 0,
        _ => panic!("no trouble with the owner explains this: {error}"),
    };
    note(Note::Failed { at: now(), owner, error: error.to_string() });
}

fn move_money(accounts: &Collection<Document, impl Scope>, entry: &Document) -> Result<()> {
    for (side, sign) in [("from", -1), ("to", 1)] {
        let id = entry.get_i32(side)?;
        let balance = accounts.get(id)?.unwrap().get_i32("balance")? + sign;
        accounts.update_one(doc! { "_id": id }, doc! { "$set": { "balance": balance } })?;
    }
    Ok(())
}

impl Worker {
    fn count(&mut self) -> Result<()> {
        note(Note::Counting);
        let options =
            FindOneAndUpdateOptions::default().return_document(ebbdb::ReturnDocument::After);
        let (counters, add) =
            (collection(&self.store, "counters"), doc! { "$inc": { "n": 1_i64 } });
        let counter = counters.find_one_and_update_with(doc! { "_id": 0 }, add, options)?;
        note(Note::Counted(counter.unwrap().get_i64("n")?));
        Ok(())
    }

    fn lock(&mut self) -> Result<()> {
        let (locks, until) = (collection(&self.store, "locks"), now() + LEASE_MS);
        let token = self.rng.next_u64().cast_signed();
        match locks
            .insert_one(doc! { "_id": 0, "token": token, "until": DateTime::from_millis(until) })
        {
            Err(Error::DuplicateKey(_)) => return Ok(()),
            taken => taken?,
        };
        note(Note::Locked { at: now(), until });
        std::thread::sleep(Duration::from_millis(2));
        // Now and then the lock is left to lapse.
        if !self.rng.one_in(20) {
            note(Note::Unlocking { at: now() });
            locks.delete_one(doc! { "_id": 0, "token": token })?;
        }
        Ok(())
    }

    fn transfer(&mut self) -> Result<()> {
        let [from, to] = [(); 2].map(|()| self.rng.below(ACCOUNTS as usize) as i32);
        let id = format!("{:016x}", self.rng.next_u64());
        let entry = doc! { "_id": &id, "from": from, "to": to };
        let [accounts, ledger] = ["accounts", "ledger"].map(|name| collection(&self.store, name));
        if self.rng.one_in(2) {
            self.store.transaction(|tx| {
                move_money(&tx.collection(&accounts), &entry)?;
                tx.collection(&ledger).insert_one(&entry)
            })?;
        } else {
            self.store.retry_transaction(|tx| {
                move_money(&tx.collection(&accounts), &entry)?;
                tx.collection(&ledger).insert_one(&entry)
            })?;
        }
        note(Note::Transferred(id));
        Ok(())
    }

    fn audit(&mut self) -> Result<()> {
        let accounts = collection(&self.store, "accounts");
        let total = self.store.retry_transaction(|tx| {
            let all = tx.collection(&accounts).find(doc! {})?;
            all.map(|account| Ok(account?.get_i32("balance")?)).sum::<Result<i32>>()
        })?;
        assert_eq!(total, ACCOUNTS * OPENING_BALANCE);
        Ok(())
    }

    /// Stores a document that expires soon, and checks that none of the others is seen too late.
    fn mark(&mut self) -> Result<()> {
        let (marks, until) = (collection(&self.store, "marks"), now() + self.rng.below(30) as i64);
        let text = format!("mark-{:016x}", self.rng.next_u64());
        marks.insert_one(doc! { "text": &text, "until": DateTime::from_millis(until) })?;
        note(Note::Marked { text, until });
        let (mut cursor, mut asked) = (marks.find(doc! {})?, now());
        while let Some(mark) = cursor.next().transpose()? {
            assert!(mark.get_datetime("until")?.timestamp_millis() > asked, "{mark} had expired");
            asked = now();
        }
        Ok(())
    }
}
