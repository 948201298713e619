//! The `writeErrors` of one or more commands: which writes failed, and why.
//!
//! They are kept by code, so that a full disk does not hide behind an earlier duplicate key.

use super::count_in;
use crate::{Error, Result};
use bson::{Bson, Document};
use ebbdb::Code;
use std::fmt;
use std::ops::RangeInclusive;

/// For each code. Further writes are only counted.
const MAX_RUNS_SHOWN: usize = 20;

/// Writes are numbered from 1.
#[derive(Default)]
pub(super) struct Failures {
    first: Option<(i64, Error)>,
    kinds: Vec<Kind>,
}

/// The writes that failed with one code.
struct Kind {
    code: Code,
    runs: Vec<RangeInclusive<i64>>,
    count: usize,
    unlisted: usize,
}

impl Failures {
    /// Adds those of a command that came after `earlier_writes`.
    pub(super) fn add(&mut self, reply: &Document, earlier_writes: i64) -> Result<()> {
        let listed = reply.get_array("writeErrors").into_iter().flatten();
        for failure in listed.filter_map(Bson::as_document) {
            let number = earlier_writes + count_in(failure, "index") + 1;
            let code = Code(failure.get_i32("code")?);
            if self.is_empty() {
                self.first = Some((number, Error::store(code, failure.get_str("errmsg")?.into())));
            }
            match self.kinds.iter_mut().find(|kind| kind.code == code) {
                Some(kind) => kind.add(number),
                None => self.kinds.push(Kind {
                    code,
                    runs: vec![number..=number],
                    count: 1,
                    unlisted: 0,
                }),
            }
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// The first write that failed, and its error.
    pub(super) fn take_first(&mut self) -> Option<(i64, Error)> {
        self.first.take()
    }
}

impl Kind {
    fn add(&mut self, number: i64) {
        self.count += 1;
        if let Some(run) = self.runs.last_mut().filter(|run| run.end() + 1 == number) {
            *run = *run.start()..=number;
        } else if self.runs.len() < MAX_RUNS_SHOWN {
            self.runs.push(number..=number);
        } else {
            self.unlisted += 1;
        }
    }
}

/// Like `4 failed in all (DuplicateKey: 2, 7; MaxTimeMSExpired: 9 to 10)`.
impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count: usize = self.kinds.iter().map(|kind| kind.count).sum();
        write!(f, "{count} failed in all")?;
        if count > 1 {
            let kinds: Vec<_> = self.kinds.iter().map(Kind::to_string).collect();
            write!(f, " ({})", kinds.join("; "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |run: &RangeInclusive<i64>| match (run.start(), run.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first} to {last}"),
        };
        let runs: Vec<_> = self.runs.iter().map(run).collect();
        write!(f, "{}: {}", self.code.name(), runs.join(", "))?;
        if self.unlisted > 0 {
            write!(f, " and {} more", self.unlisted)?;
        }
        Ok(())
    }
}
