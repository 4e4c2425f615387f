//! The parsed form of a schema.

use std::ops::RangeInclusive;

use cladedb_index::offer::Comparison;
use cladedb_index::{Value, ValueRef, key};
use foldhash::{HashMap, HashSet};

use crate::query::regex::Regex;

/// Rules that a value must all satisfy.
#[derive(Clone, Debug, Default)]
pub(crate) struct JsonSchema {
    pub(super) rules: Vec<SchemaRule>,
    /// The compiled regexes in all subschemas. Only a root schema counts them.
    pub regex_count: usize,
}

#[derive(Clone, Debug)]
pub(super) struct SchemaRule {
    /// The keyword and, if it is short, its operand.
    pub description: String,
    pub test: SchemaTest,
}

#[derive(Clone, Debug)]
pub(super) enum SchemaTest {
    /// The BSON type tags that pass.
    Type(Vec<u8>),
    /// The [canonical keys](make_canonical_key) of the values that pass.
    Enum(HashSet<Vec<u8>>),
    AllOf(Vec<JsonSchema>),
    AnyOf(Vec<JsonSchema>),
    OneOf(Vec<JsonSchema>),
    Not(JsonSchema),
    Bound(Comparison, Value),
    MultipleOf(Value),
    /// In code points.
    Length(RangeInclusive<u64>),
    Pattern(Box<Regex>),
    Required(Vec<String>),
    PropertyCount(RangeInclusive<u64>),
    /// `properties`, `patternProperties` and `additionalProperties`, which depend on each other.
    Properties {
        named: HashMap<Box<[u8]>, JsonSchema>,
        patterns: Vec<(Regex, JsonSchema)>,
        additional: JsonSchema,
    },
    /// The schema of a document that has the named field.
    Dependency(String, JsonSchema),
    ItemCount(RangeInclusive<u64>),
    UniqueItems,
    /// `items` and `additionalItems`.
    Items {
        leading: Vec<JsonSchema>,
        remaining: JsonSchema,
    },
    /// `false`, in the position of a schema.
    Reject,
}

/// Returns bytes that are equal for equal values, whatever the order of their fields.
pub(super) fn make_canonical_key(value: ValueRef<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_canonical_key(value, &mut bytes);
    bytes
}

fn append_canonical_key(value: ValueRef<'_>, bytes: &mut Vec<u8>) {
    if let Some(document) = value.as_document() {
        let mut fields: Vec<_> = document.iter().collect();
        fields.sort_unstable_by_key(|(name, _)| *name);
        bytes.push(b'{');
        for (name, value) in fields {
            bytes.push(b':');
            bytes.extend_from_slice(name);
            bytes.push(0);
            append_canonical_key(value, bytes);
        }
        bytes.push(b'}');
    } else if let Some(elements) = value.as_array() {
        bytes.push(b'[');
        elements.for_each(|element| append_canonical_key(element, bytes));
        bytes.push(b']');
    } else {
        bytes.push(b'=');
        key::encode(value, bytes);
    }
}
