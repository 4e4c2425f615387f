//! One module for each subcommand, or group of subcommands, with its arguments.

pub mod changes;
pub mod exec;
pub mod explain;
pub mod export;
pub mod find;
pub mod import;
pub mod maintain;
pub mod shell;
pub mod tree;
