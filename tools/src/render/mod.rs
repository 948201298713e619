//! Values as text, for people and for programs. Neither form lets a stored string drive a terminal.

mod escape;
mod human;
mod json;
pub(crate) mod report;

pub(crate) use escape::printable;
pub use human::to_human;
pub(crate) use human::{iso_date, plain_text, write_human};
pub use json::to_json;
pub(crate) use json::write_exact_json;

/// Like `512 B` or `1.5 MiB`.
pub(crate) fn byte_size(bytes: i64) -> String {
    let units = [("TiB", 1_i64 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, size)| bytes >= size) {
        Some((unit, size)) => format!("{:.1} {unit}", bytes as f64 / size as f64),
        None => format!("{bytes} B"),
    }
}
