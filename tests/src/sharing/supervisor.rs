//! Starting workers, and doing harm to whichever owns the store.

use super::check::{self, Harm, Records};
use super::{ACCOUNTS, OPENING_BALANCE, collection, now};
use crate::Rng;
use bson::doc;
use ebbdb::{Index, Store, offline};
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const WORKERS: usize = 4;
/// Longer than a guest waits for a sign of life.
const LONG_STOP: Duration = Duration::from_secs(12);

pub struct Setup {
    pub seed: u64,
    pub duration: Duration,
    pub erase_within: Duration,
    /// Owners only close, so no call may fail.
    pub is_gentle: bool,
}

/// It is killed when this is dropped, so that a failed check leaves no process behind.
struct Running(Child);

impl Running {
    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn close(&mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success(), "a worker has failed");
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

fn prepare(dir: &Path) -> ebbdb::Result<()> {
    let store = Store::open(dir)?;
    for name in ["locks", "marks"] {
        let expiring = Index::new(doc! { "until": 1 }).expire_after(Duration::ZERO);
        collection(&store, name).create_index(expiring)?;
    }
    let accounts = (0..ACCOUNTS).map(|id| doc! { "_id": id, "balance": OPENING_BALANCE });
    collection(&store, "accounts").insert_many(accounts)?;
    collection(&store, "counters").insert_one(doc! { "_id": 0, "n": 0_i64 })?;
    store.close()
}

/// Panics if a promise is broken. Gives a summary otherwise.
pub fn supervise(setup: &Setup) -> String {
    let (scratch, mut rng) = (tempfile::tempdir().unwrap(), Rng::new(setup.seed));
    let (dir, mut records) = (scratch.path().join("store"), Records::default());
    prepare(&dir).unwrap();
    let start = |records: &mut Records, seed: u64| {
        let record = scratch.path().join(format!("{seed}.jsonl"));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--seed", &seed.to_string(), "--erase-within"]);
        command.arg(setup.erase_within.as_secs().to_string()).arg("--work-on").arg(&dir);
        command.stdin(Stdio::piped()).stdout(File::create(&record).unwrap());
        records.follow(&record);
        Running(command.spawn().unwrap())
    };
    let mut workers: Vec<_> = (0..WORKERS).map(|_| start(&mut records, rng.next_u64())).collect();
    let (began, mut harms) = (Instant::now(), Vec::new());
    while began.elapsed() < setup.duration {
        // At times an owner lives long enough that its own threads must do the erasing.
        let calm = if rng.one_in(100) { 2 * setup.erase_within } else { Duration::ZERO };
        let until = Instant::now() + Duration::from_millis(rng.below(200) as u64) + calm;
        while Instant::now() < until && began.elapsed() < setup.duration {
            records.check_erasure(&dir, setup.erase_within, &harms);
            std::thread::sleep(Duration::from_millis(20));
        }
        assert!(
            workers.iter_mut().all(|it| it.0.try_wait().unwrap().is_none()),
            "a worker has failed"
        );
        // A guest is harmed now and then too, as inside its transaction.
        let owner = offline::check_owner(&dir).unwrap().filter(|_| !rng.one_in(5));
        let at =
            workers.iter().position(|it| Some(it.0.id()) == owner).unwrap_or(rng.below(WORKERS));
        let (process, from) = (workers[at].0.id(), now());
        let is_stop = match if setup.is_gentle { 0 } else { rng.below(3) } {
            0 => {
                workers[at].close();
                workers[at] = start(&mut records, rng.next_u64());
                continue;
            }
            1 => {
                workers[at].0.kill().unwrap();
                workers[at] = start(&mut records, rng.next_u64());
                false
            }
            _ => {
                let is_long = rng.one_in(40) && began.elapsed() + 2 * LONG_STOP < setup.duration;
                workers[at].signal("STOP");
                std::thread::sleep(if is_long { LONG_STOP } else { Duration::from_millis(100) });
                workers[at].signal("CONT");
                true
            }
        };
        harms.push(Harm { process, from, to: now(), is_stop });
    }
    workers.iter_mut().for_each(Running::close);
    let is_long = setup.duration >= 3 * setup.erase_within;
    assert!(!is_long || records.erasures > 0, "no erasure was checked");
    check::all(&dir, records, &harms)
}
