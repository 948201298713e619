//! What the filter of a partial index may hold.

use super::{Node, Test};
use crate::{Code, Error, Result};

const MAX_LEVELS: usize = 4;

pub(super) fn check(root: &Node) -> Result<()> {
    check_within(root, MAX_LEVELS)
}

fn check_within(node: &Node, levels: usize) -> Result<()> {
    let problem = match node {
        _ if levels == 0 => format!("may nest at most {MAX_LEVELS} levels"),
        Node::Or(nodes) if nodes.is_empty() => "matches no document".into(),
        Node::And(nodes) | Node::Or(nodes) => {
            return nodes.iter().try_for_each(|node| check_within(node, levels - 1));
        }
        Node::Path(
            _,
            Test::Compare(..) | Test::In(_) | Test::Collated(_) | Test::Exists | Test::Type(_),
        ) => {
            return Ok(());
        }
        _ => {
            "may use only $eq, $gt, $gte, $lt, $lte, $in, $type, $exists: true, $and and $or".into()
        }
    };
    Err(Error::refused(Code::CANNOT_CREATE_INDEX, format!("partialFilterExpression {problem}")))
}

/// Why one of a stored filter's patterns matches no text, if one cannot be compiled.
pub(super) fn unreadable_pattern(node: &Node) -> Option<&Error> {
    match node {
        Node::And(nodes) | Node::Or(nodes) => nodes.iter().find_map(unreadable_pattern),
        Node::Path(_, test) => {
            test.patterns().iter().find_map(|pattern| pattern.unreadable.as_deref())
        }
        _ => None,
    }
}
