//! Transactions and a change stream on a single server that is killed.

mod bank;

use crate::process::{Running, serve};
use std::process::Stdio;

#[test]
fn transfers_keep_their_total_and_are_each_heard_of_once_across_kills() {
    let dir = tempfile::tempdir().unwrap();
    let mut server = Some(Running::start(dir.path()));
    let address = server.as_ref().unwrap().address();
    bank::keeps_its_total(&format!("mongodb://{address}/?maxPoolSize=32"), || {
        drop(server.take());
        let mut command = serve(dir.path(), &address.port().to_string());
        command.stderr(Stdio::null());
        server = Some(Running::of(command));
    });
}
