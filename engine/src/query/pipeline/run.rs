//! Moves rows through a pipeline's workers. It is the same whether the caller pushes in all rows from
//! one borrowed snapshot, or takes out one at a time.

use super::row::Row;
use super::stage::{Place, Role, Surroundings, Worker};
use super::{Pipeline, stages};
use crate::Result;

struct Post {
    worker: Box<dyn Worker>,
    role: Role,
    /// Whether its output has an order of its own, in whatever order its input comes.
    settles_order: bool,
}

pub(super) struct Run {
    /// The last stage comes first, so that those which have finished can be popped.
    posts: Vec<Post>,
    /// The posts that may have further rows. The one furthest downstream is on top, and goes first.
    busy: Vec<usize>,
    /// Whether the first stage that is left has had all of its input.
    has_ended: bool,
    /// Whether the rows that are pushed in come in an order that would differ on another day.
    pub is_shuffled: bool,
}

impl Run {
    /// With `is_traced`, the rows that come out have traces.
    pub fn new(pipeline: &Pipeline, mut is_traced: bool) -> Self {
        let (mut posts, mut order_matters) = (Vec::with_capacity(pipeline.stages.len()), true);
        for (number, stage) in pipeline.stages.iter().enumerate().rev() {
            let (role, wanted) =
                (stage.role(), stages::rows_wanted(&pipeline.stages[number + 1..]));
            let place = Place { stage: number, wanted, is_traced, order_matters };
            let settles_order = role == Role::Summarises && order_matters;
            posts.push(Post { worker: stage.clone().start(place), role, settles_order });
            is_traced &= role != Role::Summarises;
            order_matters = !stage.ignores_order() || (order_matters && role != Role::Summarises);
        }
        Self { posts, busy: Vec::new(), has_ended: false, is_shuffled: false }
    }

    /// Whether a row that was pushed in could make a difference.
    #[inline]
    pub fn wants_input(&self) -> bool {
        !self.has_ended
    }

    /// Takes in a row, and gives the first that comes out for it at once. [`Run::pull`] has any
    /// others, and must have given them all before the next row is pushed.
    #[inline]
    pub fn push<'a>(&mut self, row: Row<'a>, around: &Surroundings) -> Result<Option<Row<'a>>> {
        debug_assert!(self.busy.is_empty() && !self.has_ended, "the run takes no row now");
        self.pass(self.posts.len(), row, around)
    }

    /// Pushes a row, and gives `receive` all that comes out for it. False if no more is wanted.
    #[inline]
    pub fn feed(
        &mut self,
        row: Row,
        around: &Surroundings,
        mut receive: impl FnMut(Row) -> Result<()>,
    ) -> Result<bool> {
        self.push(row, around)?.map_or(Ok(()), &mut receive)?;
        while !self.busy.is_empty()
            && let Some(row) = self.advance(false, around)?
        {
            receive(row)?;
        }
        Ok(!self.has_ended)
    }

    pub fn end_input(&mut self, around: &Surroundings) -> Result<()> {
        if self.has_ended { Ok(()) } else { self.end_first(around) }
    }

    /// `None` if it needs a row pushed, or has finished.
    pub fn pull(&mut self, around: &Surroundings) -> Result<Option<Row<'static>>> {
        self.advance(true, around)
    }

    /// Unless it `may_finish`, it stops as soon as no more input is wanted.
    fn advance(&mut self, may_finish: bool, around: &Surroundings) -> Result<Option<Row<'static>>> {
        while let Some(&at) = self.busy.last().filter(|_| may_finish || !self.has_ended) {
            around.collections.check_time()?;
            match self.posts[at].worker.next(around)? {
                Some(row) => {
                    if let Some(row) = self.pass(at, row, around)? {
                        return Ok(Some(row));
                    }
                }
                None if self.has_ended && at + 1 == self.posts.len() => {
                    self.busy.pop();
                    self.keep(at, around)?;
                }
                None => drop(self.busy.pop()),
            }
        }
        Ok(None)
    }

    pub fn held_bytes(&self) -> usize {
        self.posts.iter().map(|post| post.worker.held_bytes()).sum()
    }

    /// Takes a row through the last `count` stages, as far as it goes.
    #[inline]
    fn pass<'a>(
        &mut self,
        count: usize,
        mut row: Row<'a>,
        around: &Surroundings,
    ) -> Result<Option<Row<'a>>> {
        for at in (0..count).rev() {
            let Post { worker, role, .. } = &mut self.posts[at];
            if at + 1 < count {
                around.collections.check_time()?;
            }
            let passed = worker.take(row, around)?;
            match role {
                Role::Multiplies => self.busy.push(at),
                Role::Counts | Role::Summarises if worker.is_satisfied() => {
                    self.busy.clear();
                    self.keep(at + 1, around)?;
                }
                _ => {}
            }
            let Some(passed) = passed else { return Ok(None) };
            row = passed;
        }
        Ok(Some(row))
    }

    /// Gives up all but the last `count` stages, which so have had all of their input.
    fn keep(&mut self, count: usize, around: &Surroundings) -> Result<()> {
        self.posts.truncate(count);
        self.end_first(around)
    }

    fn end_first(&mut self, around: &Surroundings) -> Result<()> {
        self.has_ended = true;
        let Some(Post { worker, settles_order, .. }) = self.posts.last_mut() else { return Ok(()) };
        worker.end(self.is_shuffled, around)?;
        self.is_shuffled &= !*settles_order;
        self.busy.push(self.posts.len() - 1);
        Ok(())
    }
}
