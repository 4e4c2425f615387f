//! Building blocks that several index kinds share: keyed tables, key bounds and the bulk loader.

pub(crate) mod bounds;
pub(crate) mod bulk_loader;
pub mod keyed;
pub(crate) mod literal;
pub(crate) mod multikey_paths;
