//! Turns operations into versions: the state under the writer lock, the log record, checkpoints
//! and recovery.

pub(crate) mod apply;
pub(crate) mod checkpoint;
pub(crate) mod checkpoint_job;
pub(crate) mod limits;
pub(crate) mod log_record;
pub(crate) mod manifest;
pub(crate) mod read_only;
pub(crate) mod recovery;
pub(crate) mod retired_extents;
pub(crate) mod salvage_recovery;
pub(crate) mod shrink;
pub(crate) mod state;
pub(crate) mod transaction_state;
