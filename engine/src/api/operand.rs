//! [`doc!`](crate::doc) and [`to_bson`], which give an operand the form that a field stores.
//!
//! The macro selects a conversion from the type of each value, through method resolution on
//! [`Selector`]: a [`DirectOperand`] type is moved, any other `Serialize` type is serialized, and
//! what remains must be `Into<Bson>`.

use std::marker::PhantomData;

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Decimal128, Document, Regex, Timestamp};
use cladedb_index::{Result, Value, serialize_operand};
use serde::Serialize;

/// Converts `value` to the BSON that a field of its type stores.
///
/// ```
/// let owner = uuid::Uuid::new_v4();
/// assert_eq!(cladedb::doc! { "owner": owner }.get("owner"), Some(&cladedb::to_bson(&owner)?));
/// assert!(cladedb::to_bson(&u64::MAX).is_err());
/// # Ok::<(), cladedb::Error>(())
/// ```
pub fn to_bson<T: Serialize + ?Sized>(value: &T) -> Result<Bson> {
    Value::from_serialize(value)?.as_ref().to_bson()
}

/// Builds a [`Document`](bson::Document) from JSON-like syntax.
///
/// A value is `null`, an array, a nested document, or an expression that is `Serialize` or
/// `Into<Bson>`. It takes the form that a field of its type stores, so a filter matches what a
/// struct wrote. If a value cannot be serialized, the call that receives the document fails.
///
/// ```
/// use cladedb::{Database, bson::Document, doc};
///
/// let db = Database::temporary()?;
/// let sessions = db.collection::<Document>("sessions");
/// let (owner, now) = (uuid::Uuid::new_v4(), chrono::Utc::now());
/// sessions.insert_one(doc! { "owner": owner, "expires": now, "scopes": ["read", null] })?;
/// assert_eq!(sessions.count_documents(doc! { "owner": owner, "expires": { "$lte": now } })?, 1);
/// assert!(sessions.count_documents(doc! { "size": u64::MAX }).is_err());
/// # Ok::<(), cladedb::Error>(())
/// ```
#[macro_export]
macro_rules! doc {
    ($($fields:tt)*) => { $crate::__build_bson!(@document [::core::option::Option::None] $($fields)*) };
}

/// The rules of [`doc!`]. Each recursion consumes a token of a key, or a whole value.
#[doc(hidden)]
#[macro_export]
macro_rules! __build_bson {
    (@document [$parent:expr]) => { $crate::bson::Document::new() };
    (@document [$parent:expr] $($fields:tt)+) => {{
        let mut document = $crate::bson::Document::new();
        $crate::__build_bson!(@fields document [$parent] [] $($fields)+);
        document
    }};

    (@fields $document:ident $parent:tt []) => {};
    (@fields $document:ident $parent:tt [] ($key:expr) : $($rest:tt)+) => {
        $crate::__build_bson!(@fields $document $parent [$key] : $($rest)+);
    };
    (@fields $document:ident $parent:tt [$($key:tt)+] : null $(, $($rest:tt)*)?) => {
        $document.insert($($key)+, $crate::bson::Bson::Null);
        $crate::__build_bson!(@fields $document $parent [] $($($rest)*)?);
    };
    (@fields $document:ident $parent:tt $key:tt : [$($value:tt)*] $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@insert $document $parent $key [$($value)*]);
        $crate::__build_bson!(@fields $document $parent [] $($($rest)*)?);
    };
    (@fields $document:ident $parent:tt $key:tt : {$($value:tt)*} $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@insert $document $parent $key {$($value)*});
        $crate::__build_bson!(@fields $document $parent [] $($($rest)*)?);
    };
    (@fields $document:ident $parent:tt $key:tt : $value:expr $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@insert $document $parent $key $value);
        $crate::__build_bson!(@fields $document $parent [] $($($rest)*)?);
    };
    (@fields $document:ident $parent:tt [$($key:tt)*] $next:tt $($rest:tt)*) => {
        $crate::__build_bson!(@fields $document $parent [$($key)* $next] $($rest)*);
    };

    (@insert $document:ident [$parent:expr] [$($key:tt)+] $value:tt) => {{
        let name: ::std::string::String = ::core::convert::Into::into($($key)+);
        let _path = $crate::__private::FieldPath { parent: $parent, name: &name };
        let value = $crate::__build_bson!(@value _path $value);
        $document.insert(name, value);
    }};

    (@elements $path:ident [$($done:expr,)*]) => { ::std::vec![$($done),*] };
    (@elements $path:ident [$($done:expr,)*] null $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@elements $path [$($done,)* $crate::bson::Bson::Null,] $($($rest)*)?)
    };
    (@elements $path:ident [$($done:expr,)*] [$($value:tt)*] $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@elements $path
            [$($done,)* $crate::__build_bson!(@value $path [$($value)*]),] $($($rest)*)?)
    };
    (@elements $path:ident [$($done:expr,)*] {$($value:tt)*} $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@elements $path
            [$($done,)* $crate::__build_bson!(@value $path {$($value)*}),] $($($rest)*)?)
    };
    (@elements $path:ident [$($done:expr,)*] $value:expr $(, $($rest:tt)*)?) => {
        $crate::__build_bson!(@elements $path
            [$($done,)* $crate::__build_bson!(@value $path $value),] $($($rest)*)?)
    };

    (@value $path:ident [$($elements:tt)*]) => {
        $crate::bson::Bson::Array($crate::__build_bson!(@elements $path [] $($elements)*))
    };
    (@value $path:ident {$($fields:tt)*}) => {
        $crate::bson::Bson::Document(
            $crate::__build_bson!(@document [::core::option::Option::Some(&$path)] $($fields)*)
        )
    };
    (@value $path:ident $value:expr) => {
        match ($value,) {
            (value,) => {
                #[allow(unused_imports)]
                use $crate::__private::{SelectDirect as _, SelectInto as _, SelectSerialize as _};
                let convert = (&&&$crate::__private::Selector::new(&value)).select_conversion();
                convert(value, &$path)
            }
        }
    };
}

/// The keys that enclose a value, for error messages.
pub struct FieldPath<'a> {
    /// The field of the enclosing document.
    pub parent: Option<&'a FieldPath<'a>>,
    /// The innermost key.
    pub name: &'a str,
}

impl FieldPath<'_> {
    fn join_names(&self) -> String {
        match self.parent {
            Some(parent) => format!("{}.{}", parent.join_names(), self.name),
            None => self.name.to_owned(),
        }
    }
}

fn serialize_field<T: Serialize>(value: T, path: &FieldPath<'_>) -> Bson {
    serialize_operand(&value, || path.join_names())
}

/// A type that converts to [`Bson`] without a serializer, to a value that equals the stored one.
///
/// Every number type is one, since the type of a literal may be inferred after the selection.
pub trait DirectOperand {
    /// Converts the value of the field at `path`.
    fn convert(self, path: &FieldPath<'_>) -> Bson;
}

macro_rules! impl_direct {
    ($(|$value:ident, $path:pat_param| $bson:expr => $($type:ty),+;)*) => {$($(
        impl DirectOperand for $type {
            #[inline]
            fn convert(self, $path: &FieldPath<'_>) -> Bson {
                let $value = self;
                $bson
            }
        }
    )+)*};
}

impl_direct! {
    |value, _| value.into() => bool, i32, i64, u32, f32, f64, &str, String, Document, ObjectId,
        DateTime, Decimal128, Binary, Regex, Timestamp;
    |value, _| value => Bson;
    |value, _| Bson::Int32(value.into()) => i8, i16, u8, u16;
    |value, path| i64::try_from(value).map_or_else(|_| serialize_field(value, path), Bson::Int64)
        => u64, usize, isize;
    |value, path| serialize_field(value, path) => i128, u128;
}

impl<T: DirectOperand + Clone> DirectOperand for &T {
    #[inline]
    fn convert(self, path: &FieldPath<'_>) -> Bson {
        T::clone(self).convert(path)
    }
}

impl<T: DirectOperand> DirectOperand for Option<T> {
    #[inline]
    fn convert(self, path: &FieldPath<'_>) -> Bson {
        self.map_or(Bson::Null, |value| value.convert(path))
    }
}

impl<T: DirectOperand> DirectOperand for Vec<T> {
    fn convert(self, path: &FieldPath<'_>) -> Bson {
        Bson::Array(self.into_iter().map(|element| element.convert(path)).collect())
    }
}

impl<T: DirectOperand + Clone> DirectOperand for &[T] {
    fn convert(self, path: &FieldPath<'_>) -> Bson {
        Bson::Array(self.iter().map(|element| DirectOperand::convert(element, path)).collect())
    }
}

/// The receiver of `select_conversion`. The implementation with the most references that applies
/// to `T` is the one that method resolution finds.
pub struct Selector<T>(PhantomData<fn(T)>);

impl<T> Selector<T> {
    /// Takes `T` from a value.
    #[inline(always)]
    pub fn new(_: &T) -> Self {
        Self(PhantomData)
    }
}

macro_rules! define_selection {
    ($($trait:ident for $receiver:ty where $bound:path => $conversion:expr;)*) => {$(
        /// One of the conversions of [`Selector`].
        pub trait $trait<T> {
            /// Returns the function that converts a `T`.
            fn select_conversion(&self) -> fn(T, &FieldPath<'_>) -> Bson;
        }

        impl<T: $bound> $trait<T> for $receiver {
            #[inline(always)]
            fn select_conversion(&self) -> fn(T, &FieldPath<'_>) -> Bson {
                $conversion
            }
        }
    )*};
}

define_selection! {
    SelectDirect for &&Selector<T> where DirectOperand => T::convert;
    SelectSerialize for &Selector<T> where Serialize => serialize_field;
    SelectInto for Selector<T> where Into<Bson> => |value, _| value.into();
}
