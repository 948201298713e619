//! Running the real program in a directory of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use tempfile::TempDir;

/// A working directory for `ebb`.
pub struct Folder(pub TempDir);

/// The exit status, standard output and standard error.
pub type Outcome = (i32, String, String);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebb"));
        command.args(arguments).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        finish(self.start(arguments))
    }

    pub fn eval(&self, statements: &str) -> Outcome {
        self.run(&["shell", "data", "--json", "--eval", statements])
    }

    /// The name and the bytes of every file in a directory.
    pub fn files(&self, dir: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.0.path().join(dir)).unwrap().map(Result::unwrap);
        entries
            .filter(|entry| entry.file_name() != "ebb.sock")
            .map(|e| (e.file_name().into_string().unwrap(), fs::read(e.path()).unwrap()))
            .collect()
    }

    pub fn store_holds(&self, marker: &str) -> bool {
        let status = self.run(&["grep", "data", marker]).0;
        assert_ne!(status, 2);
        status == 0
    }
}

pub fn finish(child: Child) -> Outcome {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    (status.code().unwrap(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

/// Shorthands for the tools' tests.
impl Folder {
    /// With the store `data`, on which these statements have run in the database `app`.
    #[track_caller]
    pub fn with(statements: &str) -> Self {
        let folder = Self::new();
        let script = format!("use app; {statements}");
        let (status, _, stderr) =
            folder.run(&["shell", "data", "--log-level", "error", "--eval", &script]);
        assert_eq!((status, &*stderr), (0, ""));
        folder
    }

    /// What a command prints. It must succeed without a message.
    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> String {
        let (status, stdout, stderr) = self.run(arguments);
        assert_eq!((status, &*stderr), (0, ""), "{arguments:?}");
        stdout
    }

    /// The same with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.output(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Runs more statements on `data`, and kills the shell before it can close the store.
    pub fn crash_after(&self, statements: &str) {
        let mut shell = self.start(&["shell", "data"]);
        let script = format!("use app\n{statements}\nprint('written');\n");
        shell.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let mut lines = BufReader::new(shell.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "written"));
        shell.kill().unwrap();
        shell.wait().unwrap();
    }

    /// The first file of `data` whose name ends so.
    pub fn file_ending(&self, ending: &str) -> PathBuf {
        let name = self.files("data").into_keys().find(|name| name.ends_with(ending)).unwrap();
        self.0.path().join("data").join(name)
    }

    /// Changes the first byte of `marker` in the file of `data` that holds it, and names that file.
    pub fn damage(&self, marker: &str) -> String {
        let spoiled = self.files("data").into_iter().find_map(|(name, mut bytes)| {
            let at = bytes.windows(marker.len()).position(|part| part == marker.as_bytes())?;
            bytes[at] ^= 1;
            fs::write(self.0.path().join("data").join(&name), bytes).unwrap();
            Some(name)
        });
        spoiled.unwrap()
    }
}
