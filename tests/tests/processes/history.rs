//! What threads saw of one document, and the rules that all of it must obey together.

/// One state of the document. `count` is the number of updates that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub count: i64,
    pub deadline: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Wrote(Version),
    Read(Version),
    Gone,
}

/// A call, with the time before and after it. No two calls share a time.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub start: i64,
    pub end: i64,
    pub outcome: Outcome,
}

/// Names the first rule that the calls break. The document's insert is among them.
pub fn broken_rule(calls: &[Call]) -> Option<(&'static str, Call)> {
    let written = |call: &Call| match call.outcome {
        Outcome::Wrote(version) => Some(version),
        _ => None,
    };
    let mut versions: Vec<_> = calls.iter().filter_map(written).collect();
    versions.sort_by_key(|version| version.count);
    calls.iter().find_map(|call| Some((judge(call, calls, &versions)?, *call)))
}

fn judge(call: &Call, calls: &[Call], versions: &[Version]) -> Option<&'static str> {
    let (version, found) = match call.outcome {
        Outcome::Gone => {
            let last = versions.last().expect("the insert");
            return (call.end < last.deadline).then_some("it was missed before its deadline");
        }
        Outcome::Wrote(Version { count: 0, .. }) => return None,
        Outcome::Wrote(version) => (version, version.count - 1),
        Outcome::Read(version) => (version, version.count),
    };
    if versions.get(version.count as usize) != Some(&version) {
        return Some("an increment was lost or made up");
    }
    if call.start >= versions[found as usize].deadline {
        return Some("it was found at or after its deadline");
    }
    calls.iter().filter(|earlier| earlier.end < call.start).find_map(|earlier| {
        match earlier.outcome {
            Outcome::Gone => Some("it came back after it was gone"),
            Outcome::Wrote(seen) | Outcome::Read(seen) => {
                (seen.count > found).then_some("an older version showed through")
            }
        }
    })
}

#[test]
fn each_rule_catches_its_breach() {
    let version = |count, deadline| Version { count, deadline };
    let after_insert = |later: &[(i64, i64, Outcome)]| {
        let insert = (0, 1, Outcome::Wrote(version(0, 10)));
        let calls = [&[insert], later].concat().into_iter();
        let calls: Vec<_> =
            calls.map(|(start, end, outcome)| Call { start, end, outcome }).collect();
        broken_rule(&calls).map_or("none", |(rule, _)| rule)
    };
    let (first, extended) = (Outcome::Read(version(0, 10)), Outcome::Wrote(version(1, 20)));

    assert_eq!(after_insert(&[(2, 12, extended), (9, 11, first), (19, 20, Outcome::Gone)]), "none");
    assert!(after_insert(&[(2, 12, extended), (10, 11, Outcome::Gone)]).contains("missed"));
    assert!(
        after_insert(&[(2, 4, extended), (3, 5, Outcome::Wrote(version(1, 30)))]).contains("lost")
    );
    assert!(after_insert(&[(10, 11, extended)]).contains("after its deadline"));
    assert!(after_insert(&[(2, 3, extended), (4, 5, first)]).contains("older"));
}
