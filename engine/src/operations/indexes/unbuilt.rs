//! Text, geospatial, hashed and wildcard indexes, which are recorded and listed but not built.
//!
//! Object mappers create a schema's indexes in turn and stop at the first refusal, so refusing one of
//! these would cost the TTL index after it. They are checked and stored as MongoDB lists them.

use super::spec::cannot_create;
use crate::error::{Code, Error, Result};
use crate::operations::values::{flag, integer, wrong_type};
use crate::query::{Environment, Projection};
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use ebbdb_index::{Value, field, fields, validate_within};
use std::collections::{BTreeMap, BTreeSet};

/// The options that only these kinds have.
#[rustfmt::skip]
pub(super) const OPTIONS: &[&str] = &[
    "2dsphereIndexVersion", "bits", "coarsestIndexedLevel", "default_language",
    "finestIndexedLevel", "language_override", "max", "min", "textIndexVersion", "weights",
    PROJECTION,
];

pub(super) const WILDCARD: &str = "$**";
const PROJECTION: &str = "wildcardProjection";
const MAX_PROJECTION_DEPTH: usize = 64;

const LANGUAGES: &str = "none da danish nl dutch en english fi finnish fr french de german hu \
    hungarian it italian nb norwegian pt portuguese ro romanian ru russian es spanish sv swedish \
    tr turkish";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Plane,
    Sphere,
    Hashed,
    Wildcard,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Plane => "2d",
            Self::Sphere => "2dsphere",
            Self::Hashed => "hashed",
            Self::Wildcard => "wildcard",
        }
    }

    /// What one field of a key asks for. `None` for an ordered field.
    pub fn of_field(path: &[u8], direction: Value) -> Option<Self> {
        let Some(name) = direction.as_str() else {
            let last = path.rsplit(|byte| *byte == b'.').next();
            return (last == Some(WILDCARD.as_bytes())).then_some(Self::Wildcard);
        };
        [Self::Text, Self::Plane, Self::Sphere, Self::Hashed].into_iter().find(|k| k.name() == name)
    }

    /// `None` for an ordered index.
    pub fn of_key(key: &RawDocument) -> Result<Option<Self>> {
        let kinds: Vec<_> = fields(key).map(|(path, value)| Self::of_field(path, value)).collect();
        let Some(&kind) = kinds.iter().flatten().next() else { return Ok(None) };
        if kinds.iter().flatten().any(|other| *other != kind) {
            return Err(cannot_create("an index is of one kind: make an index for each"));
        }
        let refuse = |code, rule| {
            Err(Error::refused(Code(code), format!("the `{}` field of a key {rule}", kind.name())))
        };
        match (kind, kinds.iter().flatten().count()) {
            (Self::Plane, 2..) => refuse(16800, "must be the only such one"),
            (Self::Hashed, 2..) => refuse(31303, "must be the only such one"),
            (Self::Wildcard, 2..) => refuse(7_246_201, "must be the only such one"),
            (Self::Plane, _) if kinds[0].is_none() => refuse(16801, "must come first"),
            _ => Ok(Some(kind)),
        }
    }

    /// The refusal of an option that would promise something: `unique` or `expireAfterSeconds`.
    pub fn refuse(self, option: &str) -> Error {
        let what = format!("`{option}` on a `{}` index", self.name());
        let advice = || format!("there is no {what}: give that option to an ordered index");
        match (self, option) {
            (Self::Wildcard, _) => cannot_create(advice()),
            (Self::Hashed, "unique") => Error::refused(Code(16764), advice()),
            _ => Error::unsupported(format!("{what}, which it records but does not build")),
        }
    }
}

/// What an index of one of these kinds has besides the parts of any index.
#[derive(Clone)]
pub(super) struct Unbuilt {
    pub kind: Kind,
    /// With MongoDB's defaults filled in. Those of other kinds are left out, as in MongoDB.
    pub options: RawDocumentBuf,
}

impl Unbuilt {
    /// Reads the options in `given`, and puts `key` into the form that MongoDB lists.
    pub fn read(kind: Kind, key: &mut RawDocumentBuf, given: &RawDocument) -> Result<Self> {
        if kind != Kind::Text {
            check_no_weights(given)?;
        }
        if kind != Kind::Wildcard {
            check_no_projection(given)?;
        }
        let options = match kind {
            Kind::Text => {
                let options = text_options(key, given)?;
                *key = text_key(key)?;
                options
            }
            Kind::Plane => plane_options(given)?,
            Kind::Sphere => sphere_options(given)?,
            Kind::Hashed => Document::new(),
            Kind::Wildcard => wildcard_options(key, given)?,
        };
        Ok(Self { kind, options: RawDocumentBuf::try_from(&options)? })
    }

    /// The paths that a wildcard index takes or leaves out, however they are spelled.
    pub fn projected_paths(&self) -> BTreeSet<(Vec<u8>, bool)> {
        let mut paths = BTreeSet::new();
        let mut open = Vec::from_iter(field(&self.options, PROJECTION).map(|all| (vec![], all)));
        while let Some((path, value)) = open.pop() {
            match value.as_document() {
                Some(inner) => open.extend(
                    fields(inner).map(|(name, value)| ([&path[..], b".", name].concat(), value)),
                ),
                None => drop(paths.insert((path, flag(value) != Some(false)))),
            }
        }
        paths
    }

    /// The options in which two indexes with the same entries can conflict.
    pub fn settings(&self) -> Vec<(&[u8], Bson)> {
        let counts = |name: &[u8]| !name.ends_with(b"Version") && name != PROJECTION.as_bytes();
        let settings = fields(&self.options).filter(|(name, _)| counts(name));
        settings.map(|(name, value)| (name, value.to_bson())).collect()
    }
}

pub(super) fn check_no_weights(given: &RawDocument) -> Result<()> {
    let refusal = |_| Err(cannot_create("only a text index has `weights`: leave them out"));
    field(given, "weights").map_or(Ok(()), refusal)
}

pub(super) fn check_no_projection(given: &RawDocument) -> Result<()> {
    let message = "only a wildcard index has a `wildcardProjection`: leave it out";
    field(given, PROJECTION).map_or(Ok(()), |_| Err(Error::refused(Code::BAD_VALUE, message)))
}

fn option<'a, T>(
    given: &'a RawDocument,
    name: &str,
    expected: &str,
    convert: fn(Value<'a>) -> Option<T>,
) -> Result<Option<T>> {
    let convert = |value| convert(value).ok_or_else(|| wrong_type(name, expected, value));
    field(given, name).map(convert).transpose()
}

/// An option that is a whole number from `low` to `high`.
fn within(
    given: &RawDocument,
    name: &str,
    [low, high]: [i32; 2],
    code: Code,
) -> Result<Option<i32>> {
    let check = |number| {
        let number = i32::try_from(number).ok().filter(|number| (low..=high).contains(number));
        number.ok_or_else(|| Error::refused(code, format!("`{name}` is {low} to {high}")))
    };
    option(given, name, "a number", integer)?.map(check).transpose()
}

/// The text fields give way to `_fts` and `_ftsx`, and are named in the weights.
fn text_key(key: &RawDocument) -> Result<RawDocumentBuf> {
    let (mut listed, mut follows_text) = (Document::new(), false);
    if field(key, "_fts").is_some() != field(key, "_ftsx").is_some() {
        return Err(cannot_create("`_fts` and `_ftsx` go together: name the text fields instead"));
    }
    for (path, direction) in fields(key).filter(|(path, _)| *path != b"_ftsx") {
        let is_text = direction.as_str().is_some();
        if !is_text {
            listed.insert(String::from_utf8_lossy(path), direction.to_bson());
        } else if follows_text || !listed.contains_key("_fts") {
            listed.extend(doc! { "_fts": "text", "_ftsx": 1 });
        } else {
            return Err(cannot_create("the text fields of a key must be next to each other"));
        }
        follows_text = is_text;
    }
    if listed.get_str("_fts").is_err() {
        return Err(cannot_create("`_fts` is reserved in a text index: leave that field out"));
    }
    Ok(RawDocumentBuf::try_from(&listed)?)
}

fn text_options(key: &RawDocument, given: &RawDocument) -> Result<Document> {
    let language = option(given, "default_language", "a string", Value::as_str)?;
    let language = language.unwrap_or("english");
    if !LANGUAGES.split_whitespace().any(|known| known.eq_ignore_ascii_case(language)) {
        return Err(cannot_create(format!("`default_language` is one of: {LANGUAGES}")));
    }
    let named_by = option(given, "language_override", "a string", Value::as_str)?;
    let named_by = named_by.unwrap_or("language");
    if named_by.is_empty() || named_by.starts_with('$') || named_by.contains('.') {
        return Err(cannot_create("`language_override` is the name of a top-level field"));
    }
    let version = within(given, "textIndexVersion", [1, 3], Code::CANNOT_CREATE_INDEX)?;
    Ok(doc! {
        "weights": weights(key, given)?,
        "default_language": language,
        "language_override": named_by,
        "textIndexVersion": version.unwrap_or(3),
    })
}

fn weights(key: &RawDocument, given: &RawDocument) -> Result<Document> {
    let texts = fields(key).filter(|(path, kind)| kind.as_str().is_some() && *path != b"_fts");
    let mut weights: BTreeMap<_, _> = texts.map(|(path, _)| (path, 1)).collect();
    if field(given, "weights").and_then(Value::as_str) == Some(WILDCARD) {
        weights.insert(WILDCARD.as_bytes(), 1);
    } else if let Some(given) = option(given, "weights", "a document", Value::as_document)? {
        for (path, weight) in fields(given) {
            let weight = integer(weight).filter(|weight| (1..100_000).contains(weight));
            let weight = weight.ok_or_else(|| cannot_create("a weight is 1 to 99999"))?;
            weights.insert(path, weight as i32);
        }
    }
    if weights.is_empty() {
        return Err(cannot_create("a text index needs a field, in its key or in `weights`"));
    }
    let entry = |(path, weight): (_, i32)| (String::from_utf8_lossy(path).into(), weight.into());
    Ok(weights.into_iter().map(entry).collect())
}

fn plane_options(given: &RawDocument) -> Result<Document> {
    let mut options = Document::new();
    if let Some(bits) = within(given, "bits", [1, 32], Code::INVALID_OPTIONS)? {
        options.insert("bits", bits);
    }
    let real = |value: Value| match value.to_bson() {
        Bson::Double(number) => Some(number).filter(|number| !number.is_nan()),
        _ => integer(value).map(|number| number as f64),
    };
    for name in ["min", "max"] {
        options
            .extend(option(given, name, "a number", real)?.map(|it| (name.to_owned(), it.into())));
    }
    Ok(options)
}

fn sphere_options(given: &RawDocument) -> Result<Document> {
    let version = within(given, "2dsphereIndexVersion", [1, 4], Code::CANNOT_CREATE_INDEX)?;
    // The default of the release that `hello` names, which can then restore a dump.
    let mut options = doc! { "2dsphereIndexVersion": version.unwrap_or(3) };
    for name in ["coarsestIndexedLevel", "finestIndexedLevel"] {
        let level = within(given, name, [0, 30], Code::CANNOT_CREATE_INDEX)?;
        options.extend(level.map(|level| (name.to_owned(), level.into())));
    }
    Ok(options)
}

fn wildcard_options(key: &RawDocument, given: &RawDocument) -> Result<Document> {
    if field(given, "sparse").and_then(flag) == Some(true) {
        return Err(cannot_create("a wildcard index cannot be `sparse`: leave that out"));
    }
    let has_all_fields = field(key, WILDCARD).is_some();
    match option(given, PROJECTION, "a document", Value::as_document)? {
        None if has_all_fields && fields(key).count() > 1 => {
            Err(cannot_create("a compound index with `$**` needs a `wildcardProjection`"))
        }
        None => Ok(Document::new()),
        Some(projection) if projection.is_empty() || !has_all_fields => Err(Error::refused(
            Code::FAILED_TO_PARSE,
            "a `wildcardProjection` names at least one field, and goes with the key `$**`",
        )),
        Some(projection) => {
            validate_within(projection.as_bytes(), usize::MAX, MAX_PROJECTION_DEPTH)?;
            Projection::parse(projection, &Environment::default())?;
            Ok(doc! { PROJECTION: Document::try_from(projection)? })
        }
    }
}
