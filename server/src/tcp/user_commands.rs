//! `createUser` and its kin. Each becomes one ordinary command on the collection of users.

use crate::security::roles::Role;
use crate::security::scram::MECHANISM;
use crate::security::stored_users::{COLLECTION, StoredUser};
use crate::security::{Users, Verifier, check_name};
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use ebbdb::{Code, Error, Result};

const USER_EXISTS: Code = Code(51003);
const GENERIC: [&str; 7] = [
    "apiDeprecationErrors",
    "apiStrict",
    "apiVersion",
    "comment",
    "lsid",
    "maxTimeMS",
    "writeConcern",
];

/// The fields that the command `name` takes, if it is one of these.
fn fields_of(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "createUser" | "updateUser" => &["pwd", "roles", "mechanisms", "digestPassword"],
        "grantRolesToUser" | "revokeRolesFromUser" => &["roles"],
        "dropUser" | "usersInfo" => &[],
        _ => return None,
    })
}

pub(super) fn has(name: &str) -> bool {
    fields_of(name).is_some()
}

fn bad(message: impl ToString) -> Error {
    Error::refused(Code::BAD_VALUE, message.to_string())
}

/// Answers the command `name`. `run` sends a command to the database of the users.
pub(super) fn answer(
    file: Option<&Users>,
    (database, name, given): (&str, &str, &RawDocument),
    run: impl Fn(&RawDocument) -> Result<RawDocumentBuf>,
) -> Result<RawDocumentBuf> {
    let file = file.ok_or_else(|| {
        let message =
            format!("`{name}` needs a server that asks for logins: start it with --users");
        Error::refused(Code::COMMAND_NOT_FOUND, message)
    })?;
    ebbdb_index::validate(given.as_bytes())?;
    let (given, known) = (Document::try_from(given)?, fields_of(name).unwrap_or_default());
    let is_known = |it: &str| it.starts_with('$') || known.contains(&it) || GENERIC.contains(&it);
    if let Some(field) = given.keys().skip(1).find(|field| !is_known(field)) {
        return Err(Error::Unsupported { what: format!("{field:?} in `{name}`") });
    }
    let run = |mut command: Document| {
        for field in ["writeConcern", "maxTimeMS", "$readPreference"] {
            given.get(field).map(|value| command.insert(field, value));
        }
        Ok::<_, Error>(Document::try_from(run(&RawDocumentBuf::try_from(&command)?)?)?)
    };
    let reply = if name == "usersInfo" {
        listing(&run(search(database, &given)?)?)?
    } else {
        let user = given.get_str(name).map_err(|_| bad(format!("`{name}` takes a user's name")))?;
        if file.names().map_err(bad)?.iter().any(|it| it == user) {
            let message = format!("{user:?} is in the server's file of users: use `ebb user`");
            let code = if name == "createUser" { USER_EXISTS } else { Code::ILLEGAL_OPERATION };
            return Err(Error::refused(code, message));
        }
        outcome(run(change(database, name, user, &given)?)?, database, user)?
    };
    Ok((&reply).try_into()?)
}

fn change(database: &str, name: &str, user: &str, given: &Document) -> Result<Document> {
    let roles = given.get("roles").map(|all| roles(all, database)).transpose()?;
    let needed = || roles.clone().ok_or_else(|| bad(format!("`{name}` needs `roles`")));
    let (own, roles_value) = (doc! { "_id": user, "db": database }, bson::serialize_to_bson);
    let update = match name {
        "createUser" => {
            check_name(user).map_err(bad)?;
            let verifier = verifier(given)?.ok_or_else(|| bad("`createUser` needs `pwd`"))?;
            let user =
                StoredUser { name: user.into(), db: database.into(), verifier, roles: needed()? };
            return Ok(
                doc! { "insert": COLLECTION, "documents": [bson::serialize_to_bson(&user)?] },
            );
        }
        "dropUser" => {
            return Ok(doc! { "delete": COLLECTION, "deletes": [{ "q": own, "limit": 1 }] });
        }
        "grantRolesToUser" => {
            doc! { "$addToSet": { "roles": { "$each": roles_value(&needed()?)? } } }
        }
        "revokeRolesFromUser" => doc! { "$pullAll": { "roles": roles_value(&needed()?)? } },
        _ => {
            // The user keeps its id, and so its connections.
            let verifier = verifier(given)?.map(|it| Verifier { id: None, ..it });
            let fields = verifier.as_ref().map(bson::serialize_to_document).transpose()?;
            let fields = fields.into_iter().flatten();
            let mut set: Document =
                fields.map(|(name, it)| (format!("verifier.{name}"), it)).collect();
            roles.as_ref().map(roles_value).transpose()?.map(|roles| set.insert("roles", roles));
            if set.is_empty() {
                return Err(bad("`updateUser` needs `pwd` or `roles`"));
            }
            doc! { "$set": set }
        }
    };
    Ok(doc! { "update": COLLECTION, "updates": [{ "q": own, "u": update }] })
}

fn verifier(given: &Document) -> Result<Option<Verifier>> {
    let only = Bson::from(vec![MECHANISM]);
    if given.get("mechanisms").is_some_and(|it| *it != only)
        || given.get("digestPassword").is_some_and(|it| *it != Bson::Boolean(true))
    {
        return Err(bad("the only mechanism is SCRAM-SHA-256, for which the server digests `pwd`"));
    }
    let verify = |password: &Bson| {
        Verifier::new(password.as_str().ok_or_else(|| bad("`pwd` takes a string"))?).map_err(bad)
    };
    given.get("pwd").map(verify).transpose()
}

fn roles(given: &Bson, database: &str) -> Result<Vec<Role>> {
    let malformed = || bad("`roles` takes a list, of names or of `{role, db}`");
    let role = |given: &Bson| match given {
        Bson::String(name) => Role::new(name, database),
        Bson::Document(role) if role.len() == 2 => {
            let text = |name| role.get_str(name).map_err(|_| malformed());
            Role::new(text("role")?, text("db")?)
        }
        _ => Err(malformed()),
    };
    given.as_array().ok_or_else(malformed)?.iter().map(role).collect()
}

fn outcome(mut reply: Document, database: &str, user: &str) -> Result<Document> {
    let failures = reply.get_array("writeErrors").ok();
    if let Some(failure) = failures.and_then(|all| all.first()?.as_document()) {
        return Err(match Code(failure.get_i32("code")?) {
            Code::DUPLICATE_KEY => Error::refused(
                USER_EXISTS,
                format!("there is a user {user:?}, on this database or another"),
            ),
            code => Error::refused(code, failure.get_str("errmsg")?),
        });
    }
    match reply.remove("writeConcernError") {
        Some(failure) => Ok(doc! { "writeConcernError": failure, "ok": 1.0 }),
        None if reply.get_i32("n")? == 0 => Err(Error::refused(
            Code::USER_NOT_FOUND,
            format!("there is no user {user:?} on {database:?}"),
        )),
        None => Ok(doc! { "ok": 1.0 }),
    }
}

/// The `find` for a `usersInfo`.
fn search(database: &str, given: &Document) -> Result<Document> {
    let malformed = || bad("`usersInfo` takes 1, a name, `{user, db}` or `{forAllDBs: true}`");
    let filter = match given.get("usersInfo").ok_or_else(malformed)? {
        Bson::String(user) => doc! { "_id": user, "db": database },
        Bson::Document(all) if *all == doc! { "forAllDBs": true } => doc! {},
        Bson::Document(one) => {
            let text = |name| one.get_str(name).map_err(|_| malformed());
            doc! { "_id": text("user")?, "db": text("db")? }
        }
        Bson::Int32(1) | Bson::Int64(1) | Bson::Double(1.0) => doc! { "db": database },
        _ => return Err(malformed()),
    };
    Ok(doc! { "find": COLLECTION, "filter": filter, "batchSize": i32::MAX, "singleBatch": true })
}

fn listing(found: &Document) -> Result<Document> {
    let describe = |user: &Bson| {
        let StoredUser { name, db, roles, .. } = bson::deserialize_from_bson(user.clone())?;
        let (id, roles) = (format!("{db}.{name}"), bson::serialize_to_bson(&roles)?);
        Ok(doc! { "_id": id, "user": name, "db": db, "roles": roles, "mechanisms": [MECHANISM] })
    };
    let users = found.get_document("cursor")?.get_array("firstBatch")?.iter().map(describe);
    Ok(doc! { "users": users.collect::<Result<Vec<_>>>()?, "ok": 1.0 })
}
