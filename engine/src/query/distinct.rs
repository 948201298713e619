//! The values that `distinct` finds at a path.

use super::path::position;
use super::value::elements;
use bson::RawDocument;
use ebbdb_index::{Value, field};

/// Calls `each` with every value at `path`; an array at the end of the path gives its elements.
pub(crate) fn distinct_values<'a>(
    document: &'a RawDocument,
    path: &str,
    each: &mut dyn FnMut(Value<'a>),
) {
    descend(Value::of_document(document), Some(path), each);
}

fn descend<'a>(value: Value<'a>, path: Option<&str>, each: &mut dyn FnMut(Value<'a>)) {
    let Some(path) = path else {
        return match elements(value) {
            Some(elements) => elements.for_each(each),
            None => each(value),
        };
    };
    let (part, rest) = path.split_once('.').map_or((path, None), |(part, rest)| (part, Some(rest)));
    if let Some(document) = value.as_document() {
        // A stored name may itself hold dots, and then it wins.
        if let Some(whole) = field(document, path) {
            descend(whole, None, each);
        } else if let Some(child) = field(document, part) {
            descend(child, rest, each);
        }
    } else if let Some(mut array) = value.as_array() {
        if position(part).is_none() {
            array
                .filter_map(|(_, element)| element.as_document())
                .for_each(|element| distinct_values(element, path, each));
        } else if let Some((_, element)) = array.find(|(name, _)| *name == part.as_bytes()) {
            descend(element, rest, each);
        }
    }
}
