//! How an error travels from the owner to a guest.

use super::message::{Message, Name, Reader, garbled, message, travels_as};
use crate::{DuplicateKey, Error, Result};
use std::io;
use std::sync::Arc;

message!(DuplicateKey { namespace, index, key_pattern, key_value });

travels_as! {
    Arc<io::Error> => (Option<i32>, String):
        |cause| (cause.raw_os_error(), cause.to_string()),
        |sent| Ok(sent.0.map_or_else(|| io::Error::other(sent.1), io::Error::from_raw_os_error).into());
}

impl<'a> Message<'a> for Error {
    fn put(&self, out: &mut Vec<u8>) {
        macro_rules! put {
            ($($part:expr),*) => {{ $($part.put(out);)* }};
        }
        match self {
            Self::Refused { code, message } => put!(0_u8, code, message),
            Self::DuplicateKey(key) => put!(1_u8, key),
            Self::Unsupported { what } => put!(2_u8, what),
            Self::Damaged { file, offset, cause } => put!(3_u8, file, offset, cause),
            Self::DiskFull { file } => put!(4_u8, file),
            Self::Io { action, file, cause } => put!(5_u8, Name(action), file, cause),
            Self::Halted { cause } => put!(6_u8, cause),
            Self::ReadOnly => put!(7_u8),
            // The others come from opening or closing a store, and from no call.
            other => put!(0_u8, other.code(), other.to_string()),
        }
    }

    fn take(from: &mut Reader<'a>) -> Result<Self> {
        Ok(match from.take::<u8>()? {
            0 => Self::Refused { code: from.take()?, message: from.take()? },
            1 => Self::DuplicateKey(from.take()?),
            2 => Self::Unsupported { what: from.take()? },
            3 => Self::Damaged { file: from.take()?, offset: from.take()?, cause: from.take()? },
            4 => Self::DiskFull { file: from.take()? },
            5 => {
                Self::Io { action: from.take::<Name>()?.0, file: from.take()?, cause: from.take()? }
            }
            6 => Self::Halted { cause: from.take()? },
            7 => Self::ReadOnly,
            _ => return Err(garbled("it has an unknown error")),
        })
    }
}
