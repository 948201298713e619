//! TLS, passwords, and members that must know each other.

use crate::support::*;
use ebbdb_server::security::{Tls, Users};
use ebbdb_server::{Limits, Server, Setup};
use mongodb::bson::doc;
use mongodb::error::ErrorKind;
use mongodb::sync::Client;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// An authority, with one certificate for 127.0.0.1, and a user.
pub struct Keys(TempDir);

impl Keys {
    fn new() -> Self {
        let keys = Self(TempDir::new().unwrap());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        for (name, pem) in
            [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())]
        {
            std::fs::write(keys.file(name), pem).unwrap();
        }
        keys.users().set("app", "open sesame").unwrap();
        keys
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn users(&self) -> Users {
        Users::in_file(self.file("users"))
    }

    fn tls(&self) -> Tls {
        Tls::load(&self.file("cert"), &self.file("key"), Some(&self.file("ca"))).unwrap()
    }

    fn join(&self, name: &str, parts: [PathBuf; 2]) {
        std::fs::write(self.file(name), parts.map(|file| std::fs::read(file).unwrap()).concat())
            .unwrap();
    }

    fn option(&self) -> String {
        format!("&tls=true&tlsCAFile={}", self.file("ca").display())
    }
}

/// A running set with TLS, whose clients log in as the user in its file.
pub fn secured_set() -> (TestSet, Keys) {
    let (keys, mut set) = (Keys::new(), TestSet::planned());
    set.login = ("app:open%20sesame@".into(), keys.option());
    set.nodes.iter_mut().for_each(|it| (it.tls, it.users) = (Some(keys.tls()), Some(keys.users())));
    (set.started(), keys)
}

fn single(setup: Setup) -> (Server, TempDir) {
    let dir = TempDir::new().unwrap();
    (Server::start_with(ebbdb::Store::open(&dir).unwrap(), setup).unwrap(), dir)
}

#[test]
fn only_the_right_password_gets_past_the_handshake() {
    let keys = Keys::new();
    let (server, _dir) =
        single(Setup { tls: Some(keys.tls()), users: Some(keys.users()), ..Setup::loopback(0) });
    let insert = |login: &str| {
        let client = Client::with_uri_str(format!(
            "mongodb://{login}{}/?appName=t{}",
            server.address(),
            keys.option()
        ));
        items(&client.unwrap()).insert_one(doc! {}).run()
    };
    let refusal = |login| match *insert(login).unwrap_err().kind {
        ErrorKind::Authentication { message, .. } => message,
        other => panic!("{other:?}"),
    };
    insert("app:open%20sesame@").unwrap();
    assert_eq!(code(insert("").unwrap_err()), 13);
    assert_eq!(refusal("app:wrong@"), refusal("nobody:open%20sesame@"));

    let plain = Client::with_uri_str(format!(
        "mongodb://{}/?serverSelectionTimeoutMS=300",
        server.address()
    ));
    let failure = items(&plain.unwrap()).insert_one(doc! {}).run().unwrap_err().to_string();
    assert!(failure.contains("add tls=true"), "{failure}");

    keys.users().set("app", "another").unwrap();
    refusal("app:open%20sesame@");
    insert("app:another@").unwrap();
    assert!(!std::fs::read_to_string(keys.file("users")).unwrap().contains("another"));
}

#[test]
fn a_removed_users_connection_ends_even_if_the_name_is_taken_again() {
    let keys = Keys::new();
    let (server, _dir) = single(Setup { users: Some(keys.users()), ..Setup::loopback(0) });
    let uri = format!("mongodb://app:open%20sesame@{}/?maxPoolSize=1", server.address());
    let client = Client::with_uri_str(uri).unwrap();
    let insert = || items(&client).insert_one(doc! {}).run();
    insert().unwrap();
    keys.users().set("app", "another").unwrap();
    insert().unwrap();

    keys.users().remove("app").unwrap();
    keys.users().set("app", "a third").unwrap();
    keys.users().set("other", "sesame").unwrap();

    assert_eq!(code(insert().unwrap_err()), 13);
    assert!(insert().is_err());
}

#[test]
fn before_a_login_messages_are_small_and_connections_give_way() {
    let keys = Keys::new();
    let limits = Limits { connections: 4, ..Limits::default() };
    let (server, _dir) = single(Setup { users: Some(keys.users()), limits, ..Setup::loopback(0) });
    let mut large = TcpStream::connect(server.address()).unwrap();
    large.write_all([20_000_u32, 1, 0, 2013].map(u32::to_le_bytes).as_flattened()).unwrap();
    let mut reply = Vec::new();
    large.read_to_end(&mut reply).unwrap();
    assert!(crate::proxy::holds(&reply, b"limit of 16384. Log in first"));

    let _idle: Vec<_> = (0..4).map(|_| TcpStream::connect(server.address()).unwrap()).collect();
    let client =
        Client::with_uri_str(format!("mongodb://app:open%20sesame@{}", server.address())).unwrap();
    items(&client).insert_one(doc! { "body": "x".repeat(20_000) }).run().unwrap();
}

#[test]
fn leaving_loopback_without_tls_and_a_user_is_refused_before_anything_is_made() {
    let keys = Keys::new();
    let tls = ["--tls-cert", "cert", "--tls-key", "key"];
    let set = ["--replica-set", "rs", "--members", "127.0.0.1:1"];
    for (arguments, cause) in [
        (vec!["--bind", "0.0.0.0"], "needs TLS and a user"),
        ([&["--bind", "0.0.0.0"], &tls[..]].concat(), "needs TLS and a user"),
        (vec!["--bind", "::", "--users", "users"], "needs TLS and a user"),
        (vec!["--users", "missing"], "ebb user add"),
        (vec!["--tls-cert", "cert", "--tls-key", "ca"], "private key"),
        ([&["--users", "users"], &set[..]].concat(), "--member-ca"),
        ([&tls[..], &set[..], &["--member-ca", "ca"]].concat(), "--users"),
        (vec!["--replica-set", "rs", "--members", "db.invalid:1"], "not on loopback"),
    ] {
        let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let output = ebb
            .current_dir(&keys.0)
            .args(["serve", "data", "--port", "0"])
            .args(&arguments)
            .output()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(cause),
            "{arguments:?}: {output:?}"
        );
        assert!(output.status.code() == Some(1) && !keys.file("data").exists());
    }
}

#[test]
fn a_password_from_a_file_is_the_same_however_that_was_saved() {
    let keys = Keys::new();
    let (server, _dir) = single(Setup { users: Some(keys.users()), ..Setup::loopback(0) });
    for (name, saved) in [("plain", "pä,ss"), ("windows", "\u{feff}pä,ss\r\n")] {
        let mut ebb = Command::new(env!("CARGO_BIN_EXE_ebb"));
        let mut adding = ebb
            .args(["user", "add"])
            .arg(keys.file("users"))
            .arg(name)
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        adding.stdin.take().unwrap().write_all(saved.as_bytes()).unwrap();
        assert!(adding.wait().unwrap().success());
        let client =
            Client::with_uri_str(format!("mongodb://{name}:p%C3%A4%2Css@{}", server.address()))
                .unwrap();
        items(&client).insert_one(doc! {}).run().unwrap();
    }
}

#[test]
fn a_member_that_the_authority_did_not_sign_gets_nothing() {
    let ((mut set, keys), stranger) = (secured_set(), Keys::new());
    items(&set.client()).insert_one(doc! { "_id": 1, "secret": "<marker>" }).run().unwrap();
    set.agreed(&[0, 1, 2]);
    // A user's password does not make a member.
    assert_eq!(code(set.admin(0, doc! { "ebbMember": "rs" }).unwrap_err()), 13);

    let (primary, [replaced, _]) = (set.primary(), set.secondaries());
    let node = &mut set.nodes[replaced];
    node.stop();
    let unsigned = Tls::load(&stranger.file("cert"), &stranger.file("key"), Some(&keys.file("ca")));
    assert!(unsigned.unwrap_err().to_string().contains("that --member-ca has signed"));
    stranger.join("ca", [keys.file("ca"), stranger.file("ca")]);
    (node.dir, node.tls) = (TempDir::new().unwrap(), Some(stranger.tls()));
    set.start(replaced);
    eventually("the refusal", || {
        let status = set.admin(primary, doc! { "replSetGetStatus": 1 }).unwrap();
        let member = status.get_array("members").unwrap()[replaced].as_document().unwrap().clone();
        member
            .get_str("lastHeartbeatMessage")
            .ok()?
            .contains("invalid peer certificate")
            .then_some(())
    });
    assert!(!set.nodes[replaced].files_hold("<marker>"));

    // Nor is it heard when it calls: a driver with its certificate does not get through the handshake.
    stranger.join("both", [stranger.file("cert"), stranger.file("key")]);
    set.login.1 += &format!(
        "&serverSelectionTimeoutMS=300&tlsCertificateKeyFile={}",
        stranger.file("both").display()
    );
    let refusal = set.admin(primary, doc! { "ebbMember": "rs" }).unwrap_err();
    assert!(matches!(*refusal.kind, ErrorKind::ServerSelection { .. }), "{refusal}");
}

#[test]
fn a_user_that_an_earlier_build_stored_logs_in() {
    let users = Users::in_file(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/fixtures/member-1/users.json"
    ));
    let (server, _dir) = single(Setup { users: Some(users), ..Setup::loopback(0) });
    let client =
        Client::with_uri_str(format!("mongodb://app:open%20sesame@{}", server.address())).unwrap();
    assert!(items(&client).insert_one(doc! {}).run().is_ok());
}

#[test]
fn the_shell_logs_in_over_tls_and_ping_needs_no_login() {
    let keys = Keys::new();
    let (server, _dir) =
        single(Setup { tls: Some(keys.tls()), users: Some(keys.users()), ..Setup::loopback(0) });
    let ebb = |command: &str, login: &str, rest: &[&str]| {
        let uri = format!("mongodb://{login}{}/?appName=t{}", server.address(), keys.option());
        let output =
            Command::new(env!("CARGO_BIN_EXE_ebb")).args([command, &uri]).args(rest).output();
        let output = output.unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let insert = ["--eval", "db.c.insertOne({}).acknowledged"];
    assert_eq!(ebb("shell", "app:open%20sesame@", &insert), (true, "true\n".into()));
    let (is_in, refusal) = ebb("shell", "app:mistaken@", &insert);
    assert!(
        !is_in && refusal.contains("cannot log in") && !refusal.contains("mistaken"),
        "{refusal}"
    );
    assert_eq!(ebb("ping", "", &[]), (true, "ok\n".into()));
}
