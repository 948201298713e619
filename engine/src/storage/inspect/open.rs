//! Opening a store in order to look at it, even if its manifest is lost.

use crate::storage::config::Config;
use crate::storage::engine::Engine;
use crate::storage::files::{Directory, FileKind};
use crate::storage::ids::{FIRST_CATALOG_ID, SegmentId};
use crate::storage::manifest::{Manifest, SegmentEntry};
use crate::storage::recovery::read_log;
use crate::storage::segment::Segment;
use crate::{Error, Result};
use ebbdb_wal::LockMode;
use std::collections::BTreeMap;
use std::sync::Arc;

/// As [`Engine::open_damaged`]. Without a manifest it goes by what the other files say of
/// themselves, and then knows of no deaths and expiries but those in the log.
pub fn open(config: Config) -> Result<(Engine, Vec<Error>)> {
    let lost = match Engine::open_damaged(config.clone()) {
        Err(error) if error.is_damage() && !matches!(error, Error::NewerFormat { .. }) => error,
        outcome => return outcome,
    };
    let dir = Directory { vfs: Arc::clone(&config.vfs) };
    let lock = dir.lock(LockMode::Shared)?;
    let mut faults = vec![lost];
    let manifest = infer_manifest(&dir, &config, &mut faults)?;
    read_log(&dir, manifest.first_log, &mut |fault| {
        faults.push(fault);
        Ok(())
    })?;
    // A record that does not fit a catalog which was only inferred is not damaged.
    let config = Config { read_only: true, ..config };
    Ok((Engine::recover_from(config, lock, manifest, &mut |_| Ok(()))?, faults))
}

fn infer_manifest(dir: &Directory, config: &Config, faults: &mut Vec<Error>) -> Result<Manifest> {
    let (mut collections, mut first_log) = (BTreeMap::new(), None);
    let read = |name: &str, id| {
        let file = Segment::open(dir, id, dir.vfs.len(name).map_err(dir.reading(name))?)?;
        Ok((Arc::new(file.collection(config.compile)?), file))
    };
    for (name, kind) in dir.list()? {
        match kind {
            FileKind::Log(number) => first_log = first_log.or(Some(number)),
            FileKind::Segment(id) => match read(&name, id) {
                Ok((def, file)) => {
                    // The newest segment has the latest word on the collection.
                    let mut segments =
                        collections.remove(&def.id).map_or_else(Vec::new, |(_, older)| older);
                    segments.push(SegmentEntry::fresh(&file));
                    collections.insert(def.id, (def, segments));
                }
                Err(error) => faults.push(error),
            },
            _ => {}
        }
    }
    Ok(Manifest {
        first_log: first_log.unwrap_or(Directory::FIRST_LOG),
        next_segment: SegmentId(0),
        next_catalog_id: FIRST_CATALOG_ID,
        collections: collections.into_values().collect(),
    })
}
