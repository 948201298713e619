//! Which collections a dump holds.

use super::dump_names::{Files, Listing, collection_of};
use super::input::Records;
use super::metadata::Metadata;
use super::{Input, Name, Stop};
use crate::{Error, Result};
use ebbdb::Store;
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Contents {
    /// In the order of their names.
    pub parts: Vec<Part>,
    /// What the dump has that is not restored, in words.
    pub passed_over: Vec<String>,
}

/// One collection of a dump.
pub(crate) struct Part {
    pub name: Name,
    pub documents: Option<PathBuf>,
    pub metadata: Metadata,
    /// The file that messages about its options and indexes name.
    origin: PathBuf,
}

impl Part {
    /// Gives `take` its documents, if it has a file of them.
    pub fn read(
        &self,
        progress: &ProgressBar,
        stop: &Stop,
        take: impl FnOnce(Records) -> Result<()>,
    ) -> Result<()> {
        let Some(path) = &self.documents else { return Ok(()) };
        let records = Input::open(path, progress, stop)
            .and_then(|input| input.records(0, &[], bson::DateTime::now()));
        let taken = records
            .and_then(|records| take(records.ok_or_else(|| Error::invalid("it is not BSON"))?));
        taken.map_err(|error| error.in_file(path.display()))
    }

    pub fn create(&self, store: &Store) -> Result<()> {
        self.metadata.create(store, &self.name).map_err(|e| e.in_file(self.origin.display()))
    }
}

impl Contents {
    /// `dump` holds a folder for each database, or is one of those folders.
    pub fn of(dump: &Path, excluded: &[Name]) -> Result<Self> {
        let (mut contents, mut top) = (Self::default(), Listing::of(dump)?);
        if !top.folders.is_empty() && top.collections.remove("oplog").is_some() {
            let remark =
                "oplog.bson is not replayed, so writes made during the dump may be missing";
            contents.passed_over.push(remark.into());
        }
        for folder in &top.folders {
            contents.add(folder, Listing::of(folder)?, excluded)?;
        }
        contents.add(dump, top, excluded)?;
        if contents.parts.is_empty() {
            let message =
                "this is no dump: neither it nor a folder in it has a collection's .bson file";
            return Err(Error::invalid(message).in_file(dump.display()));
        }
        let is_there = |name: &&Name| contents.parts.iter().any(|part| part.name == **name);
        if let Some(name) = excluded.iter().find(|name| !is_there(name)) {
            return Err(Error::invalid(format!("the dump has no collection {name} to exclude")));
        }
        contents.parts.retain(|part| !excluded.contains(&part.name));
        contents.parts.sort_by(|a, b| a.name.cmp(&b.name));
        contents.check()?;
        Ok(contents)
    }

    fn add(&mut self, folder: &Path, listing: Listing, excluded: &[Name]) -> Result<()> {
        // `.` has no name of its own.
        let named = folder.file_name().map(PathBuf::from).or_else(|| folder.canonicalize().ok());
        let database = named.as_deref().and_then(Path::file_name).unwrap_or_default();
        for (stem, Files { documents, metadata }) in listing.collections {
            let read = |path: &PathBuf| Metadata::read(path).map_err(|e| e.in_file(path.display()));
            let origin = metadata.as_ref().or(documents.as_ref()).cloned().unwrap_or_default();
            let is_bare = metadata.is_none();
            let by_file = Name {
                database: database.to_string_lossy().into(),
                collection: collection_of(&stem),
            };
            // Its being unreadable may be why it is excluded.
            let metadata = metadata.filter(|_| !excluded.contains(&by_file));
            let metadata = metadata.as_ref().map(read).transpose()?.unwrap_or_default();
            // A file that was renamed gives its collection the new name, as with mongorestore.
            let was_cut = by_file.collection.contains('$');
            let collection = metadata.collection.clone().filter(|_| was_cut);
            let name = Name { collection: collection.unwrap_or(by_file.collection), ..by_file };
            if name.collection.starts_with("system.") || name.collection.starts_with("$admin.") {
                self.passed_over.push(format!("{name} is MongoDB's own, and is left out"));
                continue;
            }
            if is_bare {
                self.passed_over
                    .push(format!("{name} has no metadata file, and so gets no indexes"));
            }
            self.parts.push(Part { name, documents, metadata, origin });
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        // A view or a time series has no such file, and is refused for what it is.
        let is_plain = |part: &&Part| {
            !["viewOn", "timeseries"].iter().any(|o| part.metadata.options.contains_key(o))
        };
        let lacking = self.parts.iter().filter(is_plain).find(|part| part.documents.is_none());
        let twice = self.parts.windows(2).find(|pair| pair[0].name == pair[1].name);
        let (part, fault) = match (lacking, twice) {
            (Some(part), _) => (part, "its .bson file is missing, so the dump is not whole"),
            (_, Some(pair)) => (&pair[1], "another file holds a collection of the same name"),
            (None, None) => return Ok(()),
        };
        let message = format!("{fault}. Mend that, or add --exclude {}", part.name);
        Err(Error::invalid(message).in_file(part.origin.display()))
    }
}
