//! The real program: how it starts, and how it ends.

use mongodb::bson::{Document, doc};
use mongodb::sync::Client;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

fn serve(dir: &Path, port: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ebb"));
    command.arg("serve").arg(dir).args(["--port", port]);
    command
}

struct Running(Child, String);

impl Running {
    fn start(dir: &Path) -> Self {
        let mut child = serve(dir, "0").stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, line.rsplit(' ').next().unwrap().to_owned())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[cfg(unix)]
#[test]
fn a_signal_closes_the_store_cleanly() {
    let dir = tempfile::tempdir().unwrap();
    for (signal, earlier) in ["INT", "TERM"].into_iter().zip(0..) {
        let mut server = Running::start(dir.path());
        assert!(server.1.starts_with("mongodb://127.0.0.1:"));
        let kept =
            Client::with_uri_str(&server.1).unwrap().database("app").collection::<Document>("kept");
        assert_eq!(kept.count_documents(doc! {}).run().unwrap(), earlier);
        kept.insert_one(doc! {}).run().unwrap();

        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{signal} {}", server.0.id()))
            .status()
            .unwrap();

        assert!(server.0.wait().unwrap().success());
        let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|ending| ending == "log"));
        let lengths: Vec<_> = logs.map(|log| log.metadata().unwrap().len()).collect();
        assert_eq!(lengths, [32], "a clean close leaves one log with nothing but its header");
    }
}

#[test]
fn a_port_or_a_store_that_is_taken_is_named() {
    let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = Running::start(dir.path());
    let port = server.1.rsplit(':').next().unwrap();

    for (mut second, cause) in
        [(serve(dir.path(), "0"), "is in use"), (serve(other.path(), port), "--port")]
    {
        let output = second.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause));
    }
}
