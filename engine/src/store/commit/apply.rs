//! Applies a logged operation to the tables. Transactions and recovery share this code.

use cladedb_index::storage::TableId;
use fixedbitset::FixedBitSet;

use super::log_record::LogOperation;
use crate::store::array::Array;
use crate::store::btree;
use crate::store::error::{Result, StoreError};
use crate::store::format::page::PagePointer;
use crate::store::pager::page_writer::PageWriter;
use crate::store::table::page_visitor;
use crate::store::table::{MAX_TABLES, TableDirectory, TableRoot, make_missing_table_error};

impl LogOperation<'_> {
    /// Returns whether a put added its key, a delete removed it, or a clear or a drop found all
    /// of its table's pages, and otherwise `true`.
    #[inline]
    pub fn apply(self, page_writer: &mut PageWriter, tables: &mut TableDirectory) -> Result<bool> {
        match self {
            Self::Put { table, key, value } => {
                let root = select_tree(page_writer, tables, table)?;
                return btree::put(page_writer, root, key, value);
            }
            Self::Delete { table, key } => {
                let root = select_tree(page_writer, tables, table)?;
                return btree::delete(page_writer, root, key);
            }
            Self::DeleteRange { table, start, end } => {
                let root = select_tree(page_writer, tables, table)?;
                btree::delete_range(page_writer, root, start, end)?;
            }
            Self::Patch { table, number, offset, bytes } => match tables.get_mut(table) {
                Some(TableRoot::Array(array)) => {
                    array.patch(page_writer, number, offset as usize, bytes)?
                }
                _ => return Err(make_missing_table_error(table)),
            },
            Self::Clear { table } => {
                return replace(page_writer, tables, table, TableRoot::emptied);
            }
            Self::Drop { table } => {
                return replace(page_writer, tables, table, |_| TableRoot::Unused);
            }
            Self::Create { table, width } => create(tables, table, width)?,
        }
        Ok(true)
    }
}

/// Makes the tree `id` the owner of the nodes that `page_writer` creates, and returns its root.
#[inline]
pub fn select_tree<'a>(
    page_writer: &mut PageWriter,
    tables: &'a mut TableDirectory,
    id: TableId,
) -> Result<&'a mut PagePointer> {
    page_writer.current_table = id;
    match tables.get_mut(id) {
        Some(TableRoot::Tree(root)) => Ok(root),
        _ => Err(make_missing_table_error(id)),
    }
}

fn create(tables: &mut TableDirectory, id: TableId, width: Option<u16>) -> Result<()> {
    let table = match width {
        None => Some(TableRoot::Tree(PagePointer::default())),
        Some(width) => Array::new(width).map(TableRoot::Array),
    };
    let is_unused =
        (id as usize) < MAX_TABLES && tables.get(id).is_none_or(|old| *old == TableRoot::Unused);
    let Some(table) = table.filter(|_| is_unused) else {
        return Err(StoreError::inconsistent(format!("table {id} cannot be created")));
    };
    (tables.get_table_count()..=id as usize).for_each(|_| tables.push(TableRoot::Unused));
    *tables.get_mut(id).ok_or_else(|| make_missing_table_error(id))? = table;
    Ok(())
}

/// Frees a table's pages, and returns whether corruption hid none. It is no error, so that a
/// corrupt index can be dropped and rebuilt.
fn replace(
    page_writer: &mut PageWriter,
    tables: &mut TableDirectory,
    id: TableId,
    by: fn(TableRoot) -> TableRoot,
) -> Result<bool> {
    let table = tables.get_mut(id).filter(|table| **table != TableRoot::Unused);
    let table = table.ok_or_else(|| make_missing_table_error(id))?;
    let (mut pages, mut is_intact) = (Vec::new(), true);
    page_visitor::visit_pages(
        &page_writer.reader,
        *table,
        &mut FixedBitSet::default(),
        &mut |visited| {
            pages.extend(
                (visited.extent.pages > 0)
                    .then_some((visited.extent, visited.pointer.created_sequence)),
            );
            is_intact &= visited.contents.is_ok();
            Ok(())
        },
    )?;
    *table = by(*table);
    pages
        .into_iter()
        .try_for_each(|(extent, created_sequence)| page_writer.free(extent, created_sequence))?;
    Ok(is_intact)
}
