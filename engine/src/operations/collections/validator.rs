//! A collection's validator: setting it, and holding users' writes to it.
//!
//! Expiry and the deliveries of `expireInto` happen in storage, so no validator holds them up.

use super::rules::{Rule, rules_of};
use crate::error::{Code, Error, Result};
use crate::query::{Context, Environment, Filter};
use crate::storage::CollectionDef;
use bson::{Document, RawDocument, RawDocumentBuf};
use ebbdb_index::{Collation, Invalid, MAX_DEPTH, validate_within};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

const VALIDATOR: &str = "validator";

/// Each option's name and values, of which the first is the default.
type Choice = (&'static str, [&'static str; 3]);
const LEVEL: Choice = ("validationLevel", ["strict", "moderate", "off"]);
const ACTION: Choice = ("validationAction", ["error", "warn", "errorAndLog"]);

/// Every segment repeats it.
const MAX_BYTES: usize = 1 << 20;
/// A reply to `listCollections` has it five levels down, and is no deeper than a document.
const MAX_LEVELS: usize = MAX_DEPTH - 5;

/// Changes to the three options. `None` leaves one as it is.
#[derive(Clone, Copy, Default)]
pub(crate) struct Validation<'a> {
    /// An empty one removes the validator.
    pub validator: Option<&'a RawDocument>,
    pub level: Option<&'a str>,
    pub action: Option<&'a str>,
}

impl Validation<'_> {
    pub(super) fn is_empty(self) -> bool {
        self.validator.is_none() && self.level.is_none() && self.action.is_none()
    }

    pub(super) fn write_into(self, options: &mut Document) -> Result<()> {
        match self.validator {
            Some(validator) if validator.is_empty() => drop(options.remove(VALIDATOR)),
            Some(validator) => drop(options.insert(VALIDATOR, checked(validator)?)),
            None => {}
        }
        for ((name, values), given) in [(LEVEL, self.level), (ACTION, self.action)] {
            let Some(given) = given else { continue };
            if !values.contains(&given) {
                let message = format!("`{name}` is one of {values:?}");
                return Err(Error::refused(Code::BAD_VALUE, message));
            }
            options.insert(name, given);
        }
        Ok(())
    }

    /// MongoDB's `collMod` lists the defaults once it has changed any of the three.
    pub(super) fn write_defaults_into(self, options: &mut Document) {
        for (name, [default, ..]) in [LEVEL, ACTION].into_iter().filter(|_| !self.is_empty()) {
            options.entry(name).or_insert_with(|| default.into());
        }
    }
}

fn checked(validator: &RawDocument) -> Result<Document> {
    validate_within(validator.as_bytes(), MAX_BYTES, MAX_LEVELS).map_err(|invalid: Invalid| {
        let message = format!(
            "a validator may have {} MiB and {MAX_LEVELS} levels: simplify it",
            MAX_BYTES >> 20
        );
        Error::refused(Error::from(invalid).code(), message)
    })?;
    let stored = Document::try_from(validator)?;
    Validator::compile(&stored, &Collation::default())?;
    Ok(stored)
}

struct Validator {
    filter: Filter,
    /// Made when the first document fails.
    rules: OnceLock<Vec<Rule>>,
}

impl Validator {
    fn compile(stored: &Document, collation: &Collation) -> Result<Self> {
        let environment = Environment::default().with_collation(collation.clone());
        let filter = Filter::parse_in(&RawDocumentBuf::try_from(stored)?, &environment)?;
        Ok(Self { filter, rules: OnceLock::new() })
    }
}

/// As in MongoDB, an expression that fails is not satisfied. Its error might quote the document.
fn satisfies(document: &RawDocument, filter: &Filter, context: &Context) -> bool {
    filter.matches(document, context).unwrap_or(false)
}

/// Refuses or logs `document` if it fails the collection's validator. It replaces `before`, if any.
pub(in crate::operations) fn validate(
    collection: &CollectionDef,
    document: &RawDocument,
    before: Option<&RawDocument>,
    context: &Context,
) -> Result<()> {
    let chosen =
        |(name, [default, ..]): Choice| collection.options.get_str(name).unwrap_or(default);
    let compiled = collection.derived(|| {
        let stored = collection.options.get_document(VALIDATOR).ok();
        stored
            .filter(|_| chosen(LEVEL) != "off")
            .map(|stored| Validator::compile(stored, &collection.collation))
            .transpose()
    });
    let Some(validator) = compiled.as_ref().map_err(Clone::clone)? else { return Ok(()) };
    let is_exempt = |before: &RawDocument| {
        before.as_bytes() == document.as_bytes()
            || (chosen(LEVEL) == "moderate" && !satisfies(before, &validator.filter, context))
    };
    if satisfies(document, &validator.filter, context) || before.is_some_and(is_exempt) {
        return Ok(());
    }
    let stored = collection.options.get_document(VALIDATOR)?;
    let rules = validator.rules.get_or_init(|| rules_of(stored, &collection.collation));
    let broken = rules.iter().find(|rule| !satisfies(document, &rule.filter, context));
    let cause = broken.map_or("it does not match the validator", |rule| &rule.cause);
    let (name, action) = (collection.namespace.to_string(), chosen(ACTION));
    if action != "error" && broken.is_some_and(|rule| !rule.is_logged.swap(true, Ordering::Relaxed))
    {
        tracing::warn!(
            collection = name,
            cause,
            stored = action == "warn",
            "a document fails its collection's validator. Others that fail this rule are not logged"
        );
    }
    if action == "warn" {
        return Ok(());
    }
    Err(Error::refused(
        Code::DOCUMENT_VALIDATION_FAILURE,
        format!(
            "Document failed validation in {name:?}: {cause}. `listCollections` shows the validator"
        ),
    ))
}
