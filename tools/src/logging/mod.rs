//! The log of `ebb`: EbbDB's `tracing` events, on standard error and in memory for `getLog`.
//!
//! `line` words an event, and `output` writes it without holding up the thread that had it.

mod line;
mod output;

use crate::shell::Format;
use line::Line;
use output::Output;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

/// How the names of EbbDB's crates begin. The events of others stay out: Raft's quote its entries.
const OWN_TARGETS: &str = "ebbdb";
/// Where the store tells of writes that will never expire.
const UNDATED_WRITES: &str = "ebbdb::operations::write::undated";
/// How long the program's own thread waits for standard error to take a line.
const PATIENCE: Duration = Duration::from_secs(1);

/// What to log, and how.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub level: Level,
    pub format: Format,
    /// A server's lines carry the time, and it ends even if nobody reads them.
    pub is_server: bool,
    /// The command's own report counts the documents that will never expire, so the log need not.
    pub reports_undated: bool,
}

/// The process's log. Dropping it lets the last lines out.
pub(crate) struct Log {
    output: Arc<Output>,
    is_server: bool,
}

struct Logger {
    settings: Settings,
    output: Arc<Output>,
    /// It also prints results and errors, among which its lines must keep their place.
    main_thread: ThreadId,
}

impl Log {
    /// Becomes the process's subscriber.
    pub fn install(settings: Settings) -> crate::Result<Self> {
        let failed = |cause: &dyn std::error::Error| {
            crate::Error::invalid(format!("cannot start the log: {cause}"))
        };
        let tell_loss = move |count| Line::of_loss(count).printed(settings);
        let output = Output::start(std::io::stderr(), tell_loss).map_err(|cause| failed(&cause))?;
        let logger =
            Logger { settings, output: Arc::clone(&output), main_thread: thread::current().id() };
        let undated = if settings.reports_undated { Level::ERROR } else { settings.level };
        let wanted = Targets::new()
            .with_target(OWN_TARGETS, settings.level)
            .with_target(UNDATED_WRITES, undated);
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(logger).with(wanted),
        )
        .map_err(|cause| failed(&cause))?;
        if settings.is_server {
            std::panic::set_hook(Box::new(log_panic));
        }
        Ok(Self { output, is_server: settings.is_server })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.output.drain(self.is_server.then_some(PATIENCE));
    }
}

impl<S: Subscriber> Layer<S> for Logger {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let line = Line::of(event);
        #[cfg(feature = "server")]
        if self.settings.is_server {
            ebbdb_server::logging::keep(line.level, line.json());
        }
        self.output.send(line.printed(self.settings));
        if thread::current().id() == self.main_thread {
            self.output.drain(Some(PATIENCE));
        }
    }
}

/// The usual hook would wait for standard error, and a formatted message may quote a document.
fn log_panic(panic: &std::panic::PanicHookInfo<'_>) {
    let place = panic.location().map(ToString::to_string);
    let cause = panic.payload().downcast_ref::<&str>();
    tracing::error!(place, cause, "a thread panicked, which is a bug in EbbDB");
}
