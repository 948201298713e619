//! A collection's collation, which is the default of its operations and of its new indexes.
//!
//! The primary key stays in the order of bytes. To make `_id` unique under the collation, and quick to
//! find, the collection has a second index named `_id_`. Users see that one in the place of the first.

use crate::collation::store_in;
use crate::error::Result;
use crate::operations::Target;
use crate::storage::{Batch, CollectionDef, PRIMARY_NAME};
use bson::doc;
use ebbdb_index::Collation;

impl Target<'_> {
    /// The collation of an operation that names none.
    #[inline]
    pub fn collation(self) -> Result<Collation> {
        if !CollectionDef::any_has_had_a_collation() {
            return Ok(Collation::default());
        }
        self.access.read(|snapshot| {
            let reader = snapshot.table(self.namespace);
            Ok(reader.map(|reader| reader.def().collation.clone()).unwrap_or_default())
        })
    }
}

/// For a collection that this commit has made. It is empty, so the index is complete.
pub(super) fn begin_id_index(batch: &mut Batch, collection: &CollectionDef) -> Result<()> {
    if collection.collation.is_simple() {
        return Ok(());
    }
    let mut spec = doc! { "v": 2, "key": { "_id": 1 }, "name": PRIMARY_NAME };
    store_in(&mut spec, &collection.collation)?;
    batch.begin_index(collection.id, spec).map(drop)
}
