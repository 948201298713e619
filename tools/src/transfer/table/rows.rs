//! The rows of a table, as text.
//!
//! The `csv` crate splits them. It takes any quoting, so that one stray quote would swallow all
//! the rows after it. Each row is therefore compared with the text that it was read from.

use crate::text::{Decoded, Need, Source};
use crate::transfer::input::TableName;
use crate::transfer::{Input, Kind};
use crate::{Error, Position, Result};
use csv::{Reader, ReaderBuilder, StringRecord};
use ebbdb_index::MAX_DOCUMENT_BYTES;
use std::cmp::Reverse;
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

impl Row {
    pub fn quotes_everything(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_quoted || cell.text.is_empty())
    }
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
    rival: Option<Rival>,
    is_named_as_table: bool,
    /// How many bytes the rows so far have taken.
    consumed: u64,
}

/// A second separator that the header has, for as long as every row has it just as often.
#[derive(Clone, Copy)]
struct Rival {
    separator: char,
    per_row: usize,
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
        let name = if let Kind::Table(name) = input.kind { name } else { TableName::Other };
        let mut text = Text {
            source: Decoded::new(input.into_bytes()).with_replacement_characters(),
            kept: String::new(),
            start: 0,
            handed: 0,
            line: 1,
            is_after_return: false,
            failure: None,
        };
        let (separator, rival) = text.find_separator(name)?;
        let reader = ReaderBuilder::new()
            .delimiter(separator.unwrap_or(',') as u8)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        let (record, is_named_as_table) = (StringRecord::new(), name != TableName::Other);
        Ok(Self { reader, record, separator, rival, is_named_as_table, consumed: 0 })
    }

    pub fn is_known_as_table(&self) -> bool {
        self.is_named_as_table || self.separator.is_some()
    }

    /// Spreadsheets separate by semicolons where the comma is the decimal mark.
    pub fn may_have_decimal_commas(&self) -> bool {
        self.separator == Some(';')
    }

    /// For when all rows are read. Fails if another separator would split them just as evenly.
    pub fn check_separator(&self) -> Result<()> {
        match self.separator.zip(self.rival) {
            Some((one, other)) => Err(ambiguous(one, other.separator)),
            None => Ok(()),
        }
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
                Ok(row) => {
                    self.rival = self.rival.filter(|rival| rival.fits(&row));
                    return Some(Ok(row));
                }
                failure => return Some(failure),
            }
        }
    }
}

impl Rival {
    fn fits(self, row: &Row) -> bool {
        let bare = row.cells.iter().filter(|cell| !cell.is_quoted);
        bare.flat_map(|cell| cell.text.matches(self.separator)).count() == self.per_row
    }
}

fn ambiguous(one: char, other: char) -> Error {
    Error::invalid(format!(
        "the separator could be {one:?} or {other:?}: name it in a first line such as \
         `{SEPARATOR_LINE}{one}`"
    ))
}

/// Whether a quoted cell looks like the rows between two stray quotes. In MongoDB's TSV, and in
/// most programs', a quote is a character like any other.
fn has_swallowed_rows(text: &str, separator: Option<char>) -> bool {
    separator == Some('\t') && text.contains('\t') && text.contains(LINE_ENDS)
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
            _ if is_quoted && has_swallowed_rows(text, separator) => Err(Error::invalid(format!(
                "the quotes of cell {} enclose tabs and line ends, which may be other rows. If a \
                 quote is part of its value, double it and put the value in quotes. If this is one \
                 value, save the table as CSV",
                position + 1
            ))),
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

    /// The separator that the first line names, that `.tsv` promises, or else that the line has most
    /// often outside quotes.
    fn find_separator(&mut self, name: TableName) -> Result<(Option<char>, Option<Rival>)> {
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
        let mut found: Vec<_> =
            SEPARATORS.into_iter().zip(counts).filter(|(_, n)| *n > 0).collect();
        found.sort_by_key(|&(_, count)| Reverse(count));
        let has_tab = found.iter().any(|&(separator, _)| separator == '\t');
        match found[..] {
            _ if named.is_some() => Ok((named, None)),
            _ if name == TableName::Tsv && has_tab => Ok((Some('\t'), None)),
            [] => Ok((None, None)),
            [(only, _)] => Ok((Some(only), None)),
            [(one, most), (other, next), ..] if most == next => {
                Err(ambiguous(one, other).at(self.position()))
            }
            [(one, _), (separator, per_row), ..] => {
                Ok((Some(one), Some(Rival { separator, per_row })))
            }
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
