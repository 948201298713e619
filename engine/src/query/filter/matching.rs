//! Runs a filter's tree over a document or an array element.

use super::Node;
use super::parse::{self, Parser};
use super::walk::Subject;
use crate::query::Context;
use crate::query::path::Path;
use crate::query::value::{bad_value, leading_operator};
use crate::query::work::Budget;
use crate::{Code, Error, Result};
use bson::RawDocument;
use bson::spec::ElementType;
use ebbdb_index::{Collation, OwnedValue, Value, compare};

impl Node {
    pub(super) fn matches_document(
        &self,
        document: &RawDocument,
        context: &Context,
        budget: &Budget,
    ) -> Result<bool> {
        match self {
            Self::And(nodes) | Self::Or(nodes) => {
                let decisive = matches!(self, Self::Or(_));
                for node in nodes {
                    if node.matches_document(document, context, budget)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Self::Not(node) => Ok(!node.matches_document(document, context, budget)?),
            Self::Path(path, test) => Ok(test.passes_in(document, path)),
            Self::Expr(expression) => Ok(expression.evaluate(document, context, budget)?.is_true()),
            Self::Schema(schema) => Ok(schema.accepts(Value::of_document(document))),
        }
    }

    /// Matches a part of a document. The parser admits no `$expr` there, so this cannot fail.
    pub(super) fn matches(&self, subject: Subject) -> bool {
        match self {
            Self::And(nodes) => nodes.iter().all(|node| node.matches(subject)),
            Self::Or(nodes) => nodes.iter().any(|node| node.matches(subject)),
            Self::Not(node) => !node.matches(subject),
            Self::Path(path, test) => test.find(subject, path).is_some(),
            Self::Expr(_) => false,
            // `$elemMatch` takes an array in an array for a document whose names are positions.
            Self::Schema(schema) => matches!(subject, Subject::Fields(element)
                if schema.accepts(Value::new(ElementType::EmbeddedDocument, element.payload()))),
        }
    }
}

/// Selects elements of an array, for an update or a projection.
#[derive(Clone, Debug)]
pub(in crate::query) enum ElementFilter {
    /// The value is in its collated form.
    Equal(OwnedValue, Collation),
    /// The element is a document that matches.
    Fields(Node),
    /// The element is what each path begins with.
    Named(Node),
    ElemMatch(super::Test),
}

impl ElementFilter {
    /// The operand of `$pull`: a value, operators for the element, or a filter for its fields.
    pub fn for_pull(operand: Value, collation: &Collation) -> Result<Self> {
        let mut parser = Parser::without_expressions(collation);
        if let Some((b"$not", _)) = leading_operator(operand) {
            return Err(bad_value("$pull cannot begin with $not: use $ne, $nin or $nor"));
        }
        if parse::holds_value_operators(operand) || operand.kind() == ElementType::RegularExpression
        {
            let mut nodes = Vec::new();
            parser.field(Path::default(), operand, &mut nodes)?;
            return Ok(Self::Named(Node::And(nodes)));
        }
        Ok(match operand.as_document() {
            Some(filter) => Self::Fields(parser.filter(filter)?),
            None => Self::Equal(collation.apply(operand).as_value().to_owned(), collation.clone()),
        })
    }

    /// The operand of a projection's `$elemMatch`.
    pub fn for_projection(operand: Value, collation: &Collation) -> Result<Self> {
        Parser::without_schemas(collation).elem_match(operand).map(Self::ElemMatch)
    }

    /// One of an update's `arrayFilters`, with the name that all of its paths begin with.
    pub fn for_array_filter(filter: &RawDocument, collation: &Collation) -> Result<(String, Self)> {
        let node = Parser::without_expressions(collation).filter(filter)?;
        let mut names = Vec::new();
        node.for_each_leaf(&mut |leaf| {
            if let Node::Path(path, _) = leaf {
                names.extend(path.parts().first());
            }
        });
        names.dedup();
        let [name] = names[..] else {
            let message =
                "all paths of an array filter must begin with one name, as in {\"x.a\": 1}";
            return Err(Error::refused(Code::FAILED_TO_PARSE, message));
        };
        if !name.starts_with(|first: char| first.is_ascii_lowercase())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            let rule = "must be a lowercase letter followed by letters and digits";
            return Err(bad_value(format!("the array filter's name {name:?} {rule}")));
        }
        Ok((name.clone(), Self::Named(node)))
    }

    pub fn accepts(&self, element: Value) -> bool {
        match self {
            Self::Equal(value, collation) => {
                compare(value.as_value(), collation.apply(element).as_value()).is_eq()
            }
            Self::Fields(node) => {
                element.as_document().is_some() && node.matches(Subject::Fields(element))
            }
            Self::Named(node) => node.matches(Subject::Named(element)),
            Self::ElemMatch(test) => test.accepts_element(element),
        }
    }
}
