//! The deserializer's error, which collects the field path as it propagates.

use std::fmt;
use std::fmt::Write;

use bson::spec::ElementType;
use serde::de;
use serde::de::{Error as _, Expected, Unexpected};

use super::probe::record_type_mismatch;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::limits::MAX_WRAPPED_NESTING;
use crate::error::Error;

pub(super) type DecodeResult<T> = Result<T, DecodeError>;

/// Boxed, so that a `DecodeResult` of a scalar fits in registers.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub(super) struct DecodeError(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    /// The dotted path of the value, or `None` for the top-level value.
    path: Option<String>,
    /// The rejected value as serde describes it, if the error reports one.
    rejected_value: Option<String>,
}

impl DecodeError {
    #[cold]
    pub(super) fn from_malformed(element_type: ElementType) -> Self {
        Self::custom(format_args!("the {element_type:?} value is malformed"))
    }

    #[cold]
    pub(super) fn from_depth_limit() -> Self {
        Self::custom(format_args!("nesting exceeds {MAX_WRAPPED_NESTING} levels"))
    }

    #[cold]
    pub(super) fn from_type_mismatch(found: ElementType, expected: &dyn Expected) -> Self {
        Self::invalid_type(Unexpected::Other(&format!("{found:?}")), expected)
    }

    fn from_rejected_value(aspect: &str, found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let mut error =
            Self::custom(format_args!("invalid {aspect}: {found}, expected {expected}"));
        error.0.rejected_value = Some(found.to_string());
        error
    }

    /// An error in a value that serde buffered has no path inside `container`. This supplies the
    /// path if exactly one field there holds the rejected value.
    #[cold]
    pub(super) fn locate_in(mut self, container: ValueRef<'_>) -> Self {
        if self.0.path.is_none()
            && let Some(rejected_value) = self.0.rejected_value.take()
            && let Some(fields) = container.nested()
            && fields.check_nesting().is_ok()
            && let [path] = &find_paths(fields, &rejected_value)[..]
        {
            self.0.path = Some(path.clone());
        }
        self
    }

    #[cold]
    pub(super) fn prepend_field(mut self, name: &[u8]) -> Self {
        let name = String::from_utf8_lossy(name);
        self.0.path = Some(match self.0.path.take() {
            Some(path) => format!("{name}.{path}"),
            None => name.into_owned(),
        });
        self
    }

    /// The path of the value, if a `bson::DateTime` rejected it.
    pub(super) fn get_rejected_date_path(&self) -> Option<&str> {
        self.0.path.as_deref().filter(|_| self.0.message == EXPECTED_BSON_DATE)
    }

    /// Converts to the public error. `root` is the top-level value, whose `_id` is reported.
    #[cold]
    pub(super) fn into_error(self, collection: Option<&[u8]>, root: ValueRef<'_>) -> Error {
        let Details { message, path, .. } = *self.locate_in(root).0;
        let mut location = String::new();
        // Writing to a `String` cannot fail.
        if let Some(collection) = collection {
            let _ = write!(location, "collection {:?}: ", String::from_utf8_lossy(collection));
        }
        if let Some(id) = root.as_document().and_then(DocRef::id) {
            let _ = write!(location, "_id {id}: ");
        }
        if let Some(path) = &path {
            let _ = write!(location, "field {path:?}: ");
        }
        let mut error = bson::error::Error::custom(location + &message);
        error.key = path;
        Error::Conversion(error)
    }
}

/// The dotted paths of the first two scalars that serde describes as `description`.
fn find_paths(document: DocRef<'_>, description: &str) -> Vec<String> {
    let find_in_field = |(name, value): (&[u8], ValueRef<'_>)| {
        let name = String::from_utf8_lossy(name);
        if let Some(nested) = value.nested() {
            let paths = find_paths(nested, description);
            return paths.iter().map(|path| format!("{name}.{path}")).collect();
        }
        let scalar = (value.as_i64().map(Unexpected::Signed))
            .or(value.as_f64().map(Unexpected::Float))
            .or(value.as_str().map(Unexpected::Str))
            .or(value.as_bool().map(Unexpected::Bool))
            .or(value.is_null().then_some(Unexpected::Unit));
        let is_match = scalar.is_some_and(|scalar| scalar.to_string() == description);
        Vec::from_iter(is_match.then(|| name.into_owned()))
    };
    document.iter().flat_map(find_in_field).take(2).collect()
}

impl de::Error for DecodeError {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(Details { message: message.to_string(), path: None, rejected_value: None }))
    }

    #[cold]
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        record_type_mismatch(found, expected);
        Self::from_rejected_value("type", found, expected)
    }

    #[cold]
    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::from_rejected_value("value", found, expected)
    }

    #[cold]
    fn missing_field(name: &'static str) -> Self {
        Self::custom("the field is missing").prepend_field(name.as_bytes())
    }
}

/// The error message of a `bson::DateTime` that is given any other type.
pub(super) const EXPECTED_BSON_DATE: &str = "expecting DateTime";
