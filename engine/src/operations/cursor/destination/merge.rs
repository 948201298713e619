//! `$merge`: an update or an insert for each result. What was written before a failure stays.

use super::in_portions;
use crate::error::{Code, Error, Result};
use crate::operations::cursor::Results;
use crate::operations::search::context_at;
use crate::operations::write::{self, Action, Change, DateGuard};
use crate::operations::{Access, Selection, Target, Within};
use crate::query::{Context, Merge, WhenNotMatched, WorkMark};
use crate::storage::{IndexDef, ValidDocument};
use bson::RawDocumentBuf;
use ebbdb_index::Collation;
use std::cell::RefCell;

/// What is to be done for one result. It is worked out before the writer lock is taken.
struct Step {
    /// `None` if there can be no match, or must be none.
    change: Option<Change>,
    new: RawDocumentBuf,
}

pub(super) fn run(
    target: Target,
    merge: &Merge,
    guard: DateGuard,
    start: impl FnOnce() -> Result<Results>,
) -> Result<()> {
    let (key, context) = key_index(target, merge)?;
    let results = start()?;
    let time_limit = results.time_limit.clone();
    in_portions(target.access, results, |portion| {
        let mut steps =
            portion.into_iter().map(|new| Step::new(new, merge, &key, guard, &context)).peekable();
        while steps.peek().is_some() {
            // A compiled update can be far larger than its text, so only a turn's worth is held at once.
            let (turn, mut planned) = (WorkMark::now(), Vec::new());
            while !turn.turn_is_over()
                && let Some(step) = steps.next()
            {
                planned.push(step);
            }
            let mut planned = planned.into_iter().peekable();
            while planned.peek().is_some() {
                time_limit.check()?;
                commit_some(target, &mut planned, merge.when_not_matched, guard)?;
            }
        }
        Ok(())
    })
}

/// Takes steps until the commit is large enough. Those before one that fails are committed.
fn commit_some(
    target: Target,
    steps: &mut impl Iterator<Item = Result<Step>>,
    when_not_matched: WhenNotMatched,
    guard: DateGuard,
) -> Result<()> {
    target.access.write(|batch| {
        let (batch, turn) = (RefCell::new(batch), WorkMark::now());
        let access = Access { transaction: Some(Within::Locked(&batch)), ..target.access };
        for step in steps {
            let taken = step
                .and_then(|step| step.take(Target { access, ..target }, when_not_matched, guard));
            if taken.is_err()
                || turn.turn_is_over()
                || batch.borrow().fullness_in(&access.engine.config.tuning) >= 1.0
            {
                return Ok(taken);
            }
        }
        Ok(Ok(()))
    })?
}

/// The unique index on the fields of `on`.
#[derive(Default)]
struct KeyIndex {
    is_sparse: bool,
    collation: Collation,
}

/// With the time.
fn key_index(target: Target, merge: &Merge) -> Result<(KeyIndex, Context)> {
    let is_on_key = |index: &IndexDef| {
        let fields = index.pattern.fields();
        index.unique
            && index.is_ready()
            && index.pattern.collation() == merge.collation()
            && index.partial().is_none()
            && fields.len() == merge.on().len()
            && fields.iter().all(|(path, _)| merge.on().any(|on| on == path))
    };
    target.access.read(|snapshot| {
        let key = match snapshot.table(target.namespace) {
            Some(table) => {
                let indexes = table.def().named_indexes().filter(|index| is_on_key(index));
                let is_sparse = indexes.map(|index| index.sparse).min();
                is_sparse.map(|is_sparse| KeyIndex { is_sparse, collation: merge.collation().clone() })
            }
            None => merge.on().eq(["_id"]).then(KeyIndex::default),
        };
        let key = key.ok_or_else(|| {
            let message = "$merge's `on` must be all fields of a unique index, such as `_id_`, that is \
                           not partial and has the pipeline's collation: create that index on the \
                           target first";
            Error::refused(Code(51183), message)
        })?;
        Ok((key, context_at(snapshot.now())))
    })
}

impl Step {
    fn new(
        new: RawDocumentBuf,
        merge: &Merge,
        key: &KeyIndex,
        guard: DateGuard,
        context: &Context,
    ) -> Result<Self> {
        let Some(filter) = merge.filter(&new, key.is_sparse, &key.collation)? else {
            return Ok(Self { change: None, new });
        };
        let change = merge.update(&new, context)?.map(|update| {
            Change::new(
                Selection::new(filter),
                Action::Update { update, upsert: false, guard },
                false,
            )
        });
        Ok(Self { change: change.transpose()?, new })
    }

    fn take(
        self,
        target: Target,
        when_not_matched: WhenNotMatched,
        guard: DateGuard,
    ) -> Result<()> {
        let outcome = self.change.map(|change| write::modify(target, &change)).transpose()?;
        match when_not_matched {
            _ if outcome.is_some_and(|outcome| outcome.matched > 0) => Ok(()),
            WhenNotMatched::Insert => {
                write::insert(target, vec![ValidDocument::new(self.new)?], guard)
            }
            WhenNotMatched::Discard => Ok(()),
            WhenNotMatched::Fail => Err(Error::refused(
                Code::MERGE_STAGE_NO_MATCHING_DOCUMENT,
                "$merge found no document for a result, and whenNotMatched is fail. The results \
                 before it have been merged",
            )),
        }
    }
}
