//! Asking before a command that would expire documents which are live.

use super::handle::Database;
use crate::literal::number::as_integer;
use crate::render::report::{count, counted};
use crate::{Error, Result};
use bson::{Bson, Document};
use std::rc::Rc;

/// Puts a question to the user, and says whether the answer was yes.
pub(super) type Ask = Rc<dyn Fn(&str) -> bool>;

/// Fails if `command` would expire documents at once and the user does not want that.
pub(super) fn confirm(database: &Database, command: &Document, ask: &Ask) -> Result<()> {
    let Some(collection) = sets_a_ttl(command) else { return Ok(()) };
    let mut rehearsal = command.clone();
    rehearsal.insert("dryRun", true);
    let preview = database.backend.run(&database.name, rehearsal)?;
    let number = |name| preview.get(name).and_then(as_integer).unwrap_or(0).unsigned_abs();
    let (doomed, live) = (number("expiringAtOnce"), number("liveDocuments"));
    let question = format!(
        "This expires {} of the {} in {}.{collection} at once, and for good. Go on?",
        count(doomed),
        counted(live, "document"),
        database.name
    );
    if doomed == 0 || ask(&question) { Ok(()) } else { Err(Error::invalid("nothing was changed")) }
}

/// The collection, if the command gives one of its indexes a lifetime.
fn sets_a_ttl(command: &Document) -> Option<&str> {
    let has_ttl = |index: &Bson| {
        index.as_document().is_some_and(|index| {
            index.get("expireAfterSeconds").is_some_and(|seconds| *seconds != Bson::Null)
        })
    };
    let (name, collection) = command.iter().next()?;
    let sets = match name.as_str() {
        "createIndexes" => command.get_array("indexes").ok()?.iter().any(has_ttl),
        "collMod" => has_ttl(command.get("index")?),
        _ => false,
    };
    collection.as_str().filter(|_| sets && !command.get_bool("dryRun").unwrap_or(false))
}
