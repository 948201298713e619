//! The table of accumulators, and the forms of their operands.

use super::{Accumulator, Kind};
use crate::query::expression::{Expression, Named};
use crate::query::number::{Population, Ranks};
use crate::query::value::{document_for, is_array};
use crate::query::{Environment, Sort, refused, unknown_name};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Collation, Value, field};
use std::cmp::Ordering::{Greater, Less};

enum Operand {
    Expression,
    /// `{}`, with 1 as the input.
    Empty,
    Named(Named),
}

const COUNTED: &[(&str, Option<i32>)] = &[("input", Some(5787907)), ("n", Some(5787906))];
const ENDS: Operand = Operand::Named(Named::new(5787801, 5787901, COUNTED));
const EXTREMES: Operand = Operand::Named(Named::new(5787900, 5787901, COUNTED));

const OUTPUT: (&str, Option<i32>) = ("output", Some(5788004));
const SORT_BY: (&str, Option<i32>) = ("sortBy", Some(5788005));
const SORTED: Operand = Operand::Named(Named::new(5788001, 5788002, &[OUTPUT, SORT_BY]));
const SORTED_N: Operand =
    Operand::Named(Named::new(5788001, 5788002, &[("n", Some(5788003)), OUTPUT, SORT_BY]));

const INPUT: (&str, Option<i32>) = ("input", Some(40414));
const METHOD: (&str, Option<i32>) = ("method", Some(40414));
const MEDIAN: Operand = Operand::Named(Named::new(7436100, 40415, &[INPUT, METHOD]));
const PERCENTILE: Operand =
    Operand::Named(Named::new(7429703, 40415, &[INPUT, METHOD, ("p", Some(40414))]));

static ACCUMULATORS: &[(&str, Operand, Kind)] = &[
    ("$addToSet", Operand::Expression, Kind::AddToSet),
    ("$avg", Operand::Expression, Kind::Avg),
    ("$bottom", SORTED, Kind::Best(Greater)),
    ("$bottomN", SORTED_N, Kind::Best(Greater)),
    ("$concatArrays", Operand::Expression, Kind::ConcatArrays),
    ("$count", Operand::Empty, Kind::Sum),
    ("$first", Operand::Expression, Kind::First),
    ("$firstN", ENDS, Kind::FirstN),
    ("$last", Operand::Expression, Kind::Last),
    ("$lastN", ENDS, Kind::LastN),
    ("$max", Operand::Expression, Kind::Extreme(Greater)),
    ("$maxN", EXTREMES, Kind::Best(Greater)),
    ("$median", MEDIAN, Kind::Percentile),
    ("$mergeObjects", Operand::Expression, Kind::MergeObjects),
    ("$min", Operand::Expression, Kind::Extreme(Less)),
    ("$minN", EXTREMES, Kind::Best(Less)),
    ("$percentile", PERCENTILE, Kind::Percentile),
    ("$push", Operand::Expression, Kind::Push),
    ("$setUnion", Operand::Expression, Kind::SetUnion),
    ("$stdDevPop", Operand::Expression, Kind::Deviation(Population::Whole)),
    ("$stdDevSamp", Operand::Expression, Kind::Deviation(Population::Sample)),
    ("$sum", Operand::Expression, Kind::Sum),
    ("$top", SORTED, Kind::Best(Less)),
    ("$topN", SORTED_N, Kind::Best(Less)),
];

/// The accumulators that MongoDB has and EbbDB lacks.
const UNSUPPORTED: &str = "$accumulator";

impl Accumulator {
    pub fn parse(operator: &str, operand: Value, environment: &Environment) -> Result<Self> {
        if is_array(operand) {
            return Err(refused(40237, format!("{operator} needs one expression, not an array")));
        }
        let known = ACCUMULATORS.iter().find(|(name, ..)| *name == operator);
        let (_, form, kind) =
            known.ok_or_else(|| unknown_name("accumulator", operator, UNSUPPORTED, Code(15952)))?;
        let kind = match *kind {
            // This one keeps the sort key of its value, which would else be made again for each row.
            Kind::Extreme(wanted) if !environment.collation().is_simple() => Kind::Best(wanted),
            kind => kind,
        };
        match form {
            Operand::Expression => Ok(Self {
                collation: environment.collation().clone(),
                ..Self::new(kind, Expression::parse(operand, environment)?)
            }),
            Operand::Empty if operand.as_document().is_some_and(RawDocument::is_empty) => {
                Ok(Self::new(kind, Expression::constant(1)))
            }
            Operand::Empty => {
                Err(Error::refused(Code::TYPE_MISMATCH, format!("{operator} takes only {{}}")))
            }
            Operand::Named(shape) => {
                Self::named(operator, kind, shape.check(operator, operand)?, environment)
            }
        }
    }

    /// From arguments whose names have been checked.
    fn named(
        operator: &str,
        kind: Kind,
        given: &RawDocument,
        environment: &Environment,
    ) -> Result<Self> {
        let expression = |name| {
            field(given, name).map(|value| Expression::parse(value, environment)).transpose()
        };
        let Some(input) = expression("input")?.or(expression("output")?) else {
            unreachable!("every form requires one of the two")
        };
        field(given, "method").map(|method| Ranks::check_method(operator, method)).transpose()?;
        let ranks =
            expression("p")?.map(|fractions| Ranks::parse(fractions.as_constant())).transpose()?;
        let sort = field(given, "sortBy")
            .map(|order| sort(operator, order, environment.collation()))
            .transpose()?;
        Ok(Self {
            kind,
            input,
            most: expression("n")?,
            sort,
            ranks: ranks.unwrap_or(Ranks::Median),
            collation: environment.collation().clone(),
        })
    }
}

fn sort(operator: &str, order: Value, collation: &Collation) -> Result<Sort> {
    if order.as_document().is_some_and(RawDocument::is_empty) {
        return Err(refused(9657900, format!("{operator} needs at least one field in sortBy")));
    }
    Sort::parse(document_for("sortBy", order, Code(10065))?, collation)
}
