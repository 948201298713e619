//! `ebb dump`: a whole store in mongodump's directory format.

use super::now::{Now, Present};
use super::undelivered::warn_of_undelivered;
use crate::render::report::{counted, instant, print_json, print_lines};
use crate::shell::Format;
use crate::transfer::dump_names::{DOCUMENTS, METADATA, UNFINISHED, stem};
use crate::transfer::metadata::{Metadata, TIME_SERIES, title};
use crate::transfer::{Name, collections};
use crate::{Error, Result, progress};
use bson::{Document, RawDocumentBuf, doc};
use ebbdb::Store;
use ebbdb::offline::{Attempts, Progress};
use ebbdb_wal::{Disk, Vfs};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

/// Write a store's live documents, options and indexes as mongodump does
#[derive(clap::Args)]
#[command(after_help = "`ebb restore` and mongorestore load it. Nothing in a dump is ever erased.")]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// Where the dump goes: a directory outside DIR that is missing or empty
    dump: PathBuf,

    /// Compress each file; mongorestore then needs --gzip too
    #[arg(long)]
    gzip: bool,

    #[command(flatten)]
    now: Now,
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let mut attempts = Attempts::new(&arguments.dir);
    while !try_to_dump(arguments, format)? {
        attempts.again()?;
    }
    Ok(ExitCode::SUCCESS)
}

/// False if the store has changed hands meanwhile, so that the dump would not be of one moment.
fn try_to_dump(Arguments { dir, dump, gzip, now }: &Arguments, format: Format) -> Result<bool> {
    now.read_store(dir, Present::Frozen, |store| {
        let dump = ebbdb::offline::prepare_target(dir, dump)?;
        let unfinished = begin(&dump)?;
        let written = write_all(store, &unfinished, *gzip);
        let is_torn = !store.has_kept_its_moment();
        if is_torn || written.is_err() {
            let _ = fs::remove_dir_all(&unfinished);
        }
        if is_torn {
            return Ok(false);
        }
        let (collections, documents) = written?;
        publish(&unfinished, &dump).map_err(unwritable(&dump))?;
        warn_of_undelivered(store, now, |_, _| true)?;
        match format {
            Format::Json => print_json(&doc! {
                "asOf": store.now(),
                "collections": collections.cast_signed(),
                "documents": documents.cast_signed(),
            }),
            Format::Human => print_lines([format!(
                "dumped {} in {}, as of {}",
                counted(documents, "document"),
                counted(collections, "collection"),
                instant(store.now())
            )]),
        }?;
        Ok(true)
    })
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::invalid(format!("cannot write it: {cause}")).in_file(path.display())
}

/// Makes the folder that is written into, so that nothing looks like a dump until all of it is there.
fn begin(dump: &Path) -> Result<PathBuf> {
    let unfinished = dump.join(UNFINISHED);
    match fs::create_dir(&unfinished) {
        Ok(()) => Ok(unfinished),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            let message = "another dump is being written here, or was interrupted: name a new or \
                           empty directory";
            Err(Error::invalid(message).in_file(unfinished.display()))
        }
        Err(cause) => Err(unwritable(dump)(cause)),
    }
}

/// Gives the numbers of collections and of documents.
fn write_all(store: &Store, root: &Path, gzip: bool) -> Result<(u64, u64)> {
    let (all, mut progress) = (collections(store)?, progress::bar("dumping"));
    let (total, mut done) = (store.stats()?.total.live.count, 0);
    for (number, (name, options)) in all.iter().enumerate() {
        let folder = folder_of(root, name)?;
        let (stem, packed) = (stem(&name.collection, number), if gzip { ".gz" } else { "" });
        let path = |ending| folder.join(format!("{stem}{ending}{packed}"));
        let collection = name.in_store::<RawDocumentBuf>(store);
        write_file(&path(DOCUMENTS), gzip, |write| {
            collection.find(doc! {})?.try_for_each(|document| {
                if !store.has_kept_its_moment() {
                    return Err(Error::invalid("the store has changed hands"));
                }
                done += 1;
                if done % 1024 == 0 {
                    progress(Progress { done, total });
                }
                write(document?.as_bytes())
            })
        })?;
        let metadata = Metadata {
            is_given: true,
            collection: Some(name.collection.clone()),
            options: options.clone(),
            indexes: collection.list_indexes()?,
        };
        if options.contains_key(TIME_SERIES) {
            super::warn(&format!(
                "{name} is a time series, which only EbbDB restores from this dump. To move it to \
                 MongoDB, use `ebb export` and mongoimport"
            ));
        }
        metadata.indexes.iter().for_each(|index| warn_if_unrestorable(store, name, index));
        write_file(&path(METADATA), gzip, |write| write(metadata.into_json().as_bytes()))?;
        Disk::new(&folder).and_then(|disk| disk.sync_dir()).map_err(unwritable(&folder))?;
    }
    Ok((all.len() as u64, done))
}

/// An index that an earlier release made goes on working, even if a new one like it is refused.
fn warn_if_unrestorable(store: &Store, name: &Name, index: &Document) {
    // No collection can have this name, so the dry run judges the index and reads no document.
    let trial = doc! { "createIndexes": "system.trial", "indexes": [index], "dryRun": true };
    if let Err(refusal) = store.database(&name.database).run_command(trial) {
        super::warn(&format!(
            "{name}: `ebb restore` will refuse {}: {refusal}. Create one that covers the same \
             documents under another name, drop this one, and dump again",
            title(index)
        ));
    }
}

/// mongorestore takes a folder's name as it is, so a database's name cannot be escaped.
fn folder_of(root: &Path, Name { database, .. }: &Name) -> Result<PathBuf> {
    let parts: Vec<_> = Path::new(database).components().collect();
    if !matches!(parts[..], [Component::Normal(_)]) || database.contains('.') {
        return Err(Error::invalid(format!(
            "the database {database:?} cannot name a folder: rename it"
        )));
    }
    let folder = root.join(database);
    // Private like a store, also where the directory around it is not.
    Disk::new(&folder).and_then(|disk| disk.create_dir()).map_err(unwritable(&folder))?;
    Ok(folder)
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Writes a new file through `fill`, and syncs it.
fn write_file(path: &Path, gzip: bool, fill: impl FnOnce(Sink) -> Result<()>) -> Result<()> {
    let file = File::create_new(path).map_err(unwritable(path))?;
    let fill = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 18, out);
        fill(&mut |bytes| out.write_all(bytes).map_err(unwritable(path)))?;
        out.flush().map_err(unwritable(path))
    };
    if gzip {
        let mut packed = GzEncoder::new(&file, Compression::fast());
        fill(&mut packed)?;
        packed.finish().map_err(unwritable(path))?;
    } else {
        fill(&mut &file)?;
    }
    file.sync_all().map_err(unwritable(path))
}

fn publish(unfinished: &Path, dump: &Path) -> io::Result<()> {
    for database in unfinished.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(database.path(), dump.join(database.file_name()))?;
    }
    fs::remove_dir(unfinished)?;
    Disk::new(dump)?.sync_dir()
}
