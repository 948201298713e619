//! `$bucket`: a group for each range between given boundaries.

use super::group::{Column, Group, Id};
use super::options::{Options, constant};
use crate::Result;
use crate::query::expression::Expression;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::Scope;
use crate::query::refused;
use crate::query::value::{elements, leading_operator};
use bson::rawdoc;
use ebbdb_index::{Collation, OwnedValue, Value, fields, type_rank};

pub(super) struct Boundaries {
    /// At least two, of one type and ascending.
    all: Vec<OwnedValue>,
    default: Option<OwnedValue>,
}

pub(in crate::query::pipeline) fn parse(operand: Value, scope: &Scope) -> Result<Stages> {
    const KNOWN: &[&str] = &["groupBy", "boundaries", "default", "output"];
    let options = Options::read("$bucket", operand, KNOWN, [40201, 40197])?;
    let fixed = |value, code| {
        let found = constant(&Expression::parse(value, &scope.environment)?)?;
        let varies = || refused(code, "$bucket's boundaries and default must be constants");
        Ok(found.ok_or_else(varies)?.or_null().to_owned())
    };
    let key = group_by(options, 40202, scope)?.ok_or_else(|| options.missing("groupBy", 40198))?;
    let all = options.typed("boundaries", ("an array", 40200), elements)?;
    let all = all.ok_or_else(|| options.missing("boundaries", 40198))?;
    let all = all.map(|boundary| fixed(boundary, 40191)).collect::<Result<_>>()?;
    let default = options.get("default").map(|default| fixed(default, 40195)).transpose()?;
    let boundaries = Boundaries::new(all, default, scope.environment.collation())?;
    let columns = match options.document("output", 40196)? {
        Some(output) => Column::parse_all(fields(output), &scope.environment)?,
        None => vec![Column::count("count")],
    };
    Group::new(Id::Range(key, boundaries), columns, scope).sorted_by(&rawdoc! { "_id": 1 })
}

/// The option `groupBy`, which is a path or an operator.
pub(super) fn group_by(options: Options, code: i32, scope: &Scope) -> Result<Option<Expression>> {
    let computes = |key: &Value| {
        leading_operator(*key).is_some() || key.as_str().is_some_and(|path| path.starts_with('$'))
    };
    let wanted = ("a path that begins with $, or an operator", code);
    let key = options.typed("groupBy", wanted, |key| Some(key).filter(computes))?;
    key.map(|key| Expression::parse(key, &scope.environment)).transpose()
}

impl Boundaries {
    fn new(
        all: Vec<OwnedValue>,
        default: Option<OwnedValue>,
        collation: &Collation,
    ) -> Result<Self> {
        if all.len() < 2 {
            return Err(refused(40192, "$bucket needs at least two boundaries"));
        }
        for pair in all.windows(2) {
            let (lower, upper) = (pair[0].as_value(), pair[1].as_value());
            if type_rank(lower.kind()) != type_rank(upper.kind()) {
                return Err(refused(40193, "$bucket's boundaries must all have one type"));
            }
            if collation.compare(lower, upper).is_ge() {
                return Err(refused(40194, "$bucket's boundaries must ascend"));
            }
        }
        let boundaries = Self { all, default };
        if boundaries
            .default
            .iter()
            .any(|default| boundaries.below(default.as_value(), collation).is_some())
        {
            return Err(refused(40199, "$bucket's default must lie outside its boundaries"));
        }
        Ok(boundaries)
    }

    /// The lower boundary of the range that holds `value`.
    fn below(&self, value: Value, collation: &Collation) -> Option<&OwnedValue> {
        let passed = self
            .all
            .partition_point(|boundary| collation.compare(boundary.as_value(), value).is_le());
        self.all.get(passed.checked_sub(1)?).filter(|_| passed < self.all.len())
    }

    pub fn bucket_of(&self, value: Option<Value>, collation: &Collation) -> Result<Value<'_>> {
        let bucket =
            self.below(value.unwrap_or(Value::UNDEFINED), collation).or(self.default.as_ref());
        let outside =
            || refused(7158303, "a value lies outside $bucket's boundaries: give a default");
        bucket.map(OwnedValue::as_value).ok_or_else(outside)
    }
}
