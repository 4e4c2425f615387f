//! Visits every page of a table in key order, going on past corruption and never visiting one
//! twice.

use fixedbitset::FixedBitSet;

use super::TableRoot;
use crate::store::array::get_page_type_at;
use crate::store::error::Result;
use crate::store::format::array_directory;
use crate::store::format::array_directory::SLOT_BITS;
use crate::store::format::node::BTreeNode;
use crate::store::format::page::{Extent, FIRST_PAGE, PageBytes, PagePointer};
use crate::store::pager::page_reader::PageReader;

/// What a pointer leads to.
pub enum PageContents<'a> {
    Node(BTreeNode<'a>),
    Directory,
    /// A page of an array, with its position among the array's pages.
    Records(u32, &'a PageBytes),
    /// An overflow extent, which has not been read.
    Overflow,
}

pub struct VisitedPage<'a> {
    pub pointer: PagePointer,
    pub extent: Extent,
    pub is_overflow: bool,
    pub contents: Result<PageContents<'a>>,
}

#[derive(Clone, Copy)]
enum ExpectedPage {
    Root,
    Node { level: u8 },
    Array { level: u8, ordinal: u32 },
    Overflow,
}

/// Visits a page before those below it, and adds it to `seen`. A pointer that leads outside the
/// file or to a page already seen is visited with an empty extent.
pub fn visit_pages<'a>(
    reader: &'a PageReader,
    table: TableRoot,
    seen: &mut FixedBitSet,
    visit: &mut dyn FnMut(VisitedPage<'a>) -> Result<()>,
) -> Result<()> {
    let mut stack = match table {
        TableRoot::Tree(root) => vec![(root, ExpectedPage::Root)],
        TableRoot::Array(array) => {
            vec![(array.root, ExpectedPage::Array { level: array.height, ordinal: 0 })]
        }
        TableRoot::Unused => Vec::new(),
    };
    stack.retain(|(root, _)| !root.is_null());
    while let Some((pointer, expected)) = stack.pop() {
        let is_overflow = matches!(expected, ExpectedPage::Overflow);
        let mut extent = if is_overflow { pointer.as_overflow_extent() } else { pointer.as_page() };
        let is_inside = pointer.page >= FIRST_PAGE
            && (extent.end() <= reader.file_pages || pointer.created_sequence > reader.checkpoint);
        let contents = if is_inside && extent.numbers().all(|page| mark_visited(seen, page)) {
            let below = stack.len();
            let contents = open(reader, pointer, expected, &mut stack);
            stack[below..].reverse();
            contents
        } else {
            extent.pages = 0;
            let detail =
                if is_inside { "two links lead to it" } else { "it lies outside the file" };
            Err(reader.make_corruption_error(pointer.page, detail))
        };
        visit(VisitedPage { pointer, extent, is_overflow, contents })?;
    }
    Ok(())
}

/// Adds `page` to `seen`, and returns whether it was absent.
pub fn mark_visited(seen: &mut FixedBitSet, page: u32) -> bool {
    let was_absent = !seen.contains(page as usize);
    seen.grow_and_insert(page as usize);
    was_absent
}

/// Reads a page, and adds its pointers to `below`.
fn open<'a>(
    reader: &'a PageReader,
    pointer: PagePointer,
    expected: ExpectedPage,
    below: &mut Vec<(PagePointer, ExpectedPage)>,
) -> Result<PageContents<'a>> {
    let node = match expected {
        ExpectedPage::Overflow => return Ok(PageContents::Overflow),
        ExpectedPage::Root => reader.root(pointer)?,
        ExpectedPage::Node { level } => reader.node(pointer, level)?,
        ExpectedPage::Array { level, ordinal } => {
            let page = reader.page(pointer)?;
            if !get_page_type_at(level).is(page) {
                return Err(reader.make_page_type_error(pointer.page));
            }
            let Some(level) = level.checked_sub(1) else {
                return Ok(PageContents::Records(ordinal, page));
            };
            below.extend(array_directory::pointers(page).map(|(slot, pointer)| {
                (
                    pointer,
                    ExpectedPage::Array { level, ordinal: ordinal << SLOT_BITS | u32::from(slot) },
                )
            }));
            return Ok(PageContents::Directory);
        }
    };
    below.extend(
        node.get_all_overflow_pointers().map(|overflow| (overflow, ExpectedPage::Overflow)),
    );
    if let Some(level) = node.level().checked_sub(1) {
        below
            .extend((0..node.len()).map(|index| (node.child(index), ExpectedPage::Node { level })));
    }
    Ok(PageContents::Node(node))
}
