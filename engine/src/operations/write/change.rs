//! An update or a delete, and how it is applied to one document.
//!
//! Finding the document and changing it happen in one commit. See `long_search` for the lock.

use super::DateGuard;
use super::long_search::{BRIEF_SEARCH, Searching};
use crate::error::{Code, Error, Result};
use crate::operations::collections::existing_or_new;
use crate::operations::search::{Search, context_at};
use crate::operations::{Access, Selection, Target};
use crate::query::{Context, Projection, Update, Updated, record_update};
use crate::storage::{Batch, Found, Namespace, Reader, ValidDocument};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::OwnedValue;

pub(crate) struct Change {
    pub(super) selection: Selection,
    action: Action,
    many: bool,
}

pub(crate) enum Action {
    Update { update: Update, upsert: bool, guard: DateGuard },
    Delete,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// Documents that were found, and for a delete removed.
    pub matched: u64,
    pub modified: u64,
    pub upserted_id: Option<OwnedValue>,
    /// The version that a find-and-modify asked for.
    pub image: Option<RawDocumentBuf>,
    pub examined: u64,
}

/// Which version of the document a find-and-modify returns, and in what shape.
pub(crate) struct Image {
    pub after: bool,
    pub projection: Option<Projection>,
}

pub(crate) fn find_and_modify(target: Target, change: &Change, image: &Image) -> Result<Outcome> {
    let target = change.in_time(target);
    let Target { access, namespace } = target;
    access.write_searching(|batch, how| change.apply_to_first(batch, namespace, Some(image), how))
}

impl Change {
    /// A change to the first match, or with `many` to every match.
    pub fn new(mut selection: Selection, action: Action, many: bool) -> Result<Self> {
        let refuse = |message| Err(Error::refused(Code::FAILED_TO_PARSE, message));
        if let Action::Update { update, upsert, .. } = &action {
            if many && update.is_replacement() {
                return refuse("a replacement is for one document: use `$set` to change many");
            }
            if *upsert {
                selection.filter.check_upsert()?;
            }
        }
        if many && selection.sort.is_some() {
            return refuse("a sort picks one document, and cannot go with a change to every match");
        }
        selection.limit = (!many).then_some(1);
        Ok(Self { selection, action, many })
    }

    pub fn into_selection(self) -> Selection {
        self.selection
    }

    /// `target`, with the wait for other writers counted in the change's time limit.
    pub(super) fn in_time<'a>(&'a self, target: Target<'a>) -> Target<'a> {
        let access = Access { time_limit: Some(&self.selection.time_limit), ..target.access };
        Target { access, ..target }
    }

    pub(super) fn may_touch_many(&self) -> bool {
        self.many && self.selection.filter.id_equality().is_none()
    }

    pub(super) fn upserts(&self) -> bool {
        matches!(self.action, Action::Update { upsert: true, .. })
    }

    /// Changes the first match, or upserts. A failure changes no document.
    pub(super) fn apply_to_first(
        &self,
        batch: &mut Batch,
        namespace: &Namespace,
        image: Option<&Image>,
        searching: Searching,
    ) -> Result<Outcome> {
        let context = context_at(batch.now());
        self.end_first_if_hidden(batch, namespace, context)?;
        let snapshot = batch.snapshot();
        let (mut changed, mut examined) = (None, 0);
        if let Some(reader) = snapshot.table(namespace) {
            let mut search = Search::new(reader, &self.selection, context);
            // An open transaction cannot write to a capped collection.
            if searching == Searching::Briefly && reader.def().cap.is_none() {
                search = search.giving_up_after(BRIEF_SEARCH, Error::long_write);
            }
            changed = search.first(|found| self.apply(batch, reader, found, &context, image))?;
            examined = search.examined();
        }
        let outcome = match changed {
            Some(outcome) => outcome,
            None => self.upsert(batch, namespace, &context, image)?,
        };
        Ok(Outcome { examined, ..outcome })
    }

    /// While the clock is in doubt: if this change would have met a document that only the clock
    /// hides, that one does not come back unchanged when the clock does.
    fn end_first_if_hidden(
        &self,
        batch: &mut Batch,
        namespace: &Namespace,
        context: Context,
    ) -> Result<()> {
        let Some(witnessed) = batch.snapshot_with_hidden() else { return Ok(()) };
        let Some(reader) = witnessed.table(namespace) else { return Ok(()) };
        let search = Search::new(reader, &self.selection, context);
        search.first(|found| batch.end_if_hidden(reader, &found)).map(drop)
    }

    /// Changes `found`, which `reader` has just found in `batch`. A failure changes nothing.
    pub(super) fn apply(
        &self,
        batch: &mut Batch,
        reader: Reader,
        found: Found,
        context: &Context,
        image: Option<&Image>,
    ) -> Result<Outcome> {
        let current = &*found.document;
        if image.is_some() {
            batch.note_returned(reader.def().deadline(current));
        }
        let Action::Update { update, guard, .. } = &self.action else {
            let image = self.shape(image, current, context)?;
            batch.remove(reader, &found)?;
            return Ok(Outcome { matched: 1, image, ..Outcome::default() });
        };
        record_update(current.as_bytes().len());
        let Updated { document, counts_as_change } =
            update.apply(current, &self.selection.filter, context)?;
        let updated = ValidDocument::new(document)?;
        guard.check(reader.def(), updated.document(), Some(current), context)?;
        let after = image.is_some_and(|image| image.after);
        let image = self.shape(image, if after { updated.document() } else { current }, context)?;
        let differs = updated.document().as_bytes() != current.as_bytes();
        if differs && update.is_replacement() {
            batch.replace(reader, &found, updated)?;
        } else if differs {
            batch.update(reader, &found, updated, |new| update.describe(current, new))?;
        }
        let modified = differs || counts_as_change;
        Ok(Outcome { matched: 1, modified: modified.into(), image, ..Outcome::default() })
    }

    fn upsert(
        &self,
        batch: &mut Batch,
        namespace: &Namespace,
        context: &Context,
        image: Option<&Image>,
    ) -> Result<Outcome> {
        let Action::Update { update, upsert: true, guard } = &self.action else {
            return Ok(Outcome::default());
        };
        let new = ValidDocument::new(update.upsert(&self.selection.filter, context)?)?;
        let image = self.shape(image.filter(|image| image.after), new.document(), context)?;
        let upserted_id = Some(new.id().to_owned());
        let collection = existing_or_new(batch, namespace)?;
        guard.check(&collection, new.document(), None, context)?;
        batch.insert(collection.id, new)?;
        Ok(Outcome { upserted_id, image, ..Outcome::default() })
    }

    fn shape(
        &self,
        image: Option<&Image>,
        version: &RawDocument,
        context: &Context,
    ) -> Result<Option<RawDocumentBuf>> {
        let shape = |image: &Image| match &image.projection {
            Some(projection) => projection.apply(version, &self.selection.filter, context),
            None => Ok(version.to_owned()),
        };
        image.map(shape).transpose()
    }
}
