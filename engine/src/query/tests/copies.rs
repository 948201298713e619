//! A store in which every collection is so many copies of one document, and no time passes.

use super::CONTEXT;
use crate::Result;
use crate::query::{Collections, Input, Moment, Reading, Spill, Stored, Visit};
use bson::{DateTime, RawDocumentBuf};
use ebbdb_index::Value;
use std::any::Any;
use std::borrow::Cow;

const MOMENT: Moment = Moment { call: 0, epoch: 0, retries: 0, now: CONTEXT.now };

pub struct Copies {
    pub document: RawDocumentBuf,
    pub count: usize,
    pub spill: Spill,
}

impl Copies {
    fn copy(&self) -> Stored<'static> {
        Stored { document: Cow::Owned(self.document.clone()), stamp: MOMENT.stamp(DateTime::MAX) }
    }
}

impl Reading for std::ops::Range<usize> {
    fn held_bytes(&self) -> usize {
        0
    }
}

impl Collections for Copies {
    fn moment(&self) -> Result<Moment> {
        Ok(MOMENT)
    }

    fn at_one_moment(&self, look: &mut dyn FnMut(&dyn Collections) -> Result<()>) -> Result<()> {
        look(self)
    }

    fn each(&self, _: Input, _: bool, visit: Visit) -> Result<bool> {
        for _ in 0..self.count {
            if !visit(self.copy())? {
                break;
            }
        }
        Ok(false)
    }

    fn get(&self, _: Input, _: Value) -> Result<Option<Stored<'static>>> {
        Ok(Some(self.copy()))
    }

    fn open(&self, _: Input) -> Result<Option<Box<dyn Reading>>> {
        Ok(Some(Box::new(0..self.count)))
    }

    fn next(&self, reading: &mut dyn Reading) -> Result<Option<Stored<'static>>> {
        let left = (reading as &mut dyn Any).downcast_mut::<std::ops::Range<usize>>().unwrap();
        Ok(left.next().map(|_| self.copy()))
    }

    fn check_time(&self) -> Result<()> {
        Ok(())
    }

    fn spill(&self) -> &Spill {
        &self.spill
    }
}
