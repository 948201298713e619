//! The table of expression operators.

use super::call::Call;
use super::{arithmetic, array, convert, date, document, logic, string};
use crate::query::filter::Comparison;
use crate::query::number::Rounding;
use crate::query::value::Datum;
use crate::{Code, Result};
use std::cmp::Ordering;

type Evaluate = for<'a> fn(Call<'a>) -> Result<Datum<'a>>;

#[derive(Debug)]
pub(super) struct Operator {
    pub name: &'static str,
    pub shape: Shape,
    pub evaluate: Evaluate,
}

/// How an operator's arguments are written. Its function gets them as a list either way.
#[derive(Debug)]
pub(super) enum Shape {
    /// An array of so many, or one alone; with MongoDB's code for another count.
    List {
        least: usize,
        most: usize,
        code: i32,
    },
    Named(Named),
}

/// A document of arguments, with MongoDB's code for each way to get it wrong.
#[derive(Debug)]
pub(super) struct Named {
    pub not_document: i32,
    pub unknown: i32,
    /// Each name, with the code for leaving it out unless it is optional.
    pub parameters: &'static [(&'static str, Option<i32>)],
    /// The argument that sees new variables, and for each its default name and the option that
    /// renames it.
    pub binds: Option<(&'static str, &'static [(&'static str, &'static str)])>,
}

impl Named {
    pub const fn new(
        not_document: i32,
        unknown: i32,
        parameters: &'static [(&'static str, Option<i32>)],
    ) -> Self {
        Self { not_document, unknown, parameters, binds: None }
    }
}

const ANY: Shape = at_least(0, 0);
const ONE: Shape = exactly(1);
const TWO: Shape = exactly(2);
const CONVERSION: Shape = Shape::List { least: 1, most: 1, code: 50723 };

const fn exactly(count: usize) -> Shape {
    Shape::List { least: count, most: count, code: 16020 }
}

const fn between(least: usize, most: usize) -> Shape {
    Shape::List { least, most, code: 28667 }
}

const fn at_least(least: usize, code: i32) -> Shape {
    Shape::List { least, most: usize::MAX, code }
}

const fn op(name: &'static str, shape: Shape, evaluate: Evaluate) -> Operator {
    Operator { name, shape, evaluate }
}

static OPERATORS: &[Operator] = &[
    // Arithmetic
    op("$abs", ONE, arithmetic::abs),
    op("$add", ANY, arithmetic::add),
    op("$avg", ANY, arithmetic::average),
    op("$ceil", ONE, |call| arithmetic::to_whole(call, Rounding::Up)),
    op("$divide", TWO, arithmetic::divide),
    op("$floor", ONE, |call| arithmetic::to_whole(call, Rounding::Down)),
    op("$mod", TWO, arithmetic::remainder),
    op("$multiply", ANY, arithmetic::multiply),
    op("$round", between(1, 2), |call| arithmetic::to_place(call, Rounding::Nearest)),
    op("$subtract", TWO, arithmetic::subtract),
    op("$sum", ANY, arithmetic::sum),
    op("$trunc", between(1, 2), |call| arithmetic::to_place(call, Rounding::TowardZero)),
    // Comparison and choice
    op("$and", ANY, |call| logic::any_is(call, false)),
    op("$cmp", TWO, |call| Ok(Datum::new(logic::order(call)? as i32))),
    op("$cond", exactly(3), logic::cond),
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
    op("$or", ANY, |call| logic::any_is(call, true)),
    op("$switch", Shape::Named(logic::SWITCH), logic::switch),
    // Arrays
    op("$arrayElemAt", TWO, array::element_at),
    op("$concatArrays", ANY, |call| array::concatenate(call, Code(28664))),
    op("$filter", Shape::Named(array::FILTER), array::filter),
    op("$first", ONE, |call| array::end(call, 0)),
    op("$in", TWO, array::contains),
    op("$isArray", ONE, array::is_array),
    op("$last", ONE, |call| array::end(call, -1)),
    op("$map", Shape::Named(array::MAP), array::map),
    op("$reduce", Shape::Named(array::REDUCE), array::reduce),
    op("$reverseArray", ONE, array::reverse),
    op("$setUnion", ANY, array::union),
    op("$size", ONE, array::size),
    op("$slice", between(2, 3), array::slice),
    // Documents
    op("$getField", Shape::Named(document::GET_FIELD), document::get_field),
    op("$mergeObjects", ANY, document::merge),
    op("$setField", Shape::Named(document::SET_FIELD), document::set_field),
    op("$unsetField", Shape::Named(document::UNSET_FIELD), document::set_field),
    // Strings
    op("$concat", ANY, string::concatenate),
    op("$strLenBytes", ONE, |call| string::length(call, Code(34473), str::len)),
    op("$strLenCP", ONE, |call| string::length(call, Code(34471), |s| s.chars().count())),
    op("$toLower", ONE, |call| string::recase(call, str::to_ascii_lowercase)),
    op("$toUpper", ONE, |call| string::recase(call, str::to_ascii_uppercase)),
    // Dates
    op("$dateAdd", Shape::Named(date::SHIFT), |call| date::shift(call, 1)),
    op("$dateSubtract", Shape::Named(date::SHIFT), |call| date::shift(call, -1)),
    // Types
    op("$isNumber", ONE, |call| Ok(Datum::new(call.argument(0)?.or_null().as_number().is_some()))),
    op("$toBool", CONVERSION, |call| convert::with(call, convert::to_bool)),
    op("$toDate", CONVERSION, |call| convert::with(call, convert::to_date)),
    op("$toDouble", CONVERSION, |call| convert::with(call, convert::to_double)),
    op("$toInt", CONVERSION, |call| convert::with(call, convert::to_int)),
    op("$toLong", CONVERSION, |call| convert::with(call, convert::to_long)),
    op("$toString", CONVERSION, |call| convert::with(call, convert::to_string)),
    op("$type", ONE, |call| Ok(Datum::new(call.argument(0)?.type_name()))),
];

/// The operators that the parser handles itself.
const SPECIAL_FORMS: [&str; 3] = ["$literal", "$const", "$let"];

/// The operators that MongoDB has and EbbDB lacks.
pub(super) const UNSUPPORTED: &str = "$acos $acosh $allElementsTrue $anyElementTrue $arrayToObject \
    $asin $asinh $atan $atan2 $atanh $binarySize $bitAnd $bitNot $bitOr $bitXor $bottom $bottomN \
    $bsonSize $convert $cos $cosh $createObjectId $createUUID $currentDate $dateDiff \
    $dateFromParts $dateFromString $dateToParts $dateToString $dateTrunc $dayOfMonth $dayOfWeek \
    $dayOfYear $degreesToRadians $deserializeEJSON $exp $firstN $function $hash $hexHash $hour \
    $indexOfArray $indexOfBytes $indexOfCP $isoDayOfWeek $isoWeek $isoWeekYear $lastN $ln $log \
    $log10 $ltrim $maxN $median $meta $millisecond $minN $minute $month $objectToArray \
    $percentile $pow $radiansToDegrees $rand $range $regexFind $regexFindAll $regexMatch \
    $replaceAll $replaceOne $rtrim $second $serializeEJSON $setDifference $setEquals \
    $setIntersection $setIsSubset $sigmoid $similarityCosine $similarityDotProduct \
    $similarityEuclidean $sin $sinh $sortArray $split $sqrt $stdDevPop $stdDevSamp $strcasecmp \
    $substr $substrBytes $substrCP $subtype $tan $tanh $toArray $toDecimal $toHashedIndexKey \
    $toObject $toObjectId $toUUID $top $topN $trim $tsIncrement $tsSecond $week $year $zip";

pub(super) fn find(name: &str) -> Option<&'static Operator> {
    OPERATORS.iter().find(|operator| operator.name == name)
}

/// Whether MongoDB has an expression operator of this name.
pub(in crate::query) fn exists(name: &str) -> bool {
    find(name).is_some() || UNSUPPORTED.split(' ').chain(SPECIAL_FORMS).any(|other| other == name)
}
