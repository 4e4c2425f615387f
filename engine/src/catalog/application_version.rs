//! The version number that an application keeps for its own migrations.

use cladedb_index::{Error, Result};

use super::collections::ExecutionContext;
use crate::store::CATALOG;

/// The catalog key of the version, a little-endian `u32`. No collection name contains `$`.
pub(crate) const APPLICATION_VERSION_KEY: &[u8] = b"$applicationVersion";

impl ExecutionContext<'_> {
    /// Returns the stored version, or 0 if none was set.
    pub fn get_application_version(self) -> Result<u32> {
        let Some(bytes) = self.storage.get(CATALOG, APPLICATION_VERSION_KEY)? else { return Ok(0) };
        let bytes = bytes.try_into();
        bytes.map(u32::from_le_bytes).map_err(|_| {
            Error::Inconsistent("the application version does not have 4 bytes".into())
        })
    }
}
