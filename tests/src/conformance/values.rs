//! Between the JSON of a case and BSON.

use bson::{Bson, DateTime, Document};
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;

/// The Extended JSON that cases use. `$regex` and `$type` are absent: they are query operators.
const TYPE_WRAPPERS: [&str; 11] = [
    "$binary",
    "$date",
    "$maxKey",
    "$minKey",
    "$numberDecimal",
    "$numberDouble",
    "$numberInt",
    "$numberLong",
    "$oid",
    "$regularExpression",
    "$timestamp",
];

/// What `$ns` and `$now` stand for in one run of one case.
pub struct Placeholders {
    database: String,
    start_millis: i64,
    /// The dates that were written as `$now`, so that they are shown so again.
    relative_dates: BTreeSet<DateTime>,
}

impl Placeholders {
    pub fn new(database: &str, start: DateTime) -> Self {
        let start_millis = start.timestamp_millis();
        Self { database: database.to_owned(), start_millis, relative_dates: BTreeSet::new() }
    }

    pub fn document(&mut self, json: &Json) -> Document {
        let fields = json.as_object().expect("a JSON object");
        fields.iter().map(|(name, value)| (name.clone(), self.bson(value))).collect()
    }

    fn bson(&mut self, json: &Json) -> Bson {
        let only_field =
            json.as_object().filter(|fields| fields.len() == 1).and_then(|f| f.iter().next());
        match (json, only_field.map(|(name, value)| (name.as_str(), value))) {
            (_, Some(("$now", offset))) => {
                let offset = offset.as_i64().expect("milliseconds");
                let date = DateTime::from_millis(self.start_millis + offset);
                self.relative_dates.insert(date);
                date.into()
            }
            (_, Some(("$ns", Json::String(name)))) => format!("{}.{name}", self.database).into(),
            (Json::Array(items), _) => items.iter().map(|item| self.bson(item)).collect(),
            (Json::Object(_), only)
                if only.is_none_or(|(name, _)| !TYPE_WRAPPERS.contains(&name)) =>
            {
                self.document(json).into()
            }
            _ => Bson::try_from(json.clone()).expect("Extended JSON"),
        }
    }

    /// JSON whose text shows numeric types, the sign of zero and the order of fields.
    pub fn json(&self, value: &Bson) -> Json {
        match value {
            Bson::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Bson::Document(fields) => {
                Json::Object(fields.iter().map(|(name, v)| (name.clone(), self.json(v))).collect())
            }
            Bson::DateTime(date) if self.relative_dates.contains(date) => {
                json!({ "$now": date.timestamp_millis() - self.start_millis })
            }
            Bson::Int32(number) => json!(number),
            Bson::Double(number) if number.is_finite() => json!(number),
            Bson::Double(number) if number.is_nan() => json!({ "$numberDouble": "NaN" }),
            other => other.clone().into_canonical_extjson(),
        }
    }
}
