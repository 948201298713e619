//! Comparing a reply with its expectation, as lines of text.

use super::values::Placeholders;
use bson::{Bson, Document};

const CONTEXT_LINES: usize = 2;

/// The lines around and within the part where the two differ, if they do.
pub fn between(
    expected: &Document,
    actual: &Document,
    placeholders: &Placeholders,
) -> Option<Vec<String>> {
    let (expected, actual) = (lines(expected, placeholders), lines(actual, placeholders));
    if expected == actual {
        return None;
    }
    let same = |(a, b): &(&String, &String)| a == b;
    let head = expected.iter().zip(&actual).take_while(same).count();
    let tail =
        expected[head..].iter().rev().zip(actual[head..].iter().rev()).take_while(same).count();
    let (expected_end, actual_end) = (expected.len() - tail, actual.len() - tail);
    let parts = [
        (' ', &expected[head.saturating_sub(CONTEXT_LINES)..head]),
        ('-', &expected[head..expected_end]),
        ('+', &actual[head..actual_end]),
        (' ', &expected[expected_end..expected_end + tail.min(CONTEXT_LINES)]),
    ];
    let marked =
        parts.iter().flat_map(|(mark, lines)| lines.iter().map(move |l| format!("{mark}{l}")));
    Some(marked.collect())
}

/// One line for each field or array element. The fields, and the multisets, are sorted.
fn lines(result: &Document, placeholders: &Placeholders) -> Vec<String> {
    let mut fields: Vec<_> = result.iter().collect();
    fields.sort_by_key(|(name, _)| *name);
    let field_lines = |(name, value): (&String, &Bson)| match value {
        Bson::Array(items) => {
            let mut items: Vec<_> =
                items.iter().map(|item| format!("  {}", placeholders.json(item))).collect();
            if name.ends_with("Set") {
                items.sort();
            }
            [vec![format!("{name}: [")], items, vec!["]".to_owned()]].concat()
        }
        _ => vec![format!("{name}: {}", placeholders.json(value))],
    };
    fields.into_iter().flat_map(field_lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diff(expected: &str, actual: &str) -> Option<Vec<String>> {
        let mut placeholders = Placeholders::new("db", bson::DateTime::from_millis(1000));
        let [expected, actual] =
            [expected, actual].map(|text| placeholders.document(&text.parse().unwrap()));
        between(&expected, &actual, &placeholders)
    }

    #[test]
    fn types_signs_and_order_all_count() {
        for (expected, actual) in [
            ("1", "1.0"),
            ("1", r#"{"$numberLong":"1"}"#),
            ("0.0", "-0.0"),
            (r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#),
            (r#"{"$now":5}"#, r#"{"$now":6}"#),
        ] {
            let lines = diff(&format!(r#"{{"v":{expected}}}"#), &format!(r#"{{"v":{actual}}}"#));
            assert_eq!(lines.unwrap(), [format!("-v: {expected}"), format!("+v: {actual}")]);
        }
    }

    #[test]
    fn only_a_multiset_may_be_in_another_order() {
        assert_eq!(diff(r#"{"docSet":[1,2]}"#, r#"{"docSet":[2,1]}"#), None);
        assert!(diff(r#"{"docSet":[1,2]}"#, r#"{"docSet":[2,1,1]}"#).is_some());
        assert!(diff(r#"{"docs":[1,2]}"#, r#"{"docs":[2,1]}"#).is_some());
    }
}
