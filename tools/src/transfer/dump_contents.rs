//! Which collections a dump holds, be it a directory, one file of such a directory, or an archive.

use super::adapt::adapt;
use super::archive::Archive;
use super::dump_folder;
use super::metadata::{Metadata, TIME_SERIES};
use super::{Input, Kind, Name, Replay, Run, Stop};
use crate::{Error, Result};
use ebbdb::Store;
use indicatif::ProgressBar;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Contents {
    /// In the order of their names.
    pub parts: Vec<Part>,
    /// What the dump has that is not restored, in words.
    pub passed_over: Vec<String>,
    archive: Option<Replay>,
}

/// One collection of a dump.
pub(crate) struct Part {
    pub name: Name,
    pub documents: Documents,
    pub metadata: Metadata,
    /// What messages about its options and indexes name: a file, or its place in an archive.
    pub origin: String,
}

/// Where a collection's documents are.
#[derive(PartialEq)]
pub(crate) enum Documents {
    File(PathBuf),
    Archived,
    Missing,
}

impl Part {
    pub fn create(&self, store: &Store) -> Result<()> {
        self.metadata.create(store, &self.name).map_err(|error| error.in_file(&self.origin))
    }
}

impl Contents {
    /// `dump` holds a folder for each database, or is one of those folders.
    pub fn of_folder(dump: &Path, excluded: &[Name]) -> Result<Self> {
        let mut contents = Self::default();
        let parts = dump_folder::all(dump, excluded, &mut contents.passed_over)?;
        if parts.is_empty() {
            let message =
                "this is no dump: neither it nor a folder in it has a collection's .bson file";
            return Err(Error::invalid(message).in_file(dump.display()));
        }
        contents.with(parts, excluded)
    }

    /// `file` is a collection's `.bson` file in the folder of its database.
    pub fn of_file(file: &Path, excluded: &[Name]) -> Result<Self> {
        let part = dump_folder::one(file, excluded)?;
        Self::default().with(vec![part], excluded)
    }

    pub fn of_archive(input: Input, excluded: &[Name]) -> Result<Self> {
        assert!(input.kind == Kind::Archive);
        let title = input.title.clone();
        let in_file = |error: Error| error.in_file(&title);
        let replay = input.into_replay().map_err(in_file)?;
        let opened = replay.open(&ProgressBar::hidden()).and_then(Archive::open);
        let (_, listed) = opened.map_err(in_file)?;
        let mut contents = Self { archive: Some(replay), ..Self::default() };
        let mut parts = Vec::new();
        for (name, metadata) in listed {
            // Only the oplog is in no database.
            if name.database.is_empty() {
                contents.passed_over.push(dump_folder::NO_OPLOG.into());
                continue;
            }
            let origin = format!("{title}: {name}");
            let metadata = if excluded.contains(&name) { "" } else { &metadata };
            let metadata = Metadata::parse(metadata.as_bytes()).map_err(|e| e.in_file(&origin))?;
            parts.push(Part { name, documents: Documents::Archived, metadata, origin });
        }
        contents.with(parts, excluded)
    }

    fn with(mut self, mut parts: Vec<Part>, excluded: &[Name]) -> Result<Self> {
        let is_there = |name: &&Name| parts.iter().any(|part| part.name == **name);
        if let Some(name) = excluded.iter().find(|name| !is_there(name)) {
            return Err(Error::invalid(format!("the dump has no collection {name} to exclude")));
        }
        join_series(&mut parts, excluded);
        parts.retain(|part| !excluded.contains(&part.name));
        parts.sort_by(|a, b| a.name.cmp(&b.name));
        parts.into_iter().try_for_each(|part| self.add(part))?;
        Ok(self)
    }

    fn add(&mut self, mut part: Part) -> Result<()> {
        let name = &part.name;
        if name.collection.starts_with("system.buckets.") {
            let message = format!(
                "these are the documents of a `timeseries` collection whose metadata file is not \
                 restored with them. Restore the folder that has both, or add --exclude {name}"
            );
            return Err(Error::invalid(message).in_file(&part.origin));
        }
        if name.collection.starts_with("system.") || name.collection.starts_with('$') {
            self.passed_over.push(format!("{name} is MongoDB's own, and is left out"));
            return Ok(());
        }
        let options = &part.metadata.options;
        if options.contains_key("viewOn") && !options.contains_key(TIME_SERIES) {
            self.passed_over.push(format!("{name} is a view, which EbbDB lacks, and is left out"));
            return Ok(());
        }
        if self.parts.last().is_some_and(|last| last.name == *name) {
            let message = format!(
                "the dump has another collection of the same name. Mend that, or add --exclude {name}"
            );
            return Err(Error::invalid(message).in_file(&part.origin));
        }
        if !part.metadata.is_given {
            self.passed_over.push(format!("{name} has no metadata, and so gets no indexes"));
        }
        let losses = adapt(&mut part.metadata, name).map_err(|error| {
            error
                .in_file(&part.origin)
                .with_note(&format!("Add --exclude {name} to restore the rest"))
        });
        self.passed_over.extend(losses?);
        if part.documents == Documents::Missing {
            self.passed_over.push(format!("{name} has no .bson file, and so gets no documents"));
        }
        self.parts.push(part);
        Ok(())
    }

    /// How many bytes [`Contents::read`] reads.
    pub fn bytes(&self) -> u64 {
        let files = self.parts.iter().filter_map(|part| match &part.documents {
            Documents::File(path) => Some(path.metadata().ok()?.len()),
            Documents::Archived | Documents::Missing => None,
        });
        files.chain(self.archive.as_ref().map(Replay::bytes)).sum()
    }

    /// Gives `take` the documents in the dump's order: each run of one collection with its
    /// position in `parts`, and `None` after a collection's last run.
    pub fn read(
        &self,
        progress: &ProgressBar,
        stop: &Stop,
        mut take: impl FnMut(usize, Option<Run>) -> Result<()>,
    ) -> Result<()> {
        if let Some(replay) = &self.archive {
            let take = |position: usize, run: Option<Run>| {
                take(position, run).map_err(|error| error.in_file(&self.parts[position].origin))
            };
            let names = self.parts.iter().map(Part::name_of_documents);
            let opened = replay.open(progress).and_then(Archive::open);
            let read = opened.and_then(|(archive, _)| archive.read(names, take));
            return read.map_err(|error| error.in_file_unless_named(&replay.title));
        }
        self.parts.iter().enumerate().try_for_each(|(position, part)| {
            if let Documents::File(path) = &part.documents {
                Input::open(path, progress, stop)
                    .and_then(|input| take(position, Some(&mut input.dumped_records())))
                    .map_err(|error| error.in_file(path.display()))?;
            }
            take(position, None)
        })
    }
}

impl Part {
    fn is_series(&self) -> bool {
        self.metadata.options.contains_key(TIME_SERIES)
    }

    fn name_of_documents(&self) -> Name {
        if self.is_series() { buckets_of(&self.name) } else { self.name.clone() }
    }
}

/// The name under which mongodump writes the documents of a time series.
fn buckets_of(series: &Name) -> Name {
    Name { collection: format!("system.buckets.{}", series.collection), ..series.clone() }
}

/// Gives each time series its file of documents.
fn join_series(parts: &mut Vec<Part>, excluded: &[Name]) {
    // The metadata of what is excluded has not been read.
    let series = parts.iter().filter(|part| part.is_series() || excluded.contains(&part.name));
    let wanted: BTreeSet<_> = series.map(|part| buckets_of(&part.name)).collect();
    let files = parts.extract_if(.., |part| wanted.contains(&part.name));
    let mut files: BTreeMap<_, _> = files.map(|part| (part.name, part.documents)).collect();
    for part in parts.iter_mut().filter(|part| part.documents == Documents::Missing) {
        part.documents = files.remove(&part.name_of_documents()).unwrap_or(Documents::Missing);
    }
}
