//! The cache of parsed updates, by their operators, paths and operand types.

use std::cell::RefCell;
use std::thread::LocalKey;

use cladedb_index::{DocRef, Result, ValueRef};
use smallvec::SmallVec;

use super::operator::Operator;
use super::{Update, UpdateKind};
use crate::query::shape_cache::{
    CacheGuard, CacheSource, Cacheable, MAX_CACHED_DOCUMENT_BYTES, ShapeCache,
};

impl Update {
    /// As [`operators`](Self::operators), without parsing if the shape is known.
    #[inline]
    pub(crate) fn acquire_operators(
        update: DocRef<'_>,
        array_filters: Option<ValueRef<'_>>,
    ) -> Result<CacheGuard<Self>> {
        CacheGuard::acquire(&UpdateCacheSource { update, array_filters })
    }
}

impl Cacheable for Update {
    #[inline(always)]
    fn get_cache() -> &'static LocalKey<RefCell<ShapeCache<Self>>> {
        thread_local!(static CACHE: RefCell<ShapeCache<Update>> = const { ShapeCache::new() });
        &CACHE
    }
}

struct UpdateCacheSource<'a> {
    update: DocRef<'a>,
    array_filters: Option<ValueRef<'a>>,
}

impl<'a> CacheSource for UpdateCacheSource<'a> {
    type Parsed = Update;
    /// The operand of each path, in document order.
    type Parameters = SmallVec<[ValueRef<'a>; 4]>;

    #[inline]
    fn write_shape(&self, shape: &mut Vec<u8>) -> Option<Self::Parameters> {
        if self.array_filters.is_some() || self.update.get_bson_len() > MAX_CACHED_DOCUMENT_BYTES {
            return None;
        }
        let mut operands = SmallVec::new();
        for (name, fields) in self.update {
            // These store their operand unchanged, and validate only its type.
            if !matches!(
                name,
                b"$set" | b"$setOnInsert" | b"$unset" | b"$inc" | b"$mul" | b"$min" | b"$max"
            ) {
                return None;
            }
            shape.extend_from_slice(name);
            shape.push(0);
            for (path, operand) in fields.as_document()? {
                shape.push(operand.element_type() as u8);
                shape.extend_from_slice(path);
                shape.push(0);
                operands.push(operand);
            }
            shape.push(0);
        }
        Some(operands)
    }

    fn parse(&self) -> Result<Update> {
        Update::operators(self.update, self.array_filters)
    }

    fn get_weight(&self, _: &mut Update, _: &Self::Parameters) -> Option<usize> {
        Some(1)
    }

    #[inline]
    fn bind_parameters(&self, parsed: &mut Update, operands: &Self::Parameters) {
        if let UpdateKind::Operators(operators) = &mut parsed.0 {
            operators.fields.for_each_leaf_mut(&mut |position, operator| {
                if let Operator::Set(operand)
                | Operator::SetOnInsert(operand)
                | Operator::Arithmetic(_, operand)
                | Operator::Min(operand)
                | Operator::Max(operand) = operator
                {
                    *operand = operands[position].into();
                }
            });
        }
        debug_assert_eq!(
            format!("{:?}", Some(&parsed)),
            format!("{:?}", self.parse().ok()),
            "the cached update differs from a new parse"
        );
    }
}
