//! The first row of a table: each column's field, and perhaps its type as mongoimport spells it.

use super::cell::Type;
use super::rows::Row;
use crate::error::excerpt;
use crate::literal::parse_date;
use crate::{Error, Result};
use bson::{Bson, Document};
use ebbdb_index::MAX_DEPTH;
use std::collections::BTreeSet;

pub(super) struct Column {
    pub name: String,
    /// `None` until the header or a cell has told.
    pub kind: Option<Type>,
}

impl Column {
    /// A dot leads into a subdocument, except in a name such as `No.`.
    fn is_path(&self) -> bool {
        !self.name.split('.').any(str::is_empty)
    }

    /// The names of the subdocuments around it, each from the top.
    fn parents(&self) -> impl Iterator<Item = &str> {
        let dots = self.is_path().then(|| self.name.match_indices('.'));
        dots.into_iter().flatten().map(|(at, _)| &self.name[..at])
    }

    pub fn put(&self, value: Bson, mut document: &mut Document) -> Result<()> {
        let mut last = &*self.name;
        if let Some((parents, name)) = self.name.rsplit_once('.').filter(|_| self.is_path()) {
            for parent in parents.split('.') {
                if !document.contains_key(parent) {
                    document.insert(parent, Document::new());
                }
                document = document.get_document_mut(parent)?;
            }
            last = name;
        }
        document.insert(last, value);
        Ok(())
    }
}

/// `None` for a column without a name.
pub(super) fn columns(header: &Row) -> Result<Vec<Option<Column>>> {
    let titles = || header.cells.iter().map(|cell| cell.text.trim());
    // Later columns may well be named by years or days.
    let is_value = |(position, title): &(usize, &str)| {
        (*position == 0 && Type::of(title, false) != Type::String)
            || (title.contains(':') && parse_date(title).is_ok())
            || title.contains(['{', '\0'])
    };
    if let Some((_, value)) = titles().enumerate().find(is_value) {
        return Err(Error::invalid(format!(
            "{} is no name for a column. A table begins with its columns' names, and JSON with `{{` \
             or `[`",
            excerpt(value)
        )));
    }
    let columns = titles().map(|title| (!title.is_empty()).then(|| column(title)).transpose());
    let columns = columns.collect::<Result<Vec<_>>>()?;
    check_names(columns.iter().flatten())?;
    Ok(columns)
}

fn column(title: &str) -> Result<Column> {
    let typed = title.strip_suffix(')').and_then(|rest| rest.split_once('('));
    let typed = typed.and_then(|(front, layout)| Some((front.rsplit_once('.')?, layout)));
    let untyped = || Ok(Column { name: title.into(), kind: None });
    let Some(((name, kind), layout)) = typed else { return untyped() };
    let is_year_first =
        ["2006-01-02", "yyyy-mm-dd"].map(|day| layout.to_lowercase().starts_with(day));
    let kind = match kind {
        "auto" => None,
        "string" => Some(Type::String),
        "int32" => Some(Type::Int32),
        "int64" => Some(Type::Int64),
        "double" => Some(Type::Double),
        "decimal" => Some(Type::Decimal),
        "boolean" => Some(Type::Boolean),
        "date" | "date_go" | "date_ms" | "date_oracle" if is_year_first.contains(&true) => {
            Some(Type::Date)
        }
        "date" | "date_go" | "date_ms" | "date_oracle" | "binary" => {
            return Err(Error::invalid(format!(
                "the type in {} is not supported: a date's layout must begin with year-month-day, \
                 and binary data needs JSON",
                excerpt(title)
            )));
        }
        _ => return untyped(),
    };
    Ok(Column { name: name.into(), kind })
}

/// No column may overwrite another.
fn check_names<'a>(columns: impl Iterator<Item = &'a Column> + Clone) -> Result<()> {
    let mut names = BTreeSet::new();
    let refuse = |name: &str, fault: &str| {
        Err(Error::invalid(format!("the column {} {fault}: rename it", excerpt(name))))
    };
    for column in columns.clone() {
        if !names.insert(&*column.name) {
            return refuse(&column.name, "is there twice");
        }
        if column.parents().count() >= MAX_DEPTH {
            return refuse(&column.name, &format!("has more than {MAX_DEPTH} levels"));
        }
    }
    match columns.flat_map(Column::parents).find(|parent| names.contains(parent)) {
        Some(parent) => refuse(parent, "is also the subdocument of another"),
        None => Ok(()),
    }
}
