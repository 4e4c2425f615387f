//! [`PageWriter`] over an empty data file.

use std::sync::Arc;

use cladedb_wal::OsFileSystem;
use tempfile::TempDir;

use crate::store::format::meta::Superblock;
use crate::store::format::page::{BODY, Extent, FIRST_PAGE, PAGE_BYTES, PagePointer, PageType};
use crate::store::pager::files::StoreFiles;
use crate::store::pager::free_list::{FreeList, coalesce_extents};
use crate::store::pager::memory::PageTable;
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::PageWriter;

fn create_writer() -> (TempDir, PageWriter) {
    let (directory, superblock) = (tempfile::tempdir().unwrap(), Superblock::new([1; 16]));
    let files =
        StoreFiles::open_for_writing(&OsFileSystem, directory.path(), Some(superblock)).unwrap();
    let reader = PageReader {
        page_table: Arc::new(PageTable::new(files.data.file(), FIRST_PAGE).unwrap()),
        fork_generation: files.fork_generation,
        files: Arc::new(files),
        checkpoint: 0,
        file_pages: FIRST_PAGE,
        flusher: None,
    };
    (directory, PageWriter::new(reader, FreeList::new(FIRST_PAGE), 0))
}

fn create_page(writer: &mut PageWriter, value: u8) -> PagePointer {
    let pointer = writer.new_page(PageType::Records, 0, PAGE_BYTES).unwrap();
    writer.edit(pointer).unwrap()[BODY..].fill(value);
    pointer
}

fn commit_first_version(writer: &mut PageWriter) {
    assert_eq!(writer.commit_allocations(), 1);
}

#[test]
fn committed_page_is_copied_once_and_never_modified() {
    let (_directory, mut writer) = create_writer();
    let original = create_page(&mut writer, 1);
    commit_first_version(&mut writer);
    assert_eq!((writer.committed_dirty_bytes(), writer.transaction_dirty_bytes()), (PAGE_BYTES, 0));
    assert!(writer.edit(original).is_err() && writer.write(original, BODY, &[2]).is_err());
    let copy = writer.writable(original, PageType::Records).unwrap();
    assert_eq!(writer.writable(copy, PageType::Records).unwrap(), copy);
    writer.write(copy, BODY, &[2]).unwrap();
    assert_eq!(writer.reader.page(original).unwrap()[BODY..][..2], [1, 1]);
    assert_eq!(writer.reader.page(copy).unwrap()[BODY..][..2], [2, 1]);
    assert!(writer.pending_frees.iter().map(|freed| freed.extent).eq([original.as_page()]));
}

#[test]
fn rollback_releases_allocations_and_cancels_frees() {
    let (_directory, mut writer) = create_writer();
    let committed = create_page(&mut writer, 1);
    commit_first_version(&mut writer);
    writer.writable(committed, PageType::Records).unwrap();
    writer.new_overflow(&[3; 2 * PAGE_BYTES]).unwrap();
    writer.roll_back();
    assert_eq!((writer.pending_frees.len(), writer.transaction_dirty_bytes()), (0, 0));
    let free_extents = coalesce_extents(writer.free_list.extents().collect());
    assert_eq!(free_extents, [Extent { first: committed.page + 1, pages: 4 }]);
    assert_eq!(writer.reader.page(committed).unwrap()[BODY], 1);
}

#[test]
fn uncommitted_page_is_reusable_immediately_after_free() {
    let (_directory, mut writer) = create_writer();
    let pointer = create_page(&mut writer, 1);
    writer.free_page(pointer).unwrap();
    assert_eq!((writer.pending_frees.len(), writer.transaction_dirty_bytes()), (0, 0));
    assert_eq!(create_page(&mut writer, 2).page, pointer.page);
}

#[test]
fn spilled_page_is_read_from_file_and_copied_under_new_sequence() {
    let (_directory, mut writer) = create_writer();
    let pointer = create_page(&mut writer, 1);
    let overflow = writer.new_overflow(&[3; PAGE_BYTES]).unwrap();
    writer.spill(PAGE_BYTES).unwrap();
    assert!(!writer.is_writable(pointer) && writer.transaction_dirty_bytes() == 0);
    assert_eq!(writer.reader.read_overflow(overflow).unwrap(), [3; PAGE_BYTES]);
    let copy = writer.writable(pointer, PageType::Records).unwrap();
    assert!(copy.created_sequence > pointer.created_sequence && writer.pending_frees.is_empty());
    assert_eq!(writer.edit(copy).unwrap()[BODY..], [1; PAGE_BYTES - BODY]);
}

#[test]
fn free_rejects_extent_outside_file() {
    let (_directory, mut writer) = create_writer();
    create_page(&mut writer, 1);
    for extent in
        [Extent { first: FIRST_PAGE - 1, pages: 1 }, Extent { first: FIRST_PAGE, pages: 2 }]
    {
        let error = writer.free(extent, 0).unwrap_err();
        assert!(matches!(error.error(), cladedb_index::Error::Corrupt { .. }), "{extent:?}");
    }
}
