//! `ebb restore`: a directory that mongodump or `ebb dump` wrote.

use super::elsewhere::advice;
use super::with_store;
use crate::literal::number::as_integer;
use crate::render::report::{count, counted, print_json, print_lines};
use crate::shell::Format;
use crate::transfer::{Contents, Input, Kind, Name, Part, Stop, Tally, load};
use crate::{Error, Result, progress};
use bson::doc;
use ebbdb::{Durability, Options, Store};
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ebb restore data dump
  ebb restore data dump/app --exclude app.search --drop

Files may be gzipped. All of them are read through before anything changes. Then the collections
are loaded in the order of their names, and a duplicate key ends the restore.";

/// Load a mongodump directory, with its options and indexes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing
    dir: PathBuf,

    /// The dump's directory, or that of one database in it
    dump: PathBuf,

    /// First drop the collections that the dump has
    #[arg(long)]
    drop: bool,

    /// Leave this collection out; may be repeated
    #[arg(long, value_name = "DB.COLL")]
    exclude: Vec<Name>,
}

pub(super) fn run(
    Arguments { dir, dump, drop, exclude }: &Arguments,
    format: Format,
) -> Result<ExitCode> {
    if dump.is_file() || dump == Path::new("-") {
        return Err(not_a_directory(dir, dump)
            .unwrap_or_else(|error| error)
            .in_file(dump.display()));
    }
    let untouched = |error: Error| error.with_note("Nothing was changed");
    let Contents { parts, passed_over } = Contents::of(dump, exclude).map_err(untouched)?;
    rehearse(&parts).map_err(untouched)?;
    let stop = Stop::on_signals()?;
    read_through(&parts, &stop).map_err(untouched)?;
    passed_over.iter().for_each(|remark| super::warn(remark));

    with_store(dir, Options::default(), |store| {
        // All of them first, since one may deliver what expires in it to another.
        if *drop {
            parts.iter().try_for_each(|part| part.name.in_store::<()>(store).drop())?;
        } else {
            parts.iter().try_for_each(|part| check_existing(store, part)).map_err(untouched)?;
        }
        let created = parts.iter().try_for_each(|part| part.create(store));
        created.map_err(|error| error.with_note("No document was stored"))?;
        let mut tallies = Vec::new();
        let loaded = load_all(store, &parts, &mut tallies, &stop);
        let printed = report(&tallies, format);
        loaded.map_err(|error| error.with_note(&stopped(&tallies, parts.len(), *drop)))?;
        printed
    })?;
    Ok(ExitCode::SUCCESS)
}

fn not_a_directory(dir: &Path, file: &Path) -> Result<Error> {
    let Input { kind, is_gzipped, .. } =
        Input::open(file, &ProgressBar::hidden(), &Stop::default())?;
    Ok(match kind {
        Kind::Text | Kind::Bson => Error::invalid(
            "this is one file, and a dump is a directory. `ebb import DIR DB.COLL FILE` loads a file",
        ),
        Kind::Table(_) | Kind::Archive | Kind::Zip => advice(kind, is_gzipped, dir, file, None),
    })
}

/// Makes every collection and index in a scratch store, so that one which EbbDB refuses is known
/// before `--drop` has dropped anything.
fn rehearse(parts: &[Part]) -> Result<()> {
    let scratch = tempfile::tempdir()
        .map_err(|cause| Error::invalid(format!("cannot make a temporary directory: {cause}")))?;
    with_store(scratch.path(), Options::default().durability(Durability::Buffered), |store| {
        parts.iter().try_for_each(|part| {
            let advice = || format!("Remove that from the file, or add --exclude {}", part.name);
            part.create(store).map_err(|error| error.with_note(&advice()))
        })
    })
}

fn progress_through(parts: &[Part], doing: &'static str) -> ProgressBar {
    let files = parts.iter().filter_map(|part| part.documents.as_ref()?.metadata().ok());
    progress::bytes(doing, Some(files.map(|file| file.len()).sum()))
}

fn read_through(parts: &[Part], stop: &Stop) -> Result<()> {
    let progress = progress_through(parts, "checking");
    parts.iter().try_for_each(|part| {
        part.read(&progress, stop, |mut records| {
            let checked =
                records.try_for_each(|record| record?.validated().map(drop).and(stop.check()));
            let advice = || {
                format!("Add --exclude {}; `ebb import` loads what is before that place", part.name)
            };
            stop.check().and(checked.map_err(|error| error.with_note(&advice())))
        })
    })
}

/// Documents are added to a collection that is there, which must not cost it any of its own.
fn check_existing(store: &Store, Part { name, metadata, .. }: &Part) -> Result<()> {
    let Some(options) = name.options_in(store)? else { return Ok(()) };
    if !metadata.indexes.is_empty() {
        let preview = doc! { "createIndexes": &name.collection, "indexes": &metadata.indexes, "dryRun": true };
        let preview = store.database(&name.database).run_command(preview);
        let preview = preview.map_err(|error| Error::from(error).with_lead(&name.to_string()))?;
        if let Some(doomed @ 1..) = preview.get("expiringAtOnce").and_then(as_integer) {
            return Err(Error::invalid(format!(
                "the dump's TTL index would at once expire {} that {name} has now. If they are to go, \
                 create that index first",
                counted(doomed.cast_unsigned(), "document")
            )));
        }
    }
    if metadata.options.keys().any(|option| !options.contains_key(option)) {
        super::warn(&format!("{name} is there already, and keeps its own options"));
    }
    Ok(())
}

fn load_all(store: &Store, parts: &[Part], tallies: &mut Vec<Tally>, stop: &Stop) -> Result<()> {
    let progress = progress_through(parts, "restoring");
    parts.iter().try_for_each(|part| {
        let tally = tallies.push_mut(Tally::new(part.name.clone()));
        part.read(&progress, stop, |records| load(store, records, tally, stop))?;
        part.metadata.finish(store, &part.name)
    })
}

fn report(tallies: &[Tally], format: Format) -> Result<()> {
    let [stored, expired, never] =
        [|t: &Tally| t.stored, |t: &Tally| t.expired, Tally::never_expiring]
            .map(|number| tallies.iter().map(number).sum::<u64>());
    match format {
        Format::Json => print_json(&doc! {
            "stored": stored.cast_signed(),
            "alreadyExpired": expired.cast_signed(),
            "neverExpiring": never.cast_signed(),
            "collections": tallies.iter().map(Tally::to_document).collect::<Result<Vec<_>>>()?,
        }),
        Format::Human => print_lines(tallies.iter().flat_map(Tally::lines).chain([format!(
            "In all, {} stored in {}; {} had already expired, and {} will never expire",
            counted(stored, "document"),
            counted(tallies.len() as u64, "collection"),
            count(expired),
            count(never)
        )])),
    }
}

fn stopped(tallies: &[Tally], collections: usize, has_dropped: bool) -> String {
    let Some((last, whole)) = tallies.split_last() else { return "No document was stored".into() };
    format!(
        "Stored: {} of {}, all of {} before it, and nothing of {} after it. {}",
        counted(last.stored, "document"),
        last.name,
        counted(whole.len() as u64, "collection"),
        count((collections - tallies.len()) as u64),
        match has_dropped {
            true => "What these collections held before has been dropped",
            false =>
                "To start again, add --drop, which also drops what these collections held before",
        }
    )
}
