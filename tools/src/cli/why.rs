//! `ebb why`: when one document expires, or why it never will.

use super::inspect::show;
use super::now::Now;
use crate::literal::{Numbers, Values, parse_date};
use crate::shell::Format;
use crate::{Error, Result, report};
use bson::oid::ObjectId;
use bson::{Bson, DateTime, Uuid};
use ebbdb::{Code, offline};
use std::path::PathBuf;
use std::process::ExitCode;

/// The exit status for wrong usage.
const USAGE: u8 = 2;
const EXAMPLES: &str = "\
Examples:
  ebb why data app.tokens k7
  ebb why data app.orders 42
  ebb why data app.logins 507f1f77bcf86cd799439011
  ebb why data app.limits '{ user: \"ada\", day: 3 }'";

/// Tell when one document expires, or why it never will
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory
    dir: PathBuf,

    /// The database and the collection, such as app.tokens
    #[arg(value_name = "DB.COLL")]
    namespace: String,

    /// The document's _id: text, a number, an ObjectId's or a UUID's digits, or a shell literal
    #[arg(allow_negative_numbers = true)]
    id: String,

    #[command(flatten)]
    now: Now,
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let Arguments { dir, namespace, id, now } = arguments;
    let now = now.get();
    let literal = literal(id, now);
    let inspection = match offline::why(dir, namespace, &readings(id, literal.as_ref().ok()), now) {
        Err(error) if error.code() == Code::INVALID_NAMESPACE => {
            Error::from(error).report();
            return Ok(ExitCode::from(USAGE));
        }
        outcome => outcome?,
    };
    let found = !inspection.found.documents.is_empty();
    // Where there is damage the document may have been lost, so nothing is said of its absence.
    if found
        || !inspection.found.unerased.is_empty()
        || format == Format::Json
        || !inspection.damage.is_empty()
    {
        show(dir, &inspection, report::explanations, format)?;
    }
    if found {
        return Ok(ExitCode::SUCCESS);
    }
    let error = Error::invalid(report::not_found(&inspection.found));
    Err(match literal {
        Err(cause) if id.contains(['(', '{']) => {
            error.with_note(&format!("As a shell literal, ID is not valid: {cause}"))
        }
        _ => error,
    })
}

fn literal(text: &str, now: DateTime) -> Result<Bson> {
    let values = Values::new(text.as_bytes(), Numbers::Shell, now).collect::<Result<Vec<_>>>()?;
    let [value] = values.try_into().map_err(|_| Error::invalid("it is not one value"))?;
    Ok(value)
}

/// Every `_id` that the text may stand for.
fn readings(text: &str, literal: Option<&Bson>) -> Vec<Bson> {
    let filter = literal.and_then(Bson::as_document).filter(|filter| filter.len() == 1);
    let readings = [
        filter.and_then(|filter| filter.get("_id")).or(literal).cloned(),
        ObjectId::parse_str(text).ok().map(Bson::from),
        Uuid::parse_str(text).ok().map(Bson::from),
        Some(text.into()),
        parse_date(text).ok().map(Bson::from),
    ];
    readings.into_iter().flatten().collect()
}
