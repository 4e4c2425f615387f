//! Recognizes the few types that have a faster encoding than their `Serialize` implementation.
//!
//! `Any` cannot, since a serialized value need not be `'static`.
//!
//! # Safety
//!
//! `typeid::of` is equal for two types only if they differ in nothing but lifetimes. Every target
//! here is a type without lifetimes, a shared reference to one, or a `ValueRef`. All are covariant,
//! and the result is given the lifetime of the borrow of `T`, which every lifetime in `T` outlives.

#![expect(unsafe_code)]

use bson::oid::ObjectId;
use bson::{Bson, DateTime};

use crate::document::borrowed::ValueRef;
use crate::document::owned::Value;

/// A type that has no lifetime parameter. The list below is closed.
pub(super) trait LifetimeFree: 'static {}

impl LifetimeFree for i32 {}
impl LifetimeFree for i64 {}
impl LifetimeFree for u32 {}
impl LifetimeFree for u64 {}
impl LifetimeFree for String {}
impl LifetimeFree for ObjectId {}
impl LifetimeFree for DateTime {}
impl LifetimeFree for Bson {}
impl LifetimeFree for Value {}

/// # Safety
///
/// `U` must be covariant in its lifetimes, and each of them must be `'a`.
#[inline(always)]
unsafe fn cast_reference<'a, T: ?Sized, U: 'a>(value: &'a T) -> Option<&'a U> {
    // SAFETY: `T` is `U` apart from lifetimes, and the caller only shortens those.
    (typeid::of::<T>() == typeid::of::<U>()).then(|| unsafe { &*(&raw const *value).cast::<U>() })
}

/// Returns `value` if `T` is `U` or `&U`.
#[inline(always)]
pub(super) fn downcast<'a, T: ?Sized, U: LifetimeFree>(value: &'a T) -> Option<&'a U> {
    // SAFETY: `U` has no lifetimes, and `&'a U` is covariant in `'a`.
    unsafe { cast_reference::<T, U>(value).or(cast_reference::<T, &'a U>(value).copied()) }
}

/// Returns the text if `T` is `&str`, `&&str`, `String` or `&String`.
#[inline(always)]
pub(super) fn downcast_str<'a, T: ?Sized>(value: &'a T) -> Option<&'a str> {
    // SAFETY: Both targets are covariant in `'a`, their only lifetime.
    let text = unsafe {
        cast_reference::<T, &'a str>(value).or(cast_reference::<T, &'a &'a str>(value).copied())
    };
    text.copied().or(downcast::<T, String>(value).map(String::as_str))
}

/// Returns the encoded value if `T` is `ValueRef`, `Value` or `&Value`.
#[inline(always)]
pub(super) fn downcast_value<'a, T: ?Sized>(value: &'a T) -> Option<ValueRef<'a>> {
    // SAFETY: `ValueRef<'a>` holds a type tag and a `&'a [u8]`, so it is covariant in `'a`.
    let borrowed = unsafe { cast_reference::<T, ValueRef<'a>>(value) };
    borrowed.copied().or(downcast::<T, Value>(value).map(Value::as_ref))
}
