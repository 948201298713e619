//! Inserts, updates and deletes.

mod bulk;
mod change;
mod date_guard;
mod long_search;
mod many;
mod report;
mod undated;

pub(crate) use bulk::{Statement, bulk};
pub(crate) use change::{Action, Change, Image, Outcome, find_and_modify};
pub(crate) use date_guard::DateGuard;
pub(crate) use long_search::without_lock;
pub(crate) use report::{Counts, Ledger, Report};
pub(super) use undated::in_place_of_date;

use super::Target;
use super::collections::existing_or_new;
use super::search::context_at;
use crate::error::Result;
use crate::storage::ValidDocument;

/// Inserts all of `documents` in one commit, or none of them.
pub(crate) fn insert(
    target: Target,
    documents: Vec<ValidDocument>,
    guard: DateGuard,
) -> Result<()> {
    target.access.write(|batch| {
        let collection = existing_or_new(batch, target.namespace)?;
        let context = context_at(batch.now());
        for document in &documents {
            guard.check(&collection, document.document(), None, &context)?;
        }
        batch.insert_all(collection.id, documents)
    })
}

/// Updates or deletes what `change` selects.
pub(crate) fn modify(target: Target, change: &Change) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    modify_counting(change.in_time(target), change, &mut outcome)?;
    Ok(outcome)
}

/// After a failure, `outcome` tells what was done before it.
fn modify_counting(target: Target, change: &Change, outcome: &mut Outcome) -> Result<()> {
    if change.may_touch_many() {
        many::modify_all(target, change, outcome)?;
        if outcome.matched > 0 || !change.upserts() {
            return Ok(());
        }
    }
    // An upsert looks for a match within its commit, or two at once would both insert.
    let Target { access, namespace } = target;
    *outcome =
        access.write_searching(|batch, how| change.apply_to_first(batch, namespace, None, how))?;
    Ok(())
}
