//! Where a cursor's reads get their snapshot.

use crate::error::Result;
use crate::operations::Access;
use crate::storage::{Engine, Snapshot};

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub access: Access<'a>,
    /// The snapshot of a read that is under way, which all reads within it share.
    pub pinned: Option<&'a Snapshot>,
}

impl<'a> View<'a> {
    pub fn of(access: Access<'a>) -> Self {
        Self { access, pinned: None }
    }

    pub fn engine(self) -> &'a Engine {
        self.access.engine
    }

    /// As [`Access::read`].
    #[inline]
    pub fn read<T>(self, mut look: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        match self.pinned {
            Some(snapshot) => look(snapshot),
            None => self.access.read(look),
        }
    }
}
