//! Conversions to and from the types of the `bson` crate.
//!
//! That crate recurses without a limit, so nothing reaches it before its nesting is checked. The
//! common types are converted here, because its own way copies each value twice.

use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument};

use super::borrowed::{DocRef, ValueRef};
use super::builder::DocBuilder;
use super::limits::MAX_WRAPPED_NESTING;
use super::owned::Value;
use super::serializer::error::reject_field_name;
use super::utf8::parse_utf8;
use crate::error::{Error, Result};

/// A level takes at least a type, an empty name, a length and a terminator.
const LEAST_BYTES_PER_LEVEL: usize = 7;

impl<'a> DocRef<'a> {
    /// Copies the document into the `bson` crate's owned form.
    pub fn to_document(self) -> Result<Document> {
        self.check_nesting()?;
        self.copy_fields()
    }

    fn copy_fields(self) -> Result<Document> {
        let (mut fields, mut document) = (self.iter(), Document::new());
        for (name, value) in fields.by_ref() {
            document.insert(parse_utf8(name).ok_or_else(malformed)?, value.copy()?);
        }
        if fields.is_at_end() { Ok(document) } else { Err(malformed()) }
    }

    #[inline]
    pub(super) fn check_nesting(self) -> Result<()> {
        if self.nests_within(MAX_WRAPPED_NESTING) {
            return Ok(());
        }
        Err(Error::InvalidDocument(format!(
            "it is malformed, or nests deeper than {MAX_WRAPPED_NESTING} levels"
        )))
    }

    fn nests_within(self, levels: usize) -> bool {
        if self.get_bson_len() < levels * LEAST_BYTES_PER_LEVEL {
            return true;
        }
        let mut fields = self.iter();
        levels > 0
            && fields.all(|(_, value)| value.nested().is_none_or(|it| it.nests_within(levels - 1)))
            && fields.is_at_end()
    }
}

impl ValueRef<'_> {
    /// Copies the value into the `bson` crate's owned form.
    pub fn to_bson(self) -> Result<Bson> {
        self.nested().map_or(Ok(()), DocRef::check_nesting)?;
        self.copy()
    }

    #[inline]
    fn copy(self) -> Result<Bson> {
        let contents = DocRef::stored(self.payload());
        let copy = match self.element_type() {
            ElementType::Int32 => self.as_i64().map(|integer| Bson::Int32(integer as i32)),
            ElementType::Int64 => self.as_i64().map(Bson::Int64),
            ElementType::Double => self.as_f64().map(Bson::Double),
            ElementType::String => self.as_str().map(Bson::from),
            ElementType::ObjectId => self.as_object_id().map(Bson::ObjectId),
            ElementType::DateTime => self.as_datetime().map(Bson::DateTime),
            ElementType::Boolean => self.as_bool().map(Bson::Boolean),
            ElementType::Null => Some(Bson::Null),
            ElementType::EmbeddedDocument => Some(Bson::Document(contents.copy_fields()?)),
            ElementType::Array => {
                let mut fields = contents.iter();
                let elements = fields.by_ref().map(|(_, it)| it.copy()).collect::<Result<_>>()?;
                fields.is_at_end().then_some(Bson::Array(elements))
            }
            _ => self.copy_rare()?,
        };
        copy.ok_or_else(malformed)
    }

    #[inline(never)]
    fn copy_rare(self) -> Result<Option<Bson>> {
        let mut wrapper = DocBuilder::new();
        wrapper.append("", self);
        Ok(Document::try_from(RawDocument::from_bytes(&wrapper.finish())?)?.remove(""))
    }
}

#[cold]
fn malformed() -> Error {
    Error::InvalidDocument("a value is malformed".into())
}

impl Value {
    /// Encodes a value of the `bson` crate.
    pub fn from_bson(value: &Bson) -> Result<Self> {
        Ok(match value {
            Bson::Int32(integer) => (*integer).into(),
            Bson::Int64(integer) => (*integer).into(),
            Bson::String(text) => text.into(),
            Bson::ObjectId(id) => (*id).into(),
            _ => {
                let mut wrapper = DocBuilder::new();
                wrapper.append_bson("", value)?;
                DocRef::stored(&wrapper.finish()).get("").unwrap_or(ValueRef::NULL).into()
            }
        })
    }
}

impl DocBuilder {
    /// Encodes a document of the `bson` crate. It may wrap a stored document, so it is refused
    /// only if it nests deeper than [`MAX_WRAPPED_NESTING`], or has a zero byte in a name.
    pub fn encode(document: &Document) -> Result<Vec<u8>> {
        let mut builder = Self::new();
        builder.append_fields(document)?;
        Ok(builder.finish())
    }

    /// Appends every field of a document of the `bson` crate.
    pub fn append_fields(&mut self, document: &Document) -> Result<()> {
        self.write_fields(document, MAX_WRAPPED_NESTING - 1)
    }

    /// Appends a value of the `bson` crate.
    pub fn append_bson(&mut self, name: impl AsRef<[u8]>, value: &Bson) -> Result<()> {
        self.write_bson(name.as_ref(), value, MAX_WRAPPED_NESTING - 1)
    }

    fn write_fields(&mut self, document: &Document, levels: usize) -> Result<()> {
        document
            .iter()
            .try_for_each(|(name, value)| self.write_bson(name.as_bytes(), value, levels))
    }

    fn write_bson(&mut self, name: &[u8], value: &Bson, levels: usize) -> Result<()> {
        if name.contains(&0) {
            return Err(reject_field_name(name));
        }
        let deeper = || levels.checked_sub(1).ok_or_else(crate::document::validate::too_deep);
        match value {
            Bson::Int32(integer) => self.append(name, Value::from(*integer).as_ref()),
            Bson::Int64(integer) => self.append(name, Value::from(*integer).as_ref()),
            Bson::Double(double) => self.append(name, Value::from(*double).as_ref()),
            Bson::ObjectId(id) => self.append(name, Value::from(*id).as_ref()),
            Bson::DateTime(date) => self.append(name, Value::from(*date).as_ref()),
            Bson::Boolean(boolean) => self.append(name, (*boolean).into()),
            Bson::Null => self.append(name, ValueRef::NULL),
            Bson::String(text) => self.append_str(name, text),
            Bson::Document(document) => {
                self.begin_document(name);
                self.write_fields(document, deeper()?)?;
                self.end();
            }
            Bson::Array(elements) => {
                let levels = deeper()?;
                self.begin_array(name);
                elements.iter().try_for_each(|element| self.write_bson(b"", element, levels))?;
                self.end();
            }
            Bson::JavaScriptCodeWithScope(code) => {
                let mut scope = Self::new();
                scope.write_fields(&code.scope, deeper()?)?;
                let value = Value::code_with_scope(code.code.as_bytes(), &scope.finish());
                self.append(name, value.as_ref());
            }
            flat => self.write_flat(name, flat)?,
        }
        Ok(())
    }

    /// Leaves the rarer types, none of which nests, to the `bson` crate.
    #[inline(never)]
    fn write_flat(&mut self, name: &[u8], value: &Bson) -> Result<()> {
        let wrapper = bson::doc! { "": value.clone() }.to_vec()?;
        self.append(name, DocRef::stored(&wrapper).get("").unwrap_or(ValueRef::NULL));
        Ok(())
    }
}

impl Value {
    pub(crate) fn code_with_scope(code: &[u8], scope: &[u8]) -> Self {
        let code = Self::text(ElementType::JavaScriptCode, code);
        let code = code.as_ref().payload();
        let length = ((4 + code.len() + scope.len()) as u32).to_le_bytes();
        Self::from_payload(ElementType::JavaScriptCodeWithScope, [&length, code, scope].concat())
    }
}
