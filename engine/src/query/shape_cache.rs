//! A bounded cache of parsed values by the bytes of their shape, with LRU eviction.
//!
//! An entry is removed while it is in use, so its user can bind operands in place. Each thread has
//! its own caches, which therefore need no lock.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

use cladedb_index::Result;

pub(crate) use super::filter::{Parameter, ShapeWriter};

/// The total weight of the entries of one cache. An ordinary entry has weight 1.
const MAX_WEIGHT: usize = 64;

/// The weight of one compiled regex.
pub(crate) const REGEX_WEIGHT: usize = 16;

/// A document that is larger than this is parsed on every use.
pub(crate) const MAX_CACHED_DOCUMENT_BYTES: usize = 4096;

struct ShapeCacheEntry<T> {
    shape: Box<[u8]>,
    weight: usize,
    value: T,
}

pub(crate) struct ShapeCache<T> {
    /// The least recently used comes first.
    entries: Vec<Box<ShapeCacheEntry<T>>>,
    weight: usize,
    /// The buffer for the shape of the next look-up.
    shape_buffer: Vec<u8>,
}

impl<T> ShapeCache<T> {
    pub const fn new() -> RefCell<Self> {
        RefCell::new(Self { entries: Vec::new(), weight: 0, shape_buffer: Vec::new() })
    }

    #[inline]
    fn take_entry(&mut self) -> Option<Box<ShapeCacheEntry<T>>> {
        let index = self.entries.iter().rposition(|entry| *entry.shape == *self.shape_buffer)?;
        let entry = self.entries.remove(index);
        self.weight -= entry.weight;
        Some(entry)
    }

    #[inline]
    fn insert_entry(&mut self, entry: Box<ShapeCacheEntry<T>>) {
        self.weight += entry.weight;
        self.entries.push(entry);
        while self.weight > MAX_WEIGHT {
            self.weight -= self.entries.remove(0).weight;
        }
    }
}

/// The unparsed form of a value that a [`ShapeCache`] holds.
pub(crate) trait CacheSource {
    type Parsed: Cacheable;
    /// The operands that the shape omits.
    type Parameters;

    /// Appends every input of [`parse`](Self::parse) that is not among the returned parameters.
    /// Returns `None` to bypass the cache.
    fn write_shape(&self, shape: &mut Vec<u8>) -> Option<Self::Parameters>;

    fn parse(&self) -> Result<Self::Parsed>;

    /// The weight of a newly parsed value, or `None` if parameters cannot be bound to it.
    fn get_weight(&self, parsed: &mut Self::Parsed, parameters: &Self::Parameters)
    -> Option<usize>;

    /// Makes `parsed`, which has the same shape, equal to the result of [`parse`](Self::parse).
    fn bind_parameters(&self, parsed: &mut Self::Parsed, parameters: &Self::Parameters);
}

/// A type that has a thread-local cache.
pub(crate) trait Cacheable: Sized + 'static {
    fn get_cache() -> &'static LocalKey<RefCell<ShapeCache<Self>>>;
}

/// Exclusive use of a parsed value, which returns to its cache on drop.
pub(crate) struct CacheGuard<T: Cacheable>(Option<Box<ShapeCacheEntry<T>>>);

impl<T: Cacheable> CacheGuard<T> {
    /// Takes the cached value of the shape of `source` and binds its parameters, or else parses it.
    #[inline]
    pub fn acquire<S: CacheSource<Parsed = T>>(source: &S) -> Result<Self> {
        // The cache is gone while the thread's destructors run.
        let lookup = T::get_cache().try_with(|cache| {
            let cache = &mut *cache.borrow_mut();
            cache.shape_buffer.clear();
            let parameters = source.write_shape(&mut cache.shape_buffer)?;
            Some((parameters, cache.take_entry().ok_or_else(|| Box::from(&*cache.shape_buffer))))
        });
        match lookup {
            Ok(Some((parameters, Ok(mut entry)))) => {
                source.bind_parameters(&mut entry.value, &parameters);
                Ok(Self(Some(entry)))
            }
            Ok(Some((parameters, Err(shape)))) => {
                let mut value = source.parse()?;
                let weight = source.get_weight(&mut value, &parameters).unwrap_or(usize::MAX);
                Ok(Self(Some(Box::new(ShapeCacheEntry { shape, weight, value }))))
            }
            _ => source.parse().map(Self::new_uncached),
        }
    }

    /// Whether the value returns to the cache, and so must stay intact.
    pub fn is_cached(&self) -> bool {
        self.0.as_ref().is_some_and(|entry| entry.weight <= MAX_WEIGHT)
    }

    /// Wraps a value that has no shape.
    #[inline]
    pub fn new_uncached(value: T) -> Self {
        Self(Some(Box::new(ShapeCacheEntry { shape: Box::default(), weight: usize::MAX, value })))
    }
}

impl<T: Cacheable> Deref for CacheGuard<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.as_ref().expect("only drop takes the entry").value
    }
}

impl<T: Cacheable> DerefMut for CacheGuard<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.as_mut().expect("only drop takes the entry").value
    }
}

impl<T: Cacheable> Drop for CacheGuard<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(entry) = self.0.take().filter(|entry| entry.weight <= MAX_WEIGHT) {
            _ = T::get_cache().try_with(|cache| cache.borrow_mut().insert_entry(entry));
        }
    }
}
