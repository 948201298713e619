//! MongoDB's order, stated slowly over decoded values, with numbers as exact fractions.

use bson::{Bson, Document};
use num_bigint::BigInt;
use std::cmp::Ordering;

pub fn rank(value: &Bson) -> i32 {
    match value {
        Bson::MinKey => -1,
        Bson::Undefined => 0,
        Bson::Null => 5,
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) => 10,
        Bson::String(_) | Bson::Symbol(_) => 15,
        Bson::Document(_) => 20,
        Bson::Array(_) => 25,
        Bson::Binary(_) => 30,
        Bson::ObjectId(_) => 35,
        Bson::Boolean(_) => 40,
        Bson::DateTime(_) => 45,
        Bson::Timestamp(_) => 47,
        Bson::RegularExpression(_) => 50,
        Bson::DbPointer(_) => 55,
        Bson::JavaScriptCode(_) => 60,
        Bson::JavaScriptCodeWithScope(_) => 65,
        Bson::MaxKey => 127,
    }
}

pub fn compare(a: &Bson, b: &Bson) -> Ordering {
    use Bson::*;
    match (a, b) {
        _ if rank(a) != rank(b) => rank(a).cmp(&rank(b)),
        (MinKey | Undefined | Null | MaxKey, _) => Ordering::Equal,
        (String(a) | Symbol(a) | JavaScriptCode(a), String(b) | Symbol(b) | JavaScriptCode(b)) => {
            a.cmp(b)
        }
        (Document(a), Document(b)) => compare_documents(a, b),
        (Array(a), Array(b)) => first_difference(a.iter().zip(b).map(|(a, b)| compare(a, b)))
            .then(a.len().cmp(&b.len())),
        (Binary(a), Binary(b)) => {
            let order = |b: &bson::Binary| (b.bytes.len(), u8::from(b.subtype), b.bytes.clone());
            order(a).cmp(&order(b))
        }
        (ObjectId(a), ObjectId(b)) => a.bytes().cmp(&b.bytes()),
        (Boolean(a), Boolean(b)) => a.cmp(b),
        (DateTime(a), DateTime(b)) => a.cmp(b),
        (Timestamp(a), Timestamp(b)) => (a.time, a.increment).cmp(&(b.time, b.increment)),
        (RegularExpression(a), RegularExpression(b)) => {
            (a.pattern.as_str(), a.options.as_str()).cmp(&(b.pattern.as_str(), b.options.as_str()))
        }
        (DbPointer(_), DbPointer(_)) => pointer_order(a).cmp(&pointer_order(b)),
        (JavaScriptCodeWithScope(a), JavaScriptCodeWithScope(b)) => {
            a.code.cmp(&b.code).then_with(|| compare_documents(&a.scope, &b.scope))
        }
        _ => match (Real::of(a), Real::of(b)) {
            (Real::Fraction(a, a_under), Real::Fraction(b, b_under)) => {
                (a * b_under).cmp(&(b * a_under))
            }
            (a, b) => a.cmp(&b),
        },
    }
}

pub fn is_nan(value: &Bson) -> bool {
    compare(value, &Bson::Double(f64::NAN)).is_eq()
}

pub fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

fn compare_documents(a: &Document, b: &Document) -> Ordering {
    let fields = a.iter().zip(b).map(|((a_name, a), (b_name, b))| {
        (rank(a), a_name).cmp(&(rank(b), b_name)).then_with(|| compare(a, b))
    });
    first_difference(fields).then(a.len().cmp(&b.len()))
}

/// The parts of a DBPointer are private, but its JSON shows them.
fn pointer_order(pointer: &Bson) -> (usize, String, String) {
    let json = &pointer.clone().into_canonical_extjson()["$dbPointer"];
    let namespace = json["$ref"].as_str().expect("a namespace");
    (namespace.len(), namespace.to_owned(), json["$id"].to_string())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Real {
    NaN,
    MinusInfinity,
    Fraction(BigInt, BigInt),
    Infinity,
}

impl Real {
    fn of(number: &Bson) -> Self {
        match *number {
            Bson::Int32(n) => Self::Fraction(n.into(), 1.into()),
            Bson::Int64(n) => Self::Fraction(n.into(), 1.into()),
            Bson::Double(n) => Self::of_double(n),
            Bson::Decimal128(n) => Self::of_decimal(&n.to_string()),
            _ => panic!("{number} is no number"),
        }
    }

    fn of_double(n: f64) -> Self {
        if n.is_nan() {
            return Self::NaN;
        } else if n.is_infinite() {
            return if n < 0.0 { Self::MinusInfinity } else { Self::Infinity };
        }
        let (exponent, bits) = ((n.to_bits() >> 52 & 0x7FF) as i32, n.to_bits() & ((1 << 52) - 1));
        let digits = BigInt::from(if exponent == 0 { bits } else { bits | 1 << 52 });
        Self::scaled(if n < 0.0 { -digits } else { digits }, 2, exponent.max(1) - 1075)
    }

    fn of_decimal(text: &str) -> Self {
        if text.ends_with("NaN") || text.ends_with("Infinity") {
            return Self::of_double(text.parse().expect("a special value"));
        }
        let (digits, exponent) = text.split_once('E').unwrap_or((text, "0"));
        let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        let exponent: i32 = exponent.parse().expect("an exponent");
        Self::scaled(digits.replace('.', "").parse().expect("digits"), 10, exponent - places)
    }

    fn scaled(digits: BigInt, base: u32, exponent: i32) -> Self {
        let power = |exponent: i32| BigInt::from(base).pow(exponent.max(0) as u32);
        Self::Fraction(digits * power(exponent), power(-exponent))
    }
}
