//! An index specification: what may be in one, and its normal form.

use super::unbuilt::{self, Kind, Unbuilt, WILDCARD};
use crate::collation::{self, COLLATION};
use crate::error::{Code, Error, Result};
use crate::operations::values::{encode_within, flag, integer, same_document, wrong_type, zero};
use crate::query::Filter;
use crate::storage::PRIMARY_NAME;
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::{Collation, Invalid, MAX_DEPTH, Value, field, fields, validate_within};

const MAX_KEY_FIELDS: usize = 32;
const TOO_MANY_KEY_FIELDS: Code = Code(13103);

/// A reply to `listIndexes` has a filter four levels down, and is no deeper than a document.
const MAX_FILTER_DEPTH: usize = MAX_DEPTH - 4;

/// For the names, keys and filters of one collection's indexes together. Every segment repeats
/// them, and a dump holds them in one JSON document, where they take several times as much.
const MAX_BYTES: usize = 4 << 20;

/// Options that MongoDB has and EbbDB does not.
const UNSUPPORTED_OPTIONS: &[&str] = &["bucketSize", "clustered", "prepareUnique", "storageEngine"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnknownOptions {
    Refuse,
    Ignore,
}

#[derive(Clone, Default)]
pub(crate) struct IndexSpec {
    pub(super) key: RawDocumentBuf,
    pub name: String,
    pub(super) unique: bool,
    /// MongoDB lists `sparse` and `background` even when they were given as false.
    sparse: Option<bool>,
    background: Option<bool>,
    pub(super) hidden: bool,
    pub(super) partial: Option<RawDocumentBuf>,
    /// `None` if it is still to be that of the collection.
    collation: Option<Collation>,
    pub(super) expire_after_secs: Option<i32>,
    /// `None` for an ordered index.
    pub(super) unbuilt: Option<Unbuilt>,
}

pub(super) fn cannot_create(message: impl Into<String>) -> Error {
    Error::refused(Code::CANNOT_CREATE_INDEX, message)
}

fn invalid_option(message: String) -> Error {
    Error::refused(Code::INVALID_INDEX_SPECIFICATION_OPTION, message)
}

impl IndexSpec {
    /// Checks a specification that a caller gives.
    pub fn parse(given: &RawDocument, unknown: UnknownOptions) -> Result<Self> {
        let mut spec = Self::read(given, unknown)?;
        check_bytes(spec.bytes())?;
        if let Some(filter) = &mut spec.partial {
            check_filter_depth(filter)?;
            // The catalog holds it decoded, which renumbers arrays and sorts a pattern's flags.
            *filter = RawDocumentBuf::try_from(&Document::try_from(&*filter)?)?;
            Filter::check_partial(filter)?;
        }
        Ok(spec)
    }

    /// An index that exists is not held to the limits, so that it can be changed and dropped.
    pub(super) fn of(stored: &Document) -> Result<Self> {
        let encoded = encode_within(stored, usize::MAX)?;
        let spec = Self::read(&encoded, UnknownOptions::Refuse)?;
        Ok(Self { collation: Some(spec.collation()), ..spec })
    }

    /// This index in a collection whose collation is `default`.
    pub fn inheriting(&self, default: &Collation) -> Result<Self> {
        let collation = self.collation.as_ref().unwrap_or(default);
        if self.is_primary() && collation != default {
            let message = "the `_id` index has the collation of its collection: leave it out";
            return Err(Error::refused(Code::BAD_VALUE, message));
        }
        if let Some(kind @ (Kind::Text | Kind::Plane)) =
            self.kind().filter(|_| !collation.is_simple())
        {
            return Err(cannot_create(format!(
                "a `{}` index can have no collation, not even its collection's: give it \
                 `collation: {{locale: \"simple\"}}`",
                kind.name()
            )));
        }
        Ok(Self { collation: Some(collation.clone()), ..self.clone() })
    }

    fn collation(&self) -> Collation {
        self.collation.clone().unwrap_or_default()
    }

    fn read(given: &RawDocument, unknown: UnknownOptions) -> Result<Self> {
        let required = |name: &str| {
            field(given, name).ok_or_else(|| {
                Error::refused(Code::FAILED_TO_PARSE, format!("an index needs a `{name}`"))
            })
        };
        let (key, name) = (required("key")?, required("name")?);
        let mut spec = Self {
            key: key.as_document().ok_or_else(|| wrong_type("key", "a document", key))?.to_owned(),
            name: name.as_str().ok_or_else(|| wrong_type("name", "a string", name))?.to_owned(),
            ..Self::default()
        };
        check_key(&spec.key)?;
        match Kind::of_key(&spec.key)? {
            Some(kind) => spec.unbuilt = Some(Unbuilt::read(kind, &mut spec.key, given)?),
            None => unbuilt::check_no_weights(given).and(unbuilt::check_no_projection(given))?,
        }
        // `_fts` and `_ftsx` take the place of one field or more.
        check_key(&spec.key)?;
        for (option, value) in fields(given) {
            let option = String::from_utf8_lossy(option);
            if matches!(&*option, "key" | "name" | "ns") {
                continue;
            }
            if spec.is_primary() && !matches!(&*option, "v" | COLLATION) {
                return Err(invalid_option(format!(
                    "the `_id` index takes no options, so remove {option:?}{}",
                    if option == "expireAfterSeconds" { " and index a date field" } else { "" }
                )));
            }
            spec.set(&option, value, unknown)?;
        }
        if field(given, "v").and_then(integer) == Some(1) && !spec.collation().is_simple() {
            return Err(cannot_create("an index with `v: 1` can have no collation: leave out `v`"));
        }
        spec.check_as_a_whole()?;
        Ok(spec)
    }

    fn set(&mut self, option: &str, value: Value, unknown: UnknownOptions) -> Result<()> {
        let as_flag = || flag(value).ok_or_else(|| wrong_type(option, "a boolean", value));
        match option {
            "unique" => self.unique = as_flag()?,
            "sparse" => self.sparse = Some(as_flag()?),
            "background" => self.background = Some(as_flag()?),
            "hidden" => {
                self.hidden =
                    value.as_bool().ok_or_else(|| wrong_type(option, "a boolean", value))?;
            }
            "partialFilterExpression" => {
                let filter =
                    value.as_document().ok_or_else(|| wrong_type(option, "a document", value))?;
                self.partial = Some(filter.to_owned());
            }
            COLLATION => match value.as_document() {
                Some(given) if given.is_empty() => {
                    return Err(Error::refused(
                        Code::BAD_VALUE,
                        "an index's collation needs a `locale`",
                    ));
                }
                Some(given) => self.collation = Some(collation::parse(given)?),
                None => return Err(wrong_type(option, "a document", value)),
            },
            "expireAfterSeconds" => {
                let seconds = integer(value).and_then(|seconds| i32::try_from(seconds).ok());
                self.expire_after_secs =
                    Some(seconds.filter(|seconds| *seconds >= 0).ok_or_else(|| {
                        cannot_create("`expireAfterSeconds` must be a number from 0 to 2147483647")
                    })?);
            }
            "v" if matches!(integer(value), Some(1 | 2)) => {}
            "v" => return Err(cannot_create("an index's `v` is 1 or 2: leave it out")),
            // Old dumps carry it, and MongoDB has ignored it since 3.0.
            "dropDups" => {}
            _ if unbuilt::OPTIONS.contains(&option) => {
                if self.unbuilt.is_none() {
                    return Err(Error::unsupported(format!("`{option}` on an ordered index")));
                }
            }
            _ if UNSUPPORTED_OPTIONS.contains(&option) => {
                return Err(Error::unsupported(format!("the index option `{option}`")));
            }
            _ if unknown == UnknownOptions::Ignore => {}
            _ => return Err(invalid_option(format!("{option:?} is not an index option"))),
        }
        Ok(())
    }

    fn check_as_a_whole(&self) -> Result<()> {
        let bad_value = |message| Err(Error::refused(Code::BAD_VALUE, message));
        if self.is_primary() {
            let is_ascending = field(&self.key, "_id").and_then(integer) == Some(1);
            return if is_ascending { Ok(()) } else { bad_value("the `_id` index is `{_id: 1}`") };
        }
        if self.name.is_empty() || self.name.contains('\0') {
            return Err(cannot_create("an index's name may not be empty or contain NUL"));
        }
        if self.name == "*" || self.name == PRIMARY_NAME {
            return bad_value("the index names `*` and `_id_` are reserved: choose another");
        }
        if self.sparse == Some(true) && self.partial.is_some() {
            return Err(cannot_create(
                "an index cannot be both sparse and partial: keep the filter, add `$exists: true` \
                 for the field to it, and leave out `sparse`",
            ));
        }
        match self.kind() {
            Some(kind) if self.unique => return Err(kind.refuse("unique")),
            Some(kind) if self.expire_after_secs.is_some() => {
                return Err(kind.refuse("expireAfterSeconds"));
            }
            _ => {}
        }
        if self.expire_after_secs.is_some() && self.single_field().is_none() {
            return Err(cannot_create(
                "a TTL index has one field: give the date field an index of its own. That expires \
                 every document with the date, unless it has a `partialFilterExpression`",
            ));
        }
        Ok(())
    }

    pub fn is_primary(&self) -> bool {
        self.single_field() == Some(b"_id")
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        self.unbuilt.as_ref().map(|unbuilt| unbuilt.kind)
    }

    /// The field of an ordered index that has only one.
    pub(super) fn single_field(&self) -> Option<&[u8]> {
        let mut paths = fields(&self.key).map(|(path, _)| path);
        paths.next().filter(|_| paths.next().is_none() && self.unbuilt.is_none())
    }

    /// Both would hold the same entries and refuse the same writes.
    pub(super) fn is_equivalent_to(&self, other: &Self) -> bool {
        let projected = |spec: &Self| spec.unbuilt.as_ref().map(Unbuilt::projected_paths);
        same_document(&self.key, &other.key)
            && projected(self) == projected(other)
            && self.unique == other.unique
            && (self.sparse == Some(true)) == (other.sparse == Some(true))
            && self.partial.is_some() == other.partial.is_some()
            && self.covers_the_same_as(other)
    }

    /// Both have the same partial filter, however it is spelled, and the same collation. Having no
    /// filter is having `{}`.
    pub(super) fn covers_the_same_as(&self, other: &Self) -> bool {
        let (everything, collation) = (RawDocumentBuf::new(), self.collation());
        if collation != other.collation() {
            return false;
        }
        let [own, others] = [self, other].map(|spec| spec.partial.as_ref().unwrap_or(&everything));
        same_document(own, others)
            || matches!(
                [own, others].map(|filter| Filter::parse_partial(filter, &collation)),
                [Ok(own), Ok(others)] if own.is_same_partial(&others)
            )
    }

    /// The size of the parts that have no bound of their own.
    pub(super) fn bytes(&self) -> usize {
        let filter = self.partial.as_ref().map_or(0, |filter| filter.as_bytes().len());
        let options = self.unbuilt.as_ref().map_or(0, |it| it.options.as_bytes().len());
        self.name.len() + self.key.as_bytes().len() + filter + options
    }

    /// The form that is stored, and that `listIndexes` shows.
    pub(super) fn to_document(&self) -> Result<Document> {
        let mut spec = doc! { "v": 2, "key": Document::try_from(&self.key)?, "name": &self.name };
        let partial = self.partial.as_ref().map(Document::try_from).transpose()?;
        let options = [
            ("background", self.background.map(Into::into)),
            ("unique", self.unique.then(|| true.into())),
            ("sparse", self.sparse.map(Into::into)),
            ("hidden", self.hidden.then(|| true.into())),
            ("partialFilterExpression", partial.map(Into::into)),
            ("expireAfterSeconds", self.expire_after_secs.map(Into::into)),
        ];
        spec.extend(options.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        collation::store_in(&mut spec, &self.collation())?;
        if let Some(unbuilt) = &self.unbuilt {
            spec.extend(Document::try_from(&unbuilt.options)?);
        }
        Ok(spec)
    }
}

pub(super) fn check_bytes(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        let message = format!(
            "the names, keys and filters of a collection's indexes may take {} MiB together, and \
             would take {bytes} bytes: shorten the name, or filter on a field that marks the \
             documents meant",
            MAX_BYTES >> 20
        );
        return Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message));
    }
    Ok(())
}

fn check_filter_depth(filter: &RawDocument) -> Result<()> {
    match validate_within(filter.as_bytes(), usize::MAX, MAX_FILTER_DEPTH) {
        Err(Invalid::TooDeep(levels)) => Err(Error::refused(
            Code::OVERFLOW,
            format!(
                "a `partialFilterExpression` may be nested {levels} levels deep: filter on a field \
                 that marks the documents meant"
            ),
        )),
        checked => Ok(checked.map(drop)?),
    }
}

fn check_key(key: &RawDocument) -> Result<()> {
    match fields(key).count() {
        0 => return Err(cannot_create("an index's key needs at least one field")),
        1..=MAX_KEY_FIELDS => {}
        _ => {
            let message = format!("an index's key has at most {MAX_KEY_FIELDS} fields");
            return Err(Error::refused(TOO_MANY_KEY_FIELDS, message));
        }
    }
    fields(key).try_for_each(|(path, direction)| {
        let (kind, path) = (Kind::of_field(path, direction), String::from_utf8_lossy(path));
        if matches!(kind, None | Some(Kind::Wildcard)) {
            check_direction(&path, direction)?;
        }
        match kind {
            Some(Kind::Wildcard | Kind::Text) if path == WILDCARD => Ok(()),
            Some(Kind::Wildcard) => check_path(path.rsplit_once('.').map_or("", |(stem, _)| stem)),
            _ => check_path(&path),
        }
    })
}

fn check_direction(path: &str, direction: Value) -> Result<()> {
    if integer(direction).is_none() || ebbdb_index::compare(direction, zero()).is_eq() {
        return Err(cannot_create(format!("the direction of {path:?} must be 1 or -1")));
    }
    Ok(())
}

fn check_path(path: &str) -> Result<()> {
    for (depth, part) in path.split('.').enumerate() {
        let is_reference = depth > 0 && matches!(part, "$id" | "$ref" | "$db");
        if part.is_empty() || (part.starts_with('$') && !is_reference) {
            return Err(cannot_create(format!(
                "{path:?} cannot be indexed: no part of a path may be empty or begin with '$'"
            )));
        }
    }
    Ok(())
}
