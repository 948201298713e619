//! The native part of the Python package `ebbdb`. The package's own API is in `python/package`.
//!
//! Every call into the store releases the GIL. Values are converted before and after that.

mod decode;
mod encode;
mod entries;
mod error;
mod lock;
#[cfg(target_os = "linux")]
mod relay;
mod store;

#[pyo3::pymodule]
mod _native {
    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::relay::Relay;
    #[pymodule_export]
    use crate::{entries::Cursor, entries::Entries, lock::Lock, store::Store};
}
