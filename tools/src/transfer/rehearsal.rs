//! Making a dump's collections and indexes in a scratch store, before anything changes in the real one.
//!
//! Only the store knows which indexes are the same, since a filter has many spellings. So its
//! refusals decide what is left out.

use super::adapt::{is_on, unbuilt_kind};
use super::metadata::{COLLATION, PARTIAL, TTL, VALIDATOR, create_index, title};
use super::{Contents, Documents, Name, Part};
use crate::literal::number::as_double;
use crate::{Error, Result};
use bson::{Bson, Document, doc};
use ebbdb::{Code, Store};

/// Without its filter, say, a TTL index would expire every document.
const MEND_INDEX: &str = "Remove that whole index from the file, since a part of it may expire \
                          other documents than all of it did";
const LOSES_COLLATION: &str = "loses its `collation`, so strings compare byte by byte";
const MEND_OPTIONS: &str = "Correct the options in the file";

impl Contents {
    /// Afterwards the store takes each part's indexes, in their order. `scratch` must be empty.
    pub fn rehearse(&mut self, scratch: &Store) -> Result<()> {
        self.parts.iter_mut().try_for_each(|part| part.rehearse(scratch, &mut self.passed_over))
    }
}

impl Part {
    fn rehearse(&mut self, scratch: &Store, losses: &mut Vec<String>) -> Result<()> {
        if let Some(refusal) = lack_of_collation(scratch, &self.metadata.options) {
            self.metadata.options.remove(COLLATION);
            losses.push(format!("{} {LOSES_COLLATION}: {refusal}", self.name));
        }
        let mut created = self.metadata.create_collection(scratch, &self.name);
        if let Err(refusal) = &created
            && refusal.code() == Some(Code::NOT_IMPLEMENTED)
            && self.metadata.options.remove(VALIDATOR).is_some()
        {
            let loss = "loses its `validator`, so later writes are not checked";
            losses.push(format!("{} {loss}: {refusal}", self.name));
            created = self.metadata.create_collection(scratch, &self.name);
        }
        created.map_err(|error| self.advise(error, MEND_OPTIONS))?;
        let mut indexes = std::mem::take(&mut self.metadata.indexes);
        // Of the lifetimes on one field and the same documents, only the shortest takes effect. And
        // a field may get a second index after its TTL index, but not before.
        let lifetime = |index: &Document| index.get(TTL).and_then(as_double).map(|s| s as i64);
        indexes.sort_by_key(|index| (!index.contains_key(TTL), lifetime(index)));
        for index in indexes {
            let title = title(&index);
            let mut lose = |loss: &str| losses.push(format!("{}: {title} {loss}", self.name));
            let kept = fit_in(scratch, &self.name, index, &mut lose);
            let kept = kept.map_err(|error| self.advise(error.with_lead(&title), MEND_INDEX))?;
            self.metadata.indexes.extend(kept);
        }
        Ok(())
    }

    /// Adds the way around an error. An archive cannot be edited.
    fn advise(&self, error: Error, edit: &str) -> Error {
        error.in_file(&self.origin).with_note(&match self.documents {
            Documents::Archived => format!("Add --exclude {} to restore the rest", self.name),
            _ => format!("{edit}, or add --exclude {}", self.name),
        })
    }
}

/// Makes as much of `index` as the earlier ones leave room for, and gives that.
///
/// The store's words for a conflict are not passed on. They advise a `collMod` or a drop, which
/// whoever reads them would run on the real store.
fn fit_in(
    scratch: &Store,
    name: &Name,
    mut index: Document,
    lose: &mut impl FnMut(&str),
) -> Result<Option<Document>> {
    if let Some(refusal) = lack_of_collation(scratch, &index) {
        if index.contains_key(TTL) && index.get_document(PARTIAL).is_ok_and(compares_strings) {
            return Err(
                refusal.with_note("Without its `collation` the index would expire other documents")
            );
        }
        index.insert(COLLATION, doc! { "locale": "simple" });
        lose(&format!("{LOSES_COLLATION}: {refusal}"));
    }
    let is_unbuilt = index.get_document("key").is_ok_and(|key| unbuilt_kind(key).is_some());
    let Err(refusal) = create_index(scratch, name, &index) else { return Ok(Some(index)) };
    match refusal.code() {
        Some(Code::INDEX_OPTIONS_CONFLICT) if index.remove(TTL).is_some() => {
            lose("loses its lifetime, since another on its field ends no later");
            fit_in(scratch, name, index, lose)
        }
        Some(Code::INDEX_OPTIONS_CONFLICT) => {
            lose("repeats another, and is left out");
            Ok(None)
        }
        Some(Code::INDEX_KEY_SPECS_CONFLICT) => {
            Err(Error::invalid("a different index of the dump has the same name"))
        }
        // Without a TTL index the documents would outlive their deadlines.
        Some(Code::NOT_IMPLEMENTED) if !index.contains_key(TTL) => {
            let is_unique = is_on(&index, "unique");
            let effect = if is_unique { ", and its keys may now repeat" } else { "" };
            lose(&format!("is left out{effect}: {refusal}"));
            Ok(None)
        }
        // An old release took options that a new one does not, and nothing rests on such an index.
        _ if is_unbuilt => {
            lose(&format!("is left out: {refusal}"));
            Ok(None)
        }
        _ => Err(refusal),
    }
}

/// The store's refusal, if these are the options of a collection or an index with a collation that it
/// lacks.
fn lack_of_collation(scratch: &Store, options: &Document) -> Option<Error> {
    let query = doc! { "count": "any", COLLATION: options.get(COLLATION)? };
    let refusal = scratch.database("any").run_command(query).err()?;
    (refusal.code() == Code::NOT_IMPLEMENTED).then(|| refusal.into())
}

/// Whether a filter compares a field with a string. Under a collation even equality may differ, as
/// between `Guest` and `guest`.
fn compares_strings(filter: &Document) -> bool {
    filter.iter().any(|(name, test)| match test {
        Bson::Array(clauses) if name.starts_with('$') => {
            clauses.iter().filter_map(Bson::as_document).any(compares_strings)
        }
        Bson::Document(operators) if operators.keys().all(|name| name.starts_with('$')) => {
            // The name of a type is not compared with anything.
            operators.iter().any(|(name, operand)| name != "$type" && holds_string(operand))
        }
        value => holds_string(value),
    })
}

fn holds_string(value: &Bson) -> bool {
    match value {
        Bson::Document(parts) => parts.values().any(holds_string),
        Bson::Array(parts) => parts.iter().any(holds_string),
        other => matches!(other, Bson::String(_) | Bson::Symbol(_)),
    }
}
