//! Text from another program, which may wait for one answer before it writes on.

use super::{Decoded, Need, Source};
use crate::Result;
use std::io::Read;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

/// How long `db.c.find()` without a semicolon waits for a `.sort()` on the next line.
const PATIENCE: Duration = Duration::from_millis(500);
const PIECES_AHEAD: usize = 4;

/// Reads on a thread, since that is the portable way to wait for input with a time limit.
pub(crate) struct Pipe(Receiver<Result<String>>);

impl Pipe {
    pub(crate) fn new(reader: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel(PIECES_AHEAD);
        thread::spawn(move || {
            let mut text = Decoded::new(reader);
            while let Some(piece) = text.read(Need::Rest).transpose() {
                let failed = piece.is_err();
                if sender.send(piece).is_err() || failed {
                    break;
                }
            }
        });
        Self(receiver)
    }
}

impl Source for Pipe {
    fn read(&mut self, need: Need) -> Result<Option<String>> {
        match need {
            Need::Start | Need::Rest => self.0.recv().ok(),
            Need::Continuation { likely: true } => self.0.recv_timeout(PATIENCE).ok(),
            Need::Continuation { likely: false } => self.0.try_recv().ok(),
        }
        .transpose()
    }
}
