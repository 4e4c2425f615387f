//! Walks a range of a tree in either direction.
//!
//! The far end of the range is found once for each leaf, so a step compares no keys.

use std::ops::Range;

use cladedb_index::storage::{Cursor, Entry, trailing_row};
use cladedb_index::{Direction, RowId};
use smallvec::SmallVec;

use super::read::{prefetch_sibling, search, value, whole_key};
use crate::store::error::Result;
use crate::store::format::node::BTreeNode;
use crate::store::format::page::PagePointer;
use crate::store::pager::page_reader::PageReader;

const USUAL_KEY_BYTES: usize = 64;

pub struct BTreeCursor<'a> {
    reader: &'a PageReader,
    root: PagePointer,
    ascending: bool,
    /// Where to stop: before this key when ascending, and after it when descending.
    limit: Option<SmallVec<[u8; 32]>>,
    /// The branches above the leaf, each with the child that was taken.
    path: SmallVec<[(BTreeNode<'a>, usize); 6]>,
    leaf: Option<BTreeNode<'a>>,
    /// The entries of the leaf that are still to come.
    left: Range<usize>,
    is_last_leaf: bool,
    /// A corrupt tree may share its pages, and so have more leaves than the file could hold.
    leaves_left: usize,
    key: Vec<u8>,
    /// Whether `key` begins with the prefix of this leaf.
    has_prefix: bool,
}

impl<'a> BTreeCursor<'a> {
    pub fn new(
        reader: &'a PageReader,
        root: PagePointer,
        start: &[u8],
        end: Option<&[u8]>,
        direction: Direction,
    ) -> Result<Box<Self>> {
        let ascending = direction == Direction::Ascending;
        let (from, limit) = if ascending { (Some(start), end) } else { (end, Some(start)) };
        let mut cursor = Box::new(Self {
            reader,
            root,
            ascending,
            limit: limit.map(SmallVec::from_slice),
            path: SmallVec::new(),
            leaf: None,
            left: 0..0,
            is_last_leaf: true,
            leaves_left: reader.page_table.capacity(),
            key: Vec::new(),
            has_prefix: false,
        });
        if !root.is_null() {
            cursor.descend(reader.root(root)?, from)?;
        }
        Ok(cursor)
    }

    /// Goes down to `key`, or else to the edge of `node` that the walk meets first.
    fn descend(&mut self, mut node: BTreeNode<'a>, key: Option<&[u8]>) -> Result<()> {
        while node.level() > 0 {
            let child = match key {
                Some(key) => search(self.reader, node, key)?.child(),
                None if self.ascending => 0,
                None => node.len() - 1,
            };
            node = self.enter(node, child, key)?;
        }
        let (mut near, mut far) = (None, None);
        if let Some(key) = key {
            near = Some(search(self.reader, node, key)?.index);
        }
        if let Some(limit) = &self.limit {
            far = Some(search(self.reader, node, limit)?.index);
        }
        let (start, end) = if self.ascending { (near, far) } else { (far, near) };
        self.left = start.unwrap_or(0)..end.unwrap_or(node.len());
        self.is_last_leaf =
            if self.ascending { self.left.end < node.len() } else { self.left.start > 0 };
        (self.leaf, self.has_prefix) = (Some(node), false);
        Ok(())
    }

    /// The position in the current leaf of a key that is likely to be near.
    #[inline]
    fn index_ahead(&self, leaf: BTreeNode<'a>, key: &[u8]) -> Result<usize> {
        // A step from the end of the leaf would not tell a key behind it from one beyond.
        if self.ascending
            && self.left.start < leaf.len()
            && let Some(index) = leaf.step_to(self.left.start, key)
        {
            return Ok(index);
        }
        Ok(search(self.reader, leaf, key)?.index)
    }

    /// Climbs no higher than it must to reach a key that lies past `node`.
    fn seek_elsewhere(&mut self, mut node: BTreeNode<'a>, key: &[u8]) -> Result<()> {
        while let Some((branch, _)) = self.path.pop() {
            let child = search(self.reader, branch, key)?.child();
            let is_farthest = child == if self.ascending { branch.len() - 1 } else { 0 };
            if !is_farthest || self.path.is_empty() {
                node = self.enter(branch, child, Some(key))?;
                break;
            }
        }
        self.descend(node, Some(key))
    }

    #[inline(always)]
    fn enter(
        &mut self,
        branch: BTreeNode<'a>,
        child: usize,
        key: Option<&[u8]>,
    ) -> Result<BTreeNode<'a>> {
        self.path.push((branch, child));
        let pointer = branch.child(child);
        let page = self.reader.page(pointer)?;
        if let Some(key) = key {
            branch.prefetch_child(child, branch.get_abbreviated_key_for(key), pointer, page);
        }
        self.reader.as_node(page, pointer.page, branch.level() - 1)
    }

    /// Moves to the next leaf, and returns whether there is one.
    fn advance(&mut self) -> Result<bool> {
        while !self.is_last_leaf
            && let Some((branch, child)) = self.path.pop()
        {
            let step = |child: usize| {
                let next = if self.ascending { child + 1 } else { child.wrapping_sub(1) };
                (next < branch.len()).then_some(next)
            };
            let Some(child) = step(child) else { continue };
            if self.leaves_left == 0 {
                return Err(self
                    .reader
                    .make_corruption_error(self.root.page, "its tree reaches pages twice"));
            }
            self.leaves_left -= 1;
            if let Some(next) = step(child) {
                prefetch_sibling(self.reader, branch, next);
            }
            self.path.push((branch, child));
            self.descend(self.reader.child(branch, child)?, None)?;
            return Ok(true);
        }
        self.is_last_leaf = true;
        Ok(false)
    }

    #[inline(always)]
    fn step(&mut self) -> Result<Option<(BTreeNode<'a>, usize)>> {
        self.reader.check_process()?;
        loop {
            let index = if self.ascending { self.left.next() } else { self.left.next_back() };
            if let Some(found) = self.leaf.zip(index) {
                return Ok(Some(found));
            }
            if !self.advance()? {
                return Ok(None);
            }
        }
    }

    #[inline(always)]
    fn entry(&mut self, leaf: BTreeNode<'a>, index: usize) -> Result<Entry<'_, 'a>> {
        let cell = leaf.cell(index);
        if !std::mem::replace(&mut self.has_prefix, true) {
            self.key.clear();
            self.key.reserve(USUAL_KEY_BYTES);
            self.key.extend_from_slice(leaf.prefix());
        }
        self.key.truncate(leaf.prefix().len());
        leaf.append_unprefixed_key(index, &cell, &mut self.key);
        Ok((whole_key(self.reader, &self.key)?, value(self.reader, &cell)?))
    }
}

impl<'a> Cursor<'a> for BTreeCursor<'a> {
    #[inline]
    fn next(&mut self) -> cladedb_index::Result<Option<Entry<'_, 'a>>> {
        let Some((leaf, index)) = self.step()? else { return Ok(None) };
        Ok(Some(self.entry(leaf, index)?))
    }

    fn next_value(&mut self) -> cladedb_index::Result<Option<&'a [u8]>> {
        let Some((leaf, index)) = self.step()? else { return Ok(None) };
        Ok(Some(value(self.reader, &leaf.cell(index))?))
    }

    #[inline]
    fn seek(&mut self, key: &[u8]) -> cladedb_index::Result<()> {
        let Some(leaf) = self.leaf else { return Ok(()) };
        let index = self.index_ahead(leaf, key)?;
        if self.ascending && (index < leaf.len() || self.is_last_leaf) {
            self.left.start = self.left.start.max(index);
        } else if !self.ascending && (index > 0 || self.is_last_leaf) {
            self.left.end = self.left.end.min(index);
        } else {
            self.seek_elsewhere(leaf, key)?;
        }
        Ok(())
    }

    fn next_rows_within(
        &mut self,
        start: &[u8],
        end: Option<&[u8]>,
        rows: &mut Vec<RowId>,
        limit: usize,
    ) -> cladedb_index::Result<()> {
        self.seek(start)?;
        let Some(end) = end else { return self.next_rows(rows, limit) };
        let goal = rows.len().saturating_add(limit);
        while let Some(leaf) = self.leaf {
            let count = self.left.len().min(goal - rows.len());
            let (first, before) = (self.left.start, rows.len());
            let is_past_end = leaf.append_words_below(first..first + count, end, rows);
            self.left.start += rows.len() - before;
            if is_past_end || rows.len() == goal {
                break;
            }
            if !self.left.is_empty() {
                let (key, _) = self.entry(leaf, self.left.start)?;
                if key >= end {
                    break;
                }
                rows.push(trailing_row(key)?);
                self.left.start += 1;
            } else if !self.advance()? {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn next_rows(&mut self, rows: &mut Vec<RowId>, limit: usize) -> cladedb_index::Result<()> {
        let end = rows.len().saturating_add(limit);
        while rows.len() < end {
            if let Some(leaf) = self.leaf.filter(|_| self.ascending) {
                let count = self.left.len().min(end - rows.len());
                let indexes = self.left.start..self.left.start + count;
                self.left.start += leaf.append_trailing_words(indexes, rows);
                if rows.len() == end {
                    break;
                }
            }
            let Some((leaf, index)) = self.step()? else { break };
            rows.push(match leaf.trailing_word(index) {
                Some(row) => row,
                None => trailing_row(self.entry(leaf, index)?.0)?,
            });
        }
        Ok(())
    }
}
