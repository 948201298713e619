//! What a store was opened with. It is kept, since a process may have to open the store again.

use super::socket::{self, Identity};
use crate::options::disk;
use crate::storage::{Config, Consensus, Tuning};
use crate::{Error, Options, Result};
use ebbdb_wal::Vfs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub(crate) struct Plan {
    pub options: Options,
    pub dir: Arc<Path>,
    pub tuning: Tuning,
    pub consensus: Option<Arc<dyn Consensus>>,
    /// It takes the place of the real directory, and has no socket.
    pub simulated: Option<Arc<dyn Vfs>>,
    pub has_threads: bool,
    /// A tool that makes way only for a program that cannot be its guest. See `attempts`.
    pub is_keeper: bool,
    /// What `dir` has led to. Clones share it.
    pub directory: Arc<OnceLock<Identity>>,
}

impl Plan {
    pub fn new(dir: &Path, options: Options) -> Result<Self> {
        let (dir, tuning) = (disk(dir)?.path("").into(), Tuning::default());
        let (consensus, simulated, is_keeper, directory) = Default::default();
        Ok(Self {
            options,
            dir,
            tuning,
            consensus,
            simulated,
            has_threads: true,
            is_keeper,
            directory,
        })
    }

    /// For one try at locking the directory.
    pub(super) fn config(&self) -> Result<Config> {
        let vfs = match &self.simulated {
            Some(vfs) => Arc::clone(vfs),
            None => Arc::new(disk(&self.dir)?.shared(self.listens() || self.yields())),
        };
        let config = self.options.clone().into_config(vfs, self.tuning.clone())?;
        Ok(Config { consensus: self.consensus.clone(), ..config })
    }

    fn is_alone(&self) -> bool {
        self.options.exclusive || self.simulated.is_some() || !cfg!(unix)
    }

    /// Whether it has a socket while it is the owner.
    pub(super) fn listens(&self) -> bool {
        !self.is_alone() && !self.options.read_only
    }

    /// Whether it reads the files only until a writer comes.
    pub(super) fn yields(&self) -> bool {
        self.options.read_only && self.may_be_guest()
    }

    /// Two clocks would make two timelines. A member's store is changed through its own consensus.
    pub(super) fn may_be_guest(&self) -> bool {
        !self.is_alone() && !self.options.has_own_clock && self.consensus.is_none()
    }

    /// Whether it takes a store that has lost its owner at once, even while it makes no call. Any other
    /// tool must not: it may be forgotten, or be suspended.
    pub(super) fn stands_by(&self) -> bool {
        self.is_program() || self.is_keeper
    }

    /// Fails if another directory has taken the place of the one that was opened first.
    pub(super) fn check_directory(&self) -> Result<()> {
        match socket::identity(&self.dir) {
            Ok(now) if now != *self.directory.get_or_init(|| now) => Err(Error::NotAStore {
                dir: self.dir.to_path_buf(),
                cause: "it is not the directory that was opened; open the store again".into(),
            }),
            _ => Ok(()),
        }
    }

    /// Whether a tool makes way for it.
    pub(super) fn is_program(&self) -> bool {
        !self.options.is_tool && !self.options.read_only
    }
}
