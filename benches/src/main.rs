//! Runs each workload for each store in a child process. JSON lines go to stdout, tables to stderr.

mod doc;
mod limits;
mod meter;
mod stores;
mod workloads;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const USAGE: &str = "\
ebbdb-benches --data DIR [--n 1000000] [--stores a,b] [--only workload,...] [--scatter] [--secs 3] [--timeout 300]
ebbdb-benches --table FILE.jsonl,...     print the tables of saved output

stores:     ebbdb sqlite sqlite-norowid sqlite-secure redb fjall lmdb rocksdb
workloads:  limits check load-events expire-all load-sessions reopen get get-2 touch crash expire-1pct
            expire-half durable-1 durable-16 queries collections (those that one needs are run too)
            and, only when named: steady-fixed steady-mixed steady-even steady-refresh
--scatter:  sessions' deadlines are unrelated to their insertion order";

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
                "--child" => args.child = list(value()?),
                _ => bail!(USAGE),
            }
        }
        let known =
            |name: &String| name == "limits" || workloads::ALL.iter().any(|(w, _)| w == name);
        let has_work = !args.data.as_os_str().is_empty() || !args.table.is_empty();
        ensure!(has_work && args.n >= 2 && args.only.iter().all(known), USAGE);
        Ok(args)
    }

    fn wants(&self, workload: &str) -> bool {
        (self.only.is_empty() && !workloads::LONG.contains(&workload))
            || self.only.iter().any(|name| name == workload)
            || workloads::ALL
                .iter()
                .any(|&(other, needs)| needs == Some(workload) && self.wants(other))
    }

    /// Emptied before and after the store's workloads.
    fn scratch(&self, store: &str) -> PathBuf {
        self.data.join(format!("peers-{store}"))
    }
}

fn main() -> Result<()> {
    let args = Args::parse()?;
    if let [store, workload] = &args.child[..] {
        let metrics = workloads::Bench { args: &args, store }.run(workload)?;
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
    let names: Vec<&str> = workloads::ALL.iter().map(|&(name, _)| name).collect();
    let plan = [("disk", &["limits"][..])]
        .into_iter()
        .chain(args.stores.iter().map(|s| (s.as_str(), &names[..])));
    for (store, names) in plan {
        fs::remove_dir_all(args.scratch(store)).ok();
        for workload in names.iter().filter(|name| args.wants(name) && can_run(store, name)) {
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

fn can_run(store: &str, workload: &str) -> bool {
    stores::WITH_QUERIES.contains(&store) || !workloads::WITH_QUERIES.contains(&workload)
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
