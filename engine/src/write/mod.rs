//! Every change of documents or schema, including the bulk load. No other module has access to a
//! store transaction.
//!
//! A [`StatementContext`] is a store transaction with its catalog. A [`Statement`] is atomic: one
//! that fails before its first write leaves the transaction unchanged, and one that fails or
//! panics later aborts it.

mod buffers;
mod bulk_load;
mod change_feed;
mod clustering_order;
mod context;
mod document;
mod document_spool;
mod expiry;
mod index_catch_up;
mod modify;
mod savepoint;
mod schema;
mod schema_change;
mod statement;
mod statement_runner;

pub(crate) use bulk_load::compact_store;
pub(crate) use cladedb_index::serialize_document as serialize;
pub(crate) use context::StatementContext;
pub(crate) use document::normalize_document;
pub(crate) use document_spool::DocumentSpool;
pub(crate) use expiry::ExpiryScan;
pub use modify::ReturnDocument;
pub(crate) use modify::{DocumentReceiver, ModifyAction, ModifyOutcome};
pub(crate) use schema::indexes_to_restore;
pub(crate) use statement::{Statement, admit_batch};
