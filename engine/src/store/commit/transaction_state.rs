//! The changes of the open transaction, apart from its pages.
//!
//! A transaction keeps a list of its operations for the log. One that outgrows its share of the
//! memory budget drops the list, spills its frames, and commits by checkpoint instead.

use std::any::Any;
use std::sync::Arc;

use super::log_record::LogOperation;
use crate::store::error::Result;
use crate::store::format::codec;
use crate::store::table::TableDirectory;

/// What the layer above keeps with each version, so that a reader need not parse it.
pub type VersionMetadata = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransactionStatus {
    /// Equal to the newest version, so there is nothing to roll back.
    Clean,
    Dirty,
    /// A change is under way or has failed. Only a rollback is allowed.
    Aborted,
}

/// How the open transaction becomes durable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CommitMode {
    /// By appending its operations to the log.
    Log,
    /// By a checkpoint, because it has discarded its log record.
    Checkpoint,
}

pub struct TransactionState {
    pub status: TransactionStatus,
    commit_mode: CommitMode,
    pub tables: TableDirectory,
    /// `None` while it is that of the newest version.
    pub version_metadata: Option<VersionMetadata>,
    /// The payload of the log record.
    pub operations: Vec<u8>,
}

impl TransactionState {
    pub fn new(tables: TableDirectory) -> Self {
        Self {
            status: TransactionStatus::Clean,
            commit_mode: CommitMode::Log,
            tables,
            version_metadata: None,
            operations: Vec::new(),
        }
    }

    #[inline]
    pub fn is_logged(&self) -> bool {
        self.commit_mode == CommitMode::Log
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.is_logged() || !self.operations.is_empty() || self.version_metadata.is_some()
    }

    #[inline]
    pub fn mark_dirty(&mut self) {
        if self.status == TransactionStatus::Clean {
            self.status = TransactionStatus::Dirty;
        }
    }

    /// Appends `operation` to the log record, unless that would exceed `max_bytes`.
    #[inline]
    pub fn log_operation(&mut self, operation: &LogOperation<'_>, max_bytes: usize) -> Result<()> {
        if self.operations.len() + operation.payload_bytes() > max_bytes {
            self.stop_logging();
        }
        if self.is_logged() {
            codec::append(operation, &mut self.operations)?;
        }
        Ok(())
    }

    pub fn stop_logging(&mut self) {
        self.mark_dirty();
        (self.commit_mode, self.operations) = (CommitMode::Checkpoint, Vec::new());
    }

    /// Starts the next transaction. `tables` must equal those of the newest version.
    #[inline]
    pub fn reset(&mut self) {
        (self.status, self.commit_mode) = (TransactionStatus::Clean, CommitMode::Log);
        self.version_metadata = None;
        self.operations.clear();
    }
}
