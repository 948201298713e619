//! One state of a store, as the effects that would make it.

use crate::Error;
use crate::storage::bitmap::Bitmap;
use crate::storage::catalog::{CollectionDef, Namespace};
use crate::storage::ids::{CollectionId, FIRST_CATALOG_ID};
use crate::storage::read::Snapshot;
use crate::storage::view::Expired;
use crate::storage::write::Effect;
use ebbdb_wal::{Access, LogRecord};

const PIECE_BYTES: usize = 1 << 20;

/// Gives `each` the effects, about a megabyte at a time.
///
/// What is due and not swept comes along, since only an `Expire` in the log may end it.
pub fn export<E: From<Error>>(
    snapshot: &Snapshot,
    mut each: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (view, seq) = snapshot.view_and_seq();
    let (mut piece, buffer) = (LogRecord::default(), &mut Vec::new());
    // The copy must not use a dropped collection's number again if it becomes the primary, since
    // other members may still hold files of that collection. So the last number is used up.
    let last = CollectionId(view.next_catalog_id - 1);
    if last.0 >= FIRST_CATALOG_ID && !view.tables.contains_key(&last) {
        let spent = CollectionDef::new(last, Namespace::new("", ""), Default::default())?;
        Effect::Define { entry: spent.encode()?.as_bytes() }.encode(&mut piece);
        Effect::Drop { collection: last }.encode(&mut piece);
    }
    for table in view.tables.values() {
        Effect::Define { entry: table.def.encode()?.as_bytes() }.encode(&mut piece);
    }
    for (&collection, table) in &view.tables {
        for part in &table.parts {
            let (gone, len) = part.gone(&table.def, seq, Expired::ByLog)?;
            for position in Bitmap::full(len).without(&gone) {
                let record = part.record_in(position, Access::Scan, buffer)?;
                let document = record.document.as_bytes();
                Effect::Put { collection, order: record.order, document }.encode(&mut piece);
                if piece.payload().len() >= PIECE_BYTES {
                    each(piece.payload())?;
                    piece.clear();
                }
            }
        }
    }
    each(piece.payload())
}
