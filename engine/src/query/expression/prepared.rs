//! What an operator has read from its constant arguments, once for all documents.

use super::date::{Bins, Format, Unit, Zone};
use super::order::Order;
use crate::query::filter::pattern::finder::{Finder, Matcher};

/// Each part is there if the operator uses it, and its arguments are constant and not null.
/// Otherwise the operator reads them for each document.
#[derive(Clone, Debug, Default)]
pub(super) struct Prepared {
    pub zone: Option<Zone>,
    pub unit: Option<Unit>,
    pub bins: Option<Bins>,
    pub format: Option<Format>,
    pub matcher: Option<Matcher>,
    pub finder: Option<Finder>,
    pub order: Option<Order>,
}
