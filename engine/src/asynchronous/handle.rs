//! Using and dropping a blocking value, on a thread that may block.

use crate::{Error, Result};
use std::ops::Deref;
use std::sync::Arc;
use tokio::runtime;

/// A shared value whose calls may block, and whose drop may too.
#[derive(Debug)]
pub(super) struct Handle<T: Send + 'static>(Arc<DroppedAside<T>>);

#[derive(Debug)]
struct DroppedAside<T: Send + 'static>(Option<T>);

impl<T: Send + Sync + 'static> Handle<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(DroppedAside(Some(value))))
    }

    pub async fn run<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&T) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let own = self.clone();
        aside(move || work(&own)).await
    }
}

/// Runs `work` on a thread for blocking calls. Its panic becomes the caller's.
pub(super) async fn aside<R: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<R, E> + Send + 'static,
) -> Result<R, E> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| {
        match failure.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and the work was never begun.
            Err(_) => Err(Error::Closed.into()),
        }
    })
}

impl<T: Send + 'static> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.0.as_ref().unwrap_or_else(|| unreachable!("only the drop takes the value"))
    }
}

impl<T: Send + 'static> Drop for DroppedAside<T> {
    fn drop(&mut self) {
        // Outside a runtime there is nothing to block.
        if let (Ok(runtime), Some(value)) = (runtime::Handle::try_current(), self.0.take()) {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

/// Methods that call those of the same name of the blocking `$target`, which `self.0` is a [`Handle`] of.
macro_rules! forward {
    ($target:literal: $($name:ident($($argument:ident: $kind:ty),*) -> $reply:ty;)*) => {$(
        #[doc = concat!("See [`", $target, "::", stringify!($name), "`].")]
        pub async fn $name(&self, $($argument: $kind),*) -> $crate::Result<$reply> {
            self.0.run(move |blocking| blocking.$name($($argument),*)).await
        }
    )*};
}

pub(super) use forward;
