//! `$group`, and `$count` and `$sortByCount`, which are groups too.

use super::Order;
use super::bucket::Boundaries;
use super::grouping::Grouping;
use crate::query::expression::Expression;
use crate::query::output::Output;
use crate::query::pipeline::Stages;
use crate::query::pipeline::accumulator::{Accumulator, Tally};
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::stage::{Place, Role, Stage, Worker};
use crate::query::value::{Datum, document_for, leading_operator, text};
use crate::query::work::Budget;
use crate::query::{Context, Environment, Sort, refused};
use crate::{Code, Result};
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_index::{Collation, DocumentBuilder, OwnedValue, Value, field, fields};
use std::borrow::Cow;
use std::sync::Arc;

pub(in crate::query::pipeline) struct Group {
    id: Id,
    /// The top-level field that `id` is, if it is no more than that.
    id_field: Option<String>,
    columns: Vec<Column>,
    pub(super) collation: Collation,
    /// The top-level fields that the columns read. `None` if they read the whole document.
    needed: Option<foldhash::HashSet<Box<[u8]>>>,
}

pub(super) enum Id {
    /// Everything is in one group, which has no `_id`.
    None,
    /// With what stands in for an `_id` of one field whose value is missing, which MongoDB takes
    /// for null.
    Computed(Expression, Option<OwnedValue>),
    Range(Expression, Boundaries),
}

/// One accumulated field.
pub(super) struct Column {
    name: String,
    /// `None` if it counts, which needs no tally.
    accumulator: Option<Accumulator>,
}

pub(super) struct Bucket {
    pub id: OwnedValue,
    count: u64,
    tallies: Box<[Tally]>,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    let specification = document_for("$group", operand, Code(15947))?;
    let columns = fields(specification).filter(|(name, _)| *name != b"_id");
    let columns = Column::parse_all(columns, &scope.environment)?;
    let id = field(specification, "_id")
        .ok_or_else(|| refused(15955, "$group needs an _id: null makes one group of all"))?;
    let parts = id.as_document().filter(|_| leading_operator(id).is_none());
    let parts: Vec<_> = parts.map(fields).unwrap_or_default().collect();
    if parts.iter().any(|(_, part)| part.as_number().is_some() || part.as_bool().is_some()) {
        return Err(refused(17390, "a part of $group's _id needs a \"$path\" or a $literal"));
    }
    let null_id = match parts[..] {
        [(name, _)] => Some(Output::document_of([(name, Value::NULL)])?.into()),
        _ => None,
    };
    one(Group::by(id, null_id, columns, scope)?)
}

pub(in crate::query::pipeline) fn count(operand: Value, scope: &Scope) -> Result<Stages> {
    let code = match operand.as_str() {
        None => 40156,
        Some("") => 40157,
        Some(name) if name.starts_with('$') => 40158,
        Some(name) if name.contains('\0') => 40159,
        Some(name) if name.contains('.') => 40160,
        Some("_id") => 9039800,
        Some(name) => return one(Group::new(Id::None, vec![Column::count(name)], scope)),
    };
    Err(refused(code, "$count needs the name of a field: not _id, with no dot and no leading $"))
}

pub(in crate::query::pipeline) fn sort_by_count(operand: Value, scope: &Scope) -> Result<Stages> {
    let code = match (operand.as_str(), operand.as_document()) {
        (Some(path), _) if !path.starts_with('$') => 40148,
        (_, Some(_)) if leading_operator(operand).is_none() => 40147,
        (None, None) => 40149,
        _ => {
            let group = Group::by(operand, None, vec![Column::count("count")], scope)?;
            return group.sorted_by(&rawdoc! { "count": -1 });
        }
    };
    Err(refused(code, "$sortByCount needs a path that begins with $, or an operator"))
}

impl Stage for Group {
    fn role(&self) -> Role {
        Role::Summarises
    }

    fn start(self: Arc<Self>, place: Place) -> Box<dyn Worker> {
        Box::new(Grouping::new(self, place))
    }

    fn ignores_order(&self) -> bool {
        // Of the strings that a collation takes for equal, the first stands for all.
        (self.collation.is_simple() || self.as_count().is_some())
            && !self.accumulators().any(Accumulator::depends_on_order)
    }
}

impl Group {
    pub(super) fn new(id: Id, columns: Vec<Column>, scope: &Scope) -> Self {
        let mut needed = Some(foldhash::HashSet::default());
        for accumulator in columns.iter().flat_map(|column| &column.accumulator) {
            accumulator.visit_paths(&mut |parts| match (parts.first(), &mut needed) {
                (Some(name), Some(names)) => drop(names.insert(name.as_bytes().into())),
                _ => needed = None,
            });
        }
        Self {
            id,
            id_field: None,
            columns,
            needed,
            collation: scope.environment.collation().clone(),
        }
    }

    /// A group by the expression `id`, with what stands in for an `_id` of one missing field.
    fn by(
        id: Value,
        null_id: Option<OwnedValue>,
        columns: Vec<Column>,
        scope: &Scope,
    ) -> Result<Self> {
        let (expression, mut id_field) = (Expression::parse(id, &scope.environment)?, None);
        // A string is a path or a constant, and `let` may have given even a plain path another meaning.
        expression.visit_paths(&mut |parts| {
            if let ([name], Some(_)) = (parts, id.as_str()) {
                id_field = Some(name.clone());
            }
        });
        Ok(Self { id_field, ..Self::new(Id::Computed(expression, null_id), columns, scope) })
    }

    #[inline]
    pub(super) fn id_field(&self) -> Option<&str> {
        self.id_field.as_deref()
    }

    #[inline]
    pub(super) fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    #[inline]
    fn accumulators(&self) -> impl Iterator<Item = &Accumulator> {
        self.columns.iter().filter_map(|column| column.accumulator.as_ref())
    }

    pub(super) fn sorted_by(self, order: &RawDocument) -> Result<Stages> {
        let order = Order(Sort::parse(order, &self.collation)?);
        Ok(vec![Arc::new(self), Arc::new(order)])
    }

    /// If there is one group and its columns all count: its output, given the count.
    pub fn as_count(&self) -> Option<impl FnOnce(u64) -> Result<RawDocumentBuf>> {
        let id = match &self.id {
            Id::None => None,
            Id::Computed(id, _) => Some((&b"_id"[..], id.as_constant()?)),
            Id::Range(..) => return None,
        };
        let all_count = self.accumulators().next().is_none();
        all_count.then_some(move |count: u64| {
            let count = narrowest(count);
            let counts = self.columns.iter().map(|each| (each.name.as_bytes(), count.as_value()));
            Output::document_of(id.into_iter().chain(counts))
        })
    }

    #[inline]
    pub(super) fn id_of<'a>(
        &'a self,
        document: &'a RawDocument,
        context: &Context,
        budget: &'a Budget,
    ) -> Result<Datum<'a>> {
        match &self.id {
            Id::None => Ok(Datum::Missing),
            Id::Computed(expression, None) => expression.evaluate(document, context, budget),
            Id::Computed(expression, Some(null_id)) => {
                let id = expression.evaluate(document, context, budget)?;
                let is_empty = id.or_null().as_document().is_some_and(RawDocument::is_empty);
                Ok(if is_empty { Datum::Borrowed(null_id.as_value()) } else { id })
            }
            Id::Range(expression, boundaries) => {
                let value = expression.evaluate(document, context, budget)?;
                boundaries.bucket_of(value.value(), &self.collation).map(Datum::Borrowed)
            }
        }
    }

    /// The document without the fields that no column reads.
    pub(super) fn needed_part<'a>(&self, document: &'a RawDocument) -> Cow<'a, RawDocument> {
        let Some(needed) = &self.needed else { return Cow::Borrowed(document) };
        let mut part = DocumentBuilder::new();
        for (name, value) in fields(document).filter(|(name, _)| needed.contains(*name)) {
            part.append(name, value);
        }
        Cow::Owned(part.finish())
    }

    pub(super) fn bucket(&self, id: Value, context: &Context) -> Result<Bucket> {
        let mut tallies = Vec::with_capacity(self.accumulators().count());
        for accumulator in self.accumulators() {
            tallies.push(accumulator.start(id, context)?);
        }
        Ok(Bucket { id: id.to_owned(), count: 0, tallies: tallies.into() })
    }

    /// Adds a document to its group, and the change in the group's memory to `bytes`.
    #[inline]
    pub(super) fn accumulate(
        &self,
        bucket: &mut Bucket,
        document: &RawDocument,
        bytes: &mut usize,
        budget: &Budget,
        context: &Context,
    ) -> Result<()> {
        bucket.count += 1;
        for (tally, accumulator) in bucket.tallies.iter_mut().zip(self.accumulators()) {
            *bytes -= tally.bytes();
            accumulator.add(tally, document, context, budget)?;
            *bytes += tally.bytes();
        }
        Ok(())
    }

    pub(super) fn finish(&self, bucket: Bucket) -> Result<RawDocumentBuf> {
        let mut output = Output::new();
        output.append("_id", (!matches!(self.id, Id::None)).then(|| bucket.id.as_value()))?;
        let mut tallies = bucket.tallies.into_iter();
        for Column { name, accumulator } in &self.columns {
            let value = match accumulator.as_ref().and_then(|own| Some((own, tallies.next()?))) {
                Some((accumulator, tally)) => accumulator.finish(tally)?,
                None => Datum::Owned(narrowest(bucket.count)),
            };
            output.append(name, Some(value.or_null()))?;
        }
        Ok(output.into_document())
    }
}

/// A count, in the type that `{$sum: 1}` would give it.
fn narrowest(count: u64) -> OwnedValue {
    i32::try_from(count).map_or(count.cast_signed().into(), OwnedValue::from)
}

impl Bucket {
    pub fn bytes(&self) -> usize {
        let tallies: usize = self.tallies.iter().map(Tally::bytes).sum();
        size_of::<Self>() + self.id.as_value().payload().len() + tallies
    }
}

impl Column {
    fn of(name: &str, accumulator: Accumulator) -> Self {
        Self { name: name.into(), accumulator: Some(accumulator).filter(|it| !it.counts()) }
    }

    pub fn count(name: &str) -> Self {
        Self::of(name, Accumulator::count())
    }

    pub fn parse_all<'a>(
        columns: impl Iterator<Item = (&'a [u8], Value<'a>)>,
        environment: &Environment,
    ) -> Result<Vec<Self>> {
        columns.map(|(name, value)| Self::parse(&text(name), value, environment)).collect()
    }

    fn parse(name: &str, value: Value, environment: &Environment) -> Result<Self> {
        let fail = |code, problem| Err(refused(code, format!("$group's field {name:?} {problem}")));
        let Some((operator, operand)) = leading_operator(value) else {
            return fail(40234, "needs an accumulator, such as {$first: ...}");
        };
        match &*text(operator) {
            _ if name.is_empty() => fail(40352, "needs a name"),
            _ if name == "_id" => fail(15948, "is the group's key: choose another name"),
            _ if name.contains('.') => fail(40235, "cannot hold a dot"),
            _ if name.starts_with('$') => fail(40236, "cannot begin with $"),
            _ if value.as_document().is_some_and(|all| fields(all).count() > 1) => {
                fail(40238, "can have only one accumulator")
            }
            operator => Ok(Self::of(name, Accumulator::parse(operator, operand, environment)?)),
        }
    }
}
