//! Inserts, updates and deletes. Each is parsed and validated before it takes the writer lock.

use super::message::{Message, Name, Reader, message, travels_as};
use super::settings::{Settings, Wanted};
use super::{Call, Effect, Site};
use crate::open_store::Operation;
use crate::operations::Target;
use crate::operations::write::{self, Action, Change, DateGuard, Image, Outcome};
use crate::query::Update;
use crate::storage::ValidDocument;
use crate::{Code, Error, Result, ReturnDocument};
use bson::RawDocumentBuf;
use ebbdb_index::{OwnedValue, Value};

travels_as! {
    DateGuard => (Option<Name>, bool):
        |guard| (guard.type_name.map(Name), guard.bypasses_validator),
        |sent| Ok(DateGuard { type_name: sent.0.map(|name| name.0), bypasses_validator: sent.1, ..DateGuard::default() });
}

message!(Outcome { matched, modified, upserted_id, image, examined });

#[derive(Clone)]
pub(crate) struct Insert {
    pub documents: Vec<ValidDocument>,
    pub guard: DateGuard,
}

message!(Insert { documents, guard });

impl Call<'_> for Insert {
    const NAME: &'static str = "insert";
    const EFFECT: Effect = Effect::Writes;
    const OPERATION: Option<Operation> = Some(Operation::Insert);
    type Reply = ();

    fn run(self, site: Site<'_>) -> Result<()> {
        write::insert(site.target()?, self.documents, self.guard)
    }
}

#[derive(Clone)]
pub(crate) struct Modify {
    pub filter: Wanted,
    pub edit: Edit,
    pub reach: Reach,
    pub guard: DateGuard,
    pub settings: Settings,
}

#[derive(Clone)]
pub(crate) enum Edit {
    /// With operators or a pipeline.
    Update(OwnedValue),
    Replace(RawDocumentBuf),
    Delete,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    One,
    Many,
    /// One document, which the reply has as its `image`.
    OneReturned,
}

message!(Modify { filter, edit, reach, guard, settings });
message!(enum Edit { 0 => Update(update), 1 => Replace(document), 2 => Delete });
message!(enum Reach { 0 => One, 1 => Many, 2 => OneReturned });

impl Modify {
    fn action(&self, target: Target) -> Result<Action> {
        let Self { edit, settings, guard, .. } = self;
        let (given, mistake) = match edit {
            Edit::Delete => return Ok(Action::Delete),
            Edit::Update(update) => (
                update.as_value(),
                "an update needs operators: put the fields into `$set`. `replace_one` would remove all others",
            ),
            Edit::Replace(document) => (
                Value::of_document(ebbdb_index::validate(document.as_bytes())?),
                "a replacement cannot hold operators such as `$set`: use `update_one` for those",
            ),
        };
        let array_filters = settings.array_filters()?.map(OwnedValue::as_value);
        let update = Update::parse(given, array_filters, &settings.environment(target)?)?;
        if update.is_replacement() != matches!(edit, Edit::Replace(_)) {
            return Err(Error::refused(Code::FAILED_TO_PARSE, mistake));
        }
        Ok(Action::Update { update, upsert: settings.upsert, guard: *guard })
    }
}

impl Call<'_> for Modify {
    const NAME: &'static str = "modify";
    type Reply = Outcome;

    fn nature(&self) -> (Effect, Option<Operation>) {
        let operation = match (self.reach, &self.edit) {
            (Reach::OneReturned, _) => Operation::FindAndModify,
            (_, Edit::Delete) => Operation::Delete,
            _ => Operation::Update,
        };
        (Effect::Writes, Some(operation))
    }

    fn run(self, site: Site<'_>) -> Result<Outcome> {
        let target = site.target()?;
        let (action, settings) = (self.action(target)?, &self.settings);
        let change =
            Change::new(settings.select(target, self.filter)?, action, self.reach == Reach::Many)?;
        if self.reach != Reach::OneReturned {
            return write::modify(target, &change);
        }
        let after = settings.return_document == ReturnDocument::After;
        let image = Image { after, projection: settings.projection(target)? };
        write::find_and_modify(target, &change, &image)
    }
}
