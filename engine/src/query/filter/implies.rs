//! Proves that one filter selects nothing outside another, so that a partial index may serve it.
//!
//! A wrong "yes" loses results and a wrong "no" only loses speed, so whatever is in doubt is "no".

use super::{Comparison, Node, Test};
use bson::spec::ElementType;
use ebbdb_index::{Value, compare, type_rank};

pub(super) fn implies(narrow: &Node, wide: &Node) -> bool {
    match (narrow, wide) {
        (_, Node::And(all)) => all.iter().all(|wide| implies(narrow, wide)),
        (Node::Or(all), _) => all.iter().all(|narrow| implies(narrow, wide)),
        (_, Node::Or(any)) if any.iter().any(|wide| implies(narrow, wide)) => true,
        (Node::And(any), _) => any.iter().any(|narrow| implies(narrow, wide)),
        (Node::Path(path, narrow), Node::Path(same, wide)) => {
            path == same && test_implies(narrow, wide)
        }
        _ => false,
    }
}

/// Both tests meet the same values at the path, so it is enough that `wide` accepts each value,
/// or lack of one, that `narrow` does.
fn test_implies(narrow: &Test, wide: &Test) -> bool {
    match (narrow, wide) {
        _ if narrow.accepts(None) && !wide.accepts(None) => false,
        (_, Test::Exists) => true,
        // Under two collations, one string tells nothing of those that equal it.
        (Test::Collated(own), _) => {
            let wide = wide.keyed_under(&own.collation).filter(|wide| wide.patterns().is_empty());
            wide.is_some_and(|wide| test_implies(&own.keyed, wide))
        }
        (Test::Type(some), Test::Type(all)) => some.iter().all(|kind| all.contains(kind)),
        (Test::In(members), _) => {
            !members.has_patterns()
                && members.values().iter().all(|member| accepts_equals(wide, member.as_value()))
        }
        (Test::Compare(Comparison::Eq, value), _) => accepts_equals(wide, value.as_value()),
        (Test::Compare(_, bound), _) if spans_types(bound.as_value()) => false,
        (Test::Compare(_, bound), Test::Type(_)) => accepts_equals(wide, bound.as_value()),
        (Test::Compare(inner, bound), Test::Compare(outer, limit)) => {
            use Comparison::{Gt, Gte, Lt, Lte};
            let same_side = matches!((inner, outer), (Lt | Lte, Lt | Lte) | (Gt | Gte, Gt | Gte));
            let same_range = inner == outer && compare(bound.as_value(), limit.as_value()).is_eq();
            same_range || (same_side && wide.accepts(Some(bound.as_value())))
        }
        _ => false,
    }
}

fn spans_types(bound: Value) -> bool {
    matches!(bound.kind(), ElementType::MinKey | ElementType::MaxKey)
}

/// Whether the test accepts everything that equals `value`, in whichever type it is stored.
fn accepts_equals(test: &Test, value: Value) -> bool {
    match test {
        Test::Compare(..) | Test::In(_) | Test::Collated(_) => test.accepts(Some(value)),
        Test::Type(kinds) => (crate::query::value::TYPE_NAMES.iter())
            .all(|(_, kind)| type_rank(*kind) != type_rank(value.kind()) || kinds.contains(kind)),
        _ => false,
    }
}
