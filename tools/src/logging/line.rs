//! One event as one line, whatever text it carries.

use super::Settings;
use crate::render::{iso_date, printable, to_json};
use crate::shell::Format;
use bson::{Bson, DateTime, Document, bson, doc};
use std::fmt::Debug;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

/// A message or a value is cut here.
const MAX_TEXT_BYTES: usize = 1024;

pub(super) struct Line {
    time: DateTime,
    pub level: Level,
    message: String,
    fields: Document,
}

impl Line {
    pub fn of(event: &Event<'_>) -> Self {
        let mut line = Self::new(*event.metadata().level(), "", Document::new());
        event.record(&mut line);
        line
    }

    pub fn of_loss(count: u64) -> Self {
        let message = "standard error did not take some lines of the log";
        Self::new(Level::WARN, message, doc! { "lines": count.cast_signed() })
    }

    fn new(level: Level, message: &str, fields: Document) -> Self {
        Self { time: DateTime::now(), level, message: message.into(), fields }
    }

    /// With the line's end.
    pub fn printed(&self, Settings { format, is_server, .. }: Settings) -> String {
        let text = match (format, iso_date(self.time).filter(|_| is_server)) {
            (Format::Json, _) => self.json(),
            (Format::Human, Some(time)) => format!("{time} {}", self.words()),
            (Format::Human, None) => self.words(),
        };
        text + "\n"
    }

    /// With the names of MongoDB's log, which mongosh looks for in the reply to `getLog`.
    pub fn json(&self) -> String {
        let (_, severity) = self.level_names();
        to_json(
            &bson!({ "t": self.time, "s": severity, "msg": &self.message, "attr": &self.fields }),
        )
    }

    /// Every text is quoted, so none can pass for another field.
    fn words(&self) -> String {
        let fields = self.fields.iter().map(|(name, value)| format!(" {name}={}", to_json(value)));
        let (level, _) = self.level_names();
        format!("{level}: {}{}", printable(&self.message), fields.collect::<String>())
    }

    fn level_names(&self) -> (&'static str, &'static str) {
        match self.level {
            Level::ERROR => ("error", "E"),
            Level::WARN => ("warning", "W"),
            Level::INFO => ("info", "I"),
            Level::DEBUG => ("debug", "D1"),
            Level::TRACE => ("trace", "D2"),
        }
    }

    fn add(&mut self, field: &Field, value: impl Into<Bson>) {
        self.fields.insert(field.name(), value);
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, text: &str) {
        let kept = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let text = if kept.len() < text.len() { format!("{kept}...") } else { kept.to_owned() };
        if field.name() == "message" { self.message = text } else { self.add(field, text) }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        match i64::try_from(value) {
            Ok(value) => self.add(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }
}
