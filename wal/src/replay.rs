//! Reading the log back, and telling a torn tail from damage.
//!
//! | The records stop, and | Verdict |
//! | --- | --- |
//! | the last one is a seal | go on in the next file, which must exist |
//! | a later record, here or in the next file, says that this place was synced | damage |
//! | otherwise | a torn tail: nothing after it was durable, so all of that is dropped |

use crate::frame::MAGIC;
use crate::{Error, Frame, Header, LogNumber, Result, Vfs};

/// The log as it was found. Reading it changes nothing; [`Log::resume`](crate::Log::resume) does.
#[derive(Debug)]
pub struct Replay {
    pub(crate) sealed: Vec<LogFile>,
    pub(crate) last: LogFile,
}

#[derive(Debug)]
pub(crate) struct LogFile {
    pub number: LogNumber,
    /// The file up to the end of its last good record.
    pub bytes: Vec<u8>,
    /// How much of it some record vouches for.
    pub synced: usize,
    has_seal: bool,
}

impl Replay {
    /// Reads the log from the file `first` on.
    pub fn read(vfs: &dyn Vfs, first: LogNumber) -> Result<Self> {
        let mut sealed = Vec::new();
        let mut last = LogFile::read(vfs, first)?;
        while last.has_seal {
            let next = LogFile::read(vfs, last.number.next())?;
            sealed.push(std::mem::replace(&mut last, next));
        }
        if was_ever_synced(vfs, last.number.next())? {
            let cause = "the records stop here although the next log file continues them";
            return Err(Error::damaged(&last.number.file_name(), last.bytes.len(), cause));
        }
        Ok(Self { sealed, last })
    }

    /// The records that hold something, oldest first, each with its file.
    pub fn records(&self) -> impl Iterator<Item = (LogNumber, Frame<'_>)> {
        self.files()
            .flat_map(|file| Frame::all(file.number, &file.bytes).map(|frame| (file.number, frame)))
            .filter(|(_, frame)| !frame.payload.is_empty())
    }

    /// The file in which the log ends. Later ones hold nothing that counts.
    pub fn last_file(&self) -> LogNumber {
        self.last.number
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &LogFile> {
        self.sealed.iter().chain([&self.last])
    }
}

impl LogFile {
    fn read(vfs: &dyn Vfs, number: LogNumber) -> Result<Self> {
        let name = number.file_name();
        let mut bytes = vfs.read(&name).map_err(Error::reading(&name))?;
        Header::check(&name, &bytes, MAGIC, number.0)?;
        let (mut end, mut synced, mut has_seal) = (Header::LEN, Header::LEN, false);
        for frame in Frame::all(number, &bytes) {
            synced = synced.max(frame.synced as usize);
            // Unsynced pages reach the disk in any order, so records after a gap do not count.
            if frame.offset == end && !has_seal {
                (end, has_seal) = (frame.end(), frame.seal);
            }
        }
        if synced > end {
            return Err(Error::damaged(&name, end, "a record that was synced fails its checksum"));
        }
        bytes.truncate(end);
        Ok(Self { number, bytes, synced, has_seal })
    }
}

/// Whether a record of this file was synced, which happens only after the file before it is.
fn was_ever_synced(vfs: &dyn Vfs, number: LogNumber) -> Result<bool> {
    let name = number.file_name();
    match vfs.read(&name) {
        Ok(bytes) => Ok(Frame::all(number, &bytes).any(|frame| frame.synced > 0)),
        Err(e) if e.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(e) => Err(Error::io("read", &name)(e)),
    }
}
