//! Turns a filter document into a tree of nodes.

use super::bits::Bits;
use super::pattern::{Origin, Pattern};
use super::test::Members;
use super::{Comparison, Node, Test, schema};
use crate::query::Environment;
use crate::query::expression::Expression;
use crate::query::limits::MAX_PATTERNS;
use crate::query::number;
use crate::query::path::{Path, REFERENCE_FIELDS};
use crate::query::set::SortedValues;
use crate::query::value::{
    TYPE_NAMES, bad_value, document_for, elements, is_true, leading_operator, text, whole_number,
    wrong_type,
};
use crate::{Code, Error, Result};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Collation, Value, field, fields};

/// The operators that stand in place of a field name.
const TOP_LEVEL: &str = "$and $or $nor $expr $jsonSchema $comment $alwaysTrue $alwaysFalse";
const UNSUPPORTED_TOP_LEVEL: &str = "$where $text $sampleRate";
const UNSUPPORTED: &str =
    "$geoWithin $within $geoIntersects $near $nearSphere $geoNear $maxDistance $minDistance";

/// What the name "number" stands for.
pub(super) const NUMBER_TYPES: [ElementType; 4] =
    [ElementType::Int32, ElementType::Int64, ElementType::Double, ElementType::Decimal128];

pub(super) struct Parser {
    /// Why `$expr` is refused here, if it is.
    no_expression: Option<fn() -> Error>,
    takes_schemas: bool,
    patterns: usize,
    origin: Origin,
    environment: Environment,
}

impl Parser {
    pub fn in_environment(environment: Environment) -> Self {
        let origin = Origin::Request;
        Self { no_expression: None, takes_schemas: true, patterns: 0, origin, environment }
    }

    pub fn without_schemas(collation: &Collation) -> Self {
        let environment = Environment::default().with_collation(collation.clone());
        Self { takes_schemas: false, ..Self::in_environment(environment) }
    }

    pub fn without_expressions(collation: &Collation) -> Self {
        let refusal = || expression_refused("$pull, arrayFilters or a partial index");
        Self { no_expression: Some(refusal), ..Self::without_schemas(collation) }
    }

    pub fn for_catalog(collation: &Collation) -> Self {
        Self { origin: Origin::Catalog, ..Self::without_expressions(collation) }
    }

    pub fn filter(&mut self, filter: &RawDocument) -> Result<Node> {
        let mut nodes = Vec::new();
        for (name, operand) in fields(filter) {
            let name = text(name);
            if name.starts_with('$') && !REFERENCE_FIELDS.contains(&&*name) {
                nodes.extend(self.top_level(&name, operand)?);
            } else {
                self.field(Path::new(&name)?, operand, &mut nodes)?;
            }
        }
        Ok(Node::one_or(Node::And, nodes))
    }

    fn top_level(&mut self, operator: &str, operand: Value) -> Result<Option<Node>> {
        Ok(Some(match operator {
            "$and" => Node::And(self.clauses(operator, operand)?),
            "$or" => Node::Or(self.clauses(operator, operand)?),
            "$nor" => Node::Or(self.clauses(operator, operand)?).negated(),
            "$expr" => match self.no_expression {
                Some(refusal) => return Err(refusal()),
                None => Node::Expr(Expression::parse(operand, &self.environment)?),
            },
            "$jsonSchema" if self.takes_schemas => {
                Node::Schema(schema::parse(self, operator, operand)?)
            }
            "$jsonSchema" => {
                let message = "$jsonSchema cannot be used in $pull, arrayFilters, a projection or \
                               a partial index";
                return Err(Error::refused(Code::QUERY_FEATURE_NOT_ALLOWED, message));
            }
            "$comment" => return Ok(None),
            "$alwaysTrue" | "$alwaysFalse" if whole_number(operand) != Some(1) => {
                return Err(Error::refused(Code::FAILED_TO_PARSE, format!("{operator} takes 1")));
            }
            "$alwaysTrue" => Node::And(Vec::new()),
            "$alwaysFalse" => Node::Or(Vec::new()),
            _ => return Err(unknown("top-level query", operator, UNSUPPORTED_TOP_LEVEL)),
        }))
    }

    fn clauses(&mut self, operator: &str, operand: Value) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for clause in array_for(operator, operand)? {
            nodes.push(self.filter(document_for(operator, clause, Code::BAD_VALUE)?)?);
        }
        if nodes.is_empty() {
            return Err(bad_value(format!("{operator} needs at least one filter")));
        }
        Ok(nodes)
    }

    /// Parses what follows a field name: operators, a regular expression or a value to equal.
    pub fn field(&mut self, path: Path, operand: Value, nodes: &mut Vec<Node>) -> Result<()> {
        match operand.as_document().filter(|_| holds_operators(operand)) {
            Some(operators) => nodes.extend(self.operators(&path, operators)?),
            None => nodes.push(Node::Path(path, self.literal(operand)?)),
        }
        Ok(())
    }

    fn literal(&mut self, operand: Value) -> Result<Test> {
        if is_regex(operand) {
            return self.pattern(operand, None).map(Test::Regex);
        }
        self.comparison(Comparison::Eq, operand)
    }

    #[inline]
    fn comparison(&self, comparison: Comparison, operand: Value) -> Result<Test> {
        if comparison != Comparison::Eq && is_regex(operand) {
            return Err(bad_value("a regular expression cannot bound a range"));
        }
        let test = Test::Compare(comparison, comparable(operand)?.to_owned());
        Ok(test.under(self.environment.collation()))
    }

    fn operators(&mut self, path: &Path, operators: &RawDocument) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for (name, operand) in fields(operators) {
            let at_path = |test| Node::Path(path.clone(), test);
            nodes.push(match &*text(name) {
                "$not" => self.not(path, operand)?,
                "$all" => self.all(path, operand)?,
                "$elemMatch" => at_path(self.elem_match(operand)?),
                "$exists" if !is_true(operand) => at_path(Test::Exists).negated(),
                "$ne" if is_regex(operand) => {
                    return Err(bad_value("$ne cannot take a regular expression: use $not"));
                }
                "$ne" => at_path(self.test("$eq", operand)?).negated(),
                "$nin" => at_path(self.members("$nin", operand)?).negated(),
                "$regex" => {
                    at_path(Test::Regex(self.pattern(operand, field(operators, "$options"))?))
                }
                "$options" if field(operators, "$regex").is_some() => continue,
                "$options" => return Err(bad_value("$options needs a $regex beside it")),
                operator => at_path(self.test(operator, operand)?),
            });
        }
        Ok(nodes)
    }

    fn test(&mut self, operator: &str, operand: Value) -> Result<Test> {
        match operator {
            "$eq" => self.comparison(Comparison::Eq, operand),
            "$lt" => self.comparison(Comparison::Lt, operand),
            "$lte" => self.comparison(Comparison::Lte, operand),
            "$gt" => self.comparison(Comparison::Gt, operand),
            "$gte" => self.comparison(Comparison::Gte, operand),
            "$in" => self.members(operator, operand),
            "$exists" => Ok(Test::Exists),
            "$type" => types(operand),
            "$mod" => modulus(operand),
            "$size" => size(operand),
            "$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear" => {
                Bits::parse(operator, operand).map(Test::Bits)
            }
            _ => Err(unknown("query", operator, UNSUPPORTED)),
        }
    }

    fn not(&mut self, path: &Path, operand: Value) -> Result<Node> {
        let node = match operand.as_document().filter(|operators| !operators.is_empty()) {
            Some(operators) => Node::one_or(Node::And, self.operators(path, operators)?),
            None if is_regex(operand) => Node::Path(path.clone(), self.literal(operand)?),
            None => return Err(bad_value("$not needs operators or a regular expression")),
        };
        Ok(node.negated())
    }

    fn all(&mut self, path: &Path, operand: Value) -> Result<Node> {
        let mut nodes = Vec::new();
        let mut all_elem_match = None;
        for member in array_for("$all", operand)? {
            let elem_match = leading_operator(member).filter(|(name, _)| *name == b"$elemMatch");
            if *all_elem_match.get_or_insert(elem_match.is_some()) != elem_match.is_some()
                || (elem_match.is_none() && holds_value_operators(member))
            {
                return Err(bad_value("$all takes either plain values or $elemMatch throughout"));
            }
            let test = match elem_match {
                Some((_, operand)) => self.elem_match(operand)?,
                None => self.literal(member)?,
            };
            nodes.push(Node::Path(path.clone(), test));
        }
        Ok(if nodes.is_empty() { Node::Or(nodes) } else { Node::And(nodes) })
    }

    pub fn elem_match(&mut self, operand: Value) -> Result<Test> {
        let filter = document_for("$elemMatch", operand, Code::BAD_VALUE)?;
        if holds_value_operators(operand) {
            let nodes = self.operators(&Path::default(), filter)?;
            return Ok(Test::ElementValue(Box::new(Node::And(nodes))));
        }
        let outer = self.no_expression;
        self.no_expression = Some(|| bad_value("$expr cannot be used inside $elemMatch"));
        let node = self.filter(filter);
        self.no_expression = outer;
        Ok(Test::ElementFields(Box::new(node?)))
    }

    fn members(&mut self, operator: &str, operand: Value) -> Result<Test> {
        let (mut values, mut patterns) = (Vec::new(), Vec::new());
        for member in array_for(operator, operand)? {
            if holds_operators(member) {
                return Err(bad_value(format!("{operator} takes values, not operators")));
            } else if is_regex(member) {
                patterns.push(self.pattern(member, None)?);
            } else {
                values.push(comparable(member)?);
            }
        }
        let members = Members { values: SortedValues::new(values), patterns };
        Ok(Test::In(members).under(self.environment.collation()))
    }

    pub fn pattern(&mut self, source: Value, options: Option<Value>) -> Result<Pattern> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            let message = format!("a filter may hold at most {MAX_PATTERNS} regular expressions");
            return Err(bad_value(message));
        }
        Pattern::parse(source, options, self.origin)
    }
}

pub(super) fn expression_refused(place: &str) -> Error {
    Error::refused(Code::QUERY_FEATURE_NOT_ALLOWED, format!("$expr cannot be used in {place}"))
}

/// Whether a value is a document of operators, as opposed to a plain one or a reference.
fn holds_operators(value: Value) -> bool {
    let has = |name| value.as_document().is_some_and(|document| field(document, name).is_some());
    leading_operator(value).is_some() && !(has("$ref") && has("$id"))
}

/// Whether a value is a document of operators that test a value, as `$gt` does and `$or` does not.
pub(super) fn holds_value_operators(value: Value) -> bool {
    leading_operator(value).is_some_and(|(name, _)| {
        let top_level = TOP_LEVEL.split(' ').chain(UNSUPPORTED_TOP_LEVEL.split(' '));
        !top_level.chain(REFERENCE_FIELDS).any(|other| other.as_bytes() == name)
    })
}

fn is_regex(value: Value) -> bool {
    value.kind() == ElementType::RegularExpression
}

fn unknown(kind: &str, operator: &str, unsupported: &str) -> Error {
    crate::query::unknown_name(&format!("{kind} operator"), operator, unsupported, Code::BAD_VALUE)
}

fn array_for<'a>(
    operator: &str,
    operand: Value<'a>,
) -> Result<impl Iterator<Item = Value<'a>> + use<'a>> {
    elements(operand)
        .ok_or_else(|| wrong_type(Code::BAD_VALUE, operator, "an array", Some(operand)))
}

fn comparable(operand: Value<'_>) -> Result<Value<'_>> {
    match operand.kind() {
        // Null in its place would select every document that lacks the field.
        ElementType::Undefined => Err(bad_value(
            "a filter cannot compare with undefined: check where the value came from. To find \
             stored ones, use {$type: \"undefined\"}",
        )),
        _ => Ok(operand),
    }
}

fn size(operand: Value) -> Result<Test> {
    let size = whole_number(operand).filter(|size| (0..=i32::MAX.into()).contains(size));
    size.map(|size| Test::Size(size as usize))
        .ok_or_else(|| bad_value("$size needs a whole number from 0 to 2147483647"))
}

fn modulus(operand: Value) -> Result<Test> {
    let numbers = array_for("$mod", operand)?.map(|n| n.as_number().and_then(number::truncate));
    match numbers.take(3).collect::<Vec<_>>()[..] {
        [Some(divisor), Some(remainder)] if divisor != 0 => Ok(Test::Mod { divisor, remainder }),
        _ => Err(bad_value("$mod needs [divisor, remainder]: finite numbers, the first not 0")),
    }
}

fn types(operand: Value) -> Result<Test> {
    let mut kinds = Vec::new();
    for name in elements(operand).map_or_else(|| vec![operand], Iterator::collect) {
        match name.as_str() {
            Some("number") => kinds.extend(NUMBER_TYPES),
            _ => kinds.push(element_type(name)?),
        }
    }
    if kinds.is_empty() {
        return Err(Error::refused(Code::FAILED_TO_PARSE, "$type needs at least one type"));
    }
    kinds.sort_by_key(|kind| *kind as u8);
    kinds.dedup();
    Ok(Test::Type(kinds))
}

fn element_type(operand: Value) -> Result<ElementType> {
    if operand.as_str().is_none() && operand.as_number().is_none() {
        return Err(wrong_type(Code::TYPE_MISMATCH, "$type", "a name or a number", Some(operand)));
    }
    // MinKey is stored as 255 and asked for as -1.
    let is_meant = |kind: &ElementType| whole_number(operand) == Some((*kind as i8).into());
    let numbered = || TYPE_NAMES.into_iter().map(|(_, kind)| kind).find(is_meant);
    (operand.as_str().map_or_else(numbered, type_named))
        .ok_or_else(|| bad_value(format!("{} is no type", operand.to_bson())))
}

pub(super) fn type_named(name: &str) -> Option<ElementType> {
    TYPE_NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, kind)| kind)
}
