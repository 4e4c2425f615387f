//! Copies the pages at the end of the file to free pages before it, so that the file can shrink.
//!
//! No table's contents change. A page is found from its root, so every branch is read, but leaves
//! are read only if the tail holds overflow extents.

use super::{TableDirectory, TableRoot};
use crate::store::array::get_page_type_at;
use crate::store::error::Result;
use crate::store::format::array_directory;
use crate::store::format::page::{PagePointer, PageType};
use crate::store::pager::page_writer::PageWriter;

struct Relocation<'a> {
    page_writer: &'a mut PageWriter,
    /// The first page of the tail.
    boundary: u32,
    /// The pages in the tail that have not been found yet.
    remaining_pages: u32,
    /// The nodes that may still be visited. A corrupt tree can reach a page many times.
    remaining_visits: u32,
    includes_overflow: bool,
}

/// Moves the `page_count` pages of `tables` that lie at or after `boundary`. An overflow extent
/// stays if no lower free extent is long enough.
pub fn relocate_tables(
    page_writer: &mut PageWriter,
    tables: &mut TableDirectory,
    boundary: u32,
    page_count: u32,
) -> Result<()> {
    let mut relocation = Relocation {
        page_writer,
        boundary,
        remaining_pages: page_count,
        remaining_visits: 0,
        includes_overflow: false,
    };
    for includes_overflow in [false, true] {
        relocation.includes_overflow = includes_overflow;
        relocation.remaining_visits = relocation.page_writer.free_list.end();
        for id in 0..tables.get_table_count() as u32 {
            match tables.get_mut(id) {
                _ if relocation.remaining_pages == 0 => return Ok(()),
                Some(TableRoot::Tree(root)) if !root.is_null() => {
                    let level = relocation.page_writer.reader.root(*root)?.level();
                    *root = relocation.relocate_node(*root, level)?;
                }
                Some(TableRoot::Array(array)) if !array.root.is_null() => {
                    array.root = relocation.relocate_array_page(array.root, array.height)?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

impl Relocation<'_> {
    fn count_visit(&mut self, pointer: PagePointer) -> Result<()> {
        let reader = &self.page_writer.reader;
        let make_error = || reader.make_corruption_error(pointer.page, "its tree reaches it twice");
        self.remaining_visits = self.remaining_visits.checked_sub(1).ok_or_else(make_error)?;
        Ok(())
    }

    /// Copies the page if it lies in the tail.
    fn relocate_page(&mut self, pointer: PagePointer, page_type: PageType) -> Result<PagePointer> {
        if pointer.page < self.boundary || self.page_writer.is_writable(pointer) {
            return Ok(pointer);
        }
        self.remaining_pages = self.remaining_pages.saturating_sub(1);
        self.page_writer.writable(pointer, page_type)
    }

    fn relocate_node(&mut self, pointer: PagePointer, level: u8) -> Result<PagePointer> {
        self.count_visit(pointer)?;
        let mut pointer = self.relocate_page(pointer, PageType::Node)?;
        if self.includes_overflow {
            let node = self.page_writer.reader.node(pointer, level)?;
            for (offset, overflow) in node.list_overflow_offsets() {
                let moved = self.relocate_overflow(overflow)?;
                if moved != overflow {
                    pointer =
                        self.write_pointer(pointer, PageType::Node, offset, &moved.encode())?;
                }
            }
        }
        let Some(child_level) = level.checked_sub(1) else { return Ok(pointer) };
        for index in 0..self.page_writer.reader.node(pointer, level)?.len() {
            let node = self.page_writer.reader.node(pointer, level)?;
            let (child, offset) = (node.child(index), node.get_pointer_offset(index));
            let moved = self.relocate_node(child, child_level)?;
            if moved != child {
                pointer = self.write_pointer(pointer, PageType::Node, offset, &moved.encode())?;
            }
        }
        Ok(pointer)
    }

    fn relocate_overflow(&mut self, pointer: PagePointer) -> Result<PagePointer> {
        let extent = pointer.as_overflow_extent();
        let lowest = self.page_writer.free_list.find_lowest_extent(extent.pages);
        if extent.end() <= self.boundary || lowest.is_none_or(|first| first > extent.first) {
            return Ok(pointer);
        }
        let value = self.page_writer.reader.read_overflow(pointer)?.to_vec();
        self.page_writer.free_overflow(pointer)?;
        self.page_writer.new_overflow(&value)
    }

    fn relocate_array_page(&mut self, pointer: PagePointer, level: u8) -> Result<PagePointer> {
        self.count_visit(pointer)?;
        let page_type = get_page_type_at(level);
        let mut pointer = self.relocate_page(pointer, page_type)?;
        let Some(child_level) = level.checked_sub(1) else { return Ok(pointer) };
        let page = self.page_writer.reader.page(pointer)?;
        if !page_type.is(page) {
            return Err(self.page_writer.reader.make_page_type_error(pointer.page));
        }
        for (slot, child) in Vec::from_iter(array_directory::pointers(page)) {
            let moved = self.relocate_array_page(child, child_level)?;
            if moved != child {
                let offset = array_directory::offset(slot);
                pointer = self.write_pointer(pointer, page_type, offset, &moved.identity())?;
            }
        }
        Ok(pointer)
    }

    /// Overwrites a pointer in `parent`, and returns the parent's new pointer.
    fn write_pointer(
        &mut self,
        parent: PagePointer,
        page_type: PageType,
        offset: usize,
        bytes: &[u8],
    ) -> Result<PagePointer> {
        let parent = self.page_writer.writable(parent, page_type)?;
        self.page_writer.write(parent, offset, bytes).map(|()| parent)
    }
}
