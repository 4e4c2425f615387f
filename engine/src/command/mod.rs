//! MongoDB's command documents, run against the same reads and writes as the typed API.
//!
//! A command is one snapshot or one transaction. Its handler appends the fields of the reply, and
//! `ok` is added by `reply`.

mod aggregate;
mod arguments;
mod batch;
mod changes;
mod dispatch;
mod read;
mod reply;
mod schema;
mod schema_change;
mod view;
mod write;
