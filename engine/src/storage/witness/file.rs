//! The side file that carries the witness from one run to the next.
//!
//! Its name begins with a dot, so releases that do not know it ignore it. It is no part of the
//! stored data: a store whose side file is lost or damaged opens as after a reboot.

use super::reckoning::{Gain, Reckoning};
use crate::Result;
use crate::storage::boot_clock::{BootId, Uptime};
use crate::storage::files::{Decoder, Directory, Encoder};
use std::io::ErrorKind;
use std::time::Duration;

const FILE: &str = Directory::WITNESS;
const NEXT_FILE: &str = Directory::NEXT_WITNESS;
const MAGIC: [u8; 8] = *b"EBBCLOCK";

/// `None` if there is no sound file.
pub fn read(dir: &Directory) -> Result<Option<Reckoning>> {
    match dir.vfs.read(FILE) {
        Ok(bytes) => Ok(decode(&bytes).or_else(|| {
            tracing::warn!(
                file = %dir.vfs.path(FILE).display(),
                "the clock's side file is damaged, so the clock is believed as after a reboot"
            );
            None
        })),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(dir.io("read", FILE)(cause)),
    }
}

/// Replaces the file, atomically and durably.
pub fn write(dir: &Directory, reckoning: Reckoning) -> Result<()> {
    let file = dir.vfs.create(NEXT_FILE).map_err(dir.io("create", NEXT_FILE))?;
    file.write_at(0, &encode(reckoning)).map_err(dir.io("write", NEXT_FILE))?;
    file.sync().map_err(dir.syncing(NEXT_FILE))?;
    drop(file);
    dir.vfs.rename(NEXT_FILE, FILE).map_err(dir.io("rename", NEXT_FILE))?;
    dir.sync()
}

fn encode(Reckoning { at, time, gain }: Reckoning) -> Vec<u8> {
    let (size, waited) = gain.map(|gain| (gain.size, gain.waited)).unwrap_or_default();
    let mut out = MAGIC.to_vec();
    out.bytes(&at.boot.0.to_le_bytes());
    out.time(time);
    for span in [at.elapsed, size, waited] {
        out.u64(span.as_millis().try_into().unwrap_or(u64::MAX));
    }
    let sum = crc32fast::hash(&out);
    out.u32(sum);
    out
}

fn decode(bytes: &[u8]) -> Option<Reckoning> {
    let (body, sum) = bytes.split_last_chunk()?;
    if crc32fast::hash(body).to_le_bytes() != *sum {
        return None;
    }
    let mut from = Decoder(body.strip_prefix(&MAGIC)?);
    let (boot, time) = (BootId(u128::from_le_bytes(from.array()?)), from.time()?);
    let mut span = || from.u64().map(Duration::from_millis);
    let (elapsed, size, waited) = (span()?, span()?, span()?);
    let gain = (!size.is_zero()).then_some(Gain { size, waited });
    Some(Reckoning { at: Uptime { boot, elapsed }, time, gain })
}
