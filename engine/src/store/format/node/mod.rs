//! The one format of tree nodes. A branch is a node whose values are pointers.
//!
//! ```text
//! header | prefix | abbreviated keys | ends | cells
//! ```
//!
//! The keys share the *prefix*. A key's next four bytes are its *abbreviated key*, kept as an
//! integer in a packed array that a search compares in vector registers. A *cell* holds a cell
//! header, the rest of the key (its *key suffix*), and the value; `ends` says where each cell
//! stops. Nothing is stored that a node can do without:
//!
//! - if all the entries have one cell header, it is in the header and not in the cells;
//! - if the cells also have one size, there are no ends;
//! - if a leaf's abbreviated keys are consecutive, as row numbers are, there are no abbreviated
//!   keys.
//!
//! There are no gaps, so a node never needs compacting. The prefix is empty or leaves every key a
//! whole abbreviated key. [`BTreeNode::validate`] proves once what the accessors then rely on.

mod edit;
mod layout;
mod pack;
mod rows;
mod search;

pub use edit::NodeSplice;
pub use layout::{
    BTreeNode, INLINE_ENTRY_BYTES, INLINE_KEY_BYTES, NodeCell, NodeEntry, compute_table_tag,
    get_key_overflow, set_table_tag,
};
pub use pack::{FillPolicy, Packing};
pub use rows::RowBranch;
pub use search::SearchPosition;
