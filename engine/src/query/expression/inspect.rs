//! What can be told of an expression without evaluating it.

use super::{Expression, Site, Term, Variable, follow};
use crate::query::filter::Comparison;
use crate::query::path::Path;
use crate::query::value::{is_array, is_true};
use crate::query::work::Budget;
use ebbdb_index::{Collation, Value, field};

/// An expression as a test of a document's fields. It compares as expressions do: across types,
/// with an array as one value, and with a missing field below null.
pub(crate) enum Condition<'a> {
    /// The field compares so to the constant.
    Compare(&'a Path, Comparison, Value<'a>, &'a Collation),
    /// The field equals an element of the constant array.
    In(&'a Path, Value<'a>, &'a Collation),
    All(Vec<Condition<'a>>),
    Any(Vec<Condition<'a>>),
    /// It is true of every document, or of none.
    Constant(bool),
    Other,
}

impl Expression {
    pub(crate) fn as_condition(&self) -> Condition<'_> {
        self.0.as_condition()
    }

    /// Shows each path that it reads from the document. One with no parts is the whole document.
    pub(in crate::query) fn visit_paths(&self, visit: &mut impl FnMut(&[String])) {
        self.0.visit_paths(visit);
    }
}

impl Term {
    pub(super) fn as_constant(&self) -> Option<Value<'_>> {
        match self {
            Self::Constant(value) => Some(value.as_value()),
            // A path through an array makes a new value, and is no constant.
            Self::Given(value, path) => path
                .parts()
                .iter()
                .try_fold(value.value()?, |value, part| field(value.as_document()?, part)),
            _ => None,
        }
    }

    /// Whether its value, or its lack of one, is the same for every document.
    pub(super) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Given(..) | Self::Missing | Self::Absent)
    }

    /// As an operand of `$eq`, where a variable with no value is the same as undefined.
    fn as_equated(&self) -> Option<Value<'_>> {
        let Self::Given(value, path) = self else { return self.as_constant() };
        let found = follow(value.value(), path.parts(), &Budget::new()).ok()?;
        if found.value().is_none() { Some(Value::UNDEFINED) } else { self.as_constant() }
    }

    fn as_field(&self) -> Option<&Path> {
        match self {
            Self::Path(Variable::Root, path) if !path.parts().is_empty() => Some(path),
            _ => None,
        }
    }

    fn as_condition(&self) -> Condition<'_> {
        use Comparison::{Eq, Gt, Gte, Lt, Lte};
        let Self::Call(Site { operator, arguments, collation, .. }) = self else {
            let truth = self.as_constant().map(is_true);
            return truth.map_or(Condition::Other, Condition::Constant);
        };
        let each = || arguments.iter().map(Self::as_condition).collect();
        let constant = if operator.name == "$eq" { Self::as_equated } else { Self::as_constant };
        let sides = |field: usize| {
            Some((arguments.get(field)?.as_field()?, constant(arguments.get(1 - field)?)?))
        };
        let (forward, backward) = match operator.name {
            "$and" => return Condition::All(each()),
            "$or" => return Condition::Any(each()),
            "$in" if let Some((path, array)) = sides(0).filter(|(_, array)| is_array(*array)) => {
                return Condition::In(path, array, collation);
            }
            "$eq" => (Eq, Eq),
            "$lt" => (Lt, Gt),
            "$lte" => (Lte, Gte),
            "$gt" => (Gt, Lt),
            "$gte" => (Gte, Lte),
            _ => return Condition::Other,
        };
        match (sides(0), sides(1)) {
            (Some((path, constant)), _) => Condition::Compare(path, forward, constant, collation),
            (_, Some((path, constant))) => Condition::Compare(path, backward, constant, collation),
            _ => Condition::Other,
        }
    }

    pub(super) fn visit_paths(&self, visit: &mut impl FnMut(&[String])) {
        match self {
            Self::Path(Variable::Root, path) => visit(path.parts()),
            Self::Constant(_)
            | Self::Given(..)
            | Self::Missing
            | Self::Absent
            | Self::Now
            | Self::Path(..) => {}
            Self::Array(terms) | Self::Call(Site { arguments: terms, .. }) => {
                terms.iter().for_each(|term| term.visit_paths(visit));
            }
            Self::Document(terms) => terms.iter().for_each(|(_, term)| term.visit_paths(visit)),
        }
    }
}
