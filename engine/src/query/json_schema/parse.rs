//! Turns a schema document into rules.

use bson::spec::ElementType;
use cladedb_index::offer::Comparison;
use cladedb_index::{DocRef, Error, Result, Value, ValueRef};

use super::ast::{JsonSchema, SchemaRule, SchemaTest, make_canonical_key};
use crate::query::operand::{
    TYPE_NAMES, array_operand, count_operand, document_operand, increment_depth,
    make_invalid_argument, make_operand_error, name_text, one_or_many, string_operand,
};
use crate::query::regex::Regex;

/// Each compiled regex can take megabytes.
const MAX_PATTERNS: usize = 128;

impl JsonSchema {
    /// `regex_count` is the number of compiled regexes in the enclosing filter, and is increased.
    pub(crate) fn parse(operand: ValueRef<'_>, regex_count: &mut usize) -> Result<Self> {
        let mut parser = SchemaParser { pattern_count: *regex_count };
        let mut schema = parser.parse_schema("$jsonSchema", operand, 0)?;
        schema.regex_count = parser.pattern_count - *regex_count;
        *regex_count = parser.pattern_count;
        Ok(schema)
    }

    fn from_test(description: String, test: SchemaTest) -> Self {
        Self { rules: vec![SchemaRule { description, test }], regex_count: 0 }
    }
}

struct SchemaParser {
    pattern_count: usize,
}

impl SchemaParser {
    /// Parses `operand`, which is a value of the keyword `parent`.
    fn parse_schema(
        &mut self,
        parent: &str,
        operand: ValueRef<'_>,
        depth: usize,
    ) -> Result<JsonSchema> {
        let (schema, depth) = (document_operand(parent, operand)?, increment_depth(depth)?);
        let mut rules = Vec::new();
        for (keyword, operand) in schema {
            let keyword = name_text(keyword)?;
            if let Some(test) = self.parse_keyword(keyword, operand, schema, depth)? {
                rules.push(SchemaRule { description: describe_rule(keyword, operand), test });
            }
        }
        let tests = [self.parse_properties(schema, depth)?, self.parse_items(schema, depth)?];
        let tests = tests.into_iter().flatten();
        rules.extend(tests.map(|test| SchemaRule { description: String::new(), test }));
        Ok(JsonSchema { rules, regex_count: 0 })
    }

    /// Returns `None` for a keyword that adds no test of its own.
    fn parse_keyword(
        &mut self,
        keyword: &str,
        operand: ValueRef<'_>,
        schema: DocRef<'_>,
        depth: usize,
    ) -> Result<Option<SchemaTest>> {
        let parse_minimum = || count_operand(keyword, operand).map(|count| count..=u64::MAX);
        let parse_maximum = || count_operand(keyword, operand).map(|count| 0..=count);
        let parse_bound = |flag, inclusive, exclusive| -> Result<SchemaTest> {
            let is_exclusive = schema.get(flag).and_then(ValueRef::as_bool) == Some(true);
            let comparison = if is_exclusive { exclusive } else { inclusive };
            Ok(SchemaTest::Bound(comparison, parse_number(keyword, operand)?))
        };
        Ok(Some(match keyword {
            "type" if schema.get("bsonType").is_some() => {
                return Err(make_invalid_argument("a schema cannot have both type and bsonType"));
            }
            "type" | "bsonType" => SchemaTest::Type(parse_types(keyword, operand)?),
            "enum" => {
                SchemaTest::Enum(parse_list(keyword, operand)?.map(make_canonical_key).collect())
            }
            "allOf" => SchemaTest::AllOf(self.parse_schema_list(keyword, operand, depth)?),
            "anyOf" => SchemaTest::AnyOf(self.parse_schema_list(keyword, operand, depth)?),
            "oneOf" => SchemaTest::OneOf(self.parse_schema_list(keyword, operand, depth)?),
            "not" => SchemaTest::Not(self.parse_schema(keyword, operand, depth)?),
            "minimum" => parse_bound("exclusiveMinimum", Comparison::AtLeast, Comparison::Greater)?,
            "maximum" => parse_bound("exclusiveMaximum", Comparison::AtMost, Comparison::Less)?,
            "exclusiveMinimum" | "exclusiveMaximum" => {
                parse_boolean(keyword, operand)?;
                let bound = if keyword == "exclusiveMinimum" { "minimum" } else { "maximum" };
                return match schema.get(bound) {
                    Some(_) => Ok(None),
                    None => {
                        Err(make_invalid_argument(format!("{keyword} needs {bound} beside it")))
                    }
                };
            }
            "multipleOf" => match parse_number(keyword, operand)? {
                divisor if divisor > Value::from(0) => SchemaTest::MultipleOf(divisor),
                _ => return Err(make_operand_error(keyword, "a positive number", operand)),
            },
            "minLength" => SchemaTest::Length(parse_minimum()?),
            "maxLength" => SchemaTest::Length(parse_maximum()?),
            "minItems" => SchemaTest::ItemCount(parse_minimum()?),
            "maxItems" => SchemaTest::ItemCount(parse_maximum()?),
            "minProperties" => SchemaTest::PropertyCount(parse_minimum()?),
            "maxProperties" => SchemaTest::PropertyCount(parse_maximum()?),
            "pattern" => SchemaTest::Pattern(Box::new(
                self.parse_pattern(string_operand(keyword, operand)?)?,
            )),
            "required" => parse_required(keyword, operand)?,
            "dependencies" => self.parse_dependencies(operand, depth)?,
            "uniqueItems" => {
                return Ok(parse_boolean(keyword, operand)?.then_some(SchemaTest::UniqueItems));
            }
            "title" | "description" => return string_operand(keyword, operand).map(|_| None),
            "properties" | "patternProperties" | "additionalProperties" => return Ok(None),
            "items" | "additionalItems" => return Ok(None),
            _ => {
                return Err(make_invalid_argument(format!(
                    "unknown $jsonSchema keyword {keyword:?}"
                )));
            }
        }))
    }

    fn parse_schema_list(
        &mut self,
        keyword: &str,
        operand: ValueRef<'_>,
        depth: usize,
    ) -> Result<Vec<JsonSchema>> {
        parse_list(keyword, operand)?.map(|it| self.parse_schema(keyword, it, depth)).collect()
    }

    /// Parses the value of `keyword` in `schema`, which is a schema or a boolean.
    fn parse_additional(
        &mut self,
        keyword: &str,
        schema: DocRef<'_>,
        depth: usize,
    ) -> Result<JsonSchema> {
        let operand = schema.get(keyword).unwrap_or(true.into());
        match operand.as_bool() {
            Some(true) => Ok(JsonSchema::default()),
            Some(false) => {
                Ok(JsonSchema::from_test(describe_rule(keyword, operand), SchemaTest::Reject))
            }
            None => self.parse_schema(keyword, operand, depth),
        }
    }

    fn parse_properties(&mut self, schema: DocRef<'_>, depth: usize) -> Result<Option<SchemaTest>> {
        let get_entries = |keyword| {
            schema.get(keyword).map_or(Ok(DocRef::EMPTY), |it| document_operand(keyword, it))
        };
        let (mut named, mut patterns) = (foldhash::HashMap::default(), Vec::new());
        for (name, operand) in get_entries("properties")? {
            named.insert(name.into(), self.parse_schema("properties", operand, depth)?);
        }
        for (pattern, operand) in get_entries("patternProperties")? {
            let pattern = self.parse_pattern(name_text(pattern)?)?;
            patterns.push((pattern, self.parse_schema("patternProperties", operand, depth)?));
        }
        let additional = self.parse_additional("additionalProperties", schema, depth)?;
        let is_empty = named.is_empty() && patterns.is_empty() && additional.rules.is_empty();
        Ok((!is_empty).then_some(SchemaTest::Properties { named, patterns, additional }))
    }

    fn parse_items(&mut self, schema: DocRef<'_>, depth: usize) -> Result<Option<SchemaTest>> {
        let additional = self.parse_additional("additionalItems", schema, depth)?;
        let Some(items) = schema.get("items") else { return Ok(None) };
        let (leading, remaining) = match items.as_array() {
            Some(schemas) => {
                let leading = schemas.map(|it| self.parse_schema("items", it, depth));
                (leading.collect::<Result<_>>()?, additional)
            }
            None => (Vec::new(), self.parse_schema("items", items, depth)?),
        };
        Ok(Some(SchemaTest::Items { leading, remaining }))
    }

    fn parse_dependencies(&mut self, operand: ValueRef<'_>, depth: usize) -> Result<SchemaTest> {
        const KEYWORD: &str = "dependencies";
        let mut schemas = Vec::new();
        for (name, dependency) in document_operand(KEYWORD, operand)? {
            let name = name_text(name)?;
            let schema = if dependency.is_array() {
                let description = describe_rule(&format!("{KEYWORD}.{name}"), dependency);
                JsonSchema::from_test(description, parse_required(KEYWORD, dependency)?)
            } else {
                self.parse_schema(KEYWORD, dependency, depth)?
            };
            let test = SchemaTest::Dependency(name.to_owned(), schema);
            schemas.push(JsonSchema::from_test(String::new(), test));
        }
        Ok(SchemaTest::AllOf(schemas))
    }

    fn parse_pattern(&mut self, pattern: &str) -> Result<Regex> {
        let regex = Regex::new(pattern, "")?;
        self.pattern_count += usize::from(regex.is_compiled());
        if self.pattern_count > MAX_PATTERNS {
            return Err(Error::LimitExceeded(format!(
                "a schema can have at most {MAX_PATTERNS} patterns that are not plain text"
            )));
        }
        Ok(regex)
    }
}

fn describe_rule(keyword: &str, operand: ValueRef<'_>) -> String {
    const MAX_OPERAND_BYTES: usize = 200;
    if operand.payload().len() > MAX_OPERAND_BYTES {
        return keyword.to_owned();
    }
    format!("{keyword}: {operand}")
}

fn parse_list<'a>(
    keyword: &str,
    operand: ValueRef<'a>,
) -> Result<impl Iterator<Item = ValueRef<'a>> + use<'a>> {
    let elements = array_operand(keyword, operand)?;
    match elements.clone().next() {
        Some(_) => Ok(elements),
        None => Err(make_operand_error(keyword, "at least one element", operand)),
    }
}

fn parse_required(keyword: &str, operand: ValueRef<'_>) -> Result<SchemaTest> {
    let names = parse_list(keyword, operand)?.map(|it| string_operand(keyword, it).map(Into::into));
    names.collect::<Result<_>>().map(SchemaTest::Required)
}

fn parse_boolean(keyword: &str, operand: ValueRef<'_>) -> Result<bool> {
    operand.as_bool().ok_or_else(|| make_operand_error(keyword, "true or false", operand))
}

fn parse_number(keyword: &str, operand: ValueRef<'_>) -> Result<Value> {
    if operand.is_number() && !operand.is_nan() {
        return Ok(operand.into());
    }
    Err(make_operand_error(keyword, "a number", operand))
}

fn parse_types(keyword: &str, operand: ValueRef<'_>) -> Result<Vec<u8>> {
    use ElementType::{Decimal128, Double, Int32, Int64};
    let mut tags = Vec::new();
    for name in one_or_many(operand) {
        let bson_name = match (keyword, string_operand(keyword, name)?) {
            (_, "number") => {
                tags.extend([Int32, Int64, Double, Decimal128].map(|number| number as u8));
                continue;
            }
            ("type", "boolean") => "bool",
            ("type", name @ ("object" | "array" | "string" | "null")) | ("bsonType", name) => name,
            _ => "",
        };
        let known = TYPE_NAMES.iter().find(|(known, _)| *known == bson_name);
        tags.push(known.ok_or_else(|| make_operand_error(keyword, "the name of a type", name))?.1);
    }
    if tags.is_empty() {
        return Err(make_operand_error(keyword, "at least one type", operand));
    }
    Ok(tags)
}
