//! The methods that change one document and return it.

use super::write::check_change;
use super::{CHANGING, take, take_flag};
use crate::literal::call::Arguments;
use crate::shell::handle::{Collection, joined};
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Document, doc};

const SELECTING: &[&str] = &["projection", "sort", "hint", "collation"];

pub(super) fn find_and_modify(
    collection: Collection,
    arguments: &mut Arguments,
) -> Result<Subject> {
    let known = &["query", "update", "remove", "new", "upsert", "fields", "arrayFilters"];
    run(&collection, Document::new(), arguments.options(&[known, SELECTING, CHANGING])?)
}

/// `findOneAndUpdate` and `findOneAndReplace`.
pub(super) fn find_one_and_change(
    collection: Collection,
    arguments: &mut Arguments,
) -> Result<Subject> {
    let (filter, change) = (arguments.document()?, arguments.value());
    check_change(arguments.name(), &change)?;
    let known = &["returnDocument", "returnNewDocument", "upsert", "arrayFilters"];
    let mut options = arguments.options(&[known, SELECTING, CHANGING])?;
    let new = returns_new(&mut options).map_err(|error| arguments.locate(error))?;
    run(&collection, doc! { "query": filter, "update": change, "new": new }, options)
}

pub(super) fn find_one_and_delete(
    collection: Collection,
    arguments: &mut Arguments,
) -> Result<Subject> {
    let fields = doc! { "query": arguments.document()?, "remove": true };
    run(&collection, fields, arguments.options(&[SELECTING, CHANGING])?)
}

/// As in mongosh, `returnDocument` wins over the older `returnNewDocument`.
fn returns_new(options: &mut Document) -> Result<bool> {
    let older = take_flag(options, "returnNewDocument")?;
    match options.remove("returnDocument").as_ref().map(|when| when.as_str()) {
        None => Ok(older.unwrap_or(false)),
        Some(Some("after")) => Ok(true),
        Some(Some("before")) => Ok(false),
        Some(_) => Err(Error::invalid("`returnDocument` must be \"before\" or \"after\"")),
    }
}

fn run(collection: &Collection, mut fields: Document, mut options: Document) -> Result<Subject> {
    if let Some(projection) = options.remove("projection") {
        fields.insert("fields", projection);
    }
    Subject::value(take(&mut collection.run("findAndModify", joined(fields, options)?)?, "value"))
}
