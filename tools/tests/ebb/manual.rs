//! Runs the examples of the manual's pages, each page in a directory of its own.
//!
//! In a `console` block, `$ ` begins a command for `sh`, and the other lines are what it prints on
//! either stream. A block that begins with a prompt is a session in the shell, and a `js` block
//! is a script for it.

use crate::folder::{Folder, finish};
use crate::support::TestStore;
use crate::transcripts::{matches, replay};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

fn run_commands(folder: &Folder, block: &str) {
    let programs = Path::new(env!("CARGO_BIN_EXE_ebb")).parent().unwrap().to_owned();
    let others = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&others))).unwrap();
    for step in block.split("\n$ ").skip(1) {
        let step = step.replace("\\\n", "");
        let (command, expected) = step.split_once('\n').unwrap_or((&step, ""));
        let mut sh = Command::new("sh");
        sh.args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path).current_dir(&folder.0);
        let (_, printed, _) =
            finish(sh.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let lines = |text: &str| text.trim_end().lines().map(String::from).collect::<Vec<_>>();
        let (printed, expected) = (lines(&printed), lines(expected));
        let agrees = printed.len() == expected.len()
            && printed.iter().zip(&expected).all(|(a, b)| matches(a, b));
        assert!(
            agrees,
            "$ {command}\n{}\n-- expected:\n{}",
            printed.join("\n"),
            expected.join("\n")
        );
    }
}

#[cfg(unix)]
#[test]
fn every_example_does_what_it_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut examples = 0;
    for page in
        pages.chain([root.join("README.md")]).filter(|page| page.extension().unwrap() == "md")
    {
        let (text, folder) = (fs::read_to_string(page).unwrap(), Folder::new());
        for block in text.split("```").skip(1).step_by(2) {
            match (block.strip_prefix("console"), block.strip_prefix("js")) {
                // It runs until it is stopped, and the server's own tests read its first line.
                (Some(block), _) if block.starts_with("\n$ ebb serve") => continue,
                (Some(block), _) if block.starts_with("\n$ ") => run_commands(&folder, block),
                (Some(block), _) => replay(block),
                (_, Some(script)) => drop(TestStore::new().json(script).unwrap()),
                _ => continue,
            }
            examples += 1;
        }
    }
    assert!(examples > 10);
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Folder::new().output(&["completions", shell]);
        assert!(script.contains("restore") && script.contains("skip"), "{shell}");
    }
}
