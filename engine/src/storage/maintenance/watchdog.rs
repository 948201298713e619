//! Noticing that the store's files are no longer the directory's.
//!
//! An open file takes writes after it has been removed, and a mapped one serves reads. So without
//! this check a store whose directory was emptied would acknowledge writes that no later run finds.

use crate::Result;
use crate::storage::engine::Engine;
use crate::storage::files::Manifest;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::SystemTime;

/// The directory's time of change, at the last two checks that found every file.
#[derive(Default)]
pub struct Listed([Option<SystemTime>; 2]);

impl Engine {
    /// Halts the store if one of its files has been removed or replaced.
    pub fn check_directory(&self) -> Result<()> {
        if self.check_log().is_ok()
            && let Some(lost) = self.lost_file()?
        {
            self.halt(format!(
                "{lost} was removed, moved or replaced while the store was open. Reads still work: \
                 if the directory is not whole, save the documents with `Store::backup` or \
                 mongodump before you close the store"
            ));
        }
        self.check_log()
    }

    fn lost_file(&self) -> Result<Option<String>> {
        let path = |name: &str| self.dir.vfs.path(name).display().to_string();
        if !self.dir.vfs.lock_is_in_place().map_err(self.dir.io("examine", ""))? {
            return Ok(Some(format!("{} or its lock file", path(""))));
        }
        let lost = match self.log()?.lost_file().map_err(|error| self.dir.explain(error))? {
            None => self.missing_file()?,
            log => log,
        };
        Ok(lost.map(|name| path(&name)))
    }

    /// A file that the next opening would need, and would not find.
    fn missing_file(&self) -> Result<Option<String>> {
        // A large directory takes long to list, so that is left out while no name changes. It is
        // listed twice after a change, since two changes in quick succession can get the same time.
        let changed = self.dir.vfs.modified("").ok();
        let mut listed = self.maintenance.listed.lock();
        if changed.is_some() && listed.0 == [changed; 2] {
            return Ok(None);
        }
        let mut missing = self.needed_files()?;
        for name in self.dir.vfs.list().map_err(self.dir.io("list", ""))? {
            missing.remove(&name);
        }
        for name in missing {
            // A listing can pass over a file that is being replaced, and the store itself may have
            // given this one up and removed it meanwhile.
            let is_gone = self.dir.vfs.len(&name).is_err_and(|e| e.kind() == ErrorKind::NotFound);
            if is_gone && self.needed_files()?.contains(&name) {
                return Ok(Some(name));
            }
        }
        listed.0 = [listed.0[1], changed];
        Ok(None)
    }

    fn needed_files(&self) -> Result<BTreeSet<String>> {
        let last_log = self.log()?.end().file;
        let mut names = self.maintenance.files.lock().names_through(last_log);
        names.insert(Manifest::FILE.to_owned());
        Ok(names)
    }
}
