//! CSV and TSV: a header, and a document in each row after it.
//!
//! A table has no types. Guessing them cell by cell would make a number of every token that happens
//! to be all digits, so a table is read twice, and the first reading finds each column's type.

mod cell;
mod header;
mod rows;

pub(crate) use cell::Type;

use super::{DateField, Input, Replay, Stop};
use crate::error::excerpt;
use crate::render::report::counted;
use crate::{Error, Position, Result};
use bson::Document;
use header::Column;
use indicatif::ProgressBar;
use rows::{Row, Rows};

pub(crate) struct Table {
    replay: Replay,
    /// `None` for one without a name, which must stay blank.
    columns: Vec<Option<Column>>,
    header: Row,
}

/// What the cells of a column have shown.
#[derive(Clone, Default)]
struct Evidence {
    common: Option<Type>,
    has_quotes: bool,
}

impl Table {
    /// Reads all of it, so that a file which is no sound table stores nothing. The columns of
    /// `strings` keep their text, and so do those of `dates` until they are converted.
    pub fn survey(
        input: Input,
        strings: &[String],
        dates: &[DateField],
        progress: &ProgressBar,
        stop: &Stop,
    ) -> Result<Self> {
        let replay = input.into_replay()?;
        let mut rows = Rows::new(replay.open(progress)?)?;
        let Some(header) = rows.next().transpose()? else {
            return Err(Error::invalid("it is empty, and a table begins with its columns' names"));
        };
        let columns = header::columns(&header).map_err(|error| error.at(header.at))?;
        let mut table = Self { replay, columns, header };
        if !rows.is_known_as_table() && table.columns.len() == 1 {
            return Err(Error::invalid(
                "this is neither JSON, which begins with `{` or `[`, nor a table with several \
                 columns. The name of a table with one must end in .csv",
            ));
        }

        let mut evidence = vec![Evidence::default(); table.columns.len()];
        let mut quotes_everything = true;
        while let Some(row) = rows.next().transpose()? {
            stop.check()?;
            table.check_shape(&row).map_err(|error| error.at(row.at))?;
            for (cell, seen) in row.cells.iter().zip(&mut evidence) {
                if !cell.text.is_empty() {
                    let own = Type::of(&cell.text, rows.may_have_decimal_commas());
                    seen.common = Some(seen.common.map_or(own, |common| common.with(own)));
                    seen.has_quotes |= cell.is_quoted;
                    quotes_everything &= cell.is_quoted;
                }
            }
        }
        for (column, seen) in table.columns.iter_mut().zip(evidence) {
            // Quotes mark a string, unless the file puts them around every value.
            let found = seen.common.filter(|_| quotes_everything || !seen.has_quotes);
            if let Some(Column { kind: kind @ None, .. }) = column {
                *kind = found;
            }
        }
        strings.iter().try_for_each(|name| table.keep_text(name, "--string"))?;
        dates.iter().try_for_each(|field| table.keep_text(&field.path, "--date"))?;
        Ok(table)
    }

    fn keep_text(&mut self, name: &str, option: &str) -> Result<()> {
        if let Some(column) = self.columns.iter_mut().flatten().find(|column| column.name == name) {
            column.kind = Some(Type::String);
            return Ok(());
        }
        let names: Vec<_> = self.columns.iter().flatten().map(|it| excerpt(&it.name)).collect();
        Err(Error::invalid(format!(
            "the header has no column {}, which {option} names. Names are case-sensitive, and its \
             first ones are {}",
            excerpt(name),
            names[..names.len().min(20)].join(", ")
        ))
        .at(self.header.at))
    }

    fn check_shape(&self, row: &Row) -> Result<()> {
        let header = self.header.at.line;
        let advice =
            format!("Line {header} is taken as the header: remove any title above the real one");
        let (wanted, found) = (self.columns.len(), row.cells.len());
        if found < wanted || row.cells[wanted..].iter().any(|cell| !cell.text.is_empty()) {
            return Err(Error::invalid(format!(
                "this row has {}, and the header {wanted}. A value with a separator in it needs \
                 quotes. {advice}",
                counted(found as u64, "cell")
            )));
        }
        let mut cells = row.cells.iter().zip(&self.columns);
        if let Some(at) = cells.position(|(cell, column)| column.is_none() && !cell.text.is_empty())
        {
            let message = format!("column {} has a value here, but no name. {advice}", at + 1);
            return Err(Error::invalid(message));
        }
        if wanted > 1 && row.cells.iter().zip(&self.header.cells).all(|(a, b)| a.text == b.text) {
            return Err(Error::invalid("this row repeats the header: remove it"));
        }
        Ok(())
    }

    /// The name and the type of each column that has one.
    pub fn types(&self) -> impl Iterator<Item = (&str, Type)> {
        self.columns.iter().flatten().filter_map(|column| Some((&*column.name, column.kind?)))
    }

    /// Each row's document, with the place where it begins. A row's error does not end them.
    pub(super) fn documents(
        &self,
        progress: &ProgressBar,
    ) -> Result<impl Iterator<Item = Result<(Position, Result<Document>)>> + use<'_>> {
        let mut rows = Rows::new(self.replay.open(progress)?)?;
        rows.next().transpose()?;
        Ok(rows.map(|row| row.map(|row| (row.at, self.document(row)))))
    }

    /// A blank cell gives no field. An empty string would collide in a sparse unique index.
    fn document(&self, row: Row) -> Result<Document> {
        self.check_shape(&row)?;
        let mut document = Document::new();
        for (cell, column) in row.cells.into_iter().zip(&self.columns) {
            if let Some(column) = column.as_ref().filter(|_| !cell.text.is_empty()) {
                let value = column.kind.unwrap_or(Type::String).value(cell.text);
                let value = value.map_err(|error| error.with_lead(&excerpt(&column.name)))?;
                column.put(value, &mut document)?;
            }
        }
        Ok(document)
    }
}
