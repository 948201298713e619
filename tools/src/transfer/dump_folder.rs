//! The collections in mongodump's directory, with their metadata.

use super::dump_contents::{Documents, Part};
use super::dump_names::{Files, Listing, collection_of};
use super::metadata::Metadata;
use super::{Input, Name, Stop};
use crate::{Error, Result};
use bson::Document;
use indicatif::ProgressBar;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) const NO_OPLOG: &str =
    "oplog.bson is not replayed, so writes made during the dump may be missing";
/// Before MongoDB 2.2 there were no metadata files, and this collection held a database's indexes.
const INDEXES: &str = "system.indexes";

/// The collections in `dump` and in its folders.
pub(super) fn all(dump: &Path, excluded: &[Name], remarks: &mut Vec<String>) -> Result<Vec<Part>> {
    let (mut parts, mut top) = (Vec::new(), Listing::of(dump)?);
    for folder in &top.folders {
        let listing = match Listing::of(folder) {
            // Only root may list it.
            Err(_) if folder.ends_with("lost+found") => continue,
            listing => listing?,
        };
        for inner in listing.folders.iter().filter(|inner| holds_collections(inner)) {
            remarks.push(format!("{} lies too deep, and is left out", inner.display()));
        }
        parts.extend(in_folder(folder, listing, excluded)?);
    }
    if !top.folders.is_empty() && top.collections.remove("oplog").is_some() {
        remarks.push(NO_OPLOG.into());
    }
    if !parts.is_empty() && database_of(dump).contains(['.', ' ', '$']) {
        let strays = std::mem::take(&mut top.collections).into_keys();
        remarks.extend(strays.map(|stem| format!("{stem} is in no database, and is left out")));
    }
    parts.extend(in_folder(dump, top, excluded)?);
    Ok(parts)
}

fn holds_collections(folder: &Path) -> bool {
    Listing::of(folder).is_ok_and(|listing| !listing.collections.is_empty())
}

/// The collection whose documents are in `file`.
pub(super) fn one(file: &Path, excluded: &[Name]) -> Result<Part> {
    let folder = file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let mut listing = Listing::of(folder)?;
    let is_it =
        |files: &Files| files.documents.as_deref().map(Path::file_name) == Some(file.file_name());
    listing.collections.retain(|stem, files| is_it(files) || stem == INDEXES);
    let message = "this is one file, and not one of a dump. `ebb import DIR DB.COLL FILE` loads it";
    let part = in_folder(folder, listing, excluded)?.pop();
    part.ok_or_else(|| Error::invalid(message).in_file(file.display()))
}

fn database_of(folder: &Path) -> String {
    // `.` has no name of its own.
    let named = folder.file_name().map(PathBuf::from).or_else(|| folder.canonicalize().ok());
    named.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into()
}

fn in_folder(folder: &Path, mut listing: Listing, excluded: &[Name]) -> Result<Vec<Part>> {
    let database = database_of(folder);
    let old_indexes = listing.collections.remove(INDEXES).and_then(|files| files.documents);
    let mut parts = Vec::new();
    for (stem, Files { documents, metadata }) in listing.collections {
        let origin = metadata.as_ref().or(documents.as_ref()).cloned().unwrap_or_default();
        let mut name = Name { database: database.clone(), collection: collection_of(&stem) };
        // Its being unreadable may be why it is excluded.
        let metadata = match metadata.filter(|_| !excluded.contains(&name)) {
            Some(path) => open(&path)
                .and_then(|input| Metadata::parse(input.into_bytes()))
                .map_err(|error| error.in_file(path.display()))?,
            None => Metadata::default(),
        };
        // A file that was renamed gives its collection the new name, as with mongorestore.
        let was_cut = name.collection.contains('$');
        name.collection =
            metadata.collection.clone().filter(|_| was_cut).unwrap_or(name.collection);
        let documents = documents.map_or(Documents::Missing, Documents::File);
        parts.push(Part { name, documents, metadata, origin: origin.display().to_string() });
    }
    let is_bare = |part: &Part| !part.metadata.is_given && !excluded.contains(&part.name);
    if let Some(path) = old_indexes.filter(|_| parts.iter().any(is_bare)) {
        let mut indexes = indexes_in(&path).map_err(|error| error.in_file(path.display()))?;
        for part in parts.iter_mut().filter(|part| is_bare(part)) {
            let Some(indexes) = indexes.remove(&part.name.collection) else { continue };
            part.metadata = Metadata { is_given: true, indexes, ..Metadata::default() };
            part.origin = format!("{}: {}", path.display(), part.name);
        }
    }
    Ok(parts)
}

fn open(path: &Path) -> Result<Input> {
    Input::open(path, &ProgressBar::hidden(), &Stop::default())
}

/// By collection. An index names its database too, but the folder may have been renamed.
fn indexes_in(path: &Path) -> Result<BTreeMap<String, Vec<Document>>> {
    let mut indexes = BTreeMap::<_, Vec<_>>::new();
    for record in open(path)?.dumped_records() {
        let record = record?;
        let index = Document::try_from(record.validated()?)?;
        let name = index.get_str("ns").ok().and_then(|name| name.parse::<Name>().ok());
        let nameless = || record.place.locate(Error::invalid("this index has no `ns`"));
        indexes.entry(name.ok_or_else(nameless)?.collection).or_default().push(index);
    }
    Ok(indexes)
}
