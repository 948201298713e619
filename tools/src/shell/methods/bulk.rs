//! `bulkWrite`. Every operation is checked before the first one runs.

use super::batch::{Write, execute};
use super::write::{DELETE_OPTIONS, UPDATE_OPTIONS, delete_write, update_write};
use super::{CHANGING, take};
use crate::error::excerpt;
use crate::literal::call::{Arguments, refuse_unknown};
use crate::shell::handle::Collection;
use crate::shell::subject::Subject;
use crate::{Error, Result};
use bson::{Bson, Document};

pub(super) fn bulk_write(collection: Collection, arguments: &mut Arguments) -> Result<Subject> {
    let numbered = |(index, operation)| {
        let note = || format!("That is operation {}, and none was run", index + 1_usize);
        write(operation).map_err(|error| error.with_note(&note()))
    };
    let writes: Vec<_> =
        arguments.documents()?.into_iter().enumerate().map(numbered).collect::<Result<_>>()?;
    let options = arguments.options(&[&["ordered"], CHANGING])?;
    Subject::value(execute(&collection, &writes, options)?.bulk_result())
}

fn write(operation: Document) -> Result<Write> {
    let mut entries = operation.into_iter();
    let (Some((name, Bson::Document(mut fields))), None) = (entries.next(), entries.next()) else {
        return Err(Error::invalid(
            "an operation is written like { deleteOne: { filter: { ... } } }",
        ));
    };
    match name.as_str() {
        "insertOne" => {
            refuse_unknown(&name, &fields, &[&["document"]])?;
            Write::insert(required(&name, &mut fields, "document")?)
        }
        "updateOne" | "updateMany" | "replaceOne" => {
            let change = if name == "replaceOne" { "replacement" } else { "update" };
            refuse_unknown(&name, &fields, &[&["filter", change], UPDATE_OPTIONS])?;
            update_write(
                &name,
                required(&name, &mut fields, "filter")?,
                take(&mut fields, change),
                fields,
            )
        }
        "deleteOne" | "deleteMany" => {
            refuse_unknown(&name, &fields, &[&["filter"], DELETE_OPTIONS])?;
            delete_write(required(&name, &mut fields, "filter")?, name == "deleteOne", fields)
        }
        _ => Err(Error::invalid(format!(
            "bulkWrite has no operation {}: it takes insertOne, updateOne, updateMany, replaceOne, \
             deleteOne and deleteMany",
            excerpt(&name)
        ))),
    }
}

fn required(operation: &str, fields: &mut Document, name: &str) -> Result<Document> {
    match fields.remove(name) {
        Some(Bson::Document(document)) => Ok(document),
        _ => Err(Error::invalid(format!("{operation} needs `{name}`, a document"))),
    }
}
