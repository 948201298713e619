//! Reading a binary value into a `Vec<u8>`, which asks serde for a list and takes nothing else.
//!
//! The wrappers here pass every call through, and wrap whatever goes one level further down.

use super::marks::Marks;
use bson::{RawDeserializer, RawDocument};
use serde::de::value::SeqDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use std::fmt;

/// Reads a `T` in which a list of bytes may be stored as a binary value.
pub fn deserialize_splitting<T: DeserializeOwned>(stored: &RawDocument) -> bson::error::Result<T> {
    T::deserialize(Wrapped(RawDeserializer::new(stored.as_bytes())?, &Marks::of(stored)))
}

/// A deserializer, a seed, or the access to a list, a map or an enum.
struct Wrapped<'m, T>(T, &'m Marks);

struct Visiting<'m, V> {
    inner: V,
    marks: &'m Marks,
    wants: Wants,
}

/// What a type has asked for.
#[derive(Clone, Copy, PartialEq)]
enum Wants {
    List,
    Anything,
    Other,
}

macro_rules! pass_requests {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* inner: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($name,)* Visiting { inner, marks: self.1, wants: Wants::Other })
        }
    )*};
}

type Name = &'static str;
type Names = &'static [Name];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Wrapped<'_, D> {
    type Error = D::Error;

    fn deserialize_seq<V: Visitor<'de>>(self, inner: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_seq(Visiting { inner, marks: self.1, wants: Wants::List })
    }

    fn deserialize_any<V: Visitor<'de>>(self, inner: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(Visiting { inner, marks: self.1, wants: Wants::Anything })
    }

    pass_requests! {
        deserialize_bool(); deserialize_char(); deserialize_f32(); deserialize_f64();
        deserialize_i8(); deserialize_i16(); deserialize_i32(); deserialize_i64(); deserialize_i128();
        deserialize_u8(); deserialize_u16(); deserialize_u32(); deserialize_u64(); deserialize_u128();
        deserialize_str(); deserialize_string(); deserialize_bytes(); deserialize_byte_buf();
        deserialize_option(); deserialize_unit(); deserialize_map();
        deserialize_identifier(); deserialize_ignored_any();
        deserialize_unit_struct(name: Name);
        deserialize_newtype_struct(name: Name);
        deserialize_tuple(len: usize);
        deserialize_tuple_struct(name: Name, len: usize);
        deserialize_struct(name: Name, fields: Names);
        deserialize_enum(name: Name, variants: Names);
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! pass_values {
    ($($method:ident($($name:ident: $kind:ty)?);)*) => {$(
        fn $method<E: Error>(self, $($name: $kind)?) -> Result<V::Value, E> {
            self.inner.$method($($name)?)
        }
    )*};
}

macro_rules! offer_bytes {
    ($($method:ident($kind:ty);)*) => {$(
        fn $method<E: Error>(self, bytes: $kind) -> Result<V::Value, E> {
            if self.wants == Wants::List || (self.wants == Wants::Anything && self.marks.is_list(&bytes)) {
                self.inner.visit_seq(SeqDeserializer::new(bytes.iter().copied()))
            } else {
                self.inner.$method(bytes)
            }
        }
    )*};
}

macro_rules! wrap_inner {
    ($($method:ident($bound:ident);)*) => {$(
        fn $method<A: $bound<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
            self.inner.$method(Wrapped(inner, self.marks))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Visiting<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    // serde passes narrower numbers on to these.
    pass_values! {
        visit_bool(flag: bool); visit_i32(number: i32); visit_i64(number: i64); visit_u8(number: u8);
        visit_u32(number: u32); visit_u64(number: u64); visit_f64(number: f64);
        visit_str(text: &str); visit_borrowed_str(text: &'de str); visit_string(text: String);
        visit_none(); visit_unit();
    }

    offer_bytes! {
        visit_bytes(&[u8]); visit_borrowed_bytes(&'de [u8]); visit_byte_buf(Vec<u8>);
    }

    wrap_inner! {
        visit_some(Deserializer); visit_newtype_struct(Deserializer);
        visit_seq(SeqAccess); visit_map(MapAccess); visit_enum(EnumAccess);
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Wrapped<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Wrapped(from, self.1))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Wrapped<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(Wrapped(seed, self.1))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Wrapped<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(Wrapped(seed, self.1))
    }
}

impl<'de, 'm, A: EnumAccess<'de>> EnumAccess<'de> for Wrapped<'m, A> {
    type Error = A::Error;
    type Variant = Wrapped<'m, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(name, variant)| (name, Wrapped(variant, self.1)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Wrapped<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(Wrapped(seed, self.1))
    }

    pass_requests! {
        tuple_variant(len: usize);
        struct_variant(fields: Names);
    }
}
