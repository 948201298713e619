//! The one shape of document that the simulation writes.

use crate::at;
use bson::raw::CString;
use bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};
use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, str};

/// `_id`s, owners and tags are below this, so a set of them is a `u64`.
pub const KEYS: usize = 64;
pub const GROUPS: usize = 4;
const MARKER_PREFIX: &str = "<<version ";
const MARKER_DIGITS: usize = 7;

#[derive(Clone, Copy, Debug)]
pub struct Fields {
    pub id: i32,
    /// Spelled out in the document, so that files can be searched for it.
    pub marker: u32,
    /// Documents that were first written together have these markers in common, one as a value and one
    /// as the name of a field. So segments store each once, and blank it with its last user.
    pub shared_markers: [u32; 2],
    /// No date is stored as null, and two as an array.
    pub seen: [Option<i64>; 2],
    pub until: Option<i64>,
    pub group: i32,
    pub owner: i32,
    pub tags: [i32; 2],
    pub padding: usize,
}

/// One version of a document, with the bytes that the store must give back.
#[derive(Clone)]
pub struct Version(Arc<(Fields, RawDocumentBuf)>);

impl Fields {
    pub fn marker_text(&self) -> String {
        text_of(self.marker)
    }

    /// The shared markers of a document whose first version has `marker`.
    pub fn shared_markers_for(marker: u32) -> [u32; 2] {
        [5_000_000 + marker / 4, 7_000_000 + marker / 8]
    }

    pub fn markers(&self) -> [u32; 3] {
        [self.marker, self.shared_markers[0], self.shared_markers[1]]
    }
}

fn text_of(marker: u32) -> String {
    format!("{MARKER_PREFIX}{marker:0MARKER_DIGITS$}>>")
}

impl Version {
    pub fn new(fields: Fields) -> Self {
        let date = |millis: Option<i64>| millis.map_or(RawBson::Null, |millis| at(millis).into());
        let seen = match fields.seen {
            [only, None] => date(only),
            both => RawArrayBuf::from_iter(both.map(date)).into(),
        };
        let [value, name] = fields.shared_markers.map(text_of);
        let mut raw = rawdoc! {
            "_id": fields.id,
            "marker": fields.marker_text(),
            "seen": seen,
            "until": date(fields.until),
            "group": fields.group,
            "owner": fields.owner,
            "tags": [fields.tags[0], fields.tags[1]],
            "padding": "x".repeat(fields.padding),
        };
        raw.append(CString::try_from(name).expect("a marker has no NUL"), value);
        Self(Arc::new((fields, raw)))
    }

    pub fn raw(&self) -> &RawDocumentBuf {
        &self.0.1
    }
}

impl Deref for Version {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0.0
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Fields::fmt(self, f)
    }
}

/// The markers of the versions whose bytes or index keys are in a file.
pub fn markers_in(file: &[u8]) -> impl Iterator<Item = u32> {
    memchr::memmem::find_iter(file, MARKER_PREFIX).filter_map(|start| {
        let digits = file[start + MARKER_PREFIX.len()..].get(..MARKER_DIGITS)?;
        str::from_utf8(digits).ok()?.parse().ok()
    })
}
