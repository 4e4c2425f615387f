//! Copies a document with one field replaced or removed.

use cladedb_index::{DocBuilder, DocRef, Path, Result, ValueRef};

/// Writes the fields of `document`, but lets `write` supply the one at the dotted `path`, or
/// leave it out. Anything but a document on the way there is replaced by one.
pub(crate) fn copy_with_field(
    document: DocRef<'_>,
    path: &[u8],
    out: &mut DocBuilder,
    write: &mut dyn FnMut(&[u8], &mut DocBuilder) -> Result<()>,
) -> Result<()> {
    let end = path.iter().position(|&byte| byte == b'.').unwrap_or(path.len());
    let (part, rest) = (&path[..end], path.get(end + 1..));
    let (mut fields, mut old) = (document.iter(), None);
    for (name, value) in fields.by_ref() {
        if name == part {
            old = value.as_document();
            break;
        }
        out.append(name, value);
    }
    match rest {
        None => write(part, out)?,
        Some(rest) => {
            out.begin_document(part);
            copy_with_field(old.unwrap_or(DocRef::EMPTY), rest, out, write)?;
            out.end();
        }
    }
    fields.for_each(|(name, value)| out.append(name, value));
    Ok(())
}

/// Writes the fields of `document`, with the one at `path` set to `value` or, given none, removed.
pub(crate) fn copy_with_value(
    document: DocRef<'_>,
    path: &Path,
    value: Option<ValueRef<'_>>,
    out: &mut DocBuilder,
) -> Result<()> {
    copy_with_field(document, path.as_bytes(), out, &mut |name, out| {
        value.into_iter().for_each(|value| out.append(name, value));
        Ok(())
    })
}
