//! Counts the memory that a running pipeline's stages hold back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes that one pipeline holds. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Held(Arc<AtomicUsize>);

/// Bytes that count as held until this is dropped.
pub(crate) struct Charge {
    held: Held,
    bytes: usize,
}

impl Held {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        Charge { held: self.clone(), bytes }
    }
}

impl Charge {
    /// `items`, which keep the charge for as long as they last.
    pub(super) fn attach<I: Iterator>(self, items: I) -> impl Iterator<Item = I::Item> {
        items.inspect(move |_| {
            let _kept = &self;
        })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.held.0.fetch_sub(self.bytes, Relaxed);
    }
}
