//! Does once, after parsing, what would be the same for every document.
//!
//! MongoDB does so too, and it shows: a mistake in a constant fails the command even in a branch
//! that no document takes.

use super::call::Call;
use super::{Scope, Site, Term};
use crate::query::value::is_true;
use crate::query::work::Budget;
use crate::{Code, Result};
use bson::{DateTime, RawDocument, RawDocumentBuf};

/// The steps that any expression may spend on its constants, besides one for each of its bytes.
const BASE_STEPS: u64 = 256;

/// What an operator allows beyond being computed once if all its arguments are constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Folding {
    Plain,
    /// Its value differs each time, or MongoDB leaves it, and so its mistakes, until it is needed.
    Never,
    /// One constant argument of this truth decides it.
    DecidedBy(bool),
    /// Its arguments are cases and results, and a constant case rules branches out.
    Branches,
}

struct Folder<'a> {
    nothing: &'a RawDocument,
    /// In proportion to the expression, so that its constants are too.
    for_values: &'a Budget,
    for_preparing: &'a Budget,
    reports_mistakes: bool,
}

/// Folds an expression that was written in so many bytes. The variables of a `$lookup` differ from
/// one parse to the next, so where there are variables, a mistake waits until it is evaluated.
pub(super) fn fold(term: &mut Term, bytes: usize, has_variables: bool) -> Result<()> {
    if !matches!(term, Term::Array(_) | Term::Document(_) | Term::Call(_)) {
        return Ok(());
    }
    let folder = Folder {
        nothing: &RawDocumentBuf::new(),
        for_values: &Budget::of_steps(BASE_STEPS + bytes as u64),
        for_preparing: &Budget::new(),
        reports_mistakes: !has_variables,
    };
    folder.term(term)
}

impl Folder<'_> {
    fn term(&self, term: &mut Term) -> Result<()> {
        let is_constant = match term {
            Term::Array(terms) => {
                terms.iter_mut().try_for_each(|term| self.term(term))?;
                terms.iter().all(Term::is_constant)
            }
            Term::Document(terms) => {
                terms.iter_mut().try_for_each(|(_, term)| self.term(term))?;
                terms.iter().all(|(_, term)| term.as_constant().is_some())
            }
            Term::Call(site) => self.site(site)?,
            _ => false,
        };
        if is_constant
            && let Some(value) = self.attempt(term.evaluate(self.scope(self.for_values)))?
        {
            *term = value.value().map_or(Term::Missing, |value| Term::Constant(value.to_owned()));
        }
        Ok(())
    }

    fn site(&self, site: &mut Site) -> Result<bool> {
        let (operator, arguments) = (site.operator, &mut site.arguments);
        match operator.folding {
            Folding::Branches => self.live_branches(arguments)?,
            _ => arguments.iter_mut().try_for_each(|term| self.term(term))?,
        }
        let mut is_constant =
            operator.folding != Folding::Never && arguments.iter().all(Term::is_constant);
        if let Folding::DecidedBy(truth) = operator.folding
            && let Some(at) = arguments.iter().position(|term| truth_of(term) == Some(truth))
        {
            (*arguments, is_constant) = (vec![arguments.swap_remove(at)], true);
        }
        if let Some(prepare) = operator.prepare {
            let prepared = prepare(Call::new(site, self.scope(self.for_preparing)));
            // What is constant throughout is about to be evaluated, which finds its first mistake.
            let prepared = if is_constant { prepared.ok() } else { self.attempt(prepared)? };
            site.prepared = prepared.map(Box::new);
        }
        Ok(is_constant)
    }

    /// Folds the branches that may be taken, and drops the others.
    fn live_branches(&self, arguments: &mut Vec<Term>) -> Result<()> {
        let mut default = if arguments.len() % 2 == 1 { arguments.pop() } else { None };
        default.iter_mut().try_for_each(|default| self.term(default))?;
        let mut rest = std::mem::take(arguments).into_iter();
        while let (Some(mut case), Some(mut result)) = (rest.next(), rest.next()) {
            self.term(&mut case)?;
            let truth = truth_of(&case);
            if truth != Some(false) {
                self.term(&mut result)?;
            }
            match truth {
                Some(false) => {}
                Some(true) => {
                    default = Some(result);
                    break;
                }
                None => arguments.extend([case, result]),
            }
        }
        arguments.extend(default);
        Ok(())
    }

    fn scope<'a>(&'a self, budget: &'a Budget) -> Scope<'a> {
        Scope { root: self.nothing, now: DateTime::MIN, budget, frame: &[], outer: None }
    }

    /// `None` for what must be left until there is a document.
    fn attempt<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.code() == Code::OPERATION_FAILED || !self.reports_mistakes => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

fn truth_of(term: &Term) -> Option<bool> {
    matches!(term, Term::Missing).then_some(false).or_else(|| term.as_constant().map(is_true))
}
