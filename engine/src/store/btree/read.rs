//! Point reads of a tree: the value of a key, or its rank.

use crate::store::error::Result;
use crate::store::format::node;
use crate::store::format::node::{BTreeNode, NodeCell, SearchPosition};
use crate::store::format::page::{PageBytes, PagePointer};
use crate::store::pager::page_reader::PageReader;
use crate::store::prefetch::prefetch_lines;

#[inline(always)]
pub(super) fn search<'a>(
    reader: &'a PageReader,
    node: BTreeNode<'a>,
    key: &[u8],
) -> Result<SearchPosition> {
    node.search(key, |overflow| reader.read_overflow(overflow))
}

#[inline(always)]
pub fn value<'a>(reader: &'a PageReader, cell: &NodeCell<'a>) -> Result<&'a [u8]> {
    if cell.has_overflow_value {
        reader.read_overflow(PagePointer::decode(cell.value))
    } else {
        Ok(cell.value)
    }
}

/// The key that `stored` stands for.
#[inline]
pub fn whole_key<'a>(reader: &'a PageReader, stored: &'a [u8]) -> Result<&'a [u8]> {
    node::get_key_overflow(stored).map_or(Ok(stored), |overflow| reader.read_overflow(overflow))
}

/// The child of a branch that covers `key`, requested but not yet touched.
#[inline(always)]
fn step<'a>(
    reader: &'a PageReader,
    branch: BTreeNode<'a>,
    key: &[u8],
) -> Result<(PagePointer, &'a PageBytes)> {
    let index = search(reader, branch, key)?.child();
    let pointer = branch.child(index);
    let page = reader.page(pointer)?;
    branch.prefetch_child(index, branch.get_abbreviated_key_for(key), pointer, page);
    Ok((pointer, page))
}

/// The leaf that covers `key` in a tree that is not empty, requested but not yet touched.
#[inline(always)]
fn leaf_for<'a>(
    reader: &'a PageReader,
    root: PagePointer,
    key: &[u8],
) -> Result<(PagePointer, &'a PageBytes)> {
    let node = reader.root(root)?;
    let (mut pointer, mut page) = (root, node.page());
    for level in (1..=node.level()).rev() {
        (pointer, page) = step(reader, reader.as_node(page, pointer.page, level)?, key)?;
    }
    Ok((pointer, page))
}

pub fn get<'a>(reader: &'a PageReader, root: PagePointer, key: &[u8]) -> Result<Option<&'a [u8]>> {
    if root.is_null() {
        return Ok(None);
    }
    let (pointer, page) = leaf_for(reader, root, key)?;
    let leaf = reader.as_node(page, pointer.page, 0)?;
    let position = search(reader, leaf, key)?;
    position.is_match.then(|| value(reader, &leaf.cell(position.index))).transpose()
}

pub fn prefetch_leaf(reader: &PageReader, root: PagePointer, key: &[u8]) -> Result<()> {
    if root.is_null() { Ok(()) } else { leaf_for(reader, root, key).map(drop) }
}

/// The number of keys that are less than `key`.
pub fn rank(reader: &PageReader, root: PagePointer, key: &[u8]) -> Result<u64> {
    if root.is_null() || key.is_empty() {
        return Ok(0);
    }
    let (mut node, mut total, mut rank) = (reader.root(root)?, root.count, 0u64);
    loop {
        let position = search(reader, node, key)?;
        if node.level() == 0 {
            return Ok(rank + position.index as u64);
        }
        // Add up the shorter side.
        let child = position.child();
        rank += if child <= node.len() / 2 {
            node.count_below(0..child)
        } else {
            total.saturating_sub(node.count_below(child..node.len()))
        };
        total = node.child(child).count;
        node = reader.child(node, child)?;
    }
}

/// Starts to load a leaf that may be read next. Whether it is intact matters only if it is.
#[inline]
pub(super) fn prefetch_sibling(reader: &PageReader, branch: BTreeNode<'_>, index: usize) {
    if let Ok(page) = reader.page(branch.child(index)) {
        prefetch_lines::<8>(page, 0);
    }
}
