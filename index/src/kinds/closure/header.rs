//! The one record that counts the pairs and lists the recent leaves.
//!
//! A new leaf has its ancestors stored at once, but joins their descendants only together with
//! other leaves. That rewrites a block once for many inserts, not once for each. Readers add the
//! recent leaves themselves. None is left when a transaction ends or another kind of change begins.

use super::block::NodeId;
use crate::contract::context::{ReadContext, WriteContext};
use crate::error::Result;
use crate::storage::Layout;

const TABLE: u32 = 2;
/// Each costs one look-up in a listing of descendants.
pub(super) const MOST_RECENT_LEAVES: usize = 64;
/// The total, then the number of recent leaves, and then the leaves.
const HEADER_BYTES: usize = 9;
pub(super) const LAYOUT: Layout = Layout::Array((HEADER_BYTES + 4 * MOST_RECENT_LEAVES) as u16);

#[derive(Clone, Copy, Default)]
pub(super) struct ClosureHeader<'a> {
    /// The number of pairs, with those of the recent leaves.
    pub(super) total: u64,
    leaves: &'a [[u8; 4]],
}

impl<'a> ClosureHeader<'a> {
    #[inline]
    pub(super) fn read(context: ReadContext<'a>) -> Result<Self> {
        let header = context.record(TABLE, 0)?.split_first_chunk::<HEADER_BYTES>();
        Ok(header.map_or_else(Self::default, |(&[total @ .., count], rest)| {
            let leaves = rest.as_chunks().0;
            let leaves = &leaves[..leaves.len().min(count.into())];
            Self { total: u64::from_le_bytes(total), leaves }
        }))
    }

    #[inline]
    pub(super) fn recent_leaves(self) -> impl ExactSizeIterator<Item = NodeId> + 'a {
        self.leaves.iter().map(|leaf| NodeId::from_le_bytes(*leaf))
    }

    pub(super) fn set_total(context: &mut WriteContext<'_>, total: u64) -> Result<()> {
        context.patch(TABLE, 0, 0, &total.to_le_bytes())
    }

    /// Lists a leaf after the `count` that are there, and sets the total.
    pub(super) fn push_leaf(
        context: &mut WriteContext<'_>,
        count: usize,
        leaf: NodeId,
        total: u64,
    ) -> Result<()> {
        let mut header = [count as u8 + 1; HEADER_BYTES];
        header[..8].copy_from_slice(&total.to_le_bytes());
        context.patch(TABLE, 0, 0, &header)?;
        context.patch(TABLE, 0, HEADER_BYTES + 4 * count, &leaf.to_le_bytes())
    }

    /// Forgets the `count` leaves that are there.
    pub(super) fn clear_leaves(context: &mut WriteContext<'_>, count: usize) -> Result<()> {
        context.patch(TABLE, 0, HEADER_BYTES - 1, &[0; 1 + 4 * MOST_RECENT_LEAVES][..=4 * count])
    }
}
