//! The files of a dump: `DATABASE/COLLECTION.bson` and `.metadata.json`, each perhaps with `.gz`.

use crate::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) const DOCUMENTS: &str = ".bson";
/// What the first releases of mongodump wrote instead.
const OLD_DOCUMENTS: &str = ".bin";
pub(crate) const METADATA: &str = ".metadata.json";
/// The folder that `ebb dump` writes into until it has finished.
pub(crate) const UNFINISHED: &str = ".unfinished";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// A longer stem would make a name of more than 255 bytes. mongorestore knows one that was cut by
/// this length and the mark, and takes the collection's name from the metadata.
const MAX_STEM: usize = 238;
const CUT_MARK: &str = "%24";
const CUT_AT: usize = 208;

/// The name of a collection's files, without their endings. `number` keeps long ones apart.
pub(crate) fn stem(collection: &str, number: usize) -> String {
    let mut stem = utf8_percent_encode(collection, ESCAPED).to_string();
    if stem.len() <= MAX_STEM {
        return stem;
    }
    let split_escape = stem[CUT_AT - 2..CUT_AT].find('%').map(|at| CUT_AT - 2 + at);
    stem.truncate(split_escape.unwrap_or(CUT_AT));
    format!(
        "{stem:_<CUT_AT$}{CUT_MARK}{number:0width$}",
        width = MAX_STEM - CUT_AT - CUT_MARK.len()
    )
}

/// The collection that a stem stands for, for when no metadata tells.
pub(crate) fn collection_of(stem: &str) -> String {
    percent_decode_str(&stem.replace('+', " ")).decode_utf8_lossy().into_owned()
}

/// The files of one collection.
#[derive(Default)]
pub(crate) struct Files {
    pub documents: Option<PathBuf>,
    pub metadata: Option<PathBuf>,
}

/// What lies directly in one folder of a dump.
#[derive(Default)]
pub(crate) struct Listing {
    /// By stem.
    pub collections: BTreeMap<String, Files>,
    pub folders: Vec<PathBuf>,
}

impl Listing {
    /// Other files, such as `prelude.json`, and what a desktop leaves behind, are passed over.
    pub fn of(folder: &Path) -> Result<Self> {
        let unreadable =
            |cause| Error::invalid(format!("cannot list it: {cause}")).in_file(folder.display());
        let mut listing = Self::default();
        for entry in folder.read_dir().map_err(unreadable)? {
            let path = entry.map_err(unreadable)?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name == UNFINISHED {
                let message = "this dump was interrupted, and is not whole: make it again";
                return Err(Error::invalid(message).in_file(folder.display()));
            }
            if name.starts_with('.') || name == "__MACOSX" {
                continue;
            }
            if path.is_dir() { listing.folders.push(path) } else { listing.add(&name, path)? }
        }
        listing.folders.sort();
        Ok(listing)
    }

    fn add(&mut self, name: &str, path: PathBuf) -> Result<()> {
        let plain = name.strip_suffix(".gz").unwrap_or(name);
        let documents = plain.strip_suffix(DOCUMENTS).or(plain.strip_suffix(OLD_DOCUMENTS));
        let slot = match (documents, plain.strip_suffix(METADATA)) {
            (Some(stem), _) => &mut self.collections.entry(stem.into()).or_default().documents,
            (_, Some(stem)) => &mut self.collections.entry(stem.into()).or_default().metadata,
            _ => return Ok(()),
        };
        match slot.replace(path) {
            None => Ok(()),
            Some(twin) => {
                let message = "it is there twice, such as both plain and gzipped: move the one that is \
                               not wanted out of the dump";
                Err(Error::invalid(message).in_file(twin.display()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collection_name_never_becomes_a_path() {
        for name in ["a/../../b", "c:\\d", "two words+", "100%", "żółć", "a.b"] {
            let stem = stem(name, 0);
            assert!(!stem.contains(['/', '\\', ':']), "{stem}");
            assert_eq!(collection_of(&stem), name);
        }
    }

    #[test]
    fn long_names_are_cut_between_escapes_and_stay_apart() {
        for lead in ["", "a", "aa"] {
            let [first, second] = [0, 1].map(|n| stem(&format!("{lead}{}", "/".repeat(100)), n));
            assert!(first.len() == MAX_STEM && first != second);
            assert!(!collection_of(&first).contains('%'), "{first}");
        }
    }
}
