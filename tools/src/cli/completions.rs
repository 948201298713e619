//! `ebb completions`: the script that completes ebb's commands and options in a shell.

use crate::{Error, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::io::{self, Write};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb completions bash > ~/.local/share/bash-completion/completions/ebb
  ebb completions zsh > ~/.zfunc/_ebb
  ebb completions fish > ~/.config/fish/completions/ebb.fish";

/// Print the script that completes ebb's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The shell
    shell: Shell,
}

pub(super) fn run(Arguments { shell }: &Arguments) -> Result<ExitCode> {
    // Into memory, since the generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut super::Ebb::command(), "ebb", &mut script);
    io::stdout().write_all(&script).map_err(Error::output)?;
    Ok(ExitCode::SUCCESS)
}
