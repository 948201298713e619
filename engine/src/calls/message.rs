//! The bytes of calls and replies: each value's fields in order, with no names.
//!
//! Documents travel as they are. Through serde they would not: it reads `{"$numberLong": "5"}` as 5.

use crate::operations::names;
use crate::operations::values::check_request;
use crate::storage::{Namespace, ValidDocument};
use crate::{Code, Error, Result};
use bson::{Bson, DateTime, Document, RawDocument, RawDocumentBuf};
use ebbdb_index::{DocumentBuilder, OwnedValue, Value, field};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

/// What [`Name`]s may take in all.
const MAX_NAME_BYTES: usize = 1 << 20;

pub(crate) trait Message<'a>: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(from: &mut Reader<'a>) -> Result<Self>;
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    checks_documents: bool,
}

pub(crate) fn garbled(cause: &str) -> Error {
    Error::refused(
        Code::PROTOCOL_ERROR,
        format!("a message in the store's socket is wrong: {cause}"),
    )
}

impl<'a> Reader<'a> {
    /// A guest may send anything.
    pub fn of_request(rest: &'a [u8]) -> Self {
        Self { rest, checks_documents: true }
    }

    pub fn of_reply(rest: &'a [u8]) -> Self {
        Self { rest, checks_documents: false }
    }

    pub fn take<T: Message<'a>>(&mut self) -> Result<T> {
        T::take(self)
    }

    pub fn end(self) -> Result<()> {
        self.rest.is_empty().then_some(()).ok_or_else(|| garbled("it is too long"))
    }

    fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| garbled("it is cut short"))
    }
}

/// Implements [`Message`] for a struct, given all of its fields, or for an enum, given a number for
/// each of its variants.
macro_rules! message {
    ($name:ident $(<$life:lifetime>)? { $($field:ident),* $(,)? }) => {
        impl<'a> $crate::calls::message::Message<'a> for $name $(<$life>)? {
            fn put(&self, _out: &mut Vec<u8>) {
                $($crate::calls::message::Message::put(&self.$field, _out);)*
            }

            fn take(_from: &mut $crate::calls::message::Reader<'a>) -> $crate::Result<Self> {
                Ok(Self { $($field: _from.take()?),* })
            }
        }
    };
    (enum $name:ident $(<$life:lifetime>)? {
        $($tag:literal => $variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)?
    }) => {
        impl<'a> $crate::calls::message::Message<'a> for $name $(<$life>)? {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        out.push($tag);
                        $($($crate::calls::message::Message::put($item, out);)*)?
                        $($($crate::calls::message::Message::put($field, out);)*)?
                    })*
                }
            }

            fn take(from: &mut $crate::calls::message::Reader<'a>) -> $crate::Result<Self> {
                match from.take::<u8>()? {
                    $($tag => {
                        $($(let $item = from.take()?;)*)?
                        Ok(Self::$variant $(($($item),*))? $({ $($field: from.take()?),* })?)
                    })*
                    _ => Err($crate::calls::message::garbled("it has an unknown variant")),
                }
            }
        }
    };
}

pub(crate) use message;

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'a> Message<'a> for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn take(from: &mut Reader<'a>) -> Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                bytes.copy_from_slice(from.bytes(size_of::<Self>())?);
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )*};
}

numbers!(u8, u32, u64, i32, i64, f64);

/// Implements [`Message`] for types that travel as another.
macro_rules! travels_as {
    ($($kind:ty => $other:ty: |$own:ident| $there:expr, |$sent:ident| $back:expr;)*) => {$(
        impl<'a> Message<'a> for $kind {
            fn put(&self, out: &mut Vec<u8>) {
                let $own = self;
                Message::put(&$there, out);
            }

            fn take(from: &mut Reader<'a>) -> Result<Self> {
                let $sent: $other = from.take()?;
                $back
            }
        }
    )*};
}

pub(crate) use travels_as;

travels_as! {
    bool => u8: |flag| u8::from(*flag), |byte| Ok(byte != 0);
    &'a str => &[u8]:
        |text| text.as_bytes(),
        |bytes| str::from_utf8(bytes).map_err(|_| garbled("its text is not UTF-8"));
    String => &str: |text| text.as_str(), |text| Ok(text.to_owned());
    PathBuf => &str: |path| &*path.to_string_lossy(), |text| Ok(text.into());
    DateTime => i64: |date| date.timestamp_millis(), |millis| Ok(DateTime::from_millis(millis));
    Duration => u64:
        |span| u64::try_from(span.as_nanos()).unwrap_or(u64::MAX),
        |nanos| Ok(Duration::from_nanos(nanos));
    Code => i32: |code| code.0, |number| Ok(Code(number));
    Namespace => (&str, &str):
        |name| (name.database(), name.collection()),
        |parts| names::namespace(parts.0, parts.1);
    RawDocumentBuf => &RawDocument: |own| &**own, |document| Ok(document.to_owned());
    ValidDocument => &[u8]:
        |valid| valid.document().as_bytes(),
        |bytes| ValidDocument::new(RawDocumentBuf::from_bytes(bytes.to_vec())?);
    // These come from a store, or have been encoded once already, so encoding them does not fail.
    Document => &RawDocument:
        |own| RawDocumentBuf::try_from(own).unwrap_or_default(),
        |document| Ok(Document::try_from(document)?);
    Bson => OwnedValue:
        |value| OwnedValue::from_bson(value).unwrap_or_else(|_| Value::NULL.to_owned()),
        |value| Ok(value.as_value().to_bson());
    OwnedValue => &RawDocument:
        |value| wrapped(value.as_value()),
        |holder| field(holder, "").map(Value::to_owned).ok_or_else(|| garbled("it lacks a value"));
}

fn wrapped(value: Value) -> RawDocumentBuf {
    let mut holder = DocumentBuilder::new();
    holder.append("", value);
    holder.finish()
}

impl<'a> Message<'a> for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut Reader<'a>) -> Result<Self> {
        Ok(())
    }
}

impl<'a> Message<'a> for &'a [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        // A message that is too long for this is refused as a whole.
        (self.len() as u32).put(out);
        out.extend_from_slice(self);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        let len: u32 = from.take()?;
        from.bytes(len as usize)
    }
}

impl<'a> Message<'a> for &'a RawDocument {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        let document = RawDocument::from_bytes(from.take::<&[u8]>()?)?;
        if from.checks_documents {
            check_request(document)?;
        }
        Ok(document)
    }
}

impl<'a, A: Message<'a>, B: Message<'a>> Message<'a> for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        Ok((from.take()?, from.take()?))
    }
}

impl<'a, T: Message<'a>> Message<'a> for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        from.take().map(Box::new)
    }
}

impl<'a, T: Message<'a>> Message<'a> for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        from.take::<bool>()?.then(|| from.take()).transpose()
    }
}

impl<'a, T: Message<'a>> Message<'a> for Result<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_ok().put(out);
        match self {
            Ok(value) => value.put(out),
            Err(error) => error.put(out),
        }
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        if from.take()? { from.take().map(Ok) } else { from.take().map(Err) }
    }
}

impl<'a, T: Message<'a>> Message<'a> for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    /// Memory grows with the items that are there, not with the number that is promised.
    fn take(from: &mut Reader<'a>) -> Result<Self> {
        (0..from.take::<u32>()?).map(|_| from.take()).collect()
    }
}

/// Text that is part of a program, such as the name of a type. There are few, so each one that arrives
/// is kept for good.
#[derive(Clone, Copy)]
pub(crate) struct Name(pub &'static str);

impl<'a> Message<'a> for Name {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        static KEPT: Mutex<(BTreeSet<&str>, usize)> = Mutex::new((BTreeSet::new(), 0));
        let (text, (names, bytes)) = (from.take::<&str>()?, &mut *KEPT.lock());
        if !names.contains(text) && *bytes + text.len() <= MAX_NAME_BYTES {
            *bytes += text.len();
            names.insert(String::leak(text.to_owned()));
        }
        Ok(Self(names.get(text).copied().unwrap_or("?")))
    }
}
