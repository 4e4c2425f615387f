//! Reads of a tree whose keys are rows: one value, a batch of them, or the last row.

use cladedb_index::RowId;
use smallvec::SmallVec;

use super::read::{prefetch_sibling, value};
use crate::store::error::{Result, StoreError};
use crate::store::format::node::{BTreeNode, RowBranch};
use crate::store::format::page::{PageBytes, PagePointer};
use crate::store::pager::page_reader::PageReader;
use crate::store::prefetch::{prefetch, prefetch_lines};

/// How many rows have their leaves requested before the first is read.
const BATCH: usize = 64;
/// So many neighbours in a leaf are left to the processor, which follows them while they are used.
const STREAMED_ROWS: usize = 12;
/// In a leaf of fewer entries the values are longer than two cache lines.
const MIN_SHORT_VALUES_PER_LEAF: usize = 30;

#[inline(always)]
fn branch<'a>(
    reader: &PageReader,
    page: &'a PageBytes,
    number: u32,
    level: u8,
) -> Result<RowBranch<'a>> {
    reader
        .as_node(page, number, level)?
        .as_row_branch()
        .ok_or_else(|| reader.make_page_type_error(number))
}

/// The leaf that covers `row` in a tree that is not empty, requested but not yet touched.
#[inline(always)]
fn leaf_for(reader: &PageReader, root: PagePointer, row: RowId) -> Result<(&PageBytes, u32)> {
    let top = reader.root(root)?;
    let (mut page, mut number) = (top.page(), root.page);
    for level in (0..top.level()).rev() {
        let child = branch(reader, page, number, level + 1)?.child(row);
        (page, number) = (reader.page(child.pointer)?, child.pointer.page);
        child.prefetch(page, level, row);
        if level == 0 {
            child.prefetch_value(page, row);
        }
    }
    Ok((page, number))
}

pub fn prefetch_row(reader: &PageReader, root: PagePointer, row: RowId) -> Result<()> {
    if root.is_null() { Ok(()) } else { leaf_for(reader, root, row).map(drop) }
}

#[inline(always)]
pub fn get_row(reader: &PageReader, root: PagePointer, row: RowId) -> Result<Option<&[u8]>> {
    if root.is_null() {
        return Ok(None);
    }
    let (page, number) = leaf_for(reader, root, row)?;
    let leaf = reader.as_node(page, number, 0)?;
    let found = match leaf.as_dense() {
        Some(dense) => dense.value(row),
        None => search_leaf(reader, leaf, row)?,
    };
    Ok(found.inspect(|value| prefetch_value::<2>(value)))
}

fn search_leaf<'a>(
    reader: &'a PageReader,
    leaf: BTreeNode<'a>,
    row: RowId,
) -> Result<Option<&'a [u8]>> {
    let position = leaf.search_row(row);
    position.is_match.then(|| value(reader, &leaf.cell(position.index))).transpose()
}

pub fn last_row(reader: &PageReader, root: PagePointer) -> Result<Option<RowId>> {
    if root.is_null() {
        return Ok(None);
    }
    let mut node = reader.root(root)?;
    while node.level() > 0 {
        node = reader.child(node, node.len() - 1)?;
    }
    Ok(Some(node.abbreviated_key(node.len() - 1)))
}

/// A page, and where the range of a batch whose rows lie below it ends.
#[derive(Clone, Copy)]
struct RowGroup<'a> {
    page: &'a PageBytes,
    number: u32,
    end: u32,
}

type RowGroups<'a> = SmallVec<[RowGroup<'a>; BATCH]>;

/// Appends the value of each row, and starts to load its bytes. A batch goes down the tree a level
/// at a time, so that the cache misses of each level overlap.
pub fn get_rows<'a>(
    reader: &'a PageReader,
    root: PagePointer,
    rows: &[RowId],
    values: &mut Vec<&'a [u8]>,
) -> Result<()> {
    let Some(&first_row) = rows.first() else { return Ok(()) };
    if rows.len() == 1 || root.is_null() {
        values.push(
            get_row(reader, root, first_row)?.ok_or_else(|| make_missing_row_error(first_row))?,
        );
        return Ok(());
    }
    let top = reader.root(root)?;
    let (mut groups, mut below) = (&mut RowGroups::new(), &mut RowGroups::new());
    values.reserve(rows.len());
    // Neighbours share their leaves, so more of them fit a batch.
    let are_near = rows[rows.len() - 1].wrapping_sub(first_row) as usize == rows.len() - 1;
    for rows in rows.chunks(if are_near { 4 * BATCH } else { BATCH }) {
        groups.clear();
        groups.push(RowGroup { page: top.page(), number: root.page, end: rows.len() as u32 });
        for level in (1..=top.level()).rev() {
            below.clear();
            partition_rows(reader, groups, level, rows, below)?;
            std::mem::swap(&mut groups, &mut below);
        }
        let mut start = 0;
        for group in groups.iter() {
            let leaf = reader.as_node(group.page, group.number, 0)?;
            read_rows(reader, leaf, &rows[start..group.end as usize], values)?;
            start = group.end as usize;
        }
    }
    Ok(())
}

/// Shares out the rows of each group among the children of its branch.
#[inline(never)]
fn partition_rows<'a>(
    reader: &'a PageReader,
    groups: &[RowGroup<'a>],
    level: u8,
    rows: &[RowId],
    below: &mut RowGroups<'a>,
) -> Result<()> {
    let mut start = 0;
    for group in groups {
        let branch = branch(reader, group.page, group.number, level)?;
        while let Some((&row, later)) = rows[start..group.end as usize].split_first() {
            let child = branch.child(row);
            let page = reader.page(child.pointer)?;
            child.prefetch(page, level - 1, row);
            if level == 1 && start == 0 {
                child.prefetch_value(page, row);
            }
            start += 1 + child.count_leading_rows(later);
            below.push(RowGroup { page, number: child.pointer.page, end: start as u32 });
            // A full batch that ends in consecutive rows is likely to go on into the next leaves.
            if start >= BATCH
                && start == rows.len()
                && start.is_power_of_two()
                && level == 1
                && are_consecutive(&rows[start - 2..])
            {
                let node = reader.as_node(group.page, group.number, level)?;
                (child.index + 1..node.len())
                    .take(2)
                    .for_each(|next| prefetch_sibling(reader, node, next));
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn read_rows<'a>(
    reader: &'a PageReader,
    leaf: BTreeNode<'a>,
    rows: &[RowId],
    values: &mut Vec<&'a [u8]>,
) -> Result<()> {
    let Some(dense) = leaf.as_dense() else {
        return rows.iter().try_for_each(|&row| {
            let value =
                search_leaf(reader, leaf, row)?.ok_or_else(|| make_missing_row_error(row))?;
            prefetch_value::<4>(value);
            values.push(value);
            Ok(())
        });
    };
    if let [first, ..] = *rows
        && rows.len() >= STREAMED_ROWS
        && are_consecutive(rows)
        && let Some(consecutive_values) = dense.get_consecutive_values(first, rows.len())
    {
        values.extend(consecutive_values);
        prefetch_lines::<8>(values[values.len() - rows.len()], 0);
        return Ok(());
    }
    let has_long_values = leaf.len() < MIN_SHORT_VALUES_PER_LEAF;
    for &row in rows {
        let value = dense.value(row).ok_or_else(|| make_missing_row_error(row))?;
        if has_long_values {
            prefetch_value::<4>(value)
        } else {
            prefetch_value::<2>(value)
        }
        values.push(value);
    }
    Ok(())
}

/// With no early exit, this test compiles to vector instructions.
#[inline(always)]
fn are_consecutive(rows: &[RowId]) -> bool {
    rows.iter().zip(&rows[1..]).fold(true, |all, (row, next)| all & (row.wrapping_add(1) == *next))
}

/// Starts to load the first lines of a value, and its last. A test of its length would mispredict.
#[inline(always)]
fn prefetch_value<const LINES: usize>(value: &[u8]) {
    prefetch_lines::<LINES>(value, 0);
    prefetch(value, value.len().wrapping_sub(1));
}

#[cold]
fn make_missing_row_error(row: RowId) -> StoreError {
    StoreError::inconsistent(format!("row {row} is indexed but has no document"))
}
