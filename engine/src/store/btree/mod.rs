//! Counted copy-on-write B+trees of byte strings. A tree is the pointer to its root, null if empty.
//!
//! Key `i` of a branch is greater than every key under child `i - 1`, and no greater than any under
//! child `i`. Its first key only keeps the node sorted: lesser keys go to the first child too. Each
//! pointer counts the entries below it, and each long key and large value owns its overflow extent.

mod cursor;
mod read;
mod rows;
mod splice;
mod write;

pub use cursor::BTreeCursor;
pub use read::{get, prefetch_leaf, rank, value, whole_key};
pub use rows::{get_row, get_rows, last_row, prefetch_row};
pub use write::{delete, delete_range, put, put_sorted};
