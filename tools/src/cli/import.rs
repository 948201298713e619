//! `ebb import`: documents from JSON or BSON.

use super::elsewhere::advice;
use super::with_store;
use crate::render::report::{count, counted, print_json, print_lines};
use crate::shell::Format;
use crate::transfer::{DateField, Input, Name, Stop, Tally, load};
use crate::{Error, Result, progress};
use bson::DateTime;
use ebbdb::Options;
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb import data app.logins logins.jsonl
  ebb import data app.logins logins.json.gz --date seen --date token.expires:s
  mongoexport --db app --collection logins | ebb import data app.logins

FILE holds JSON Lines, a JSON array, pretty-printed documents (Extended JSON, or shell literals
such as ISODate(...)) or BSON, gzipped or not. Make the TTL index first, and the report tells
which documents will never expire. The first bad document ends the import, and all before it
stay stored.";

/// Add the documents of a JSON or BSON file to a collection
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing
    dir: PathBuf,

    /// The database and the collection, such as app.tokens
    #[arg(value_name = "DB.COLL")]
    name: Name,

    /// The file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// Turn this field's strings into dates, and with a UNIT (s, ms, us or ns since 1970) its
    /// numbers too; may be repeated
    #[arg(long = "date", value_name = "FIELD[:UNIT]")]
    dates: Vec<DateField>,

    /// Pass over this many documents, to go on after an import that stopped. One more leaves the bad one out
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let Arguments { dir, name, file, dates, skip } = arguments;
    let in_file = |error: Error| match file == Path::new("-") {
        true => error.in_file("standard input"),
        false => error.in_file(file.display()),
    };
    if file.is_dir() {
        return Err(in_file(Error::invalid("this is a directory: `ebb restore` reads a dump")));
    }
    let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let progress = progress::bytes("importing", size);
    let stop = Stop::on_signals()?;
    // Before the store, so that a wrong file leaves no new directory behind.
    if size.is_some() {
        let checked =
            Input::open(file, &ProgressBar::hidden(), &stop).and_then(Input::check_packing);
        checked.map_err(|error| in_file(error).with_note(&stopped(0, 0, true)))?;
    }
    let input = Input::open(file, &progress, &stop).map_err(in_file)?;
    let (kind, is_gzipped, is_damaged) = (input.kind, input.is_gzipped, input.is_damaged.clone());
    let Some(records) = input.records(*skip, dates, DateTime::now()).map_err(in_file)? else {
        return Err(in_file(advice(kind, is_gzipped, dir, file, Some(name))));
    };

    let mut tally = Tally::new(name.clone());
    with_store(dir, Options::default(), |store| {
        // This refuses a bad name, which is no fault of the first document.
        name.in_store::<()>(store).estimated_document_count()?;
        let loaded = load(store, records, &mut tally, &stop);
        progress.finish_and_clear();
        let printed = report(&tally, dates, format);
        loaded.map_err(|error| {
            in_file(error).with_note(&stopped(tally.stored, *skip, is_damaged.get()))
        })?;
        printed
    })?;
    Ok(ExitCode::SUCCESS)
}

fn report(tally: &Tally, dates: &[DateField], format: Format) -> Result<()> {
    for field in dates.iter().filter(|field| !field.was_met() && tally.stored > 0) {
        super::warn(&format!("no document has the field `{}` that --date names", field.path));
    }
    match format {
        Format::Json => print_json(&tally.to_document()?),
        Format::Human => print_lines(tally.lines().into_iter().chain(tally.advice())),
    }
}

fn stopped(stored: u64, skipped: u64, is_damaged: bool) -> String {
    match (stored, skipped + stored) {
        (0, _) => "Nothing was stored".into(),
        _ if is_damaged => format!(
            "Stored: {} before that, any of which may be damaged",
            counted(stored, "document")
        ),
        (_, done) => format!(
            "Stored: the {} before that, and none from there on. To go on from there, add --skip {}",
            if stored == 1 { "document".into() } else { format!("{} documents", count(stored)) },
            done
        ),
    }
}
