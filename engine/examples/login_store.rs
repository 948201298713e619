//! Logins that end after half an hour without a request.
//!
//! `cargo run --example login_store`

use ebbdb::bson::{DateTime, doc};
use ebbdb::{Collection, Index, Store};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
struct Login {
    #[serde(rename = "_id")]
    token: String,
    user: String,
    seen: DateTime,
}

struct Logins(Collection<Login>);

impl Logins {
    fn open(store: &Store) -> ebbdb::Result<Self> {
        let logins = store.database("app").collection("logins");
        logins.create_indexes([
            Index::new(doc! { "seen": 1 }).expire_after(Duration::from_secs(30 * 60)),
            Index::new(doc! { "user": 1 }),
        ])?;
        // A login that lost its date by mistake would last for ever.
        logins.set_require_expiry(true)?;
        Ok(Self(logins))
    }

    /// `token` comes from a secure source of randomness.
    fn log_in(&self, token: &str, user: &str) -> ebbdb::Result<()> {
        let login = Login { token: token.into(), user: user.into(), seen: DateTime::now() };
        self.0.insert_one(login).map(drop)
    }

    /// Checks and extends in one step, since the login could expire between two.
    fn user_of(&self, token: &str) -> ebbdb::Result<Option<String>> {
        let extend = doc! { "$currentDate": { "seen": true } };
        Ok(self.0.find_one_and_update(doc! { "_id": token }, extend)?.map(|login| login.user))
    }

    fn log_out_everywhere(&self, user: &str) -> ebbdb::Result<u64> {
        Ok(self.0.delete_many(doc! { "user": user })?.deleted_count)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let logins = Logins::open(&Store::open(&dir)?)?;
    logins.log_in("k7", "ada")?;
    logins.log_in("m2", "ada")?;
    assert_eq!(logins.user_of("k7")?.as_deref(), Some("ada"));

    println!("logged out of {} devices", logins.log_out_everywhere("ada")?);
    assert_eq!(logins.user_of("k7")?, None);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
