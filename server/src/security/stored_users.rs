//! The users that `createUser` makes. They are documents, so a set replicates them and a backup has them.

use super::Verifier;
use super::roles::Role;
use ebbdb::Store;
use serde::{Deserialize, Serialize};

/// Only `root` can reach this database.
pub(crate) const DATABASE: &str = ebbdb::wire::USERS.0;
pub(crate) const COLLECTION: &str = ebbdb::wire::USERS.1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredUser {
    #[serde(rename = "_id")]
    pub name: String,
    /// The database that it was created on. A login may name any.
    pub db: String,
    pub verifier: Verifier,
    pub roles: Vec<Role>,
}

impl StoredUser {
    pub fn find(store: &Store, name: &str) -> ebbdb::Result<Option<Self>> {
        store.database(DATABASE).collection(COLLECTION).get(name)
    }
}
