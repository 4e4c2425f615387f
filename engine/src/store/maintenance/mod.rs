//! Operations on a whole store: integrity check, salvage, backup and compaction.

mod backup;
mod integrity_check;
mod salvage;
