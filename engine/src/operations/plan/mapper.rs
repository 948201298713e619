//! Maps a filter's demands to regions of one index.

use super::field::{Allowed, Field, has_position};
use super::region::{Region, Regions};
use crate::query::{Comparison, Demand};
use crate::storage::IndexDef;
use ebbdb_index::{Collation, Direction};
use std::cell::Cell;

/// `$or`s under an `$and` multiply, and so could take any time and memory. Combining regions may
/// copy this many bytes, and `COPIES` of what the filter itself lists. After that they get coarser.
pub(super) const FREE_BYTES: usize = 4 << 20;
const COPIES: usize = 4;

pub(super) struct Mapper<'a> {
    fields: &'a [(String, Direction)],
    multikey: bool,
    sparse: bool,
    collation: &'a Collation,
    /// How many more bytes may be copied.
    allowance: Cell<usize>,
}

/// Where a demand's paths begin.
#[derive(Clone, Copy)]
enum Scope<'a> {
    /// After this much of a path: nothing, or the path of an array and a dot.
    Fields(&'a str),
    /// They all stand for one element of the array in this field.
    Element(usize),
}

impl<'a> Mapper<'a> {
    pub fn new(index: &'a IndexDef, multikey: bool) -> Self {
        let (fields, sparse) = (index.pattern.fields(), index.sparse);
        let collation = index.pattern.collation();
        Self { fields, multikey, sparse, collation, allowance: Cell::new(FREE_BYTES) }
    }

    pub fn regions(&self, demand: &Demand) -> Regions {
        self.within(Scope::Fields(""), demand)
    }

    /// The regions of two demands together.
    pub fn both(&self, a: Regions, b: Regions) -> Regions {
        self.both_within(Scope::Fields(""), a, b)
    }

    fn within(&self, scope: Scope, demand: &Demand) -> Regions {
        match (demand, scope) {
            (Demand::All(parts), _) => (parts.iter().map(|part| self.within(scope, part)))
                .reduce(|a, b| self.both_within(scope, a, b))
                .unwrap_or_else(|| Regions { is_exact: true, ..Regions::everything() }),
            (Demand::Any(clauses), _) => {
                Regions::union(clauses.iter().map(|clause| self.within(scope, &clause.demand)))
            }
            (Demand::Passes(path, test), _) => self
                .of_path(scope, path, false, |field| (field.passing(test), field.is_exact(test))),
            (Demand::Fails(path, test), _) => {
                self.of_path(scope, path, true, |field| (field.failing(test), false))
            }
            (Demand::Compares(path, comparison, constant, collation), _) => {
                self.of_path(scope, path, *comparison != Comparison::Eq, |field| {
                    (field.in_expression(*comparison, *constant, collation), false)
                })
            }
            (Demand::ElementFields(path, inner), Scope::Fields(outer)) => {
                let inside = self.within(Scope::Fields(&format!("{outer}{path}.")), inner);
                Regions { is_exact: false, ..inside }
            }
            (Demand::ElementValue(path, inner), Scope::Fields(_))
                if let Some(field) = self.field_at(scope, path) =>
            {
                Regions { is_exact: false, ..self.within(Scope::Element(field), inner) }
            }
            _ => Regions::everything(),
        }
    }

    /// `allow` also tells whether its answer is exact.
    fn of_path(
        &self,
        scope: Scope,
        path: &str,
        is_wide: bool,
        allow: impl FnOnce(Field) -> (Allowed, bool),
    ) -> Regions {
        let Some(at) = self.field_at(scope, path) else { return Regions::everything() };
        let (path, direction) = &self.fields[at];
        let (allowed, is_exact) = allow(Field {
            path,
            direction: *direction,
            multikey: self.multikey,
            sparse: self.sparse,
            collation: self.collation,
        });
        let mut regions = Regions::of_field(at, allowed, is_exact);
        regions.is_wide = is_wide && at == 0;
        self.allowance.set(self.allowance.get() + COPIES * regions.bytes);
        regions
    }

    /// The field of the index that `path` means, if its keys can be told from a filter.
    fn field_at(&self, scope: Scope, path: &str) -> Option<usize> {
        let outer = match scope {
            Scope::Fields(outer) => outer,
            Scope::Element(field) => return Some(field),
        };
        let is_meant = |own: &str| match outer {
            "" => own == path,
            _ => own.strip_prefix(outer) == Some(path),
        };
        let at = self.fields.iter().position(|(own, _)| is_meant(own))?;
        // Filters and keys follow a number through nested arrays in different ways.
        let is_positional = |other: usize| {
            has_position(&self.fields[other].0) && self.may_share_an_array("", at, other)
        };
        (!(self.multikey && (0..self.fields.len()).any(is_positional))).then_some(at)
    }

    /// A key takes `a.x` and `a.y` from one element of `a`, but a filter may find them in two.
    fn may_share_an_array(&self, outer: &str, a: usize, b: usize) -> bool {
        let head = |field: usize| self.fields[field].0.strip_prefix(outer)?.split('.').next();
        head(a) == head(b)
    }

    fn both_within(&self, scope: Scope, mut a: Regions, mut b: Regions) -> Regions {
        if a.is_everything() {
            std::mem::swap(&mut a, &mut b);
        }
        if b.is_everything() {
            a.is_exact &= b.is_exact;
            return a;
        }
        if cost(&a, &b) > self.allowance.get() {
            (a, b) = (a.enclosed(), b.enclosed());
        }
        let bytes = cost(&a, &b);
        let Some(left) = self.allowance.get().checked_sub(bytes) else {
            let kept = std::cmp::min_by_key(a, b, |one| (!one.bound_the_first_field(), one.bytes));
            return Regions { is_exact: false, ..kept };
        };
        self.allowance.set(left);
        let mut is_exact = a.is_exact && b.is_exact;
        let mut narrow = |own: &mut Region, mut other: Region| {
            if let (Scope::Fields(outer), true) = (scope, self.multikey) {
                let may_share_an_array = |a, b| self.may_share_an_array(outer, a, b);
                is_exact &= !own.drop_rivals(&mut other, may_share_an_array);
            }
            own.intersect(other)
        };
        if let ([own], [other]) = (&mut a.list[..], &mut b.list[..]) {
            if !narrow(own, std::mem::take(other)) {
                a.list.clear();
            }
        } else {
            for own in std::mem::take(&mut a.list) {
                a.list.extend(b.list.iter().filter_map(|other| {
                    let mut both = own.clone();
                    narrow(&mut both, other.clone()).then_some(both)
                }));
            }
        }
        (a.is_exact, a.is_wide, a.bytes) = (is_exact, a.is_wide || b.is_wide, bytes);
        a
    }
}

/// The bytes of each region of `a` combined with each of `b`.
fn cost(a: &Regions, b: &Regions) -> usize {
    a.bytes.saturating_mul(b.list.len()).saturating_add(b.bytes.saturating_mul(a.list.len()))
}
