//! The sample store with one file replaced by an input, whose checksums are made right.

use super::exercise::exercise;
use super::{sample, seal};
use crate::disk::SimDisk;
use ebbdb_wal::{Frame, Header, LogNumber};

const MANIFEST: &str = "manifest";

pub fn manifest_seeds() -> Vec<Vec<u8>> {
    vec![sample::disk().contents(MANIFEST)]
}

pub fn manifest(input: &[u8]) -> bool {
    let disk = sample::disk();
    put_sealed(&disk, MANIFEST, input, seal::manifest);
    exercise(&disk)
}

/// The log up to the end of each of its records.
pub fn log_seeds() -> Vec<Vec<u8>> {
    let disk = sample::disk();
    let number = log_number(&disk);
    let log = disk.contents(&number.file_name());
    Frame::all(number, &log).map(|frame| log[..frame.end()].to_vec()).collect()
}

pub fn log(input: &[u8]) -> bool {
    let disk = sample::disk();
    let number = log_number(&disk);
    put_sealed(&disk, &number.file_name(), input, seal::log);
    // An empty file for the log to go on in, should the input end in a seal.
    let next = Header { magic: *b"EBBDBLOG", flags: 0, number: number.0 + 1 };
    disk.put(&LogNumber(next.number).file_name(), &next.encode());
    exercise(&disk)
}

pub fn segment_seeds() -> Vec<Vec<u8>> {
    let files = |disk: SimDisk| {
        let names = disk.names().into_iter().filter(|name| name.ends_with(".seg"));
        names.map(move |name| disk.contents(&name))
    };
    files(sample::disk()).chain(files(sample::of_format_1())).collect()
}

/// Replaces the file whose format and number the input's header has. The input is given that file's
/// length, since any other is refused at once.
pub fn segment(input: &[u8]) -> bool {
    let disk =
        if Header::version(input) == Some(1) { sample::of_format_1() } else { sample::disk() };
    let name = format!("{:08}.seg", seal::file_number(input).unwrap_or_default());
    if !disk.names().contains(&name) {
        return false;
    }
    let mut input = input.to_vec();
    input.resize(disk.contents(&name).len(), 0);
    put_sealed(&disk, &name, &input, seal::segment);
    exercise(&disk)
}

fn put_sealed(disk: &SimDisk, name: &str, bytes: &[u8], seal: fn(&mut [u8]) -> Option<()>) {
    let mut file = bytes.to_vec();
    seal(&mut file);
    disk.put(name, &file);
}

fn log_number(disk: &SimDisk) -> LogNumber {
    disk.names().iter().find_map(|name| LogNumber::of_file(name)).expect("the sample has a log")
}
