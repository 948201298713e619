//! The files that a store has and should have, and what has been found wrong with them.

use crate::reports::{Damage, Progress};
use crate::storage::catalog::Compile;
use crate::storage::config::Config;
use crate::storage::files::{Directory, DirectoryLock, FileKind};
use crate::storage::ids::{CollectionId, FileId, SegmentId};
use crate::storage::manifest::{Manifest, SegmentEntry};
use crate::storage::recovery::read_log;
use crate::storage::segment::{DamagedSegment, Place, SegmentFile};
use crate::{Error, Result};
use ebbdb_wal::{LockMode, LogNumber, Replay};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A file with more damaged places than this has only so many listed, which bounds the memory.
const MAX_PLACES: usize = 1000;

/// A store's files, which nobody changes meanwhile.
pub struct Inventory {
    pub dir: Directory,
    pub files: Vec<(String, FileKind)>,
    /// What is left of it, whether or not the store would open with it.
    pub manifest: Option<Manifest>,
    pub compile: Compile,
    _lock: Option<DirectoryLock>,
}

/// A segment to read, and its collection and entry if the manifest lists it.
#[derive(Clone)]
pub struct SourceSegment<'a> {
    pub file: FileId,
    pub place: Place,
    pub listed: Option<(CollectionId, &'a SegmentEntry)>,
}

impl SourceSegment<'_> {
    pub fn bytes(&self) -> u64 {
        self.place.range.len().min(u32::MAX as usize) as u64
    }
}

/// Damage, once for each place however often it is met, and remarks on what is no damage.
#[derive(Default)]
pub struct Findings {
    places: BTreeMap<String, BTreeMap<u64, Damage>>,
    pub notes: Vec<String>,
    /// The first refusal by the system, which is no damage and ends the work.
    hindrance: Option<Error>,
}

impl Findings {
    pub fn add(&mut self, error: Error) {
        if error.is_hindrance() {
            self.hindrance.get_or_insert(error);
            return;
        }
        let damage = Damage::from(error);
        let places = self.places.entry(damage.file.clone()).or_default();
        if places.len() < MAX_PLACES {
            places.entry(damage.offset).or_insert(damage);
        }
    }

    /// The value of `outcome`, or `None` once its error has been added.
    pub fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    /// Fails if something that may be sound could not be read.
    pub fn unhindered(&self) -> Result<()> {
        self.hindrance.clone().map_or(Ok(()), Err)
    }

    pub fn has_damage_in(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    pub fn has_log_damage(&self) -> bool {
        self.places.keys().any(|name| LogNumber::of_file(name).is_some())
    }

    /// The damage in the order of file and offset, and the notes.
    pub fn finish(mut self) -> Result<(Vec<Damage>, Vec<String>)> {
        self.unhindered()?;
        for (name, _) in self.places.iter().filter(|(_, places)| places.len() == MAX_PLACES) {
            self.notes.push(format!("no more than {MAX_PLACES} places in {name} are listed"));
        }
        Ok((self.places.into_values().flat_map(BTreeMap::into_values).collect(), self.notes))
    }
}

impl Inventory {
    /// Fails if the directory is no store, is in use, or was written by a newer release.
    pub fn begin(config: &Config, findings: &mut Findings) -> Result<Self> {
        let dir = Directory { vfs: Arc::clone(&config.vfs) };
        match dir.holds_store() {
            Ok(true) | Err(Error::Damaged { .. }) => {}
            Ok(false) => return Err(dir.not_a_store("it is empty; check the path")),
            Err(error) => return Err(error),
        }
        let _lock = Some(dir.lock(LockMode::Shared)?);
        dir.refuse_half_installed()?;
        Ok(Self { _lock, ..Self::of_open(config, findings)? })
    }

    /// For a store that this process has open. It holds only while nothing is flushed or compacted.
    pub fn of_open(config: &Config, findings: &mut Findings) -> Result<Self> {
        let (dir, compile) = (Directory { vfs: Arc::clone(&config.vfs) }, config.compile);
        let manifest = match Manifest::read(&dir, compile) {
            Err(newer @ Error::NewerFormat { .. }) if Manifest::has_sound_header(&dir) => {
                return Err(newer);
            }
            Ok(manifest) => Some(manifest),
            Err(error) if error.is_hindrance() => return Err(error),
            Err(error) => {
                findings.add(error);
                Manifest::salvage(&dir, compile)?
            }
        };
        Ok(Self { files: dir.list()?, dir, manifest, compile, _lock: None })
    }

    /// The manifest's segments, or without one all that there are, oldest first.
    pub fn sources(&self, findings: &mut Findings) -> Vec<SourceSegment<'_>> {
        let Some(manifest) = &self.manifest else {
            return self.segments_from(SegmentId(0), findings);
        };
        let listed = manifest.collections.iter().flat_map(|(def, entries)| {
            entries.iter().map(|it| SourceSegment {
                file: it.file,
                place: it.place.clone(),
                listed: Some((def.id, it)),
            })
        });
        let mut sources: Vec<_> = listed.collect();
        sources.sort_by_key(|source| source.place.id);
        sources
    }

    /// The segments in the files from the number `first` on, oldest first, as if no manifest listed them.
    pub fn segments_from(
        &self,
        first: SegmentId,
        findings: &mut Findings,
    ) -> Vec<SourceSegment<'_>> {
        let mut sources = Vec::new();
        for file in self.segment_files().filter(|id| id.0 >= first.0) {
            let places =
                findings.check(SegmentFile::open(&self.dir, file)).map(|file| file.places());
            sources.extend(places.into_iter().flatten().map(|place| SourceSegment {
                file,
                place,
                listed: None,
            }));
        }
        sources.sort_by_key(|source| source.place.id);
        sources
    }

    pub fn segment_files(&self) -> impl Iterator<Item = FileId> {
        self.files.iter().filter_map(|(name, _)| FileId::of_file(name))
    }

    /// The log files in the directory that the manifest has not left behind, oldest first.
    pub fn logs(&self) -> Vec<LogNumber> {
        let first = self.manifest.as_ref().map(|manifest| manifest.first_log);
        let numbers = self.files.iter().filter_map(|(name, _)| LogNumber::of_file(name));
        let mut logs: Vec<_> = numbers.filter(|&number| Some(number) >= first).collect();
        logs.sort();
        logs
    }

    /// The log as opening would find it. `None` if nothing tells where it begins.
    pub fn read_log(&self, findings: &mut Findings) -> Option<Replay> {
        let first = self.manifest.as_ref().map(|manifest| manifest.first_log);
        let first = first.or_else(|| self.logs().first().copied())?;
        let replay = read_log(&self.dir, first, &mut |error| {
            findings.add(error);
            Ok(())
        });
        findings.check(replay)
    }

    /// What is left of a segment, unless nothing is.
    pub fn open(
        &self,
        source: &SourceSegment<'_>,
        findings: &mut Findings,
    ) -> Option<DamagedSegment> {
        let file = Arc::new(findings.check(SegmentFile::open(&self.dir, source.file))?);
        if let Some(entry) =
            self.manifest.as_ref().and_then(|manifest| manifest.files.get(&source.file))
        {
            findings.check(file.check_len(entry.len));
        }
        let listed = source.listed.map(|(_, entry)| entry.listed());
        let mut segment = findings.check(DamagedSegment::open(
            &file,
            source.place.clone(),
            listed,
            self.compile,
        ))?;
        segment.faults.drain(..).for_each(|fault| findings.add(fault));
        if let Some(((collection, _), def)) = source.listed.zip(segment.def.as_ref())
            && def.id != collection
        {
            let cause = "it holds another collection than the manifest says";
            findings.add(file.damaged(source.place.range.start, cause));
            return None;
        }
        Some(segment)
    }
}

/// Tells a caller how far the work has come.
pub struct Meter<'a> {
    progress: Progress,
    tell: &'a mut dyn FnMut(Progress),
}

impl<'a> Meter<'a> {
    pub fn new(total: u64, tell: &'a mut dyn FnMut(Progress)) -> Self {
        Self { progress: Progress { done: 0, total }, tell }
    }

    pub fn advance(&mut self, by: u64) {
        self.progress.done = self.progress.done.saturating_add(by).min(self.progress.total);
        (self.tell)(self.progress);
    }

    pub fn finish(mut self) {
        self.advance(self.progress.total);
    }
}
