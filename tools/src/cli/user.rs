//! `ebb user`: the file of users that `ebb serve --users` reads.

use super::remark;
use crate::render::{printable, to_json};
use crate::shell::Format;
use crate::{Error, Result};
use ebbdb_server::security::Users;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb user add users.json app
  ebb user add users.json app < password.txt
  ebb serve data --users users.json --bind 0.0.0.0 --tls-cert server.pem --tls-key server.key

These users may do everything, such as making users with roles by `createUser`, which a replica set
replicates. The file holds salted verifiers, and no passwords. A running server reads it at each login.";

/// Add, remove or list the users of a server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a user, or change a password. It is asked for, or read from standard input
    Add(Named),
    /// Remove a user
    Remove(Named),
    /// List the users' names
    List {
        /// The file of users
        file: PathBuf,
    },
}

#[derive(clap::Args)]
struct Named {
    /// The file of users
    file: PathBuf,
    /// The name to log in with
    name: String,
    /// Taken here so that no usage error repeats a password.
    #[arg(hide = true, allow_hyphen_values = true)]
    more: Vec<std::ffi::OsString>,
}

pub(super) fn run(arguments: Arguments, format: Format) -> Result<ExitCode> {
    match arguments.action {
        Action::Add(Named { more, .. }) | Action::Remove(Named { more, .. })
            if !more.is_empty() =>
        {
            let message = "give only the file and the name. A password is asked for, or read from standard input";
            return Err(Error::invalid(message));
        }
        Action::Add(Named { file, name, .. }) => {
            let password = password()
                .map_err(|cause| Error::invalid(format!("cannot read the password: {cause}")))?;
            Users::in_file(file).set(&name, &password)?;
            remark(&format!("{name} can log in"));
        }
        Action::Remove(Named { file, name, .. }) => Users::in_file(file).remove(&name)?,
        Action::List { file } => {
            for name in Users::in_file(file).names()? {
                let line = if format == Format::Json {
                    to_json(&name.into())
                } else {
                    printable(&name).to_string()
                };
                writeln!(io::stdout(), "{line}").map_err(Error::output)?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn password() -> io::Result<String> {
    if !io::stdin().is_terminal() {
        let text =
            encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(io::stdin());
        return BufReader::new(text).lines().next().unwrap_or(Ok(String::new()));
    }
    let password = rpassword::prompt_password("Password: ")?;
    if rpassword::prompt_password("Again: ")? == password {
        Ok(password)
    } else {
        Err(io::Error::other("the two differ"))
    }
}
