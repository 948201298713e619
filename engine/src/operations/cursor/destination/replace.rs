//! `$out`: the results fill a *draft* collection, commit by commit, and one last commit gives the draft
//! the target's name.
//!
//! A draft lies in the database `local`, under a name that no user can make. It has the target's
//! options and indexes from the start, so its documents are checked, and expire, as they would there.

use super::in_portions;
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use crate::operations::expiry_options::check_deliveries;
use crate::operations::write::{self, DateGuard};
use crate::operations::{Access, Target};
use crate::storage::{
    Batch, CollectionDef, CollectionId, EXPIRE_INTO, LOCAL_DATABASE, Namespace, ValidDocument,
};
use parking_lot::Mutex;
use std::sync::Arc;

const DRAFT_PREFIX: &str = "system.out.";

/// The drafts that this process is filling. Any other was left by a crash, or by an earlier primary.
static IN_PROGRESS: Mutex<Vec<Namespace>> = Mutex::new(Vec::new());

/// A name that is in `IN_PROGRESS` until this is dropped.
struct Draft(Namespace);

impl Draft {
    fn new() -> Self {
        let name = format!("{DRAFT_PREFIX}{:032x}", rand::random::<u128>());
        let namespace = Namespace::new(LOCAL_DATABASE, &name);
        IN_PROGRESS.lock().push(namespace.clone());
        Self(namespace)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        IN_PROGRESS.lock().retain(|other| *other != self.0);
    }
}

/// Drops the drafts that nobody is filling. It writes nothing if there are none.
pub(crate) fn drop_abandoned(access: Access) -> Result<()> {
    let is_abandoned = |def: &&Arc<CollectionDef>| {
        def.namespace.database() == LOCAL_DATABASE
            && def.namespace.collection().starts_with(DRAFT_PREFIX)
            && !IN_PROGRESS.lock().contains(&def.namespace)
    };
    if !access.read(|snapshot| Ok(snapshot.all_collections().any(|def| is_abandoned(&def))))? {
        return Ok(());
    }
    access.write(|batch| {
        let snapshot = batch.snapshot();
        snapshot
            .all_collections()
            .filter(is_abandoned)
            .try_for_each(|def| batch.drop_collection(def.id))
    })
}

pub(super) fn run(
    target: Target,
    guard: DateGuard,
    start: impl FnOnce() -> Result<Results>,
) -> Result<()> {
    drop_abandoned(target.access)?;
    let outcome = fill_and_publish(target, &Draft::new().0, guard, start);
    // The command's time limit may be what has failed, so this goes without it.
    if outcome.is_err()
        && let Err(error) = drop_abandoned(Access::direct(target.access.engine))
    {
        tracing::warn!(
            error = error.for_log(),
            "the draft of a failed $out stays until the next one, or the next opening"
        );
    }
    outcome.map_err(|mut failure| {
        if let Error::DuplicateKey(key) = &mut failure {
            key.namespace = target.namespace.to_string();
        }
        failure
    })
}

fn fill_and_publish(
    target: Target,
    draft: &Namespace,
    guard: DateGuard,
    start: impl FnOnce() -> Result<Results>,
) -> Result<()> {
    let access = target.access;
    let (model, id) = access.write(|batch| {
        let model = batch.collection(target.namespace);
        begin(batch, draft, model.as_deref()).map(|id| (model, id))
    })?;
    in_portions(access, start()?, |portion| {
        let documents = portion.into_iter().map(ValidDocument::new).collect::<Result<_>>()?;
        write::insert(Target { access, namespace: draft }, documents, guard)
    })?;
    target.redefine(|batch| {
        let old = batch.collection(target.namespace);
        if batch.collection(draft).is_none()
            || definition(old.as_deref()) != definition(model.as_deref())
        {
            let message = "the options or indexes of $out's target were changed meanwhile, so it \
                           was left as it is: run the pipeline again";
            return Err(Error::refused(Code::CONFLICTING_OPERATION_IN_PROGRESS, message));
        }
        old.iter().try_for_each(|old| batch.drop_for_rename(old.id))?;
        batch.rename_collection(id, target.namespace.clone())?;
        if let Some(old) = old.as_ref().filter(|old| !old.unbuilt.is_empty()) {
            batch.set_unbuilt(id, old.unbuilt.clone())?;
        }
        if let Some(old) = old.filter(|old| old.expire_into.is_some()) {
            batch.set_options(id, old.options.clone())?;
        }
        check_deliveries(batch, target.namespace.database())
    })
}

/// Creates a draft like `model`. It delivers nothing before it has been published.
fn begin(
    batch: &mut Batch,
    draft: &Namespace,
    model: Option<&CollectionDef>,
) -> Result<CollectionId> {
    if model.is_some_and(|model| model.cap.is_some()) {
        let message = "$out cannot replace a capped collection: use $merge, or another target";
        return Err(Error::refused(Code(17152), message));
    }
    if model.is_some_and(|model| model.indexes.iter().any(|index| !index.is_ready())) {
        let message = "an index of $out's target is being built: try again when it is ready";
        return Err(Error::refused(Code::BACKGROUND_OPERATION_IN_PROGRESS_FOR_NAMESPACE, message));
    }
    let (mut options, indexes) = definition(model);
    options.remove(EXPIRE_INTO);
    let id = batch.create_collection(draft.clone(), options)?.id;
    indexes.into_iter().try_for_each(|index| batch.begin_index(id, index).map(drop))?;
    Ok(id)
}

/// A collection's options, and its indexes besides `_id_`.
fn definition(collection: Option<&CollectionDef>) -> (bson::Document, Vec<bson::Document>) {
    let indexes =
        |def: &CollectionDef| def.indexes[1..].iter().map(|index| index.spec.clone()).collect();
    collection.map(|def| (def.options.clone(), indexes(def))).unwrap_or_default()
}
