//! `$jsonSchema`: MongoDB's dialect of JSON Schema draft 4.
//!
//! A keyword for one type of value accepts values of every other type. An unknown keyword is an
//! error. Validation visits each pair of a subschema and a value at most once.

mod ast;
mod parse;
mod validate;

pub(crate) use self::ast::JsonSchema;
