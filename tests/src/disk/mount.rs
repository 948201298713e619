//! The disk as one process sees it: the `Vfs` calls.

use super::directory::FileId;
use super::{Call, Fault, SimDisk, State};
use ebbdb_wal::{LockMode, Mapping, Vfs, VfsFile};
use parking_lot::MutexGuard;
use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

#[derive(Clone)]
pub struct Process {
    disk: SimDisk,
    life: u64,
}

type Entered<'a> = MutexGuard<'a, State>;

impl Process {
    pub fn new(disk: SimDisk) -> Self {
        let life = disk.0.lock().life;
        Self { disk, life }
    }

    fn alive(&self) -> io::Result<Entered<'_>> {
        let state = self.disk.0.lock();
        if state.life == self.life { Ok(state) } else { Err(Fault::Crash.error()) }
    }

    fn enter(&self, call: Call, name: &str) -> io::Result<Entered<'_>> {
        self.enter_or(call, name, |_, _| {})
    }

    /// Begins a call. If a fault strikes it, `harm` does what the call does in failing.
    fn enter_or(
        &self,
        call: Call,
        name: &str,
        harm: impl FnOnce(&mut State, Fault),
    ) -> io::Result<Entered<'_>> {
        let mut entered = self.alive()?;
        let state = &mut *entered;
        let Some(fault) = state.faults.strike(call, name, &mut state.rng) else {
            return Ok(entered);
        };
        harm(state, fault);
        if fault == Fault::Crash {
            state.kill();
        }
        Err(fault.error())
    }

    fn inspect<T>(&self, call: Call, name: &str, look: fn(&mut super::File) -> T) -> io::Result<T> {
        let directory = &mut self.enter(call, name)?.directory;
        let id = directory.find(name)?;
        Ok(look(directory.file(id)))
    }

    fn handle(&self, state: &mut State, name: &str, id: FileId) -> Box<dyn VfsFile> {
        let _counted = state.directory.file(id).open();
        Box::new(Handle { process: self.clone(), name: name.to_owned(), id, _counted })
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SimDisk")
    }
}

impl State {
    fn may_unlink(&mut self, id: FileId) -> io::Result<()> {
        if self.refuses_to_remove_mapped && self.directory.file(id).is_mapped() {
            self.removals_refused += 1;
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is mapped"));
        }
        Ok(())
    }

    /// The greatest length that a file can have in the space that is left.
    fn room_for(&mut self, id: FileId) -> usize {
        if self.capacity == usize::MAX {
            return usize::MAX;
        }
        self.capacity.saturating_sub(self.directory.used_bytes()) + self.directory.file(id).len()
    }

    fn write(&mut self, id: FileId, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let fitting = bytes.len().min(self.room_for(id).saturating_sub(offset));
        self.directory.file(id).write(offset, &bytes[..fitting]);
        if fitting == bytes.len() { Ok(()) } else { Err(Fault::Full.error()) }
    }
}

impl Vfs for Process {
    fn path(&self, name: &str) -> PathBuf {
        Path::new("simulated").join(name).components().collect()
    }

    fn create_dir(&self) -> io::Result<()> {
        self.enter(Call::CreateDir, "")?.directory.exists = true;
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let mut state = self.enter(Call::List, "")?;
        state.directory.require()?;
        let mut names: Vec<_> =
            state.directory.named_files().map(|(name, _)| name.into()).collect();
        for last in 1..names.len() {
            names.swap(last, state.rng.below(last + 1));
        }
        Ok(names)
    }

    fn list_folder(&self, folder: &str) -> io::Result<Vec<String>> {
        self.list().map(|names| if folder.is_empty() { names } else { Vec::new() })
    }

    fn lock(&self, name: &str, mode: LockMode) -> io::Result<Box<dyn Any + Send + Sync>> {
        let mut state = self.enter(Call::Lock, name)?;
        if mode == LockMode::Exclusive {
            state.directory.require()?;
            state.locked_file = Some((name.to_owned(), state.directory.find_or_create(name)));
        } else if state.directory.find(name).is_err() {
            return Ok(Box::new(()));
        }
        let held =
            state.lock.as_ref().and_then(|(mode, holders)| Some((*mode, holders.upgrade()?)));
        let holder = match held {
            None => Arc::new(()),
            Some((LockMode::Shared, holders)) if mode == LockMode::Shared => holders,
            Some(_) => return Err(io::ErrorKind::WouldBlock.into()),
        };
        state.lock = Some((mode, Arc::downgrade(&holder)));
        Ok(Box::new(holder))
    }

    fn lock_is_in_place(&self) -> io::Result<bool> {
        let state = self.alive()?;
        Ok(state.locked_file.as_ref().is_none_or(|(name, id)| state.directory.is_named(*id, name)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        let mut state = self.enter(Call::Create, name)?;
        state.directory.require()?;
        state.linked.remove(name);
        let id = state.directory.find_or_create(name);
        state.directory.file(id).resize(0);
        Ok(self.handle(&mut state, name, id))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn VfsFile>> {
        let mut state = self.enter(Call::Open, name)?;
        let id = state.directory.find(name)?;
        Ok(self.handle(&mut state, name, id))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.inspect(Call::Read, name, |file| file.read())
    }

    fn map(&self, name: &str) -> io::Result<Mapping> {
        self.inspect(Call::Map, name, |file| file.map())
    }

    fn len(&self, name: &str) -> io::Result<u64> {
        self.inspect(Call::Len, name, |file| file.len() as u64)
    }

    fn allocated_bytes(&self) -> io::Result<u64> {
        Ok(self.alive()?.directory.used_bytes() as u64)
    }

    fn has_other_names(&self, name: &str) -> io::Result<bool> {
        let linked = self.alive()?.linked.contains(name);
        self.inspect(Call::Len, name, |_| ()).map(|()| linked)
    }

    fn modified(&self, _: &str) -> io::Result<SystemTime> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.enter(Call::Rename, from)?;
        let id = state.directory.find(from)?;
        if let Ok(replaced) = state.directory.find(to) {
            state.may_unlink(replaced)?;
        }
        state.directory.set_name(id, Some(to));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.enter(Call::Remove, name)?;
        let id = state.directory.find(name)?;
        state.may_unlink(id)?;
        state.directory.set_name(id, None);
        Ok(())
    }

    fn sync_dir(&self) -> io::Result<()> {
        let mut state = self.enter(Call::SyncDir, "")?;
        state.directory.require()?;
        state.directory.sync();
        Ok(())
    }
}

struct Handle {
    process: Process,
    /// The name that it was opened by.
    name: String,
    id: FileId,
    _counted: Arc<()>,
}

impl VfsFile for Handle {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let write_some = |state: &mut State, _| {
            let written = state.rng.below(bytes.len() + 1);
            // The fault is the error to report, even if the disk is full as well.
            let _ = state.write(self.id, offset as usize, &bytes[..written]);
        };
        let mut state = self.process.enter_or(Call::Write, &self.name, write_some)?;
        assert!(
            !state.linked.contains(&self.name),
            "{} has another name, and was changed",
            self.name
        );
        state.write(self.id, offset as usize, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.process
            .enter(Call::Truncate, &self.name)?
            .directory
            .file(self.id)
            .resize(len as usize);
        Ok(())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let mut state = self.process.enter(Call::Allocate, &self.name)?;
        let room = state.room_for(self.id);
        let file = state.directory.file(self.id);
        // As on ext4, an allocation that fails keeps what it got.
        file.resize(room.min(len as usize).max(file.len()));
        if len as usize <= room { Ok(()) } else { Err(Fault::Full.error()) }
    }

    fn punch_hole(&self, range: std::ops::Range<u64>) -> io::Result<bool> {
        let mut state = self.process.enter(Call::Write, &self.name)?;
        assert!(
            !state.linked.contains(&self.name),
            "{} has another name, and was changed",
            self.name
        );
        state.directory.file(self.id).punch_hole(range.start as usize..range.end as usize);
        Ok(true)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.process.alive()?;
        let through = state.directory.file(self.id).sync_point();
        let gate = state.gate.take_if(|gate| self.name.contains(&gate.name_part));
        drop(state);
        if let Some(gate) = gate {
            gate.pass();
        }
        let lose_pages = |state: &mut State, fault| {
            if fault != Fault::Crash {
                state.directory.file(self.id).forget_unsynced_bytes();
            }
        };
        let mut state = self.process.enter_or(Call::Sync, &self.name, lose_pages)?;
        state.directory.file(self.id).sync(through);
        Ok(())
    }

    fn is_in_place(&self) -> io::Result<bool> {
        Ok(self.process.alive()?.directory.is_named(self.id, &self.name))
    }
}
