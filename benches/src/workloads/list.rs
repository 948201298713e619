//! Every workload: its name, the stores that can run it, and what it needs.

use super::Bench;
use super::steady::Traffic;
use crate::meter::Metrics;
use crate::stores::{Mode, WITH_DELETES, WITH_QUERIES, WITH_SHAPES};
use crate::{doc, limits, shapes};
use anyhow::Result;

pub struct Workload {
    pub name: &'static str,
    pub run: fn(&Bench<'_>) -> Result<Metrics>,
    /// The workload whose files it works on.
    pub needs: Option<&'static str>,
    /// It takes minutes or needs a flag, so it runs only when it is named.
    pub is_special: bool,
    /// Empty if all stores can run it.
    stores: &'static [&'static str],
}

const EBBDB: &[&str] = &["ebbdb"];
const FOR_WRITERS: &[&str] = &["ebbdb", "sqlite"];

/// In running order.
pub const ALL: &[Workload] = &[
    new("limits", |it| limits::run(&it.dir("limits"))).of(&[Workload::DISK]),
    new("check", |it| it.check()),
    new("load-events", |it| it.load("events", doc::event)),
    new("expire-all", |it| it.expire("events", it.args.n, false)).after("load-events"),
    new("load-sessions", |it| it.load("sessions", |i| it.session(i))),
    new("reopen", |it| it.reopen()).after("load-sessions"),
    new("get", |it| it.get()).after("load-sessions"),
    new("get-2", |it| it.get_on_two_threads()).after("load-sessions"),
    new("touch", |it| it.touch()).after("load-sessions"),
    new("crash", |it| it.crash()).after("touch"),
    new("expire-1pct", |it| it.expire_oldest()).after("load-sessions"),
    new("expire-half", |it| it.expire("sessions", it.args.n / 2, true)).after("load-sessions"),
    new("durable-1", |it| it.durable(1)),
    new("durable-16", |it| it.durable(16)),
    new("queries", |it| it.queries()).of(WITH_QUERIES),
    new("collections", |it| it.collections()).of(WITH_QUERIES),
    special("dashboard", |it| it.dashboard()).of(WITH_QUERIES),
    special("short-runs", |it| it.short_runs()).of(FOR_WRITERS),
    special("writers", |it| it.writers()).of(FOR_WRITERS),
    special("guest-gets", |it| it.guest_gets()).of(&["ebbdb", "valkey"]),
    // What each process of those three does.
    special("part-short-run", |it| it.short_run()),
    special("part-writer", |it| it.writer(Mode::NoFsync)),
    special("part-synced-writer", |it| it.writer(Mode::Fsync)),
    special("part-reader", |it| it.reader()),
    special("disk-sessions", |it| it.disk_of(shapes::session, &[])).of(WITH_SHAPES),
    special("disk-logins", |it| it.disk_of(shapes::login, &[])).of(WITH_SHAPES),
    special("disk-logs", |it| it.disk_of(shapes::log_event, &[])).of(WITH_SHAPES),
    special("disk-logs-indexed", |it| it.disk_of(shapes::log_event, &shapes::log_indexes()))
        .of(EBBDB),
    special("disk-file", |it| it.disk_of_file()).of(WITH_SHAPES),
    special("cold", |it| it.cold()).of(WITH_SHAPES),
    special("many-collections", |it| it.many_collections()).of(EBBDB),
    special("multikey", |it| it.multikey()).of(EBBDB),
    special("queue", |it| it.queue()).of(EBBDB),
    special("expiry-events", |it| it.expiry_events()).of(EBBDB),
    special("day", |it| it.day()).of(EBBDB),
    special("deletes", |it| it.deletes()).of(WITH_DELETES),
    special("increments", |it| it.increments(true)).of(EBBDB),
    special("increments-undated", |it| it.increments(false)).of(EBBDB),
    special("steady-fixed", |it| it.steady(Traffic::Fixed)),
    special("steady-mixed", |it| it.steady(Traffic::Mixed)),
    special("steady-even", |it| it.steady(Traffic::Even)),
    special("steady-refresh", |it| it.steady(Traffic::Refresh)),
];

const fn new(name: &'static str, run: fn(&Bench<'_>) -> Result<Metrics>) -> Workload {
    Workload { name, run, needs: None, is_special: false, stores: &[] }
}

const fn special(name: &'static str, run: fn(&Bench<'_>) -> Result<Metrics>) -> Workload {
    Workload { is_special: true, ..new(name, run) }
}

impl Workload {
    /// Stands in the place of a store for what measures the disk itself.
    pub const DISK: &str = "disk";

    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|workload| workload.name == name)
    }

    pub fn suits(&self, store: &str) -> bool {
        self.stores.contains(&store) || (self.stores.is_empty() && store != Self::DISK)
    }

    const fn after(self, needs: &'static str) -> Self {
        Self { needs: Some(needs), ..self }
    }

    const fn of(self, stores: &'static [&'static str]) -> Self {
        Self { stores, ..self }
    }
}
