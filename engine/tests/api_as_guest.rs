//! The tests in `api/` once more, with each call going through the socket of the store's owner.

#[path = "api/main.rs"]
mod api;

use api::fixture;
