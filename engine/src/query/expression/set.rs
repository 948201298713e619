//! Operators that take arrays as sets.

use super::array::{check_constants, concatenate};
use super::call::{Call, or_return_null};
use super::prepared::Prepared;
use crate::query::output::Output;
use crate::query::set::{SortedValues, ValueSet};
use crate::query::value::{Datum, is_true};
use crate::{Code, Result};
use ebbdb_index::{OwnedValue, Value, compare};

/// The elements of `array`, in their collated form.
fn members(call: Call, array: Value, not_array: Code) -> Result<SortedValues> {
    let keys = call.collated(array)?;
    let elements = call.array(keys.as_value(), not_array)?;
    call.pay_to_arrange(array)?;
    Ok(SortedValues::new(elements))
}

/// The different elements of `array` whose collated form it `keeps`, in order. Of equal ones, the
/// first stays.
fn distinct(
    call: Call,
    array: Value,
    not_array: Code,
    keeps: impl Fn(Value) -> bool,
) -> Result<OwnedValue> {
    let keys = call.collated(array)?;
    let pairs = call.array(keys.as_value(), not_array)?.zip(call.array(array, not_array)?);
    call.pay_to_arrange(array)?;
    let mut pairs: Vec<_> = pairs.filter(|(key, _)| keeps(*key)).collect();
    pairs.sort_by(|(a, _), (b, _)| compare(*a, *b));
    pairs.dedup_by(|(a, _), (b, _)| compare(*a, *b).is_eq());
    Output::array_of(pairs.into_iter().map(|(_, element)| element))
}

fn each(set: &SortedValues) -> impl ExactSizeIterator<Item = Value<'_>> {
    set.as_slice().iter().map(OwnedValue::as_value)
}

/// `$anyElementTrue` is true once an element is true, and `$allElementsTrue` false once one is false.
pub(super) fn any_is(call: Call<'_>, decisive: bool, not_array: Code) -> Result<Datum<'_>> {
    let array = call.argument(0)?;
    let is_decided =
        call.array(array.or_null(), not_array)?.any(|element| is_true(element) == decisive);
    Ok(Datum::new(is_decided == decisive))
}

pub(super) fn union(call: Call<'_>) -> Result<Datum<'_>> {
    let joined = concatenate(call, Code(17043))?;
    distinct(call, or_return_null!(joined), Code(17043), |_| true).map(Datum::Owned)
}

pub(super) fn intersection(call: Call<'_>) -> Result<Datum<'_>> {
    const NOT_ARRAY: Code = Code(17047);
    let mut common: Option<OwnedValue> = None;
    for array in call.each() {
        let array = array?;
        let array = or_return_null!(array);
        common = Some(match &common {
            Some(common) => {
                let next = members(call, array, NOT_ARRAY)?;
                distinct(call, common.as_value(), NOT_ARRAY, |key| next.contains(key))?
            }
            None => distinct(call, array, NOT_ARRAY, |_| true)?,
        });
    }
    Ok(Datum::Owned(common.unwrap_or_else(|| Output::new().into_array())))
}

pub(super) fn difference(call: Call<'_>) -> Result<Datum<'_>> {
    let (kept, dropped) = (call.argument(0)?, call.argument(1)?);
    let (kept, dropped) = (or_return_null!(kept), or_return_null!(dropped));
    let (kept_keys, dropped_keys) = (call.collated(kept)?, call.collated(dropped)?);
    let candidates =
        call.array(kept_keys.as_value(), Code(17048))?.zip(call.array(kept, Code(17048))?);
    let excluded = call.array(dropped_keys.as_value(), Code(17049))?;
    call.pay_to_arrange(kept)?;
    call.pay_to_arrange(dropped)?;
    let mut seen = ValueSet::default();
    for element in excluded {
        seen.insert(element);
    }
    let new = candidates.filter(|(key, _)| seen.insert(*key));
    Output::array_of(new.map(|(_, element)| element)).map(Datum::Owned)
}

pub(super) fn check_is_subset(call: Call) -> Result<Prepared> {
    check_constants(call, 1..2, false, Code(17311))
}

pub(super) fn is_subset(call: Call<'_>) -> Result<Datum<'_>> {
    let (part, whole) = (call.argument(0)?, call.argument(1)?);
    let part = members(call, part.or_null(), Code(17046))?;
    let whole = members(call, whole.or_null(), Code(17042))?;
    Ok(Datum::new(each(&part).all(|member| whole.contains(member))))
}

pub(super) fn check_equals(call: Call) -> Result<Prepared> {
    check_constants(call, 0..call.arguments.len(), false, Code(5887502))
}

pub(super) fn equals(call: Call<'_>) -> Result<Datum<'_>> {
    if call.prepared.is_none() {
        // It is constant throughout, and MongoDB checks even then.
        check_equals(call)?;
    }
    let first = members(call, call.argument(0)?.or_null(), Code(17044))?;
    for index in 1..call.arguments.len() {
        let other = members(call, call.argument(index)?.or_null(), Code(17044))?;
        let (first, other) = (each(&first), each(&other));
        if first.len() != other.len() || first.zip(other).any(|(a, b)| compare(a, b).is_ne()) {
            return Ok(Datum::new(false));
        }
    }
    Ok(Datum::new(true))
}
