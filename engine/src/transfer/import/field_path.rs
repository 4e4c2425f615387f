//! Reads and writes the fields that options name. A field with the exact name takes precedence
//! over the dotted path.

use cladedb_index::{DocBuilder, DocRef, ValueRef};

#[inline]
pub(super) fn get_field<'d>(document: DocRef<'d>, field: &str) -> Option<ValueRef<'d>> {
    document.get(field).or_else(|| {
        let (name, rest) = field.split_once('.')?;
        get_field(document.get(name)?.as_document()?, rest)
    })
}

/// Returns a copy of `document` in which `field` has `value`. Missing embedded documents are created.
pub(super) fn set_field(document: DocRef<'_>, field: &str, value: ValueRef<'_>) -> Vec<u8> {
    let embedded_bytes;
    let (name, value) = match field.split_once('.').filter(|_| document.get(field).is_none()) {
        None => (field, value),
        Some((name, rest)) => {
            let embedded = document.get(name).and_then(ValueRef::as_document);
            embedded_bytes = set_field(embedded.unwrap_or(DocRef::EMPTY), rest, value);
            (name, DocRef::stored(&embedded_bytes).into())
        }
    };
    let (mut builder, mut pending_value) = (DocBuilder::new(), Some(value));
    for (other_name, other_value) in document.iter() {
        let replacement = pending_value.take_if(|_| other_name == name.as_bytes());
        builder.append(other_name, replacement.unwrap_or(other_value));
    }
    if let Some(value) = pending_value {
        builder.append(name, value);
    }
    builder.finish()
}

/// The name under which a column is stored. Filters and indexes cannot address a name with a dot.
pub(super) fn make_stored_name(name: &str) -> String {
    name.replace('.', "_")
}

pub(super) fn format_rename_note(name: &str) -> String {
    format!("{name:?} is stored as {:?}, because a dot denotes a path", make_stored_name(name))
}

pub(super) fn list_field_names(document: DocRef<'_>) -> impl Iterator<Item = String> {
    document.iter().map(|(name, _)| String::from_utf8_lossy(name).into_owned())
}
