//! Logins that end after half an hour without a request.
//!
//! `cargo run --example login_store`
//!
//! This is the program that `docs/tutorial.md` builds, and a test checks that the two agree.

use ebbdb::bson::{DateTime, doc};
use ebbdb::{Collection, Index, Store};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const LIFETIME: Duration = Duration::from_secs(30 * 60);

#[derive(Serialize, Deserialize)]
struct Login {
    #[serde(rename = "_id")]
    token: String,
    user: String,
    seen: DateTime,
}

struct Logins {
    store: Store,
    collection: Collection<Login>,
}

impl Logins {
    fn new(store: Store) -> ebbdb::Result<Self> {
        let collection = store.database("app").collection("logins");
        collection.create_indexes([
            Index::new(doc! { "seen": 1 }).expire_after(LIFETIME),
            Index::new(doc! { "user": 1 }),
        ])?;
        // A login that lost its date by mistake would last for ever.
        collection.set_require_expiry(true)?;
        Ok(Self { store, collection })
    }
}

impl Logins {
    /// In a real program, `token` comes from a secure source of randomness.
    fn log_in(&self, token: &str, user: &str) -> ebbdb::Result<()> {
        let login = Login { token: token.into(), user: user.into(), seen: self.store.now() };
        self.collection.insert_one(login)?;
        Ok(())
    }

    fn user_of(&self, token: &str) -> ebbdb::Result<Option<String>> {
        Ok(self.collection.get(token)?.map(|login| login.user))
    }
}

impl Logins {
    /// Checks and extends in one step, since the login could expire between two.
    fn extend(&self, token: &str) -> ebbdb::Result<Option<String>> {
        let seen_now = doc! { "$currentDate": { "seen": true } };
        let login = self.collection.find_one_and_update(doc! { "_id": token }, seen_now)?;
        Ok(login.map(|login| login.user))
    }

    fn log_out(&self, token: &str) -> ebbdb::Result<()> {
        self.collection.delete_one(doc! { "_id": token })?;
        Ok(())
    }

    fn log_out_everywhere(&self, user: &str) -> ebbdb::Result<u64> {
        Ok(self.collection.delete_many(doc! { "user": user })?.deleted_count)
    }
}

/// Logs Ada in on two devices, and out on one.
pub fn main() -> ebbdb::Result<()> {
    let logins = Logins::new(Store::open("target/data")?)?;
    println!("logins from earlier runs: {}", logins.log_out_everywhere("ada")?);

    logins.log_in("k7", "ada")?;
    logins.log_in("m2", "ada")?;
    println!("k7 is extended for {:?}", logins.extend("k7")?);

    logins.log_out("m2")?;
    println!("m2 belongs to {:?}", logins.user_of("m2")?);
    Ok(())
}

#[test]
fn a_login_ends_half_an_hour_after_its_last_use() -> Result<(), Box<dyn std::error::Error>> {
    use ebbdb::{ManualClock, Options};

    let dir = tempfile::tempdir()?;
    let clock = ManualClock::new(DateTime::now());
    let logins = Logins::new(Store::open_with(&dir, Options::default().clock(clock.clone()))?)?;
    logins.log_in("k7", "ada")?;

    // A request after 20 minutes starts the half hour again.
    clock.advance(Duration::from_secs(20 * 60));
    assert_eq!(logins.extend("k7")?.as_deref(), Some("ada"));

    // The login is valid until the last millisecond before its new deadline.
    clock.advance(LIFETIME - Duration::from_millis(1));
    assert_eq!(logins.user_of("k7")?.as_deref(), Some("ada"));

    // At the deadline it is gone, and it is too late to extend it.
    clock.advance(Duration::from_millis(1));
    assert_eq!(logins.user_of("k7")?, None);
    assert_eq!(logins.extend("k7")?, None);
    Ok(())
}
