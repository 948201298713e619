//! The text of `help`. Its lists come from the tables that the calls are looked up in.

use super::functions::FUNCTIONS;
use crate::literal::call::{Table, Usage};
use crate::literal::constructors::CONSTRUCTORS;

const WIDTH: usize = 80;

const STATEMENTS: &str = "\
Statements are those of the mongo shell, without JavaScript's variables, loops
and functions.

  use NAME               switch to a database
  show dbs               list the databases
  show collections       list the collections of this database
  transaction { ... }    run statements as one commit: all of them, or none
  it                     show the next page of a cursor
  exit                   leave, as Ctrl-D does
  db.help()              list the methods of a database
  db.c.help()            list the methods of a collection
  db.c.find().help()     list the methods of a cursor

A document that lasts ten minutes:

  db.tokens.createIndex({ issued: 1 }, { expireAfterSeconds: 600 })
  db.tokens.insertOne({ _id: 'k7', issued: new Date() })
  db.tokens.find({ _id: 'k7' })";

pub(super) fn overview() -> String {
    let (functions, constructors) = (names(FUNCTIONS), names(CONSTRUCTORS));
    format!("{STATEMENTS}\n\nFunctions:{functions}\n\nValues:{constructors}")
}

pub(super) fn methods<F>(owner: &str, table: Table<F>) -> String {
    let heading = format!("The methods of {owner} (? marks an argument that may be left out):");
    table.iter().fold(heading, |text, (usage, _)| text + "\n  " + usage)
}

/// The table's names, on indented lines.
fn names<F>(table: Table<F>) -> String {
    let mut text = String::new();
    let mut column = WIDTH;
    for name in table.iter().map(|(usage, _)| Usage(usage).name()) {
        if column + name.len() + 2 > WIDTH {
            text.push('\n');
            column = 0;
        }
        text.extend(["  ", name]);
        column += name.len() + 2;
    }
    text
}
