//! Writing a list of bytes as one binary value.

use super::marks::JOINED;
use bson::RawBinaryRef;
use serde::ser::{Impossible, Serialize, SerializeSeq, Serializer};
use std::fmt::Error as NoByte;

/// Serializes a list. If it has only bytes, it becomes a binary value of the subtype [`JOINED`].
pub fn join<S: Serializer>(
    items: impl Iterator<Item: Serialize>,
    to: S,
) -> Result<S::Ok, S::Error> {
    let (mut items, mut bytes) = (items.peekable(), Vec::new());
    while let Some(Ok(byte)) = items.peek().map(|item| item.serialize(OnlyByte)) {
        bytes.push(byte);
        items.next();
    }
    if !bytes.is_empty() && items.peek().is_none() {
        return RawBinaryRef { subtype: JOINED.into(), bytes: &bytes }.serialize(to);
    }
    let mut list = to.serialize_seq(None)?;
    bytes.iter().try_for_each(|byte| list.serialize_element(byte))?;
    items.try_for_each(|item| list.serialize_element(&item))?;
    list.end()
}

/// Gives a `u8`, and refuses anything else.
struct OnlyByte;

macro_rules! refuse {
    ($($method:ident($($kind:ty),*) $(-> $state:ident)?;)*) => {$(
        $(type $state = Impossible<u8, NoByte>;)?

        fn $method(self, $(_: $kind),*) -> Result<refuse!(@ $($state)?), NoByte> {
            Err(NoByte)
        }
    )*};
    (@) => { u8 };
    (@ $state:ident) => { Self::$state };
}

type Name = &'static str;

impl Serializer for OnlyByte {
    type Ok = u8;
    type Error = NoByte;

    #[inline]
    fn serialize_u8(self, byte: u8) -> Result<u8, NoByte> {
        Ok(byte)
    }

    refuse! {
        serialize_bool(bool); serialize_char(char); serialize_f32(f32); serialize_f64(f64);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_str(&str); serialize_bytes(&[u8]); serialize_none(); serialize_unit();
        serialize_unit_struct(Name); serialize_unit_variant(Name, u32, Name);
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }

    fn serialize_some<T: Serialize + ?Sized>(self, _: &T) -> Result<u8, NoByte> {
        Err(NoByte)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, _: &T) -> Result<u8, NoByte> {
        Err(NoByte)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<u8, NoByte> {
        Err(NoByte)
    }
}
