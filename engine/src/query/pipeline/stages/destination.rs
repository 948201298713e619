//! `$out` and `$merge`. They only say what is to be written: the caller takes them off the pipeline,
//! and writes its output.

use super::lookup::Variables;
use super::options::Options;
use crate::query::output::Output;
use crate::query::path::Path;
use crate::query::pipeline::Stages;
use crate::query::pipeline::parse::{Scope, one};
use crate::query::pipeline::stage::{Place, Role, Stage, Worker};
use crate::query::value::{Datum, elements, is_array, is_null, leading_operator};
use crate::query::{Context, Environment, Filter, Update, refused};
use crate::{Error, Result};
use bson::RawDocument;
use ebbdb_index::{Collation, OwnedValue, Value, field};
use std::sync::Arc;

pub(crate) struct Destination {
    /// `None` for that of the aggregation.
    pub database: Option<String>,
    pub collection: String,
    /// `None` if the output replaces the collection.
    pub merge: Option<Merge>,
}

pub(crate) struct Merge {
    on: Vec<Path>,
    when_matched: WhenMatched,
    pub when_not_matched: WhenNotMatched,
    environment: Environment,
}

enum WhenMatched {
    Replace,
    KeepExisting,
    Merge,
    Fail,
    Pipeline(OwnedValue, Variables),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WhenNotMatched {
    Insert,
    Discard,
    Fail,
}

pub(in crate::query::pipeline) fn out(operand: Value, _: &Scope) -> Result<Stages> {
    let (database, collection) = match operand.as_str() {
        Some(collection) => (None, collection),
        None => {
            let options =
                Options::read("$out", operand, &["db", "coll", "timeseries"], [16990, 40415])?;
            if options.get("timeseries").is_some() {
                return Err(Error::unsupported("timeseries in $out"));
            }
            let name = |name| options.string(name, 14)?.ok_or_else(|| options.missing(name, 40414));
            (Some(name("db")?), name("coll")?)
        }
    };
    one(Destination {
        database: database.map(Into::into),
        collection: collection.into(),
        merge: None,
    })
}

pub(in crate::query::pipeline) fn merge(operand: Value, scope: &Scope) -> Result<Stages> {
    const KNOWN: &[&str] = &["into", "on", "let", "whenMatched", "whenNotMatched"];
    let short =
        operand.as_str().map(|_| Output::document_of([(&b"into"[..], operand)])).transpose()?;
    let options = Options::read(
        "$merge",
        short.as_deref().map_or(operand, Value::of_document),
        KNOWN,
        [14, 40415],
    )?;
    let into = options.get("into").ok_or_else(|| options.missing("into", 40414))?;
    let (database, collection) = match into.as_str() {
        Some(collection) => (None, collection),
        None => {
            let into = Options::read("$merge's into", into, &["db", "coll"], [51178, 40415])?;
            let collection =
                into.string("coll", 14)?.ok_or_else(|| into.missing("coll", 5786801))?;
            (into.string("db", 14)?, collection)
        }
    };
    let when_not_matched = match options.string("whenNotMatched", 14)? {
        Some("insert") | None => WhenNotMatched::Insert,
        Some("discard") => WhenNotMatched::Discard,
        Some("fail") => WhenNotMatched::Fail,
        Some(_) => return Err(refused(2, "$merge's whenNotMatched is insert, discard or fail")),
    };
    let (on, environment) = (key_paths(options.get("on"))?, scope.environment.clone());
    let when_matched = WhenMatched::parse(options, &environment)?;
    if matches!(when_matched, WhenMatched::KeepExisting | WhenMatched::Fail)
        && when_not_matched != WhenNotMatched::Insert
    {
        let message =
            "$merge would write nothing: keepExisting and fail need whenNotMatched: insert";
        return Err(refused(51181, message));
    }
    let merge = Some(Merge { on, when_matched, when_not_matched, environment });
    one(Destination { database: database.map(Into::into), collection: collection.into(), merge })
}

fn key_paths(on: Option<Value>) -> Result<Vec<Path>> {
    let Some(on) = on else { return Ok(vec![Path::id()]) };
    let wrong = |code| refused(code, "$merge's `on` is a field, or an array of different fields");
    let names = match elements(on) {
        Some(all) => {
            all.map(|name| name.as_str().ok_or_else(|| wrong(51134))).collect::<Result<_>>()?
        }
        None => vec![on.as_str().ok_or_else(|| wrong(51186))?],
    };
    match foldhash::HashSet::from_iter(&names).len() {
        0 => Err(wrong(51187)),
        different if different < names.len() => Err(wrong(31465)),
        _ => names.into_iter().map(Path::strict).collect(),
    }
}

impl WhenMatched {
    fn parse(options: Options, environment: &Environment) -> Result<Self> {
        let definitions = options.document("let", 14)?;
        let mode = options.get("whenMatched");
        if let Some(stages) = mode.filter(|&mode| is_array(mode)) {
            let new = definitions.and_then(|all| field(all, "new"));
            if new.is_some_and(|new| new.as_str() != Some("$$ROOT")) {
                return Err(refused(51273, "$merge's variable `new` can only be $$ROOT"));
            }
            let variables = Variables::parse(definitions, environment)?;
            let unknown = variables
                .names()
                .into_iter()
                .chain(["new"])
                .map(|name| (name.into(), Datum::Missing));
            Update::parse(stages, None, &environment.with_values(unknown))?;
            return Ok(Self::Pipeline(stages.to_owned(), variables));
        }
        let modes = "$merge's whenMatched is replace, keepExisting, merge, fail or a pipeline";
        let mode = match mode.map(Value::as_str) {
            Some(Some("replace")) => Self::Replace,
            Some(Some("keepExisting")) => Self::KeepExisting,
            Some(Some("merge")) | None => Self::Merge,
            Some(Some("fail")) => Self::Fail,
            Some(Some(_)) => return Err(refused(2, modes)),
            Some(None) => return Err(refused(51191, modes)),
        };
        match definitions {
            Some(_) => Err(refused(51199, "$merge's `let` needs a pipeline in whenMatched")),
            None => Ok(mode),
        }
    }
}

impl Merge {
    /// The fields that tell which document a result belongs to.
    pub(crate) fn on(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.on.iter().map(Path::as_str)
    }

    pub(crate) fn collation(&self) -> &Collation {
        self.environment.collation()
    }

    /// The filter for the document that `new` belongs to. `None` if it can belong to none, since it is
    /// yet to get its `_id`. The key's index has this `collation`. If it is sparse, it lacks missing
    /// fields.
    pub(crate) fn filter(
        &self,
        new: &RawDocument,
        is_sparse: bool,
        collation: &Collation,
    ) -> Result<Option<Filter>> {
        let mut filter = Output::new();
        for path in &self.on {
            let wrong = |code, problem| {
                refused(code, format!("$merge's `on` field {:?} {problem}", path.as_str()))
            };
            let mut value = Some(Value::of_document(new));
            for part in path.parts() {
                value = value.and_then(|value| field(value.as_document()?, part));
                if value.is_some_and(is_array) {
                    return Err(wrong(51185, "cannot be or lie in an array"));
                }
            }
            if value.is_none() && path.as_str() == "_id" {
                return Ok(None);
            }
            let value = value.filter(|&value| !is_null(value));
            if value.is_none() && is_sparse {
                return Err(wrong(51132, "cannot be missing or null, since its index is sparse"));
            }
            let test = Output::document_of([(&b"$eq"[..], value.unwrap_or(Value::NULL))])?;
            filter.append(path.as_str(), Some(Value::of_document(&test)))?;
        }
        let environment = Environment::default().with_collation(collation.clone());
        Filter::parse_in(&filter.into_document(), &environment).map(Some)
    }

    /// What `new` does to the document that it belongs to. `None` if there must be no such one.
    pub(crate) fn update(&self, new: &RawDocument, context: &Context) -> Result<Option<Update>> {
        let (new_value, environment) = (Value::of_document(new), &self.environment);
        let set = |fields: &RawDocument| {
            let update = Output::document_of([(&b"$set"[..], Value::of_document(fields))])?;
            Update::parse(Value::of_document(&update), None, environment)
        };
        let update = match &self.when_matched {
            WhenMatched::Fail => return Ok(None),
            WhenMatched::Replace => {
                if leading_operator(new_value).is_some() {
                    return Err(refused(
                        52,
                        "$merge cannot write a top-level field that begins with $",
                    ));
                }
                Update::parse(new_value, None, environment)
            }
            WhenMatched::KeepExisting => set(&bson::RawDocumentBuf::new()),
            WhenMatched::Merge => set(new),
            WhenMatched::Pipeline(stages, variables) => {
                let mut values = variables.values(new, context)?;
                values.push(("new".into(), Datum::new(new_value)));
                Update::parse(stages.as_value(), None, &environment.with_values(values))
            }
        };
        update.map(Some)
    }
}

impl Stage for Destination {
    fn role(&self) -> Role {
        Role::Summarises
    }

    fn start(self: Arc<Self>, _: Place) -> Box<dyn Worker> {
        unreachable!("the caller has taken the destination off")
    }
}
