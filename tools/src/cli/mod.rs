//! The command line. Each subcommand has a file with its `Arguments` and its `run`.
//!
//! Data goes to standard output and messages to standard error. The exit status is 0 for success,
//! 1 for a failure and 2 for wrong usage. `ebb grep` has the statuses of grep.

mod backup;
mod compact;
mod completions;
mod dump;
mod export;
mod grep;
mod import;
mod inspect;
mod now;
mod other_formats;
mod ping;
mod place;
mod repair;
mod restore;
#[cfg(feature = "server")]
mod serve;
mod shell;
mod top;
mod undelivered;
#[cfg(feature = "server")]
mod user;
mod verify;
mod why;
#[cfg(not(feature = "server"))]
mod without_server;

use crate::Result;
use crate::logging::{Log, Settings};
use crate::render::printable;
use crate::shell::Format;
use clap::{Parser, Subcommand};
use ebbdb::{Options, Store};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use tracing::Level;

/// Works with EbbDB stores: documents that expire on time.
#[derive(Parser)]
#[command(name = "ebb", version)]
struct Ebb {
    #[command(subcommand)]
    command: Command,

    /// Print each result, and each line of the log, as one line of relaxed Extended JSON
    #[arg(long, global = true)]
    json: bool,

    /// How much to log on standard error [default: info for `serve`, otherwise warn]
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true)]
    log_level: Option<LogLevel>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Subcommand)]
enum Command {
    Shell(shell::Arguments),
    #[cfg(feature = "server")]
    Serve(serve::Arguments),
    #[cfg(feature = "server")]
    User(user::Arguments),
    #[cfg(not(feature = "server"))]
    Serve(without_server::Arguments),
    #[cfg(not(feature = "server"))]
    User(without_server::Arguments),
    Import(import::Arguments),
    Export(export::Arguments),
    Restore(restore::Arguments),
    Dump(dump::Arguments),
    Inspect(inspect::Arguments),
    Top(top::Arguments),
    Ping(ping::Arguments),
    Why(why::Arguments),
    Grep(grep::Arguments),
    Verify(verify::Arguments),
    Repair(repair::Arguments),
    Backup(backup::Arguments),
    Compact(compact::Arguments),
    Completions(completions::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Ebb { command, json, log_level } = Ebb::parse();
    let format = if json { Format::Json } else { Format::Human };
    let is_server = cfg!(feature = "server") && matches!(command, Command::Serve(_));
    let level = match log_level.unwrap_or(if is_server { LogLevel::Info } else { LogLevel::Warn }) {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    let reports_undated = matches!(command, Command::Import(_) | Command::Restore(_));
    let settings = Settings { level, format, is_server, reports_undated };
    let Ok(_log) = Log::install(settings).inspect_err(|e| e.report()) else {
        return ExitCode::FAILURE;
    };
    // A write past `ulimit -f` then fails like any other, instead of killing the process unheard.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());
    let result = match command {
        Command::Shell(arguments) => shell::run(arguments, format),
        Command::Import(arguments) => import::run(&arguments, format),
        Command::Export(arguments) => export::run(arguments),
        Command::Restore(arguments) => restore::run(&arguments, format),
        Command::Dump(arguments) => dump::run(&arguments, format),
        Command::Completions(arguments) => completions::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments, format),
        Command::Top(arguments) => top::run(&arguments, format),
        Command::Ping(arguments) => ping::run(arguments, format),
        Command::Why(arguments) => why::run(&arguments, format),
        Command::Grep(arguments) => Ok(grep::run(&arguments, format)),
        Command::Verify(arguments) => verify::run(&arguments, format),
        Command::Repair(arguments) => repair::run(&arguments, format),
        Command::Backup(arguments) => backup::run(&arguments, format),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::run(&arguments, format),
        #[cfg(feature = "server")]
        Command::User(arguments) => user::run(arguments, format),
        #[cfg(not(feature = "server"))]
        Command::Serve(_) | Command::User(_) => Err(without_server::refusal()),
        Command::Compact(arguments) => compact::run(&arguments, format),
    };
    match result {
        Ok(status) => status,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.is_closed_pipe() => ExitCode::SUCCESS,
        // Through the log, since a server must end even if nobody reads its standard error.
        Err(error) if is_server => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
        Err(error) => {
            error.report();
            ExitCode::FAILURE
        }
    }
}

/// Opens the store for `work`, and closes it whatever happens. No failure hides another.
fn with_store<T>(
    dir: &Path,
    options: Options,
    work: impl FnOnce(&Store) -> Result<T>,
) -> Result<T> {
    let store = Store::open_with(dir, options.for_tool())?;
    let result = work(&store);
    if let Err(close_error) = store.close() {
        if let Err(error) = result {
            error.report();
        }
        return Err(close_error.into());
    }
    result
}

/// Prints a message on standard error.
pub(crate) fn remark(message: &str) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

fn warn(message: &str) {
    remark(&format!("warning: {message}"));
}
