//! Runs each workload for each store in a child process. JSON lines go to stdout, tables to stderr.

mod doc;
mod events;
mod limits;
mod log_file;
mod meter;
mod shapes;
mod stores;
mod traces;
mod workloads;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};
use workloads::{Bench, Workload};

const USAGE: &str = "\
ebbdb-benches --data DIR [--n 1000000] [--stores a,b] [--only workload,...] [--scatter] [--secs 3] [--timeout 300]
ebbdb-benches --table FILE.jsonl,...     print the tables of saved output

stores:     ebbdb sqlite sqlite-norowid sqlite-secure redb fjall lmdb rocksdb
workloads:  limits check load-events expire-all load-sessions reopen get get-2 touch crash expire-1pct
            expire-half durable-1 durable-16 queries collections (those that one needs are run too)
only when named:
            disk-sessions disk-logins disk-logs disk-logs-indexed disk-file cold many-collections multikey
            dashboard steady-fixed steady-mixed steady-even steady-refresh
            short-runs writers guest-gets (the last also with the store valkey, which needs VALKEY)
            queue day deletes increments increments-undated (these go by the real clock for --secs)
--scatter:  sessions' deadlines are unrelated to their insertion order
--log FILE: the events for disk-file, as JSON lines or CSV; --index a,b indexes those fields";

#[derive(Default)]
pub struct Args {
    data: PathBuf,
    n: u64,
    stores: Vec<String>,
    only: Vec<String>,
    scatter: bool,
    duration: Duration,
    timeout: Duration,
    table: Vec<String>,
    log: Option<PathBuf>,
    indexes: Vec<String>,
    /// Internal: the store and the workload that this process is to run.
    child: Vec<String>,
}

impl Args {
    fn parse() -> Result<Self> {
        let mut args = Self {
            n: 1_000_000,
            stores: stores::DEFAULT.iter().map(|s| s.to_string()).collect(),
            duration: Duration::from_secs(3),
            timeout: Duration::from_secs(300),
            ..Self::default()
        };
        let list = |text: String| text.split(',').map(String::from).collect();
        let mut words = env::args().skip(1);
        while let Some(flag) = words.next() {
            let mut value = || words.next().context(USAGE);
            match flag.as_str() {
                "--data" => args.data = value()?.into(),
                "--n" => args.n = value()?.parse()?,
                "--stores" => args.stores = list(value()?),
                "--only" => args.only = list(value()?),
                "--scatter" => args.scatter = true,
                "--secs" => args.duration = Duration::try_from_secs_f64(value()?.parse()?)?,
                "--timeout" => args.timeout = Duration::from_secs(value()?.parse()?),
                "--table" => args.table = list(value()?),
                "--log" => args.log = Some(value()?.into()),
                "--index" => args.indexes = list(value()?),
                "--child" => args.child = list(value()?),
                _ => bail!(USAGE),
            }
        }
        let known = |name: &String| Workload::named(name).is_some();
        let has_work = !args.data.as_os_str().is_empty() || !args.table.is_empty();
        ensure!(has_work && args.n >= 2 && args.only.iter().all(known), USAGE);
        Ok(args)
    }

    fn wants(&self, workload: &Workload) -> bool {
        let needs_it = |other: &Workload| other.needs == Some(workload.name) && self.wants(other);
        (self.only.is_empty() && !workload.is_special)
            || self.only.iter().any(|name| name == workload.name)
            || workloads::ALL.iter().any(needs_it)
    }

    /// Emptied before and after the store's workloads.
    fn scratch(&self, store: &str) -> PathBuf {
        self.data.join(format!("peers-{store}"))
    }
}

fn main() -> Result<()> {
    let args = Args::parse()?;
    if let [store, workload] = &args.child[..] {
        let metrics =
            (Workload::named(workload).context(USAGE)?.run)(&Bench { args: &args, store })?;
        println!(
            "{}",
            Value::from_iter(metrics.into_iter().map(|(name, v)| (name, (v * 1e3).round() / 1e3)))
        );
        // SAFETY: always sound. Skipping exit handlers is what makes `touch` end like a crash.
        unsafe { libc::_exit(0) }
    }
    let mut rows = Vec::new();
    if !args.table.is_empty() {
        for file in &args.table {
            for line in fs::read_to_string(file)?.lines() {
                rows.push(serde_json::from_str(line)?);
            }
        }
        print!("{}", tables(&rows));
        return Ok(());
    }
    for store in [Workload::DISK].into_iter().chain(args.stores.iter().map(String::as_str)) {
        fs::remove_dir_all(args.scratch(store)).ok();
        let wanted = workloads::ALL.iter().filter(|it| args.wants(it) && it.suits(store));
        for workload in wanted.map(|it| it.name) {
            let metrics = run_child(&args, store, workload)
                .unwrap_or_else(|e| json!({ "error": e.to_string() }));
            let mut row = json!({
                "store": store, "workload": workload, "n": args.n, "scatter": args.scatter, "loadavg": meter::loadavg(),
            });
            for (name, value) in metrics.as_object().into_iter().flatten() {
                row[name] = value.clone();
            }
            println!("{row}");
            rows.push(row);
        }
        fs::remove_dir_all(args.scratch(store)).ok();
    }
    eprint!("{}", tables(&rows));
    ensure!(rows.iter().all(|row| row.get("error").is_none()), "some workloads failed");
    Ok(())
}

fn run_child(args: &Args, store: &str, workload: &str) -> Result<Value> {
    let mut child = Command::new(env::current_exe()?)
        .args(env::args().skip(1))
        .args(["--child", &format!("{store},{workload}")])
        .stdout(Stdio::piped())
        .spawn()?;
    let began = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if began.elapsed() > args.timeout {
            child.kill()?;
            child.wait()?;
            bail!("timed out after {:?}", args.timeout);
        }
        thread::sleep(Duration::from_millis(50));
    };
    ensure!(status.success(), "{status}");
    let mut output = String::new();
    child.stdout.context("piped")?.read_to_string(&mut output)?;
    Ok(serde_json::from_str(&output)?)
}

/// One Markdown table per workload, with a line per store.
fn tables(rows: &[Value]) -> String {
    let cell = |value: &Value| match value.as_f64() {
        Some(v) if v.fract() == 0.0 || v >= 100.0 => format!("{v:.0}"),
        Some(v) if v >= 10.0 => format!("{v:.1}"),
        Some(v) => format!("{v:.2}"),
        None => value.as_str().unwrap_or("").to_string(),
    };
    let mut out = String::new();
    let mut seen = Vec::new();
    for workload in rows.iter().map(|row| &row["workload"]) {
        if seen.contains(&workload) {
            continue;
        }
        seen.push(workload);
        let group: Vec<&Value> = rows.iter().filter(|row| row["workload"] == *workload).collect();
        let mut columns = vec!["store"];
        for name in group.iter().filter_map(|row| row.as_object()).flat_map(|row| row.keys()) {
            if !columns.contains(&name.as_str())
                && !["workload", "n", "scatter", "loadavg"].contains(&name.as_str())
            {
                columns.push(name);
            }
        }
        columns.push("loadavg");
        out += &format!(
            "\n### {}\n\n| {} |\n|{}\n",
            cell(workload),
            columns.join(" | "),
            "---|".repeat(columns.len())
        );
        for row in group {
            let cells: Vec<String> = columns.iter().map(|&name| cell(&row[name])).collect();
            out += &format!("| {} |\n", cells.join(" | "));
        }
    }
    out
}
