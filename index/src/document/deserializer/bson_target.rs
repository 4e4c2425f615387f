//! Builds `bson::Bson` targets directly, without their visitor.
//!
//! That visitor parses names such as `$numberLong` as Extended JSON, so no sequence of visitor
//! calls can produce a document that contains them. `Document`, `DateTime`, `Binary` and the other
//! owned types of the `bson` crate all deserialize through it.
//!
//! # Safety
//!
//! `Visitor::Value` need not be `'static`, so `Any` cannot downcast to it. `typeid::of` identifies
//! a type up to its lifetimes. `Bson` has no lifetime parameter, so a type with its id is `Bson`.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::mem;
use std::mem::ManuallyDrop;

use bson::Bson;
use serde::de;
use serde::de::Visitor;

use super::error::DecodeResult;
use crate::error::Result;

/// Calls `copy_value` if `V` is the `bson` crate's visitor. The condition is constant for each `V`.
#[inline(always)]
pub(super) fn copy_if_bson<'de, V: Visitor<'de>>(
    copy_value: impl FnOnce() -> Result<Bson>,
) -> Option<DecodeResult<V::Value>> {
    // An application's own visitor may also return `Bson`, and must be called.
    if typeid::of::<V::Value>() != TypeId::of::<Bson>() || !type_name::<V>().starts_with("bson::") {
        return None;
    }
    Some(copy_value().map_err(de::Error::custom).map(|copy| {
        // SAFETY: `V::Value` is `Bson`, as checked above, and `ManuallyDrop` prevents a double drop.
        unsafe { mem::transmute_copy::<Bson, V::Value>(&ManuallyDrop::new(copy)) }
    }))
}
