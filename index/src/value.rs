//! A borrowed view of BSON that has passed [`validate`](crate::validate).
//!
//! The `bson` crate checks every name and string each time it reads one. Stored documents were
//! checked on entry, so this view skips that work. Malformed bytes end an iteration or give `None`.

use crate::{DocumentBuilder, Number, OwnedValue};
use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{Bson, Decimal128, RawDocument};

/// One BSON value: its type, and the bytes that follow its name in a document.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a> {
    kind: ElementType,
    payload: &'a [u8],
}

impl<'a> Value<'a> {
    /// BSON's null.
    pub const NULL: Self = Self::new(ElementType::Null, &[]);
    /// BSON's deprecated undefined, which is also the index key of an empty array.
    pub const UNDEFINED: Self = Self::new(ElementType::Undefined, &[]);
    /// The value below all others.
    pub const MIN_KEY: Self = Self::new(ElementType::MinKey, &[]);
    /// The value above all others.
    pub const MAX_KEY: Self = Self::new(ElementType::MaxKey, &[]);

    /// A value from its bytes as a document holds them, any length prefix and terminator included.
    #[inline]
    pub const fn new(kind: ElementType, payload: &'a [u8]) -> Self {
        Self { kind, payload }
    }

    /// A document as a value.
    #[inline]
    pub fn of_document(document: &'a RawDocument) -> Self {
        Self::new(ElementType::EmbeddedDocument, document.as_bytes())
    }

    /// The BSON type.
    #[inline]
    pub fn kind(self) -> ElementType {
        self.kind
    }

    /// The bytes as a document holds them.
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        self.payload
    }

    /// The embedded document. An array gives `None`.
    #[inline]
    pub fn as_document(self) -> Option<&'a RawDocument> {
        RawDocument::from_bytes(self.payload_of(ElementType::EmbeddedDocument)?).ok()
    }

    /// The elements of an array, each with its position as a name.
    #[inline]
    pub fn as_array(self) -> Option<Fields<'a>> {
        self.payload_of(ElementType::Array).map(Fields::of_bytes)
    }

    /// The text of a string. A symbol gives `None`.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(text_of(self.payload_of(ElementType::String)?)).ok()
    }

    /// The bytes of a string or a symbol, without the cost of checking their UTF-8 again.
    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        matches!(self.kind, ElementType::String | ElementType::Symbol)
            .then(|| text_of(self.payload))
    }

    /// The bytes of a binary value, after its subtype.
    #[inline]
    pub fn as_binary(self) -> Option<&'a [u8]> {
        self.payload_of(ElementType::Binary)?.get(5..)
    }

    /// The boolean.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        Some(*self.payload_of(ElementType::Boolean)?.first()? != 0)
    }

    /// The date, in milliseconds since the Unix epoch.
    #[inline]
    pub fn as_date(self) -> Option<i64> {
        Some(i64::from_le_bytes(*self.payload_of(ElementType::DateTime)?.first_chunk()?))
    }

    /// The number, of any of the four numeric types.
    #[inline]
    pub fn as_number(self) -> Option<Number> {
        let bytes = self.payload;
        Some(match self.kind {
            ElementType::Int32 => Number::Int(i32::from_le_bytes(*bytes.first_chunk()?)),
            ElementType::Int64 => Number::Long(i64::from_le_bytes(*bytes.first_chunk()?)),
            ElementType::Double => Number::Double(f64::from_le_bytes(*bytes.first_chunk()?)),
            ElementType::Decimal128 => {
                Number::Decimal(Decimal128::from_bytes(*bytes.first_chunk()?))
            }
            _ => return None,
        })
    }

    /// A copy that owns its bytes.
    pub fn to_owned(self) -> OwnedValue {
        OwnedValue::from(self)
    }

    /// The decoded value. Malformed bytes give null.
    #[inline]
    pub fn to_bson(self) -> Bson {
        // Every insert reports its `_id`, which is nearly always one of these.
        match (self.kind, self.payload.try_into()) {
            (ElementType::ObjectId, Ok(bytes)) => ObjectId::from_bytes(bytes).into(),
            (ElementType::String, _) => self.as_str().map_or(Bson::Null, Bson::from),
            _ => self.decode(),
        }
    }

    fn decode(self) -> Bson {
        let mut holder = DocumentBuilder::with_capacity(self.payload.len() + 8);
        holder.append("", self);
        let holder = holder.finish();
        let raw = holder.get("").ok().flatten();
        raw.and_then(|raw| Bson::try_from(raw).ok()).unwrap_or(Bson::Null)
    }

    /// A timestamp as the number that orders it: seconds, then increment.
    pub(crate) fn timestamp_order(self) -> u64 {
        self.payload.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    /// The text and the scope document of JavaScript code with a scope.
    pub(crate) fn code_and_scope(self) -> (&'a [u8], &'a [u8]) {
        let parts = self.payload.get(4..).and_then(|rest| {
            let (code, scope) = rest.split_at_checked(length_prefix(rest)? + 4)?;
            Some((text_of(code), scope))
        });
        parts.unwrap_or_default()
    }

    #[inline]
    fn payload_of(self, kind: ElementType) -> Option<&'a [u8]> {
        (self.kind == kind).then_some(self.payload)
    }
}

/// The names and values of a document or an array, in order.
#[derive(Clone, Debug, Default)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn of_bytes(document: &'a [u8]) -> Self {
        Self { rest: document.get(4..).unwrap_or_default() }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, value, rest) = split_element(self.rest)?;
        self.rest = rest;
        Some((name, value))
    }
}

/// The fields of `document`, in order.
#[inline]
pub fn fields(document: &RawDocument) -> Fields<'_> {
    Fields::of_bytes(document.as_bytes())
}

/// The field of `document` that is called `name`. A dot in the name is an ordinary character.
#[inline]
pub fn field(document: &RawDocument, name: impl AsRef<[u8]>) -> Option<Value<'_>> {
    let wanted = name.as_ref();
    fields(document).find(|(name, _)| same_name(name, wanted)).map(|(_, value)| value)
}

/// The field `name`, if `document` has no other.
#[inline]
pub fn only_field(document: &RawDocument, name: impl AsRef<[u8]>) -> Option<Value<'_>> {
    let mut all = fields(document);
    let (first, value) = all.next()?;
    (same_name(first, name.as_ref()) && all.next().is_none()).then_some(value)
}

/// Whether two field names are equal. It settles all but long ones without calling `memcmp`.
#[inline]
pub fn same_name(a: &[u8], b: &[u8]) -> bool {
    // Compares the first and the last N bytes. That is all of them, if the length is N to 2N.
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            ..2 => a.first() == b.first(),
            2..4 => same_ends::<2>(a, b),
            4..8 => same_ends::<4>(a, b),
            8..=16 => same_ends::<8>(a, b),
            _ => same_ends::<8>(a, b) && a == b,
        }
}

/// The first element of `bytes` as its name and value, and the bytes after it.
#[inline(always)]
pub(crate) fn split_element(bytes: &[u8]) -> Option<(&[u8], Value<'_>, &[u8])> {
    let (&tag, rest) = bytes.split_first()?;
    let Layout { kind, fixed, is_prefixed } = LAYOUTS[usize::from(tag)]?;
    let (name, rest) = split_c_string(rest)?;
    let len = if is_prefixed {
        length_prefix(rest)? + usize::from(fixed)
    } else if kind == ElementType::RegularExpression {
        regex_len(rest)?
    } else {
        usize::from(fixed)
    };
    let (payload, rest) = rest.split_at_checked(len)?;
    Some((name, Value::new(kind, payload), rest))
}

/// How long the payload of a type is.
#[derive(Clone, Copy)]
struct Layout {
    kind: ElementType,
    fixed: u8,
    /// Whether it begins with a length, which adds to `fixed`.
    is_prefixed: bool,
}

/// By type byte. A `match` here would be an indirect jump for every field of every document.
static LAYOUTS: [Option<Layout>; 256] = {
    use ElementType::*;
    let groups: [(&[ElementType], u8, bool); 10] = [
        (&[Null, Undefined, MinKey, MaxKey, RegularExpression], 0, false),
        (&[Boolean], 1, false),
        (&[Int32], 4, false),
        (&[Double, DateTime, Timestamp, Int64], 8, false),
        (&[ObjectId], 12, false),
        (&[Decimal128], 16, false),
        (&[EmbeddedDocument, Array, JavaScriptCodeWithScope], 0, true),
        (&[String, Symbol, JavaScriptCode], 4, true),
        (&[Binary], 5, true),
        (&[DbPointer], 16, true),
    ];
    let (mut layouts, mut groups) = ([None; 256], groups.as_slice());
    while let [(kinds, fixed, is_prefixed), later_groups @ ..] = groups {
        let mut kinds = *kinds;
        while let [kind, later_kinds @ ..] = kinds {
            layouts[*kind as usize] =
                Some(Layout { kind: *kind, fixed: *fixed, is_prefixed: *is_prefixed });
            kinds = later_kinds;
        }
        groups = later_groups;
    }
    layouts
};

#[cold]
fn regex_len(bytes: &[u8]) -> Option<usize> {
    let (_pattern, rest) = split_c_string(bytes)?;
    let (_options, rest) = split_c_string(rest)?;
    Some(bytes.len() - rest.len())
}

#[inline(always)]
fn split_c_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = first_zero(bytes)?;
    Some((bytes.get(..end)?, bytes.get(end + 1..)?))
}

/// Looks at eight bytes at a time. Names are too short to repay a call of `memchr`.
#[inline(always)]
fn first_zero(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xFF;
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // The lowest bit that is left belongs to the first byte that borrowed, which is a zero.
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(index * 8 + zeros.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + tail.iter().position(|&byte| byte == 0)?)
}

/// The length at the front of `bytes`, unless it is negative.
#[inline(always)]
pub(crate) fn length_prefix(bytes: &[u8]) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()
}

/// A string's payload without its length and terminator.
#[inline]
pub(crate) fn text_of(payload: &[u8]) -> &[u8] {
    match payload {
        [_, _, _, _, text @ .., _] => text,
        _ => &[],
    }
}
