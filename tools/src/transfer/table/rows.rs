//! The rows of a table, as text.
//!
//! The `csv` crate splits them. It takes any quoting, so that one stray quote would swallow all
//! the rows after it. Each row is therefore compared with the text that it was read from.

use crate::text::{Decoded, Need, Source};
use crate::transfer::{Input, Kind};
use crate::{Error, Position, Result};
use csv::{Reader, ReaderBuilder, StringRecord};
use ebbdb_index::MAX_DOCUMENT_BYTES;
use std::io::{self, Read};

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
const LINE_ENDS: [char; 2] = ['\r', '\n'];
const PADDING: [char; 2] = [' ', '\t'];
/// With this a first line names the separator, as it does for spreadsheets.
const SEPARATOR_LINE: &str = "sep=";
const MAX_COLUMNS: usize = 100_000;

pub(super) struct Row {
    pub at: Position,
    pub cells: Vec<Cell>,
}

pub(super) struct Cell {
    /// Without the spaces around it, unless they are within quotes.
    pub text: String,
    pub is_quoted: bool,
    /// Whether a value without quotes had such spaces.
    pub was_trimmed: bool,
}

/// Rows that hold nothing are passed over. Nothing after an error has a meaning.
pub(super) struct Rows {
    reader: Reader<Text>,
    record: StringRecord,
    /// `None` if nothing has shown one, as in a table of one column.
    separator: Option<char>,
    is_named_as_table: bool,
    /// How many bytes the rows so far have taken.
    consumed: u64,
}

/// The file's text, kept from the start of the row that is being read.
struct Text {
    source: Decoded<Box<dyn Read>>,
    kept: String,
    /// Where in `kept` that row begins, and how far the reader has come.
    start: usize,
    handed: usize,
    line: u64,
    is_after_return: bool,
    failure: Option<Error>,
}

impl Rows {
    pub fn new(input: Input) -> Result<Self> {
        let is_named_as_table = input.kind == Kind::Table { is_named: true };
        let mut text = Text {
            source: Decoded::new(input.into_bytes()).with_replacement_characters(),
            kept: String::new(),
            start: 0,
            handed: 0,
            line: 1,
            is_after_return: false,
            failure: None,
        };
        let separator = text.find_separator()?;
        let reader = ReaderBuilder::new()
            .delimiter(separator.unwrap_or(',') as u8)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        Ok(Self { reader, record: StringRecord::new(), separator, is_named_as_table, consumed: 0 })
    }

    pub fn is_known_as_table(&self) -> bool {
        self.is_named_as_table || self.separator.is_some()
    }

    /// Spreadsheets separate by semicolons where the comma is the decimal mark.
    pub fn may_have_decimal_commas(&self) -> bool {
        self.separator == Some(';')
    }

    fn read(&mut self) -> Result<Option<Row>> {
        let found = self.reader.read_record(&mut self.record);
        let consumed = self.reader.position().byte();
        let text = self.reader.get_mut();
        let failure = |cause: csv::Error| Error::invalid(format!("cannot read on: {cause}"));
        if !found.map_err(|cause| text.failure.take().unwrap_or_else(|| failure(cause)))? {
            return Ok(None);
        }
        let end =
            text.start + (consumed - std::mem::replace(&mut self.consumed, consumed)) as usize;
        text.pass_line_ends();
        let at = text.position();
        let cells = cells(&self.record, &text.kept[text.start..end], self.separator);
        text.pass_to(end);
        Ok(Some(Row { at, cells: cells.map_err(|error| error.at(at))? }))
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        loop {
            match self.read().transpose()? {
                Ok(row) if row.cells.iter().all(|cell| cell.text.is_empty()) => {}
                row => return Some(row),
            }
        }
    }
}

/// The cells of `record`, which was read from `written`.
fn cells(record: &StringRecord, mut written: &str, separator: Option<char>) -> Result<Vec<Cell>> {
    if record.len() > MAX_COLUMNS {
        return Err(Error::invalid(format!("a row may have {MAX_COLUMNS} cells: split the table")));
    }
    let misquoted = |position: usize| {
        Error::invalid(format!(
            "the quotes of cell {} are not closed, or something stands beside them. Put them right \
             between the separators, and double each quote within",
            position + 1
        ))
    };
    let cell = |(position, text): (usize, &str)| {
        let is_quoted = written.starts_with('"');
        let spelling = if is_quoted { &format!("\"{}\"", text.replace('"', "\"\"")) } else { text };
        let rest = written.strip_prefix(spelling).ok_or_else(|| misquoted(position))?;
        written = rest.get(1..).unwrap_or_default();
        let bare = text.trim_matches(PADDING);
        match bare.strip_prefix('"') {
            _ if is_quoted => Ok(Cell { text: text.into(), is_quoted, was_trimmed: false }),
            // A space after the separator has hidden the quotes from the reader.
            Some(inner) => match inner.strip_suffix('"').filter(|inner| !inner.contains('"')) {
                Some(inner) => Ok(Cell { text: inner.into(), is_quoted: true, was_trimmed: false }),
                None => Err(misquoted(position)),
            },
            None if separator.is_none() && bare.contains(SEPARATORS) => Err(Error::invalid(
                "this row has a separator, and the header has none: remove any title above the \
                 real header, or put the value in quotes",
            )),
            None => {
                let was_trimmed = !bare.is_empty() && bare.len() < text.len();
                Ok(Cell { text: bare.into(), is_quoted, was_trimmed })
            }
        }
    };
    record.iter().enumerate().map(cell).collect()
}

impl Text {
    fn position(&self) -> Position {
        Position { line: self.line, column: 1 }
    }

    fn pass_to(&mut self, end: usize) {
        for byte in self.kept[self.start..end].bytes() {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.is_after_return));
            self.is_after_return = byte == b'\r';
        }
        self.start = end;
    }

    fn pass_line_ends(&mut self) {
        self.pass_to(self.kept.len() - self.kept[self.start..].trim_start_matches(LINE_ENDS).len());
    }

    /// Adds to what is kept. False at the end of the file.
    fn extend(&mut self) -> Result<bool> {
        if self.kept.len() - self.start > MAX_DOCUMENT_BYTES {
            self.pass_line_ends();
            let message =
                "this row is larger than a document may be, or a quote in it is not closed";
            return Err(Error::invalid(message).at(self.position()));
        }
        match self.source.read(Need::Rest) {
            Ok(piece) => Ok(piece.map(|piece| self.kept.push_str(&piece)).is_some()),
            Err(error) => {
                self.pass_to(self.kept.len());
                Err(error.at(self.position()))
            }
        }
    }

    /// The separator that the first line names, or has most often outside quotes.
    fn find_separator(&mut self) -> Result<Option<char>> {
        let (mut counts, mut is_in_quotes, mut end) = ([0_usize; SEPARATORS.len()], false, 0);
        while end < self.kept.len() || self.extend()? {
            match char::from(self.kept.as_bytes()[end]) {
                '"' => is_in_quotes = !is_in_quotes,
                _ if is_in_quotes => {}
                '\r' | '\n' if self.kept[self.start..end].trim().is_empty() => {
                    counts.fill(0);
                    self.pass_to(end + 1);
                }
                '\r' | '\n' => break,
                next => SEPARATORS
                    .iter()
                    .zip(&mut counts)
                    .for_each(|(s, n)| *n += usize::from(*s == next)),
            }
            end += 1;
        }
        let named = self.kept[self.start..end].strip_prefix(SEPARATOR_LINE);
        let named = named.and_then(|mark| mark.parse::<char>().ok()).filter(char::is_ascii);
        if named.is_some() {
            self.pass_to(end);
        }
        self.handed = self.start;
        let most = counts.into_iter().max().filter(|&most| most > 0);
        let mut likeliest = SEPARATORS.into_iter().zip(counts).filter(|(_, n)| Some(*n) == most);
        match (named, likeliest.next(), likeliest.next()) {
            (None, Some((one, _)), Some((other, _))) => Err(Error::invalid(format!(
                "the separator could be {one:?} or {other:?}: name it in a first line such as \
                 `{SEPARATOR_LINE}{one}`"
            ))
            .at(self.position())),
            (_, found, _) => Ok(named.or(found.map(|(separator, _)| separator))),
        }
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.handed == self.kept.len() {
            self.kept.drain(..self.start);
            (self.start, self.handed) = (0, self.kept.len());
            if let Err(error) = self.extend() {
                self.failure = Some(error);
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        let count = (&self.kept.as_bytes()[self.handed..]).read(buffer)?;
        self.handed += count;
        Ok(count)
    }
}
