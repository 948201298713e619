//! The update operators: how each reads its operand, and what it does to one value.

use super::apply::Pass;
use super::array::{self, Push, Removal};
use super::tree::Leaf;
use crate::query::number::{self, Operation};
use crate::query::path::{Path, position};
use crate::query::value::{bad_value, document_for, elements, identical, is_array, wrong_type};
use crate::{Code, Error, Result};
use bson::spec::ElementType;
use bson::{DateTime, RawDocument};
use ebbdb_index::{Collation, Number, OwnedValue, Value, compare, field, fields, only_field};
use std::cmp::Ordering;

/// One operator with its operand.
#[derive(Debug)]
pub(super) enum Modifier {
    Set(OwnedValue),
    SetOnInsert(OwnedValue),
    Unset,
    /// `$inc` or `$mul`.
    Arithmetic(Operation, Number),
    /// `$min` or `$max`: sets the value if it compares so to the old one.
    Extreme(Ordering, OwnedValue),
    CurrentDate(fn(DateTime) -> OwnedValue),
    Bit(Vec<(BitOperation, Number)>),
    /// The new place of a renamed field. The old one gets an `Unset`.
    RenameFrom(Path),
    Push(Push),
    AddToSet(Vec<OwnedValue>),
    /// `$pull`, `$pullAll` or `$pop`.
    Remove(Removal),
}

type BitOperation = fn(i64, i64) -> i64;

/// What a path leads to.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Holds(Value<'a>),
    /// Nothing yet.
    Absent,
    /// Nothing, and nothing can be put there: the path runs into a value that has no such field.
    Blocked,
}

/// What becomes of a place.
pub(super) enum Change {
    Keep,
    Set(OwnedValue),
    Remove,
}

impl<'a> Place<'a> {
    pub fn value(self) -> Option<Value<'a>> {
        match self {
            Self::Holds(value) => Some(value),
            Self::Absent | Self::Blocked => None,
        }
    }
}

impl Change {
    pub fn new_value(&self) -> Option<Value<'_>> {
        match self {
            Self::Set(value) => Some(value.as_value()),
            Self::Keep | Self::Remove => None,
        }
    }
}

impl Modifier {
    /// The function that reads this operator's operands. `$rename` has two paths, and no such one.
    pub fn parser(operator: &str) -> Option<fn(Value, &Collation) -> Result<Self>> {
        Some(match operator {
            "$set" => |operand, _| Ok(Self::Set(operand.to_owned())),
            "$setOnInsert" => |operand, _| Ok(Self::SetOnInsert(operand.to_owned())),
            "$unset" => |_, _| Ok(Self::Unset),
            "$inc" => {
                |operand, _| Ok(Self::Arithmetic(Operation::Add, number_for("$inc", operand)?))
            }
            "$mul" => {
                |operand, _| Ok(Self::Arithmetic(Operation::Multiply, number_for("$mul", operand)?))
            }
            "$min" => |operand, _| Ok(Self::Extreme(Ordering::Less, operand.to_owned())),
            "$max" => |operand, _| Ok(Self::Extreme(Ordering::Greater, operand.to_owned())),
            "$currentDate" => |operand, _| parse_current_date(operand),
            "$bit" => |operand, _| parse_bit(operand),
            "$push" => |operand, _| Push::parse(operand).map(Self::Push),
            "$addToSet" => {
                |operand, collation| array::parse_members(operand, collation).map(Self::AddToSet)
            }
            "$pull" => {
                |operand, collation| Removal::parse_pull(operand, collation).map(Self::Remove)
            }
            "$pullAll" => {
                |operand, collation| Removal::parse_pull_all(operand, collation).map(Self::Remove)
            }
            "$pop" => |operand, _| Removal::parse_pop(operand).map(Self::Remove),
            _ => return None,
        })
    }

    /// Whether MongoDB leaves `old` in place, and counts no change, where the result is `new`.
    fn leaves(&self, old: Value, new: Value) -> bool {
        match self {
            Self::Arithmetic(..) => is_same_number(old, new),
            Self::CurrentDate(_) => false,
            Self::Push(push) if push.acts_on(old) => false,
            _ => identical(old, new),
        }
    }
}

impl Leaf {
    pub fn apply(&self, place: Place, pass: Pass) -> Result<Change> {
        let old = place.value();
        let new = match &self.modifier {
            Modifier::Unset => return Ok(old.map_or(Change::Keep, |_| Change::Remove)),
            Modifier::SetOnInsert(_) if !pass.is_insert => return Ok(Change::Keep),
            Modifier::Remove(_) if matches!(place, Place::Absent) => return Ok(Change::Keep),
            Modifier::Set(value) | Modifier::SetOnInsert(value) => value.clone(),
            Modifier::Arithmetic(operation, operand) => {
                calculate(*operation, &self.path, old, *operand)?
            }
            Modifier::Extreme(wanted, value) => {
                if old.is_some_and(|old| pass.collation().compare(value.as_value(), old) != *wanted)
                {
                    return Ok(Change::Keep);
                }
                value.clone()
            }
            Modifier::CurrentDate(convert) => convert(pass.context.now),
            Modifier::Bit(operations) => self.change_bits(old, operations)?,
            Modifier::RenameFrom(from) => match renamed(pass.root, from)? {
                Some(_) if pass.in_array => return Err(rename_in_array(&self.path)),
                Some(value) => value.to_owned(),
                None => return Ok(Change::Keep),
            },
            Modifier::Push(push) => {
                push.apply(self.array(old, Code::BAD_VALUE)?, pass.collation())?
            }
            Modifier::AddToSet(members) => {
                array::add_to_set(self.array(old, Code::BAD_VALUE)?, members, pass.collation())?
            }
            Modifier::Remove(removal) => {
                removal.apply(self.array(old, removal.not_array())?, pass.collation())?
            }
        };
        match place {
            Place::Blocked => Err(not_viable(&self.path)),
            Place::Holds(old) if self.modifier.leaves(old, new.as_value()) => Ok(Change::Keep),
            _ => Ok(Change::Set(new)),
        }
    }

    /// The elements of the old array. A missing one counts as empty.
    fn array<'a>(&self, old: Option<Value<'a>>, code: Code) -> Result<Vec<Value<'a>>> {
        let elements = old.map_or(Some(Vec::new()), |old| Some(elements(old)?.collect()));
        elements.ok_or_else(|| wrong_type_at(&self.path, code, "an array", old))
    }

    fn change_bits(
        &self,
        old: Option<Value>,
        operations: &[(BitOperation, Number)],
    ) -> Result<OwnedValue> {
        let start = old.map_or(Some(Number::Int(0)), Value::as_number);
        let changed = operations.iter().fold(start, |bits, &(operate, operand)| {
            let both_ints = matches!((bits?, operand), (Number::Int(_), Number::Int(_)));
            let result = operate(number::as_integer(bits?)?, number::as_integer(operand)?);
            Some(number::integer(result, both_ints))
        });
        Ok(changed
            .ok_or_else(|| wrong_type_at(&self.path, Code::BAD_VALUE, "an int or a long", old))?
            .into())
    }
}

/// What `$inc` or `$mul` makes of the `old` value at `path`.
pub(super) fn calculate(
    operation: Operation,
    path: &str,
    old: Option<Value>,
    operand: Number,
) -> Result<OwnedValue> {
    let number = match old {
        None if operation == Operation::Add => return Ok(operand.into()),
        None => Some(Number::Int(0)),
        Some(old) => old.as_number(),
    };
    let number = number.ok_or_else(|| wrong_type_at(path, Code::TYPE_MISMATCH, "a number", old))?;
    let overflow = || bad_value(format!("the update of {path:?} overflows a long"));
    Ok(operation.checked(number, operand).ok_or_else(overflow)?.into())
}

/// Whether a calculation leaves `old` in place. So -0.0 plus 0 stays -0.0, and a decimal keeps its
/// number of digits.
pub(super) fn is_same_number(old: Value, new: Value) -> bool {
    old.kind() == new.kind() && compare(old, new).is_eq() && !number::is_nan(new)
}

fn wrong_type_at(path: &str, code: Code, wanted: &str, old: Option<Value>) -> Error {
    wrong_type(code, &format!("the update of {path:?}"), wanted, old)
}

fn number_for(operator: &str, operand: Value) -> Result<Number> {
    let not_number = || wrong_type(Code::TYPE_MISMATCH, operator, "a number", Some(operand));
    operand.as_number().ok_or_else(not_number)
}

fn parse_current_date(operand: Value) -> Result<Modifier> {
    match operand.as_document().and_then(|options| only_field(options, "$type")?.as_str()) {
        Some("timestamp") => Ok(Modifier::CurrentDate(timestamp)),
        Some("date") => Ok(Modifier::CurrentDate(Into::into)),
        _ if operand.as_bool().is_some() => Ok(Modifier::CurrentDate(Into::into)),
        _ => Err(bad_value(r#"$currentDate takes true, {$type: "date"} or {$type: "timestamp"}"#)),
    }
}

/// The increment counts milliseconds, so timestamps are in the order of the clock.
fn timestamp(now: DateTime) -> OwnedValue {
    let millis = now.timestamp_millis().max(0);
    let seconds = u32::try_from(millis / 1_000).unwrap_or(u32::MAX);
    let stamp = u64::from(seconds) << 32 | (millis.unsigned_abs() % 1_000 + 1);
    Value::new(ElementType::Timestamp, &stamp.to_le_bytes()).to_owned()
}

fn parse_bit(operand: Value) -> Result<Modifier> {
    let operation = |(name, operand): (&[u8], Value)| {
        let operate: BitOperation = match name {
            b"and" => |a, b| a & b,
            b"or" => |a, b| a | b,
            b"xor" => |a, b| a ^ b,
            _ => return None,
        };
        Some((operate, operand.as_number().filter(|n| number::as_integer(*n).is_some())?))
    };
    let operations: Option<Vec<_>> =
        fields(document_for("$bit", operand, Code::BAD_VALUE)?).map(operation).collect();
    (operations.filter(|operations| !operations.is_empty()).map(Modifier::Bit))
        .ok_or_else(|| bad_value("$bit takes `and`, `or` or `xor`, each with an int or a long"))
}

/// The value that `$rename` moves, if it is there.
fn renamed<'a>(root: &'a RawDocument, from: &Path) -> Result<Option<Value<'a>>> {
    let (mut value, mut in_array) = (Value::of_document(root), false);
    for part in from.parts() {
        in_array |= is_array(value);
        let child = match (value.as_document(), elements(value).zip(position(part))) {
            (Some(document), _) => field(document, part),
            (_, Some((mut elements, position))) => elements.nth(position),
            _ => return Err(not_viable(from.as_str())),
        };
        let Some(child) = child else { return Ok(None) };
        value = child;
    }
    if in_array { Err(rename_in_array(from.as_str())) } else { Ok(Some(value)) }
}

fn rename_in_array(path: &str) -> Error {
    bad_value(format!("$rename cannot use {path:?}, which is inside an array"))
}

fn not_viable(path: &str) -> Error {
    let message =
        format!("cannot update {path:?}: a value on the way to it cannot have that field");
    Error::refused(Code::PATH_NOT_VIABLE, message)
}
