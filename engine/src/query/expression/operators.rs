//! The table of expression operators.

use super::call::Call;
use super::convert::{self, Target};
use super::date::{self, Part};
use super::fold::Folding;
use super::prepared::Prepared;
use super::shape::{List, Named, Shape};
use super::{
    arithmetic, array, document, logic, maths, order, parse, regex, search, set, statistics, string,
};
use crate::query::filter::Comparison;
use crate::query::number::{Population, Rounding};
use crate::query::value::Datum;
use crate::{Code, Result};
use std::cmp::Ordering;

type Evaluate = for<'a> fn(Call<'a>) -> Result<Datum<'a>>;
type Prepare = fn(Call) -> Result<Prepared>;

#[derive(Debug)]
pub(super) struct Operator {
    pub name: &'static str,
    pub shape: Shape,
    pub evaluate: Evaluate,
    /// Reads the constant arguments that would be costly to read for each document.
    pub prepare: Option<Prepare>,
    pub folding: Folding,
}

impl Operator {
    const fn preparing(self, prepare: Prepare) -> Self {
        Self { prepare: Some(prepare), ..self }
    }

    const fn folding(self, folding: Folding) -> Self {
        Self { folding, ..self }
    }
}

const ANY: Shape = at_least(0, 0);
const ONE: Shape = exactly(1);
const TWO: Shape = exactly(2);
const CONVERSION: Shape = Shape::List(List { least: 1, most: 1, code: 50723 });

const fn exactly(count: usize) -> Shape {
    Shape::List(List::exactly(count))
}

const fn between(least: usize, most: usize) -> Shape {
    Shape::List(List { least, most, code: 28667 })
}

const fn at_least(least: usize, code: i32) -> Shape {
    Shape::List(List { least, most: usize::MAX, code })
}

const fn op(name: &'static str, shape: Shape, evaluate: Evaluate) -> Operator {
    Operator { name, shape, evaluate, prepare: None, folding: Folding::Plain }
}

const fn named(name: &'static str, shape: Named, evaluate: Evaluate) -> Operator {
    op(name, Shape::Named(shape), evaluate)
}

const fn date_part(name: &'static str, evaluate: Evaluate) -> Operator {
    op(name, Shape::Own(date::parse_part), evaluate).preparing(date::prepare_zone::<1>)
}

static OPERATORS: &[Operator] = &[
    // Constants and variables
    op("$const", Shape::Own(parse::literal), |call| call.argument(0)),
    op("$let", Shape::Own(parse::binding), logic::bind),
    op("$literal", Shape::Own(parse::literal), |call| call.argument(0)),
    // Comparison and choice
    op("$and", ANY, |call| logic::any_is(call, false)).folding(Folding::DecidedBy(false)),
    op("$cmp", TWO, |call| Ok(Datum::new(logic::order(call)? as i32))),
    op("$cond", Shape::Own(logic::parse_cond), logic::cond),
    op("$eq", TWO, |call| logic::holds(call, Comparison::Eq)),
    op("$gt", TWO, |call| logic::holds(call, Comparison::Gt)),
    op("$gte", TWO, |call| logic::holds(call, Comparison::Gte)),
    op("$ifNull", at_least(2, 1257300), logic::if_null),
    op("$lt", TWO, |call| logic::holds(call, Comparison::Lt)),
    op("$lte", TWO, |call| logic::holds(call, Comparison::Lte)),
    op("$max", ANY, |call| logic::extreme(call, Ordering::Greater)),
    op("$min", ANY, |call| logic::extreme(call, Ordering::Less)),
    op("$ne", TWO, |call| Ok(Datum::new(logic::order(call)?.is_ne()))),
    op("$not", ONE, |call| Ok(Datum::new(!call.argument(0)?.is_true()))),
    op("$or", ANY, |call| logic::any_is(call, true)).folding(Folding::DecidedBy(true)),
    op("$switch", Shape::Own(logic::parse_switch), logic::switch).folding(Folding::Branches),
    // Arithmetic
    op("$abs", ONE, arithmetic::abs),
    op("$add", ANY, arithmetic::add),
    op("$bitAnd", ANY, |call| arithmetic::bitwise(call, -1, |a, b| a & b)),
    op("$bitNot", ONE, arithmetic::bit_not),
    op("$bitOr", ANY, |call| arithmetic::bitwise(call, 0, |a, b| a | b)),
    op("$bitXor", ANY, |call| arithmetic::bitwise(call, 0, |a, b| a ^ b)),
    op("$ceil", ONE, |call| arithmetic::to_whole(call, Rounding::Up)),
    op("$divide", TWO, arithmetic::divide),
    op("$floor", ONE, |call| arithmetic::to_whole(call, Rounding::Down)),
    op("$mod", TWO, arithmetic::remainder),
    op("$multiply", ANY, arithmetic::multiply),
    op("$round", between(1, 2), |call| arithmetic::to_place(call, Rounding::Nearest)),
    op("$subtract", TWO, arithmetic::subtract),
    op("$trunc", between(1, 2), |call| arithmetic::to_place(call, Rounding::TowardZero)),
    // Mathematical functions
    op("$acos", ONE, |call| maths::within(call, maths::UNIT, f64::acos)),
    op("$acosh", ONE, |call| maths::within(call, maths::FROM_ONE, libm::acosh)),
    op("$asin", ONE, |call| maths::within(call, maths::UNIT, f64::asin)),
    op("$asinh", ONE, |call| maths::apply(call, libm::asinh)),
    op("$atan", ONE, |call| maths::apply(call, f64::atan)),
    op("$atan2", TWO, maths::atan2),
    op("$atanh", ONE, |call| maths::within(call, maths::UNIT, libm::atanh)),
    op("$cos", ONE, |call| maths::within(call, maths::FINITE, f64::cos)),
    op("$cosh", ONE, |call| maths::apply(call, f64::cosh)),
    op("$degreesToRadians", ONE, |call| maths::apply(call, f64::to_radians)),
    op("$exp", ONE, |call| maths::apply(call, f64::exp)),
    op("$ln", ONE, |call| maths::within(call, maths::LN, f64::ln)),
    op("$log", TWO, maths::log),
    op("$log10", ONE, |call| maths::within(call, maths::LOG10, f64::log10)),
    op("$pow", TWO, maths::power),
    op("$radiansToDegrees", ONE, |call| maths::apply(call, f64::to_degrees)),
    op("$rand", Shape::Own(maths::parse_random), |_| Ok(Datum::new(fastrand::f64())))
        .folding(Folding::Never),
    op("$sin", ONE, |call| maths::within(call, maths::FINITE, f64::sin)),
    op("$sinh", ONE, |call| maths::apply(call, f64::sinh)),
    op("$sqrt", ONE, |call| maths::within(call, maths::SQRT, f64::sqrt)),
    op("$tan", ONE, |call| maths::within(call, maths::FINITE, f64::tan)),
    op("$tanh", ONE, |call| maths::apply(call, f64::tanh)),
    // Statistics
    op("$avg", ANY, statistics::average),
    named("$median", statistics::MEDIAN, statistics::median)
        .preparing(statistics::check_median)
        .folding(Folding::Never),
    named("$percentile", statistics::PERCENTILE, statistics::percentile)
        .preparing(statistics::check_percentile)
        .folding(Folding::Never),
    op("$stdDevPop", ANY, |call| statistics::deviation(call, Population::Whole)),
    op("$stdDevSamp", ANY, |call| statistics::deviation(call, Population::Sample)),
    op("$sum", ANY, statistics::sum),
    // Arrays
    op("$arrayElemAt", TWO, array::element_at),
    op("$concatArrays", ANY, |call| array::concatenate(call, Code(28664))),
    named("$filter", array::FILTER, array::filter),
    op("$first", ONE, |call| array::end(call, 0)),
    named("$firstN", order::ENDS, order::first).folding(Folding::Never),
    op("$in", TWO, array::contains),
    op("$indexOfArray", between(2, 4), array::index_of).preparing(array::check_index_of),
    op("$isArray", ONE, array::is_array),
    op("$last", ONE, |call| array::end(call, -1)),
    named("$lastN", order::ENDS, order::last).folding(Folding::Never),
    named("$map", array::MAP, array::map),
    named("$maxN", order::EXTREMES, |call| order::extremes(call, Ordering::Greater))
        .folding(Folding::Never),
    named("$minN", order::EXTREMES, |call| order::extremes(call, Ordering::Less))
        .folding(Folding::Never),
    op("$range", between(2, 3), array::range),
    named("$reduce", array::REDUCE, array::reduce),
    op("$reverseArray", ONE, array::reverse),
    op("$size", ONE, array::size),
    op("$slice", between(2, 3), array::slice),
    named("$sortArray", order::SORT, order::sort)
        .preparing(order::prepare_sort)
        .folding(Folding::Never),
    op("$zip", Shape::Own(array::parse_zip), array::zip),
    // Sets
    op("$allElementsTrue", ONE, |call| set::any_is(call, false, Code(17040))),
    op("$anyElementTrue", ONE, |call| set::any_is(call, true, Code(17041))),
    op("$setDifference", TWO, set::difference),
    op("$setEquals", at_least(2, 17045), set::equals).preparing(set::check_equals),
    op("$setIntersection", ANY, set::intersection),
    op("$setIsSubset", TWO, set::is_subset).preparing(set::check_is_subset),
    op("$setUnion", ANY, set::union),
    // Documents
    op("$arrayToObject", ONE, document::from_pairs),
    op("$bsonSize", ONE, document::size),
    op("$getField", Shape::Own(document::parse_get_field), document::get_field),
    op("$mergeObjects", ANY, document::merge),
    op("$objectToArray", ONE, document::to_pairs),
    op("$setField", Shape::Own(document::parse_set_field), document::set_field),
    op("$unsetField", Shape::Own(document::parse_unset_field), document::set_field),
    // Strings
    op("$binarySize", ONE, string::binary_size),
    op("$concat", ANY, string::concatenate),
    named("$ltrim", string::TRIM, |call| {
        string::trim(call, |text, drops| text.trim_start_matches(drops))
    }),
    named("$rtrim", string::TRIM, |call| {
        string::trim(call, |text, drops| text.trim_end_matches(drops))
    }),
    op("$strcasecmp", TWO, string::compare_without_case),
    op("$strLenBytes", ONE, |call| string::length(call, Code(34473), str::len)),
    op("$strLenCP", ONE, |call| string::length(call, Code(34471), |s| s.chars().count())),
    op("$substr", exactly(3), string::some_bytes),
    op("$substrBytes", exactly(3), string::some_bytes),
    op("$substrCP", exactly(3), string::some_characters),
    op("$toLower", ONE, |call| string::recase(call, str::to_ascii_lowercase)),
    op("$toUpper", ONE, |call| string::recase(call, str::to_ascii_uppercase)),
    named("$trim", string::TRIM, |call| string::trim(call, |text, drops| text.trim_matches(drops))),
    // Searching in strings
    op("$indexOfBytes", between(2, 4), search::byte_index),
    op("$indexOfCP", between(2, 4), search::character_index),
    named("$regexFind", regex::SEARCH, regex::find)
        .preparing(regex::prepare_finder)
        .folding(Folding::Never),
    named("$regexFindAll", regex::SEARCH, regex::find_all)
        .preparing(regex::prepare_finder)
        .folding(Folding::Never),
    named("$regexMatch", regex::SEARCH, regex::is_match)
        .preparing(regex::prepare_matcher)
        .folding(Folding::Never),
    named("$replaceAll", search::REPLACE, |call| search::replace(call, usize::MAX))
        .preparing(search::prepare),
    named("$replaceOne", search::REPLACE, |call| search::replace(call, 1))
        .preparing(search::prepare),
    op("$split", TWO, search::split).preparing(search::prepare),
    // Dates
    named("$dateAdd", date::SHIFT, |call| date::shift(call, 1))
        .preparing(date::prepare_span::<1, 3>),
    named("$dateDiff", date::DIFFERENCE, date::difference).preparing(date::prepare_span::<2, 3>),
    op("$dateFromParts", Shape::Own(date::parse_from_parts), date::from_parts)
        .preparing(date::prepare_zone::<0>),
    named("$dateFromString", date::FROM_STRING, date::from_string).preparing(date::prepare_reading),
    named("$dateSubtract", date::SHIFT, |call| date::shift(call, -1))
        .preparing(date::prepare_span::<1, 3>),
    named("$dateToParts", date::TO_PARTS, date::to_parts).preparing(date::prepare_zone::<1>),
    named("$dateToString", date::TO_STRING, date::to_string).preparing(date::prepare_writing),
    named("$dateTrunc", date::TRUNCATE, date::truncate).preparing(date::prepare_bins),
    // Parts of a date
    date_part("$dayOfMonth", |call| date::part(call, Part::DayOfMonth)),
    date_part("$dayOfWeek", |call| date::part(call, Part::DayOfWeek)),
    date_part("$dayOfYear", |call| date::part(call, Part::DayOfYear)),
    date_part("$hour", |call| date::part(call, Part::Hour)),
    date_part("$isoDayOfWeek", |call| date::part(call, Part::IsoDayOfWeek)),
    date_part("$isoWeek", |call| date::part(call, Part::IsoWeek)),
    date_part("$isoWeekYear", |call| date::part(call, Part::IsoWeekYear)),
    date_part("$millisecond", |call| date::part(call, Part::Millisecond)),
    date_part("$minute", |call| date::part(call, Part::Minute)),
    date_part("$month", |call| date::part(call, Part::Month)),
    date_part("$second", |call| date::part(call, Part::Second)),
    date_part("$week", |call| date::part(call, Part::Week)),
    date_part("$year", |call| date::part(call, Part::Year)),
    // Types
    named("$convert", convert::CONVERT, convert::convert),
    op("$isNumber", ONE, |call| Ok(Datum::new(call.argument(0)?.or_null().as_number().is_some()))),
    op("$toBool", CONVERSION, |call| convert::to(call, Target::Bool)),
    op("$toDate", CONVERSION, |call| convert::to(call, Target::Date)),
    op("$toDecimal", CONVERSION, |call| convert::to(call, Target::Decimal)),
    op("$toDouble", CONVERSION, |call| convert::to(call, Target::Double)),
    op("$toInt", CONVERSION, |call| convert::to(call, Target::Int)),
    op("$toLong", CONVERSION, |call| convert::to(call, Target::Long)),
    op("$toObjectId", CONVERSION, |call| convert::to(call, Target::ObjectId)),
    op("$toString", CONVERSION, |call| convert::to(call, Target::String)),
    op("$tsIncrement", ONE, |call| {
        convert::timestamp_part(call, Code(5687302), |stamp| stamp.increment)
    }),
    op("$tsSecond", ONE, |call| convert::timestamp_part(call, Code(5687301), |stamp| stamp.time)),
    op("$type", ONE, |call| Ok(Datum::new(call.argument(0)?.type_name()))),
];

/// The operators that MongoDB has and EbbDB lacks.
pub(super) const UNSUPPORTED: &str = "$bottom $bottomN $createObjectId $createUUID $currentDate \
    $deserializeEJSON $function $hash $hexHash $meta $serializeEJSON $sigmoid $similarityCosine \
    $similarityDotProduct $similarityEuclidean $subtype $toArray $toHashedIndexKey $toObject \
    $toUUID $top $topN";

pub(super) fn find(name: &str) -> Option<&'static Operator> {
    OPERATORS.iter().find(|operator| operator.name == name)
}

/// Whether MongoDB has an expression operator of this name.
pub(in crate::query) fn exists(name: &str) -> bool {
    find(name).is_some() || UNSUPPORTED.split(' ').any(|other| other == name)
}
