//! MongoDB's total order of BSON values.

use crate::value::text_of;
use crate::{Fields, Value};
use bson::spec::ElementType;
use std::cmp::Ordering;

/// The place of a type in the order, from 1. The numeric types share one, as do string and symbol.
///
/// Keys on disk hold these numbers, so they never change.
#[inline]
pub fn type_rank(kind: ElementType) -> u8 {
    use ElementType::*;
    match kind {
        MinKey => 1,
        Undefined => 2,
        Null => 3,
        Int32 | Int64 | Double | Decimal128 => 4,
        String | Symbol => 5,
        EmbeddedDocument => 6,
        Array => 7,
        Binary => 8,
        ObjectId => 9,
        Boolean => 10,
        DateTime => 11,
        Timestamp => 12,
        RegularExpression => 13,
        DbPointer => 14,
        JavaScriptCode => 15,
        JavaScriptCodeWithScope => 16,
        MaxKey => 17,
    }
}

/// Orders two values by [`type_rank`] and then by content. Numbers compare by exact value, strings
/// by their bytes, and documents field by field: by type, then name, then value.
#[inline]
pub fn compare(a: Value<'_>, b: Value<'_>) -> Ordering {
    compare_types(a, b).then_with(|| compare_within_type(a, b))
}

#[inline]
fn compare_types(a: Value<'_>, b: Value<'_>) -> Ordering {
    type_rank(a.kind()).cmp(&type_rank(b.kind()))
}

fn compare_within_type(a: Value<'_>, b: Value<'_>) -> Ordering {
    use ElementType::*;
    let (a_bytes, b_bytes) = (a.payload(), b.payload());
    match a.kind() {
        MinKey | Undefined | Null | MaxKey => Ordering::Equal,
        Int32 | Int64 | Double | Decimal128 => match (a.as_number(), b.as_number()) {
            (Some(a), Some(b)) => a.compare(b),
            _ => Ordering::Equal,
        },
        String | Symbol | JavaScriptCode => text_of(a_bytes).cmp(text_of(b_bytes)),
        EmbeddedDocument => compare_fields(a_bytes, b_bytes, true),
        Array => compare_fields(a_bytes, b_bytes, false),
        Binary | DbPointer => (a_bytes.len(), a_bytes).cmp(&(b_bytes.len(), b_bytes)),
        ObjectId | Boolean | RegularExpression => a_bytes.cmp(b_bytes),
        DateTime => a.as_date().cmp(&b.as_date()),
        Timestamp => a.timestamp_order().cmp(&b.timestamp_order()),
        JavaScriptCodeWithScope => {
            let ((a_code, a_scope), (b_code, b_scope)) = (a.code_and_scope(), b.code_and_scope());
            a_code.cmp(b_code).then_with(|| compare_fields(a_scope, b_scope, true))
        }
    }
}

fn compare_fields(a: &[u8], b: &[u8], names_count: bool) -> Ordering {
    let (mut a_fields, mut b_fields) = (Fields::of_bytes(a), Fields::of_bytes(b));
    loop {
        let order = match (a_fields.next(), b_fields.next()) {
            (Some((a_name, a)), Some((b_name, b))) => compare_types(a, b)
                .then_with(|| if names_count { a_name.cmp(b_name) } else { Ordering::Equal })
                .then_with(|| compare_within_type(a, b)),
            (a, b) => return a.is_some().cmp(&b.is_some()),
        };
        if order.is_ne() {
            return order;
        }
    }
}
