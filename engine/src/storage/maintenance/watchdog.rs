//! Noticing that the store's files are no longer the directory's.
//!
//! An open file takes writes after it has been removed, and a mapped one serves reads. So without
//! this check a store whose directory was emptied would acknowledge writes that no later run finds.

use super::Dependencies;
use super::checkpointer::Checkpointer;
use crate::Result;
use crate::storage::files::Directory;
use crate::storage::manifest::Digest;
use crate::storage::store_files::StoreFiles;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// A checkpoint with nothing to write holds its lock for a moment too, and must not hide a loss.
const WAIT_FOR_CHECKPOINT: Duration = Duration::from_millis(250);

pub struct Watchdog {
    files: Arc<StoreFiles>,
    checkpointer: Arc<Checkpointer>,
    /// When the directory and the manifest had last changed, at the last two checks that found all well.
    checked: Mutex<[Option<(SystemTime, SystemTime)>; 2]>,
}

impl Watchdog {
    pub fn new(below: &Dependencies<'_>, checkpointer: &Arc<Checkpointer>) -> Self {
        Self {
            files: Arc::clone(below.files),
            checkpointer: Arc::clone(checkpointer),
            checked: Mutex::default(),
        }
    }

    /// Halts the store if one of its files has been removed or replaced.
    pub fn check_directory(&self) -> Result<()> {
        if self.files.check_writable().is_ok()
            && let Some(lost) = self.lost_file()?
        {
            self.files.halt(format!(
                "{lost} was removed, moved or replaced while the store was open. Reads still work: \
                 if the directory is not whole, save the documents with `Store::backup` or \
                 mongodump before you close the store. Only `Store::backup` also saves those that \
                 `expireInto` has yet to move"
            ));
        }
        self.files.check_writable()
    }

    fn lost_file(&self) -> Result<Option<String>> {
        let path = |name: &str| self.files.dir().vfs.path(name).display().to_string();
        if !self.files.dir().vfs.lock_is_in_place().map_err(self.files.dir().io("examine", ""))? {
            return Ok(Some(format!("{} or its lock file", path(""))));
        }
        let lost =
            match self.files.log()?.lost_file().map_err(|error| self.files.dir().explain(error))? {
                None => self.missing_file()?,
                log => log,
            };
        Ok(lost.map(|name| path(&name)))
    }

    /// A file that the next opening would need, and would not find as the store has left it.
    fn missing_file(&self) -> Result<Option<String>> {
        // A large store takes long to check, so that is left out while nothing changes. It is
        // checked twice after a change, since two changes in quick succession can get the same time.
        let vfs = &self.files.dir().vfs;
        let changed = vfs.modified("").ok().zip(vfs.modified(Directory::MANIFEST).ok());
        let mut checked = self.checked.lock();
        if changed.is_some() && *checked == [changed; 2] {
            return Ok(None);
        }
        for (name, len) in self.needed_files()? {
            let found = self.unless_missing(&name, vfs.len(&name))?;
            let is_lost = found.is_none() || (len.is_some() && found != len);
            // The store itself may have given this one up and removed it meanwhile.
            if is_lost && self.needed_files()?.contains_key(&name) {
                return Ok(Some(name));
            }
        }
        let is_lost =
            self.checkpointer.unless_busy(WAIT_FOR_CHECKPOINT, |expected| -> Result<bool> {
                let manifest =
                    self.unless_missing(Directory::MANIFEST, vfs.read(Directory::MANIFEST))?;
                Ok(manifest.is_none_or(|file| expected.is_some_and(|own| own != Digest::of(&file))))
            });
        // A checkpoint that is under way is about to replace the manifest, whatever it is now.
        let Some(is_lost) = is_lost.transpose()? else { return Ok(None) };
        if is_lost {
            return Ok(Some(Directory::MANIFEST.to_owned()));
        }
        *checked = [checked[1], changed];
        Ok(None)
    }

    fn needed_files(&self) -> Result<BTreeMap<String, Option<u64>>> {
        let last_log = self.files.log()?.end().file;
        Ok(self.files.live().needed_through(last_log))
    }

    fn unless_missing<T>(&self, name: &str, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some).map_err(self.files.dir().io("examine", name)),
        }
    }
}
