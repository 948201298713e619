//! A set on loopback, whose members are processes or live in this one.

use crate::proxy::Proxy;
use ebbdb::{Clock, Options};
use ebbdb_server::replica::{Member, MemberSetup};
use ebbdb_server::security::{Tls, Users};
use ebbdb_server::{Server, Setup};
use mongodb::bson::{DateTime, Document, doc};
use mongodb::error::{Error, ErrorKind};
use mongodb::sync::{Client, Collection};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Waits until `probe` has an answer. The limit only ends a test that would never pass.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn code(error: Error) -> i32 {
    match *error.kind {
        ErrorKind::Command(failure) => failure.code,
        other => panic!("not a command's failure: {other:?}"),
    }
}

/// Stands still unless the test moves it.
#[derive(Clone, Debug)]
pub struct TestClock(pub Arc<AtomicI64>);

impl Clock for TestClock {
    fn now(&self) -> DateTime {
        DateTime::from_millis(self.0.load(SeqCst))
    }
}

pub const START: i64 = 4_000_000_000_000;

pub fn at(seconds: i64) -> DateTime {
    DateTime::from_millis(START + 1000 * seconds)
}

enum Running {
    Process(Child),
    /// The server goes first.
    Here(Server, Member),
}

pub struct Node {
    running: Option<Running>,
    pub proxy: Proxy,
    pub dir: TempDir,
    clock: TestClock,
    pub tls: Option<Tls>,
    pub users: Option<Users>,
}

pub struct TestSet {
    pub nodes: Vec<Node>,
    /// How many of them found the set.
    pub founders: usize,
    pub as_processes: bool,
    /// The `ulimit -n` of processes.
    pub open_files: Option<usize>,
    pub erase_within: Duration,
    /// What goes before and after the hosts in a connection string.
    pub login: (String, String),
}

impl Node {
    pub fn host(&self) -> String {
        self.proxy.address.to_string()
    }

    pub fn set_clock(&self, seconds: i64) {
        self.clock.0.store(at(seconds).timestamp_millis(), SeqCst);
    }

    /// A process is killed.
    pub fn stop(&mut self) {
        self.proxy.lead_to(None);
        match self.running.take() {
            Some(Running::Process(mut child)) => drop((child.kill(), child.wait())),
            Some(Running::Here(server, member)) => {
                drop(server);
                let closed = member.close();
                assert!(std::thread::panicking() || closed.is_ok(), "{closed:?}");
            }
            None => {}
        }
    }

    pub fn signal(&self, name: &str) {
        let Some(Running::Process(child)) = &self.running else { panic!("it is no process") };
        let kill = format!("kill -{name} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Asks a process to stop, and waits until it has.
    pub fn terminate(&mut self) {
        self.signal("TERM");
        let Some(Running::Process(mut child)) = self.running.take() else { unreachable!() };
        assert!(child.wait().unwrap().success());
    }

    /// Does all the maintenance that there is to do.
    pub fn compact(&self) {
        let Some(Running::Here(_, member)) = &self.running else {
            panic!("it is not running here")
        };
        member.store().compact().unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn has_failed(&self) -> bool {
        matches!(&self.running, Some(Running::Here(_, member)) if member.has_failed())
    }

    pub fn failure(&mut self) -> String {
        let Some(Running::Here(server, member)) = self.running.take() else {
            panic!("it is not running here")
        };
        drop(server);
        member.close().unwrap_err().to_string()
    }

    pub fn files_hold(&self, marker: &str) -> bool {
        let search = ebbdb::offline::grep(self.dir.path(), marker, |_| false).unwrap();
        search.occurrences > 0 || !search.unsearched.is_empty()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop();
    }
}

impl TestSet {
    /// Three members that are not running yet.
    pub fn planned() -> Self {
        let mut set = Self {
            nodes: Vec::new(),
            founders: 3,
            as_processes: false,
            open_files: None,
            erase_within: Duration::from_secs(2),
            login: Default::default(),
        };
        (0..3).for_each(|_| set.add_node());
        set
    }

    pub fn running() -> Self {
        Self::planned().started()
    }

    pub fn started(mut self) -> Self {
        (0..self.nodes.len()).for_each(|n| self.start(n));
        self.await_voters(&[0, 1, 2]);
        self
    }

    pub fn add_node(&mut self) {
        let clock = TestClock(Arc::new(START.into()));
        self.nodes.push(Node {
            running: None,
            proxy: Proxy::new(),
            dir: TempDir::new().unwrap(),
            clock,
            tls: None,
            users: None,
        });
    }

    fn hosts(&self) -> Vec<String> {
        self.nodes[..self.founders].iter().map(Node::host).collect()
    }

    pub fn start(&mut self, n: usize) {
        let (hosts, erase_within, node) = (self.hosts(), self.erase_within, &mut self.nodes[n]);
        if self.as_processes {
            let limit = self.open_files.map_or(String::new(), |most| format!("ulimit -n {most};"));
            let mut ebb = Command::new("sh");
            ebb.args(["-c", &format!(r#"{limit} exec "$0" "$@""#), env!("CARGO_BIN_EXE_ebb")]);
            ebb.arg("serve").arg(node.dir.path()).args([
                "--json",
                "--port",
                "0",
                "--replica-set",
                "rs",
                "--members",
                &hosts.join(","),
            ]);
            ebb.args(["--erase-within", &format!("{}s", erase_within.as_secs())]);
            let mut child = ebb.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let line =
                BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let announced: serde_json::Value = serde_json::from_str(&line).unwrap();
            node.proxy.lead_to(Some(announced["address"].as_str().unwrap().parse().unwrap()));
            return node.running = Some(Running::Process(child));
        }
        let hosts = hosts.iter().map(|host| host.parse().unwrap()).collect();
        let given = MemberSetup {
            name: "rs".into(),
            hosts,
            initiate: false,
            erase_within,
            tls: node.tls.clone(),
            insecure: false,
        };
        let member =
            Member::start(node.dir.path(), Options::default().clock(node.clock.clone()), given)
                .unwrap();
        let setup =
            Setup { tls: node.tls.clone(), users: node.users.clone(), ..Setup::loopback(0) };
        let server = Server::start_member(&member, setup).unwrap();
        node.proxy.lead_to(Some(server.address()));
        node.running = Some(Running::Here(server, member));
    }

    pub fn set_clocks(&self, seconds: i64) {
        self.nodes.iter().for_each(|node| node.set_clock(seconds));
    }

    /// As an application connects.
    pub fn client(&self) -> Client {
        Client::with_uri_str(self.uri()).unwrap()
    }

    pub fn uri(&self) -> String {
        let ((before, after), hosts) = (&self.login, self.hosts().join(","));
        format!("mongodb://{before}{hosts}/?replicaSet=rs{after}")
    }

    /// To one member, whatever its role.
    pub fn direct(&self, n: usize) -> Client {
        let ((before, after), host) = (&self.login, self.nodes[n].host());
        Client::with_uri_str(format!("mongodb://{before}{host}/?directConnection=true&retryReads=false&retryWrites=false{after}")).unwrap()
    }

    pub fn admin(&self, n: usize, command: Document) -> mongodb::error::Result<Document> {
        self.direct(n).database("admin").run_command(command).run()
    }

    /// The members, as one of them sees them.
    pub fn status(&self, n: usize) -> Option<Vec<Document>> {
        let status = self.admin(n, doc! { "replSetGetStatus": 1 }).ok()?;
        status.get_array("members").unwrap().iter().map(|it| it.as_document().cloned()).collect()
    }

    pub fn warnings(&self, n: usize) -> String {
        self.admin(n, doc! { "replSetGetStatus": 1 }).unwrap().get("warnings").unwrap().to_string()
    }

    pub fn primary(&self) -> usize {
        let says_so = |&n: &usize| {
            let hello = self.nodes[n]
                .running
                .as_ref()
                .and_then(|_| self.admin(n, doc! { "hello": 1 }).ok());
            hello.is_some_and(|hello| hello.get_bool("isWritablePrimary").unwrap())
        };
        eventually("a primary", || (0..self.nodes.len()).find(says_so))
    }

    pub fn secondaries(&self) -> [usize; 2] {
        let primary = self.primary();
        [(primary + 1) % 3, (primary + 2) % 3]
    }

    /// Until just these are the set's members, and all are up and vote.
    pub fn await_voters(&self, wanted: &[usize]) {
        let wanted: Vec<_> = wanted.iter().map(|&n| self.nodes[n].host()).collect();
        eventually("the voters", || {
            let voting = self.status(self.primary())?.into_iter().map(|m| {
                (m.get_i32("votes").ok()? == 1 && m.get_i32("state").unwrap() <= 2)
                    .then(|| m.get_str("name").unwrap().to_owned())
            });
            (voting.collect::<Option<Vec<_>>>()? == wanted).then_some(())
        });
    }

    /// Nothing passes between this member and the others, and nobody is told.
    pub fn cut_off(&self, n: usize) {
        let own = self
            .admin(n, doc! { "serverStatus": 1 })
            .unwrap()
            .get_document("repl")
            .unwrap()
            .get_str("memberId")
            .unwrap()
            .to_owned();
        self.nodes.iter().for_each(|node| node.proxy.silence(own.as_bytes()));
        self.nodes[n].proxy.silence(b"ebbMember");
    }

    pub fn reconnect(&self) {
        self.nodes.iter().for_each(|node| node.proxy.mend());
    }

    /// The documents that one member shows, or `None` while it shows none.
    pub fn shown_by(&self, n: usize) -> Option<Vec<Document>> {
        items(&self.direct(n))
            .find(doc! {})
            .sort(doc! { "_id": 1 })
            .run()
            .ok()?
            .map(Result::ok)
            .collect()
    }

    /// Waits until these members show the same as the primary, and gives that.
    pub fn agreed(&self, members: &[usize]) -> Vec<Document> {
        eventually("the same contents", || {
            let contents = self.shown_by(self.primary())?;
            members
                .iter()
                .all(|&n| self.shown_by(n).as_ref() == Some(&contents))
                .then_some(contents)
        })
    }
}

pub fn items(client: &Client) -> Collection<Document> {
    client.database("app").collection("items")
}

/// Makes `items` expire at `until`.
pub fn expire_items(client: &Client) {
    let index = doc! { "key": { "until": 1 }, "name": "until", "expireAfterSeconds": 0 };
    client
        .database("app")
        .run_command(doc! { "createIndexes": "items", "indexes": [index] })
        .run()
        .unwrap();
}

pub fn ids(documents: Vec<Document>) -> Vec<i32> {
    documents.iter().map(|document| document.get_i32("_id").unwrap()).collect()
}
