//! The functions that make BSON's types, under their names in the old shell and in mongosh.

use super::call::{Arguments, Table};
use super::date::{from_parts, parse_date};
use super::evaluate::Scope;
use super::number::{as_double, as_integer, from_integer, parse_decimal, parse_double};
use super::quoted;
use crate::Result;
use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Timestamp, Uuid, doc};

pub(crate) type Constructor = fn(&mut Arguments, &dyn Scope) -> Result<Bson>;

pub(crate) const CONSTRUCTORS: Table<Constructor> = &[
    ("ObjectId(hex?)", object_id),
    ("ISODate(date?)", |arguments, scope| Ok(date(arguments, scope)?.into())),
    ("new Date(date?, month?, day?, hour?, minute?, second?, ms?)", new_date),
    ("Date.now()", |_, scope| Ok(millis(scope.now()))),
    ("Date.parse(date)", |arguments, scope| date(arguments, scope).map(millis)),
    ("Date.UTC(year, month, day?, hour?, minute?, second?, ms?)", |arguments, _| {
        date_from_parts(arguments).map(millis)
    }),
    ("NumberInt(number?)", int32),
    ("Int32(number?)", int32),
    ("NumberLong(number?)", int64),
    ("Long(number?)", int64),
    ("NumberDecimal(number?)", decimal),
    ("Decimal128(number?)", decimal),
    ("Double(number)", double),
    ("UUID(hex?)", uuid),
    ("BinData(subtype, base64)", bin_data),
    ("HexData(subtype, hex)", hex_data),
    ("Binary.createFromBase64(base64, subtype?)", binary_from_base64),
    ("Timestamp(seconds?, increment?)", timestamp),
    ("RegExp(pattern, flags?)", regex),
    ("BSONRegExp(pattern, flags?)", regex),
    ("DBRef(collection, id, database?)", reference),
    ("MinKey()", |_, _| Ok(Bson::MinKey)),
    ("MaxKey()", |_, _| Ok(Bson::MaxKey)),
];

fn object_id(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let Some(hex) = arguments.optional(Arguments::string)? else {
        return Ok(ebbdb_index::new_object_id().into());
    };
    ObjectId::parse_str(hex).map(Bson::from).map_err(|_| arguments.wrong("24 hexadecimal digits"))
}

fn millis(date: DateTime) -> Bson {
    from_integer(date.timestamp_millis())
}

fn date(arguments: &mut Arguments, scope: &dyn Scope) -> Result<DateTime> {
    if arguments.remaining() == 0 {
        return Ok(scope.now());
    }
    let millis = match arguments.value() {
        Bson::String(text) => return parse_date(&text).map_err(|error| arguments.locate(error)),
        Bson::DateTime(date) => return Ok(date),
        Bson::Double(millis) => as_integer(&millis.trunc().into()),
        other => as_integer(&other),
    };
    millis
        .map(DateTime::from_millis)
        .ok_or_else(|| arguments.wrong("an ISO 8601 string, or milliseconds since 1970"))
}

fn new_date(arguments: &mut Arguments, scope: &dyn Scope) -> Result<Bson> {
    if arguments.remaining() > 1 { date_from_parts(arguments) } else { date(arguments, scope) }
        .map(Bson::from)
}

fn date_from_parts(arguments: &mut Arguments) -> Result<DateTime> {
    let mut parts = [0, 0, 1, 0, 0, 0, 0];
    for part in parts.iter_mut().take(arguments.remaining()) {
        *part = arguments.integer()?;
    }
    from_parts(parts)
}

fn int32(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    whole(arguments, "a whole number that fits 32 bits").map(Bson::Int32)
}

fn int64(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    whole(arguments, "a whole number that fits 64 bits").map(Bson::Int64)
}

fn whole<T: TryFrom<i64>>(arguments: &mut Arguments, wanted: &str) -> Result<T> {
    let is_left_out = arguments.remaining() == 0;
    let integer = match arguments.value() {
        _ if is_left_out => Some(0),
        Bson::String(text) => text.trim().parse().ok(),
        other => as_integer(&other),
    };
    integer.and_then(|integer| T::try_from(integer).ok()).ok_or_else(|| arguments.wrong(wanted))
}

fn decimal(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let is_left_out = arguments.remaining() == 0;
    let text = match arguments.value() {
        _ if is_left_out => Some("0".into()),
        Bson::String(text) => Some(text),
        Bson::Double(value) => Some(format!("{value:?}")),
        other => as_integer(&other).map(|integer| integer.to_string()),
    };
    text.and_then(|text| parse_decimal(text.trim()))
        .map(Bson::Decimal128)
        .ok_or_else(|| arguments.wrong("a decimal number of at most 34 digits"))
}

fn double(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let value = match arguments.value() {
        Bson::String(text) => parse_double(text.trim()),
        other => as_double(&other),
    };
    value.map(Bson::Double).ok_or_else(|| arguments.wrong("a number"))
}

fn uuid(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let Some(hex) = arguments.optional(Arguments::string)? else { return Ok(Uuid::new().into()) };
    Uuid::parse_str(hex).map(Bson::from).map_err(|_| arguments.wrong("32 hexadecimal digits"))
}

fn base64(arguments: &mut Arguments) -> Result<Vec<u8>> {
    let binary = Binary::from_base64(arguments.string()?, None);
    binary.map(|binary| binary.bytes).map_err(|_| arguments.wrong("valid base64"))
}

fn binary(subtype: u8, bytes: Vec<u8>) -> Bson {
    Binary { subtype: BinarySubtype::from(subtype), bytes }.into()
}

fn bin_data(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    Ok(binary(arguments.integer()?, base64(arguments)?))
}

fn binary_from_base64(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let bytes = base64(arguments)?;
    Ok(binary(arguments.optional(Arguments::integer)?.unwrap_or(0), bytes))
}

fn hex_data(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let subtype = arguments.integer()?;
    let bytes = hex::decode(arguments.string()?);
    Ok(binary(subtype, bytes.map_err(|_| arguments.wrong("pairs of hexadecimal digits"))?))
}

fn timestamp(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    if arguments.remaining() == 1 && matches!(arguments.peek(), Some(Bson::Document(_))) {
        let parts = arguments.options(&[&["t", "i"]])?;
        let part = |name| u32::try_from(as_integer(parts.get(name)?)?).ok();
        let stamp = part("t").zip(part("i")).map(|(time, increment)| Timestamp { time, increment });
        return stamp
            .map(Bson::from)
            .ok_or_else(|| arguments.wrong("like { t: 1700000000, i: 1 }"));
    }
    let time = arguments.optional(Arguments::integer)?.unwrap_or(0);
    let increment = arguments.optional(Arguments::integer)?.unwrap_or(0);
    Ok(Timestamp { time, increment }.into())
}

fn regex(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let pattern = arguments.string()?;
    quoted::regex(pattern, &arguments.optional(Arguments::string)?.unwrap_or_default())
}

fn reference(arguments: &mut Arguments, _: &dyn Scope) -> Result<Bson> {
    let mut reference = doc! { "$ref": arguments.string()?, "$id": arguments.value() };
    if let Some(database) = arguments.optional(Arguments::string)? {
        reference.insert("$db", database);
    }
    Ok(reference.into())
}
