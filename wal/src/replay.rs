//! Reading the log back, and telling a torn tail from damage.
//!
//! | The records stop, and | Verdict |
//! | --- | --- |
//! | the last one is a seal | go on in the next file, which must exist |
//! | a later record, here or in the next file, says that this place was synced | damage |
//! | otherwise | a torn tail: nothing after it was durable, so all of that is dropped |

use crate::frame::MAGIC;
use crate::{Error, Frame, Header, LogNumber, Result, Vfs};

type Fault<'a> = &'a mut dyn FnMut(Error) -> Result<()>;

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
    torn: bool,
    /// The file in which the log goes on.
    next: Option<LogNumber>,
}

impl Replay {
    /// Reads the log from the file `first` on.
    pub fn read(vfs: &dyn Vfs, first: LogNumber) -> Result<Self> {
        Self::read_past(vfs, first, &mut Err)
    }

    /// As [`Replay::read`], but gives each fault to `fault`, and reads on past it if that returns
    /// `Ok`. A log with a fault must not be resumed.
    pub fn read_past(vfs: &dyn Vfs, first: LogNumber, fault: Fault<'_>) -> Result<Self> {
        let mut sealed = Vec::new();
        let mut last = LogFile::read(vfs, first, fault)?;
        while let Some(next) = last.next {
            sealed.push(std::mem::replace(&mut last, LogFile::read(vfs, next, fault)?));
        }
        Ok(Self { sealed, last })
    }

    /// Where a torn tail begins in the last file, if anything but zeros follows its records.
    pub fn torn_tail(&self) -> Option<usize> {
        self.last.torn.then_some(self.last.bytes.len())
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
    fn read(vfs: &dyn Vfs, number: LogNumber, fault: Fault<'_>) -> Result<Self> {
        let name = number.file_name();
        let mut bytes = match vfs.read(&name) {
            Ok(bytes) => bytes,
            Err(cause) => {
                fault(Error::reading(&name)(cause))?;
                let next = first_after(vfs, number)?;
                return Ok(Self { number, bytes: Vec::new(), synced: 0, torn: false, next });
            }
        };
        Header::check(&name, &bytes, MAGIC, number.0).map(drop).or_else(&mut *fault)?;
        let frames: Vec<_> = Frame::all(number, &bytes).collect();
        let synced = frames.iter().map(|f| f.synced as usize).fold(Header::LEN, usize::max);
        let continued = || was_ever_synced(vfs, number.next());
        let (mut end, mut goes_on) = (Header::LEN, false);
        for frame in frames {
            if frame.offset != end {
                // Unsynced pages reach the disk in any order, so records after a gap do not count.
                if synced <= end && !continued()? {
                    break;
                }
                fault(Error::damaged(&name, end, "a record that was synced fails its checksum"))?;
            }
            (end, goes_on) = (frame.end(), frame.seal);
            if goes_on {
                break;
            }
        }
        if !goes_on && continued()? {
            let cause = "the records stop here although the next log file continues them";
            fault(Error::damaged(&name, end, cause))?;
            goes_on = true;
        }
        if synced > end {
            fault(Error::damaged(&name, end, "a record vouches for more than the file's records"))?;
        }
        let torn = bytes.iter().skip(end).any(|&byte| byte != 0);
        bytes.truncate(end);
        Ok(Self { number, bytes, synced, torn, next: goes_on.then(|| number.next()) })
    }
}

/// The first log file in the directory that comes after `number`.
fn first_after(vfs: &dyn Vfs, number: LogNumber) -> Result<Option<LogNumber>> {
    let names = vfs.list().map_err(Error::io("list", ""))?;
    Ok(names.iter().filter_map(|name| LogNumber::of_file(name)).filter(|&n| n > number).min())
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
