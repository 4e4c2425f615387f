//! The text indexes. Each stems English words and stores positions, and none copies the text.

pub mod clade;
pub mod fts5;
#[cfg(feature = "tantivy")]
pub mod tantivy;

use anyhow::Result;

use crate::datasets::text::{QueryKind, TextRequest};
use crate::harness::runner::Candidate;

pub trait TextEngine {
    /// Returns the engine's ways to answer requests of `kind`.
    fn list_candidates(&self, kind: QueryKind) -> Vec<Candidate>;

    /// Replaces the index, and returns the nanoseconds that building the new one took.
    fn rebuild_index(&mut self) -> Result<f64>;

    /// Compacts the index for reading, if the engine can, and returns its size in bytes.
    fn finish_index(&mut self) -> Result<u64>;

    /// Answers `requests` on one snapshot, in the way of the candidate `schema`.
    fn answer_requests(&self, schema: &str, requests: &[&TextRequest]) -> Result<Vec<u64>>;
}
