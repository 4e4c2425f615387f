//! The form in which a document is stored: valid, and with `_id` as its first field.

use bson::oid::ObjectId;
use bson::spec::ElementType;
use cladedb_index::{DocBuilder, DocRef, Error, MAX_DOCUMENT_BYTES, Result, Value, ValueRef};

const ID: &[u8] = b"_id";

/// Validates a new document, and gives it an ObjectId if it has no `_id`. It is copied into
/// `buffer` only if it must change.
#[inline]
pub(crate) fn normalize_document<'d>(
    bytes: &'d [u8],
    buffer: &'d mut Vec<u8>,
) -> Result<DocRef<'d>> {
    let document = DocRef::validate(bytes)?;
    if let Some((ID, id)) = document.iter().next() {
        return check_id(id).map(|()| document);
    }
    match document.id() {
        Some(id) => check_id(id).and_then(|()| with_id(id, document, buffer)),
        None => with_id(Value::from(ObjectId::new()).as_ref(), document, buffer),
    }
}

/// Validates a document that takes the place of `old`, and gives it the same `_id`.
#[inline]
pub(super) fn normalize_replacement<'d>(
    old: DocRef<'_>,
    bytes: &'d [u8],
    buffer: &'d mut Vec<u8>,
) -> Result<DocRef<'d>> {
    let (id, document) = (old.stored_id()?, DocRef::validate(bytes)?);
    match document.iter().next() {
        Some((ID, first)) if first.is_identical(id) => Ok(document),
        _ if document.id().is_some_and(|new| new != id) => {
            Err(Error::ImmutableId(id.to_bson()?.into()))
        }
        _ => with_id(id, document, buffer),
    }
}

/// Refuses the ids that a filter could not name by equality.
#[inline]
fn check_id(id: ValueRef<'_>) -> Result<()> {
    let fault = match id.element_type() {
        ElementType::Array => "an array",
        ElementType::RegularExpression => "a regular expression",
        ElementType::Undefined => "undefined",
        ElementType::EmbeddedDocument if has_operator_field(id) => {
            "a document with a field that begins with $"
        }
        _ => return Ok(()),
    };
    Err(Error::InvalidDocument(format!("_id cannot be {fault}")))
}

/// A DBRef's fields are data, not operators.
fn has_operator_field(id: ValueRef<'_>) -> bool {
    let mut names = id.as_document().into_iter().flatten().map(|(name, _)| name);
    names.any(|name| name.starts_with(b"$") && !matches!(name, b"$ref" | b"$id" | b"$db"))
}

fn with_id<'d>(
    id: ValueRef<'_>,
    fields: DocRef<'_>,
    buffer: &'d mut Vec<u8>,
) -> Result<DocRef<'d>> {
    buffer.clear();
    buffer.reserve(fields.as_bytes().len() + id.payload().len() + ID.len() + 2);
    let mut builder = DocBuilder::after(std::mem::take(buffer));
    builder.append(ID, id);
    for (name, value) in fields.iter().filter(|(name, _)| *name != ID) {
        builder.append(name, value);
    }
    *buffer = builder.finish();
    if buffer.len() > MAX_DOCUMENT_BYTES {
        return DocRef::validate(buffer);
    }
    Ok(DocRef::stored(buffer))
}
