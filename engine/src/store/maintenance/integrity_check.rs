//! Looks at the store's pages as a whole: checks them and measures them.

use std::sync::Arc;

use cladedb_index::Error;
use cladedb_index::storage::TableId;
use fixedbitset::FixedBitSet;

use crate::store::btree;
use crate::store::commit::manifest::list_corrupt_records;
use crate::store::error::Result;
use crate::store::format::meta::Superblock;
use crate::store::format::node::BTreeNode;
use crate::store::format::page::{Extent, FIRST_PAGE, PAGE_BYTES};
use crate::store::handle::{Store, StoreSnapshot};
use crate::store::pager::page_reader::PageReader;
use crate::store::table::TableRoot;
use crate::store::table::page_visitor::{PageContents, VisitedPage, mark_visited, visit_pages};

/// A version, with what the writer knew of its pages at that moment.
pub struct Inspection {
    /// The version.
    pub snapshot: StoreSnapshot,
    /// How many commits old the oldest snapshot is that was then held.
    pub oldest_snapshot_age: u64,
    /// The bytes of the commits since the last checkpoint.
    pub log_bytes: u64,
    /// The corrupt pages of records that are stored twice, with the record's name.
    redundant_pages: Vec<(u32, &'static str)>,
    corrupt_catalog_page: Option<u32>,
    /// A failed write leaves the writer's account of the pages half changed.
    pub(super) is_accounted: bool,
    pub(super) unused: Vec<Extent>,
    /// The extents of the manifest and its replica.
    pub(super) record_extents: Vec<Extent>,
    pub(super) pages: u32,
}

impl Store {
    /// Takes the newest version for inspection. Writers wait only for this call.
    pub fn inspect(&self) -> cladedb_index::Result<Inspection> {
        let (follow_outcome, mut state) = loop {
            let snapshot = self.snapshot();
            snapshot.tables()?;
            let state = self.lock_writer()?;
            // In a read-only store, another thread may have moved on to a checkpoint with other files.
            if Arc::ptr_eq(&snapshot.0.reader.files, &state.page_writer.reader.files) {
                break (snapshot.2, state);
            }
        };
        let files = Arc::clone(&state.page_writer.reader.files);
        let is_accounted =
            self.await_visible(state.sequence(), false).and(self.check_running()).is_ok();
        state.reclaim(true);
        // Another process may be halfway through a copy, but not at two looks in a row.
        let mut damaged_superblock_pages = Superblock::damaged_copies(&files.data)?;
        if !damaged_superblock_pages.is_empty() {
            damaged_superblock_pages = Superblock::damaged_copies(&files.data)?;
        }
        let mut redundant_pages =
            Vec::from_iter(damaged_superblock_pages.into_iter().map(|page| (page, "superblock")));
        if is_accounted {
            let pages = list_corrupt_records(&state.page_writer.reader, &state.superblock)?;
            // The replica of an earlier checkpoint may have been overwritten by another process.
            let is_current = |stored: Superblock| stored.replica == state.superblock.replica;
            if !pages.is_empty() && Superblock::read(&files.data).is_ok_and(is_current) {
                redundant_pages.extend(pages.into_iter().map(|page| (page, "manifest")));
            }
        }
        state.has_corrupt_records |= !redundant_pages.is_empty();
        Ok(Inspection {
            snapshot: self.pin_visible_version(follow_outcome),
            oldest_snapshot_age: state.sequence() - state.versions.get_oldest().sequence,
            log_bytes: state.log_bytes(),
            redundant_pages,
            corrupt_catalog_page: self.corrupt_catalog_page,
            record_extents: state.list_record_extents().collect(),
            is_accounted,
            unused: state.unused_extents(),
            pages: state.page_writer.free_list.end(),
        })
    }
}

impl Inspection {
    /// The bytes of the data file, counting pages that are yet to be written.
    pub fn total_bytes(&self) -> u64 {
        u64::from(self.pages) * PAGE_BYTES as u64
    }

    /// The bytes of it that this version does not use.
    pub fn unused_bytes(&self) -> u64 {
        self.unused.iter().map(|extent| u64::from(extent.pages) * PAGE_BYTES as u64).sum()
    }

    /// The corruption that opening for writing repairs, which [`check`](Self::check) reports first.
    pub fn list_repairable_errors(&self) -> impl Iterator<Item = Error> {
        self.redundant_pages.iter().map(|(page, name)| {
            let detail = format!(
                "this copy of the {name} is corrupt; opening the database for writing repairs it"
            );
            self.snapshot.0.reader.make_corruption_error(*page, &detail).into()
        })
    }

    /// Verifies every page and the order of every tree, and that each page has exactly one use.
    /// Reports each fault, with its table if it has one, and returns the number of pages checked.
    pub fn check(
        &self,
        report: &mut dyn FnMut(Option<TableId>, Error),
    ) -> cladedb_index::Result<u64> {
        let (reader, mut seen) = (&self.snapshot.0.reader, FixedBitSet::default());
        self.list_repairable_errors().for_each(|error| report(None, error));
        if let Some(page) = self.corrupt_catalog_page {
            let detail = "the catalog is corrupt, so its replica is used";
            report(None, reader.make_corruption_error(page, detail).into());
        }
        reader.page_table.forget_verified();
        let (mut checked, mut is_intact) = (0, true);
        for (id, table) in (0..).zip(self.snapshot.0.tables.iter()) {
            let mut entries_before = Some(0);
            visit_pages(reader, table, &mut seen, &mut |visited| {
                checked += u64::from(visited.extent.pages);
                if let Err(error) = check_page(reader, table, visited, &mut entries_before) {
                    (is_intact, entries_before) = (false, None);
                    report(Some(id), error.into());
                }
                Ok(())
            })?;
        }
        if !self.is_accounted {
            return Ok(checked);
        }
        for page in self.unused.iter().chain(&self.record_extents).flat_map(|it| it.numbers()) {
            if !mark_visited(&mut seen, page) {
                report(
                    None,
                    reader.make_corruption_error(page, "it is both in use and free").into(),
                );
            }
        }
        // Corruption hides the pages below it, which would all seem lost.
        let mut lost =
            (FIRST_PAGE..self.pages).filter(|&page| is_intact && !seen.contains(page as usize));
        if let Some(first) = lost.next() {
            let others = lost.count();
            let detail =
                format!("it and {others} more are neither in use nor free; compact regains them");
            report(None, reader.make_corruption_error(first, &detail).into());
        }
        Ok(checked)
    }
}

/// `entries_before` counts the entries of the leaves so far, until corruption makes that unknown.
fn check_page(
    reader: &PageReader,
    table: TableRoot,
    visited: VisitedPage<'_>,
    entries_before: &mut Option<u64>,
) -> Result<()> {
    let (node, root) = match (visited.contents?, table) {
        (PageContents::Node(node), TableRoot::Tree(root)) => (node, root),
        (PageContents::Overflow, _) => return reader.read_overflow(visited.pointer).map(drop),
        _ => return Ok(()),
    };
    let fail = |detail| Err(reader.make_corruption_error(visited.pointer.page, detail));
    let count = match node.level() {
        0 => node.len() as u64,
        _ => (0..node.len()).map(|index| node.child(index).count).sum(),
    };
    if count != visited.pointer.count {
        return fail("its link counts another number of entries");
    }
    if !node.has_true_bounds() || !is_sorted(reader, node)? {
        return fail("its keys are out of order");
    }
    // If a search finds both ends of each leaf at their ranks, every separator is right.
    if let Some(before) = entries_before.as_mut().filter(|_| node.level() == 0) {
        for index in [0, node.len() - 1] {
            let stored = node.stored_key(index);
            if btree::rank(reader, root, btree::whole_key(reader, &stored)?)?
                != *before + index as u64
            {
                return fail("a search does not lead to its keys");
            }
        }
        *before += count;
    }
    Ok(())
}

fn is_sorted(reader: &PageReader, node: BTreeNode<'_>) -> Result<bool> {
    let (mut previous, mut key) = (node.stored_key(0), Vec::new());
    for index in 1..node.len() {
        key.clear();
        node.append_key(index, &node.cell(index), &mut key);
        if btree::whole_key(reader, &previous)? >= btree::whole_key(reader, &key)? {
            return Ok(false);
        }
        std::mem::swap(&mut previous, &mut key);
    }
    Ok(true)
}

impl StoreSnapshot {
    /// The bytes of a table's pages.
    pub fn table_bytes(&self, id: TableId) -> cladedb_index::Result<u64> {
        let table = self.0.tables.get(id).copied().unwrap_or(TableRoot::Unused);
        let mut pages = 0;
        visit_pages(&self.0.reader, table, &mut FixedBitSet::default(), &mut |visited| {
            pages += u64::from(visited.extent.pages);
            visited.contents.map(drop)
        })?;
        Ok(pages * PAGE_BYTES as u64)
    }
}
