//! Writes BSON a field at a time.

use core::fmt::NumBuffer;

use bson::spec::ElementType;
use smallvec::SmallVec;

use super::borrowed::ValueRef;
use super::owned::Value;

/// Appends a document or an array to a byte buffer.
///
/// It checks nothing: a name must be UTF-8 without a zero byte, and differ from the others.
///
/// ```
/// use cladedb_index::{DocBuilder, DocRef, Value};
///
/// let mut builder = DocBuilder::new();
/// builder.append("_id", Value::from(1).as_ref());
/// builder.begin_array("tags");
/// builder.push(Value::from("cat").as_ref());
/// builder.end();
/// let bytes = builder.finish();
/// assert_eq!(DocRef::validate(&bytes)?.to_document()?, bson::doc! { "_id": 1, "tags": ["cat"] });
/// # Ok::<(), cladedb_index::Error>(())
/// ```
#[derive(Debug)]
pub struct DocBuilder {
    bytes: Vec<u8>,
    current: Level,
    outer: SmallVec<[Level; 4]>,
}

/// A document or array that has been begun and not ended.
#[derive(Clone, Copy, Debug)]
struct Level {
    start: usize,
    fields: u32,
    is_array: bool,
}

impl Default for DocBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl DocBuilder {
    /// Starts a document in a new buffer.
    #[inline]
    pub fn new() -> Self {
        Self::after(Vec::with_capacity(128))
    }

    /// Starts an array in a new buffer.
    #[inline]
    pub fn new_array() -> Self {
        let mut builder = Self::new();
        builder.current.is_array = true;
        builder
    }

    /// Starts a document after what `buffer` holds. [`finish`](Self::finish) returns the buffer.
    #[inline]
    pub fn after(mut buffer: Vec<u8>) -> Self {
        let current = Level { start: buffer.len(), fields: 0, is_array: false };
        buffer.extend_from_slice(&[0; 4]);
        Self { bytes: buffer, current, outer: SmallVec::new() }
    }

    /// The bytes written for this document so far.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() - self.outer.first().unwrap_or(&self.current).start
    }

    /// Appends a field. Inside an array the name is ignored, here and in the other methods.
    #[inline]
    pub fn append(&mut self, name: impl AsRef<[u8]>, value: ValueRef<'_>) {
        self.head(value.element_type(), name.as_ref());
        self.bytes.extend_from_slice(value.payload());
    }

    /// Appends an element to the current array.
    #[inline]
    pub fn push(&mut self, value: ValueRef<'_>) {
        self.append("", value);
    }

    /// Appends a string.
    #[inline]
    pub fn append_str(&mut self, name: impl AsRef<[u8]>, text: &str) {
        self.head(ElementType::String, name.as_ref());
        self.bytes.extend_from_slice(&(text.len() as u32).wrapping_add(1).to_le_bytes());
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(0);
    }

    /// Begins an embedded document, which takes the fields until [`end`](Self::end).
    #[inline]
    pub fn begin_document(&mut self, name: impl AsRef<[u8]>) {
        self.begin(ElementType::EmbeddedDocument, name.as_ref());
    }

    /// Begins an array, which takes the fields until [`end`](Self::end).
    #[inline]
    pub fn begin_array(&mut self, name: impl AsRef<[u8]>) {
        self.begin(ElementType::Array, name.as_ref());
    }

    /// Ends the innermost embedded document or array, if there is one.
    #[inline]
    pub fn end(&mut self) {
        if let Some(outer) = self.outer.pop() {
            self.seal();
            self.current = outer;
        }
    }

    /// Ends everything that is open, and returns the buffer.
    #[inline]
    pub fn finish(mut self) -> Vec<u8> {
        while !self.outer.is_empty() {
            self.end();
        }
        self.seal();
        self.bytes
    }

    /// Ends everything that is open, and returns the document or array as a value.
    pub fn finish_value(self) -> Value {
        let Level { start, is_array, .. } = *self.outer.first().unwrap_or(&self.current);
        let mut bytes = self.finish();
        bytes.drain(..start);
        let element_type =
            if is_array { ElementType::Array } else { ElementType::EmbeddedDocument };
        Value::from_payload(element_type, bytes)
    }

    #[inline]
    fn begin(&mut self, element_type: ElementType, name: &[u8]) {
        self.head(element_type, name);
        self.outer.push(self.current);
        let is_array = element_type == ElementType::Array;
        self.current = Level { start: self.bytes.len(), fields: 0, is_array };
        self.bytes.extend_from_slice(&[0; 4]);
    }

    #[inline]
    fn seal(&mut self) {
        self.bytes.push(0);
        let document = &mut self.bytes[self.current.start..];
        let length = u32::try_from(document.len()).unwrap_or(u32::MAX);
        document[..4].copy_from_slice(&length.to_le_bytes());
    }

    #[inline(always)]
    fn head(&mut self, element_type: ElementType, name: &[u8]) {
        self.bytes.push(element_type as u8);
        if self.current.is_array {
            self.number_element();
        } else {
            self.bytes.extend_from_slice(name);
        }
        self.bytes.push(0);
    }

    fn number_element(&mut self) {
        self.bytes
            .extend_from_slice(self.current.fields.format_into(&mut NumBuffer::new()).as_bytes());
        self.current.fields = self.current.fields.wrapping_add(1);
    }
}
