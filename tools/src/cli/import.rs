//! `ebb import`: documents from JSON, CSV or BSON.

use super::other_formats::advice;
use super::with_store;
use crate::error::excerpt;
use crate::render::report::{count, counted, print_json, print_lines};
use crate::shell::Format;
use crate::transfer::{
    DateField, Input, Kind, Name, Selection, Stop, Table, Tally, Type, Wishes, load,
};
use crate::{Error, Result, progress};
use bson::{DateTime, Document};
use ebbdb::{Code, Options};
use indicatif::ProgressBar;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb import data app.logins logins.jsonl
  ebb import data app.logins logins.json.gz --date seen --date token.expires:s
  ebb import data app.tokens tokens.csv --date createdAt --string code
  mongoexport --db app --collection logins | ebb import data app.logins

FILE holds JSON Lines, a JSON array, pretty-printed documents (Extended JSON, or shell literals
such as ISODate(...)), CSV or TSV under a header, or BSON, gzipped or not. Make the TTL index
first, and the report tells which documents will never expire. A document with a duplicate key is
left out and counted, and the status is then 1. Any other bad document ends the import, and all
before it stay stored.";

/// Add the documents of a JSON, CSV or BSON file to a collection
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

    /// Keep the text of this column of a CSV file, even if it holds only numbers; may be repeated
    #[arg(long = "string", value_name = "FIELD")]
    strings: Vec<String>,

    /// Make numbers of this column of a CSV file, even of "12" in quotes; may be repeated
    #[arg(long = "number", value_name = "FIELD")]
    numbers: Vec<String>,

    /// Pass over this many documents, to go on after an import that stopped. One more leaves the bad one out
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let Arguments { dir, name, file, dates, strings, numbers, skip } = arguments;
    let in_file = |error: Error| error.in_file(Input::title_of(file));
    if file.is_dir() {
        return Err(in_file(Error::invalid("this is a directory: `ebb restore` reads a dump")));
    }
    let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let progress = progress::bytes("importing", size);
    let stop = Stop::on_signals()?;
    let unstored = |error: Error| in_file(error).with_note(&stopped(0, 0, true));
    // Before the store, so that a wrong file leaves no new directory behind.
    if size.is_some() {
        let checked =
            Input::open(file, &ProgressBar::hidden(), &stop).and_then(Input::check_packing);
        checked.map_err(unstored)?;
    }
    let input = Input::open(file, &progress, &stop).map_err(unstored)?;
    let (selection, is_damaged) = (Selection { skip: *skip, dates }, input.is_damaged.clone());
    let table;
    let (records, table) = match input.kind {
        Kind::Archive | Kind::Zip => return Err(in_file(advice(input.kind, dir, file))),
        Kind::Table { .. } => {
            let wishes = Wishes { strings, numbers, dates };
            table = Table::survey(input, wishes, &progress, &stop).map_err(unstored)?;
            (selection.of_table(&table, &progress), Some(&table))
        }
        Kind::Json | Kind::Bson if strings.is_empty() && numbers.is_empty() => {
            (selection.of_documents(input, DateTime::now()), None)
        }
        Kind::Json | Kind::Bson => {
            let option = if strings.is_empty() { "--number" } else { "--string" };
            let message =
                format!("{option} is for CSV, and this file has types of its own: leave it out");
            return Err(in_file(Error::invalid(message)));
        }
    };
    let records = records.map_err(in_file)?;

    let mut tally = Tally::new(name.clone());
    with_store(dir, Options::default(), |store| {
        // This refuses a bad name, which is no fault of the first document.
        name.in_store::<()>(store).estimated_document_count()?;
        let loaded = load(store, &tally.name.in_store(store), records, &mut tally, &stop);
        progress.finish_and_clear();
        let printed = report(&tally, dates, table, format);
        if let Err(error) = loaded {
            tally.warning().inspect(|warning| super::warn(warning));
            let passed = skip + tally.duplicates.count;
            return Err(in_file(error).with_note(&stopped(tally.stored, passed, is_damaged.get())));
        }
        match tally.warning() {
            Some(duplicates) => {
                let error = Error::store(Code::DUPLICATE_KEY, duplicates);
                Err(in_file(error).with_note("Every other document is stored"))
            }
            None => printed,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn report(tally: &Tally, dates: &[DateField], table: Option<&Table>, format: Format) -> Result<()> {
    for field in dates.iter().filter(|field| !field.was_met() && tally.stored > 0) {
        super::warn(&format!("no document has the field `{}` that --date names", field.path));
    }
    let is_date = |name: &str| dates.iter().any(|field| field.path == name);
    let types = table.into_iter().flat_map(Table::types);
    let types = types.map(|(name, kind)| (name, if is_date(name) { Type::Date } else { kind }));
    match format {
        Format::Json => {
            let mut report = tally.to_document()?;
            if let Some(table) = table {
                let types = types.map(|(name, kind)| (name.into(), kind.name().into()));
                report.insert("columns", types.collect::<Document>());
                report
                    .insert("numbersKeptAsText", table.numbers_kept_as_text().collect::<Vec<_>>());
                report.insert("trimmedCells", table.trimmed.map_or(0, |(n, _)| n).cast_signed());
            }
            print_json(&report)
        }
        Format::Human => {
            let typed = types.filter(|(_, kind)| *kind != Type::String);
            let typed: Vec<_> =
                typed.map(|(name, kind)| format!("{} ({})", excerpt(name), kind.name())).collect();
            let typed = (!typed.is_empty()).then(|| {
                format!(
                    "Not read as strings: {}. --string FIELD keeps a column's text.",
                    typed.join(", ")
                )
            });
            let remarks = table.into_iter().flat_map(remarks_on);
            print_lines(tally.lines().into_iter().chain(typed).chain(remarks).chain(tally.advice()))
        }
    }
}

/// What someone might not expect of how a table's cells were read.
fn remarks_on(table: &Table) -> impl Iterator<Item = String> {
    let texts: Vec<_> = table.numbers_kept_as_text().map(excerpt).collect();
    let texts = (!texts.is_empty()).then(|| {
        format!(
            "Kept as strings, since they have quotes or may be versions as 1.10 is: {}. --number FIELD \
             makes numbers of a column.",
            texts.join(", ")
        )
    });
    let trimmed = table.trimmed.map(|(cells, first)| {
        format!(
            "Dropped the spaces around {} (first at line {}). Quotes around a value keep them.",
            counted(cells, "value"),
            first.line
        )
    });
    texts.into_iter().chain(trimmed)
}

/// `passed` counts the documents that were skipped, and the duplicates.
fn stopped(stored: u64, passed: u64, is_damaged: bool) -> String {
    match (stored, passed + stored) {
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
