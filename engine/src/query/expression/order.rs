//! Operators that sort an array, or take so many of its elements.

use super::call::{Call, or_return_null};
use super::prepared::Prepared;
use super::shape::Named;
use crate::query::limits::MAX_SORT_FIELDS;
use crate::query::number;
use crate::query::output::Output;
use crate::query::path::Path;
use crate::query::value::{Datum, children, is_null, text, whole_number};
use crate::{Code, Result};
use ebbdb_index::{Value, compare, fields};
use std::cmp::Ordering;

const COUNTED: &[(&str, Option<i32>)] = &[("input", Some(5787907)), ("n", Some(5787906))];
pub(super) const ENDS: Named = Named::new(5787801, 5787901, COUNTED);
pub(super) const EXTREMES: Named = Named::new(5787900, 5787901, COUNTED);
pub(super) const SORT: Named = Named {
    literal: &["sortBy"],
    ..Named::new(2942500, 2942501, &[("input", Some(2942502)), ("sortBy", Some(2942503))])
};

/// The order of `$sortArray`: paths, each with whether it descends. Unlike `$sort`, it compares an
/// array as one value. The path with no parts is the element itself.
#[derive(Clone, Debug)]
pub(super) struct Order(Vec<(Path, bool)>);

impl Order {
    fn read(call: Call) -> Result<Self> {
        let order = call.argument(1)?;
        let order = order.or_null();
        let fail = |code| {
            call.fail(Code(code), "needs as sortBy 1, -1, or a document of paths with those")
        };
        let descends = |direction: Value| match number::to_double(direction.as_number()?) {
            1.0 => Some(false),
            -1.0 => Some(true),
            _ => None,
        };
        let Some(paths) = order.as_document() else {
            let code = if order.as_number().is_some() { 2942506 } else { 2942507 };
            return Ok(Self(vec![(Path::default(), descends(order).ok_or_else(|| fail(code))?)]));
        };
        if fields(paths).count() > MAX_SORT_FIELDS {
            return Err(
                call.fail(Code(13103), format!("sorts by at most {MAX_SORT_FIELDS} fields"))
            );
        }
        let mut keys = Vec::new();
        for (name, direction) in fields(paths) {
            let path = Path::new(&text(name))?;
            let direction =
                descends(direction).filter(|_| !path.parts().iter().any(String::is_empty));
            keys.push((path, direction.ok_or_else(|| fail(2942505))?));
        }
        if keys.is_empty() { Err(fail(2942505)) } else { Ok(Self(keys)) }
    }
}

fn key<'a>(element: Value<'a>, path: &Path) -> Value<'a> {
    let child =
        |value, part: &String| Some(children(value)?.find(|(name, _)| *name == part.as_bytes())?.1);
    let start =
        Some(element).filter(|element| path.parts().is_empty() || element.as_document().is_some());
    start.and_then(|start| path.parts().iter().try_fold(start, child)).unwrap_or(Value::NULL)
}

pub(super) fn prepare_sort(call: Call) -> Result<Prepared> {
    Ok(Prepared { order: Some(Order::read(call)?), ..Prepared::default() })
}

pub(super) fn sort(call: Call<'_>) -> Result<Datum<'_>> {
    let order = call.prepared_or(|prepared| &prepared.order, || Order::read(call).map(Some))?;
    let input = call.argument(0)?;
    let input = or_return_null!(input);
    let keys = call.collated(input)?;
    let pairs = call.array(keys.as_value(), Code(2942504))?.zip(call.array(input, Code(2942504))?);
    let mut elements: Vec<_> = pairs.map(|pair| (Value::NULL, pair)).collect();
    // The sort is stable, so the most significant path goes last.
    for (path, descends) in order.iter().flat_map(|order| order.0.iter().rev()) {
        call.pay_to_arrange(input)?;
        elements.iter_mut().for_each(|(by, (collated, _))| *by = key(*collated, path));
        elements
            .sort_by(|(a, _), (b, _)| if *descends { compare(*b, *a) } else { compare(*a, *b) });
    }
    Output::array_of(elements.into_iter().map(|(_, (_, element))| element)).map(Datum::Owned)
}

fn count(call: Call) -> Result<usize> {
    let count = call.argument(1)?;
    call.truncated(call.number(count.or_null(), Code(5787902))?)?;
    match whole_number(count.or_null()) {
        Some(count @ 1..) => Ok(usize::try_from(count).unwrap_or(usize::MAX)),
        Some(_) => Err(call.fail(Code(5787908), "needs an n above 0")),
        None => Err(call.fail(Code(5787903), "needs a whole number as n")),
    }
}

const NOT_ARRAY: Code = Code(5788200);

pub(super) fn first(call: Call<'_>) -> Result<Datum<'_>> {
    let (count, input) = (count(call)?, call.argument(0)?);
    Output::array_of(call.array(input.or_null(), NOT_ARRAY)?.take(count)).map(Datum::Owned)
}

pub(super) fn last(call: Call<'_>) -> Result<Datum<'_>> {
    let (count, input) = (count(call)?, call.argument(0)?);
    let elements = || call.array(input.or_null(), NOT_ARRAY);
    Output::array_of(elements()?.skip(elements()?.count().saturating_sub(count))).map(Datum::Owned)
}

/// `$minN` or `$maxN`, which pass over nulls.
pub(super) fn extremes(call: Call<'_>, wanted: Ordering) -> Result<Datum<'_>> {
    let (count, input) = (count(call)?, call.argument(0)?);
    let keys = call.collated(input.or_null())?;
    let pairs =
        call.array(keys.as_value(), NOT_ARRAY)?.zip(call.array(input.or_null(), NOT_ARRAY)?);
    let mut elements: Vec<_> = pairs.filter(|(_, element)| !is_null(*element)).collect();
    call.pay_to_arrange(input.or_null())?;
    elements
        .sort_by(|(a, _), (b, _)| if wanted.is_lt() { compare(*a, *b) } else { compare(*b, *a) });
    Output::array_of(elements.into_iter().take(count).map(|(_, element)| element)).map(Datum::Owned)
}
