//! Converts documents between BSON and the shaped form.
//!
//! A shaped document is its fixed-width payloads, then its variable-width payloads, then the number
//! of its shape. That number is never zero, and the last byte of BSON always is.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::borrowed::DocRef;
use super::builder::DocBuilder;
use super::encoding::{IRREGULAR, PREFIXED, get_width};
use super::shape::{MAX_FIELDS, MAX_NAME_BYTES};

/// A larger document stays BSON: its names are a negligible part, and it is then stored uncopied.
const MAX_SHAPED_BYTES: usize = 64 << 10;

/// Replaces the terminator of BSON that was rebuilt from damaged bytes, so that it is invalid too.
const DAMAGE_MARKER: u8 = 0xFF;

/// Identifies a shape: for each field the type tag, the name and a zero byte.
pub(crate) type ShapeSignature = SmallVec<[u8; 192]>;

/// Appends the values of `document` to `output` in the shaped order, and its fields to `signature`.
/// Returns `false`, with both partly written, if no shape can describe the document.
#[inline]
pub(crate) fn split_document(
    document: DocRef<'_>,
    signature: &mut ShapeSignature,
    output: &mut Vec<u8>,
) -> bool {
    if document.get_bson_len() > MAX_SHAPED_BYTES {
        return false;
    }
    output.reserve(document.get_bson_len());
    let mut variable_payloads = SmallVec::<[&[u8]; 16]>::new();
    let (mut fields, mut field_count, mut name_bytes) = (document.iter(), 0, 0);
    for (name, value) in fields.by_ref() {
        let tag = value.element_type() as u8;
        (field_count, name_bytes) = (field_count + 1, name_bytes + name.len());
        match get_width(tag) {
            _ if field_count > MAX_FIELDS || name_bytes > MAX_NAME_BYTES => return false,
            ..PREFIXED => output.extend_from_slice(value.payload()),
            PREFIXED..IRREGULAR => variable_payloads.push(value.payload()),
            _ => return false,
        }
        signature.push(tag);
        signature.extend_from_slice(name);
        signature.push(0);
    }
    variable_payloads.iter().for_each(|payload| output.extend_from_slice(payload));
    field_count > 0 && fields.is_at_end()
}

impl<'a> DocRef<'a> {
    /// The document as BSON. Unlike [`as_bytes`](Self::as_bytes), it leaves no copy in the snapshot.
    pub fn to_bson_bytes(self) -> Cow<'a, [u8]> {
        self.get_plain_bytes().map_or_else(|| Cow::Owned(self.rebuild_bson()), Cow::Borrowed)
    }

    /// Appends the document to `output` as BSON.
    #[inline]
    pub fn append_bson_to(self, output: &mut Vec<u8>) {
        match self.get_plain_bytes() {
            Some(bytes) => output.extend_from_slice(bytes),
            None => self.append_rebuilt_bson(output),
        }
    }

    /// The same document, backed by BSON: a shaped one is rebuilt in `buffer`. On the result,
    /// [`as_bytes`](Self::as_bytes) and the conversion to a `ValueRef` cost nothing.
    #[inline]
    pub fn expand_into<'b>(self, buffer: &'b mut Vec<u8>) -> DocRef<'b>
    where
        'a: 'b,
    {
        if self.get_plain_bytes().is_some() {
            return self;
        }
        buffer.clear();
        self.append_rebuilt_bson(buffer);
        DocRef::stored(buffer)
    }

    #[inline(never)]
    pub(super) fn rebuild_bson(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_rebuilt_bson(&mut bytes);
        bytes
    }

    fn append_rebuilt_bson(self, output: &mut Vec<u8>) {
        output.reserve(self.get_bson_len());
        let (mut builder, mut fields) = (DocBuilder::after(std::mem::take(output)), self.iter());
        fields.by_ref().for_each(|(name, value)| builder.append(name, value));
        *output = builder.finish();
        if !fields.is_at_end()
            && let Some(terminator) = output.last_mut()
        {
            *terminator = DAMAGE_MARKER;
        }
    }
}

impl DocBuilder {
    /// Appends `document` as an embedded document, with no intermediate copy if it is shaped.
    #[inline]
    pub fn append_document(&mut self, name: impl AsRef<[u8]>, document: DocRef<'_>) {
        if document.get_plain_bytes().is_some() {
            return self.append(name, document.into());
        }
        self.begin_document(name);
        document.iter().for_each(|(name, value)| self.append(name, value));
        self.end();
    }
}
