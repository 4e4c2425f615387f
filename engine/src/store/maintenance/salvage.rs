//! Reads the values of a tree past corruption.
//!
//! The leaves below a corrupt branch are found through its intact pointers, and then by a scan for
//! *orphans*: leaves that the checkpoint counts as in use, but that no table reaches.

use cladedb_index::Result;
use cladedb_index::storage::TableId;
use fixedbitset::FixedBitSet;

use super::integrity_check::Inspection;
use crate::store::btree;
use crate::store::error::StoreError;
use crate::store::format::node::{BTreeNode, compute_table_tag};
use crate::store::format::page;
use crate::store::format::page::{Extent, FIRST_PAGE, PageBytes, PagePointer, PageType};
use crate::store::pager::page_reader::PageReader;
use crate::store::table::TableRoot;
use crate::store::table::page_visitor::{PageContents, visit_pages};

type ValueVisitor<'v, 'a> = &'v mut dyn FnMut(Result<&'a [u8]>) -> Result<()>;

impl Inspection {
    /// Visits each value of a tree that can be read and verified, and an error for each page that
    /// cannot.
    pub fn salvage<'a>(&'a self, id: TableId, visit: ValueVisitor<'_, 'a>) -> Result<()> {
        let (reader, mut seen) = (&self.snapshot.0.reader, FixedBitSet::default());
        reader.page_table.forget_verified();
        let (mut roots, mut is_intact) = (vec![self.snapshot.tables()?.tree(id)?], true);
        while let Some(root) = roots.pop() {
            visit_pages(reader, TableRoot::Tree(root), &mut seen, &mut |visited| {
                match visited.contents {
                    Ok(PageContents::Node(leaf)) if leaf.level() == 0 => {
                        visit_leaf(reader, leaf, visit)?
                    }
                    Ok(_) => {}
                    // Its leaf has reported it.
                    Err(_) if visited.is_overflow => {}
                    Err(error) => {
                        is_intact = false;
                        roots.extend(
                            find_intact_pointers(reader, visited.pointer).into_iter().rev(),
                        );
                        visit(Err(error.into()))?;
                    }
                }
                Ok(())
            })?;
        }
        if is_intact || !self.is_accounted { Ok(()) } else { self.visit_orphans(id, seen, visit) }
    }

    /// `known` holds the pages of table `id` that have been reached.
    fn visit_orphans<'a>(
        &'a self,
        id: TableId,
        mut known: FixedBitSet,
        visit: ValueVisitor<'_, 'a>,
    ) -> Result<()> {
        let reader = &self.snapshot.0.reader;
        // A leaf of format 1 has the tag 0, and could belong to any corrupt tree.
        let mut accepted_tags = vec![0, compute_table_tag(id)];
        for (other_id, table) in (0..).zip(self.snapshot.0.tables.iter()).filter(|it| it.0 != id) {
            visit_pages(reader, table, &mut known, &mut |visited| {
                if visited.contents.is_err() && matches!(table, TableRoot::Tree(_)) {
                    accepted_tags.retain(|tag| ![0, compute_table_tag(other_id)].contains(tag));
                }
                Ok(())
            })?;
        }
        for page in self.unused.iter().chain(&self.record_extents).flat_map(|it| it.numbers()) {
            known.grow_and_insert(page as usize);
        }
        let mut next_page = FIRST_PAGE;
        while next_page < reader.file_pages.min(self.pages) {
            let number = next_page;
            next_page += 1;
            let is_orphan = !known.contains(number as usize);
            let Some((page, extent)) = is_orphan.then(|| read_orphan(reader, number)).flatten()
            else {
                continue;
            };
            // The later pages of an overflow extent hold user data, which could imitate a leaf.
            next_page = extent.end();
            if let Some(leaf) = BTreeNode::new(page).filter(|node| node.level() == 0)
                && accepted_tags.contains(&leaf.get_table_tag())
            {
                visit_leaf(reader, leaf, visit)?;
            }
        }
        Ok(())
    }
}

fn visit_leaf<'a>(
    reader: &'a PageReader,
    leaf: BTreeNode<'a>,
    visit: ValueVisitor<'_, 'a>,
) -> Result<()> {
    (0..leaf.len()).try_for_each(|index| {
        visit(btree::value(reader, &leaf.cell(index)).map_err(StoreError::into))
    })
}

fn get_unverified_page(reader: &PageReader, first: u32) -> Option<&PageBytes> {
    reader.page_table.mapped(Extent { first, pages: 1 }, reader.file_pages)?.first_chunk()
}

/// The page `number` and the extent that it begins, if its own header verifies them.
fn read_orphan(reader: &PageReader, number: u32) -> Option<(&PageBytes, Extent)> {
    let page = get_unverified_page(reader, number)?;
    let created_sequence = page::get_created_sequence(page);
    let pages = if PageType::Overflow.is(page) { page::pages_for(page::used(page)) } else { 1 };
    let (pointer, extent) =
        (PagePointer { page: number, created_sequence, count: 0 }, Extent { first: number, pages });
    let is_intact =
        created_sequence <= reader.checkpoint && reader.verify_again(pointer, extent).is_ok();
    is_intact.then_some((page, extent))
}

/// The pointers in a corrupt branch that still lead to nodes. A pointer proves itself: the page
/// that it names must have that number and that `created_sequence` under a good checksum. A leaf's
/// values are users' bytes and could imitate pointers, so only a page that says it is a branch is
/// searched. A stale or misdirected one is not, since it would lead to deleted documents or to
/// another table.
fn find_intact_pointers(reader: &PageReader, damaged: PagePointer) -> Vec<PagePointer> {
    let is_the_branch =
        |page: &&PageBytes| page::level(page) > 0 && page::was_meant_for(page, damaged);
    let Some(page) = get_unverified_page(reader, damaged.page).filter(is_the_branch) else {
        return Vec::new();
    };
    let leads_to_node = |pointer: &PagePointer| {
        pointer.created_sequence <= reader.checkpoint
            && reader.verify_again(*pointer, pointer.as_page()).is_ok()
            && reader.root(*pointer).is_ok()
    };
    let is_in_file =
        |pointer: &PagePointer| (FIRST_PAGE..reader.file_pages).contains(&pointer.page);
    page.windows(PagePointer::BYTES)
        .map(PagePointer::decode)
        .filter(is_in_file)
        .filter(leads_to_node)
        .collect()
}
