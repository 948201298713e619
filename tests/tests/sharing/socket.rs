//! The socket: who may connect, and that nothing which comes through it harms the others.

use crate::*;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocumentBuf, rawdoc};
use ebbdb::{Clock, Code, Error, wire};
use ebbdb_tests::Rng;
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

fn connect(shared: &Shared) -> UnixStream {
    UnixStream::connect(shared.path().join("ebb.sock")).unwrap()
}

fn send(stream: &mut UnixStream, command: &RawDocumentBuf) {
    let mut message = Vec::new();
    wire::write(wire::Envelope::default(), command, &mut message);
    stream.write_all(&message).unwrap();
}

fn greeting(protocol: i32, body: Vec<u8>) -> RawDocumentBuf {
    let body = Binary { subtype: BinarySubtype::Generic, bytes: body };
    rawdoc! { "ebbGuest": protocol, "release": "9.9.9", "process": 7_i64, "body": body, "$db": "admin" }
}

/// A guest's two connections, made by hand: the one that it joins by, and one for calls.
fn join(shared: &Shared) -> [UnixStream; 2] {
    let dir = shared.path().metadata().unwrap();
    let greet = |purpose: &[u8]| {
        let body =
            [&7_u32.to_le_bytes()[..], &dir.dev().to_le_bytes(), &dir.ino().to_le_bytes(), purpose];
        let mut stream = connect(shared);
        send(&mut stream, &greeting(1, body.concat()));
        let reply = wire::read_reply(&mut stream).unwrap();
        let session =
            reply.get_binary("body").unwrap().bytes.strip_prefix(&[1, 0]).unwrap().to_vec();
        (stream, session)
    };
    let (presence, session) = greet(&[0; 5]);
    [presence, greet(&[&[1], &session[..]].concat()).0]
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// A call on `app.items`.
fn call(name: &str, arguments: &[u8]) -> Vec<u8> {
    let collection = [sized(b"app"), sized(b"items")].concat();
    [&[0][..], &sized(name.as_bytes()), &[1], &collection, &[1, 0, 0], arguments].concat()
}

#[test]
fn the_socket_has_the_permissions_of_the_files() {
    let shared = Shared::new();
    let mode = || shared.path().join("ebb.sock").metadata().unwrap().mode() & 0o777;
    assert_eq!((shared.open(), mode()).1, 0o600);
    std::fs::set_permissions(shared.path().join("ebb.lock"), PermissionsExt::from_mode(0o660))
        .unwrap();
    assert_eq!((shared.open(), mode()).1, 0o660);
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_path_is_no_obstacle() {
    let dir = TempDir::new().unwrap();
    let deep = dir.path().join("d".repeat(200));
    let [_owner, guest] = [(); 2].map(|()| Store::open(&deep).unwrap());
    assert!(items(&guest).insert_one(doc! {}).is_ok() && !guest.is_owner());
}

#[test]
fn a_socket_that_was_removed_comes_back() {
    let shared = Shared::new();
    let _owner = shared.open();
    std::fs::remove_file(shared.path().join("ebb.sock")).unwrap();
    assert!(!shared.open().is_owner());
}

#[test]
fn the_thread_that_listens_does_not_keep_a_closed_store_in_memory() {
    #[derive(Debug)]
    struct Counted(Arc<ManualClock>);
    impl Clock for Counted {
        fn now(&self) -> bson::DateTime {
            self.0.now()
        }
    }
    let shared = Shared::new();
    let clock = Arc::new(shared.clock.clone());
    for _ in 0..20 {
        drop(shared.open_with(shared.options().clock(Counted(Arc::clone(&clock)))));
        assert_eq!(Arc::strong_count(&clock), 1);
    }
}

#[test]
fn a_store_that_can_have_no_socket_opens_without_guests() {
    let shared = Shared::new();
    drop(shared.open());
    std::fs::create_dir(shared.path().join("ebb.sock")).unwrap();
    let owner = Store::open(shared.path()).unwrap();
    items(&owner).insert_one(doc! {}).unwrap();
    assert!(matches!(Store::open(shared.path()), Err(Error::InUse { process: Some(_), .. })));
}

#[test]
fn idle_connections_make_way_for_newcomers_and_their_cursors_go_on() {
    let shared = Shared::new();
    let tuning = Tuning { connections: 6, ..Tuning::default() };
    let _owner = open_shared(shared.path(), shared.options(), tuning).unwrap();
    let first = shared.open();
    fill(&first, 2);
    let find = doc! { "find": "items", "batchSize": 1 };
    let found = first.database("app").run_command(find).unwrap();
    let others = [(); 4].map(|()| shared.open());
    others.iter().for_each(|other| assert!(items(other).get(1).unwrap().is_some()));
    let cursor = found.get_document("cursor").unwrap().get_i64("id").unwrap();
    first.database("app").run_command(doc! { "getMore": cursor, "collection": "items" }).unwrap();
}

#[test]
fn a_connection_that_never_speaks_is_ended() {
    let shared = Shared::new();
    let _owner = shared.open_with_patience(Duration::from_millis(20)).unwrap();
    assert_eq!(connect(&shared).read(&mut [0]).unwrap(), 0);
}

#[test]
fn garbage_ends_at_most_its_own_connection() {
    let shared = Shared::new();
    let (owner, guest, mut rng) = (shared.open(), shared.open(), Rng::new(1));
    fill(&guest, 3);
    let id = sized(rawdoc! { "": 1 }.as_bytes());
    let query = rawdoc! { "find": "items", "filter": { "text": { "$in": ["a", 2.5] } } };
    let sound = [
        call("get", &id),
        call("command", &[&[0][..], &sized(b"app"), &sized(query.as_bytes())].concat()),
    ];
    let [_presence, mut calls] = join(&shared);
    let mut answered = |request: &[u8]| {
        calls.write_all(&sized(request)).unwrap();
        let mut len = [0; 4];
        calls.read_exact(&mut len).unwrap();
        let mut reply = vec![0; u32::from_le_bytes(len) as usize];
        calls.read_exact(&mut reply).unwrap();
        assert!(!reply.windows(5).any(|text| text == b"a bug"), "{request:?}");
        reply[2] == 1
    };
    for round in 0..3000 {
        let mut request = sound[round % 2].clone();
        assert!(round > 1 || answered(&request));
        // The first byte would make it the start of a transaction, which has a test of its own.
        (0..=round % 3).for_each(|_| {
            let at = 1 + rng.below(request.len() - 1);
            request[at] = rng.next_u64() as u8;
        });
        request
            .truncate(request.len() - usize::from(round % 7 == 0) * rng.below(request.len() - 1));
        answered(&request);
    }
    for _ in 0..50 {
        let noise: Vec<_> = (0..rng.below(300)).map(|_| rng.next_u64() as u8).collect();
        for mut stream in join(&shared).into_iter().chain([connect(&shared)]) {
            _ = stream.write_all(&noise);
        }
    }
    assert_eq!(items(&guest).count_documents(doc! {}).unwrap(), 3);
    owner.close().unwrap();
}

#[test]
fn a_guest_that_never_reads_holds_up_no_call_no_erasure_and_no_close() {
    let shared = Shared::new();
    // So no timeout comes to the rescue.
    let (owner, guest) =
        (shared.open_with_patience(Duration::from_hours(24)).unwrap(), shared.open());
    items(&owner).insert_one(doc! { "_id": 1, "text": "marker. ".repeat(200_000) }).unwrap();
    let [_presence, mut calls] = join(&shared);
    calls.write_all(&sized(&call("get", &sized(rawdoc! { "": 1 }.as_bytes()))).repeat(10)).unwrap();
    let mut driver = connect(&shared);
    send(&mut driver, &rawdoc! { "find": "items", "$db": "app" });
    [&mut calls, &mut driver].into_iter().for_each(|stream| stream.read_exact(&mut [0]).unwrap());

    items(&guest).delete_one(doc! { "_id": 1 }).unwrap();
    guest.compact().unwrap();
    assert!(!shared.files_hold("marker. "));
    owner.close().unwrap();
    eventually(|| guest.is_owner());
}

/// Has a socket of the test's own stand where the owner's was.
fn impersonate(shared: &Shared) -> UnixListener {
    let listener = UnixListener::bind(shared.path().join(".new.sock")).unwrap();
    std::fs::rename(shared.path().join(".new.sock"), shared.path().join("ebb.sock")).unwrap();
    listener
}

fn locked_without_an_owner(shared: &Shared) -> impl Sized {
    use ebbdb_wal::{Disk, LockMode, Vfs};
    drop(shared.open());
    Disk::new(shared.path()).unwrap().shared(true).lock("ebb.lock", LockMode::Exclusive).unwrap()
}

#[test]
fn an_owner_that_does_not_answer_is_named() {
    let shared = Shared::new();
    let _stopped = (locked_without_an_owner(&shared), impersonate(&shared));
    let error = shared.open_with_patience(Duration::from_millis(50)).unwrap_err();
    assert!(matches!(error, Error::Unresponsive { process } if process == std::process::id()));
}

#[test]
fn releases_that_do_not_agree_say_so_to_each_other() {
    let shared = Shared::new();
    let owner = shared.open();
    let mut newer = connect(&shared);
    send(&mut newer, &greeting(2, Vec::new()));
    let reply = wire::read_reply(&mut newer).unwrap();
    assert_eq!(reply.get_str("release").unwrap(), env!("CARGO_PKG_VERSION"));
    drop(owner);

    let (_lock, newer) = (locked_without_an_owner(&shared), impersonate(&shared));
    std::thread::scope(|scope| {
        let answered = scope.spawn(|| {
            let (mut stream, _) = newer.accept().unwrap();
            send(&mut stream, &greeting(2, Vec::new()));
            stream
        });
        let error = Store::open(shared.path()).unwrap_err();
        assert_eq!(error.code(), Code::INCOMPATIBLE_SERVER_VERSION);
        assert!(error.to_string().contains(r#"process 7 has the store open with EbbDB "9.9.9""#));
        drop(answered.join());
    });
}
