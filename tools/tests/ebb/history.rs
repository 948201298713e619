//! The prompt's history. util-linux's `script` gives the shell a terminal.

#![cfg(target_os = "linux")]

use crate::folder::{Folder, finish};
use crate::support::assert_holds;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

/// Types a secret at the prompt with `home` as the home directory, and gives what came before it.
fn type_a_secret(folder: &Folder, history: Option<&str>) -> String {
    let mut script = Command::new("script");
    script.args(["-qec", "\"$EBB\" shell data", "/dev/null"]).current_dir(&folder.0).env_clear();
    script.env("EBB", env!("CARGO_BIN_EXE_ebb")).env("HOME", folder.0.path().join("home"));
    script.env("TERM", "dumb").envs(history.map(|file| ("EBB_HISTORY", file)));
    let piped = script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let (mut greeting, mut next) = (Vec::new(), [0]);
    while !greeting.ends_with(b"test> ") {
        child.stdout.as_mut().unwrap().read_exact(&mut next).unwrap();
        greeting.extend(next);
    }
    let mut keys = child.stdin.take().unwrap();
    keys.write_all(b"'otter' + 'token'\nexit\n").unwrap();
    assert_holds(finish(child).1, "ottertoken");
    String::from_utf8(greeting).unwrap()
}

#[test]
fn history_reaches_no_file_unless_one_is_named() {
    let folder = Folder::new();
    folder.write("home/.profile", "");
    assert!(!type_a_secret(&folder, None).contains("warning"));
    assert_eq!(folder.files("home").into_keys().collect::<Vec<_>>(), [".profile"]);

    folder.write("home/.ebb_history", "old\n");
    assert_holds(
        type_a_secret(&folder, None),
        ".ebb_history is no longer used, and may hold tokens",
    );
    assert_eq!(folder.files("home")[".ebb_history"], b"old\n");

    type_a_secret(&folder, Some("home/.ebb_history"));
    assert_holds(String::from_utf8_lossy(&folder.files("home")[".ebb_history"]), "otter");
    let file = folder.0.path().join("home/.ebb_history").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}
