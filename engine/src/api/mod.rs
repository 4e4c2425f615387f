//! The public handles, each with its methods in one module.
//!
//! A handle converts its arguments, gets a snapshot or a transaction from its [`access`], and calls
//! the executor or `write`. Handles create each other, so these modules may import each other.

pub(crate) mod access;
mod application_version;
pub(crate) mod bulk_load;
pub(crate) mod change_feed;
pub(crate) mod closure;
pub(crate) mod collection;
pub(crate) mod commit_watcher;
pub(crate) mod cursor;
pub(crate) mod database;
pub(crate) mod decode;
pub(crate) mod id;
pub(crate) mod maintenance;
pub(crate) mod operand;
pub(crate) mod options;
pub(crate) mod snapshot;
pub(crate) mod transaction;
pub(crate) mod tree;
pub(crate) mod view;
