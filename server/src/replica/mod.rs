//! Replica sets: several servers that keep the same data, and go on while a majority of them is up.
//!
//! Each [`Member`] has a store of its own. They elect a *primary*, which alone takes writes and
//! decides what has expired. The others, the *secondaries*, copy its commits. Consensus, elections
//! and changes of membership are those of Raft, as the crate openraft implements it.
//!
//! # The path of a write
//!
//! 1. `routing` checks that this member is the primary.
//! 2. `write_batching` queues the write, and has the store *plan* it together with any others that
//!    are waiting. Planning yields the commit's *effects*, such as "put this document", and changes
//!    nothing yet. The store adds a receipt, so that a driver's retry is not made twice.
//! 3. `consensus` proposes the effects as one entry of Raft's log, with the version of the state
//!    that they were planned on.
//! 4. Raft saves the entry (`storage/log.rs`) and sends it to the others (`network/`).
//! 5. Once a majority has it on disk, each member applies it to its store
//!    (`storage/state_machine.rs`), the primary too. If the state has changed since the planning,
//!    the entry does nothing on any member.
//! 6. The primary replies to the client.
//!
//! # Words
//!
//! | Word | Meaning |
//! | --- | --- |
//! | roster | the hosts that *should* be in the set, as `--members` or `replSetReconfig` gave them |
//! | membership | the members that Raft has now. The primary moves it towards the roster |
//! | learner | a member that is sent the data, and does not vote yet |
//! | founder | the member that began the set, and whose data the others were given |
//! | probe | a member's call to each of the others, several times a second, to learn how they are |
//! | to lead | to be Raft's leader, to hear from a majority, and to have applied all earlier entries |
//!
//! # The other files
//!
//! | Job | Where |
//! | --- | --- |
//! | founding the set | `founding` |
//! | adding and removing members | `membership`, `reconfig` |
//! | going on after the loss of a majority | `force` |
//! | keeping entries for members that lag | `retention` |
//! | `w` and `wtimeout` | `write_concern` |
//! | giving up the primary's place | `handover` |
//! | comparing the members' clocks | `clocks` |
//! | what lets a driver follow a failover, and read its own writes | `topology`, `causality` |
//! | taking over after an election, committing the time, erasing Raft's log | `chores` |
//! | what drivers and operators are told | `status`, `warnings` |
//! | what Raft's entries hold | `types` |
//!
//! Only Raft itself runs on Tokio. Everything else is a thread that blocks, as in a single server.

mod causality;
mod chores;
mod clocks;
mod consensus;
mod force;
mod founding;
mod handover;
mod host;
mod membership;
mod network;
mod reconfig;
mod retention;
mod routing;
#[cfg(feature = "simulation")]
pub mod simulation;
mod status;
mod storage;
mod topology;
mod types;
mod warnings;
mod write_batching;
mod write_concern;

pub use host::Host;

use crate::security::Tls;
use crate::{Error, Result};
use consensus::RaftConsensus;
use ebbdb::replica::Replica;
use ebbdb::{Durability, Options, Store};
use network::{Dialer, Probe, Probes};
use parking_lot::{Condvar, Mutex};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use storage::{RaftLog, StateMachine};
use types::{MemberId, Raft};

/// More would slow every write down, and no more can vote in MongoDB.
const MAX_MEMBERS: usize = 7;
/// One member's connections to another: for probes, entries, heartbeats, votes and a snapshot, and
/// as many for calls that Raft has given up.
const MAX_LINKS: usize = 10;
/// How many connections a member may have to the others, and they to it.
pub(crate) const MAX_MEMBER_CONNECTIONS: usize = (MAX_MEMBERS - 1) * MAX_LINKS;

/// What a member is told when it starts.
#[derive(Clone, Debug)]
pub struct MemberSetup {
    /// The set's name, which drivers know it by.
    pub name: String,
    /// The members to found the set with, this one among them. Later the set knows them itself.
    pub hosts: Vec<Host>,
    /// Whether to found a set of one without waiting for `replSetInitiate`.
    pub initiate: bool,
    /// How long expired documents may stay in any file, Raft's included.
    pub erase_within: Duration,
    /// How members know each other. Without it they must all be on loopback, or `insecure`.
    pub tls: Option<Tls>,
    /// See [`Setup::insecure`](crate::Setup::insecure).
    pub insecure: bool,
}

/// One running member of a replica set. It needs a [`Server`](crate::Server) to be reached.
pub struct Member {
    pub(crate) set: Arc<ReplicaSet>,
    threads: Vec<JoinHandle<()>>,
    runtime: Option<tokio::runtime::Runtime>,
}

/// The set, as one member knows it.
pub(crate) struct ReplicaSet {
    id: MemberId,
    setup: MemberSetup,
    raft: Raft,
    consensus: Arc<RaftConsensus>,
    log: RaftLog,
    machine: StateMachine,
    replica: Replica,
    dialer: Dialer,
    founding: founding::Founding,
    clocks: Mutex<clocks::Clocks>,
    topology: topology::Topology,
    /// Until then it stands for no election, since it has been asked to step down.
    frozen_until: Mutex<Option<Instant>>,
    probes: Mutex<Probes>,
    writes: Mutex<Option<mpsc::Sender<write_batching::QueuedWrite>>>,
    shutdown: Mutex<Shutdown>,
    shutdown_begun: Condvar,
}

#[derive(Default)]
struct Shutdown {
    has_begun: bool,
    failure: Option<Error>,
}

fn failure(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("{what}: {cause}"))
}

fn raft_config(name: &str) -> openraft::Config {
    openraft::Config {
        cluster_name: name.into(),
        heartbeat_interval: 100,
        election_timeout_min: 400,
        election_timeout_max: 800,
        // A member that was cut off must not depose a primary when it is back.
        enable_pre_vote: Some(true),
        // `retention` decides when to purge the log. A snapshot costs nothing until it is sent, so
        // there is no need to make any ahead.
        snapshot_policy: openraft::SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX / 2,
        install_snapshot_timeout: network::INSTALL_TIME.as_millis() as u64,
        // A member that is building an index must still answer heartbeats.
        enable_unbounded_state_machine_buffer: Some(true),
        broadcast_submitted_on_append: Some(true),
        backoff: Some("100ms".into()),
        ..Default::default()
    }
}

impl Member {
    /// Opens or makes the member's store in `dir`, and begins to look for the others.
    pub fn start(dir: &Path, options: Options, setup: MemberSetup) -> Result<Self> {
        let mut dialer = Dialer::new(setup.name.clone(), setup.tls.clone(), setup.insecure);
        dialer.check(&setup.hosts).map_err(Error::new)?;
        // Raft's tasks only pass messages to each other, and a second thread would add a wake-up to each.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build();
        let runtime = runtime.map_err(|cause| failure("cannot start threads", cause))?;
        let consensus = Arc::new(RaftConsensus::new(runtime.handle().clone()));
        // Raft's log makes a commit durable. The store is synced before that is purged.
        let options = options.erase_within(setup.erase_within).durability(Durability::Buffered);
        let replica = Replica::open(dir, options, Arc::clone(&consensus) as _)?;
        let (log, machine) = storage::open(
            &dir.join(ebbdb::replica::FOLDER),
            &replica,
            Arc::clone(&consensus.applied),
        )
        .map_err(|cause| {
            failure("cannot open the member's files", cause)
                .with_advice("If the others have a primary, start this member on a new directory, which the set fills. Keep the old one until then")
                .in_file(dir)
        })?;
        if let Some(roster) =
            consensus.applied.lock().roster.as_ref().filter(|roster| roster.name != setup.name)
        {
            return Err(Error::new(format!(
                "it belongs to the set {:?}: give that name to --replica-set",
                roster.name
            ))
            .in_file(dir));
        }
        dialer.from = log.id();
        let brought_data =
            consensus.applied.lock().log_id.is_none() && !replica.export()?.is_empty();
        let config = raft_config(&setup.name)
            .validate()
            .map_err(|cause| failure("Raft's settings", cause))?;
        let raft = runtime.block_on(Raft::new(
            log.id(),
            Arc::new(config),
            dialer.clone(),
            log.clone(),
            machine.clone(),
        ));
        let raft = raft.map_err(|cause| failure("cannot start Raft", cause).in_file(dir))?;
        consensus.attach(raft.clone());
        let (writes, queue) = mpsc::channel();
        let set = Arc::new(ReplicaSet {
            id: log.id(),
            founding: founding::Founding::new(brought_data, setup.initiate),
            clocks: Mutex::default(),
            topology: topology::Topology::default(),
            frozen_until: Mutex::default(),
            probes: Mutex::default(),
            writes: Some(writes).into(),
            shutdown: Mutex::default(),
            shutdown_begun: Condvar::new(),
            setup,
            raft,
            consensus,
            log,
            machine,
            replica,
            dialer,
        });
        set.consensus.set.get_or_init(|| Arc::downgrade(&set));
        let mut member = Self { set, threads: Vec::new(), runtime: Some(runtime) };
        member.spawn("writer", move |set| write_batching::serve(set, &queue))?;
        member.spawn("supervisor", chores::supervise)?;
        member.spawn("eraser", |set| chores::erase(set))?;
        member.spawn("retention", |set| retention::run(set))?;
        member.spawn("watchdog", |set| chores::check_log_file(set))?;
        member.spawn("builder", |set| chores::build_ahead(set))?;
        member.spawn("timekeeper", |set| chores::keep_time(set))?;
        member.spawn("membership", |set| membership::run(set))?;
        Ok(member)
    }

    /// Its store.
    pub fn store(&self) -> &Store {
        self.set.replica.store()
    }

    /// Whether it cannot go on. [`Member::close`] then says why.
    pub fn has_failed(&self) -> bool {
        self.set.shutdown.lock().has_begun
    }

    /// If it is the primary, has a secondary take over. That spares the drivers an election's delay, so call
    /// it before the member's server is stopped.
    pub fn hand_over(&self) {
        if self.set.role() == status::Role::Primary && self.set.hand_over() {
            tracing::info!("another member has taken over");
        }
    }

    /// Leaves the set's work to the others, and closes the store.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let Some(runtime) = self.runtime.take() else { return Ok(()) };
        self.set.end(None);
        self.set.writes.lock().take();
        // If Raft had failed, `chores::supervise` has recorded why.
        let _ = runtime.block_on(self.set.raft.shutdown());
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        // Erase Raft's log, so that a stopped member's files hold no document that a single store's
        // would not.
        let _ = self.set.machine.erase_log();
        let closed = self.store().clone().close();
        runtime.shutdown_timeout(Duration::from_secs(1));
        self.set.shutdown.lock().failure.take().map_or(Ok(()), Err)?;
        closed.map_err(|error| Error::for_log(&error))
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce(&Arc<ReplicaSet>) + Send + 'static,
    ) -> Result<()> {
        let set = Arc::clone(&self.set);
        let thread =
            std::thread::Builder::new().name(format!("ebb-{name}")).spawn(move || work(&set));
        self.threads.push(thread.map_err(|cause| failure("cannot start a thread", cause))?);
        Ok(())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::error!(%error, "closing the member failed");
        }
    }
}

impl ReplicaSet {
    /// Tells the member's threads to end.
    fn end(&self, failure: Option<Error>) {
        let mut shutdown = self.shutdown.lock();
        if !std::mem::replace(&mut shutdown.has_begun, true) {
            shutdown.failure = failure;
        }
        self.consensus.step_down();
        self.shutdown_begun.notify_all();
    }

    /// Whether `holds` comes true within `patience`, and before the member shuts down.
    fn wait_until(&self, patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
        let began = Instant::now();
        while !holds() {
            if began.elapsed() >= patience || !self.pause(Duration::from_millis(10)) {
                return false;
            }
        }
        true
    }

    /// Sleeps for `time`, or until the member shuts down. False if it is shutting down.
    fn pause(&self, time: Duration) -> bool {
        let mut shutdown = self.shutdown.lock();
        self.shutdown_begun.wait_while_until(
            &mut shutdown,
            |shutdown| !shutdown.has_begun,
            Instant::now() + time,
        );
        !shutdown.has_begun
    }
}
