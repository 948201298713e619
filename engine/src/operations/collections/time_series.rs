//! Time series: ordinary collections in which every document has a date in one field.
//!
//! There are no buckets, so the options that size them are only checked and listed. The lifetime is
//! kept in an index of its own, which `indexes::series` describes.

use crate::error::{Code, Error, Result};
use crate::operations::Access;
use crate::storage::{CollectionDef, Namespace};
use bson::spec::ElementType;
use bson::{Document, RawDocument, doc};
use ebbdb_index::field;

pub(super) const TIME_SERIES: &str = "timeseries";
const SPAN: &str = "bucketMaxSpanSeconds";
const ROUNDING: &str = "bucketRoundingSeconds";
const MAX_SPAN_SECS: i64 = 31_536_000;

/// Each name with the span of its buckets.
const GRANULARITIES: [(&str, i32); 3] =
    [("seconds", 3600), ("minutes", 86_400), ("hours", 2_592_000)];

/// The fields of a time series.
#[derive(Clone, Copy)]
pub(crate) struct TimeSeries<'a> {
    pub time_field: &'a str,
    pub meta_field: Option<&'a str>,
}

/// How MongoDB would cut a time series into buckets, or a change to that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bucketing<'a> {
    pub granularity: Option<&'a str>,
    pub span_secs: Option<i64>,
    pub rounding_secs: Option<i64>,
}

fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::refused(Code::INVALID_OPTIONS, message))
}

impl<'a> TimeSeries<'a> {
    pub fn of(collection: &'a CollectionDef) -> Option<Self> {
        let options = collection.options.get_document(TIME_SERIES).ok()?;
        let meta_field = options.get_str("metaField").ok();
        Some(Self { time_field: options.get_str("timeField").ok()?, meta_field })
    }

    /// The option `timeseries`, as `listCollections` shows it.
    pub(super) fn to_document(self, bucketing: Bucketing) -> Result<Document> {
        let mut options = Document::new();
        for (option, name) in [("timeField", Some(self.time_field)), ("metaField", self.meta_field)]
        {
            let Some(name) = name else { continue };
            if name.starts_with('$') {
                let message = format!("`{option}` cannot begin with '$'");
                return Err(Error::refused(Code::BAD_VALUE, message));
            }
            if matches!(name, "" | "_id") || name.contains(['.', '\0']) {
                return invalid(format!("`{option}` names a top-level field other than `_id`"));
            }
            options.insert(option, name);
        }
        if self.meta_field == Some(self.time_field) {
            return invalid("`metaField` and `timeField` must differ");
        }
        options.extend(bucketing.to_document()?);
        Ok(options)
    }

    /// Refuses a document that is no measurement.
    pub(in crate::operations) fn admit(self, document: &RawDocument) -> Result<()> {
        if field(document, self.time_field).is_some_and(|it| it.kind() == ElementType::DateTime) {
            return Ok(());
        }
        if ["control", "data"].iter().all(|name| field(document, name).is_some()) {
            return Err(Error::unsupported(
                "MongoDB's buckets in a `timeseries` collection, only their measurements, which \
                 mongoexport writes",
            ));
        }
        let message = format!(
            "{:?} must be present and contain a BSON date, since it is the time field of this \
             time series",
            self.time_field
        );
        Err(Error::refused(Code::BAD_VALUE, message))
    }
}

impl Bucketing<'_> {
    fn to_document(self) -> Result<Document> {
        let mut seconds = self.span_secs.into_iter().chain(self.rounding_secs);
        if seconds.any(|seconds| !(1..=MAX_SPAN_SECS).contains(&seconds)) {
            let message = format!("`{SPAN}` and `{ROUNDING}` are 1 to {MAX_SPAN_SECS}");
            return Err(Error::refused(Code::BAD_VALUE, message));
        }
        if self.granularity.is_none() && self.span_secs.or(self.rounding_secs).is_some() {
            return match self.span_secs.filter(|_| self.span_secs == self.rounding_secs) {
                Some(span) => Ok(doc! { ROUNDING: span as i32, SPAN: span as i32 }),
                None => invalid(format!("give `{SPAN}` and `{ROUNDING}` the same value")),
            };
        }
        let name = self.granularity.unwrap_or("seconds");
        let Some(&(_, span)) = GRANULARITIES.iter().find(|(known, _)| *known == name) else {
            let message = r#"`granularity` is "seconds", "minutes" or "hours""#;
            return Err(Error::refused(Code::BAD_VALUE, message));
        };
        if self.rounding_secs.is_some() || self.span_secs.is_some_and(|own| own != i64::from(span))
        {
            return invalid(format!("give either `granularity`, or `{SPAN}` and `{ROUNDING}`"));
        }
        Ok(doc! { "granularity": name, SPAN: span })
    }

    /// Changes a collection's options. As in MongoDB, buckets may only grow.
    pub(super) fn write_into(self, options: &mut Document) -> Result<()> {
        let Ok(series) = options.get_document_mut(TIME_SERIES) else {
            return invalid("the collection is no time series: leave out `timeseries`");
        };
        if self.granularity.is_none() && self.span_secs.or(self.rounding_secs).is_none() {
            return Ok(());
        }
        let new = self.to_document()?;
        if new.get_i32(SPAN).ok() < series.get_i32(SPAN).ok() {
            return invalid("a time series can only be given a coarser granularity");
        }
        for name in ["granularity", ROUNDING, SPAN] {
            series.remove(name);
        }
        series.extend(new);
        Ok(())
    }
}

/// The collection that a command means by `namespace`.
///
/// mongodump and mongorestore reach a time series `c` as `system.buckets.c`. If that were an empty
/// collection, a dump would lack every measurement, without a word.
pub(crate) fn behind_buckets(access: Access, namespace: Namespace) -> Result<Namespace> {
    let Some(name) = namespace.collection().strip_prefix("system.buckets.") else {
        return Ok(namespace);
    };
    let series = Namespace::new(namespace.database(), name);
    let exists = access.read(|snapshot| {
        Ok(snapshot.table(&series).is_some_and(|reader| TimeSeries::of(reader.def()).is_some()))
    })?;
    Ok(if exists { series } else { namespace })
}
