//! What a log record holds. Effects name `_id`s and dates, never positions or the clock.

use crate::storage::files::{Decoder, Encoder};
use crate::storage::ids::{CollectionId, FIRST_CATALOG_ID, IndexId, Order};
use crate::storage::time::UnixMillis;

const PUT: u8 = 1;
const PUT_ORDERED: u8 = 2;
const DELETE: u8 = 3;
const EXPIRE: u8 = 4;
const DEFINE: u8 = 5;
const DROP: u8 = 6;

/// The byte slices are BSON documents, not yet validated when they come from a file.
#[derive(Clone, Copy, Debug)]
pub enum Effect<'a> {
    /// Stores a document, and kills any other version with its `_id`.
    Put {
        collection: CollectionId,
        order: Order,
        document: &'a [u8],
    },
    /// Kills the version with the `_id` in `{_id: ...}`, if there is one.
    Delete {
        collection: CollectionId,
        id: &'a [u8],
    },
    /// Expires the versions so far that `index` dates no later than `through`.
    Expire {
        collection: CollectionId,
        index: IndexId,
        through: UnixMillis,
    },
    /// Creates a collection, or replaces its name, options and indexes.
    Define {
        entry: &'a [u8],
    },
    Drop {
        collection: CollectionId,
    },
}

impl<'a> Effect<'a> {
    pub fn encode(self, out: &mut impl Encoder) {
        let mut begin = |tag, collection: CollectionId| {
            out.u8(tag);
            out.u32(collection.0);
        };
        match self {
            Self::Put { collection, order: Order(0), document } => {
                begin(PUT, collection);
                out.bytes(document);
            }
            Self::Put { collection, order, document } => {
                begin(PUT_ORDERED, collection);
                out.u64(order.0);
                out.bytes(document);
            }
            Self::Delete { collection, id } => {
                begin(DELETE, collection);
                out.bytes(id);
            }
            Self::Expire { collection, index, through } => {
                begin(EXPIRE, collection);
                out.u32(index.0);
                out.time(through);
            }
            Self::Drop { collection } => begin(DROP, collection),
            Self::Define { entry } => {
                out.u8(DEFINE);
                out.bytes(entry);
            }
        }
    }

    /// The effects in a record, and then one `None` if the rest of it is malformed.
    pub fn all(payload: &'a [u8]) -> impl Iterator<Item = Option<Self>> {
        let mut from = Decoder(payload);
        std::iter::from_fn(move || {
            let effect = (!from.0.is_empty()).then(|| Self::decode(&mut from))?;
            if effect.is_none() {
                from.0 = &[];
            }
            Some(effect)
        })
    }

    fn decode(from: &mut Decoder<'a>) -> Option<Self> {
        let tag = from.u8()?;
        if tag == DEFINE {
            return Some(Self::Define { entry: from.document()? });
        }
        let collection = CollectionId(from.u32().filter(|&id| id >= FIRST_CATALOG_ID)?);
        Some(match tag {
            PUT => Self::Put { collection, order: Order(0), document: from.document()? },
            PUT_ORDERED => {
                Self::Put { collection, order: Order(from.u64()?), document: from.document()? }
            }
            DELETE => Self::Delete { collection, id: from.document()? },
            EXPIRE => {
                Self::Expire { collection, index: IndexId(from.u32()?), through: from.time()? }
            }
            DROP => Self::Drop { collection },
            _ => return None,
        })
    }
}
