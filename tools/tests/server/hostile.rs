//! Bare sockets: the messages that the Rust driver does not send, and clients that misbehave.

use crate::Served;
use ebbdb_server::Limits;
use mongodb::bson::{Bson, Document, doc};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
const REQUEST_ID: u32 = 7;

pub struct Socket(TcpStream);

fn message(op_code: u32, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [[body.len() as u32 + 16, REQUEST_ID, 0, op_code].map(u32::to_le_bytes).as_flattened(), &body]
        .concat()
}

fn command(flags: u32, mut command: Document) -> Vec<u8> {
    command.insert("$db", "app");
    message(OP_MSG, &[&flags.to_le_bytes(), &[0], &command.to_vec().unwrap()])
}

/// A section that holds `documents` beside the body.
fn sequence(name: &str, documents: &[Document]) -> Vec<u8> {
    let documents: Vec<u8> = documents.iter().flat_map(|it| it.to_vec().unwrap()).collect();
    let size = (4 + name.len() + 1 + documents.len()) as u32;
    [&[1][..], &size.to_le_bytes(), name.as_bytes(), &[0], &documents].concat()
}

impl Socket {
    pub fn to(served: &Served) -> Self {
        Self::at(served.server.address())
    }

    pub fn at(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(stream)
    }

    fn send(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write_all(bytes).unwrap();
        self
    }

    /// The next reply, or `None` once the server has closed the connection.
    fn reply(&mut self) -> Option<Document> {
        let mut header = [0; 16];
        self.0.read_exact(&mut header).ok()?;
        let preamble = if header[12..] == OP_MSG.to_le_bytes() { 5 } else { 20 };
        self.0.read_exact(&mut vec![0; preamble]).unwrap();
        Some(Document::from_reader(&mut self.0).unwrap())
    }

    /// Runs a command in the database `app`.
    pub fn run(&mut self, request: Document) -> Document {
        let mut header = [0; 16 + 5];
        self.send(&command(0, request)).0.read_exact(&mut header).unwrap();
        assert_eq!(header[8..12], REQUEST_ID.to_le_bytes(), "drivers drop any other reply");
        Document::from_reader(&mut self.0).unwrap()
    }

    fn answers(&mut self) -> bool {
        self.send(&command(0, doc! { "ping": 1 })).reply() == Some(doc! { "ok": 1.0 })
    }
}

#[test]
fn the_handshake_may_come_as_op_query_and_nothing_else_may() {
    let served = Served::new();
    let mut socket = Socket::to(&served);
    let mut query = |query: Document| {
        let parts: [&[u8]; 4] = [&[0; 4], b"admin.$cmd\0", &[0; 8], &query.to_vec().unwrap()];
        socket.send(&message(OP_QUERY, &parts)).reply().unwrap()
    };
    assert!(query(doc! { "isMaster": 1 }).get_bool("ismaster").unwrap());
    assert!(query(doc! { "$query": { "hello": 1 } }).get_bool("isWritablePrimary").unwrap());
    assert_eq!(query(doc! { "dropDatabase": 1 }).get_i32("code").unwrap(), 352);
}

#[test]
fn an_unacknowledged_write_gets_no_reply_even_when_it_fails() {
    let served = Served::new();
    let mut socket = Socket::to(&served);
    let insert =
        command(2, doc! { "insert": "c", "documents": [{ "_id": 1 }], "writeConcern": { "w": 0 } });
    socket.send(&insert).send(&insert).send(&command(2, doc! { "nonsense": 1 }));

    assert_eq!(
        socket.send(&command(0, doc! { "count": "c" })).reply(),
        Some(doc! { "n": 1, "ok": 1.0 })
    );
}

#[test]
fn a_checksum_is_checked() {
    let served = Served::new();
    for (error, code) in [(0, None), (1, Some(17))] {
        let mut bytes = command(1, doc! { "ping": 1 });
        bytes[0] += 4;
        bytes.extend((crc32c::crc32c(&bytes) ^ error).to_le_bytes());
        assert_eq!(Socket::to(&served).send(&bytes).reply().unwrap().get_i32("code").ok(), code);
    }
}

#[test]
fn two_sequences_may_stand_on_either_side_of_the_body_and_a_third_may_not() {
    let served = Served::new();
    let body = doc! { "bulkWrite": 1, "errorsOnly": true, "$db": "admin" }.to_vec().unwrap();
    let inserts: Vec<_> =
        (0..12).map(|id| doc! { "insert": id % 2, "document": { "_id": id } }).collect();
    let ops = sequence("ops", &inserts);
    let names = sequence("nsInfo", &[doc! { "ns": "app.even" }, doc! { "ns": "app.odd" }]);
    let send = |last: &[u8]| {
        let whole = message(OP_MSG, &[&[0; 4], &ops, &[0], &body, &names, last]);
        Socket::to(&served).send(&whole).reply().unwrap()
    };

    assert_eq!(send(&sequence("more", &[])).get_i32("code").unwrap(), 17);
    assert_eq!(send(&[]).get_i32("nInserted").unwrap(), 12);
    assert_eq!(Socket::to(&served).run(doc! { "count": "odd" }), doc! { "n": 6, "ok": 1.0 });
}

#[test]
fn a_command_without_a_database_is_refused() {
    let served = Served::new();
    let ping = |database: Bson| doc! { "ping": 1, "$db": database }.to_vec().unwrap();
    let mut unterminated = ping("app".into());
    *unterminated.iter_mut().nth_back(1).unwrap() = b'x';
    for body in [doc! { "ping": 1 }.to_vec().unwrap(), ping(1.into()), unterminated] {
        let mut socket = Socket::to(&served);
        let refusal = socket.send(&message(OP_MSG, &[&[0; 5], &body])).reply().unwrap();
        assert!(refusal.get_str("errmsg").unwrap().contains("`$db`"), "{refusal}");
        assert_eq!((refusal.get_i32("code").unwrap(), socket.reply()), (17, None));
    }
}

#[test]
fn no_change_to_a_message_harms_another_connection() {
    let served = Served::new();
    let mut bystander = Socket::to(&served);
    let body = doc! { "insert": "c", "$db": "app" }.to_vec().unwrap();
    let documents = sequence("documents", &[doc! { "a": [1, { "b": "text" }] }]);
    let whole = message(OP_MSG, &[&[0; 5], &body, &documents]);
    assert_eq!(Socket::to(&served).send(&whole).reply(), Some(doc! { "n": 1, "ok": 1.0 }));

    for (at, change) in (0..whole.len()).flat_map(|at| [(at, 1), (at, 0xff)]) {
        let mut changed = whole.clone();
        changed[at] ^= change;
        let mut socket = Socket::to(&served);
        let _ = socket.send(&changed).0.shutdown(std::net::Shutdown::Write);
        while socket.reply().is_some() {}
        assert!(bystander.answers());
    }
}

#[test]
fn what_is_too_large_or_too_deep_is_refused_at_once() {
    let served = Served::new();
    let mut socket = Socket::to(&served);
    let refusal = socket.send(b"GET / HTTP/1.1\r\n").reply().unwrap();
    assert!(refusal.get_str("errmsg").unwrap().contains("limit of 48000000"));
    assert_eq!(socket.reply(), None);

    let levels = 50_000;
    let opening = (0..levels)
        .flat_map(|level| [&b"\x03a\0"[..], &(8 * (levels - level) - 3u32).to_le_bytes()].concat());
    let fields: Vec<u8> = opening.chain(vec![0; levels as usize]).collect();
    let mut deep = doc! { "ping": 1, "$db": "app" }.to_vec().unwrap();
    deep.splice(deep.len() - 1..deep.len() - 1, fields);
    let len = deep.len() as u32;
    deep[..4].copy_from_slice(&len.to_le_bytes());
    let mut socket = Socket::to(&served);
    assert_eq!(
        socket.send(&message(OP_MSG, &[&[0; 5], &deep])).reply().unwrap().get_i32("code").unwrap(),
        15
    );
    assert!(socket.answers());
}

#[test]
fn a_client_that_stalls_is_dropped_and_one_that_idles_is_not() {
    let served = Served::within(Limits { stall: Duration::from_millis(200), ..Limits::default() });
    let (mut idle, mut stalled) = (Socket::to(&served), Socket::to(&served));
    assert!(idle.answers());

    stalled.send(&command(0, doc! { "ping": 1 })[..20]);

    assert_eq!(stalled.0.read(&mut [0]).unwrap(), 0);
    assert!(idle.answers());
}

#[test]
fn connections_past_the_limit_are_told_so() {
    let served = Served::within(Limits { connections: 2, ..Limits::default() });
    let mut seated = [Socket::to(&served), Socket::to(&served)];

    let refusal = Socket::to(&served).reply().unwrap();

    assert!(refusal.get_str("errmsg").unwrap().contains("2 connections are open"));
    assert!(seated.iter_mut().all(Socket::answers));
}
