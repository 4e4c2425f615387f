//! The adapters that run a workload on cladedb and on each peer.

pub mod application;
pub mod embedded;
pub mod sql;
pub mod text;
pub mod tree;
