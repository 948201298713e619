//! Sixteen clients that move money in transactions, and one that watches, while servers are killed.

use mongodb::bson::{Document, doc};
use mongodb::change_stream::event::{ChangeStreamEvent, ResumeToken};
use mongodb::error::{Error, ErrorKind, Result};
use mongodb::sync::{ChangeStream, Client, ClientSession, Collection};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

const CLIENTS: i32 = 16;
const ACCOUNTS: i32 = 40;
const OPENING_BALANCE: i32 = 100;

fn collection(client: &Client, name: &str) -> Collection<Document> {
    client.database("bank").collection(name)
}

fn number(document: &Document, name: &str) -> i32 {
    document.get_i32(name).unwrap()
}

/// It reads each balance and sets the new one, so a lost update would change the total.
fn transfer(client: &Client, session: &mut ClientSession, id: i32) -> Result<()> {
    let (accounts, entry) = (collection(client, "accounts"), entry(id));
    for (side, sign) in [("from", -1), ("to", 1)] {
        let own = doc! { "_id": number(&entry, side) };
        let account = accounts.find_one(own.clone()).session(&mut *session).run()?.unwrap();
        let balance = number(&account, "balance") + sign * number(&entry, "sum");
        accounts
            .update_one(own, doc! { "$set": { "balance": balance } })
            .session(&mut *session)
            .run()?;
    }
    collection(client, "ledger").insert_one(entry).session(session).run().map(drop)
}

fn entry(id: i32) -> Document {
    doc! { "_id": id, "from": id * 7 % ACCOUNTS, "to": id * 13 % (ACCOUNTS - 1), "sum": 1 + id % 9 }
}

fn all(client: &Client, name: &str) -> Vec<Document> {
    collection(client, name).find(doc! {}).run().unwrap().map(Result::unwrap).collect()
}

/// Follows the ledger. When the driver sends a stream's resumption a second time, it leaves out the
/// token and so skips events. Hence it may not retry reads here, and what fails is resumed by hand.
struct Listener {
    ledger: Collection<Document>,
    stream: Option<ChangeStream<ChangeStreamEvent<Document>>>,
    token: Option<ResumeToken>,
}

impl Listener {
    fn open(uri: &str) -> Self {
        let client = Client::with_uri_str(format!("{uri}&retryReads=false")).unwrap();
        let mut listener =
            Self { ledger: collection(&client, "ledger"), stream: None, token: None };
        assert_eq!(listener.try_next().unwrap(), None);
        listener
    }

    fn try_next(&mut self) -> Result<Option<i32>> {
        let watch = self.ledger.watch().max_await_time(Duration::from_millis(20));
        let resume = || watch.resume_after(self.token.clone()).run();
        let mut stream = self.stream.take().map_or_else(resume, Ok)?;
        let event = stream.next_if_any()?;
        (self.token, self.stream) = (stream.resume_token(), Some(stream));
        Ok(event.map(|event| number(&event.full_document.unwrap(), "_id")))
    }

    fn next(&mut self) -> Option<i32> {
        let is_for_failover = |error: &Error| match &*error.kind {
            ErrorKind::Command(refusal) => [189, 10107, 13435, 13436].contains(&refusal.code),
            kind => matches!(kind, ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. }),
        };
        self.try_next().inspect_err(|error| assert!(is_for_failover(error), "{error}")).ok()?
    }
}

/// Calls `trouble` three times, each after some more transfers.
pub fn keeps_its_total(uri: &str, mut trouble: impl FnMut()) {
    let client = &Client::with_uri_str(uri).unwrap();
    let accounts = (0..ACCOUNTS).map(|id| doc! { "_id": id, "balance": OPENING_BALANCE });
    collection(client, "accounts").insert_many(accounts).run().unwrap();
    client.database("bank").create_collection("ledger").run().unwrap();
    let mut listener = Listener::open(uri);
    let (done, made, mut heard) = (AtomicBool::new(false), AtomicUsize::new(0), Vec::new());
    let mut hear = |wanted: &dyn Fn(usize) -> bool| {
        let limit = Instant::now() + Duration::from_secs(120);
        while wanted(heard.len()) {
            assert!(Instant::now() < limit, "stuck at {made:?} transfers, having heard {heard:?}");
            heard.extend(listener.next());
        }
    };
    let work = |first| {
        let mut session = client.start_session().run().unwrap();
        let ids = (first..).step_by(CLIENTS as usize).take_while(|_| !done.load(SeqCst));
        let acknowledged = ids.inspect(|&id| {
            session.start_transaction().and_run(|session| transfer(client, session, id)).unwrap();
            made.fetch_add(1, SeqCst);
        });
        acknowledged.collect::<Vec<_>>()
    };
    let acknowledged: BTreeSet<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|first| scope.spawn(move || work(first))).collect();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for round in 0..4 {
                let goal = made.load(SeqCst) + 30;
                hear(&|_| made.load(SeqCst) < goal);
                (round < 3).then(&mut trouble);
            }
        }));
        done.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });

    let ledger = all(client, "ledger");
    assert_eq!(
        ledger.iter().map(|entry| number(entry, "_id")).collect::<BTreeSet<_>>(),
        acknowledged
    );
    for account in all(client, "accounts") {
        let sum = |side| {
            let own = ledger.iter().filter(|entry| number(entry, side) == number(&account, "_id"));
            own.map(|entry| number(entry, "sum")).sum::<i32>()
        };
        assert_eq!(number(&account, "balance"), OPENING_BALANCE + sum("to") - sum("from"));
    }
    hear(&|count| count < acknowledged.len());
    heard.sort_unstable();
    assert_eq!(heard, Vec::from_iter(acknowledged));
}
