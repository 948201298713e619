//! A tailable cursor: a capped collection in the order of insertion, and then what is added to it.

use super::{Arrivals, Endless};
use crate::error::{Code, Error, Result};
use crate::operations::search::context_at;
use crate::operations::{Selection, Target};
use crate::query::{Filter, Projection};
use crate::storage::{CollectionId, Engine, Found, IndexId, Order, id_key, id_of};
use bson::{RawDocument, RawDocumentBuf};
use ebbdb_index::{Direction, DocumentBuilder, KeyRange, OwnedValue, field};

pub(crate) struct Tail {
    collection: CollectionId,
    filter: Filter,
    projection: Option<Projection>,
    to_skip: u64,
    to_give: Option<u64>,
    /// The number of the first document that is added after its opening.
    first_new: Order,
    /// The last document that it has passed. If that is evicted, later ones may have been too.
    last: Option<(Order, OwnedValue)>,
}

fn place_of(found: &Found) -> (Order, OwnedValue) {
    (found.order(), id_of(&found.document).to_owned())
}

fn position_lost() -> Error {
    let message = "the capped collection has evicted documents that the cursor may not have \
                   seen: query again, and read faster or make the collection larger";
    Error::refused(Code::CAPPED_POSITION_LOST, message)
}

impl Tail {
    /// `None` if there is no such collection. The order that `selection` asks for is not looked at.
    pub fn open(
        target: Target,
        selection: Selection,
        projection: Option<Projection>,
    ) -> Result<Option<Self>> {
        if target.access.transaction.is_some() {
            let message = "a transaction sees no later writes: open the tailable cursor outside it";
            return Err(Error::refused(Code::OPERATION_NOT_SUPPORTED_IN_TRANSACTION, message));
        }
        let found = target.access.read(|snapshot| {
            Ok(snapshot.table(target.namespace).map(|it| (it.def().clone(), it.next_order())))
        })?;
        let Some((def, first_new)) = found else { return Ok(None) };
        if def.cap.is_none() {
            let message = "only a capped collection can be tailed: use a change stream for others";
            return Err(Error::refused(Code::BAD_VALUE, message));
        }
        let Selection { filter, skip: to_skip, limit: to_give, .. } = selection;
        let collection = def.id;
        Ok(Some(Self { collection, filter, projection, to_skip, to_give, first_new, last: None }))
    }

    /// Goes on from an [`Endless::place`].
    pub fn go_to(&mut self, place: &RawDocument) -> Result<()> {
        let order = |name| place.get_i64(name).map(|number| Order(number.cast_unsigned()));
        self.collection = CollectionId(place.get_i32("collection")?.cast_unsigned());
        self.first_new = order("firstNew")?;
        self.last = order("last").ok().zip(field(place, "id").map(|id| id.to_owned()));
        Ok(())
    }

    /// Whether it has met any document, even one that did not match.
    pub fn has_begun(&self) -> bool {
        self.last.is_some()
    }
}

impl Endless for Tail {
    fn fill(&mut self, engine: &Engine, batch: &mut Arrivals) -> Result<()> {
        // Nothing expires in a capped collection.
        let snapshot = engine.snapshot_ignoring_clock()?;
        let reader = snapshot.table_by_id(self.collection).ok_or_else(|| {
            Error::refused(Code::QUERY_PLAN_KILLED, "the cursor's collection was dropped")
        })?;
        let start = self.last.as_ref().map_or_else(Vec::new, |(order, _)| order.key().into());
        let rest = [KeyRange { start, end: None }];
        let mut documents = reader.scan(IndexId::NATURAL, &rest, Direction::Ascending, None)?;
        if let Some((order, id)) = &self.last
            && !documents.next()?.is_some_and(|found| {
                found.order() == *order && id_key(id_of(&found.document)) == id_key(id.as_value())
            })
        {
            return Err(position_lost());
        }
        let context = context_at(engine.clock().now().into());
        while !self.has_ended()
            && !batch.is_full()
            && let Some(found) = documents.next()?
        {
            if self.last.is_none() && found.order() > self.first_new {
                return Err(position_lost());
            }
            match (self.filter.matches(&found.document, &context)?, &self.projection) {
                (false, _) => {}
                (true, _) if self.to_skip > 0 => self.to_skip -= 1,
                (true, projection) => {
                    let result = match projection {
                        Some(shape) => shape.apply(&found.document, &self.filter, &context)?,
                        None => found.document.clone().into_owned(),
                    };
                    if !batch.offer(result) {
                        break;
                    }
                    self.to_give = self.to_give.map(|left| left - 1);
                }
            }
            self.last = Some(place_of(&found));
        }
        Ok(())
    }

    fn place(&self) -> RawDocumentBuf {
        let (mut place, order) =
            (DocumentBuilder::new(), |it: Order| OwnedValue::from(it.0.cast_signed()));
        place.append("collection", OwnedValue::from(self.collection.0.cast_signed()).as_value());
        place.append("firstNew", order(self.first_new).as_value());
        if let Some((last, id)) = &self.last {
            place.append("last", order(*last).as_value());
            place.append("id", id.as_value());
        }
        place.finish()
    }

    fn has_ended(&self) -> bool {
        self.to_give == Some(0)
    }
}
