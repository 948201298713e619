//! Following a plan through one snapshot, to the documents that match.

use super::Selection;
use super::plan::{self, IndexScan, Path, Plan};
use super::search_read::SearchRead;
use super::values::id_of;
use crate::error::Result;
use crate::query::{Context, Sort, Sorter};
use crate::storage::{CollectionDef, Found, Horizon, IndexId, Reader, Resume, UnixMillis, id_key};
use ebbdb_index::{Direction, encode_key};
use std::cell::Cell;
use std::sync::Arc;

/// Reading every document in `_id` order costs several times as much as reading them where they
/// lie. Once one walk has passed this share of the collection and found few matches, it gathers the
/// other matches' `_id`s in one pass of the faster kind, and sorts those.
const GATHER_AFTER_SHARE: u64 = 128;
/// With a limit the walk may be about to end, so it is given longer.
const GATHER_AFTER_SHARE_WITH_LIMIT: u64 = 8;
const GATHER_AFTER_AT_LEAST: u64 = 1024;
const MAX_GATHERED_BYTES: usize = 16 << 20;
/// What an `_id` takes in memory besides its key.
const ID_OVERHEAD_BYTES: usize = 32;

/// `_id` keys in ascending order.
type Gathered = Arc<[Box<[u8]>]>;

/// Where a scan stopped.
pub(super) type Place = Resume;

/// The way to a selection's documents, in the order that it asks for.
pub(super) enum Route {
    Planned(Path),
    /// The `_id` keys that a sort put in order. Holding keys rather than documents lets far larger
    /// sorts fit in memory, and each document is read as it is when its turn comes.
    Sorted(Vec<Box<[u8]>>),
}

impl Route {
    /// Whether a write can give an `_id` another place on it. In the order of `_id`s, and so under
    /// a single key, each has one place for good.
    pub fn can_shift(&self, collection: &CollectionDef) -> bool {
        match self {
            Self::Planned(Path::Index(scan)) => {
                scan.index != IndexId::PRIMARY && !(scan.whole_keys && scan.ranges.len() == 1)
            }
            Self::Planned(Path::Everything) => collection.cap.is_some(),
            Self::Planned(Path::Id(_)) | Self::Sorted(_) => false,
        }
    }

    /// Its scan, if that follows an index besides `_id_`.
    pub fn secondary_scan(&self) -> Option<&IndexScan> {
        let Self::Planned(Path::Index(scan)) = self else { return None };
        (scan.index > IndexId::NATURAL).then_some(scan)
    }

    /// The memory of a sort's keys.
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Planned(_) => 0,
            Self::Sorted(ids) => bytes_of(ids),
        }
    }
}

impl Bookmark {
    pub fn held_bytes(&self) -> usize {
        match self {
            Self::After(_) | Self::Passed(_) => 0,
            Self::Among(ids, _) => bytes_of(ids),
        }
    }
}

fn bytes_of(ids: &[Box<[u8]>]) -> usize {
    ids.iter().map(|id| size_of_val(id) + id.len()).sum()
}

/// Where a walk stopped. It pins nothing, so the walk can go on in a later snapshot.
pub(super) enum Bookmark {
    After(Resume),
    Passed(usize),
    /// The `_id` keys of the remaining matches, and how many of them were passed.
    Among(Gathered, usize),
}

pub(super) struct Search<'a> {
    reader: Reader<'a>,
    selection: &'a Selection,
    context: Context,
    examined: Cell<u64>,
    defers_errors: bool,
    /// How many documents the caller means to take, if it knows better than the selection.
    wanted: Cell<Option<u64>>,
    /// `None` outside an open transaction.
    read: Option<Arc<SearchRead>>,
}

impl<'a> Search<'a> {
    pub fn new(reader: Reader<'a>, selection: &'a Selection, context: Context) -> Self {
        Self {
            reader,
            selection,
            context,
            examined: Cell::new(0),
            defers_errors: false,
            wanted: Cell::new(None),
            read: SearchRead::begin(reader, selection, context),
        }
    }

    /// Takes a document on which the filter fails as a match. Among candidates it may have
    /// expired, and then it must not fail the operation; the second look tells.
    pub fn for_candidates(self) -> Self {
        Self { defers_errors: true, ..self }
    }

    /// How many documents the plan has reached.
    pub fn examined(&self) -> u64 {
        self.examined.get()
    }

    pub fn plan(&self) -> Result<Plan> {
        plan::choose(self.reader, self.selection)
    }

    /// Plans, and sorts the first `needed` matches if no index gives their order.
    pub fn route(&self, needed: Option<u64>) -> Result<Route> {
        let plan = self.plan()?;
        match &self.selection.sort {
            Some(sort) if !plan.gives_order => self.sorted(&plan.path, sort, needed),
            _ => Ok(Route::Planned(plan.path)),
        }
    }

    fn sorted(&self, path: &Path, sort: &Sort, needed: Option<u64>) -> Result<Route> {
        let mut sorter = Sorter::new(needed.and_then(|needed| usize::try_from(needed).ok()));
        let mut key = Vec::new();
        self.in_any_order(path, |found| {
            key.clear();
            sort.key(&found.document, &mut key)?;
            // Storage order changes at each compaction, and pages of ties must not.
            let id_start = key.len();
            encode_key(id_of(&found.document), Direction::Ascending, &mut key);
            if sorter.wants(&key) {
                sorter.push(key.clone(), key[id_start..].into(), key.len() - id_start)?;
            }
            Ok(true)
        })?;
        Ok(Route::Sorted(sorter.finish()))
    }

    /// Shows `visit` each match in the fastest order, until it returns false.
    pub fn in_any_order(
        &self,
        path: &Path,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<()> {
        match path {
            Path::Everything => self.reader.for_each(|found| self.offer(found, false, &mut visit)),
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
            (Route::Sorted(ids), Some(Bookmark::Passed(passed))) => self.by_id(ids, *passed, visit),
            (Route::Sorted(ids), _) => self.by_id(ids, 0, visit),
        }
    }

    /// Shows `visit` the matches in order, within the selection's skip and limit, until it returns
    /// false.
    pub fn each(&self, mut visit: impl FnMut(Found) -> Result<bool>) -> Result<()> {
        let Selection { skip, .. } = *self.selection;
        let (needed, mut passed) = (self.selection.needed(), 0);
        let within_window = |found: Found| {
            passed += 1;
            Ok((passed <= skip || visit(found)?) && Some(passed) != needed)
        };
        self.walk(&self.route(needed)?, None, within_window).map(drop)
    }

    /// Gives `take` the first match after the selection's skip.
    pub fn first<T>(&self, take: impl FnOnce(Found) -> Result<T>) -> Result<Option<T>> {
        let mut to_skip = self.selection.skip;
        let route = self.route(Some(to_skip.saturating_add(1)))?;
        self.wanted.set(Some(to_skip.saturating_add(1)));
        let (mut take, mut taken) = (Some(take), None);
        self.walk(&route, None, |found| {
            if to_skip > 0 {
                to_skip -= 1;
                return Ok(true);
            }
            taken = take.take().map(|take| take(found)).transpose()?;
            Ok(false)
        })?;
        Ok(taken)
    }

    fn along_path(
        &self,
        path: &Path,
        after: Option<&Resume>,
        mut visit: impl FnMut(Found) -> Result<bool>,
    ) -> Result<Option<Bookmark>> {
        let whole;
        let scan = match path {
            Path::Id(key) => {
                let is_exact = self.selection.filter.conjunct_count() == 1;
                let found = self.reader.get(key)?;
                return found
                    .map_or(Ok(true), |found| self.offer(found, is_exact, &mut visit))
                    .map(|_| None);
            }
            Path::Index(scan) => scan,
            Path::Everything => {
                whole = plan::natural_scan(self.reader.def(), Direction::Ascending);
                &whole
            }
        };
        let documents = self.reader.scan(scan.index, &scan.ranges, scan.direction, after)?;
        let mut documents = documents.of_whole_keys(scan.whole_keys).expecting(self.expected());
        let gather_at = matches!(path, Path::Everything).then(|| self.gathering_point()).flatten();
        let (mut passed, mut matched) = (0, 0);
        while let Some(found) = documents.next()? {
            let mut counting = |found: Found| {
                matched += 1;
                visit(found)
            };
            let id = (gather_at == Some(passed + 1)).then(|| id_key(id_of(&found.document)));
            if !self.offer(found, scan.is_exact, &mut counting)? {
                return Ok(documents.resume()?.map(Bookmark::After));
            }
            passed += 1;
            if let Some(id) = id
                && matched < passed / 16
                && let Some(ids) = self.gather(&id)?
            {
                return self.among(&ids, 0, visit);
            }
        }
        Ok(None)
    }

    /// How many documents a walk is likely to pass.
    fn expected(&self) -> usize {
        self.wanted
            .get()
            .or(self.selection.needed())
            .and_then(|needed| needed.try_into().ok())
            .unwrap_or(usize::MAX)
    }

    /// After how many documents a walk in `_id` order should think of gathering.
    fn gathering_point(&self) -> Option<u64> {
        let limited = self.selection.limit.is_some();
        let share = if limited { GATHER_AFTER_SHARE_WITH_LIMIT } else { GATHER_AFTER_SHARE };
        let point = (self.reader.versions() / share).max(GATHER_AFTER_AT_LEAST);
        self.reader.def().cap.is_none().then_some(point)
    }

    /// The sorted `_id` keys of the matches after `last`, unless they are too many.
    fn gather(&self, last: &[u8]) -> Result<Option<Gathered>> {
        let (mut ids, mut bytes) = (Vec::new(), 0);
        self.in_any_order(&Path::Everything, |found| {
            let id = id_key(id_of(&found.document));
            if *id > *last {
                bytes += id.len() + ID_OVERHEAD_BYTES;
                ids.push(Box::from(&*id));
            }
            Ok(bytes <= MAX_GATHERED_BYTES)
        })?;
        Ok((bytes <= MAX_GATHERED_BYTES).then(|| {
            ids.sort_unstable();
            ids.into()
        }))
    }

    /// Lists the matches in `scan` that may have been written after `horizon` and that `is_owed`
    /// picks, as a place to walk on from. If they are too many, it also says where it stopped.
    pub fn written_since(
        &self,
        scan: &IndexScan,
        after: Option<&Resume>,
        horizon: &Horizon,
        is_owed: impl Fn(&Found) -> Result<bool>,
    ) -> Result<(Bookmark, Option<Resume>)> {
        let documents = self.reader.scan(scan.index, &scan.ranges, scan.direction, after)?;
        let mut documents = documents.of_whole_keys(scan.whole_keys).since(horizon);
        let (mut ids, mut bytes) = (Vec::new(), 0);
        let mut list = |found: Found| {
            if is_owed(&found)? {
                let id = id_key(id_of(&found.document));
                bytes += id.len() + ID_OVERHEAD_BYTES;
                ids.push(Box::from(&*id));
            }
            Ok(bytes <= MAX_GATHERED_BYTES)
        };
        while let Some(found) = documents.next()? {
            if horizon.may_be_new(&found) && !self.offer(found, scan.is_exact, &mut list)? {
                return Ok((Bookmark::Among(ids.into(), 0), documents.resume()?));
            }
        }
        Ok((Bookmark::Among(ids.into(), 0), None))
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
            if let Some(found) = self.reader.get(id.as_ref())?
                && !self.offer(found, false, &mut visit)?
            {
                let passed = position + 1;
                return Ok((passed < ids.len()).then_some(Bookmark::Passed(passed)));
            }
        }
        Ok(None)
    }

    /// Passes `found` on if it matches, which may be known already. False means stop.
    #[inline]
    fn offer(
        &self,
        found: Found,
        is_match: bool,
        visit: &mut impl FnMut(Found) -> Result<bool>,
    ) -> Result<bool> {
        let examined = self.examined.replace(self.examined.get() + 1);
        self.selection.time_limit.check_at_row(examined)?;
        if !is_match {
            match self.selection.filter.matches(&found.document, &self.context) {
                Ok(false) => return Ok(true),
                Err(failure) if !self.defers_errors => return Err(failure),
                _ => {}
            }
        }
        self.reader.note_deadline(&found);
        visit(found)
    }
}

/// What `$$NOW` means in an operation that begins at `now`.
pub(super) fn context_at(now: UnixMillis) -> Context {
    Context { now: now.into() }
}
