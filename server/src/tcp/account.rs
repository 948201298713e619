//! The user that a connection has logged in as, and whether it still is one.

use super::Shared;
use crate::security::roles::{self, Role};
use crate::security::stored_users::StoredUser;
use crate::security::{Edition, Users, Verifier};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb::{Code, Error, Result};

pub(super) struct Account {
    pub name: String,
    pub roles: Vec<Role>,
    /// See [`Verifier::id`].
    id: Option<String>,
    source: Source,
}

enum Source {
    /// The file of users, with the state in which the user was last found there.
    File(Option<Edition>),
    /// `createUser` on this database.
    Store(String),
}

fn stored(shared: &Shared, name: &str) -> Result<Option<StoredUser>> {
    let find = || StoredUser::find(&shared.store, name);
    let found = shared.set.as_ref().map_or_else(|| Some(find()), |set| set.unless_installing(find));
    found.unwrap_or_else(|| {
        Err(Error::refused(Code::NOT_PRIMARY_OR_SECONDARY, "this member is installing a snapshot"))
    })
}

impl Account {
    /// The account that a login as `name` would get, and the verifier to check its password with. No
    /// password fits that of an unknown name.
    pub fn claim(shared: &Shared, file: &Users, name: &str) -> Result<(Self, Verifier)> {
        let in_file = file.verifier(name);
        let (verifier, roles, source) =
            match in_file.map_err(|it| Error::refused(Code::INTERNAL_ERROR, it.to_string()))? {
                Ok(verifier) => (verifier, vec![Role::root()], Source::File(None)),
                Err(made_up) => match stored(shared, name)? {
                    Some(user) => (user.verifier, user.roles, Source::Store(user.db)),
                    None => (made_up, Vec::new(), Source::File(None)),
                },
            };
        Ok((Self { name: name.into(), roles, id: verifier.id.clone(), source }, verifier))
    }

    /// Takes on the user's present roles. False if the user has been removed. A file or a store that cannot
    /// be read removes nobody, since it may be in the middle of a change.
    pub fn refresh(&mut self, shared: &Shared, file: &Users) -> bool {
        let Source::File(checked) = &mut self.source else {
            let Ok(user) = stored(shared, &self.name) else { return true };
            let user = user.filter(|user| user.verifier.id == self.id);
            return user.map(|user| self.roles = user.roles).is_some();
        };
        let edition = file.edition();
        if edition == *checked {
            return true;
        }
        let is_there = file.has(&self.name, self.id.as_deref()).ok();
        if is_there == Some(true) {
            *checked = edition;
        }
        is_there != Some(false)
    }

    /// The reply to `connectionStatus`.
    pub fn status(&self) -> Result<RawDocumentBuf> {
        let db = if let Source::Store(db) = &self.source { db } else { "admin" };
        let status = doc! {
            "authenticatedUsers": [{ "user": &self.name, "db": db }],
            "authenticatedUserRoles": bson::serialize_to_bson(&self.roles)?,
        };
        Ok((&doc! { "authInfo": status, "ok": 1.0 }).try_into()?)
    }

    /// The reply to `listDatabases`, without those that the user may not read.
    pub fn own_databases(&self, reply: RawDocumentBuf) -> Result<RawDocumentBuf> {
        if roles::is_root(&self.roles) {
            return Ok(reply);
        }
        let all = Document::try_from(reply)?;
        let all = all.get_array("databases")?.iter().filter_map(|it| it.as_document());
        let own =
            all.filter(|it| it.get_str("name").is_ok_and(|it| roles::may_read(&self.roles, it)));
        let own = Vec::from_iter(own.cloned());
        let bytes: i64 = own.iter().filter_map(|it| it.get_i64("sizeOnDisk").ok()).sum();
        Ok((&doc! { "databases": own, "totalSize": bytes, "ok": 1.0 }).try_into()?)
    }
}
