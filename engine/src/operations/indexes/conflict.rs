//! How a new index, or a new TTL, can conflict with the indexes that a collection has.
//!
//! Whoever follows the advice in these refusals must lose nothing that they did not ask to lose.
//! So a `collMod` is offered only for an index that covers the very documents that were meant.

use super::unbuilt::Unbuilt;
use super::{IndexRef, IndexSpec};
use crate::error::{Code, Error, Result};
use crate::storage::CollectionDef;

/// Refuses `wanted` unless `present`, which has its name or its entries, is that very index.
pub(super) fn check_is_same(
    collection: &CollectionDef,
    present: &IndexSpec,
    wanted: &IndexSpec,
) -> Result<()> {
    let IndexSpec { name, expire_after_secs, hidden, .. } = present;
    if !present.is_equivalent_to(wanted) {
        let message = format!(
            "the name {name:?} belongs to a different index, {}. To have both, give the new one \
             another `name`.{} To replace it, drop it first: {}",
            present.to_document()?,
            expire_after_secs.map_or("", |_| " This one then goes on expiring what it covers."),
            cost_of_dropping(present)
        );
        return Err(Error::refused(Code::INDEX_KEY_SPECS_CONFLICT, message));
    }
    Err(options_conflict(match wanted.expire_after_secs {
        Some(seconds) if Some(seconds) != *expire_after_secs => format!(
            "the index {name:?} exists with {}. {}",
            lifetime_of(present),
            change_of_ttl(collection, present, seconds)
        ),
        None if expire_after_secs.is_some() => format!(
            "the index {name:?} exists with a TTL, and serves queries as it is. To remove the \
             TTL, drop the index first: {}",
            cost_of_dropping(present)
        ),
        _ if present.unbuilt.as_ref().map(Unbuilt::settings)
            != wanted.unbuilt.as_ref().map(Unbuilt::settings) =>
        {
            format!(
                "this index exists with other options, {}. To replace it, drop it first: {}",
                present.to_document()?,
                cost_of_dropping(present)
            )
        }
        _ if *name != wanted.name => format!("this index exists already, named {name:?}"),
        _ if *hidden != wanted.hidden => format!(
            "the index {name:?} exists with `hidden: {hidden}`. To change it, {}",
            coll_mod(collection, present, &format!("hidden: {}", wanted.hidden))
        ),
        _ => return Ok(()),
    }))
}

/// An index that gains a TTL must be the only one of its field over its documents.
pub(super) fn check_field_is_free<'a>(
    collection: &CollectionDef,
    expiring: &IndexSpec,
    seconds: i32,
    others: impl Iterator<Item = &'a IndexSpec>,
) -> Result<()> {
    let is_rival = |other: &&IndexSpec| {
        other.single_field() == expiring.single_field() && other.covers_the_same_as(expiring)
    };
    let rivals: Vec<_> = others.filter(is_rival).collect();
    let with_ttl = rivals.iter().find(|rival| rival.expire_after_secs.is_some());
    let Some(rival) = with_ttl.or(rivals.first()) else { return Ok(()) };
    // This same rule would refuse the `collMod` of one among several that have no TTL.
    let is_alone = rivals.len() == 1 && !exists(collection, expiring);
    let advice = if rival.expire_after_secs == Some(seconds) {
        "They expire as you ask already".into()
    } else if with_ttl.is_some() || is_alone {
        change_of_ttl(collection, rival, seconds)
    } else {
        "Keep one of those indexes, a unique one if there is one, drop the others, and give it \
         the TTL with `collMod`. Dropping an index deletes no document"
            .into()
    };
    Err(options_conflict(format!(
        "the index {:?}, with {}, has the same field and covers the same documents. {advice}",
        rival.name,
        lifetime_of(rival)
    )))
}

pub(super) fn check_not_capped(collection: &CollectionDef, code: Code) -> Result<()> {
    if collection.cap.is_some() {
        return Err(Error::refused(
            code,
            "a capped collection cannot have a TTL index: use a collection that is not capped",
        ));
    }
    Ok(())
}

fn options_conflict(message: String) -> Error {
    Error::refused(Code::INDEX_OPTIONS_CONFLICT, message)
}

fn exists(collection: &CollectionDef, index: &IndexSpec) -> bool {
    super::listed(collection).any(|other| IndexRef::Name(&index.name).names_spec(other))
}

fn lifetime_of(index: &IndexSpec) -> String {
    index.expire_after_secs.map_or("no TTL".into(), |old| format!("`expireAfterSeconds` {old}"))
}

fn cost_of_dropping(index: &IndexSpec) -> &'static str {
    match index.unique {
        true => "that deletes no document, but duplicates can then be written",
        false => "that deletes no document",
    }
}

fn change_of_ttl(collection: &CollectionDef, index: &IndexSpec, seconds: i32) -> String {
    let is_shorter = index.expire_after_secs.is_none_or(|old| seconds < old);
    let warning = "The new TTL at once expires what is older, which `dryRun: true` counts. ";
    format!(
        "{}To change it, {}",
        if is_shorter && exists(collection, index) { warning } else { "" },
        coll_mod(collection, index, &format!("expireAfterSeconds: {seconds}"))
    )
}

/// The database is named because another may have a collection and an index of the same names.
fn coll_mod(collection: &CollectionDef, index: &IndexSpec, setting: &str) -> String {
    if !exists(collection, index) {
        return "edit this request, which lists both indexes".into();
    }
    format!(
        "run this in the database {:?}: db.runCommand({{collMod: {:?}, index: {{name: {:?}, {setting}}}}})",
        collection.namespace.database(),
        collection.namespace.collection(),
        index.name
    )
}
