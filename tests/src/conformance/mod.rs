//! Replays the cases of `tests/conformance/cases`, whose format the README beside them describes.

mod diff;
mod reply;
mod session;
mod values;

use bson::{DateTime, Document};
use serde::Deserialize;
use serde_json::Value as Json;
use session::Sessions;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;
use values::Placeholders;

/// Something that runs commands: a store in this process, or a server.
pub trait Target {
    /// The name of a database that is empty when the case begins.
    fn database(&self) -> &str;

    /// The time by the target's clock.
    fn now(&self) -> DateTime;

    /// Lets time pass.
    fn sleep(&mut self, duration: Duration);

    /// Runs one command.
    fn run(&mut self, database: &str, command: Document) -> Result<Document, Refusal>;

    /// Does whatever should make no difference to the next step.
    fn between_steps(&mut self) {}
}

/// A command's failure.
pub struct Refusal {
    pub code: i32,
    pub code_name: String,
    /// Shown with a mismatch, and never compared.
    pub message: String,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    cmd: Option<Json>,
    db: Option<String>,
    txn: Option<String>,
    follow: Option<String>,
    more: Option<String>,
    expect: Option<Json>,
    sleep: Option<u64>,
    #[serde(default)]
    settle: bool,
}

/// Runs each case of `cases/<file>.jsonl` on a new target, and panics with every mismatch.
///
/// If `EBB_CASE` is set, only the cases whose name contains it run.
pub fn check_file<T: Target>(file: &str, new_target: impl Fn() -> T) {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("conformance/cases/{file}.jsonl"));
    let text = std::fs::read_to_string(&path).expect("the case file is readable");
    let cases: Vec<Case> =
        text.lines().map(|line| serde_json::from_str(line).expect("a case")).collect();
    assert!(!cases.is_empty(), "{} has no cases", path.display());

    let selection = std::env::var("EBB_CASE").unwrap_or_default();
    let failure = |case: &Case| {
        let outcome = catch_unwind(AssertUnwindSafe(|| run_case(case, &mut new_target())));
        let cause = outcome.unwrap_or_else(|_| Err("panicked, as shown above".into())).err()?;
        Some(format!("FAIL {}\n  {cause}\n", case.name))
    };
    let failures: Vec<_> =
        cases.iter().filter(|case| case.name.contains(&selection)).filter_map(failure).collect();
    assert!(
        failures.is_empty(),
        "\n{}{} of {} cases failed in {file}.jsonl",
        failures.concat(),
        failures.len(),
        cases.len()
    );
}

fn run_case(case: &Case, target: &mut impl Target) -> Result<(), String> {
    let mut placeholders = Placeholders::new(target.database(), target.now());
    let mut sessions = Sessions::default();
    for (step, number) in case.steps.iter().zip(1..) {
        match step {
            Step { expect: Some(expected), db, .. } => {
                let database = db.as_deref().unwrap_or(target.database()).to_owned();
                let mut request =
                    step.cmd.as_ref().map(|it| placeholders.document(it)).unwrap_or_default();
                if let Some(name) = &step.txn {
                    request = sessions.in_transaction(name, request);
                }
                let (actual, messages) = match (&step.follow, &step.more) {
                    (Some(name), _) => {
                        reply::or_refusal(sessions.follow(target, &database, name, request.clone()))
                    }
                    (_, Some(name)) => reply::or_refusal(sessions.more(target, name)),
                    _ => reply::reduced(target, &database, &request),
                };
                let expected = placeholders.document(expected);
                if let Some(lines) = diff::between(&expected, &actual, &placeholders) {
                    let heading = format!("step {number} (- expected, + actual): {request}");
                    return Err([vec![heading], lines, messages].concat().join("\n    "));
                }
            }
            Step { sleep: Some(millis), .. } => target.sleep(Duration::from_millis(*millis)),
            // EbbDB hides what has expired at once, so there is nothing to wait for.
            Step { settle: true, .. } => {}
            _ => return Err(format!("step {number} has no recorded expectation")),
        }
        target.between_steps();
    }
    Ok(())
}
