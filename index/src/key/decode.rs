//! Reads keys back. They come from tables, so any bytes must be safe.

use bson::spec::ElementType;

use super::bytes::{END, KeyReader, SIGN};
use super::number;
use crate::document::borrowed::ValueRef;
use crate::document::builder::DocBuilder;
use crate::document::compare::TypeOrder;
use crate::document::encoding::split_c_string;
use crate::document::limits::MAX_WRAPPED_NESTING;
use crate::document::owned::Value;
use crate::error::{Error, Result};

/// Reads the key at the start of `bytes`, as a value equal to the encoded one and the length of
/// its key. A number comes back in the narrowest type that holds it, and a symbol as a string.
#[inline]
pub fn decode(bytes: &[u8]) -> Result<(Value, usize)> {
    let mut reader = KeyReader(bytes);
    let value = reader.value(MAX_WRAPPED_NESTING).ok_or_else(malformed)?;
    Ok((value, bytes.len() - reader.0.len()))
}

/// The length of the key at the start of `bytes`.
#[inline]
pub fn length(bytes: &[u8]) -> Result<usize> {
    if let Some(length) = number::natural_length(bytes) {
        return Ok(length);
    }
    if bytes.first() == Some(&(TypeOrder::String as u8)) {
        return Ok(split_c_string(bytes).ok_or_else(malformed)?.0.len() + 1);
    }
    Ok(decode(bytes)?.1)
}

#[cold]
fn malformed() -> Error {
    Error::Inconsistent("an index holds a malformed key".into())
}

impl KeyReader<'_> {
    #[inline]
    fn value(&mut self, levels: usize) -> Option<Value> {
        let tag = *self.0.split_off_first()?;
        if number::is_tag(tag) { number::read(tag, self) } else { self.other(tag, levels) }
    }

    fn other(&mut self, tag: u8, levels: usize) -> Option<Value> {
        use ElementType as Type;
        let element_type =
            TYPES.into_iter().find(|&it| ValueRef::new(it, &[]).bracket() as u8 == tag)?;
        let copy = |payload: &[u8]| Value::from(ValueRef::new(element_type, payload));
        Some(match element_type {
            Type::String | Type::JavaScriptCode => Value::text(element_type, &self.text()?),
            Type::ObjectId => copy(self.take(12)?),
            Type::Boolean => copy(self.take(1)?),
            Type::DateTime => copy(&(self.word()? ^ SIGN).to_le_bytes()),
            Type::Timestamp => copy(&self.word()?.to_le_bytes()),
            Type::EmbeddedDocument | Type::Array => self.fields(element_type, levels)?,
            Type::Binary | Type::DbPointer => {
                let length = u32::from_be_bytes(self.take(4)?.try_into().ok()?);
                copy(self.take(length as usize)?)
            }
            Type::RegularExpression => {
                copy(&[self.terminated()?, &[END], self.terminated()?, &[END]].concat())
            }
            Type::JavaScriptCodeWithScope => {
                let (code, scope) = (self.text()?, self.fields(Type::EmbeddedDocument, levels)?);
                Value::code_with_scope(&code, scope.as_ref().payload())
            }
            _ => copy(&[]),
        })
    }

    fn fields(&mut self, element_type: ElementType, levels: usize) -> Option<Value> {
        let is_array = element_type == ElementType::Array;
        let mut builder = if is_array { DocBuilder::new_array() } else { DocBuilder::new() };
        while *self.0.first()? != END {
            let name = if is_array { &[] } else { &self.terminated()?[1..] };
            builder.append(name, self.value(levels.checked_sub(1)?)?.as_ref());
        }
        self.take(1)?;
        Some(builder.finish_value())
    }
}

/// The type in which each bracket but that of numbers is decoded, the commonest first.
const TYPES: [ElementType; 16] = [
    ElementType::String,
    ElementType::ObjectId,
    ElementType::Null,
    ElementType::DateTime,
    ElementType::Boolean,
    ElementType::Array,
    ElementType::EmbeddedDocument,
    ElementType::Binary,
    ElementType::Timestamp,
    ElementType::RegularExpression,
    ElementType::Undefined,
    ElementType::MinKey,
    ElementType::MaxKey,
    ElementType::DbPointer,
    ElementType::JavaScriptCode,
    ElementType::JavaScriptCodeWithScope,
];
