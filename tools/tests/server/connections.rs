//! How many clients are let in, what the others are told, and what a health check sees.

use crate::Served;
use crate::hostile::Socket;
use crate::process::{Running, serve};
use ebbdb::Store;
use ebbdb_server::security::Users;
use ebbdb_server::{Limits, Server, Setup};
use mongodb::bson::{Document, doc};
use mongodb::sync::Client;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

fn serve_under(ulimit: &str, dir: &Path) -> Command {
    let mut sh = Command::new("sh");
    sh.args(["-c", &format!(r#"ulimit {ulimit} && exec "$0" serve "$1" --port 0 2>"$1.log""#)]);
    sh.arg(env!("CARGO_BIN_EXE_ebb")).arg(dir.join("data"));
    sh
}

fn count(socket: &mut Socket, section: &str, name: &str) -> i32 {
    socket.run(doc! { "serverStatus": 1 }).get_document(section).unwrap().get_i32(name).unwrap()
}

fn is_ok(reply: &Document) -> bool {
    reply.get_f64("ok").unwrap() == 1.0
}

#[test]
fn more_idle_connections_than_descriptors_leave_the_store_its_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(4096)), maximum }).unwrap();
    let dir = TempDir::new().unwrap();
    let mut server = Running::of(serve_under("-n 1024", dir.path()));
    let mut first = Socket::at(server.address());
    first.run(doc! { "insert": "c", "documents": [{ "a": 1 }] });

    let _idle: Vec<_> = (0..1300).map(|_| TcpStream::connect(server.address()).unwrap()).collect();

    let refusal = Socket::at(server.address()).run(doc! { "hello": 1 });
    assert!(refusal.get_str("errmsg").unwrap().contains("`ulimit -n`"), "{refusal}");
    assert!((860..=1024 - 64 - 63).contains(&count(&mut first, "connections", "current")));
    // This writes a segment, a log and a manifest.
    let index = doc! { "key": { "a": 1 }, "name": "a" };
    assert!(is_ok(&first.run(doc! { "createIndexes": "c", "indexes": [index] })));
    assert!(count(&mut first, "storage", "flushes") > 0);
    assert!(first.run(doc! { "getLog": "startupWarnings" }).to_string().contains("ulimit -n"));
    assert!(server.stop().success());
}

#[test]
fn a_soft_limit_is_raised_and_one_without_room_is_named() {
    let dir = TempDir::new().unwrap();
    let output = serve_under("-n 32", dir.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let log = std::fs::read_to_string(dir.path().join("data.log")).unwrap();
    assert!(log.contains("raise `ulimit -n` to"));

    let server = Running::of(serve_under("-S -n 32", dir.path()));
    assert!(count(&mut Socket::at(server.address()), "connections", "available") > 32);
}

#[test]
fn a_driver_shows_why_it_was_refused_and_gets_in_once_there_is_room() {
    let dir = TempDir::new().unwrap();
    let mut command = serve(dir.path(), "0");
    command.args(["--max-connections", "3", "--log-level", "error"]);
    let server = Running::of(command);
    let seated = [(); 3].map(|()| Socket::at(server.address()));
    let list = |options: &str| {
        let uri = format!("mongodb://{}/{options}", server.address());
        Client::with_uri_str(uri).unwrap().list_database_names().run()
    };

    let refusal = list("?serverSelectionTimeoutMS=2000").unwrap_err().to_string();
    assert!(refusal.contains("3 connections are open"), "{refusal}");
    assert!(refusal.contains("--max-connections"));

    drop(seated);
    list("").unwrap();
}

#[test]
fn the_refusal_is_the_reply_to_the_handshake() {
    let served = Served::within(Limits { connections: 1, ..Limits::default() });
    let mut seated = Socket::to(&served);

    // `run` checks whom the reply answers.
    let refusal = Socket::to(&served).run(doc! { "hello": 1 });

    assert!(refusal.get_str("errmsg").unwrap().contains("which is the limit"));
    let status = seated.run(doc! { "serverStatus": 1 });
    let expected = doc! { "current": 1, "available": 0, "totalCreated": 2_i64, "rejected": 1_i64 };
    assert_eq!(status.get_document("connections").unwrap(), &expected);
}

#[cfg(target_os = "linux")]
#[test]
fn the_kernel_watches_an_idle_connection() {
    const KEEPALIVE_TIMER: &str = "02:";
    let served = Served::new();
    let socket = TcpStream::connect(served.server.address()).unwrap();
    let ends = [socket.peer_addr(), socket.local_addr()];
    let ends = ends.map(|end| format!(":{:04X}", end.unwrap().port()));
    let is_watched = || {
        std::fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
            let columns: Vec<_> = line.split_whitespace().collect();
            columns[1].ends_with(&ends[0])
                && columns[2].ends_with(&ends[1])
                && columns[5].starts_with(KEEPALIVE_TIMER)
        })
    };
    assert!((0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        is_watched()
    }));
}

#[cfg(target_os = "linux")]
#[test]
fn connections_queue_while_the_server_is_busy() {
    let dir = TempDir::new().unwrap();
    let server = Running::start(dir.path());
    server.signal(rustix::process::Signal::STOP);

    let connect = |_| TcpStream::connect_timeout(&server.address(), Duration::from_secs(30));

    assert!((0..300).map(connect).collect::<Result<Vec<_>, _>>().is_ok());
}

#[test]
fn health_checks_need_no_login_and_tell_a_halted_store_from_a_closed_one() {
    let dir = TempDir::new().unwrap();
    let users = Users::in_file(dir.path().join("users"));
    users.set("app", "sesame").unwrap();
    let store = Store::open(dir.path().join("data")).unwrap();
    let setup = Setup { users: Some(users), ..Setup::loopback(0) };
    let server = Server::start_with(store.clone(), setup).unwrap();
    let mut socket = Socket::at(server.address());
    let health = |socket: &mut Socket| {
        let is_writable = socket.run(doc! { "hello": 1 }).get_bool("isWritablePrimary").unwrap();
        [is_ok(&socket.run(doc! { "ping": 1 })), is_writable]
    };

    assert_eq!(health(&mut socket), [true; 2]);
    for command in [doc! { "find": "c" }, doc! { "getLog": "global" }, doc! { "serverStatus": 1 }] {
        assert_eq!(socket.run(command).get_i32("code").unwrap(), 13);
    }

    std::fs::remove_dir_all(dir.path().join("data")).unwrap();
    crate::eventually(|| store.check_health().is_err());
    // mongodump pings before it reads, and is the way to save the documents.
    assert_eq!(health(&mut socket), [true, false]);

    assert!(store.close().is_err());
    assert_eq!(health(&mut socket), [false; 2]);
}

#[test]
fn a_driver_keeps_its_cursors_by_option_or_by_refreshing() {
    let served = Served::new();
    let client = served.client();
    let items = client.database("app").collection::<Document>("items");
    items.insert_many([doc! {}, doc! {}, doc! {}]).run().unwrap();
    let mut session = client.start_session().run().unwrap();
    let find = || items.find(doc! {}).batch_size(1);
    let lasting = find().no_cursor_timeout(true).run().unwrap();
    let mut refreshed = find().session(&mut session).run().unwrap();

    for _ in 0..12 {
        served.clock.advance(Duration::from_secs(300));
        let refresh = doc! { "refreshSessions": [session.id()] };
        client.database("admin").run_command(refresh).run().unwrap();
    }

    assert_eq!(lasting.map(Result::unwrap).count(), 3);
    assert_eq!(refreshed.iter(&mut session).map(Result::unwrap).count(), 3);
}
