//! Opening for salvage: loads whatever corruption has left, and writes nothing.
//!
//! That is the pages that the file still has, the catalog or else its replica, the log up to its
//! first broken record, and of that the operations that meet no corrupt page.

use std::sync::Arc;

use super::limits::MemoryLimits;
use super::manifest::{read_replica, verify_catalog};
use super::read_only::read_log;
use super::recovery::{count_stored_pages, load_checkpoint};
use super::state::StoreState;
use crate::store::error::{Result, StoreError};
use crate::store::format::codec;
use crate::store::format::meta::Superblock;
use crate::store::pager::files::StoreFiles;

pub struct SalvagedState {
    pub state: StoreState,
    /// Why the last commits of the log are missing.
    pub log_error: Option<StoreError>,
    /// Why the catalog was rebuilt from the replica.
    pub catalog_error: Option<StoreError>,
}

pub fn open_for_salvage(files: StoreFiles, limits: MemoryLimits) -> Result<SalvagedState> {
    let (superblock, files, mut commits) =
        (Superblock::read(&files.data)?, Arc::new(files), Vec::new());
    let log_error = read_log(&files, &superblock, &mut commits).err();
    let stored_pages = count_stored_pages(&files)?.min(superblock.pages.into()) as u32;
    let mut state = load_checkpoint(&files, superblock, limits, stored_pages)?;
    let catalog_error = verify_catalog(state.get_table_reader()).err();
    if catalog_error.is_some()
        && let Some(replica) = read_replica(&state.page_writer.reader, &superblock)?
    {
        replay_intact_operations(&mut state, &replica.operations)?;
    }
    for commit in commits {
        replay_intact_operations(&mut state, &commit.operations)?;
    }
    Ok(SalvagedState { state, log_error, catalog_error })
}

fn replay_intact_operations(state: &mut StoreState, mut operations: &[u8]) -> Result<()> {
    while !operations.is_empty() {
        // Each is a version of its own, so that a failure leaves nothing half made.
        match state.apply(codec::take(&mut operations)?) {
            Ok(_) => drop(state.install_version(state.sequence() + 1)),
            Err(error) if error.is_corruption() => state.roll_back(),
            Err(error) => return Err(error),
        }
        state.reclaim(false);
    }
    Ok(())
}
