//! Reading the catalog from the store.

use cladedb_index::storage::{Direction, Storage};
use cladedb_index::{Error, Result};

use super::application_version::APPLICATION_VERSION_KEY;
use super::collections::Catalog;
use super::kind_registry::Kinds;
use super::record::CollectionRecord;
use crate::store::CATALOG;

impl Catalog {
    /// Parses every record, and opens the indexes whose kinds are known.
    pub fn load(storage: &dyn Storage, kinds: Kinds, memory_budget: usize) -> Result<Self> {
        let mut catalog = Self::new(kinds, memory_budget);
        let mut records = storage.range(CATALOG, &[], None, Direction::Ascending)?;
        while let Some((name, bytes)) = records.next()? {
            if name == APPLICATION_VERSION_KEY {
                continue;
            }
            let name = str::from_utf8(name)
                .map_err(|_| Error::Inconsistent("a collection's name is not UTF-8".into()))?;
            catalog.set_collection(name, Some(CollectionRecord::decode(bytes)?), storage)?;
        }
        Ok(catalog)
    }
}
