//! The names: those that calls see, those that are durable, and the operations in between.

use super::file::File;
use crate::Rng;
use std::collections::BTreeMap;
use std::io;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(u64);

type Names = BTreeMap<String, FileId>;

/// A creation, rename or removal: the name that a file has from now on, if any.
///
/// Each is one step, so whichever of them persist, a rename is whole or absent.
#[derive(Clone)]
struct Naming {
    file: FileId,
    name: Option<String>,
}

impl Naming {
    fn apply(&self, names: &mut Names) {
        names.retain(|_, file| *file != self.file);
        names.extend(self.name.clone().map(|name| (name, self.file)));
    }
}

#[derive(Clone, Default)]
pub struct Directory {
    pub exists: bool,
    cached: Names,
    durable: Names,
    unsynced: Vec<Naming>,
    files: BTreeMap<FileId, File>,
    files_made: u64,
}

impl Directory {
    pub fn require(&self) -> io::Result<()> {
        if self.exists { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn find(&self, name: &str) -> io::Result<FileId> {
        self.cached.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn is_named(&self, id: FileId, name: &str) -> bool {
        self.cached.get(name) == Some(&id)
    }

    pub fn file(&mut self, id: FileId) -> &mut File {
        self.files.get_mut(&id).expect("a file is kept while it has a name or a handle")
    }

    pub fn named_files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.cached.iter().map(|(name, id)| (name.as_str(), &self.files[id]))
    }

    /// The files that have lost their name but are still open or mapped.
    pub fn removed_files(&self) -> impl Iterator<Item = &File> {
        let is_named = |id| self.cached.values().any(|named| named == id);
        self.files
            .iter()
            .filter(move |(id, file)| file.is_in_use() && !is_named(*id))
            .map(|(_, file)| file)
    }

    pub fn used_bytes(&self) -> usize {
        self.named_files()
            .map(|(_, file)| file)
            .chain(self.removed_files())
            .map(File::used_bytes)
            .sum()
    }

    pub fn find_or_create(&mut self, name: &str) -> FileId {
        self.find(name).unwrap_or_else(|_| {
            self.files_made += 1;
            let id = FileId(self.files_made);
            self.files.insert(id, File::default());
            self.set_name(id, Some(name));
            id
        })
    }

    pub fn set_name(&mut self, file: FileId, name: Option<&str>) {
        let naming = Naming { file, name: name.map(str::to_owned) };
        naming.apply(&mut self.cached);
        self.unsynced.push(naming);
    }

    /// Finds or creates a file, and makes its name durable.
    pub fn plant(&mut self, name: &str) -> &mut File {
        self.exists = true;
        let id = self.find_or_create(name);
        self.settle(Naming { file: id, name: Some(name.to_owned()) });
        self.file(id)
    }

    /// Removes a file durably, and tells whether there was one.
    pub fn uproot(&mut self, name: &str) -> bool {
        self.cached.remove(name).map(|file| self.settle(Naming { file, name: None })).is_some()
    }

    fn settle(&mut self, naming: Naming) {
        self.unsynced.retain(|other| other.file != naming.file);
        naming.apply(&mut self.durable);
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
        self.durable.clone_from(&self.cached);
        let names = &self.cached;
        self.files.retain(|id, file| file.is_in_use() || names.values().any(|named| named == id));
    }

    pub fn release_files(&mut self) {
        self.files.values_mut().for_each(File::release);
    }

    /// Operations reach the disk in any order, so any subset of them may have when power fails.
    /// Without `rng`, none has.
    pub fn lose_power(&mut self, mut rng: Option<&mut Rng>) {
        if let Some(rng) = &mut rng {
            let quarters_kept = rng.below(5);
            let kept = self.unsynced.iter().filter(|_| rng.below(4) < quarters_kept);
            kept.for_each(|naming| naming.apply(&mut self.durable));
        }
        self.cached.clone_from(&self.durable);
        self.sync();
        self.files.values_mut().for_each(|file| file.lose_power(rng.as_deref_mut()));
    }
}
