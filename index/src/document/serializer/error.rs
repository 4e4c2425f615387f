//! Serialization errors, which collect the field path as they propagate.
//!
//! `doc!` returns a `Document`, so it cannot return an error. It stores the message in a field
//! name that starts with a zero byte. BSON forbids such a name, so every encoder rejects it.

use std::fmt;
use std::fmt::Display;

use bson::spec::ElementType;
use bson::{Bson, Document};

use crate::error::Error;

/// The start of a field name that holds a deferred error message.
const DEFERRED_ERROR_PREFIX: &str = "\0doc! failed: ";

/// Boxed, so that the serializer's results fit in registers.
#[derive(Debug)]
pub(super) struct SerializeError(Box<ErrorKind>);

#[derive(Debug)]
enum ErrorKind {
    TooDeep,
    Invalid { path: Option<String>, message: String },
}

impl SerializeError {
    #[cold]
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(ErrorKind::Invalid { path: None, message: message.to_string() }))
    }

    #[cold]
    pub fn too_deep() -> Self {
        Self(Box::new(ErrorKind::TooDeep))
    }

    /// The error for a field `name` that contains a zero byte.
    #[cold]
    pub fn from_field_name(name: &[u8]) -> Self {
        let name = String::from_utf8_lossy(name);
        match name.strip_prefix(DEFERRED_ERROR_PREFIX) {
            Some(message) => Self::new(message),
            None => Self::new(format_args!("field name {name:?} has a zero byte")),
        }
    }

    /// Prepends the field `name` to the path.
    #[cold]
    pub fn within(mut self, name: &[u8]) -> Self {
        if let ErrorKind::Invalid { path, .. } = &mut *self.0 {
            let name = String::from_utf8_lossy(name);
            *path = Some(path.take().map_or_else(|| name.to_string(), |it| format!("{name}.{it}")));
        }
        self
    }
}

impl Display for SerializeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            ErrorKind::TooDeep => crate::document::validate::too_deep().fmt(formatter),
            ErrorKind::Invalid { path: None, message } => formatter.write_str(message),
            ErrorKind::Invalid { path: Some(path), message } => {
                write!(formatter, "field {path:?}: {message}")
            }
        }
    }
}

impl std::error::Error for SerializeError {}

impl serde::ser::Error for SerializeError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl From<SerializeError> for Error {
    #[cold]
    fn from(error: SerializeError) -> Self {
        match *error.0 {
            ErrorKind::TooDeep => crate::document::validate::too_deep(),
            ErrorKind::Invalid { .. } => {
                <bson::error::Error as serde::ser::Error>::custom(error).into()
            }
        }
    }
}

/// Returns a value that fails with `error` when it is encoded.
#[cold]
pub(super) fn defer_error(error: &SerializeError) -> Bson {
    Document::from_iter([(format!("{DEFERRED_ERROR_PREFIX}{error}"), Bson::Null)]).into()
}

/// The error for a field `name` of a `Document` that contains a zero byte.
#[cold]
pub(in crate::document) fn reject_field_name(name: &[u8]) -> Error {
    let error = SerializeError::from_field_name(name);
    if name.starts_with(DEFERRED_ERROR_PREFIX.as_bytes()) {
        return error.into();
    }
    Error::InvalidDocument(error.to_string())
}

pub(super) type Result<T = ElementType> = std::result::Result<T, SerializeError>;
