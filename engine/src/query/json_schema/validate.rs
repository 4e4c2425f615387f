//! Tests a value against a schema, and reports the first rule that it violates.

use std::fmt;

use bigdecimal::{BigDecimal, Zero};
use cladedb_index::decimal::to_big_decimal;
use cladedb_index::{DocRef, Value, ValueRef};
use foldhash::HashSet;
use smallvec::SmallVec;

use super::ast::{JsonSchema, SchemaRule, SchemaTest, make_canonical_key};

pub(crate) struct SchemaViolation<'a> {
    /// The path of the offending value, from its last part to its first.
    reversed_path: SmallVec<[&'a [u8]; 2]>,
    rule_description: &'a str,
}

impl<'a> SchemaViolation<'a> {
    fn prepend_name(mut self, name: &'a [u8]) -> Self {
        self.reversed_path.push(name);
        self
    }
}

impl fmt::Display for SchemaViolation<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.reversed_path.iter().rev().map(|part| String::from_utf8_lossy(part));
        match &parts.collect::<Vec<_>>()[..] {
            [] => write!(formatter, "the document violates {}", self.rule_description),
            parts => {
                write!(formatter, "field {:?} violates {}", parts.join("."), self.rule_description)
            }
        }
    }
}

type ValidationResult<'a> = Result<(), SchemaViolation<'a>>;

impl JsonSchema {
    pub(crate) fn validate<'a>(&'a self, value: ValueRef<'a>) -> ValidationResult<'a> {
        self.rules.iter().try_for_each(|rule| rule.validate(value))
    }

    fn validate_field<'a>(&'a self, name: &'a [u8], value: ValueRef<'a>) -> ValidationResult<'a> {
        self.validate(value).map_err(|violation| violation.prepend_name(name))
    }
}

impl SchemaRule {
    fn validate<'a>(&'a self, value: ValueRef<'a>) -> ValidationResult<'a> {
        let make_violation = || SchemaViolation {
            reversed_path: SmallVec::new(),
            rule_description: &self.description,
        };
        let accepts = |schema: &JsonSchema| schema.validate(value).is_ok();
        let (document, elements) = (value.as_document(), value.as_array());
        let is_valid = match &self.test {
            SchemaTest::Type(tags) => tags.contains(&(value.element_type() as u8)),
            SchemaTest::Enum(keys) => keys.contains(&make_canonical_key(value)),
            SchemaTest::AllOf(schemas) => {
                return schemas.iter().try_for_each(|schema| schema.validate(value));
            }
            SchemaTest::AnyOf(schemas) => schemas.iter().any(accepts),
            SchemaTest::OneOf(schemas) => schemas.iter().filter(|it| accepts(it)).count() == 1,
            SchemaTest::Not(schema) => !accepts(schema),
            SchemaTest::Bound(..) | SchemaTest::MultipleOf(_) if !value.is_number() => true,
            SchemaTest::Bound(comparison, bound) => match value.compare(bound.as_ref()) {
                _ if value.is_nan() => false,
                order if order.is_eq() => comparison.is_inclusive(),
                order => order.is_gt() == comparison.is_lower_bound(),
            },
            SchemaTest::MultipleOf(divisor) => is_multiple(value, divisor.as_ref()),
            SchemaTest::Length(range) => {
                value.as_str().is_none_or(|text| range.contains(&(text.chars().count() as u64)))
            }
            SchemaTest::Pattern(regex) => value.as_str_bytes().is_none() || regex.matches(value),
            SchemaTest::Required(names) => {
                let missing =
                    document.and_then(|it| names.iter().find(|name| it.get(name).is_none()));
                return missing
                    .map_or(Ok(()), |it| Err(make_violation().prepend_name(it.as_bytes())));
            }
            SchemaTest::PropertyCount(range) => {
                document.is_none_or(|it| range.contains(&(it.iter().count() as u64)))
            }
            SchemaTest::Properties { named, patterns, additional } => {
                for (name, field) in document.unwrap_or(DocRef::EMPTY) {
                    let matching = patterns.iter().filter(|(regex, _)| {
                        regex.matches(Value::from(&*String::from_utf8_lossy(name)).as_ref())
                    });
                    let mut schemas =
                        named.get(name).into_iter().chain(matching.map(|(_, schema)| schema));
                    schemas.next().unwrap_or(additional).validate_field(name, field)?;
                    schemas.try_for_each(|schema| schema.validate_field(name, field))?;
                }
                true
            }
            SchemaTest::Dependency(name, schema) => {
                return document
                    .and_then(|it| it.get(name))
                    .map_or(Ok(()), |_| schema.validate(value));
            }
            SchemaTest::ItemCount(range) => {
                elements.is_none_or(|it| range.contains(&(it.count() as u64)))
            }
            SchemaTest::UniqueItems => {
                let mut keys = HashSet::default();
                elements.into_iter().flatten().all(|it| keys.insert(make_canonical_key(it)))
            }
            SchemaTest::Items { leading, remaining } if value.is_array() => {
                let schemas = leading.iter().chain(std::iter::repeat(remaining));
                let mut items = DocRef::stored(value.payload()).iter().zip(schemas);
                return items
                    .try_for_each(|((name, item), schema)| schema.validate_field(name, item));
            }
            SchemaTest::Items { .. } => true,
            SchemaTest::Reject => false,
        };
        if is_valid { Ok(()) } else { Err(make_violation()) }
    }
}

/// A double counts as its shortest decimal form, so 0.3 is a multiple of 0.1.
fn is_multiple(value: ValueRef<'_>, divisor: ValueRef<'_>) -> bool {
    let convert = |number: ValueRef<'_>| match number.element_type() {
        bson::spec::ElementType::Double => number.as_f64()?.to_string().parse::<BigDecimal>().ok(),
        _ => to_big_decimal(number),
    };
    convert(value).zip(convert(divisor)).is_some_and(|(value, divisor)| (value % divisor).is_zero())
}
