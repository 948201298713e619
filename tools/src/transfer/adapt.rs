//! Options and indexes of any MongoDB release, as EbbDB can keep them.
//!
//! What only tuned MongoDB's storage is dropped. What EbbDB lacks is left out and named, if the
//! documents and their deadlines are the same without it. Otherwise it is refused.

use super::Name;
use super::metadata::{
    COLLATION, EXPIRE_INTO, MAX_BYTES, Metadata, NEVER_EVICT, PARTIAL, REQUIRE_EXPIRY, TIME_SERIES,
    TTL, VALIDATOR, title,
};
use crate::error::excerpt;
use crate::literal::number::as_double;
use crate::{Error, Result};
use bson::{Bson, Document, doc};
use ebbdb::Index;

#[rustfmt::skip]
const KEPT_OPTIONS: [&str; 12] = [
    "capped", "size", "max", REQUIRE_EXPIRY, EXPIRE_INTO, VALIDATOR, "validationAction",
    "validationLevel", TIME_SERIES, TTL, MAX_BYTES, NEVER_EVICT,
];
/// They change no answer, or belong to an option that is named.
const IDLE_OPTIONS: &str = "$nExtents autoIndexId clusteredIndex create flags idIndex \
    indexOptionDefaults noPadding recordIdsReplicated storageEngine temp usePowerOf2Sizes \
    writeConcern";

const KEPT_IN_INDEX: [&str; 8] =
    ["key", "name", "unique", "sparse", "background", "hidden", PARTIAL, TTL];
/// Kept in a text, geospatial, hashed or wildcard index.
const KEPT_IN_UNBUILT: &str = "2dsphereIndexVersion bits coarsestIndexedLevel default_language \
    finestIndexedLevel language_override max min textIndexVersion weights wildcardProjection";
/// Old drivers stored their write concern in an index, and old servers an `_id`.
const IDLE_IN_INDEX: &str = "2dsphereIndexVersion _id bits bucketSize default_language dropDups \
    fsync j language_override max min ns safe storageEngine textIndexVersion v w wtimeout";

/// Changes `metadata` so that the collection can be made, and says in words what it has lost.
pub(super) fn adapt(metadata: &mut Metadata, name: &Name) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let (options, indexes) = (&mut metadata.options, &mut metadata.indexes);
    adapt_options(options, &mut losses)?;
    *indexes = std::mem::take(indexes)
        .into_iter()
        .filter_map(|index| adapt_index(index, &mut losses))
        .collect();
    if options.contains_key(COLLATION) {
        // An index is listed with no collation if it has the simple one, and would now inherit.
        for index in indexes.iter_mut() {
            index.entry(COLLATION).or_insert_with(|| doc! { "locale": "simple" }.into());
        }
    }
    if options.contains_key("capped") && indexes.iter().any(|index| index.contains_key(TTL)) {
        uncap(options);
        losses.push("a capped collection cannot have a TTL index, so it loses its cap".into());
    }
    Ok(losses.into_iter().map(|loss| format!("{name}: {loss}")).collect())
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Whether an option asks for nothing.
fn is_off(value: &Bson) -> bool {
    match value {
        Bson::Null | Bson::Undefined | Bson::Boolean(false) => true,
        Bson::Document(settings) => {
            settings.is_empty()
                || matches!(settings.get_str("locale"), Ok("simple"))
                || matches!(settings.get_bool("enabled"), Ok(false))
        }
        other => as_double(other) == Some(0.0),
    }
}

fn is_collation(option: &str, value: &Bson) -> bool {
    option == COLLATION && !is_off(value)
}

pub(super) fn is_on(document: &Document, option: &str) -> bool {
    document.get(option).is_some_and(|value| !is_off(value))
}

fn uncap(options: &mut Document) {
    for option in ["capped", "size", "max"] {
        options.remove(option);
    }
}

fn adapt_options(options: &mut Document, losses: &mut Vec<String>) -> Result<()> {
    if !options.contains_key(TIME_SERIES)
        && options.remove(TTL).as_ref().and_then(as_double).is_some()
    {
        return Err(Error::invalid(
            "its documents expire by their `_id`, and EbbDB does not support `expireAfterSeconds` \
             on a collection: they need a TTL index on another field",
        ));
    }
    // Without `capped`, `size` once reserved space.
    if !is_on(options, "capped") {
        uncap(options);
    }
    for (option, value) in std::mem::take(options) {
        if (KEPT_OPTIONS.contains(&&*option) && value != Bson::Null)
            || is_collation(&option, &value)
        {
            options.insert(option, value);
        } else if !is_off(&value) && !is_among(IDLE_OPTIONS, &option) {
            losses.push(format!("EbbDB lacks the option {}", excerpt(&option)));
        }
    }
    Ok(())
}

/// `None` if it is left out.
fn adapt_index(mut given: Document, losses: &mut Vec<String>) -> Option<Document> {
    // The store has the words for an index that is malformed.
    let Ok(key) = given.get_document("key").cloned() else { return Some(given) };
    let kind = unbuilt_kind(&key);
    if key.keys().eq(["_id"]) && kind.is_none() && !given.contains_key(TTL) {
        return None;
    }
    if !given.contains_key("name") {
        given.insert("name", Index::default_name(&key));
    }
    let title = title(&given);
    if let Some(kind) = kind {
        let is_unique = is_on(&given, "unique");
        if is_unique || !is_among("text 2d 2dsphere hashed wildcard", kind) {
            let (which, effect) =
                if is_unique { ("unique ", ", and its keys may now repeat") } else { ("", "") };
            let kind = excerpt(kind);
            losses
                .push(format!("EbbDB lacks {which}{kind} indexes, so {title} is left out{effect}"));
            return None;
        }
        if given.remove(TTL).is_some() {
            losses.push(format!("{title} loses a lifetime that MongoDB does not apply either"));
        }
    }
    let mut index = Document::new();
    for (option, value) in given {
        let is_kept = KEPT_IN_INDEX.contains(&&*option)
            || is_collation(&option, &value)
            || (kind.is_some() && is_among(KEPT_IN_UNBUILT, &option));
        if is_kept && (value != Bson::Null || option == TTL) {
            index.insert(option, value);
        } else if !is_among(IDLE_IN_INDEX, &option)
            && (!is_off(&value) || as_double(&value).is_some())
        {
            losses
                .push(format!("{title} loses the option {}, which EbbDB lacks", excerpt(&option)));
        }
    }
    Some(index)
}

/// The kind of an index that is no ordered one, such as `text`. MongoDB expires nothing by those.
pub(super) fn unbuilt_kind(key: &Document) -> Option<&str> {
    key.iter().find_map(|(path, direction)| match direction.as_str() {
        Some(kind) if !kind.is_empty() => Some(kind),
        _ => path.ends_with("$**").then_some("wildcard"),
    })
}
