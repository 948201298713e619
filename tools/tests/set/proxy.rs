//! A member's address, in front of its real port, where a test can cut it off.

use parking_lot::Mutex;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    target: Mutex<Option<SocketAddr>>,
    /// Members' calls are dropped without a word if they hold any of these bytes.
    filters: Mutex<Vec<Vec<u8>>>,
    has_ended: AtomicBool,
    holds_up: AtomicBool,
    has_held_up: AtomicBool,
}

impl Proxy {
    pub fn new() -> Self {
        let (listener, shared) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let (address, accepting) = (listener.local_addr().unwrap(), Arc::clone(&shared));
        std::thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !accepting.has_ended.load(SeqCst))
            {
                let target = *accepting.target.lock();
                if let Some(Ok(server)) = target.map(TcpStream::connect) {
                    relay(&accepting, client, server);
                }
            }
        });
        Self { address, shared }
    }

    pub fn target(&self) -> SocketAddr {
        self.shared.target.lock().unwrap()
    }

    pub fn lead_to(&self, target: Option<SocketAddr>) {
        *self.shared.target.lock() = target;
    }

    /// Silences the members' connections whose greeting holds `bytes`. Drivers still get through.
    pub fn silence(&self, bytes: &[u8]) {
        self.shared.filters.lock().push(bytes.into());
    }

    /// Holds up each connection after its first megabyte, until [`Proxy::mend`].
    pub fn hold_up(&self) {
        self.shared.holds_up.store(true, SeqCst);
    }

    pub fn has_held_up(&self) -> bool {
        self.shared.has_held_up.load(SeqCst)
    }

    pub fn mend(&self) {
        self.shared.filters.lock().clear();
        self.shared.holds_up.store(false, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.has_ended.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

pub fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn relay(shared: &Arc<Shared>, client: TcpStream, server: TcpStream) {
    let greeting = Arc::new(Mutex::new(None::<Vec<u8>>));
    let ways = [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)];
    for (mut from, mut to) in ways {
        let (shared, greeting) = (Arc::clone(shared), Arc::clone(&greeting));
        std::thread::spawn(move || {
            let (mut buffer, mut is_silent, mut carried) = (vec![0; 1 << 16], false, 0);
            to.set_nodelay(true).unwrap();
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                let greeting = greeting.lock().get_or_insert_with(|| buffer[..len].into()).clone();
                carried += len;
                while carried > 1 << 20 && shared.holds_up.load(SeqCst) {
                    shared.has_held_up.store(true, SeqCst);
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
                // Once bytes are missing, nothing after them may pass.
                is_silent |= holds(&greeting, b"ebbMember")
                    && shared.filters.lock().iter().any(|part| holds(&greeting, part));
                if !is_silent && to.write_all(&buffer[..len]).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
