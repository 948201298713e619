//! Reads the specifications of projections, `$set` and `$unset` into trees of rules.

use super::Projection;
use super::tree::{Collision, Mode, Rule, Tree};
use crate::query::expression::{Expression, is_operator};
use crate::query::filter::ElementFilter;
use crate::query::path::{self, Path, REFERENCE_FIELDS};
use crate::query::value::{document_for, elements, is_true, leading_operator, text};
use crate::query::{Environment, number, refused};
use crate::{Code, Error, Result};
use bson::RawDocument;
use ebbdb_index::{Value, fields};

/// A find also has `.$`, `$elemMatch` and a `$slice` of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Find,
    Stage,
}

pub(super) struct Parser<'a> {
    environment: &'a Environment,
    dialect: Dialect,
    tree: Tree,
    /// Set by the first field that shows it. `_id` does not, since it may go against the rest.
    mode: Option<Mode>,
    keeps_id: Option<bool>,
    positional: Option<Path>,
    has_elem_match: bool,
    has_slice: bool,
}

impl<'a> Parser<'a> {
    pub fn new(dialect: Dialect, environment: &'a Environment) -> Self {
        let tree = Tree::default();
        Self {
            environment,
            dialect,
            tree,
            mode: None,
            keeps_id: None,
            positional: None,
            has_elem_match: false,
            has_slice: false,
        }
    }

    pub fn projection(mut self, specification: &RawDocument) -> Result<Projection> {
        self.fields(&[], specification)?;
        let implied = self.keeps_id == Some(true) || (self.has_elem_match && !self.has_slice);
        let mode = self.mode.unwrap_or(if implied { Mode::Include } else { Mode::Exclude });
        let id = b"_id".as_slice();
        match self.keeps_id {
            Some(keeps) if keeps != (mode == Mode::Include) => _ = self.tree.rules.shift_remove(id),
            None if mode == Mode::Include => {
                _ = self.tree.rules.entry(id.into()).or_insert(Rule::Mark)
            }
            _ => {}
        }
        Ok(Projection { mode, tree: self.tree, positional: self.positional })
    }

    fn fields(&mut self, prefix: &[String], specification: &RawDocument) -> Result<()> {
        for (name, value) in fields(specification) {
            let name = text(name);
            if name.contains(".$.") {
                return Err(refused(31394, "`.$` must be at the end of a projected path"));
            }
            match name.strip_suffix(".$") {
                Some(array) => self.position(&joined(prefix, array)?, value)?,
                None => self.field(&joined(prefix, &name)?, value)?,
            }
        }
        Ok(())
    }

    fn field(&mut self, path: &[String], value: Value) -> Result<()> {
        if let Some(keeps) = as_flag(value) {
            insert(&mut self.tree, path, Rule::Mark)?;
            if path == ["_id"] {
                self.keeps_id = Some(keeps);
                return Ok(());
            }
            return if keeps { self.include(31253) } else { self.exclude() };
        }
        let Some(nested) = value.as_document() else {
            insert(
                &mut self.tree,
                path,
                Rule::Compute(Expression::parse(value, self.environment)?),
            )?;
            return self.include(31310);
        };
        if nested.is_empty() {
            return Err(refused(51270, format!("the projection of {:?} is empty", path.join("."))));
        }
        match operator_of(value).filter(|_| fields(nested).count() == 1) {
            Some((operator, operand)) => {
                let rule = self.operator(&text(operator), operand, value, path.len() > 1)?;
                insert(&mut self.tree, path, rule)
            }
            None => self.fields(path, nested),
        }
    }

    fn operator(&mut self, name: &str, operand: Value, whole: Value, nested: bool) -> Result<Rule> {
        match (name, self.dialect) {
            ("$slice", Dialect::Find) if let Some(rule) = slice(operand) => {
                self.has_slice = true;
                return Ok(rule);
            }
            ("$elemMatch", Dialect::Find) => return self.elem_match(operand, nested),
            ("$elemMatch", Dialect::Stage) | ("$meta", _) => {}
            _ if !is_operator(name) => {
                return Err(refused(31325, format!("unknown expression operator {name:?}")));
            }
            _ => self.include(31252)?,
        }
        Expression::parse(whole, self.environment).map(Rule::Compute)
    }

    fn elem_match(&mut self, operand: Value, nested: bool) -> Result<Rule> {
        document_for("$elemMatch", operand, Code(31274))?;
        if nested {
            return Err(refused(31275, "$elemMatch can project only a top-level field"));
        }
        if self.positional.is_some() {
            return Err(refused(31255, BOTH_WAYS));
        }
        self.has_elem_match = true;
        ElementFilter::for_projection(operand, self.environment.collation()).map(Rule::ElemMatch)
    }

    fn position(&mut self, path: &[String], value: Value) -> Result<()> {
        let (code, problem) = match as_flag(value) {
            _ if self.dialect == Dialect::Stage => (31324, "$project has no `.$`: use $filter"),
            None if value.as_document().is_some() => (31271, "`.$` cannot take an expression"),
            None => (31308, "`.$` cannot take a value"),
            Some(false) => (31395, "`.$` cannot be excluded"),
            _ if self.positional.is_some() => (31276, "a projection may have only one `.$`"),
            _ if self.has_elem_match => (31256, BOTH_WAYS),
            Some(true) => {
                self.positional = Some(Path::new(&path.join("."))?);
                insert(&mut self.tree, path, Rule::Mark)?;
                return self.include(31253);
            }
        };
        Err(refused(code, problem))
    }

    fn include(&mut self, code: i32) -> Result<()> {
        self.settle(Mode::Include, code)
    }

    fn exclude(&mut self) -> Result<()> {
        self.settle(Mode::Exclude, 31254)
    }

    fn settle(&mut self, mode: Mode, code: i32) -> Result<()> {
        if *self.mode.get_or_insert(mode) != mode {
            let rule = "a projection that keeps or computes fields can exclude none but _id";
            return Err(refused(code, rule));
        }
        Ok(())
    }
}

const BOTH_WAYS: &str = "a projection cannot have both `.$` and $elemMatch";

/// The rules of `$set` or `$addFields`, where 0 and 1 are values like any other.
pub(super) fn additions(specification: &RawDocument, environment: &Environment) -> Result<Tree> {
    let mut tree = Tree::default();
    add_fields(&mut tree, &[], specification, environment)?;
    Ok(tree)
}

fn add_fields(
    tree: &mut Tree,
    prefix: &[String],
    specification: &RawDocument,
    environment: &Environment,
) -> Result<()> {
    for (name, value) in fields(specification) {
        let name = text(name);
        if !prefix.is_empty() && name.contains('.') {
            return Err(refused(40183, format!("the nested field name {name:?} holds a dot")));
        }
        let path = joined(prefix, &name)?;
        let nested = value.as_document().filter(|nested| !nested.is_empty());
        let has_operator = |nested| fields(nested).any(|(name, _)| name.starts_with(b"$"));
        match nested {
            Some(nested) if !has_operator(nested) => add_fields(tree, &path, nested, environment)?,
            Some(nested) if fields(nested).count() > 1 => {
                return Err(refused(40181, "an operator must be alone in its document"));
            }
            _ => (tree.insert(&path, Rule::Compute(Expression::parse(value, environment)?)))
                .map_err(|_| collision(40176, &path))?,
        }
    }
    Ok(())
}

/// The rules of `$unset`.
pub(super) fn removals(operand: Value) -> Result<Tree> {
    let malformed = |code| refused(code, "$unset needs a path, or an array of paths");
    let (paths, not_string) = match elements(operand) {
        Some(paths) => (paths.collect(), 31120),
        None => (vec![operand], 31002),
    };
    let mut tree = Tree::default();
    for path in paths {
        let path = Path::strict(path.as_str().ok_or_else(|| malformed(not_string))?)?;
        insert(&mut tree, path.parts(), Rule::Mark)?;
    }
    if tree.rules.is_empty() { Err(malformed(31119)) } else { Ok(tree) }
}

fn as_flag(value: Value) -> Option<bool> {
    (value.as_bool().is_some() || value.as_number().is_some()).then(|| is_true(value))
}

fn operator_of(value: Value<'_>) -> Option<(&[u8], Value<'_>)> {
    leading_operator(value).filter(|(name, _)| !REFERENCE_FIELDS.contains(&&*text(name)))
}

/// A find's `$slice`: a count, or `[skip, count]`. Anything else is the expression of that name.
fn slice(operand: Value) -> Option<Rule> {
    // The cast saturates, which is what a count larger than any array should do.
    let int = |value: Value| Some(number::to_double(value.as_number()?) as i32);
    let Some(pair) = elements(operand) else {
        return Some(Rule::Slice { first: int(operand)?, count: None });
    };
    match pair.map(int).collect::<Vec<_>>()[..] {
        [Some(first), count @ Some(1..)] => Some(Rule::Slice { first, count }),
        _ => None,
    }
}

fn joined(prefix: &[String], dotted: &str) -> Result<Vec<String>> {
    let parts = [prefix, Path::strict(dotted)?.parts()].concat();
    path::check_length(&parts)?;
    Ok(parts)
}

fn insert(tree: &mut Tree, path: &[String], rule: Rule) -> Result<()> {
    tree.insert(path, rule).map_err(|place| match place {
        Collision::AtEnd => collision(31250, path),
        Collision::OnTheWay => collision(31249, path),
    })
}

fn collision(code: i32, path: &[String]) -> Error {
    refused(code, format!("the path {:?} overlaps another: name each field once", path.join(".")))
}
