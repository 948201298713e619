//! `ebb restore`: a directory or an archive that mongodump or `ebb dump` wrote.

use super::other_formats::advice;
use super::with_store;
use crate::literal::number::as_integer;
use crate::render::report::{count, counted, print_json, print_lines};
use crate::shell::Format;
use crate::transfer::metadata::TIME_SERIES;
use crate::transfer::{Contents, Documents, Input, Kind, Name, Part, Stop, Tally, load};
use crate::{Error, Result, progress};
use bson::doc;
use ebbdb::{Code, Durability, Options, Store};
use indicatif::ProgressBar;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tracing::subscriber::NoSubscriber;

const EXAMPLES: &str = "\
Examples:
  ebb restore data dump
  ebb restore data dump/app --exclude app.search --drop
  mongodump --archive --gzip | ebb restore data -

Files may be gzipped. All of them are read through before anything changes. An option or an index
that EbbDB lacks is left out with a warning, unless other documents would then expire. A document
whose key is already in the store is left out and counted, and the status is then 1.";

/// Load a directory or an archive of mongodump, with its options and indexes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing
    dir: PathBuf,

    /// The dump's directory, a folder or a .bson file in it, an archive, or - for standard input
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
    let untouched = |error: Error| error.with_note("Nothing was changed");
    let stop = Stop::on_signals()?;
    let mut contents = contents_of(dir, dump, exclude, &stop).map_err(untouched)?;
    if *drop {
        contents.parts.iter().try_for_each(check_replaces).map_err(untouched)?;
    }
    rehearse(&mut contents).map_err(untouched)?;
    let Contents { parts, passed_over, .. } = &contents;
    read_through(&contents, &stop).map_err(untouched)?;
    passed_over.iter().for_each(|remark| super::warn(remark));

    with_store(dir, Options::default(), |store| {
        // All of them first, since one may deliver what expires in it to another.
        if *drop {
            parts.iter().try_for_each(|part| part.name.in_store::<()>(store).drop())?;
        }
        let loads = parts.iter().map(|part| Load::prepare(store, part));
        let mut loads = loads.collect::<Result<Vec<_>>>().map_err(untouched)?;
        let created = parts.iter().try_for_each(|part| part.create(store));
        created.map_err(|error| error.with_note("No document was stored"))?;
        let loaded = load_all(store, &contents, &mut loads, &stop);
        let printed = report(&loads, passed_over, format);
        loaded.map_err(|error| error.with_note(&stopped(&loads, *drop)))?;
        check_nothing_lost(&loads).and(printed)
    })?;
    Ok(ExitCode::SUCCESS)
}

/// How far one collection has come.
struct Load {
    tally: Tally,
    stage: Stage,
    /// Whether the restore makes the collection.
    is_new: bool,
    /// A collection that is there does not get the dump's options.
    loses_options: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Begun,
    Whole,
}

impl Load {
    fn prepare(store: &Store, part: &Part) -> Result<Self> {
        let own = part.name.options_in(store)?;
        if own.is_some() {
            check_existing(store, part)?;
        }
        let mut dumped = part.metadata.options.iter();
        Ok(Self {
            tally: Tally::new(part.name.clone()),
            stage: Stage::Waiting,
            is_new: own.is_none(),
            loses_options: own.is_some_and(|own| dumped.any(|(name, _)| !own.contains_key(name))),
        })
    }

    /// A dump of a busy server has a document twice if that moved meanwhile, which is no loss.
    fn has_lost_documents(&self) -> bool {
        let duplicates = &self.tally.duplicates;
        duplicates.has_other_keys || (duplicates.count > 0 && !self.is_new)
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let options = format!("{} is there already, and keeps its own options", self.tally.name);
        self.loses_options.then_some(options).into_iter().chain(self.tally.warning())
    }
}

fn contents_of(dir: &Path, dump: &Path, exclude: &[Name], stop: &Stop) -> Result<Contents> {
    if dump.is_dir() {
        // This is what `mongodump --archive=FOLDER` writes.
        let mut archives = ["archive", "archive.gz"].map(|name| dump.join(name)).into_iter();
        return match archives.find(|archive| archive.is_file()) {
            Some(archive) if dump.read_dir().is_ok_and(|entries| entries.count() == 1) => {
                contents_of(dir, &archive, exclude, stop)
            }
            _ => Contents::of_folder(dump, exclude),
        };
    }
    let in_file = |error: Error| error.in_file(Input::title_of(dump));
    let input = Input::open(dump, &ProgressBar::hidden(), stop).map_err(in_file)?;
    match input.kind {
        Kind::Archive => Contents::of_archive(input, exclude),
        Kind::Bson if dump.is_file() => Contents::of_file(dump, exclude),
        kind => Err(in_file(advice(kind, dir, dump))),
    }
}

/// `--drop` must not trade a collection's documents for a file that was lost.
fn check_replaces(part: &Part) -> Result<()> {
    if part.documents != Documents::Missing {
        return Ok(());
    }
    let message = format!(
        "its .bson file is missing, so --drop would leave the collection empty. Mend that, or add \
         --exclude {}",
        part.name
    );
    Err(Error::invalid(message).in_file(&part.origin))
}

/// Makes every collection and index in a scratch store, so that one which EbbDB refuses is known
/// before `--drop` has dropped anything.
fn rehearse(contents: &mut Contents) -> Result<()> {
    let scratch = tempfile::tempdir()
        .map_err(|cause| Error::invalid(format!("cannot make a temporary directory: {cause}")))?;
    with_store(scratch.path(), Options::default().durability(Durability::Buffered), |store| {
        // The real store logs all the same things.
        tracing::subscriber::with_default(NoSubscriber::new(), || contents.rehearse(store))
    })
}

fn read_through(contents: &Contents, stop: &Stop) -> Result<()> {
    let progress = progress::bytes("checking", Some(contents.bytes()));
    contents.read(&progress, stop, |position, run| {
        let mut records = run.into_iter().flatten();
        let Part { name, documents, metadata, .. } = &contents.parts[position];
        let checked = records.try_for_each(|record| {
            metadata.check_measurement(record?.validated()?).and(stop.check())
        });
        let advice = || match documents {
            _ if metadata.options.contains_key(TIME_SERIES) => {
                format!("Add --exclude {name} to restore the rest")
            }
            Documents::Archived => format!("Make the archive again, or add --exclude {name}"),
            _ => format!("Add --exclude {name}; `ebb import` loads what is before that place"),
        };
        stop.check().and(checked.map_err(|error| error.with_note(&advice())))
    })
}

/// Documents are added to a collection that is there, which must not cost it any of its own.
fn check_existing(store: &Store, Part { name, metadata, .. }: &Part) -> Result<()> {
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
    Ok(())
}

fn load_all(store: &Store, contents: &Contents, loads: &mut [Load], stop: &Stop) -> Result<()> {
    let progress = progress::bytes("restoring", Some(contents.bytes()));
    contents.read(&progress, stop, |position, run| {
        let Load { tally, stage, is_new, .. } = &mut loads[position];
        *stage = Stage::Begun;
        let collection = tally.name.in_store(store);
        match run {
            // Documents from before the dump's own validator must come back too.
            Some(records) if *is_new => {
                load(store, &collection.bypassing_validator(), records, tally, stop)
            }
            Some(records) => load(store, &collection, records, tally, stop),
            None => {
                contents.parts[position].metadata.finish(store, &tally.name)?;
                *stage = Stage::Whole;
                Ok(())
            }
        }
    })
}

/// The status tells scripts that documents of the dump are not in the store.
fn check_nothing_lost(loads: &[Load]) -> Result<()> {
    if !loads.iter().any(Load::has_lost_documents) {
        return Ok(());
    }
    let duplicates = loads.iter().map(|load| load.tally.duplicates.count).sum();
    let message = format!(
        "left out {} with a duplicate key. Every other document is stored",
        counted(duplicates, "document")
    );
    Err(Error::store(Code::DUPLICATE_KEY, message))
}

/// `passed_over` has been warned of already.
fn report(loads: &[Load], passed_over: &[String], format: Format) -> Result<()> {
    let warnings: Vec<_> = loads.iter().flat_map(Load::warnings).collect();
    warnings.iter().for_each(|warning| super::warn(warning));
    let begun = loads.iter().filter(|load| load.stage != Stage::Waiting);
    let tallies: Vec<_> = begun.map(|load| &load.tally).collect();
    let [stored, expired, never] =
        [|t: &Tally| t.stored, |t: &Tally| t.expired, Tally::never_expiring]
            .map(|number| tallies.iter().copied().map(number).sum::<u64>());
    match format {
        Format::Json => print_json(&doc! {
            "stored": stored.cast_signed(),
            "alreadyExpired": expired.cast_signed(),
            "neverExpiring": never.cast_signed(),
            "leftOut": ([passed_over, &warnings].concat()),
            "collections": tallies.iter().copied().map(Tally::to_document).collect::<Result<Vec<_>>>()?,
        }),
        Format::Human => {
            print_lines(tallies.iter().copied().flat_map(Tally::lines).chain([format!(
                "In all, {} stored in {}; {} had already expired, and {} will never expire",
                counted(stored, "document"),
                counted(tallies.len() as u64, "collection"),
                count(expired),
                count(never)
            )]))
        }
    }
}

fn stopped(loads: &[Load], has_dropped: bool) -> String {
    let at = |stage| loads.iter().filter(move |load| load.stage == stage);
    let begun = at(Stage::Begun).map(|Load { tally, .. }| {
        format!("{} of {}, ", counted(tally.stored, "document"), tally.name)
    });
    format!(
        "Stored: {}all of {} before it, and nothing of {} after it. {}",
        begun.collect::<String>(),
        counted(at(Stage::Whole).count() as u64, "collection"),
        count(at(Stage::Waiting).count() as u64),
        match has_dropped {
            true => "What these collections held before has been dropped",
            false =>
                "To start again, add --drop, which also drops what these collections held before",
        }
    )
}
