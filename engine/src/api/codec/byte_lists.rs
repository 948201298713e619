//! Recognising a `Vec<u8>`. To serde it is a list of numbers, and as such it takes up to 13 bytes for each.

use crate::error::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{MAX_DEPTH, MAX_DOCUMENT_BYTES, Number, Value, fields};
use serde::ser::{Impossible, Serialize, Serializer};
use std::fmt::Error as NoByte;

/// Refuses a document that is too large only because of its lists of bytes, and names the fix.
#[inline]
pub(super) fn check_size(document: &RawDocument, type_name: &str) -> Result<()> {
    let bytes = document.as_bytes().len();
    if bytes <= MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    let mut lists = ByteListsFound::default();
    lists.search(Value::of_document(document), &mut Vec::new());
    if bytes - lists.excess > MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    let message = format!(
        "a `{type_name}` takes {bytes} bytes, and a document may have {MAX_DOCUMENT_BYTES}. Its field {:?} is \
         a list of bytes, and serde stores each as a number. Mark a `Vec<u8>` with \
         `#[serde(with = \"serde_bytes\")]`, or use `bson::Binary`",
        lists.longest.1
    );
    Err(Error::refused(Code::BSON_OBJECT_TOO_LARGE, message))
}

#[derive(Default)]
struct ByteListsFound {
    /// What they take beyond their bytes.
    excess: usize,
    /// The size and the path of the longest.
    longest: (usize, String),
}

impl ByteListsFound {
    fn search<'a>(&mut self, value: Value<'a>, path: &mut Vec<&'a [u8]>) {
        let is_byte =
            |(_, item): (_, Value)| matches!(item.as_number(), Some(Number::Int(0..=255)));
        let Some(members) = value.as_document().map(fields).or(value.as_array()) else { return };
        if value.as_array().is_some_and(|mut items| items.all(is_byte)) {
            let size = value.payload().len();
            self.excess += size - members.count();
            if size > self.longest.0 {
                self.longest = (size, String::from_utf8_lossy(&path.join(&b'.')).into_owned());
            }
        } else if path.len() < MAX_DEPTH {
            for (name, member) in members {
                path.push(name);
                self.search(member, path);
                path.pop();
            }
        }
    }
}

/// The number that `item` is, if it is a `u8`.
#[inline]
pub(super) fn as_byte(item: &impl Serialize) -> Option<u8> {
    item.serialize(OnlyByte).ok()
}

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
