//! What a cache's entries and its locks are known by.

use bson::spec::BinarySubtype;
use bson::{Binary, Bson};

/// A key in a [`Cache`](super::Cache). Strings, integers and bytes convert into it.
///
/// Integers are equal whatever their types. `"1"`, `1` and `b"1"` are three keys.
#[derive(Clone, Debug)]
pub struct Key(pub(super) Bson);

impl Key {
    /// For the Python package, which has further kinds of key.
    #[doc(hidden)]
    pub fn of_bson(id: Bson) -> Self {
        Self(id)
    }
}

macro_rules! keys {
    ($($($kind:ty),+ => |$key:ident| $id:expr;)*) => {$(keys!(@each $($kind),+ => |$key| $id);)*};
    (@each $($kind:ty),+ => |$key:ident| $id:expr) => {$(
        impl From<$kind> for Key {
            fn from($key: $kind) -> Self {
                Self($id)
            }
        }
    )+};
}

keys! {
    String => |text| Bson::String(text);
    &str, &String => |text| Bson::String(text.to_owned());
    i64 => |number| Bson::Int64(number);
    i8, i16, i32, u8, u16, u32 => |number| Bson::Int64(number.into());
    u64 => |number| unsigned(number);
    usize => |number| unsigned(number as u64);
    Vec<u8> => |bytes| binary(bytes);
    &[u8], &Vec<u8> => |bytes| binary(bytes.to_vec());
    &Key => |key| key.0.clone();
}

impl<const N: usize> From<[u8; N]> for Key {
    fn from(bytes: [u8; N]) -> Self {
        Self(binary(bytes.into()))
    }
}

impl<const N: usize> From<&[u8; N]> for Key {
    fn from(bytes: &[u8; N]) -> Self {
        Self(binary(bytes.into()))
    }
}

fn binary(bytes: Vec<u8>) -> Bson {
    Binary { subtype: BinarySubtype::Generic, bytes }.into()
}

/// BSON's integers are signed, and its decimals have room for the rest.
fn unsigned(number: u64) -> Bson {
    number.try_into().map(Bson::Int64).unwrap_or_else(|_| {
        let decimal = number.to_string().parse().map(Bson::Decimal128);
        decimal.unwrap_or_else(|_| unreachable!("a decimal has 34 digits"))
    })
}
