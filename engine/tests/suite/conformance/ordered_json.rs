//! A JSON value that keeps the order of object fields, which `serde_json::Value` does not.

use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Json {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(String),
    Array(Vec<Json>),
    #[serde(serialize_with = "serialize_fields", deserialize_with = "deserialize_fields")]
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn get_field(&self, name: &str) -> Option<&Json> {
        self.get_fields().iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    /// Returns no fields unless this is an object.
    pub fn get_fields(&self) -> &[(String, Json)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Json]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).unwrap())
    }
}

fn serialize_fields<S: Serializer>(
    fields: &[(String, Json)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
}

fn deserialize_fields<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<(String, Json)>, D::Error> {
    deserializer.deserialize_map(FieldsVisitor)
}

/// Rejects duplicate field names.
struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Vec<(String, Json)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields: Self::Value = Vec::new();
        while let Some((name, value)) = map.next_entry::<String, Json>()? {
            if fields.iter().any(|field| field.0 == name) {
                return Err(A::Error::custom(format!("duplicate field name {name:?}")));
            }
            fields.push((name, value));
        }
        Ok(fields)
    }
}
