//! What a filter, update or pipeline is parsed in: its collation, and the variables that a `let`
//! has set around it.
//!
//! The variables' values are known by then, so they become constants, which the planner can use.

use super::expression::{Expression, new_variable};
use super::value::{Datum, text};
use super::work::Budget;
use super::{Context, refused};
use crate::Result;
use bson::RawDocument;
use ebbdb_index::{Collation, fields};
use std::sync::Arc;

/// The default one has the simple collation and no variables. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment {
    variables: Option<Arc<Variables>>,
    collation: Collation,
}

/// The variables of one `let`.
#[derive(Debug)]
struct Variables {
    values: foldhash::HashMap<String, Arc<Datum<'static>>>,
    outer: Option<Arc<Variables>>,
}

impl Environment {
    #[inline]
    pub(crate) fn with_collation(self, collation: Collation) -> Self {
        Self { collation, ..self }
    }

    pub(crate) fn collation(&self) -> &Collation {
        &self.collation
    }

    /// With the variables of a command's `let`. Each may use those before it, and no field.
    pub(crate) fn with_let(&self, definitions: &RawDocument, context: &Context) -> Result<Self> {
        let (budget, mut environment) = (Budget::new(), self.with_values([]));
        for (name, definition) in fields(definitions) {
            if name == b"NOW" {
                return Err(refused(4738901, "`let` cannot set NOW: use a name in lowercase"));
            }
            let name = new_variable(&text(name))?;
            let value = Expression::parse_without_folding(definition, &environment)?
                .evaluate_without_document(context, &budget)?;
            let variables = environment.variables.as_mut().and_then(Arc::get_mut);
            let Some(variables) = variables else { unreachable!("parsing keeps no environment") };
            variables.values.insert(name, Arc::new(value));
        }
        Ok(environment)
    }

    /// With further variables, which hide any that have the same names.
    pub(super) fn with_values(
        &self,
        values: impl IntoIterator<Item = (String, Datum<'static>)>,
    ) -> Self {
        let values = values.into_iter().map(|(name, value)| (name, Arc::new(value))).collect();
        let outer = self.variables.clone();
        Self {
            variables: Some(Arc::new(Variables { values, outer })),
            collation: self.collation.clone(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Arc<Datum<'static>>> {
        std::iter::successors(self.variables.as_deref(), |variables| variables.outer.as_deref())
            .find_map(|variables| variables.values.get(name))
    }
}
