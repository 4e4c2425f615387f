//! [`PageTable`] and [`FramePool`] over a temporary file.

use std::sync::Arc;

use cladedb_wal::{Access, File, FileSystem, OsFileSystem};

use crate::store::format::page::{self, Extent, PAGE_BYTES, PagePointer};
use crate::store::pager::memory::{FramePool, PageTable};
use crate::store::pager::ownership::PageSequences;

const FILE_PAGES: u32 = 4;

fn create_page_table() -> (Box<dyn File>, Arc<PageTable>) {
    let temporary_file = tempfile::NamedTempFile::new().unwrap();
    let file = OsFileSystem.open(temporary_file.path(), Access::Write).unwrap();
    file.write_at(&[9; FILE_PAGES as usize * PAGE_BYTES], 0).unwrap();
    let page_table = PageTable::new(&*file, FILE_PAGES).unwrap();
    (file, Arc::new(page_table))
}

#[test]
fn mapped_rejects_extent_past_end_of_file() {
    let (_, table) = create_page_table();
    let get_length =
        |first, pages| table.mapped(Extent { first, pages }, FILE_PAGES).map(<[u8]>::len);
    assert_eq!(get_length(2, 2), Some(2 * PAGE_BYTES));
    assert_eq!([get_length(3, 2), get_length(u32::MAX, u32::MAX)], [None, None]);
}

#[test]
fn verified_page_follows_verified_bit() {
    let (_, table) = create_page_table();
    let list_verified =
        || (0..FILE_PAGES).filter(|&page| table.is_verified(page)).collect::<Vec<_>>();
    for first in [1, 2] {
        table.mark_verified(table.mapped(Extent { first, pages: 1 }, FILE_PAGES).unwrap());
    }
    table.mark_unverified(1);
    assert_eq!(list_verified(), [2]);
    assert_eq!(table.verified_page(2), Some(&[9; PAGE_BYTES]));
    assert_eq!([table.verified_page(1), table.verified_page(u32::MAX)], [None, None]);
    table.forget_verified();
    assert!(list_verified().is_empty());
}

#[test]
fn grown_table_keeps_frames_after_old_table_is_dropped() {
    let ((file, table), mut pool) = (create_page_table(), FramePool::default());
    pool.add(&table, 40, &[5; PAGE_BYTES]).unwrap();
    let grown_table = table.grown(&*file, table.capacity() as u32 + 1).unwrap();
    assert!(grown_table.capacity() > table.capacity());
    drop(table);
    assert_eq!([grown_table.frame(40), grown_table.frame(41)], [Some(&[5; PAGE_BYTES]), None]);
}

/// Copies one page repeatedly, as successive commits do, and compares each copy with an array.
#[test]
fn copy_into_reused_frame_equals_original() {
    let ((_, mut table), mut pool) = (create_page_table(), FramePool::default());
    let (mut rng, mut expected) = (fastrand::Rng::with_seed(1), [0; PAGE_BYTES]);
    page::set_used(&mut expected, PAGE_BYTES);
    pool.add(&table, 40, &expected).unwrap();
    let sequences = PageSequences::new(0);
    let claim_page = |page| {
        sequences.claim_for_edit(PagePointer { page, created_sequence: 1, count: 0 }).unwrap()
    };
    for (original, copy) in [(40, 41), (41, 40)].into_iter().cycle().take(500) {
        pool.add_copy(&table, copy, original, table.frame(original).unwrap()).unwrap();
        assert_eq!(table.frame(copy), Some(&expected));
        let offset = rng.usize(page::BODY..PAGE_BYTES - 200);
        let bytes = vec![rng.u8(..); rng.usize(..=200)];
        page::write_at(&mut expected, offset, &bytes);
        match rng.u8(..8) {
            0 => page::write_at(pool.edit(&mut table, claim_page(copy)).unwrap(), offset, &bytes),
            _ => pool.write(&mut table, claim_page(copy), offset, &bytes).unwrap(),
        }
        pool.release(&mut table, sequences.claim_for_release(original, Some(1)).unwrap());
        assert_eq!(table.frame(original), None);
    }
}
