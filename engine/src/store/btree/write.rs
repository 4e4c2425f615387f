//! The changes to a tree. Each finds its leaf, determines the owner of each overflow extent, and
//! makes one splice.

use cladedb_index::storage::Entry;

use super::read::{search, whole_key};
use super::splice;
use super::splice::{BTreePath, PathStep};
use crate::store::error::Result;
use crate::store::format::node::{INLINE_ENTRY_BYTES, INLINE_KEY_BYTES, NodeEntry};
use crate::store::format::page::PagePointer;
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::PageWriter;

/// Records the way to `key`, which is empty in an empty tree, and returns whether `key` is there.
#[inline]
fn find(reader: &PageReader, root: PagePointer, key: &[u8], path: &mut BTreePath) -> Result<bool> {
    path.clear();
    if root.is_null() {
        return Ok(false);
    }
    let (mut pointer, mut node) = (root, reader.root(root)?);
    loop {
        let (position, level) = (search(reader, node, key)?, node.level());
        let index = if level == 0 { position.index } else { position.child() };
        path.push(PathStep { pointer, level, index, len: node.len() });
        if level == 0 {
            return Ok(position.is_match);
        }
        pointer = node.child(index);
        node = reader.node(pointer, level - 1)?;
    }
}

/// The parts of an entry that are too long for a leaf, as they are stored instead.
#[derive(Default)]
struct OverflowParts {
    key: Option<Vec<u8>>,
    value: Option<[u8; PagePointer::BYTES]>,
}

impl OverflowParts {
    #[inline]
    fn is_needed((key, value): Entry<'_, '_>) -> bool {
        key.len() > INLINE_KEY_BYTES || key.len() + value.len() > INLINE_ENTRY_BYTES
    }

    #[inline]
    fn store(page_writer: &mut PageWriter, (key, value): Entry<'_, '_>) -> Result<Self> {
        let mut overflow = Self::default();
        if key.len() > INLINE_KEY_BYTES {
            overflow.key = Some(splice::store_key(page_writer, key)?);
        }
        if overflow.key.as_ref().map_or(key.len(), Vec::len) + value.len() > INLINE_ENTRY_BYTES {
            overflow.value = Some(page_writer.new_overflow(value)?.encode());
        }
        Ok(overflow)
    }

    #[inline]
    fn item<'a>(&'a self, (key, value): Entry<'a, 'a>) -> NodeEntry<'a> {
        NodeEntry {
            key: self.key.as_deref().unwrap_or(key),
            value: self.value.as_ref().map_or(value, |pointer| pointer),
            has_overflow_value: self.value.is_some(),
        }
    }
}

/// Replaces `removed` entries at the end of `path` by `items`.
#[inline]
fn replace(
    page_writer: &mut PageWriter,
    root: &mut PagePointer,
    path: &mut BTreePath,
    removed: usize,
    items: &[NodeEntry<'_>],
) -> Result<()> {
    if let Some(&leaf) = path.last() {
        for index in leaf.index..leaf.index + removed {
            for overflow in page_writer.reader.node(leaf.pointer, 0)?.get_overflow_pointers(index) {
                page_writer.free_overflow(overflow)?;
            }
        }
    }
    *root = splice::splice(page_writer, path, removed, items)?;
    Ok(())
}

/// Returns whether the key is new.
pub fn put(
    page_writer: &mut PageWriter,
    root: &mut PagePointer,
    key: &[u8],
    value: &[u8],
) -> Result<bool> {
    let mut path = BTreePath::new();
    let exists = find(&page_writer.reader, *root, key, &mut path)?;
    let overflow = OverflowParts::store(page_writer, (key, value))?;
    replace(page_writer, root, &mut path, exists.into(), &[overflow.item((key, value))])?;
    Ok(!exists)
}

pub fn put_sorted(
    page_writer: &mut PageWriter,
    root: &mut PagePointer,
    mut entries: &[Entry<'_, '_>],
) -> Result<()> {
    /// Bounds the memory of one splice.
    const MAX_SPLICE_ENTRIES: usize = 1 << 14;
    let mut path = BTreePath::new();
    while let Some(&(key, value)) = entries.first() {
        let exists = find(&page_writer.reader, *root, key, &mut path)?;
        let mut count = 1;
        if exists || !splice::is_at_end(&path, 0) {
            let overflow = OverflowParts::store(page_writer, (key, value))?;
            replace(page_writer, root, &mut path, exists.into(), &[overflow.item((key, value))])?;
        } else {
            let pairs = entries.windows(2).take(MAX_SPLICE_ENTRIES);
            count += pairs.take_while(|pair| is_less(pair[0].0, pair[1].0)).count();
            append(page_writer, root, &mut path, &entries[..count])?;
        }
        entries = &entries[count..];
    }
    Ok(())
}

/// Compares bytes in line, which for short keys beats a call to `memcmp`.
#[inline]
fn is_less(a: &[u8], b: &[u8]) -> bool {
    match (a.first_chunk::<4>(), b.first_chunk::<4>()) {
        (Some(a), Some(b)) if a != b => u32::from_be_bytes(*a) < u32::from_be_bytes(*b),
        _ => a < b,
    }
}

fn append(
    page_writer: &mut PageWriter,
    root: &mut PagePointer,
    path: &mut BTreePath,
    entries: &[Entry<'_, '_>],
) -> Result<()> {
    let mut overflows = Vec::new();
    for (index, &entry) in entries.iter().enumerate().filter(|(_, e)| OverflowParts::is_needed(**e))
    {
        overflows.push((index, OverflowParts::store(page_writer, entry)?));
    }
    let inline = |&(key, value)| NodeEntry { key, value, has_overflow_value: false };
    let mut items: Vec<_> = entries.iter().map(inline).collect();
    for (index, overflow) in &overflows {
        items[*index] = overflow.item(entries[*index]);
    }
    replace(page_writer, root, path, 0, &items)
}

/// Returns whether the key was there.
pub fn delete(page_writer: &mut PageWriter, root: &mut PagePointer, key: &[u8]) -> Result<bool> {
    let mut path = BTreePath::new();
    let exists = find(&page_writer.reader, *root, key, &mut path)?;
    if exists {
        replace(page_writer, root, &mut path, 1, &[])?;
    }
    Ok(exists)
}

pub fn delete_range(
    page_writer: &mut PageWriter,
    root: &mut PagePointer,
    start: &[u8],
    end: Option<&[u8]>,
) -> Result<()> {
    let (mut path, mut from) = (BTreePath::new(), start.to_vec());
    while end.is_none_or(|end| from.as_slice() < end) {
        let reader = &page_writer.reader;
        find(reader, *root, &from, &mut path)?;
        let Some(&leaf) = path.last() else { break };
        let stop = match end {
            Some(end) => search(reader, reader.node(leaf.pointer, 0)?, end)?.index,
            None => leaf.len,
        };
        // The rest of the range begins at the nearest separator on the right.
        let fork = path.iter().rev().skip(1).find(|step| step.index + 1 < step.len);
        let next = match fork {
            Some(step) => {
                let stored = reader.node(step.pointer, step.level)?.stored_key(step.index + 1);
                Some(whole_key(reader, &stored)?.to_vec()).filter(|next| *next > from)
            }
            None => None,
        };
        if stop > leaf.index {
            replace(page_writer, root, &mut path, stop - leaf.index, &[])?;
        }
        let Some(next) = next else { break };
        from = next;
    }
    Ok(())
}
