//! Values, their order and their keys, checked against plain code that shares nothing with them.
#![cfg(test)]

mod arbitrary;
mod index_keys;
mod key_order;
mod reference;
mod validation;
mod views;

use bson::Bson;
use ebbdb_index::{Direction, OwnedValue, encode_key};

fn owned(value: impl Into<Bson>) -> OwnedValue {
    OwnedValue::from_bson(&value.into()).expect("an encodable value")
}

fn key(value: impl Into<Bson>, direction: Direction) -> Vec<u8> {
    let mut key = Vec::new();
    encode_key(owned(value).as_value(), direction, &mut key);
    key
}
