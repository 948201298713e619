//! Opening a store in order to look at it, even if its manifest is lost.

use crate::storage::config::Config;
use crate::storage::engine::Engine;
use crate::storage::files::{Directory, FileKind};
use crate::storage::ids::{FIRST_CATALOG_ID, SegmentId};
use crate::storage::manifest::{FileEntry, Manifest, SegmentEntry};
use crate::storage::recovery::read_log;
use crate::storage::segment::{Dead, Extent, Place, SegmentFile};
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
    let (mut collections, mut files, mut first_log) = (BTreeMap::new(), BTreeMap::new(), None);
    let read = |file: &Arc<SegmentFile>, place: Place| {
        let extent = Extent::open(file, &place)?;
        let blanks = extent.blanks_by_bytes();
        let dead = Dead { positions: blanks.positions.clone(), bytes: blanks.bytes };
        let entry =
            SegmentEntry { dead, blanks, ..SegmentEntry::fresh(file.id, place, extent.len()) };
        Ok((Arc::new(extent.collection(config.compile)?), entry))
    };
    for (_, kind) in dir.list()? {
        let file = match kind {
            FileKind::Segment(id) => SegmentFile::open(dir, id).map_err(|error| faults.push(error)),
            FileKind::Log(number) => {
                first_log = first_log.or(Some(number));
                continue;
            }
            _ => continue,
        };
        let Ok(file) = file.map(Arc::new) else { continue };
        for place in file.places() {
            let Ok((def, entry)) = read(&file, place).map_err(|error| faults.push(error)) else {
                continue;
            };
            // The newest segment has the latest word on the collection.
            let mut segments =
                collections.remove(&def.id).map_or_else(Vec::new, |(_, older)| older);
            segments.push(entry);
            collections.insert(def.id, (def, segments));
            files.insert(file.id, FileEntry { len: file.len(), wiped: 0 });
        }
    }
    Ok(Manifest {
        first_log: first_log.unwrap_or(Directory::FIRST_LOG),
        next_segment: SegmentId(0),
        next_catalog_id: FIRST_CATALOG_ID,
        files,
        collections: collections.into_values().collect(),
    })
}
