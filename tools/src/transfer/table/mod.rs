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
use cell::Fractions;
use header::Column;
use indicatif::ProgressBar;
use rows::{Cell, Row, Rows};

pub(crate) struct Table {
    replay: Replay,
    /// `None` for one without a name, which must stay blank.
    columns: Vec<Option<Column>>,
    header: Row,
    /// What the cells of each column have shown.
    evidence: Vec<Evidence>,
    /// How many values have lost the spaces around them, and the row of the first.
    pub trimmed: Option<(u64, Position)>,
}

/// The columns whose types the command line gives.
#[derive(Clone, Copy)]
pub(crate) struct Wishes<'a> {
    pub strings: &'a [String],
    pub numbers: &'a [String],
    /// They keep their text until they are converted.
    pub dates: &'a [DateField],
}

#[derive(Clone, Default)]
struct Evidence {
    /// The type that keeps every value.
    common: Option<Type>,
    has_quotes: bool,
    fractions: Fractions,
    /// The row of the first cell that leaves the column no type of number.
    first_misfit: Option<Position>,
    /// Whether the header or the command line has chosen the type.
    is_overruled: bool,
}

impl Evidence {
    fn add(&mut self, cell: &Cell, at: Position, may_have_decimal_commas: bool) {
        let own = Type::of(&cell.text, may_have_decimal_commas);
        let common = self.common.map_or(own, |common| common.with(own));
        self.common = Some(common);
        self.has_quotes |= cell.is_quoted;
        if own.is_number() {
            self.fractions.add(&cell.text);
        }
        if !common.is_number() {
            self.first_misfit.get_or_insert(at);
        }
    }

    /// Whether the cells' spelling says more than their values.
    fn is_text(&self) -> bool {
        self.has_quotes || self.fractions.may_be_versions()
    }
}

impl Table {
    /// Reads all of it, so that a file which is no sound table stores nothing.
    pub fn survey(
        input: Input,
        wishes: Wishes,
        progress: &ProgressBar,
        stop: &Stop,
    ) -> Result<Self> {
        let replay = input.into_replay()?;
        let mut rows = Rows::new(replay.open(progress)?)?;
        let Some(header) = rows.next().transpose()? else {
            return Err(Error::invalid("it is empty, and a table begins with its columns' names"));
        };
        let columns = header::columns(&header).map_err(|error| error.at(header.at))?;
        let evidence = vec![Evidence::default(); columns.len()];
        let mut table = Self { replay, columns, header, evidence, trimmed: None };
        if !rows.is_known_as_table() && table.columns.len() == 1 {
            return Err(Error::invalid(
                "this is neither JSON, which begins with `{` or `[`, nor a table with several \
                 columns. The name of a table with one must end in .csv",
            ));
        }

        let mut quotes_everything = table.header.quotes_everything();
        while let Some(row) = rows.next().transpose()? {
            stop.check()?;
            quotes_everything &= row.quotes_everything();
            table.check_shape(&row).map_err(|error| error.at(row.at))?;
            for (cell, seen) in row.cells.iter().zip(&mut table.evidence) {
                if !cell.text.is_empty() {
                    seen.add(cell, row.at, rows.may_have_decimal_commas());
                }
                if cell.was_trimmed {
                    table.trimmed.get_or_insert((0, row.at)).0 += 1;
                }
            }
        }
        rows.check_separator()?;
        for (column, seen) in table.columns.iter_mut().zip(&mut table.evidence) {
            // Quotes that stand around every value tell nothing about any.
            seen.has_quotes &= !quotes_everything;
            match column {
                Some(Column { kind: kind @ None, .. }) => {
                    *kind = if seen.is_text() { Some(Type::String) } else { seen.common };
                }
                _ => seen.is_overruled = true,
            }
        }
        wishes.numbers.iter().try_for_each(|name| table.make_numbers(name))?;
        wishes.strings.iter().try_for_each(|name| table.keep_text(name, "--string"))?;
        wishes.dates.iter().try_for_each(|field| table.keep_text(&field.path, "--date"))?;
        Ok(table)
    }

    fn keep_text(&mut self, name: &str, option: &str) -> Result<()> {
        self.overrule(self.position_of(name, option)?, Some(Type::String));
        Ok(())
    }

    fn make_numbers(&mut self, name: &str) -> Result<()> {
        let position = self.position_of(name, "--number")?;
        let Evidence { common, first_misfit, .. } = self.evidence[position];
        if let Some(at) = first_misfit {
            return Err(Error::invalid(format!(
                "--number names {}, whose value here is no plain number, or would make a number of \
                 the column lose digits. Leave the option out, or end the column's name in \
                 `.decimal()` in the header",
                excerpt(name)
            ))
            .at(at));
        }
        self.overrule(position, common);
        Ok(())
    }

    fn overrule(&mut self, position: usize, kind: Option<Type>) {
        self.columns[position].iter_mut().for_each(|column| column.kind = kind);
        self.evidence[position].is_overruled = true;
    }

    fn position_of(&self, name: &str, option: &str) -> Result<usize> {
        let is_it = |column: &Option<Column>| column.as_ref().is_some_and(|it| it.name == name);
        if let Some(position) = self.columns.iter().position(is_it) {
            return Ok(position);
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

    /// The columns that hold only numerals, and are strings because of how those are written.
    pub fn numbers_kept_as_text(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().zip(&self.evidence).filter_map(|(column, seen)| {
            let is_kept = seen.is_text() && !seen.is_overruled && seen.common?.is_number();
            is_kept.then_some(&*column.as_ref()?.name)
        })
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
