//! The update operators that add elements to an array or take them away.

use crate::query::ValueSet;
use crate::query::filter::ElementFilter;
use crate::query::limits::MAX_SORT_FIELDS;
use crate::query::output::Output;
use crate::query::path::Path;
use crate::query::set::SortedValues;
use crate::query::value::{
    bad_value, children, elements, leading_operator, text, whole_number, wrong_type,
};
use crate::{Code, Error, Result};
use ebbdb_index::{Collation, Direction, OwnedValue, Value, compare, field, fields};

/// `$push`, which inserts, then sorts, then slices.
#[derive(Debug, Default)]
pub(super) struct Push {
    values: Vec<OwnedValue>,
    position: Option<i64>,
    /// An empty path sorts by the element itself.
    sort: Vec<(Path, Direction)>,
    slice: Option<i64>,
}

impl Push {
    pub fn parse(operand: Value) -> Result<Self> {
        let Some(options) =
            operand.as_document().filter(|options| field(options, "$each").is_some())
        else {
            return Ok(Self { values: vec![operand.to_owned()], ..Self::default() });
        };
        let mut push = Self::default();
        for (name, value) in fields(options) {
            let name = text(name);
            let whole = || {
                whole_number(value).ok_or_else(|| bad_value(format!("{name} needs a whole number")))
            };
            match &*name {
                "$each" => {
                    push.values = each(value, Code::BAD_VALUE)?.map(Value::to_owned).collect()
                }
                "$position" => push.position = Some(whole()?),
                "$slice" => push.slice = Some(whole()?),
                "$sort" => {
                    let usage =
                        format!("$sort takes 1, -1, or up to {MAX_SORT_FIELDS} fields with those");
                    push.sort = sort_order(value).ok_or_else(|| bad_value(usage))?;
                }
                _ => return Err(bad_value(format!("$push has no option {name:?}"))),
            }
        }
        Ok(push)
    }

    pub fn apply<'a>(
        &'a self,
        mut array: Vec<Value<'a>>,
        collation: &Collation,
    ) -> Result<OwnedValue> {
        let at = self.position.map_or(array.len(), |position| offset(position, array.len()));
        array.splice(at..at, self.values.iter().map(OwnedValue::as_value));
        if !self.sort.is_empty() {
            array.sort_by_cached_key(|element| self.sort_key(*element, collation));
        }
        let kept = match self.slice {
            Some(last @ ..0) => &array[offset(last, array.len())..],
            Some(first) => &array[..offset(first, array.len())],
            None => &array,
        };
        Output::array_of(kept.iter().copied())
    }

    /// Whether it has something to insert or to sort, whatever comes of that.
    pub fn acts_on(&self, array: Value) -> bool {
        let has_elements = array.as_array().is_some_and(|mut elements| elements.next().is_some());
        !self.values.is_empty() || (!self.sort.is_empty() && has_elements)
    }

    /// Unlike a query's sort, this takes an array whole, and enters one only by position.
    fn sort_key(&self, element: Value, collation: &Collation) -> Vec<u8> {
        let mut key = Vec::new();
        for (path, direction) in &self.sort {
            let start =
                Some(element).filter(|e| path.parts().is_empty() || e.as_document().is_some());
            let value = path.parts().iter().fold(start, |value, part| {
                children(value?)?.find(|(name, _)| *name == part.as_bytes()).map(|(_, child)| child)
            });
            collation.encode_key(value.unwrap_or(Value::NULL), *direction, &mut key);
        }
        key
    }
}

/// A distance from the start, or from the end if negative, kept within the array.
fn offset(distance: i64, length: usize) -> usize {
    let within = usize::try_from(distance.unsigned_abs()).unwrap_or(length).min(length);
    if distance < 0 { length - within } else { within }
}

fn sort_order(order: Value) -> Option<Vec<(Path, Direction)>> {
    let direction = |value| match whole_number(value)? {
        1 => Some(Direction::Ascending),
        -1 => Some(Direction::Descending),
        _ => None,
    };
    let Some(order) = order.as_document().filter(|order| !order.is_empty()) else {
        return Some(vec![(Path::default(), direction(order)?)]);
    };
    let by_field = |(name, value)| {
        let path = Path::new(&text(name)).ok()?;
        path.parts().iter().all(|part| !part.is_empty()).then_some((path, direction(value)?))
    };
    let order: Vec<_> = fields(order).map(by_field).collect::<Option<_>>()?;
    (order.len() <= MAX_SORT_FIELDS).then_some(order)
}

fn each(operand: Value<'_>, code: Code) -> Result<impl Iterator<Item = Value<'_>>> {
    elements(operand).ok_or_else(|| wrong_type(code, "$each", "an array", Some(operand)))
}

/// The distinct values that `$addToSet` offers, in the order given.
pub(super) fn parse_members(operand: Value, collation: &Collation) -> Result<Vec<OwnedValue>> {
    let Some((b"$each", members)) = leading_operator(operand) else {
        return Ok(vec![operand.to_owned()]);
    };
    let members = each(members, Code::TYPE_MISMATCH)?;
    if children(operand).is_some_and(|options| options.count() > 1) {
        return Err(bad_value("$addToSet takes nothing beside $each"));
    }
    let mut seen = ValueSet::default();
    Ok(members
        .filter(|member| seen.insert(collation.apply(*member).as_value()))
        .map(Value::to_owned)
        .collect())
}

pub(super) fn add_to_set(
    array: Vec<Value>,
    members: &[OwnedValue],
    collation: &Collation,
) -> Result<OwnedValue> {
    let member = |index: usize| members[index].as_value();
    let mut by_value: Vec<_> =
        (0..members.len()).map(|at| (at, collation.apply(member(at)))).collect();
    by_value.sort_unstable_by(|(_, a), (_, b)| compare(a.as_value(), b.as_value()));
    let mut is_new = vec![true; members.len()];
    for element in &array {
        let element = collation.apply(*element);
        if let Ok(found) =
            by_value.binary_search_by(|(_, key)| compare(key.as_value(), element.as_value()))
        {
            is_new[by_value[found].0] = false;
        }
    }
    let new = (0..members.len()).filter(|&index| is_new[index]).map(member);
    Output::array_of(array.iter().copied().chain(new))
}

/// Which elements `$pull`, `$pullAll` or `$pop` takes away.
#[derive(Debug)]
pub(super) enum Removal {
    Matching(ElementFilter),
    /// The values are in their collated form.
    Listed(SortedValues),
    First,
    Last,
}

impl Removal {
    pub fn parse_pull(operand: Value, collation: &Collation) -> Result<Self> {
        ElementFilter::for_pull(operand, collation).map(Self::Matching)
    }

    pub fn parse_pull_all(operand: Value, collation: &Collation) -> Result<Self> {
        let not_array = || wrong_type(Code::BAD_VALUE, "$pullAll", "an array", Some(operand));
        let keys = collation.apply(operand);
        Ok(Self::Listed(SortedValues::new(elements(keys.as_value()).ok_or_else(not_array)?)))
    }

    pub fn parse_pop(operand: Value) -> Result<Self> {
        match whole_number(operand) {
            Some(-1) => Ok(Self::First),
            Some(1) => Ok(Self::Last),
            _ => Err(Error::refused(
                Code::FAILED_TO_PARSE,
                "$pop takes 1 (the last) or -1 (the first)",
            )),
        }
    }

    /// MongoDB's code for meeting a value that is no array.
    pub fn not_array(&self) -> Code {
        match self {
            Self::First | Self::Last => Code::TYPE_MISMATCH,
            Self::Matching(_) | Self::Listed(_) => Code::BAD_VALUE,
        }
    }

    pub fn apply(&self, mut array: Vec<Value>, collation: &Collation) -> Result<OwnedValue> {
        match self {
            Self::Matching(filter) => array.retain(|element| !filter.accepts(*element)),
            Self::Listed(values) => {
                array.retain(|element| !values.contains(collation.apply(*element).as_value()))
            }
            Self::First => _ = array.drain(..array.len().min(1)),
            Self::Last => _ = array.pop(),
        }
        Output::array_of(array)
    }
}
