//! Prefix-free byte strings that sort as CouchDB sorts keys.
//!
//! The order is null, false, true, numbers, strings, arrays, objects. The BSON types that JSON
//! lacks go between strings and arrays, so that `{}` still ends a range, and `MinKey` and `MaxKey`
//! go outside all. Most scalars keep their [`key`] encoding, whose first bytes leave room for the
//! tags here.

use crate::document::borrowed::ValueRef;
use crate::document::compare::TypeOrder;
use crate::document::limits::MAX_WRAPPED_NESTING;
use crate::key;

const END: u8 = 0;
const FALSE: u8 = TypeOrder::Null as u8 + 1;
const ARRAY: u8 = 0x70;
const OBJECT: u8 = 0x74;
const MAX_KEY: u8 = 0x78;

/// Appends the encoding of a key.
#[inline]
pub(super) fn encode(value: ValueRef<'_>, out: &mut Vec<u8>) {
    write(value, out, MAX_WRAPPED_NESTING);
}

/// Appends what the encodings of all arrays that begin with `elements` begin with.
pub(super) fn encode_prefix<'v>(elements: impl Iterator<Item = ValueRef<'v>>, out: &mut Vec<u8>) {
    out.push(ARRAY);
    elements.for_each(|element| write(element, out, MAX_WRAPPED_NESTING - 1));
}

/// Only a damaged value runs out of `levels`, and what lies deeper is left out.
fn write(value: ValueRef<'_>, out: &mut Vec<u8>, levels: usize) {
    match value.bracket() {
        TypeOrder::Boolean => out.push(FALSE + u8::from(value.as_bool() == Some(true))),
        TypeOrder::MaxKey => out.push(MAX_KEY),
        TypeOrder::Array => {
            out.push(ARRAY);
            for element in value.as_array().filter(|_| levels > 0).into_iter().flatten() {
                write(element, out, levels - 1);
            }
            out.push(END);
        }
        TypeOrder::Document => {
            out.push(OBJECT);
            for (name, field) in value.as_document().filter(|_| levels > 0).into_iter().flatten() {
                out.extend_from_slice(&key::string_prefix(name));
                out.push(END);
                write(field, out, levels - 1);
            }
            out.push(END);
        }
        _ => key::encode(value, out),
    }
}
