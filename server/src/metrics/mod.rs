//! A store's numbers over HTTP, for Prometheus. They name no collection and quote no document.

mod exposition;

use crate::tcp::socket;
use crate::{Error, Result};
use ebbdb::Store;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

/// Further connections are closed unanswered.
const MAX_SCRAPERS: usize = 16;
const MAX_REQUEST_BYTES: u64 = 16 << 10;
/// How long a scraper may take to send its request, and to take the reply.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// An address that answers `GET /metrics`. Dropping it stops that.
pub struct Metrics {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
}

impl Metrics {
    /// Port 0 takes any free one. Anyone who can reach `address` may read the numbers.
    pub fn start(store: Store, address: SocketAddr) -> Result<Self> {
        let cannot_listen = |cause| {
            Error::new(format!("cannot listen on {address}: {cause}. Choose another --metrics"))
        };
        let listener = socket::listen(address).map_err(cannot_listen)?;
        let (address, stopping) = (listener.local_addr().map_err(cannot_listen)?, Arc::default());
        let told = Arc::clone(&stopping);
        thread::Builder::new()
            .spawn(move || accept(&listener, &Arc::new(store), &told))
            .map_err(cannot_listen)?;
        Ok(Self { address, stopping })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        _ = socket::wake_listener(self.address, TIME_LIMIT);
    }
}

/// Each scraper holds `store`, which so counts them.
fn accept(listener: &TcpListener, store: &Arc<Store>, stopping: &AtomicBool) {
    for scraper in listener.incoming().take_while(|_| !stopping.load(SeqCst)) {
        match scraper {
            Ok(scraper) if Arc::strong_count(store) <= MAX_SCRAPERS => {
                let store = Arc::clone(store);
                // An error is a scraper that has gone, so there is nobody to tell.
                _ = thread::Builder::new().spawn(move || drop(answer(&scraper, &store)));
            }
            Ok(_) => {}
            Err(_) => thread::sleep(ACCEPT_RETRY),
        }
    }
}

/// A connection that can be read from until a deadline.
struct Timed<'a>(&'a TcpStream, Instant);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is refused, which ends the reading as well.
        socket::set_timeout(self.0, self.1.saturating_duration_since(Instant::now()))?;
        self.0.read(buffer)
    }
}

fn answer(mut scraper: &TcpStream, store: &Store) -> io::Result<()> {
    let request = Timed(scraper, Instant::now() + TIME_LIMIT).take(MAX_REQUEST_BYTES);
    let mut lines = BufReader::new(request).lines();
    let first = lines.next().transpose()?.unwrap_or_default();
    // To close a connection with unread headers would reset it, and could lose the reply.
    while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
    let (status, body) = match first.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => match store.stats() {
            Ok(stats) => ("200 OK", exposition::of(&stats)),
            Err(error) => ("503 Service Unavailable", error.for_log() + "\n"),
        },
        _ => ("404 Not Found", "ask for GET /metrics\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    scraper.write_all((head + &body).as_bytes())
}
