//! The one way in which a tree changes shape: replace some entries of a node by others.
//!
//! Most splices fit their node in place. Otherwise the node, with a sibling if it has become
//! underfull or the sibling can take its excess, is repacked into as many nodes as it needs, and
//! that is a splice of its parent.
//! Splitting, merging, bulk appends and the growth and collapse of the root are all cases of this.

use std::ops::Range;

use smallvec::SmallVec;

use super::read::whole_key;
use crate::store::error::{Result, StoreError};
use crate::store::format::node;
use crate::store::format::node::{
    BTreeNode, FillPolicy, INLINE_KEY_BYTES, NodeEntry, NodeSplice, Packing,
};
use crate::store::format::page;
use crate::store::format::page::{PAGE_BYTES, PagePointer, PageType};
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::PageWriter;

/// A node that shrinks below this is repacked with a sibling.
const UNDERFULL_BYTES: usize = PAGE_BYTES / 4;
/// Consecutive keys take no bytes, so a node with this many entries is not underfull at any size.
const UNDERFULL_ENTRIES: usize = 256;
/// A full leaf shares its entries with a sibling that has this much room, instead of splitting. Less
/// would leave so little room in each that they would soon be repacked again.
const MIN_SIBLING_ROOM_BYTES: usize = PAGE_BYTES / 5;
/// A sibling with more entries has consecutive keys, which repacking could make explicit.
const MAX_SIBLING_ENTRIES: usize = 1000;
/// A separator up to this long is kept whole, so that the keys of a branch have one cell header.
const WHOLE_SEPARATOR_BYTES: usize = 20;

/// A node on the way from the root, and the entry that was taken or is to change.
#[derive(Clone, Copy)]
pub struct PathStep {
    pub pointer: PagePointer,
    pub level: u8,
    pub index: usize,
    pub len: usize,
}

pub type BTreePath = SmallVec<[PathStep; 6]>;

/// Whether nothing in the tree follows the `removed` entries at the end of `path`.
#[inline]
pub fn is_at_end(path: &[PathStep], removed: usize) -> bool {
    path.split_last().is_none_or(|(last, above)| {
        last.index + removed == last.len && above.iter().all(|step| step.index + 1 == step.len)
    })
}

/// The stored form of `key`, with a new overflow extent if it is long.
pub fn store_key(page_writer: &mut PageWriter, key: &[u8]) -> Result<Vec<u8>> {
    if key.len() <= INLINE_KEY_BYTES {
        return Ok(key.to_vec());
    }
    Ok([&key[..INLINE_KEY_BYTES], &page_writer.new_overflow(key)?.encode()].concat())
}

fn free_key(page_writer: &mut PageWriter, stored: &[u8]) -> Result<()> {
    node::get_key_overflow(stored).map_or(Ok(()), |overflow| page_writer.free_overflow(overflow))
}

/// Replaces `removed` entries at the end of `path` by `items`, and returns the new root. The caller
/// has freed the overflow extents of the removed entries. An empty path is an empty tree.
#[inline]
pub fn splice(
    page_writer: &mut PageWriter,
    path: &mut BTreePath,
    removed: usize,
    items: &[NodeEntry<'_>],
) -> Result<PagePointer> {
    let fill = if is_at_end(path, removed) { FillPolicy::Full } else { FillPolicy::Even };
    match path.pop() {
        Some(step) => splice_node(page_writer, path, step, removed, items, fill),
        None => build_root(page_writer, 0, items),
    }
}

/// Recurses once for each level of the tree.
fn splice_node(
    page_writer: &mut PageWriter,
    path: &mut BTreePath,
    step: PathStep,
    removed: usize,
    items: &[NodeEntry<'_>],
    fill: FillPolicy,
) -> Result<PagePointer> {
    let node = page_writer.reader.node(step.pointer, step.level)?;
    let range = step.index..step.index + removed;
    if range.end > node.len() {
        return Err(page_writer
            .reader
            .make_corruption_error(step.pointer.page, "its tree reaches it twice"));
    }
    let remaining = node.len() - removed + items.len();
    let plan = NodeSplice::plan(node, range.clone(), items);
    let used_before = page::used(node.page());
    let is_underfull = path.last().is_some_and(|parent| parent.len > 1)
        && remaining < UNDERFULL_ENTRIES
        && match &plan {
            Some(plan) => plan.used < UNDERFULL_BYTES.min(used_before),
            None => items.len() < removed && remaining > 0 && used_before < UNDERFULL_BYTES,
        };
    let is_redundant_root = path.is_empty() && step.level > 0 && remaining == 1;
    let Some(plan) = plan.filter(|_| !is_underfull && !is_redundant_root) else {
        let mut contents = RepackBuffer::default();
        contents.extend_from_node(node, 0..range.start);
        contents.extend(items);
        contents.extend_from_node(node, range.end..node.len());
        let sibling_index = match path.last() {
            Some(parent) if is_underfull => Some(if parent.index + 1 < parent.len {
                parent.index + 1
            } else {
                parent.index - 1
            }),
            Some(parent)
                if step.level == 0
                    && fill == FillPolicy::Even
                    && is_overfull(node, removed, items) =>
            {
                find_sibling_with_room(&page_writer.reader, parent)
            }
            _ => None,
        };
        return repack(page_writer, path, step, contents, sibling_index, fill);
    };
    let lost = match step.level {
        0 => removed as u64,
        _ => node.count_below(range),
    };
    let growth = count_below(items, step.level).wrapping_sub(lost);
    let pointer = page_writer.writable(step.pointer, PageType::Node)?;
    plan.apply(page_writer.edit(pointer)?);
    update_ancestors(page_writer, path, pointer, growth)
}

/// Whether `node` is repacked for lack of room, and not only because `items` need another layout.
fn is_overfull(node: BTreeNode<'_>, removed: usize, items: &[NodeEntry<'_>]) -> bool {
    const ENTRY_OVERHEAD_BYTES: usize = 8;
    let added_bytes = items.iter().map(|it| it.key.len() + it.value.len() + ENTRY_OVERHEAD_BYTES);
    items.len() >= removed && page::used(node.page()) + added_bytes.sum::<usize>() > PAGE_BYTES
}

/// The index of the emptier neighbour of the leaf that `parent` leads to, if it has enough room.
fn find_sibling_with_room(reader: &PageReader, parent: &PathStep) -> Option<usize> {
    let branch = reader.node(parent.pointer, parent.level).ok()?;
    let (mut best_index, mut max_used_bytes) = (None, PAGE_BYTES - MIN_SIBLING_ROOM_BYTES);
    for index in [parent.index.wrapping_sub(1), parent.index + 1] {
        // A corrupt sibling must not fail a write that can split instead.
        if index < branch.len()
            && let Ok(sibling) = reader.child(branch, index)
        {
            let used_bytes = page::used(sibling.page());
            if used_bytes <= max_used_bytes && sibling.len() <= MAX_SIBLING_ENTRIES {
                (best_index, max_used_bytes) = (Some(index), used_bytes);
            }
        }
    }
    best_index
}

/// Adds `growth`, which may be negative, to the count of `pointer`, and has the path lead to it.
#[inline]
fn update_ancestors(
    page_writer: &mut PageWriter,
    path: &[PathStep],
    mut pointer: PagePointer,
    growth: u64,
) -> Result<PagePointer> {
    pointer.count = pointer.count.wrapping_add(growth);
    for step in path.iter().rev() {
        let offset =
            page_writer.reader.node(step.pointer, step.level)?.get_pointer_offset(step.index);
        let parent = page_writer.writable(step.pointer, PageType::Node)?;
        page_writer.write(parent, offset, &pointer.encode())?;
        pointer = PagePointer { count: parent.count.wrapping_add(growth), ..parent };
    }
    Ok(pointer)
}

#[inline]
fn count_below(items: &[NodeEntry<'_>], level: u8) -> u64 {
    match level {
        0 => items.len() as u64,
        _ => items.iter().map(|item| PagePointer::decode(item.value).count).sum(),
    }
}

/// Entries on their way into new nodes. Those from old nodes are copied, as the nodes are freed.
#[derive(Default)]
struct RepackBuffer<'a> {
    bytes: Vec<u8>,
    parts: Vec<RepackPart<'a>>,
}

enum RepackPart<'a> {
    Copied { key: Range<usize>, value: Range<usize>, has_overflow_value: bool },
    Given(&'a [NodeEntry<'a>]),
}

impl<'a> RepackBuffer<'a> {
    fn extend(&mut self, items: &'a [NodeEntry<'a>]) {
        self.parts.push(RepackPart::Given(items));
    }

    fn extend_from_node(&mut self, node: BTreeNode<'_>, range: Range<usize>) {
        self.bytes.reserve(2 * PAGE_BYTES);
        self.parts.reserve(range.len() + 1);
        for index in range {
            let (cell, start) = (node.cell(index), self.bytes.len());
            node.append_key(index, &cell, &mut self.bytes);
            let key = start..self.bytes.len();
            self.bytes.extend_from_slice(cell.value);
            let value = key.end..self.bytes.len();
            self.parts.push(RepackPart::Copied {
                key,
                value,
                has_overflow_value: cell.has_overflow_value,
            });
        }
    }

    fn items(&self) -> Vec<NodeEntry<'_>> {
        let mut items = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            match part {
                RepackPart::Given(given) => items.extend_from_slice(given),
                RepackPart::Copied { key, value, has_overflow_value } => items.push(NodeEntry {
                    key: &self.bytes[key.clone()],
                    value: &self.bytes[value.clone()],
                    has_overflow_value: *has_overflow_value,
                }),
            }
        }
        items
    }
}

/// A node that a repacking wrote, with the stored key by which its parent will know it.
struct BranchEntry {
    key: Vec<u8>,
    pointer: [u8; PagePointer::BYTES],
}

fn as_items(children: &[BranchEntry]) -> Vec<NodeEntry<'_>> {
    children
        .iter()
        .map(|c| NodeEntry { key: &c.key, value: &c.pointer, has_overflow_value: false })
        .collect()
}

/// Replaces the node at `step` by new ones that hold `contents`, together with the entries of the
/// adjacent child `sibling_index` of its parent.
#[inline(never)]
fn repack(
    page_writer: &mut PageWriter,
    path: &mut BTreePath,
    step: PathStep,
    contents: RepackBuffer<'_>,
    sibling_index: Option<usize>,
    mut fill: FillPolicy,
) -> Result<PagePointer> {
    let mut items = contents.items();
    page_writer.free_page(step.pointer)?;
    let Some(mut parent) = path.pop() else { return build_root(page_writer, step.level, &items) };

    let (mut sibling, right_key);
    if let Some(other) = sibling_index {
        let is_left = parent.index < other;
        parent.index = parent.index.min(other);
        let branch = page_writer.reader.node(parent.pointer, parent.level)?;
        let (pointer, node) = (branch.child(other), page_writer.reader.child(branch, other)?);
        right_key = branch.stored_key(parent.index + 1);
        sibling = RepackBuffer::default();
        sibling.extend_from_node(node, 0..node.len());
        page_writer.free_page(pointer)?;

        let mut right = sibling.items();
        if !is_left {
            std::mem::swap(&mut items, &mut right);
        }
        // A branch's first key is no true bound, so the separator above takes its place.
        let spare_key = match step.level {
            0 => &right_key[..],
            _ => std::mem::replace(&mut right[0].key, &right_key),
        };
        free_key(page_writer, spare_key)?;
        items.append(&mut right);
        fill = FillPolicy::Even;
    }

    let old_key = page_writer.reader.node(parent.pointer, parent.level)?.stored_key(parent.index);
    // The parent's first key may exceed the keys below it, and so also the new separators.
    let keeps_key = parent.index > 0 && !items.is_empty();
    if !keeps_key {
        free_key(page_writer, &old_key)?;
    }
    let children =
        write_nodes(page_writer, step.level, &items, fill, keeps_key.then_some(old_key))?;
    splice_node(
        page_writer,
        path,
        parent,
        1 + usize::from(sibling_index.is_some()),
        &as_items(&children),
        fill,
    )
}

/// Makes a whole tree of the entries of its top level, and returns the root.
fn build_root(
    page_writer: &mut PageWriter,
    level: u8,
    items: &[NodeEntry<'_>],
) -> Result<PagePointer> {
    match items {
        [] => Ok(PagePointer::default()),
        [only] if level > 0 => {
            free_key(page_writer, only.key).map(|()| PagePointer::decode(only.value))
        }
        _ => {
            let above = level
                .checked_add(1)
                .ok_or_else(|| StoreError::inconsistent("a tree is too tall"))?;
            let children = write_nodes(page_writer, level, items, FillPolicy::Full, None)?;
            build_root(page_writer, above, &as_items(&children))
        }
    }
}

fn write_nodes(
    page_writer: &mut PageWriter,
    level: u8,
    items: &[NodeEntry<'_>],
    fill: FillPolicy,
    mut first_key: Option<Vec<u8>>,
) -> Result<Vec<BranchEntry>> {
    let (mut children, mut start) = (Vec::new(), 0);
    for packing in Packing::cut(items, level, fill) {
        let own = &items[start..start + packing.count];
        let pointer = page_writer.new_page(PageType::Node, level, packing.used())?;
        let table = page_writer.current_table;
        let page = page_writer.edit(pointer)?;
        packing.write(page, own);
        node::set_table_tag(page, table);
        let key = match first_key.take() {
            Some(key) => key,
            None => separator(page_writer, items[..start].last().filter(|_| level == 0), &own[0])?,
        };
        children.push(BranchEntry {
            key,
            pointer: PagePointer { count: count_below(own, level), ..pointer }.encode(),
        });
        start += packing.count;
    }
    Ok(children)
}

/// A stored key of its own that is no greater than `first`'s, and greater than `previous`'s.
fn separator(
    page_writer: &mut PageWriter,
    previous: Option<&NodeEntry<'_>>,
    first: &NodeEntry<'_>,
) -> Result<Vec<u8>> {
    let mut key = whole_key(&page_writer.reader, first.key)?;
    if let Some(previous) = previous.filter(|_| key.len() > WHOLE_SEPARATOR_BYTES) {
        let previous = whole_key(&page_writer.reader, previous.key)?;
        let shared = key.iter().zip(previous).take_while(|(a, b)| a == b).count();
        key = &key[..key.len().min(shared + 1)];
    }
    let key = key.to_vec();
    store_key(page_writer, &key)
}
