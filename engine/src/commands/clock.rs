//! `trustClock`, which MongoDB lacks.

use super::Request;
use super::reply::Reply;
use crate::Result;
use crate::operations::refuse_inside_transaction;

pub(super) fn trust(request: &Request) -> Result<Reply> {
    let engine = request.store.engine();
    refuse_inside_transaction(engine)?;
    engine.maintenance.clock_keeper.trust().map(|()| Reply::new())
}
