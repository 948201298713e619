//! The real program: how it starts, and how it ends.

use mongodb::bson::{Document, doc};
use mongodb::sync::Client;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

pub fn serve(dir: &Path, port: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebb"));
    command.arg("serve").arg(dir).args(["--port", port]);
    command
}

pub struct Running {
    child: Child,
    uri: String,
    pub announcement: String,
}

impl Running {
    pub fn start(dir: &Path) -> Self {
        let mut command = serve(dir, "0");
        command.stderr(Stdio::null());
        Self::of(command)
    }

    pub fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let uri = line.split([' ', '"']).find(|word| word.starts_with("mongodb://"));
        Self { child, uri: uri.unwrap().to_owned(), announcement: line }
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    pub fn address(&self) -> SocketAddr {
        self.uri.strip_prefix("mongodb://").unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[cfg(unix)]
#[test]
fn a_signal_closes_the_store_cleanly() {
    let dir = tempfile::tempdir().unwrap();
    for (signal, earlier) in ["INT", "TERM"].into_iter().zip(0..) {
        let mut server = Running::start(dir.path());
        assert!(server.uri.starts_with("mongodb://127.0.0.1:"));
        let kept = Client::with_uri_str(&server.uri)
            .unwrap()
            .database("app")
            .collection::<Document>("kept");
        assert_eq!(kept.count_documents(doc! {}).run().unwrap(), earlier);
        kept.insert_one(doc! {}).run().unwrap();

        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{signal} {}", server.child.id()))
            .status()
            .unwrap();

        assert!(server.child.wait().unwrap().success());
        let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|ending| ending == "log"));
        let lengths: Vec<_> = logs.map(|log| log.metadata().unwrap().len()).collect();
        assert_eq!(lengths, [32], "a clean close leaves one log with nothing but its header");
    }
}

#[test]
fn a_port_or_a_store_that_is_taken_is_named() {
    let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (server, alone) = (Running::start(dir.path()), other.path().join("alone"));
    let _alone =
        ebbdb::Store::open_with(&alone, ebbdb::Options::default().exclusive(true)).unwrap();
    let in_use = format!("is in use by process {}", std::process::id());
    let port = server.uri.rsplit(':').next().unwrap();

    for (mut second, cause) in
        [(serve(&alone, "0"), &*in_use), (serve(&other.path().join("new"), port), "--port")]
    {
        let output = second.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause));
    }
}
