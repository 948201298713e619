//! Serializing a value of any depth without overflowing the stack.
//!
//! serde recurses once a level, and the BSON serializer sets no limit. The wrappers here pass
//! every call through and count the levels on the way down. For a cache they hand each list to `byte_lists`.

use super::byte_lists::join;
use crate::error::Result;
use ebbdb_index::{Invalid, MAX_DEPTH};
use serde::ser::{self, Serialize, SerializeSeq, Serializer};
use std::cell::Cell;

/// Dates and other BSON scalars pass through serde as small structs, so this is a little over the
/// real limit, which the finished bytes are checked against.
const MAX_LEVELS: usize = MAX_DEPTH + 4;

/// `Some` and newtypes make no level in BSON, yet a chain of them recurses all the same.
const MAX_WRAPPERS: usize = 8 * MAX_DEPTH;

/// How a `Vec<u8>` and its like are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ByteLists {
    /// As serde has it, and so as MongoDB's driver does.
    AsArrays,
    AsBinary,
}

#[derive(Clone, Copy)]
struct Depth<'a> {
    levels: usize,
    wrappers: usize,
    exceeded: &'a Cell<bool>,
    byte_lists: ByteLists,
}

impl<'a> Depth<'a> {
    fn nested<T: ?Sized>(self, value: &'a T) -> DepthLimited<'a, T> {
        DepthLimited { value, depth: Self { levels: self.levels + 1, ..self } }
    }

    fn wrapped<T: ?Sized>(self, value: &'a T) -> DepthLimited<'a, T> {
        DepthLimited { value, depth: Self { wrappers: self.wrappers + 1, ..self } }
    }
}

pub(super) struct DepthLimited<'a, T: ?Sized> {
    value: &'a T,
    depth: Depth<'a>,
}

impl<T> DepthLimited<'_, T> {
    /// Gives `serialize` a stand-in for `value`, and fails if it went too deep.
    pub fn serialize_with<R>(
        value: &T,
        byte_lists: ByteLists,
        serialize: impl FnOnce(&DepthLimited<T>) -> R,
    ) -> Result<R> {
        let exceeded = Cell::new(false);
        let depth = Depth { levels: 0, wrappers: 0, exceeded: &exceeded, byte_lists };
        let serialized = serialize(&DepthLimited { value, depth });
        if exceeded.get() { Err(Invalid::TooDeep(MAX_DEPTH).into()) } else { Ok(serialized) }
    }
}

impl<T: Serialize + ?Sized> Serialize for DepthLimited<'_, T> {
    fn serialize<S: Serializer>(&self, inner: S) -> Result<S::Ok, S::Error> {
        let depth = self.depth;
        if depth.levels > MAX_LEVELS || depth.wrappers > MAX_WRAPPERS {
            depth.exceeded.set(true);
            return Err(ser::Error::custom(Invalid::TooDeep(MAX_DEPTH)));
        }
        self.value.serialize(Counting { inner, depth })
    }
}

/// A serializer, or one of its compound states, that knows how deep it is.
struct Counting<'a, S> {
    inner: S,
    depth: Depth<'a>,
}

macro_rules! pass_scalars {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        fn $method(self, $($name: $kind),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($name),*)
        }
    )*};
}

macro_rules! open_compounds {
    ($($method:ident($($name:ident: $kind:ty),*) -> $state:ident;)*) => {$(
        type $state = Counting<'a, S::$state>;

        fn $method(self, $($name: $kind),*) -> Result<Self::$state, S::Error> {
            Ok(Counting { inner: self.inner.$method($($name),*)?, depth: self.depth })
        }
    )*};
}

macro_rules! pass_inner_values {
    ($($method:ident($($name:ident: $kind:ty),*) as $step:ident;)*) => {$(
        fn $method<T>(self, $($name: $kind,)* value: &T) -> Result<S::Ok, S::Error>
        where
            T: Serialize + ?Sized,
        {
            self.inner.$method($($name,)* &self.depth.$step(value))
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Counting<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    pass_scalars! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    pass_inner_values! {
        serialize_some() as wrapped;
        serialize_newtype_struct(name: Name) as wrapped;
        serialize_newtype_variant(name: Name, index: u32, variant: Name) as nested;
    }

    open_compounds! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeStructVariant;
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let mut items = items.into_iter();
        if self.depth.byte_lists == ByteLists::AsBinary {
            return join(items, self);
        }
        let mut list = self.serialize_seq(None)?;
        items.try_for_each(|item| list.serialize_element(&item))?;
        list.end()
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! count_compounds {
    ($($state:ident { $($method:ident($($name:ident: $kind:ty)?)),+ })*) => {$(
        impl<S: ser::$state> ser::$state for Counting<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T>(&mut self, $($name: $kind,)? value: &T) -> Result<(), S::Error>
            where
                T: Serialize + ?Sized,
            {
                self.inner.$method($($name,)? &self.depth.nested(value))
            })+

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

count_compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(key: Name) }
    SerializeStructVariant { serialize_field(key: Name) }
}
