//! Turns a schema's document into rules.

use super::keywords::{self, boolean, invalid, typed};
use super::{Check, Concerns, Properties, Rule, Schema};
use crate::query::filter::Test;
use crate::query::filter::parse::Parser;
use crate::query::filter::pattern::INVALID_PATTERN;
use crate::query::path::Path;
use crate::query::value::{bad_value, elements, text};
use crate::{Error, Result};
use bson::RawDocument;
use ebbdb_index::{OwnedValue, Value, field, fields};

/// Parses the schema that is the operand of `keyword`. The `parser` compiles and counts patterns.
pub(in crate::query::filter) fn parse(
    parser: &mut Parser,
    keyword: &str,
    operand: Value,
) -> Result<Schema> {
    let schema = typed(keyword, "a document", operand, operand.as_document())?;
    let mut parser = SchemaParser { parser, schema, rules: Vec::new() };
    for (keyword, operand) in fields(schema) {
        parser.keyword(&text(keyword), operand)?;
    }
    parser.items()?;
    parser.properties()?;
    Ok(Schema(parser.rules))
}

struct SchemaParser<'a> {
    parser: &'a mut Parser,
    schema: &'a RawDocument,
    rules: Vec<Rule>,
}

impl<'a> SchemaParser<'a> {
    fn keyword(&mut self, keyword: &str, operand: Value) -> Result<()> {
        use Concerns::{All, Arrays, Documents, Numbers, Strings};
        let has = |other| field(self.schema, other).is_some();
        let (concerns, check) = match keyword {
            "type" if has("bsonType") => return Err(invalid(keyword, "cannot go with bsonType")),
            "type" | "bsonType" => (All, keywords::types(keyword, operand)?),
            "enum" => (All, keywords::enumeration(operand)?),
            "allOf" | "anyOf" | "oneOf" | "not" => return self.logic(keyword, operand),
            "minimum" => (Numbers, self.bound(keyword, operand, "exclusiveMinimum")?),
            "maximum" => (Numbers, self.bound(keyword, operand, "exclusiveMaximum")?),
            "exclusiveMinimum" if !has("minimum") => return Err(invalid(keyword, "needs minimum")),
            "exclusiveMaximum" if !has("maximum") => return Err(invalid(keyword, "needs maximum")),
            "multipleOf" => (Numbers, keywords::multiple_of(operand)?),
            "minLength" | "maxLength" => (Strings, keywords::length(keyword, operand)?),
            "pattern" => {
                typed(keyword, "a string", operand, operand.as_str())?;
                (Strings, Check::Test(Test::Regex(self.parser.pattern(operand, None)?)))
            }
            "minItems" | "maxItems" => (Arrays, keywords::length(keyword, operand)?),
            "uniqueItems" if boolean(keyword, operand)? => (Arrays, Check::UniqueItems),
            "minProperties" | "maxProperties" => (Documents, keywords::length(keyword, operand)?),
            "required" => (Documents, keywords::required(keyword, operand)?),
            "dependencies" => return self.dependencies(),
            "title" | "description" => {
                return typed(keyword, "a string", operand, operand.as_str()).map(drop);
            }
            // These are read together with others, or ask for nothing.
            "exclusiveMinimum" | "exclusiveMaximum" | "uniqueItems" => return Ok(()),
            "items" | "additionalItems" => return Ok(()),
            "properties" | "patternProperties" | "additionalProperties" => return Ok(()),
            "encrypt" | "encryptMetadata" => {
                return Err(Error::unsupported(format!("the keyword {keyword} in $jsonSchema")));
            }
            "$ref" | "$schema" | "default" | "definitions" | "format" | "id" => {
                return Err(invalid(keyword, "is not in MongoDB's dialect: leave it out"));
            }
            _ => return Err(invalid(keyword, "is no keyword: list fields under \"properties\"")),
        };
        self.rules.push(Rule::Check(concerns, check));
        Ok(())
    }

    fn bound(&self, keyword: &str, operand: Value, exclusive: &str) -> Result<Check> {
        let flag = field(self.schema, exclusive).map(|flag| boolean(exclusive, flag));
        keywords::bound(keyword, operand, flag.transpose()?.unwrap_or(false))
    }

    fn logic(&mut self, keyword: &str, operand: Value) -> Result<()> {
        let schemas = match keyword {
            "not" => vec![parse(self.parser, keyword, operand)?],
            _ => self.list(keyword, operand)?,
        };
        let wanted = match (keyword, schemas.len()) {
            (_, 0) => return Err(bad_value(format!("{keyword:?} in $jsonSchema needs a schema"))),
            ("allOf", all) => all..=all,
            ("anyOf", all) => 1..=all,
            ("oneOf", _) => 1..=1,
            _ => 0..=0,
        };
        self.rules.push(Rule::Accepted(wanted, schemas));
        Ok(())
    }

    fn list(&mut self, keyword: &str, operand: Value) -> Result<Vec<Schema>> {
        let schemas = typed(keyword, "an array", operand, elements(operand))?;
        schemas.map(|schema| parse(self.parser, keyword, schema)).collect()
    }

    fn items(&mut self) -> Result<()> {
        let additional = self.additional("additionalItems")?;
        let check = match field(self.schema, "items") {
            Some(list) if list.as_array().is_some() => {
                Check::Items(self.list("items", list)?, additional)
            }
            Some(each) => Check::Items(Vec::new(), parse(self.parser, "items", each)?),
            None => return Ok(()),
        };
        self.rules.push(Rule::Check(Concerns::Arrays, check));
        Ok(())
    }

    fn properties(&mut self) -> Result<()> {
        let additional = self.additional("additionalProperties")?;
        let mut all = Properties { additional, ..Properties::default() };
        for (name, schema) in self.members("properties")? {
            let path = Path::new(&text(name))?;
            let mut schema = parse(self.parser, path.as_str(), schema)?;
            if path.parts().len() > 1 {
                all.dotted.push((path, std::mem::take(&mut schema)));
            }
            all.named.insert(name.into(), schema);
        }
        for (source, schema) in self.members("patternProperties")? {
            let source = text(source);
            let pattern = match self.parser.pattern(OwnedValue::from(&*source).as_value(), None) {
                Err(error) if error.code() == INVALID_PATTERN => Err(bad_value(error.to_string())),
                compiled => compiled,
            };
            all.patterns.push((pattern?, parse(self.parser, &source, schema)?));
        }
        if !(all.named.is_empty() && all.patterns.is_empty() && all.additional.0.is_empty()) {
            self.rules.push(Rule::Check(Concerns::Documents, Check::Properties(all.into())));
        }
        Ok(())
    }

    fn dependencies(&mut self) -> Result<()> {
        for (name, needs) in self.members("dependencies")? {
            let schema = if needs.as_array().is_some() {
                let required = keywords::required("dependencies", needs)?;
                Schema(vec![Rule::Check(Concerns::Documents, required)])
            } else {
                parse(self.parser, "dependencies", needs)?
            };
            let check = Check::Dependency(Path::new(&text(name))?, schema);
            self.rules.push(Rule::Check(Concerns::Documents, check));
        }
        Ok(())
    }

    /// The fields of the document under `keyword`, if there is one.
    fn members(
        &self,
        keyword: &str,
    ) -> Result<impl Iterator<Item = (&'a [u8], Value<'a>)> + use<'a>> {
        let members =
            |operand: Value<'a>| typed(keyword, "a document", operand, operand.as_document());
        Ok(field(self.schema, keyword).map(members).transpose()?.map(fields).into_iter().flatten())
    }

    /// A schema that may also be given as true or false, or left out.
    fn additional(&mut self, keyword: &str) -> Result<Schema> {
        match field(self.schema, keyword).map(|operand| (operand, operand.as_bool())) {
            None | Some((_, Some(true))) => Ok(Schema::default()),
            Some((_, Some(false))) => Ok(Schema::never()),
            Some((schema, None)) => parse(self.parser, keyword, schema),
        }
    }
}
