//! What the real program logs, and what it never does.

use crate::hostile::Socket;
use crate::process::{Running, serve};
use ebbdb_server::security::Users;
use mongodb::bson::{Document, doc};
use mongodb::sync::Client;
use serde_json::Value;
use std::fs::{self, File};
use std::process::{Command, Stdio};
use tempfile::TempDir;

const FORGERY: &str = "x\n2030-01-01T00:00:00.000Z error: forged\u{1b}[2J\u{9b}\u{202e}\r";

/// A server whose standard error is a file.
struct Logged {
    server: Running,
    dir: TempDir,
}

impl Logged {
    fn start(arguments: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        Users::in_file(dir.path().join("users")).set("app", "sesame").unwrap();
        let mut command = serve("data".as_ref(), "0");
        command.current_dir(&dir).args(arguments);
        command.stderr(File::create(dir.path().join("log")).unwrap());
        Self { server: Running::of(command), dir }
    }

    fn socket(&self) -> Socket {
        Socket::at(self.server.address())
    }

    fn whole_log(mut self) -> String {
        assert!(self.server.stop().success());
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }
}

fn index(collection: &str, key: Document, options: Document) -> Document {
    let mut index = doc! { "key": key, "name": "wanted" };
    index.extend(options);
    doc! { "createIndexes": collection, "indexes": [index] }
}

fn lines_with(log: &str, part: &str) -> usize {
    log.lines().filter(|line| line.contains(part)).count()
}

fn recent(socket: &mut Socket, name: &str) -> Vec<Value> {
    let reply = socket.run(doc! { "getLog": name });
    let lines = reply.get_array("log").unwrap().iter();
    lines.map(|line| serde_json::from_str(line.as_str().unwrap()).unwrap()).collect()
}

#[test]
fn each_kind_of_refusal_is_logged_once() {
    let logged = Logged::start(&[]);
    for _ in 0..3 {
        let mut socket = logged.socket();
        for command in [
            doc! { "mapReduce": "posts" },
            doc! { "find": "posts", "returnKey": true },
            doc! { "find": "posts", "filtre": {} },
            doc! { "delete": "posts", "deletes": [{ "q": { "$where": "1" }, "limit": 1 }] },
            index("posts", doc! { "at": "2dsphere" }, doc! { "unique": true }),
            index("shops", doc! { "at": "2dsphere" }, doc! { "unique": true }),
            index("tokens", doc! { "at": 1 }, doc! { "expireAfterSeconds": 60 }),
            index("tokens", doc! { "at": 1 }, doc! { "expireAfterSeconds": 90 }),
            doc! { "insert": "locks", "documents": [{ "_id": 1 }] },
            doc! { "listIndexes": "missing" },
        ] {
            socket.run(command);
        }
    }

    let log = logged.whole_log();
    for once in [
        "`mapReduce`",
        "`returnKey`",
        "filtre",
        "$where",
        r#"collection="app.posts" indexes="wanted""#,
        r#"collection="app.shops" indexes="wanted""#,
        "`expireAfterSeconds` 60",
    ] {
        assert_eq!(lines_with(&log, once), 1, "{once} in\n{log}");
    }
    assert_eq!(lines_with(&log, "was refused"), 7, "what programs expect is not logged:\n{log}");
}

#[test]
fn a_refusal_names_its_collection_and_says_why_where_no_document_is_at_stake() {
    let logged = Logged::start(&[]);
    let mut socket = logged.socket();
    for name in ["a", "b", "a"] {
        for command in [
            doc! { "find": name, "returnKey": true },
            doc! { "explain": { "find": name, "returnKey": true } },
            doc! { "delete": name, "deletes": [{ "q": { "$where": "1" }, "limit": 1 }] },
            doc! { "insert": name, "documents": [{}], "writeConcern": { "w": 2 } },
            doc! { "insert": name, "documents": [{}], "writeConcern": { "j": "yes" } },
            doc! { "create": name, "capped": true, "size": -1 },
            index(name, doc! { "at": 1 }, doc! { "unique": "yes" }),
            doc! { "eval": "SECRET" },
        ] {
            socket.run(command);
        }
    }

    let log = logged.whole_log();
    for name in ["a", "b"] {
        assert_eq!(lines_with(&log, &format!(r#"collection="app.{name}""#)), 7, "{log}");
    }
    for why in ["`w: 2` cannot be met", "`writeConcern.j` must be", "`unique` must be"] {
        assert_eq!(lines_with(&log, why), 2, "{why} in\n{log}");
    }
    assert!(!log.contains("BadValue") && !log.contains("SECRET"), "{log}");
}

#[test]
fn a_connection_that_makes_way_before_it_logs_in_is_logged() {
    let logged = Logged::start(&["--users", "users", "--max-connections", "1"]);
    let _monitors = [(); 3].map(|()| {
        let mut socket = logged.socket();
        socket.run(doc! { "hello": 1 });
        socket
    });

    let log = logged.whole_log();
    assert_eq!(lines_with(&log, "was disconnected to make room"), 1, "{log}");
}

#[test]
fn no_level_logs_a_document() {
    let logged = Logged::start(&["--log-level", "trace"]);
    let mut socket = logged.socket();
    let update =
        |u: Document| doc! { "update": "c", "updates": [{ "q": { "k": "SECRET" }, "u": u }] };
    let twins = [1, 2].map(|n| doc! { "_id": format!("SECRET{n}"), "k": "SECRET" });
    let convert = doc! { "$project": { "n": { "$toInt": "$k" } } };
    for command in [
        doc! { "insert": "c", "documents": &twins[..] },
        doc! { "insert": "c", "documents": &twins[..] },
        index("c", doc! { "k": 1 }, doc! { "unique": true }),
        update(doc! { "$inc": { "k": 1 } }),
        update(doc! { "$set": { "k.SECRET": 1 } }),
        update(doc! { "$set": { "_id": "SECRET3" } }),
        doc! { "findAndModify": "c", "update": { "$push": { "k": "SECRET" } } },
        doc! { "aggregate": "c", "pipeline": [convert], "cursor": {} },
        doc! { "find": "c", "filter": { "k": { "$SECRET": 1 } } },
    ] {
        socket.run(command);
    }

    let log = logged.whole_log();
    assert_eq!(lines_with(&log, "app.c has a duplicate key in the index wanted"), 1, "{log}");
    assert!(log.contains("debug: closed the store") && !log.contains("SECRET"), "{log}");
}

#[test]
fn a_clients_text_forges_no_line_and_drives_no_terminal() {
    for format in [&[][..], &["--json"]] {
        let logged = Logged::start(&[format, &["--log-level", "debug"]].concat());
        let mut socket = logged.socket();
        socket.run(doc! { FORGERY: 1 });
        socket.run(doc! { "ping": 1, "comment": FORGERY });
        socket.run(doc! { "createIndexes": FORGERY, "indexes": [{ "name": FORGERY }] });
        socket.run(doc! { "ping": 1, "x".repeat(1 << 20): 1 });

        let log = logged.whole_log();
        assert_eq!(lines_with(&log, "forged"), 3, "{log}");
        assert!(log.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{log}");
        for line in log.lines() {
            assert!(line.len() < 2000 && !line.starts_with("2030-01-01T00:00:00.000Z"));
            assert_eq!(serde_json::from_str::<Value>(line).is_ok(), !format.is_empty(), "{line}");
        }
    }
}

#[test]
fn get_log_has_the_recent_lines() {
    let logged = Logged::start(&["--log-level", "debug"]);
    let mut socket = logged.socket();
    socket.run(doc! { "nonsense": 1 });

    let lines = recent(&mut socket, "global");
    assert!(lines.iter().any(|line| line["msg"] == "opened the store" && line["s"] == "I"));
    let refusal = lines.iter().find(|line| line["s"] == "W").unwrap();
    assert!(refusal["t"]["$date"].is_string() && refusal["attr"]["command"] == "nonsense");
    assert!(recent(&mut socket, "startupWarnings").is_empty());

    (0..1100).for_each(|n| drop(socket.run(doc! { "ping": 1, "comment": n })));
    let lines = recent(&mut socket, "global");
    assert_eq!(lines.len(), 1024);
    assert!(lines.iter().any(|line| line["attr"]["comment"] == "1099"));
}

#[test]
fn a_failed_login_is_logged_with_its_name_and_address() {
    let logged = Logged::start(&["--users", "users"]);
    for login in ["app:sesame", "app:wrong", "app:wrong", "no%0Abody:sesame"] {
        let uri = format!("mongodb://{login}@{}", logged.server.address());
        let listed = Client::with_uri_str(uri).unwrap().list_database_names().run();
        assert_eq!(listed.is_ok(), login == "app:sesame");
    }

    let log = logged.whole_log();
    assert_eq!(lines_with(&log, r#"warning: a login failed client="127.0.0.1:"#), 3, "{log}");
    assert_eq!([r#"user="app""#, r#"user="no\nbody""#].map(|user| lines_with(&log, user)), [2, 1]);
    assert!(!log.contains("sesame"));
}

#[test]
fn a_standard_error_that_is_full_or_closed_holds_nothing_up() {
    for is_closed in [false, true] {
        let dir = TempDir::new().unwrap();
        let (unread, stderr) = std::io::pipe().unwrap();
        let _unread = (!is_closed).then_some(unread);
        let mut command = serve(dir.path(), "0");
        command.args(["--log-level", "trace"]).stderr(stderr);
        let mut server = Running::of(command);
        let mut socket = Socket::at(server.address());

        // Twice what the pipe and the queue hold.
        (0..2200).for_each(|_| drop(socket.run(doc! { "ping": 1, "comment": "x".repeat(1000) })));

        assert_eq!(socket.run(doc! { "insert": "c", "documents": [{}] }).get_i32("n").unwrap(), 1);
        assert!(server.stop().success());
    }
}

#[test]
fn every_command_logs_at_the_level_asked_for() {
    let dir = TempDir::new().unwrap();
    let log = |arguments: &[&str]| {
        let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let output = ebb.current_dir(&dir).args(arguments).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(log(&["shell", "data"]), "");

    let words = log(&["shell", "data", "--log-level", "info"]);
    assert!(words.starts_with("info: opened the store") && !words.contains("debug"), "{words}");

    let json = log(&["--json", "--log-level", "debug", "compact", "data"]);
    let mut lines = json.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(lines.any(|line| line["msg"] == "closed the store"), "{json}");
}
