//! `ebb repair`: salvage a damaged store into a new directory.

use super::verify::findings;
use crate::render::report::{count, counted, one_line, print_json, print_lines, table};
use crate::report::in_shell;
use crate::shell::Format;
use crate::{Result, progress};
use bson::Document;
use ebbdb::Options;
use ebbdb::offline::{self, Misfit, Repair, RepairedCollection, SetAside};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Copy all that can be read of a damaged store into a new one, and say what was lost
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store's directory, which is left as it is
    dir: PathBuf,

    /// Where the new store goes: a directory outside DIR that is missing or empty
    #[arg(long, value_name = "NEW")]
    to: PathBuf,
}

pub(super) fn run(Arguments { dir, to }: &Arguments, format: Format) -> Result<ExitCode> {
    let repair = offline::repair(dir, to, Options::default(), progress::bar("salvaging"))?;
    match format {
        Format::Json => print_json(&repair)?,
        Format::Human => print_lines(describe(&repair, to))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(repair: &Repair, new: &Path) -> Vec<String> {
    let Repair { collections, damage, notes, .. } = repair;
    let mut lines: Vec<_> = findings(damage, notes).collect();
    if !lines.is_empty() {
        lines.push(String::new());
    }
    let row = |collection: &RepairedCollection| {
        let RepairedCollection { namespace, documents, expired, .. } = collection;
        let lost = match (collection.lost, collection.lost_at_least) {
            (Some(lost), _) => count(lost),
            (None, 0) => "unknown".into(),
            (None, least) => format!("{} or more", count(least)),
        };
        let came_back = if collection.may_have_come_back { "may be back" } else { "stay gone" };
        [namespace.clone(), count(*documents), lost, count(*expired), came_back.into()]
    };
    let titles = ["collection", ">salvaged", ">lost", ">expired", "deleted and overwritten"];
    lines.extend(table(titles, collections.iter().map(row)));
    lines.push(String::new());
    for RepairedCollection { namespace, set_aside, indexes_left_out, .. } in collections {
        lines.extend(set_aside.iter().map(|aside| remark(namespace, aside)));
        if !indexes_left_out.is_empty() {
            lines.push(format!(
                "{namespace} lacks these indexes; create those that it should have. A TTL expires what is older at once:"
            ));
            lines.extend(indexes_left_out.iter().map(|spec| create_index(namespace, spec)));
        }
    }
    lines.push(summary(repair, new));
    lines
}

fn remark(from: &str, SetAside { namespace, documents, reason, .. }: &SetAside) -> String {
    let documents = counted(*documents, "document");
    match reason {
        Misfit::Overdue => format!(
            "{namespace} holds {documents} past a lifetime of {from} that may have been lengthened \
             or dropped. Nothing expires there: copy out what is still wanted, and then drop it"
        ),
        _ => format!("{namespace} holds {documents} that {from} cannot take"),
    }
}

fn create_index(namespace: &str, spec: &Document) -> String {
    let mut options = spec.clone();
    options.remove("v");
    let key = options.remove("key").map(one_line).unwrap_or_default();
    format!("  {}.createIndex({key}, {})", in_shell(namespace), one_line(options))
}

fn summary(Repair { collections, lost, lost_at_least, .. }: &Repair, new: &Path) -> String {
    let salvaged = counted(collections.iter().map(|it| it.documents).sum(), "document");
    let aside = match collections.iter().flat_map(|it| &it.set_aside).map(|it| it.documents).sum() {
        0 => String::new(),
        aside => format!(" and set {} more aside", count(aside)),
    };
    let lost = match (*lost, *lost_at_least) {
        (Some(0), _) => "none".into(),
        (Some(lost), _) => count(lost),
        (None, 0) => "an unknown number".into(),
        (None, least) => format!("an unknown number, at least {}", count(least)),
    };
    format!("salvaged {salvaged} into {}{aside}; lost {lost}", new.display())
}
