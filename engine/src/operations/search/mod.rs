//! Following a plan through one snapshot, to the documents that match.

mod natural;
mod route;
mod scans;
mod skipper;
mod sorted;

pub(super) use route::{Bookmark, Place, Route};

use super::Selection;
use super::plan::{self, Path, Plan};
use super::search_read::SearchRead;
use crate::error::{Error, Result};
use crate::query::{Context, WorkMark};
use crate::storage::{Found, Reader, Scan, UnixMillis};
use route::Gathered;
use std::cell::Cell;
use std::sync::Arc;

pub(super) struct Search<'a> {
    reader: Reader<'a>,
    selection: &'a Selection,
    context: Context,
    /// How often it has reached a document, and how often that was not for the first time.
    steps: Cell<u64>,
    repeats: Cell<u64>,
    rejected: Cell<u64>,
    defers_errors: bool,
    /// Set while [`Search::first`] walks. That takes one match, whatever the selection's limit, and
    /// needs no bookmark.
    takes_one: Cell<bool>,
    /// `None` outside an open transaction.
    read: Option<Arc<SearchRead>>,
    /// Whether an open transaction depends on how long the matches that are found now live.
    notes_deadlines: Cell<bool>,
    patience: Option<Patience>,
}

/// How much a search may do before it fails.
struct Patience {
    steps: u64,
    began: WorkMark,
    failure: fn() -> Error,
}

impl<'a> Search<'a> {
    pub fn new(reader: Reader<'a>, selection: &'a Selection, context: Context) -> Self {
        Self {
            reader,
            selection,
            context,
            steps: Cell::new(0),
            repeats: Cell::new(0),
            rejected: Cell::new(0),
            defers_errors: false,
            takes_one: Cell::new(false),
            read: SearchRead::begin(reader, selection, context),
            notes_deadlines: Cell::new(reader.notes_reads()),
            patience: None,
        }
    }

    /// Gives `failure` after so many steps, or once expressions have worked for a whole turn.
    pub fn giving_up_after(self, steps: u64, failure: fn() -> Error) -> Self {
        Self { patience: Some(Patience { steps, began: WorkMark::now(), failure }), ..self }
    }

    /// Takes a document on which the filter fails as a match. Among candidates it may have
    /// expired, and then it must not fail the operation; the second look tells.
    pub fn for_candidates(self) -> Self {
        Self { defers_errors: true, ..self }
    }

    /// How many different documents the plan has reached.
    pub fn examined(&self) -> u64 {
        self.steps.get() - self.repeats.get()
    }

    /// How often a document that it reached did not match.
    pub fn rejected(&self) -> u64 {
        self.rejected.get()
    }

    pub fn has_limit(&self) -> bool {
        self.selection.limit.is_some()
    }

    pub fn plan(&self) -> Result<Plan> {
        plan::choose(self.reader, self.selection)
    }

    /// Plans, and sorts the first `needed` matches if no index gives their order.
    pub fn route(&self, needed: Option<u64>) -> Result<Route> {
        let plan = self.plan()?;
        match &self.selection.sort {
            Some(sort) if !plan.gives_order => {
                self.sorted(sort, (needed, &[]), |add| self.in_any_order(&plan.path, add))
            }
            _ => Ok(Route::Planned(plan.path)),
        }
    }

    /// Shows `visit` each match in the fastest order, until it returns false.
    pub fn in_any_order(
        &self,
        path: &Path,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        match path {
            Path::Everything => {
                let is_match = self.selection.filter.is_empty();
                self.reader.for_each(|found| self.offer(found, is_match, &mut visit))
            }
            _ => self.along_path(path, None, visit).map(drop),
        }
    }

    /// Shows `visit` each match in order, until it returns false. `None` means the route has ended.
    pub fn walk(
        &self,
        route: &Route,
        from: Option<&Bookmark>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        self.read.iter().for_each(|read| read.walk_on());
        let visit = |found: Found| match &self.read {
            Some(read) => read.visit(self.reader, found, &mut visit),
            None => visit(found),
        };
        match (route, from) {
            (_, Some(Bookmark::Among(ids, passed))) => self.among(ids, *passed, visit),
            (Route::Planned(path), Some(Bookmark::After(key))) => {
                self.along_path(path, Some(key), visit)
            }
            (Route::Planned(path), _) => self.along_path(path, None, visit),
            (Route::Sorted(ids), Some(Bookmark::Passed(passed))) => {
                self.along_sorted(ids, *passed, visit)
            }
            (Route::Sorted(ids), _) => self.along_sorted(ids, 0, visit),
        }
    }

    /// Shows `visit` the matches in order, within the selection's skip and limit, until it returns
    /// false.
    pub fn each(&self, visit: impl FnMut(Found) -> Result<bool>) -> Result<()> {
        self.within_window(&self.route(self.selection.needed())?, None, visit)
    }

    /// As [`Search::each`], if the `_id` keys of all matches are known to be among `ids`.
    pub fn each_among(
        &self,
        ids: Vec<Box<[u8]>>,
        visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        let Some(sort) = &self.selection.sort else {
            let listed = Bookmark::Among(ids.into(), 0);
            return self.within_window(&Route::Planned(Path::Everything), Some(&listed), visit);
        };
        let route = self.sorted(sort, (self.selection.needed(), &[]), |add| {
            self.by_id(&ids, 0, add).map(drop)
        })?;
        self.within_window(&route, None, visit)
    }

    fn within_window(
        &self,
        route: &Route,
        from: Option<&Bookmark>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        let Selection { skip, .. } = *self.selection;
        let (needed, mut passed) = (self.selection.needed(), 0);
        let within_window = |found: Found| {
            passed += 1;
            Ok((passed <= skip || visit(found)?) && Some(passed) != needed)
        };
        self.walk(route, from, within_window).map(drop)
    }

    /// Gives `take` the first match after the selection's skip.
    pub fn first<T>(&self, take: impl FnOnce(Found) -> Result<T>) -> Result<Option<T>> {
        let mut to_skip = self.selection.skip;
        let route = self.route(Some(to_skip.saturating_add(1)))?;
        self.takes_one.set(true);
        let (mut take, mut taken) = (Some(take), None);
        let walked = self.walk(&route, None, |found| {
            if to_skip > 0 {
                to_skip -= 1;
                return Ok(true);
            }
            taken = take.take().map(|take| take(found)).transpose()?;
            Ok(false)
        });
        self.takes_one.set(false);
        walked.map(|_| taken)
    }

    fn along_path(
        &self,
        path: &Path,
        after: Option<&Place>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        match path {
            Path::Id(key) => {
                let is_exact = self.selection.filter.conjunct_count() == 1;
                let found = self.reader.get(key)?;
                found.map(|found| self.offer(found, is_exact, &mut visit)).transpose().map(|_| None)
            }
            Path::Everything => self.in_natural_order(after, visit),
            _ => Ok(self.along_scans(path.scans(), after, None, visit)?.map(Bookmark::After)),
        }
    }

    /// Tells `documents` how many of them the walk is likely to pass, and whether it may go on later.
    fn announce_walk(&self, documents: &mut Scan) {
        let needed = if self.takes_one.get() {
            documents.forgo_resume();
            Some(self.selection.skip.saturating_add(1))
        } else {
            self.selection.needed()
        };
        documents.set_expected(needed.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX));
    }

    fn among(
        &self,
        ids: &Gathered,
        passed: usize,
        visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        Ok(match self.by_id(ids, passed, visit)? {
            Some(Bookmark::Passed(passed)) => Some(Bookmark::Among(Arc::clone(ids), passed)),
            ended => ended,
        })
    }

    fn by_id(
        &self,
        ids: &[impl AsRef<[u8]>],
        passed: usize,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        for (position, id) in ids.iter().enumerate().skip(passed) {
            if !self.offer_again(id.as_ref(), &mut visit)? {
                let passed = position + 1;
                return Ok((passed < ids.len()).then_some(Bookmark::Passed(passed)));
            }
        }
        Ok(None)
    }

    /// As [`Search::offer`], for the `_id` key of a document that was reached before.
    fn offer_again(
        &self,
        id: &[u8],
        visit: &mut impl FnMut(Found) -> Result<bool>,
    ) -> Result<bool> {
        let Some(found) = self.reader.get(id)? else { return Ok(true) };
        self.count_as_repeated(1);
        self.offer(found, false, visit)
    }

    /// Counts a document that was reached, and minds the limits.
    #[inline]
    fn step(&self) -> Result<()> {
        let made = self.steps.replace(self.steps.get() + 1);
        if let Some(Patience { steps, began, failure }) = &self.patience
            && (made >= *steps || began.turn_is_over())
        {
            return Err(failure());
        }
        self.selection.time_limit.check_at_row(made)
    }

    /// Takes so many steps out of [`Search::examined`], because other steps reach the same documents.
    fn count_as_repeated(&self, steps: u64) {
        self.repeats.set(self.repeats.get() + steps);
    }

    /// Passes `found` on if it matches, which may be known already. False means stop.
    #[inline(always)]
    fn offer(
        &self,
        found: Found,
        is_match: bool,
        visit: &mut impl FnMut(Found) -> Result<bool>,
    ) -> Result<bool> {
        self.step()?;
        if !is_match {
            match self.selection.filter.matches(&found.document, &self.context) {
                Ok(false) => {
                    self.rejected.set(self.rejected.get() + 1);
                    return Ok(true);
                }
                Err(failure) if !self.defers_errors => return Err(failure),
                _ => {}
            }
        }
        if self.notes_deadlines.get() {
            self.reader.note_deadline(&found);
        }
        visit(found)
    }
}

/// What `$$NOW` means in an operation that begins at `now`.
pub(super) fn context_at(now: UnixMillis) -> Context {
    Context { now: now.into() }
}
