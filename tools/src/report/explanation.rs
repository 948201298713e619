//! `ebb why`: one document's deadline, or the reason that it has none.

use super::indented;
use super::words::{self, FIX_WARNING, VALUE_WIDTH};
use crate::render::report::{brief, instant, one_line};
use bson::{Bson, DateTime, doc};
use ebbdb::offline::{Explanation, Explanations, Inspection, Unerased, Verdict};

pub(crate) fn explanations(
    Inspection { now, found, .. }: &Inspection<Explanations>,
) -> Vec<String> {
    let section = |document: &Explanation| {
        let title = format!("{}, _id {}", found.namespace, typed(&document.id));
        [title].into_iter().chain(indented(explain(&found.namespace, document, *now))).collect()
    };
    let mut sections: Vec<Vec<_>> = found.documents.iter().map(section).collect();
    for versions in found.unerased.chunk_by(|a, b| a.id == b.id) {
        let title = format!(
            "{}, _id {}: earlier versions that are still in the files",
            found.namespace,
            typed(&versions[0].id)
        );
        sections.push([title].into_iter().chain(indented(unerased(versions, *now))).collect());
    }
    sections.join(&String::new())
}

/// One line for each file and fate.
fn unerased(versions: &[Unerased], now: DateTime) -> Vec<String> {
    let alike = |a: &Unerased, b: &Unerased| {
        a.segment == b.segment && a.lingers_until.is_some() == b.lingers_until.is_some()
    };
    let line = |alike: &[Unerased]| {
        let (count, place) = (alike.len(), alike[0].segment.as_deref().unwrap_or("the log"));
        match alike.iter().filter_map(|version| version.lingers_until).max() {
            Some(last) => format!(
                "{count} in {place}, replaced by a later deadline: may stay until {}.",
                words::when(last, now)
            ),
            None => format!("{count} in {place}, waiting to be erased."),
        }
    };
    versions.chunk_by(alike).map(line).collect()
}

pub(crate) fn not_found(found: &Explanations) -> String {
    let tried: Vec<_> = found.tried.iter().map(typed).collect();
    let fate = if found.unerased.is_empty() && found.may_remain {
        "If there was one, it may be among what has not been erased yet: run `ebb compact`, or search the \
         files with `ebb grep`"
    } else if found.unerased.is_empty() {
        "If there was one, it was deleted or it expired, and every version of it has been erased"
    } else {
        "It was deleted or it expired, and has not been erased yet: open the store for writing, or run \
         `ebb compact`"
    };
    format!("{} has no document with the _id {}. {fate}", found.namespace, tried.join(" or "))
}

/// Like `'42' (a string)`, since the same text can name several `_id`s.
fn typed(id: &Bson) -> String {
    let kind = match id {
        Bson::String(_) => " (a string)",
        Bson::Int32(_) | Bson::Double(_) => " (a number)",
        _ => "",
    };
    brief(id, VALUE_WIDTH) + kind
}

fn explain(namespace: &str, document: &Explanation, now: DateTime) -> Vec<String> {
    let mut lines = fate(document, now);
    for verdict in &document.verdicts {
        lines.push(String::new());
        lines.push(format!(
            "Index {}: {}",
            verdict.lifetime.index,
            words::lifetime(&verdict.lifetime)
        ));
        lines.extend(indented(reasoning(namespace, verdict, document)));
    }
    for future in &document.future_dates {
        lines.push(String::new());
        lines.push(format!(
            "`{}` is in the future: {}.",
            future.field,
            words::when(future.date, now)
        ));
        lines.extend(indented(words::suspicion(future)));
    }
    let mut obstacles = document.verdicts.iter().filter_map(|verdict| verdict.obstacle.as_ref());
    if document.deadline.is_none() && obstacles.any(|obstacle| obstacle.fix.is_some()) {
        lines.extend([String::new(), FIX_WARNING.into()]);
    }
    if let ([], [field, ..]) = (&document.verdicts[..], &document.date_fields[..]) {
        let (collection, key) = (words::in_shell(namespace), one_line(doc! { field: 1 }));
        lines.push(format!(
            "This would expire documents a day after their `{field}`, and older ones at once:"
        ));
        lines.push(format!("  {collection}.createIndex("));
        lines.push(format!("    {key}, {{ expireAfterSeconds: 86400 }})"));
    }
    lines
}

fn fate(document: &Explanation, now: DateTime) -> Vec<String> {
    let setter = document.index.as_deref().unwrap_or_default();
    // `now` is the time that was asked about, which may be yet to come.
    let is_ahead = |at: &DateTime| *at > DateTime::now() && document.expired && !document.swept;
    if let Some(at) = document.deadline.filter(is_ahead) {
        let at = instant(at);
        return vec![format!("Live now, but will have expired at {at}, by the index {setter}.")];
    }
    let verdict = match (document.expired, document.deadline) {
        (false, Some(at)) => format!("Expires at {}, by the index {setter}.", words::when(at, now)),
        (false, None) if document.verdicts.is_empty() => {
            "Never expires: the collection has no TTL index.".into()
        }
        (false, None) => "Never expires.".into(),
        (true, Some(at)) if at <= now => {
            format!("Expired at {}, by the index {setter}.", words::when(at, now))
        }
        (true, _) => "Expired for good, under a shorter lifetime or a later clock.".into(),
    };
    let place = document.segment.as_deref().unwrap_or("the log");
    let waiting = [
        format!("No read sees it, but it is not yet erased from {place}."),
        "That happens while the store is open for writing, or at once with `ebb compact`.".into(),
    ];
    [verdict].into_iter().chain(waiting.into_iter().filter(|_| document.expired)).collect()
}

fn reasoning(namespace: &str, verdict: &Verdict, document: &Explanation) -> Vec<String> {
    let field = &verdict.lifetime.field;
    if let Some((date, deadline)) = verdict.date.zip(verdict.deadline) {
        let later = Some(deadline) > document.deadline;
        let outcome = if later { " (not the earliest)" } else { "" };
        return vec![format!(
            "`{field}` is {}, which gives {}{outcome}.",
            instant(date),
            instant(deadline)
        )];
    }
    let Some(obstacle) = &verdict.obstacle else { return Vec::new() };
    let mut lines = vec![format!("No deadline: {}.", obstacle.to_string())];
    lines.extend(words::evidence(obstacle).map(|evidence| format!("It has {{ {evidence} }}")));
    if document.deadline.is_none() {
        lines.extend(words::fix(namespace, obstacle));
    }
    lines
}
