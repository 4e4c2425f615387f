//! Retries a failed decode for the types that serde buffers.
//!
//! `#[serde(flatten)]` and tagged or untagged enums copy their input through `deserialize_any`, and
//! deserialize the copy with serde's own deserializer, which is always human-readable. The target
//! type of a buffered value is therefore unknown when the value is read: a BSON date may be needed
//! as a `bson::DateTime`, as text or as a tuple.
//!
//! To find the target type, the retry replaces the values at one path with [`PROBE`], decodes, and
//! records what the resulting type mismatch expected. Only values whose target type requires it are
//! converted, so a `Bson` or `Document` next to them is unchanged. No result that contains a probe
//! is returned, and a document that decodes at the first attempt never reaches this module.
//!
//! A `bson::DateTime` also hides its type, because it deserializes as a `Bson`. It is recognized
//! by the message and the path of its error, and then receives a text timestamp as a BSON date.

use serde::de::DeserializeOwned;

use super::alternate_form::{convert_value, is_convertible};
use super::error::{DecodeError, DecodeResult, EXPECTED_BSON_DATE};
use super::probe::{EXPECTED_TYPES, PROBE};
use super::source::ValueDeserializer;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;

/// The limit on probe decodes per attempt, which keeps a failed decode linear in its size.
const MAX_PROBE_COUNT: usize = 256;

/// Decodes `document` with converted values, or returns `error` if no conversion applies.
#[cold]
pub(super) fn retry_decode<T: DeserializeOwned>(
    document: DocRef<'_>,
    error: DecodeError,
) -> DecodeResult<T> {
    let decode = |document: DocRef<'_>| T::deserialize(ValueDeserializer::new(document.into()));
    let mut result = Err(error);
    for arrays in [ArrayTyping::Uniform, ArrayTyping::PerElement] {
        let source = Source { document, arrays };
        match convert_document(source, &|document| decode(document).err()) {
            Some(converted) => result = decode(DocRef::stored(&converted)),
            None => continue,
        }
        if result.is_ok() {
            break;
        }
    }
    result
}

/// What is assumed about the target types of an array's elements.
#[derive(Clone, Copy, PartialEq)]
enum ArrayTyping {
    /// They are equal, as in a `Vec`, so one probe covers an array of any length.
    Uniform,
    /// They may differ, as in a tuple.
    PerElement,
}

#[derive(Clone, Copy)]
struct Source<'a> {
    document: DocRef<'a>,
    arrays: ArrayTyping,
}

/// Field names from the root. The elements of a uniform array all have the name `None`.
type FieldNames<'a> = Vec<Option<&'a [u8]>>;

/// A path that holds convertible values.
struct ConversionCandidate<'a> {
    path: FieldNames<'a>,
    first_value: ValueRef<'a>,
    /// The description of the target type, once it is known to need a conversion.
    expected_type: Option<String>,
}

fn convert_document(
    source: Source<'_>,
    decode: &dyn Fn(DocRef<'_>) -> Option<DecodeError>,
) -> Option<Vec<u8>> {
    source.document.check_nesting().ok()?;
    let mut candidates: Vec<ConversionCandidate<'_>> = Vec::new();
    rewrite_document(source, &mut |path, first_value| {
        if candidates.len() < MAX_PROBE_COUNT && candidates.iter().all(|other| other.path != *path)
        {
            candidates.push(ConversionCandidate {
                path: path.clone(),
                first_value,
                expected_type: None,
            });
        }
        None
    });
    // A probe is reached only if the values that are deserialized before it are converted. That
    // order can differ from the stored order, so the candidates are visited cyclically.
    let mut visits_since_progress = 0;
    for index in (0..candidates.len()).cycle().take(MAX_PROBE_COUNT) {
        if visits_since_progress == candidates.len() {
            break;
        }
        visits_since_progress += 1;
        if candidates[index].expected_type.is_some() {
            continue;
        }
        let error = decode(DocRef::stored(&apply_conversions(source, &candidates, Some(index))));
        let candidate = &mut candidates[index];
        let date_path = error.as_ref().and_then(DecodeError::get_rejected_date_path);
        let is_date = date_path.is_some_and(|path| is_same_path(&candidate.path, path));
        candidate.expected_type = EXPECTED_TYPES
            .take()
            .into_iter()
            .chain(is_date.then(|| EXPECTED_BSON_DATE.to_owned()))
            .find(|expected| convert_value(candidate.first_value, expected).is_some());
        if candidate.expected_type.is_some() {
            visits_since_progress = 0;
        }
    }
    let has_conversion = candidates.iter().any(|candidate| candidate.expected_type.is_some());
    has_conversion.then(|| apply_conversions(source, &candidates, None))
}

fn is_same_path(path: &FieldNames<'_>, dotted_path: &str) -> bool {
    let names = dotted_path.split('.');
    names.clone().count() == path.len()
        && names.zip(path).all(|(name, part)| part.is_none_or(|part| part == name.as_bytes()))
}

/// Copies the document with the known conversions, and with [`PROBE`] at the path of `probe_index`.
fn apply_conversions(
    source: Source<'_>,
    candidates: &[ConversionCandidate<'_>],
    probe_index: Option<usize>,
) -> Vec<u8> {
    rewrite_document(source, &mut |path, value| {
        let index = candidates.iter().position(|candidate| candidate.path == *path)?;
        if probe_index == Some(index) {
            return Some(PROBE.into());
        }
        Value::from_bson(&convert_value(value, candidates[index].expected_type.as_ref()?)?).ok()
    })
}

/// Returns the replacement for a convertible value, or `None` to keep it.
type Replacer<'r, 'a> = dyn FnMut(&FieldNames<'a>, ValueRef<'a>) -> Option<Value> + 'r;

fn rewrite_document<'a>(source: Source<'a>, replace: &mut Replacer<'_, 'a>) -> Vec<u8> {
    let mut builder = DocBuilder::new();
    rewrite_fields(source.document.into(), source.arrays, &mut Vec::new(), replace, &mut builder);
    builder.finish()
}

fn rewrite_fields<'a>(
    parent: ValueRef<'a>,
    arrays: ArrayTyping,
    path: &mut FieldNames<'a>,
    replace: &mut Replacer<'_, 'a>,
    builder: &mut DocBuilder,
) {
    for (name, value) in parent.nested().into_iter().flatten() {
        path.push((!parent.is_array() || arrays == ArrayTyping::PerElement).then_some(name));
        if is_convertible(value)
            && let Some(replacement) = replace(path, value)
        {
            builder.append(name, replacement.as_ref());
        } else if value.is_array() || value.as_document().is_some() {
            if value.is_array() {
                builder.begin_array(name)
            } else {
                builder.begin_document(name)
            }
            rewrite_fields(value, arrays, path, replace, builder);
            builder.end();
        } else {
            builder.append(name, value);
        }
        path.pop();
    }
}
