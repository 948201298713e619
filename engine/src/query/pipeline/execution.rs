//! A pipeline together with the reading of its input.

use super::Pipeline;
use super::collections::{Input, Reading};
use super::row::Row;
use super::run::Run;
use super::stage::Surroundings;
use crate::Result;

/// A pipeline that gives its rows over any number of calls.
pub(super) struct Execution {
    run: Run,
    /// `None` once the input has ended.
    reading: Option<Box<dyn Reading>>,
    traces_input: bool,
    /// A row that was made before it was asked for.
    first: Option<Row<'static>>,
}

impl Execution {
    /// A pipeline that sorts or groups takes all of its input now, at one moment. Any other reads no
    /// further than it is asked to.
    pub fn open(
        pipeline: &Pipeline,
        input: Option<Input>,
        is_traced: bool,
        around: &Surroundings,
    ) -> Result<Self> {
        let traces_input = is_traced && !pipeline.summarises();
        if !pipeline.gathers() {
            let reading = input.map(|input| around.collections.open(input)).transpose()?.flatten();
            return Ok(Self {
                run: Run::new(pipeline, is_traced),
                reading,
                traces_input,
                first: None,
            });
        }
        let gather = |around: &Surroundings| {
            let gives_nothing = |_: Row| unreachable!("a stage holds all rows back");
            let mut run = pipeline.take_in(input, is_traced, around, gives_nothing)?;
            let first = run.pull(around)?;
            Ok(Self { run, reading: None, traces_input, first })
        };
        Ok(around.at_one_moment(gather)?.0)
    }

    pub fn next(&mut self, around: &Surroundings) -> Result<Option<Row<'static>>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        loop {
            if let Some(row) = self.run.pull(around)? {
                return Ok(Some(row));
            }
            if !self.run.wants_input() {
                self.reading = None;
                return Ok(None);
            }
            around.collections.check_time()?;
            let reading = self.reading.as_deref_mut();
            match reading.map(|reading| around.collections.next(reading)).transpose()?.flatten() {
                Some(stored) => {
                    around.note(stored.stamp.until);
                    if let Some(row) =
                        self.run.push(Row::read(stored, self.traces_input), around)?
                    {
                        return Ok(Some(row));
                    }
                }
                None => {
                    self.reading = None;
                    self.run.end_input(around)?;
                }
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.run.held_bytes()
            + self.reading.as_ref().map_or(0, |reading| reading.held_bytes())
            + self.first.as_ref().map_or(0, |row| row.document.as_bytes().len())
    }
}

impl Pipeline {
    /// Gives `receive` the whole output. Only within [`Surroundings::at_one_moment`].
    pub(super) fn run_to_end(
        &self,
        input: Option<Input>,
        is_traced: bool,
        around: &Surroundings,
        mut receive: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut run = self.take_in(input, is_traced, around, &mut receive)?;
        while let Some(row) = run.pull(around)? {
            receive(row)?;
        }
        Ok(())
    }

    /// Pushes in all of the input, where it lies, and gives `receive` what comes out meanwhile.
    fn take_in(
        &self,
        input: Option<Input>,
        is_traced: bool,
        around: &Surroundings,
        mut receive: impl FnMut(Row) -> Result<()>,
    ) -> Result<Run> {
        let (mut run, traces_input) = (Run::new(self, is_traced), is_traced && !self.summarises());
        if let Some(input) = input {
            let is_shuffled =
                around.collections.each(input, self.ignores_order(), &mut |stored| {
                    around.note(stored.stamp.until);
                    run.feed(Row::read(stored, traces_input), around, &mut receive)
                })?;
            run.is_shuffled = is_shuffled;
        }
        run.end_input(around)?;
        Ok(run)
    }
}
