//! `ebb shell`: chooses where the statements come from.

use super::now::{Now, Present};
use super::place::Place;
use super::with_store;
use crate::shell::{Ending, Format, Shell};
use crate::{Error, Result};
use ebbdb::Options;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Long enough for a replica set's election.
#[cfg(feature = "server")]
const FIND_SERVER_WITHIN: std::time::Duration = std::time::Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  ebb shell data
  ebb shell data setup.js
  ebb shell data --json --eval 'db.tokens.find({ user: \"ada\" })'
  ebb shell backup --read-only --now -7d
  ebb shell 'mongodb://ada@db.example.com/app?tls=true&tlsCAFile=ca.pem'

With no FILE and no --eval, statements come from a prompt, or from standard input if that is
not a terminal. A script stops at its first error, with status 1. The statement `help` lists
what the shell takes.";

/// Run mongo-shell statements from a prompt, a file or --eval
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("now", |now| now.requires("read_only")))]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing, or a server's mongodb:// URI
    #[arg(value_name = "DIR|URI")]
    place: PathBuf,

    /// A script to run, or - for standard input
    file: Option<PathBuf>,

    /// Statements to run, before FILE if both are given; may be repeated
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    eval: Vec<String>,

    /// Change nothing in DIR: refuse writes, and erase nothing that has expired
    #[arg(long)]
    read_only: bool,

    #[command(flatten)]
    now: Now,
}

enum Input {
    Text(String),
    File(PathBuf, File),
    Pipe,
    Prompt,
}

pub(super) fn run(arguments: Arguments, format: Format) -> Result<ExitCode> {
    let Arguments { place, file, eval, read_only, now } = arguments;
    let place = Place::of(&place)?;
    let mut inputs: Vec<_> = eval.into_iter().map(Input::Text).collect();
    match file {
        Some(path) if path == Path::new("-") => inputs.push(Input::Pipe),
        // Before the store, so that a mistyped name leaves no new directory behind.
        Some(path) => inputs.push(open_script(path)?),
        None if !inputs.is_empty() => {}
        None if io::stdin().is_terminal() => inputs.push(Input::Prompt),
        None => inputs.push(Input::Pipe),
    }
    let work = |shell: Shell| {
        let mut shell = shell.format(format);
        for input in inputs {
            let ending = match input {
                Input::Text(text) => shell.run(text.as_bytes()),
                Input::File(path, file) => {
                    shell.run(file).map_err(|error| error.in_file(path.display()))
                }
                Input::Pipe => shell.run_piped(io::stdin()),
                Input::Prompt => shell.run_prompt(),
            };
            if let Ending::Exit(status) = ending? {
                return Ok(status.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    };
    let output = io::stdout().lock();
    match (place, read_only) {
        (Place::Directory(dir), true) => {
            now.read_store(dir, Present::Running, |store| work(Shell::new(store, output)))
        }
        (Place::Directory(dir), false) => {
            with_store(dir, Options::default(), |store| work(Shell::new(store, output)))
        }
        #[cfg(feature = "server")]
        (Place::Server(_), true) => {
            Err(Error::invalid("--read-only is for a directory, not for a URI"))
        }
        #[cfg(feature = "server")]
        (Place::Server(uri), false) => {
            work(Shell::of_server(crate::Remote::connect(uri, FIND_SERVER_WITHIN)?, output))
        }
    }
}

fn open_script(path: PathBuf) -> Result<Input> {
    let message = match File::open(&path) {
        Ok(_) if path.is_dir() => {
            "this is a directory, not a script: write `ebb shell DIR FILE`".into()
        }
        Ok(file) => return Ok(Input::File(path, file)),
        Err(cause) => format!("cannot open the script: {cause}"),
    };
    Err(Error::invalid(message).in_file(path.display()))
}
