//! Ctrl-C during a load, which must still say what it has stored.

use crate::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(50);
const PIECE_BYTES: usize = 64 << 10;

/// Set by the first Ctrl-C. A second one ends the process.
#[derive(Clone, Default)]
pub(crate) struct Stop(Arc<AtomicBool>);

/// Read by another thread, since no signal ends the wait for an idle pipe.
struct Stdin {
    stop: Stop,
    pieces: Receiver<io::Result<Vec<u8>>>,
    piece: Cursor<Vec<u8>>,
}

impl Stop {
    pub fn on_signals() -> Result<Self> {
        let stop = Self::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&stop.0))
                .and_then(|_| flag::register(signal, Arc::clone(&stop.0)))
                .map_err(|cause| Error::invalid(format!("cannot listen for Ctrl-C: {cause}")))?;
        }
        Ok(stop)
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(Error::invalid("interrupted")) } else { Ok(()) }
    }

    /// Standard input, which fails when this is set.
    pub(super) fn stdin(&self) -> io::Result<impl Read + use<>> {
        let (sender, pieces) = mpsc::sync_channel(4);
        std::thread::Builder::new().spawn(move || {
            loop {
                let mut piece = vec![0; PIECE_BYTES];
                let read = io::stdin().read(&mut piece).map(|len| piece.truncate(len));
                if piece.is_empty() || sender.send(read.map(|()| piece)).is_err() {
                    return;
                }
            }
        })?;
        Ok(Stdin { stop: self.clone(), pieces, piece: Cursor::default() })
    }
}

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            self.stop.check().map_err(io::Error::other)?;
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => self.piece = Cursor::new(piece?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
            }
        }
        self.piece.read(buffer)
    }
}
