//! The records of the tree index, byte by byte. All numbers are little-endian.
//!
//! | Table | Record |
//! |---|---|
//! | parents, by row | parent row + 1 (4), packed tight because walks up the tree read only these |
//! | nodes, by row | opening block (3), closing block (3) |
//! | values, by row | for each roll-up field a tag (1) and a number (8), apart because no move changes them |
//! | leaf blocks | length (1), zero (1), markers: row (4), kind (1) |
//! | inner blocks | length (1), level - 1 (1), entries: child, net, least, nodes (4 each), summaries |
//! | links, by block number | the parent of that leaf block (4), and of that inner block (4) |
//!
//! Bytes past a block's last item are zero, so tables of zeros are an empty tree. Inner record 0
//! is no block: it holds each kind's highest number and the head of its free list, which runs
//! through the links.

use crate::document::sum::Sum;
use crate::error::{Error, Result};
use crate::storage::{Layout, MAX_RECORD_BYTES, MAX_ROW, RowId};

pub(super) const NODES: u32 = 0;
pub(super) const LEAVES: u32 = 1;
pub(super) const INNER: u32 = 2;
pub(super) const LINKS: u32 = 3;
pub(super) const PARENTS: u32 = 4;
pub(super) const VALUES: u32 = 5;
pub(super) const UNRESOLVED_PARENTS: u32 = 6;
/// These two are optional; see `auxiliary_tables`.
pub(super) const ORDER_ARRAYS: u32 = 7;
pub(super) const COLLATED_IDS: u32 = 8;

/// The number of the root, which is an inner block and never moves.
pub(super) const ROOT: u32 = 1;
/// No tree is this tall, so a climb that gets here is going round in damaged links.
pub(super) const MAX_LEVEL: u8 = 40;
pub(super) const HEADER_BYTES: usize = 2;
pub(super) const TOKEN_BYTES: usize = 5;
pub(super) const LINK_BYTES: usize = 8;
pub(super) const BLOCK_NUMBER_BYTES: usize = 3;
pub(super) const OPENING_AT: usize = 0;
pub(super) const PARENT_BYTES: usize = 4;
pub(super) const CLOSING_AT: usize = OPENING_AT + BLOCK_NUMBER_BYTES;
pub(super) const NODE_BYTES: usize = CLOSING_AT + BLOCK_NUMBER_BYTES;
pub(super) const ENTRY_NODES_AT: usize = 12;
pub(super) const ENTRY_SUMMARIES_AT: usize = 16;

/// The most roll-up fields that one index can have.
pub const MAX_ROLLUP_FIELDS: usize = 8;

/// The error for tables that contradict themselves.
#[cold]
pub(super) fn damaged(detail: &str) -> Error {
    Error::Inconsistent(format!("a tree index {detail}; rebuild the index"))
}

/// Refuses a block number that a node's record cannot hold.
pub(super) fn check_block_number(number: u32) -> Result<u32> {
    if number >> (8 * BLOCK_NUMBER_BYTES) == 0 {
        return Ok(number);
    }
    Err(Error::LimitExceeded("a tree index holds at most 16,777,215 blocks of nodes".into()))
}

/// The four bytes at `at`, or zero past the end.
#[inline]
pub(super) fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word))
}

/// The sizes of the records, which follow from the number of roll-up fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct RecordLayout {
    pub fields: usize,
    pub leaf_capacity: usize,
    pub fan_out: usize,
}

impl RecordLayout {
    pub fn new(fields: usize) -> Self {
        let stride = ENTRY_SUMMARIES_AT + fields * SUMMARY_BYTES;
        let fitting = |blocks_a_page| (MAX_RECORD_BYTES / blocks_a_page - HEADER_BYTES) / stride;
        let fan_out = if fitting(2) >= 16 { fitting(2) } else { fitting(1) };
        // Thirteen leaf blocks of 62 markers fill a page.
        Self { fields, leaf_capacity: 62, fan_out: fan_out.min(31) }
    }

    #[inline]
    pub fn stride(&self, level: u8) -> usize {
        if level == 0 { TOKEN_BYTES } else { ENTRY_SUMMARIES_AT + self.fields * SUMMARY_BYTES }
    }

    #[inline]
    pub fn capacity(&self, level: u8) -> usize {
        if level == 0 { self.leaf_capacity } else { self.fan_out }
    }

    /// The fewest items in a block that is not alone on its level.
    pub fn least_fill(&self, level: u8) -> usize {
        (self.capacity(level) / 8).max(2)
    }

    pub fn block_bytes(&self, level: u8) -> usize {
        HEADER_BYTES + self.capacity(level) * self.stride(level)
    }

    #[inline]
    pub fn value_bytes(&self) -> usize {
        self.fields * NUMBER_BYTES
    }

    pub fn tables(&self) -> Vec<Layout> {
        let widths = [
            NODE_BYTES,
            self.block_bytes(0),
            self.block_bytes(1),
            LINK_BYTES,
            PARENT_BYTES,
            self.value_bytes().max(1),
        ];
        widths.map(|width| Layout::Array(width as u16)).into_iter().chain([Layout::Tree]).collect()
    }
}

/// A block of markers, at level 0, or of entries for the blocks one level down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TourBlock {
    pub level: u8,
    pub number: u32,
}

impl TourBlock {
    #[inline]
    pub fn leaf(number: u32) -> Self {
        Self { level: 0, number }
    }

    #[inline]
    pub fn is_root(self) -> bool {
        self.level > 0 && self.number == ROOT
    }

    #[inline]
    pub fn table(self) -> u32 {
        if self.level == 0 { LEAVES } else { INNER }
    }

    /// Where this block's parent is within its record of links.
    #[inline]
    pub fn link_at(self) -> usize {
        if self.level == 0 { 0 } else { 4 }
    }

    /// Where, in inner record 0, this kind's highest number is. Its free list follows.
    pub fn allocator_at(self) -> usize {
        2 * self.link_at()
    }

    #[inline]
    pub fn child(self, entry: ChildEntry<'_>) -> Self {
        Self { level: self.level - 1, number: entry.child() }
    }

    pub fn header(self, length: usize) -> [u8; HEADER_BYTES] {
        [length as u8, self.level.saturating_sub(1)]
    }
}

/// One step of the tour: entering a node, leaving it, or both at once for a leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TourToken {
    pub row: RowId,
    kind: u8,
}

impl TourToken {
    const OPENS: u8 = 1;
    const CLOSES: u8 = 2;

    pub fn enter(row: RowId) -> Self {
        Self { row, kind: Self::OPENS }
    }

    pub fn leave(row: RowId) -> Self {
        Self { row, kind: Self::CLOSES }
    }

    pub fn leaf(row: RowId) -> Self {
        Self { row, kind: Self::OPENS | Self::CLOSES }
    }

    #[inline]
    pub fn decode(&[a, b, c, d, kind]: &[u8; TOKEN_BYTES]) -> Self {
        Self { row: RowId::from_le_bytes([a, b, c, d]), kind }
    }

    /// The markers in the items of a leaf block.
    #[inline]
    pub fn all(items: &[u8]) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        items.as_chunks().0.iter().map(Self::decode)
    }

    pub fn encode(self) -> [u8; TOKEN_BYTES] {
        let [a, b, c, d] = self.row.to_le_bytes();
        [a, b, c, d, self.kind]
    }

    #[inline]
    pub fn opens(self) -> bool {
        self.kind & Self::OPENS != 0
    }

    #[inline]
    pub fn closes(self) -> bool {
        self.kind & Self::CLOSES != 0
    }

    /// Notes in its node's record that the marker is in `block`.
    #[inline]
    pub fn link_to(self, block: TourBlock, record: &mut [u8]) {
        let number = &block.number.to_le_bytes()[..BLOCK_NUMBER_BYTES];
        if self.opens() {
            record[OPENING_AT..CLOSING_AT].copy_from_slice(number);
        }
        if self.closes() {
            record[CLOSING_AT..NODE_BYTES].copy_from_slice(number);
        }
    }

    /// The depth after the marker, less the depth before it.
    #[inline]
    pub fn net(self) -> i64 {
        i64::from(self.opens()) - i64::from(self.closes())
    }
}

/// What an inner block knows of one child block.
#[derive(Clone, Copy)]
pub(super) struct ChildEntry<'a>(pub &'a [u8]);

impl<'a> ChildEntry<'a> {
    #[inline]
    pub fn child(self) -> u32 {
        word(self.0, 0)
    }

    #[inline]
    pub fn span(self) -> RangeSummary {
        let signed = |at| i64::from(word(self.0, at) as i32);
        RangeSummary {
            net: signed(4),
            least: signed(8),
            nodes: word(self.0, ENTRY_NODES_AT).into(),
        }
    }

    #[inline]
    pub fn summary(self, field: usize) -> &'a [u8] {
        &self.0[ENTRY_SUMMARIES_AT + field * SUMMARY_BYTES..][..SUMMARY_BYTES]
    }
}

/// The shape of a stretch of the tour. Depths are relative to the gap before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RangeSummary {
    /// The depth of the gap after it.
    pub net: i64,
    /// The least depth of any gap, those at its ends included.
    pub least: i64,
    /// The nodes that open in it.
    pub nodes: u64,
}

impl RangeSummary {
    /// Extends the stretch over consecutive items of a block.
    #[inline]
    pub fn extend(&mut self, shape: &RecordLayout, level: u8, items: &[u8]) {
        if level == 0 {
            for marker in TourToken::all(items) {
                self.net += marker.net();
                self.least = self.least.min(self.net);
                self.nodes += u64::from(marker.opens());
            }
        } else {
            for next in
                items.chunks_exact(shape.stride(level)).map(|entry| ChildEntry(entry).span())
            {
                self.least = self.least.min(self.net + next.least);
                self.net += next.net;
                self.nodes += next.nodes;
            }
        }
    }

    /// The start of the entry for a child block with this span.
    pub fn encode(self, child: u32) -> [u8; ENTRY_SUMMARIES_AT] {
        let words = [child, self.net as u32, self.least as u32, self.nodes as u32];
        std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
    }
}

/// What a node hangs from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parent {
    /// Nothing: it is a root.
    None,
    NodeRecord(RowId),
    /// An id that no document has, so the node waits after the last root.
    Missing,
}

impl Parent {
    #[inline]
    pub fn decode(record: &[u8]) -> Self {
        match word(record, 0).checked_sub(1) {
            None => Self::None,
            Some(row @ ..=MAX_ROW) => Self::NodeRecord(row),
            Some(_) => Self::Missing,
        }
    }

    pub fn encode(self) -> [u8; 4] {
        match self {
            Self::None => 0,
            Self::NodeRecord(row) => row + 1,
            Self::Missing => u32::MAX,
        }
        .to_le_bytes()
    }

    #[inline]
    pub fn row(self) -> Option<RowId> {
        if let Self::NodeRecord(row) = self { Some(row) } else { None }
    }
}

/// The record of one row. A leaf's one marker is both its opening and its closing.
#[derive(Clone, Copy)]
pub(super) struct NodeRecord<'a>(pub &'a [u8]);

impl NodeRecord<'_> {
    /// The block whose number is at [`OPENING_AT`] or [`CLOSING_AT`].
    #[inline]
    pub fn block(self, at: usize) -> TourBlock {
        let number = self.0.get(at..).and_then(<[u8]>::first_chunk);
        TourBlock::leaf(number.map_or(0, |&[a, b, c]| u32::from_le_bytes([a, b, c, 0])))
    }
}

pub(super) const NUMBER_BYTES: usize = 9;
pub(super) const SUMMARY_BYTES: usize = 4 + 2 * NUMBER_BYTES + Sum::BYTES;
