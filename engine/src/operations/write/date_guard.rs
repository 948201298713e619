//! Refusing a serde value that would never expire because its date is not a BSON date.
//!
//! chrono writes a string, time an array of integers and `SystemTime` a subdocument, and each
//! compiles and stores without complaint. Plain documents are not checked: their writer chose
//! the types.

use crate::error::{Code, Error, Result};
use crate::operations::expiry_options::admit;
use crate::storage::CollectionDef;
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Value, field};

/// Holds the name of the Rust type that the documents were serialized from, if any.
#[derive(Clone, Copy, Default)]
pub(crate) struct DateGuard(Option<&'static str>);

impl DateGuard {
    pub fn for_type<T>() -> Self {
        Self(Some(std::any::type_name::<T>()))
    }

    /// Also applies the collection's own options, so every version that a user writes passes here.
    #[inline]
    pub(super) fn check(self, collection: &CollectionDef, document: &RawDocument) -> Result<()> {
        self.check_types(collection, document)?;
        admit(collection, document)
    }

    fn check_types(self, collection: &CollectionDef, document: &RawDocument) -> Result<()> {
        let Some(type_name) = self.0 else { return Ok(()) };
        for index in collection.indexes.iter().filter(|index| index.ttl.is_some()) {
            for (path, _) in index.pattern.fields() {
                if let Some(kind) = misfit(Value::of_document(document), Some(path))
                    && index.covers(document)
                {
                    return Err(never_expires(type_name, path, &index.name, kind));
                }
            }
        }
        Ok(())
    }
}

/// The type of a value at `path` below `value` that is not a date, an array of dates or null.
fn misfit(value: Value, path: Option<&str>) -> Option<ElementType> {
    let fits = |value: Value| matches!(value.kind(), ElementType::DateTime | ElementType::Null);
    let Some(path) = path else {
        let all_fit = value.as_array().map_or(fits(value), |mut all| all.all(|(_, one)| fits(one)));
        return (!all_fit).then(|| value.kind());
    };
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    if let Some(document) = value.as_document() {
        return misfit(field(document, name)?, rest);
    }
    value.as_array()?.find_map(|(position, element)| match element.as_document() {
        _ if position == name.as_bytes() => misfit(element, rest),
        Some(_) => misfit(element, Some(path)),
        None => None,
    })
}

fn never_expires(type_name: &str, path: &str, index: &str, kind: ElementType) -> Error {
    Error::refused(
        Code::DOCUMENT_VALIDATION_FAILURE,
        format!(
            "this `{type_name}` would never expire: the TTL index {index:?} needs a BSON date in \
             {path:?}, and that field serializes as {kind:?}. Declare it as `bson::DateTime` \
             (`DateTime::from_system_time(value.into())` converts chrono, time and `SystemTime` \
             values), or serialize it with a converter from `bson::serde_helpers::datetime` (for \
             chrono and time, enable ebbdb's feature `chrono` or `time`)"
        ),
    )
}
