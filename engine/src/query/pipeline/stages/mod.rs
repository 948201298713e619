//! The stages, and the few rules that concern two of them together.

pub(super) mod bucket;
pub(super) mod bucket_auto;
pub(super) mod destination;
pub(super) mod documents;
pub(super) mod facet;
pub(super) mod filter;
pub(super) mod graph_lookup;
pub(super) mod group;
mod group_table;
mod grouping;
mod join_keys;
pub(super) mod lookup;
mod lookup_unwind;
mod options;
pub(super) mod order;
mod sub_pipeline;
pub(super) mod transform;
pub(super) mod union;
pub(super) mod unwind;
pub(super) mod window;

use super::stage::{Role, Stage};
use super::{FindPrefix, Stages};
use lookup_unwind::LookupUnwind;
use std::sync::Arc;

pub(crate) use destination::{Destination, Merge, WhenNotMatched};
pub(super) use documents::Documents;
pub(super) use facet::Facet;
pub(super) use filter::Match;
pub(super) use group::Group;
pub(super) use order::Order;
pub(in crate::query) use transform::Transform;
pub(super) use union::Union;
pub(super) use unwind::Unwind;
pub(super) use window::Window;

/// How many rows the stages will take at most, if they begin with a limit.
pub(super) fn rows_wanted(stages: &[Arc<dyn Stage>]) -> Option<usize> {
    let mut window = FindPrefix::default();
    let moves_window = |stage: &&Arc<dyn Stage>| stage.role() == Role::Maps || window.narrow(stage);
    stages.iter().take_while(moves_window).for_each(drop);
    usize::try_from(window.limit?.checked_add(window.skip)?).ok()
}

/// Makes one stage of each `$lookup` and the `$unwind` of its array that follows it.
pub(super) fn fuse_joins(stages: Stages) -> Stages {
    let mut fused = Stages::with_capacity(stages.len());
    for stage in stages {
        if let Some(last) = fused.last_mut()
            && let Some(both) = LookupUnwind::of(last, &stage)
        {
            *last = Arc::new(both);
        } else {
            fused.push(stage);
        }
    }
    fused
}
