//! Brings a row up to date that was made in an earlier call.
//!
//! The row keeps its place in the order. From the first step of its trace that no longer holds, it is
//! taken through the stages again by itself. A row that sums others up has no trace of them, and
//! describes the moment at which it was made.

use super::collections::Input;
use super::row::{Row, Step, Version};
use super::stage::{Redo, Surroundings};
use super::stages::{Union, Unwind};
use super::{Pipeline, downcast};
use crate::Result;
use std::borrow::Cow;

/// What has become of a row.
pub(super) enum Since {
    /// It is as it was, and this trace says so for longer.
    Same(Vec<Step>),
    Changed(Row<'static>),
    Gone,
}

impl Pipeline {
    /// The row as it would be made now.
    pub(super) fn refreshed<'a>(
        &self,
        row: Row<'a>,
        input: Option<Input>,
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        if row.steps().is_empty() {
            return Ok(Some(row));
        }
        let moment = around.collections.moment()?;
        if row.steps().iter().all(|step| step.holds(moment)) {
            return Ok(Some(row));
        }
        Ok(match self.since(row.steps(), input, around)? {
            Since::Same(trace) => Some(Row { trace: Some(trace), ..row }),
            Since::Changed(row) => Some(row),
            Since::Gone => None,
        })
    }

    pub(super) fn since(
        &self,
        trace: &[Step],
        input: Option<Input>,
        around: &Surroundings,
    ) -> Result<Since> {
        let (moment, mut renewed) = (around.collections.moment()?, Vec::with_capacity(trace.len()));
        for step in trace {
            let (first_stage, row) = match step {
                Step::Read(old) if !step.holds(moment) => {
                    let current =
                        input.map(|input| around.collections.get(input, old.id.as_value()));
                    let Some(current) = current.transpose()?.flatten() else {
                        return Ok(Since::Gone);
                    };
                    let version = Version::of(&current);
                    if version.checksum == old.checksum {
                        renewed.push(Step::Read(version));
                        continue;
                    }
                    // Nothing tells which of a changed document's rows this one has become, so it stands
                    // until the deadline of the version that it came from.
                    if self.stages.iter().any(|stage| downcast::<Unwind>(stage).is_some()) {
                        if moment.now >= old.stamp.until {
                            return Ok(Since::Gone);
                        }
                        renewed.push(step.clone());
                        continue;
                    }
                    (0, Row::read(current, true))
                }
                Step::Joined { stage, input, .. } if !step.holds(moment) => {
                    (*stage, Row { document: Cow::Borrowed(&***input), trace: Some(renewed) })
                }
                &Step::Appended { stage, ref trace } if !step.holds(moment) => {
                    let Some(union) = downcast::<Union>(&self.stages[stage]) else {
                        unreachable!("only a union appends a row with a trace")
                    };
                    match union.since(trace, around)? {
                        Since::Same(trace) => {
                            renewed.push(Step::Appended { stage, trace });
                            continue;
                        }
                        Since::Changed(row) => (stage + 1, Union::adopt(row, stage)),
                        Since::Gone => return Ok(Since::Gone),
                    }
                }
                _ => {
                    renewed.push(step.clone());
                    continue;
                }
            };
            let redone = self.redo(first_stage, row, trace, around)?;
            return Ok(redone.map_or(Since::Gone, |row| Since::Changed(row.into_owned())));
        }
        Ok(Since::Same(renewed))
    }

    /// Takes one row through the stages from `first_stage` on, the way that `trace` tells.
    pub(super) fn redo<'a>(
        &self,
        first_stage: usize,
        mut row: Row<'a>,
        trace: &[Step],
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        for (number, stage) in self.stages.iter().enumerate().skip(first_stage) {
            around.collections.check_time()?;
            match stage.apply(row, Redo { stage: number, trace }, around)? {
                Some(passed) => row = passed,
                None => return Ok(None),
            }
        }
        Ok(Some(row))
    }
}
