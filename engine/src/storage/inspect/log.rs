//! The log files, decoded record by record, whether or not recovery would use them.

use super::{Inspector, OnFault};
use crate::reports::{LogEffect, LogFile, LogRecordSummary, Standing};
use crate::storage::catalog::{CollectionDef, Compile};
use crate::storage::engine::Engine;
use crate::storage::files::FileKind;
use crate::storage::ids::CollectionId;
use crate::storage::manifest::Manifest;
use crate::storage::write::Effect;
use crate::{Code, Error, Result};
use bson::RawDocumentBuf;
use ebbdb_wal::{Frame, Header, LogNumber};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// The catalog as the records so far have left it.
struct Names {
    catalog: BTreeMap<CollectionId, Arc<CollectionDef>>,
    compile: Compile,
}

/// Every log file in the directory, oldest first.
pub fn log_files(
    engine: &Engine,
    inspector: &Inspector,
    fault: OnFault<'_>,
) -> Result<Vec<LogFile>> {
    let compile = engine.config.compile;
    // Whoever opened the store has named any damage to the manifest.
    let first = Manifest::read(engine.files.dir(), compile).ok().map(|manifest| manifest.first_log);
    let latest = inspector.view.tables.values().map(|table| &table.def);
    let catalog = latest.chain(&inspector.view.log_start.catalog).map(|d| (d.id, Arc::clone(d)));
    let mut names = Names { catalog: catalog.collect(), compile };

    let (mut files, mut standing) = (Vec::new(), Standing::Current);
    for (name, kind) in engine.files.dir().list()? {
        let FileKind::Log(number) = kind else { continue };
        let Some(read) = unless_flushed(engine.files.dir().vfs.read(&name)) else { continue };
        match read.map_err(engine.files.dir().reading(&name)) {
            Ok(bytes) if Some(number) < first => {
                files.push(names.file(number, &bytes, &mut Standing::Flushed));
            }
            Ok(bytes) => files.push(names.file(number, &bytes, &mut standing)),
            Err(error) => fault(error)?,
        }
    }
    Ok(files)
}

/// The length of the log files, and the space that the whole directory takes.
pub fn file_sizes(engine: &Engine) -> Result<(u64, u64)> {
    let (dir, mut log) = (engine.files.dir(), 0);
    for (name, _) in dir.list()?.into_iter().filter(|(_, kind)| matches!(kind, FileKind::Log(_))) {
        log += unless_flushed(dir.vfs.len(&name))
            .unwrap_or(Ok(0))
            .map_err(dir.io("measure", &name))?;
    }
    Ok((log, dir.vfs.allocated_bytes().map_err(dir.io("measure", ""))?))
}

/// In a store that is in use, a file may be gone by the time that its name has been listed.
fn unless_flushed<T>(outcome: io::Result<T>) -> Option<io::Result<T>> {
    Some(outcome).filter(|it| !it.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::NotFound))
}

impl Names {
    /// `standing` is that of the file's first record, and becomes that of the next file's.
    fn file(&mut self, number: LogNumber, bytes: &[u8], standing: &mut Standing) -> LogFile {
        let (mut records, mut end, mut sealed) = (Vec::new(), Header::LEN, false);
        for frame in Frame::all(number, bytes) {
            if frame.offset != end || sealed {
                standing.interrupt();
            }
            let effects = Effect::all(frame.payload).map(|effect| self.describe(effect));
            records.push(LogRecordSummary {
                offset: frame.offset as u64,
                bytes: (frame.end() - frame.offset) as u64,
                unreadable_before: (frame.offset - end) as u64,
                synced: frame.synced,
                seal: frame.seal,
                standing: *standing,
                effects: effects.collect(),
            });
            (end, sealed) = (frame.end(), frame.seal);
        }
        if !sealed {
            standing.interrupt();
        }
        // Zeros are laid ahead of the records, and are no sign of trouble.
        let rest = bytes.get(end..).unwrap_or_default();
        let unreadable_tail =
            rest.iter().rposition(|&byte| byte != 0).map_or(0, |at| at as u64 + 1);
        LogFile { file: number.file_name(), bytes: bytes.len() as u64, records, unreadable_tail }
    }

    fn describe(&mut self, effect: Option<Effect<'_>>) -> LogEffect {
        let effect =
            effect.ok_or_else(|| Error::refused(Code::BAD_VALUE, "it is cut short or unknown"));
        let described = effect.and_then(|effect| self.decode(effect));
        described.unwrap_or_else(|error| LogEffect::Malformed { cause: error.to_string() })
    }

    fn decode(&mut self, effect: Effect<'_>) -> Result<LogEffect> {
        let checked = |bytes| Ok::<RawDocumentBuf, Error>(ebbdb_index::validate(bytes)?.to_owned());
        Ok(match effect {
            Effect::Put { collection, document, .. } => {
                LogEffect::Put { namespace: self.of(collection), document: checked(document)? }
            }
            Effect::Delete { collection, id } => {
                LogEffect::Delete { namespace: self.of(collection), key: checked(id)? }
            }
            Effect::Expire { collection, index, through } => {
                let known = self.catalog.get(&collection).and_then(|def| def.index(index));
                let index =
                    known.map_or_else(|| format!("#{}", index.0), |known| known.name.clone());
                LogEffect::Expire { namespace: self.of(collection), index, through: through.into() }
            }
            Effect::Define { entry } => {
                let def = Arc::new(CollectionDef::decode(entry, self.compile)?);
                self.catalog.insert(def.id, Arc::clone(&def));
                LogEffect::Define {
                    namespace: def.namespace.to_string(),
                    options: def.options.clone(),
                    indexes: def
                        .indexes
                        .iter()
                        .map(|index| &index.spec)
                        .chain(&def.unbuilt)
                        .cloned()
                        .collect(),
                }
            }
            Effect::Drop { collection } => LogEffect::Drop { namespace: self.of(collection) },
        })
    }

    fn of(&self, collection: CollectionId) -> String {
        let def = self.catalog.get(&collection);
        def.map_or_else(|| format!("#{}", collection.0), |def| def.namespace.to_string())
    }
}

impl Standing {
    fn interrupt(&mut self) {
        if *self == Self::Current {
            *self = Self::Stranded;
        }
    }
}
