//! Operators that sum up numbers. They pass over values of other types.

use super::array::for_each_operand;
use super::call::Call;
use super::prepared::Prepared;
use super::shape::Named;
use crate::Result;
use crate::query::number::{Deviation, Population, Ranks, Samples, Sum};
use crate::query::value::{Datum, elements};
use ebbdb_index::{Number, Value};

const REQUIRED: Option<i32> = Some(40414);

pub(super) const MEDIAN: Named = Named {
    literal: &["method"],
    ..Named::new(7436201, 40415, &[("input", REQUIRED), ("method", REQUIRED)])
};
pub(super) const PERCENTILE: Named = Named {
    literal: &["method"],
    ..Named::new(7436200, 40415, &[("input", REQUIRED), ("method", REQUIRED), ("p", REQUIRED)])
};

pub(super) fn sum(call: Call<'_>) -> Result<Datum<'_>> {
    Ok(Datum::new(gather(call, Sum::add)?.total()))
}

pub(super) fn average(call: Call<'_>) -> Result<Datum<'_>> {
    Ok(gather(call, Sum::add)?.average().map_or(Datum::NULL, Datum::new))
}

pub(super) fn deviation(call: Call<'_>, population: Population) -> Result<Datum<'_>> {
    Ok(gather(call, Deviation::add)?.of(population).map_or(Datum::NULL, Datum::new))
}

fn gather<T: Default>(call: Call, add: fn(&mut T, Number)) -> Result<T> {
    let mut gathered = T::default();
    for_each_operand(call, |value| {
        value.as_number().into_iter().for_each(|n| add(&mut gathered, n))
    })?;
    Ok(gathered)
}

pub(super) fn check_median(call: Call) -> Result<Prepared> {
    check_method(call).map(|()| Prepared::default())
}

pub(super) fn check_percentile(call: Call) -> Result<Prepared> {
    fractions(call).map(|_| Prepared::default())
}

fn check_method(call: Call) -> Result<()> {
    Ranks::check_method(call.name, call.argument(1)?.or_null())
}

fn fractions(call: Call) -> Result<Ranks> {
    check_method(call)?;
    let fractions = call.if_constant(&[2], || call.argument(2).map(Some))?;
    Ranks::parse(fractions.as_ref().map(Datum::or_null))
}

pub(super) fn median(call: Call<'_>) -> Result<Datum<'_>> {
    check_method(call)?;
    samples(call)?.at(&Ranks::Median).map(Datum::Owned)
}

pub(super) fn percentile(call: Call<'_>) -> Result<Datum<'_>> {
    let ranks = fractions(call)?;
    samples(call)?.at(&ranks).map(Datum::Owned)
}

fn samples(call: Call) -> Result<Samples> {
    let input = call.argument(0)?;
    let input = input.or_null();
    call.pay_to_arrange(input)?;
    let mut samples = input.as_number().map(Samples::only).unwrap_or_default();
    elements(input).into_iter().flatten().filter_map(Value::as_number).for_each(|n| samples.add(n));
    Ok(samples)
}
