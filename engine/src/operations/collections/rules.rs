//! A validator taken apart, to tell which part a document fails.
//!
//! Each rule is a filter that the validator implies. Its words come from the validator alone, so they
//! quote nothing of a document.

use crate::query::{Environment, Filter};
use bson::{Bson, Document, RawDocumentBuf, doc};
use ebbdb_index::Collation;
use std::sync::atomic::AtomicBool;

/// Each level of `properties` repeats the ones below it, so deeper ones are not told apart.
const MAX_SCHEMA_LEVELS: usize = 3;
/// Further rules are not told apart either, which bounds the cost of a refusal.
const MAX_RULES: usize = 2000;

pub(super) struct Rule {
    pub filter: Filter,
    /// What it means to fail.
    pub cause: String,
    pub is_logged: AtomicBool,
}

/// The rules of `validator`, each before those that it is a part of. The last one is all of it.
pub(super) fn rules_of(validator: &Document, collation: &Collation) -> Vec<Rule> {
    let mut rules = Rules {
        all: Vec::new(),
        environment: Environment::default().with_collation(collation.clone()),
    };
    rules.add_clauses(validator);
    rules.add(validator, "it does not match the validator".into());
    rules.all
}

struct Rules {
    all: Vec<Rule>,
    environment: Environment,
}

impl Rules {
    /// A part that means nothing by itself, such as `exclusiveMinimum`, is left to a larger rule.
    fn add(&mut self, filter: &Document, cause: String) {
        let filter = RawDocumentBuf::try_from(filter)
            .ok()
            .and_then(|it| Filter::parse_in(&it, &self.environment).ok());
        self.all.extend(filter.map(|filter| Rule { filter, cause, is_logged: false.into() }));
    }

    fn is_full(&self) -> bool {
        self.all.len() >= MAX_RULES
    }

    fn add_clauses(&mut self, filter: &Document) {
        for (name, test) in filter {
            match (&**name, test) {
                _ if self.is_full() => return,
                ("$and", Bson::Array(clauses)) => {
                    clauses
                        .iter()
                        .filter_map(Bson::as_document)
                        .for_each(|it| self.add_clauses(it));
                }
                ("$jsonSchema", Bson::Document(schema)) => self.add_schema(&[], schema),
                _ if name.starts_with('$') => {
                    self.add(&doc! { name: test }, format!("it does not satisfy {name:?}"));
                }
                _ => {
                    let cause = format!("the field {name:?} does not satisfy its condition");
                    self.add(&doc! { name: test }, cause);
                }
            }
        }
    }

    /// For the `schema` of the field at `path`.
    fn add_schema(&mut self, path: &[&str], schema: &Document) {
        let subject = match path {
            [] => "it".into(),
            _ => format!("the field {:?}", path.join(".")),
        };
        for (keyword, value) in schema {
            let cause = || format!("{subject} does not satisfy {keyword:?} in `$jsonSchema`");
            match (&**keyword, value) {
                _ if self.is_full() => return,
                ("title" | "description", _) => {}
                ("required", Bson::Array(names)) => {
                    for name in names.iter().filter_map(Bson::as_str).take(MAX_RULES) {
                        let field = [path, &[name]].concat().join(".");
                        let cause = format!("the required field {field:?} is missing");
                        self.add(&at(path, doc! { "required": [name] }), cause);
                    }
                }
                ("properties", Bson::Document(fields)) if path.len() < MAX_SCHEMA_LEVELS => {
                    for (name, inner) in fields {
                        let Some(inner) = inner.as_document() else { continue };
                        self.add_schema(&[path, &[name]].concat(), inner);
                    }
                }
                ("additionalProperties", _) => {
                    let mut part = doc! { keyword: value };
                    for listing in ["properties", "patternProperties"] {
                        let names =
                            schema.get_document(listing).into_iter().flat_map(Document::keys);
                        let anything = names.map(|name| (name.clone(), doc! {}.into()));
                        part.insert(listing, anything.collect::<Document>());
                    }
                    self.add(&at(path, part), cause());
                }
                _ => self.add(&at(path, doc! { keyword: value }), cause()),
            }
        }
        if !self.is_full() {
            self.add(
                &at(path, schema.clone()),
                format!("{subject} does not satisfy `$jsonSchema`"),
            );
        }
    }
}

/// The filter that holds the field at `path` to `schema`.
fn at(path: &[&str], schema: Document) -> Document {
    let outer = path.iter().rfold(schema, |inner, name| doc! { "properties": { *name: inner } });
    doc! { "$jsonSchema": outer }
}
