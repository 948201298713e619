//! A store on a manual clock, and shorthands for reading values.

use bson::{Bson, DateTime};
use ebbdb::{Durability, ManualClock, Options, Store};
use ebbdb_tools::Result;
use ebbdb_tools::literal::{Numbers, Values};
use ebbdb_tools::shell::{Format, Shell};
use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use tempfile::TempDir;

/// 2031-04-26T20:00:00Z.
pub const START: DateTime = DateTime::from_millis(1_935_000_000_000);

pub fn read(text: &str, numbers: Numbers) -> Result<Bson> {
    let mut values = Values::new(text.as_bytes(), numbers, START).collect::<Result<Vec<_>>>()?;
    assert_eq!(values.len(), 1, "{text}");
    Ok(values.remove(0))
}

#[track_caller]
pub fn value(text: &str) -> Bson {
    read(text, Numbers::Shell).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Unlike `==`, this tells apart field orders and the two zeros.
#[track_caller]
pub fn assert_same(actual: &Bson, expected: &Bson, context: &str) {
    let bytes = |value| bson::doc! { "v": value }.to_vec().unwrap();
    assert!(bytes(actual) == bytes(expected), "{context}: {actual:?} is not {expected:?}");
}

#[track_caller]
pub fn assert_holds(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// What a shell has printed. Clones share it.
#[derive(Clone, Default)]
pub struct Printed(Rc<RefCell<Vec<u8>>>);

impl Printed {
    pub fn take(&self) -> String {
        String::from_utf8(self.0.take()).unwrap()
    }
}

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct TestStore {
    pub clock: ManualClock,
    pub printed: Printed,
    store: Store,
    _dir: TempDir,
}

impl TestStore {
    pub fn new() -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), ManualClock::new(START));
        let options = Options::default().clock(clock.clone()).durability(Durability::Buffered);
        let store = Store::open_with(dir.path(), options).unwrap();
        Self { clock, printed: Printed::default(), store, _dir: dir }
    }

    pub fn shell(&self) -> Shell<'_> {
        Shell::new(&self.store, self.printed.clone()).sleep_with(|time| self.clock.advance(time))
    }

    /// What the script prints with `--json`.
    pub fn json(&self, script: impl AsRef<[u8]>) -> Result<String> {
        self.shell().format(Format::Json).run(script.as_ref()).map(|_| self.printed.take())
    }
}
