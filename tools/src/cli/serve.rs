//! `ebb serve`: the store behind MongoDB's wire protocol, until a signal says to stop.

use crate::render::{printable, to_json};
use crate::shell::Format;
use crate::{Error, Result};
use bson::{Bson, doc};
use clap::builder::NonEmptyStringValueParser;
use ebbdb::{Durability, ManualClock, Options, Store};
use ebbdb_server::replica::{Host, Member, MemberSetup};
use ebbdb_server::security::{Tls, Users};
use ebbdb_server::{Deployment, Limits, Metrics, Server, Setup, logging, raise_file_limit};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

const SIGNAL_POLL: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Examples:
  ebb serve data
  ebb serve data --port 27018 --erase-within 10s
  ebb serve data --bind 0.0.0.0 --tls-cert server.pem --tls-key server.key --users users.json
  ebb serve a --port 27017 --replica-set rs --members 127.0.0.1:27017,127.0.0.1:27018,127.0.0.1:27019

The address to connect to is printed once the server listens. Without --users, any user of this
machine can connect. SIGINT (Ctrl-C) or SIGTERM closes the store and ends it.";

/// Serve the store to MongoDB's drivers and tools
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// The store's directory, made if it is missing
    dir: PathBuf,

    /// The port to listen on, or 0 for any free one
    #[arg(long, default_value_t = 27017, value_name = "N")]
    port: u16,

    /// How long expired documents may stay in the files, at least 1s
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = allowance)]
    erase_within: Duration,

    /// Acknowledge writes before they are synced, which follows within 100 ms
    #[arg(long, conflicts_with = "replica_set")]
    buffered: bool,

    /// For tests: the store's clock stands still, and the command testClock moves it
    #[arg(long, conflicts_with = "replica_set")]
    test_clock: bool,

    /// How many clients may be connected, if `ulimit -n` has room for them [default: 1000]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroUsize>,

    /// Answer Prometheus at http://ADDRESS/metrics, without TLS or a login
    #[arg(long, value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,

    /// The address to listen on. Any but loopback needs TLS and --users, or --insecure
    #[arg(long, default_value = "127.0.0.1", value_name = "IP", help_heading = "Security")]
    bind: IpAddr,

    /// The server's certificate and any intermediate ones, as PEM. Every connection must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Security")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "Security")]
    tls_key: Option<PathBuf>,

    /// Who may log in, as `ebb user add` writes it
    #[arg(long, value_name = "FILE", help_heading = "Security")]
    users: Option<PathBuf>,

    /// Do without TLS and users on any address, as in a container's private network
    #[arg(long, help_heading = "Security")]
    insecure: bool,

    /// Be a member of the replica set of this name
    #[arg(long, value_name = "NAME", requires = "members", value_parser = NonEmptyStringValueParser::new(), help_heading = "Replica set")]
    replica_set: Option<String>,

    /// The members to found the set with, this one included. Later the set knows them itself
    #[arg(
        long,
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        requires = "replica_set",
        help_heading = "Replica set"
    )]
    members: Vec<Host>,

    /// Found a set of one, as rs.initiate() does. Give it only at the first start
    #[arg(long, requires = "replica_set", help_heading = "Replica set")]
    initiate: bool,

    /// The authority that signs the members' certificates and no others, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["tls_cert", "replica_set"], help_heading = "Replica set")]
    member_ca: Option<PathBuf>,
}

fn allowance(text: &str) -> Result<Duration, String> {
    let allowance = humantime::parse_duration(text).map_err(|cause| cause.to_string())?;
    if allowance < Duration::from_secs(1) { Err("the least is 1s".into()) } else { Ok(allowance) }
}

pub(super) fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let stop = stop_on_signals()
        .map_err(|cause| Error::invalid(format!("cannot catch signals: {cause}")))?;
    // Before the store is opened, which would make one.
    let setup = arguments.setup()?;
    raise_file_limit();
    let Some(name) = arguments.replica_set.clone() else {
        let durability = if arguments.buffered { Durability::Buffered } else { Durability::Sync };
        let mut options =
            Options::default().erase_within(arguments.erase_within).durability(durability);
        if arguments.test_clock {
            tracing::warn!("the clock is for tests: nothing expires until testClock moves it");
            options = options.clock(ManualClock::new(bson::DateTime::now()));
        }
        let store = Store::open_with(&arguments.dir, options)?;
        let server = Server::start_with(store.clone(), setup)?;
        serve(&server, &store, arguments, format, || stop.load(SeqCst))?;
        drop(server);
        store.close().map_err(|error| ebbdb_server::Error::for_log(&error))?;
        return Ok(ExitCode::SUCCESS);
    };
    let (hosts, erase_within, tls) =
        (arguments.members.clone(), arguments.erase_within, setup.tls.clone());
    let member = Member::start(
        &arguments.dir,
        Options::default(),
        MemberSetup {
            name,
            hosts,
            initiate: arguments.initiate,
            erase_within,
            tls,
            insecure: arguments.insecure,
        },
    )?;
    let server = Server::start_member(&member, setup)?;
    serve(&server, member.store(), arguments, format, || stop.load(SeqCst) || member.has_failed())?;
    member.hand_over();
    drop(server);
    member.close()?;
    Ok(ExitCode::SUCCESS)
}

fn serve(
    server: &Server,
    store: &Store,
    arguments: &Arguments,
    format: Format,
    must_stop: impl Fn() -> bool,
) -> Result<()> {
    let metrics = arguments.metrics.map(|at| Metrics::start(store.clone(), at)).transpose()?;
    let metrics_url = metrics.as_ref().map(|it| format!("http://{}/metrics", it.address()));
    let uri = arguments.uri(server.address());
    let announcement = match format {
        Format::Json => {
            let mut fields = doc! { "uri": uri, "address": server.address().to_string() };
            fields.extend(metrics_url.map(|url| ("metrics".to_owned(), Bson::from(url))));
            to_json(&fields.into())
        }
        Format::Human => format!(
            "serving {} at {uri}{}",
            printable(&arguments.dir.to_string_lossy()),
            metrics_url.map(|url| format!(" and its metrics at {url}")).unwrap_or_default()
        ),
    };
    logging::end_startup();
    // A server that was started with its output closed serves all the same.
    let _ = writeln!(io::stdout(), "{announcement}");
    while !must_stop() {
        std::thread::sleep(SIGNAL_POLL);
    }
    Ok(())
}

impl Arguments {
    fn setup(&self) -> Result<Setup> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let usual = Limits::default();
        let connections = self.max_connections.map_or(usual.connections, NonZeroUsize::get);
        let setup = Setup {
            address: SocketAddr::new(self.bind, self.port),
            limits: Limits { connections, ..usual },
            tls: files
                .map(|(certificate, key)| Tls::load(certificate, key, self.member_ca.as_deref()))
                .transpose()?,
            users: self.users.as_ref().map(Users::in_file),
            insecure: self.insecure,
        };
        setup.check(match self.replica_set {
            Some(_) => Deployment::ReplicaSet,
            None => Deployment::Standalone,
        })?;
        Ok(setup)
    }

    fn uri(&self, address: SocketAddr) -> String {
        let members: Vec<_> = self.members.iter().map(Host::to_string).collect();
        let hosts = if members.is_empty() { address.to_string() } else { members.join(",") };
        let set = self
            .replica_set
            .iter()
            .map(|name| format!("replicaSet={}", utf8_percent_encode(name, NON_ALPHANUMERIC)));
        let options: Vec<_> =
            set.chain(self.tls_cert.as_ref().map(|_| "tls=true".into())).collect();
        format!(
            "mongodb://{hosts}{}{}",
            if options.is_empty() { "" } else { "/?" },
            options.join("&")
        )
    }
}

fn stop_on_signals() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal does not wait for the closing, which no commit depends on.
        flag::register_conditional_shutdown(signal, 1, Arc::clone(&stop))?;
        flag::register(signal, Arc::clone(&stop))?;
    }
    Ok(stop)
}
