//! What results look like on standard output, in either format.

use crate::literal::number::as_integer;
use crate::render::{byte_size, plain_text, printable, to_human, to_json, write_human};
use crate::{Error, Result};
use bson::Bson;
use std::io::{self, BufWriter, Write};

/// How results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As mongosh prints them.
    Human,
    /// One line of relaxed Extended JSON for each result, or for each document of a cursor.
    Json,
}

pub(super) struct Output<'a> {
    writer: BufWriter<Box<dyn Write + 'a>>,
    pub format: Format,
    closed: bool,
}

impl<'a> Output<'a> {
    pub(super) fn new(writer: impl Write + 'a) -> Self {
        Self { writer: BufWriter::new(Box::new(writer)), format: Format::Human, closed: false }
    }

    /// Whether the reader has gone.
    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    fn note_closing(&mut self, result: io::Result<()>) -> Result<()> {
        result.map_err(Error::output).inspect_err(|error| self.closed |= error.is_closed_pipe())
    }

    fn write(&mut self, text: &str) -> Result<()> {
        let result = self.writer.write_all(text.as_bytes());
        self.note_closing(result)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let result = self.writer.flush();
        self.note_closing(result)
    }

    fn line(&mut self, text: &str) -> Result<()> {
        self.write(text)?;
        self.write("\n")
    }

    pub(super) fn value(&mut self, value: &Bson) -> Result<()> {
        match (self.format, value) {
            (Format::Json, _) => self.line(&to_json(value)),
            (Format::Human, Bson::String(text)) => self.line(&printable(text)),
            (Format::Human, _) => self.line(&to_human(value)),
        }
    }

    /// What `print` shows: the values with spaces between them. Line feeds and tabs are kept.
    pub(super) fn print(&mut self, values: &[Bson]) -> Result<()> {
        let text = || values.iter().map(plain_text).collect::<Vec<_>>().join(" ");
        match (self.format, values) {
            (Format::Json, [value]) => self.value(value),
            (Format::Json, _) => self.value(&text().into()),
            (Format::Human, _) => text().split('\n').try_for_each(|line| {
                self.line(&line.split('\t').map(printable).collect::<Vec<_>>().join("\t"))
            }),
        }
    }

    /// A line for people, which is no result.
    pub(super) fn remark(&mut self, text: &str) -> Result<()> {
        match self.format {
            Format::Human => self.line(&printable(text)),
            Format::Json => Ok(()),
        }
    }

    pub(super) fn names(&mut self, names: Vec<Bson>) -> Result<()> {
        match self.format {
            Format::Json => self.value(&names.into()),
            Format::Human => names.iter().try_for_each(|name| self.value(name)),
        }
    }

    pub(super) fn databases(&mut self, databases: Vec<Bson>) -> Result<()> {
        if self.format == Format::Json {
            return self.value(&databases.into());
        }
        let mut rows = Vec::new();
        for database in databases.iter().filter_map(Bson::as_document) {
            let size = database.get("sizeOnDisk").and_then(as_integer).map(byte_size);
            rows.push((printable(database.get_str("name")?), size.unwrap_or_default()));
        }
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        rows.iter()
            .try_for_each(|(name, size)| self.line(format!("{name:width$} {size:>10}").trim_end()))
    }

    /// One document of a cursor, after `earlier` others.
    pub(super) fn list_item(&mut self, document: &Bson, earlier: usize) -> Result<()> {
        if self.format == Format::Json {
            return self.value(document);
        }
        let mut text = String::from(if earlier == 0 { "[\n  " } else { ",\n  " });
        write_human(&mut text, document, 1);
        self.write(&text)
    }

    pub(super) fn end_list(&mut self, items: usize) -> Result<()> {
        match self.format {
            Format::Human => self.line(if items == 0 { "[]" } else { "\n]" }),
            Format::Json => Ok(()),
        }
    }
}
