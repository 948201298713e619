//! What operators use: the store's own socket, metrics, a URI in the shell, and restarts.

use crate::process::{Running, serve};
use ebbdb::{ManualClock, Options, Store};
use mongodb::bson::{DateTime, Document, doc};
use mongodb::sync::Client;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

fn ebb(arguments: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_ebb")).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn socket_uri(dir: &Path) -> String {
    format!("mongodb://{}", dir.join("ebb.sock").to_str().unwrap().replace('/', "%2F"))
}

#[test]
fn a_driver_attaches_to_an_embedding_program_even_one_with_an_injected_clock() {
    let (dir, clock) =
        (tempfile::tempdir().unwrap(), ManualClock::new(DateTime::from_millis(5000)));
    let store = Store::open_with(&dir, Options::default().clock(clock)).unwrap();
    let client = Client::with_uri_str(socket_uri(dir.path())).unwrap();
    let items = client.database("app").collection::<Document>("items");
    let mut stream = items.watch().run().unwrap();

    items.insert_many((0..300).map(|id| doc! { "_id": id })).run().unwrap();
    store.database("app").collection::<Document>("items").delete_one(doc! { "_id": 0 }).unwrap();

    assert_eq!(items.find(doc! {}).run().unwrap().count(), 299);
    assert_eq!(stream.next().unwrap().unwrap().full_document, Some(doc! { "_id": 0 }));
    let ask = |command| client.database("admin").run_command(command).run().unwrap();
    assert_eq!(
        ask(doc! { "hello": 1 }).get_datetime("localTime").unwrap().timestamp_millis(),
        5000
    );
    assert!(ask(doc! { "buildInfo": 1 }).contains_key("version"));
}

#[test]
fn a_second_server_serves_as_a_guest_and_goes_on_when_the_first_stops() {
    let dir = tempfile::tempdir().unwrap();
    let (mut old, new) = (Running::start(dir.path()), Running::start(dir.path()));
    let items =
        Client::with_uri_str(new.uri()).unwrap().database("app").collection::<Document>("items");
    items.insert_one(doc! {}).run().unwrap();
    assert!(old.stop().success());
    items.insert_one(doc! {}).run().unwrap();
    assert_eq!(items.count_documents(doc! {}).run().unwrap(), 2);
}

#[test]
fn the_shell_and_ping_take_a_uri() {
    let dir = tempfile::tempdir().unwrap();
    let mut server = Running::start(dir.path());
    let uri = format!("{}/app", server.uri());
    let shell = |script| ebb(&["shell", &uri, "--json", "--eval", script]);
    let undone = shell("transaction { db.c.insertOne({_id: 1}); db.c.insertOne({_id: 1}) }");
    assert!(undone.0 == Some(1) && undone.1.contains("E11000"), "{undone:?}");
    assert_eq!(shell("transaction { db.c.insertMany([{_id: 2}, {_id: 3}]) }").0, Some(0));
    assert_eq!(
        shell("db.c.find().batchSize(1); db.getName()").1,
        "{\"_id\":2}\n{\"_id\":3}\n\"app\"\n"
    );
    for place in [&uri, &socket_uri(dir.path()), dir.path().to_str().unwrap()] {
        assert_eq!(ebb(&["ping", place]).0, Some(0), "{place}");
    }

    server.stop();
    let (status, message) = ebb(&["ping", &uri, "--timeout", "500ms"]);
    assert_eq!(status, Some(1), "{message}");
}

#[test]
fn metrics_are_in_the_text_format_and_name_no_collection() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = serve(dir.path(), "0");
    command.args(["--metrics", "127.0.0.1:0", "--json"]).stderr(Stdio::null());
    let server = Running::of(command);
    let client = Client::with_uri_str(server.uri()).unwrap();
    client.database("app").collection("secret").insert_many([doc! {}, doc! {}]).run().unwrap();
    let address = server.announcement.split("http://").nth(1).unwrap().split('/').next().unwrap();
    let _silent = TcpStream::connect(address).unwrap();
    let get = |path| {
        let (mut scraper, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        write!(scraper, "GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        scraper.read_to_string(&mut reply).map(|_| reply).unwrap()
    };

    let reply = get("/metrics");
    for line in [
        "HTTP/1.1 200 OK",
        "ebbdb_live_documents 2",
        "# TYPE ebbdb_operations_total counter",
        "ebbdb_operations_total{operation=\"insert\"} 1",
        "ebbdb_operation_duration_seconds_bucket{operation=\"insert\",le=\"+Inf\"} 1",
        "ebbdb_operation_duration_seconds_count{operation=\"insert\"} 1",
    ] {
        assert!(reply.lines().any(|own| own == line), "{line} is not in {reply}");
    }
    assert!(!reply.contains("secret") && get("/").starts_with("HTTP/1.1 404"));
}

#[test]
fn only_insecure_waives_tls_and_users_and_it_warns() {
    let dir = tempfile::tempdir().unwrap();
    let open_to_all = || {
        let mut command = serve(dir.path(), "0");
        command.args(["--bind", "0.0.0.0"]).stderr(Stdio::piped());
        command
    };
    let refused = open_to_all().output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs TLS and a user"));

    let mut child = open_to_all().arg("--insecure").stdout(Stdio::null()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let warning = log.find(|line| line.contains("warn"));
    _ = (child.kill(), child.wait());
    assert!(warning.unwrap().contains("can read and change every document"));
}

#[test]
fn only_a_server_that_was_started_with_a_test_clock_lets_a_driver_move_it() {
    let (dir, advance) = (
        tempfile::tempdir().unwrap(),
        |millis: i32| doc! { "testClock": 1, "advanceMillis": millis },
    );
    let mut command = serve(&dir.path().join("test"), "0");
    command.arg("--test-clock").stderr(Stdio::null());
    let (tested, real) = (Running::of(command), Running::start(&dir.path().join("real")));
    let [tested, real] =
        [&tested, &real].map(|it| Client::with_uri_str(it.uri()).unwrap().database("app"));
    let now = *tested.run_command(advance(0)).run().unwrap().get_datetime("now").unwrap();
    let index = doc! { "key": { "at": 1 }, "name": "at", "expireAfterSeconds": 60 };
    tested.run_command(doc! { "createIndexes": "tokens", "indexes": [index] }).run().unwrap();
    let tokens = tested.collection::<Document>("tokens");
    tokens.insert_one(doc! { "at": now }).run().unwrap();

    for (command, left) in
        [(advance(59_999), 1), (advance(1), 0), (doc! { "testClock": 1, "set": now }, 0)]
    {
        tested.run_command(command).run().unwrap();
        assert_eq!(tokens.count_documents(doc! {}).run().unwrap(), left);
    }
    let too_far = tested.run_command(doc! { "testClock": 1, "advanceMillis": i64::MAX }).run();
    assert!(too_far.unwrap_err().to_string().contains("9999"));
    assert!(real.run_command(advance(1)).run().unwrap_err().to_string().contains("--test-clock"));
}
