//! Makes a scan yield the rows of each tie group in ascending row order, as sorts require.
//!
//! A tie group is the entries that share a key prefix: the encoded sort fields. A short group is
//! buffered and sorted. A long one gets an ascending scan of its own, so that a page of results
//! does not have to read the whole group.

use super::keys::Keys;
use crate::contract::context::ReadContext;
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::RowId;
use crate::storage::rows::RowIdStream;

/// A group with more entries than this gets its own scan.
const MAX_BUFFERED_ROWS: usize = 32;
/// About how many index entries can be read in the time that one document's keys take to compute.
const ENTRIES_PER_DOCUMENT: u64 = 32;
/// The least number of rows that are read or sorted at a time.
const MIN_BATCH_ROWS: usize = 256;

/// Which entries of a scan tie in the requested order.
pub(crate) enum TieKey<'a> {
    /// None do.
    Unique,
    /// Those with equal keys, whose rows ascend in the tree.
    WholeKey,
    /// Those with a common prefix, whose rows are in any order in the tree.
    Prefix(PrefixTies<'a>),
}

type PrefixLength<'a> = Box<dyn Fn(&[u8]) -> Result<usize> + 'a>;
type KeyGenerator<'a> = Box<dyn Fn(DocRef<'_>, &mut Keys) + 'a>;

/// How to find the members of a group that spans several keys.
pub(crate) struct PrefixTies<'a> {
    /// The length of an entry's prefix. No prefix may be the beginning of another.
    pub get_prefix_length: PrefixLength<'a>,
    /// Adds the keys that a document has in the scanned tree.
    pub add_keys: KeyGenerator<'a>,
    pub context: ReadContext<'a>,
}

/// An ascending scan of one long tie group.
pub(super) trait GroupScan: RowIdStream {
    /// The number of entries in the scanned ranges.
    fn count_group_keys(&self) -> Result<u64>;

    /// Whether the scan yields the row of `entry`.
    fn contains_entry(&self, entry: &[u8]) -> bool;
}

/// The tie group that a scan is reading.
pub(super) struct TieSorter<'a, S> {
    /// `None` if a group is one whole key.
    prefix_ties: Option<PrefixTies<'a>>,
    prefix: Vec<u8>,
    buffer: Vec<RowId>,
    long_group: Option<LongGroup<S>>,
}

impl<'a, S: GroupScan> TieSorter<'a, S> {
    pub fn new(prefix_ties: Option<PrefixTies<'a>>) -> Self {
        Self { prefix_ties, prefix: Vec::new(), buffer: Vec::new(), long_group: None }
    }

    /// Whether a group spans several keys, so that its rows need sorting in either direction.
    pub fn spans_keys(&self) -> bool {
        self.prefix_ties.is_some()
    }

    /// Adds an entry. If it starts a group, the previous group is appended to `rows`.
    #[inline]
    pub fn push_entry(&mut self, entry: &[u8], row: RowId, rows: &mut Vec<RowId>) -> Result<()> {
        if self.buffer.is_empty() || !entry.starts_with(&self.prefix) {
            self.flush_group(rows);
            let length = match &self.prefix_ties {
                Some(ties) => (ties.get_prefix_length)(entry)?,
                None => entry.len().saturating_sub(size_of::<RowId>()),
            };
            entry.get(..length).unwrap_or(entry).clone_into(&mut self.prefix);
        }
        self.buffer.push(row);
        Ok(())
    }

    /// Appends the buffered group, which must be complete, to `rows`.
    #[inline]
    pub fn flush_group(&mut self, rows: &mut Vec<RowId>) {
        self.buffer.sort_unstable();
        rows.append(&mut self.buffer);
    }

    /// The prefix of the current group, if the group is too long to buffer.
    #[inline]
    pub fn get_overflowed_prefix(&self) -> Option<&[u8]> {
        (self.buffer.len() > MAX_BUFFERED_ROWS).then_some(&self.prefix)
    }

    /// Discards the buffer in favor of `scan`, an ascending scan of the whole current group.
    pub fn start_long_group(&mut self, scan: S) {
        self.buffer.clear();
        self.long_group = Some(LongGroup { scan, state: GroupState::Unread, probed_documents: 0 });
    }

    pub fn has_long_group(&self) -> bool {
        self.long_group.is_some()
    }

    /// Appends the next rows of the long group, or none at its end. Returns the keys examined.
    pub fn read_long_group(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<u64> {
        let Some(group) = &mut self.long_group else { return Ok(0) };
        let (first, examined_before) = (rows.len(), group.count_examined_keys());
        match &self.prefix_ties {
            Some(ties) => group.fill_sorted(ties, rows, limit)?,
            None => group.scan.fill(rows, limit)?,
        }
        let examined = group.count_examined_keys() - examined_before;
        if rows.len() == first {
            self.long_group = None;
        }
        Ok(examined)
    }
}

struct LongGroup<S> {
    scan: S,
    state: GroupState,
    probed_documents: u64,
}

/// The progress through a group that spans several keys.
enum GroupState {
    Unread,
    /// A group that holds a large fraction of the collection has its lowest rows among the first
    /// documents. They are tested in row order, until that has cost as much as reading the group.
    Probing {
        next_row: RowId,
        document_budget: u64,
    },
    /// The rows that remain. The last `sorted_count` are the lowest, in descending order.
    Loaded {
        rows: Vec<RowId>,
        sorted_count: usize,
        next_sort_size: usize,
    },
}

impl<S: GroupScan> LongGroup<S> {
    fn count_examined_keys(&self) -> u64 {
        self.scan.keys_examined() + self.probed_documents
    }

    fn fill_sorted(
        &mut self,
        ties: &PrefixTies<'_>,
        output: &mut Vec<RowId>,
        limit: usize,
    ) -> Result<()> {
        let first = output.len();
        while output.len() == first {
            match &mut self.state {
                GroupState::Unread => {
                    let document_budget = self.scan.count_group_keys()? / ENTRIES_PER_DOCUMENT;
                    self.state = GroupState::Probing { next_row: 0, document_budget };
                }
                &mut GroupState::Probing { next_row, document_budget }
                    if self.probed_documents >= document_budget =>
                {
                    self.load_rows(next_row)?;
                }
                GroupState::Probing { next_row, document_budget } => {
                    let count = (*document_budget - self.probed_documents).min(limit as u64);
                    let mut keys = Keys::new(0);
                    for item in ties.context.documents(*next_row)?.take(count as usize) {
                        let (row, document) = item?;
                        keys.restart(row);
                        (ties.add_keys)(document, &mut keys);
                        if keys.entries().any(|entry| self.scan.contains_entry(entry)) {
                            output.push(row);
                        }
                        *next_row = row.saturating_add(1);
                    }
                    self.probed_documents += count;
                }
                GroupState::Loaded { rows, sorted_count, next_sort_size } => {
                    if *sorted_count == 0 && !rows.is_empty() {
                        *sorted_count = rows.len().min(*next_sort_size);
                        *next_sort_size = next_sort_size.saturating_mul(16);
                        let start = rows.len() - *sorted_count;
                        rows.select_nth_unstable_by(start, |a, b| b.cmp(a));
                        rows[start..].sort_unstable_by(|a, b| b.cmp(a));
                    }
                    let count = limit.min(*sorted_count);
                    *sorted_count -= count;
                    output.extend(rows.drain(rows.len() - count..).rev());
                    break;
                }
            }
        }
        Ok(())
    }

    /// Reads the whole group, and keeps the rows from `first_row` on.
    fn load_rows(&mut self, first_row: RowId) -> Result<()> {
        let mut rows = Vec::new();
        loop {
            let length = rows.len();
            self.scan.fill(&mut rows, MIN_BATCH_ROWS)?;
            if rows.len() == length {
                break;
            }
        }
        rows.retain(|row| *row >= first_row);
        self.state = GroupState::Loaded { rows, sorted_count: 0, next_sort_size: MIN_BATCH_ROWS };
        Ok(())
    }
}
