//! The writes of an open transaction, which it keeps to itself until its commit.
//!
//! Each of its steps gets a *private* [`Batch`], so the operations are the same as in any commit.
//! Such a batch holds no lock and is never logged. Its writes go to a list, and to the overlays
//! that let the transaction read them. At the commit the list is played on a real batch.

use super::batch::Batch;
use super::documents::{constrains, reader};
use crate::storage::catalog::{BuildState, CollectionDef};
use crate::storage::ids::{CollectionId, Order, Seq};
use crate::storage::memtable::Memtable;
use crate::storage::read::{ReadSet, Reader};
use crate::storage::record::HashedKey;
use crate::storage::segment::Scratch;
use crate::storage::time::UnixMillis;
use crate::storage::valid_document::{ValidDocument, id_key, id_of};
use crate::storage::view::{Overlay, View};
use crate::{Code, Error, Result};
use bson::RawDocumentBuf;
use ebbdb_index::{Key, Keys, Position};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The collections that a transaction creates are numbered from here until its commit.
const FIRST_PRIVATE_ID: u32 = u32::MAX - (1 << 20);

pub struct Workspace {
    pub reads: Arc<Mutex<ReadSet>>,
    /// The published commit that the present step reads, and the time up to which that is settled.
    pub base: (Seq, UnixMillis),
    writes: Vec<Write>,
    overlays: BTreeMap<CollectionId, Arc<Overlay>>,
    /// The memory of the writes, including those that were undone.
    pub bytes: usize,
    /// Whether it has been asked for a write that only the holder of the writer lock can make.
    pub has_refused: bool,
    /// See [`Batch::note_returned`].
    pub returned: Option<UnixMillis>,
}

/// One write, as it is played at the commit.
pub enum Action {
    Create(Arc<CollectionDef>),
    Insert(ValidDocument),
    /// With the description of the changed fields, unless it replaces them all.
    Replace(ValidDocument, Option<RawDocumentBuf>),
    Delete(Key),
    /// See [`Batch::end_if_hidden`].
    EndIfHidden(Key),
}

struct Write {
    collection: CollectionId,
    action: Action,
    undo: Undo,
}

/// What a write did to its overlay.
#[derive(Default)]
struct Undo {
    killed: Option<Position>,
    added: Option<Position>,
    first_of: Option<Key>,
}

impl Workspace {
    pub fn new(reads: Arc<Mutex<ReadSet>>) -> Self {
        let (writes, overlays, base) = Default::default();
        Self { reads, base, writes, overlays, bytes: 0, has_refused: false, returned: None }
    }

    /// The number of writes.
    pub fn len(&self) -> usize {
        self.writes.len()
    }

    /// `published`, with the writes so far. Their collections have not been redefined.
    pub fn lay_over(&self, published: &View) -> Result<View> {
        let mut view = published.clone();
        view.next_catalog_id = view.next_catalog_id.max(FIRST_PRIVATE_ID);
        for (&collection, overlay) in &self.overlays {
            if !view.tables.contains_key(&collection) {
                self.created(collection).map_or(Ok(()), |def| view.define(Arc::clone(def)))?;
            }
            cover(&mut view, collection, overlay)?;
        }
        Ok(view)
    }

    fn created(&self, collection: CollectionId) -> Option<&Arc<CollectionDef>> {
        self.writes.iter().find_map(|write| match &write.action {
            Action::Create(def) if def.id == collection => Some(def),
            _ => None,
        })
    }

    pub fn undo_to(&mut self, len: usize) {
        for Write { collection, action, undo } in self.writes.drain(len..).rev() {
            let Some(overlay) = self.overlays.get(&collection) else { continue };
            undo.added.into_iter().for_each(|at| overlay.memtable.retract(at, Seq::ALWAYS));
            undo.killed.into_iter().for_each(|at| overlay.memtable.revive(at));
            undo.first_of.iter().for_each(|id| _ = overlay.written.write().remove(&**id));
            if matches!(action, Action::Create(_)) {
                self.overlays.remove(&collection);
            }
        }
    }

    pub fn into_writes(self) -> impl Iterator<Item = (CollectionId, Action)> {
        self.writes.into_iter().map(|write| (write.collection, write.action))
    }

    fn add(&mut self, collection: CollectionId, action: Action) {
        let overlay = self.overlays.entry(collection).or_default();
        let (memtable, mut undo) = (&overlay.memtable, Undo::default());
        let (id, new) = match &action {
            Action::Insert(new) | Action::Replace(new, _) => (Some(&new.id_key), Some(new)),
            Action::Delete(id) | Action::EndIfHidden(id) => (Some(id), None),
            Action::Create(_) => (None, None),
        };
        if let Some(id) = id {
            let newest = memtable.versions_of(&HashedKey::new(id)).next();
            undo.killed = newest.filter(|&at| !memtable.is_dead(at, Seq::ALWAYS));
            undo.killed.into_iter().for_each(|at| memtable.kill(at, Seq::ALWAYS));
            undo.first_of = overlay.written.write().insert(id[..].into()).then(|| id.clone());
        }
        let add = |new: &ValidDocument| {
            memtable.add(new.clone(), Order::default(), Seq::ALWAYS, UnixMillis::MIN, 0)
        };
        undo.added = new.map(add);
        let version = |new: &ValidDocument| {
            2 * new.document().as_bytes().len() + Memtable::OVERHEAD_BYTES as usize
        };
        self.bytes += size_of::<Write>() + id.map_or(0, |id| 3 * id.len()) + new.map_or(0, version);
        self.writes.push(Write { collection, action, undo });
    }
}

fn cover(view: &mut View, collection: CollectionId, overlay: &Arc<Overlay>) -> Result<()> {
    let covered = view.table(collection)?.under(overlay);
    view.tables.insert_mut(collection, Arc::new(covered));
    Ok(())
}

pub(super) fn refusal(what: &str) -> Error {
    let message = format!("an open transaction cannot {what}: do that before or after it");
    Error::refused(Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION, message)
}

impl Batch {
    #[inline]
    pub(super) fn is_private(&self) -> bool {
        self.private.is_some()
    }

    /// Makes a write in a private batch, if the keys allow it. If that fails, the batch is as it was.
    pub(super) fn write_privately(
        &mut self,
        collection: CollectionId,
        action: Action,
    ) -> Result<()> {
        if let Action::Create(def) = &action {
            if self.view.tables.contains_key(&collection) {
                return Err(refusal("change a collection's name, options or indexes"));
            }
            // It relies on the name being free.
            self.snapshot().note_name(&def.namespace);
            self.edit_view().define(Arc::clone(def))?;
        }
        let snapshot = self.snapshot();
        let reader = reader(&snapshot, collection)?;
        snapshot.note_name(&reader.def().namespace);
        if reader.def().cap.is_some() {
            self.private.iter_mut().for_each(|workspace| workspace.has_refused = true);
            return Err(refusal("write to a capped collection"));
        }
        if let Action::Insert(new) | Action::Replace(new, _) = &action {
            check_keys(reader, new, matches!(action, Action::Insert(_)))?;
        }
        let Some(workspace) = &mut self.private else { unreachable!("the batch is private") };
        workspace.add(collection, action);
        if reader.table.overlay.is_none() {
            cover(Arc::make_mut(&mut self.view), collection, &workspace.overlays[&collection])?;
        }
        Ok(())
    }
}

/// Refuses `new` if a live document has one of its unique keys. The commit checks that again.
fn check_keys(reader: Reader<'_>, new: &ValidDocument, is_insert: bool) -> Result<()> {
    let (def, keys, scratch) = (reader.def(), &mut Keys::default(), &mut Scratch::default());
    if is_insert && reader.get(&new.id_key)?.is_some() {
        return Err(def.indexes[0].duplicate(&def.namespace, new.document(), &new.id_key));
    }
    for index in def.secondary().iter().filter(|index| constrains(index, new)) {
        index.keys(new.document(), keys)?;
        for key in keys.iter().filter(|_| index.unique && index.state >= BuildState::Checking) {
            reader.each_holder(index, key, None, scratch, |holder| {
                let id = id_key(id_of(&holder.record.document));
                let Some(rival) = reader.live(holder).filter(|_| id != new.id_key) else {
                    return Ok(true);
                };
                // The caller may go on after the refusal, and has then learnt of the rival.
                reader.note_id(&id);
                reader.note_deadline(&rival);
                Err(index.duplicate(&def.namespace, new.document(), key))
            })?;
            reader.note_free_key(index, key);
        }
    }
    Ok(())
}
