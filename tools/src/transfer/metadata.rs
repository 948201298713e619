//! A collection's options and indexes, as a dump's `.metadata.json` has them.

use super::Name;
use crate::literal::Documents;
use crate::{Error, Result};
use bson::{Bson, DateTime, Document, RawDocument, doc};
use ebbdb::Store;
use std::io::Read;

pub(super) const TTL: &str = "expireAfterSeconds";
pub(super) const COLLATION: &str = "collation";
pub(super) const PARTIAL: &str = "partialFilterExpression";
pub(super) const VALIDATOR: &str = "validator";
pub(crate) const TIME_SERIES: &str = "timeseries";
pub(super) const REQUIRE_EXPIRY: &str = "requireExpiry";
pub(crate) const EXPIRE_INTO: &str = "expireInto";
pub(super) const MAX_BYTES: &str = "maxBytes";
pub(super) const NEVER_EVICT: &str = "neverEvict";
/// Holds the options that a MongoDB server would refuse. mongorestore passes over this field, so they
/// are also in the option `comment`, which MongoDB ignores and EbbDB's `create` reads.
const OWN_OPTIONS: &str = "ebbdb";

#[derive(Default)]
pub(crate) struct Metadata {
    /// False if the dump says nothing of the collection's options and indexes.
    pub is_given: bool,
    pub collection: Option<String>,
    pub options: Document,
    pub indexes: Vec<Document>,
}

impl Metadata {
    pub fn parse(text: impl Read) -> Result<Self> {
        let Some((_, given)) = Documents::new(text, DateTime::now()).next().transpose()? else {
            return Ok(Self::default());
        };
        // mongorestore takes these names in any case.
        let mut file: Document =
            given.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        let malformed =
            |name| Error::invalid(format!("its `{name}` is not as mongodump writes it"));
        let mut options = Document::new();
        for name in ["options", OWN_OPTIONS] {
            match file.remove(name) {
                Some(Bson::Document(more)) => options.extend(more),
                None | Some(Bson::Null) => {}
                Some(_) => return Err(malformed(name)),
            }
        }
        options.remove("comment");
        let indexes = match file.remove("indexes") {
            Some(Bson::Array(all)) => all.iter().map(|one| one.as_document().cloned()).collect(),
            None | Some(Bson::Null) => Some(Vec::new()),
            Some(_) => None,
        };
        let collection = file.get_str("collectionname").ok().map(String::from);
        let indexes = indexes.ok_or_else(|| malformed("indexes"))?;
        Ok(Self { is_given: true, collection, options, indexes })
    }

    pub fn into_json(mut self) -> String {
        let own = [REQUIRE_EXPIRY, EXPIRE_INTO, MAX_BYTES, NEVER_EVICT].into_iter();
        let own: Document = own.filter_map(|n| Some((n.into(), self.options.remove(n)?))).collect();
        if !own.is_empty() {
            self.options.insert("comment", doc! { OWN_OPTIONS: &own });
        }
        let mut file = doc! {
            "options": self.options,
            "indexes": self.indexes,
            "collectionName": self.collection,
            "type": "collection",
        };
        if !own.is_empty() {
            file.insert(OWN_OPTIONS, own);
        }
        Bson::from(file).into_canonical_extjson().to_string()
    }

    /// Makes the collection and its indexes, ready for its documents.
    pub fn create(&self, store: &Store, name: &Name) -> Result<()> {
        self.create_collection(store, name)?;
        self.indexes.iter().try_for_each(|index| {
            create_index(store, name, index).map_err(|error| error.with_lead(&title(index)))
        })
    }

    pub(super) fn create_collection(&self, store: &Store, name: &Name) -> Result<()> {
        let mut create = doc! { "create": &name.collection };
        create.extend(self.options.clone());
        // Documents from before that option must come back too.
        create.remove(REQUIRE_EXPIRY);
        match store.database(&name.database).run_command(create) {
            // As with mongorestore, a collection that is there keeps its options.
            Err(error) if error.code() == ebbdb::Code::NAMESPACE_EXISTS => Ok(()),
            created => Ok(created.map(drop)?),
        }
    }

    /// Refuses a document of a time series that is no measurement.
    pub fn check_measurement(&self, document: &RawDocument) -> Result<()> {
        let series = self.options.get_document(TIME_SERIES);
        match series.and_then(|series| series.get_str("timeField")) {
            Ok(time_field) if document.get_datetime(time_field).is_err() => Err(Error::invalid(
                "EbbDB cannot read the packed buckets that MongoDB dumps for a `timeseries` \
                 collection: create this one, and move its measurements with mongoexport and \
                 `ebb import`",
            )),
            _ => Ok(()),
        }
    }

    /// For when the documents are in.
    pub fn finish(&self, store: &Store, name: &Name) -> Result<()> {
        if self.options.get_bool(REQUIRE_EXPIRY).unwrap_or(false) {
            name.in_store::<()>(store).set_require_expiry(true)?;
        }
        Ok(())
    }
}

pub(super) fn create_index(store: &Store, name: &Name, index: &Document) -> Result<()> {
    let create = doc! { "createIndexes": &name.collection, "indexes": [index] };
    Ok(store.database(&name.database).run_command(create).map(drop)?)
}

/// How a message names an index.
pub(crate) fn title(index: &Document) -> String {
    format!("the index {:?}", index.get_str("name").unwrap_or_default())
}
