//! `trustClock`, which MongoDB lacks.

use super::Request;
use super::reply::Reply;
use crate::Result;

pub(super) fn trust(request: &Request) -> Result<Reply> {
    request.store.trust_clock().map(|()| Reply::new())
}
