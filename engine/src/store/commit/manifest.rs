//! The manifest of a checkpoint, and its replica.
//!
//! The manifest lists the table roots and the free extents. The replica repeats it at a distance,
//! followed by log operations that rebuild the catalog, so no one corrupt page hides a table.

use cladedb_index::Direction;
use cladedb_index::storage::{Cursor, TableId};
use fixedbitset::FixedBitSet;

use super::log_record::LogOperation;
use crate::store::btree::BTreeCursor;
use crate::store::error::Result;
use crate::store::format::codec;
use crate::store::format::meta::Superblock;
use crate::store::format::page;
use crate::store::format::page::{BODY, Extent, FIRST_PAGE, PAGE_BYTES, PagePointer};
use crate::store::pager::page_reader::PageReader;
use crate::store::table::page_visitor::visit_pages;
use crate::store::table::{MAX_TABLES, TableDirectory, TableReader, TableRoot};

/// A tree that every store has. The replica holds a copy of it.
pub const CATALOG: TableId = 0;

/// The table roots and free extents of a checkpoint. Each extent is a record of its own, because a
/// large file can have more of them than one record may hold.
pub struct CheckpointManifest {
    pub tables: TableDirectory,
    /// Sorted. As stored, they may overlap the manifest and the replica, and pass the last page.
    pub unused: Vec<Extent>,
}

impl CheckpointManifest {
    pub fn encode(&self) -> Result<Vec<u8>> {
        let tables = Vec::from_iter(self.tables.iter());
        let mut bytes = codec::encode(&(tables, self.unused.len() as u64))?;
        self.unused.iter().try_for_each(|extent| codec::append(extent, &mut bytes))?;
        Ok(bytes)
    }

    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let (tables, count): (Vec<TableRoot>, u64) = codec::take(&mut bytes)?;
        let unused =
            (0..count).map(|_| codec::take(&mut bytes)).collect::<cladedb_index::Result<_>>()?;
        codec::decode::<()>(bytes)?;
        Ok(Self { tables: tables.into_iter().collect(), unused })
    }

    /// Reads the manifest or, if that is corrupt, its replica.
    pub fn read(reader: &PageReader, superblock: &Superblock) -> Result<Self> {
        if superblock.manifest.is_null() {
            let tables = TableDirectory::from_iter([TableRoot::Tree(PagePointer::default())]);
            return Ok(Self { tables, unused: Vec::new() });
        }
        let Self { tables, unused } = match read_record(reader, superblock.manifest) {
            Err(error) if error.is_corruption() => {
                Self::decode(&read_replica(reader, superblock)?.ok_or(error)?.manifest)?
            }
            bytes => Self::decode(&bytes?)?,
        };
        let is_well_formed = tables.get_table_count() <= MAX_TABLES
            && tables.iter().all(|table| table.is_well_formed(superblock.page_sequence))
            && unused.iter().all(|extent| extent.first >= FIRST_PAGE)
            && unused.is_sorted_by(|a, b| a.end() <= b.first);
        if !is_well_formed {
            let page = superblock.manifest.page;
            return Err(reader.make_corruption_error(page, "the manifest is malformed"));
        }
        let past_end = Extent { first: superblock.pages, pages: u32::MAX };
        let excluded = superblock.list_record_extents().chain([past_end]);
        Ok(Self { tables, unused: excluded.fold(unused, subtract_extent) })
    }
}

fn subtract_extent(extents: Vec<Extent>, excluded: Extent) -> Vec<Extent> {
    let split_extent = |extent: Extent| {
        [
            (extent.first, extent.end().min(excluded.first)),
            (extent.first.max(excluded.end()), extent.end()),
        ]
    };
    let parts = extents.into_iter().flat_map(split_extent).filter(|(first, end)| first < end);
    parts.map(|(first, end)| Extent { first, pages: end - first }).collect()
}

/// The value of the manifest or the replica. It is not mapped, because the replica can lie in the
/// reserved pages, which are overwritten while snapshots exist.
pub fn read_record(reader: &PageReader, pointer: PagePointer) -> Result<Vec<u8>> {
    let extent = pointer.as_overflow_extent();
    if extent.end() > reader.file_pages {
        return Err(reader.make_corruption_error(pointer.page, "it lies outside the file"));
    }
    let mut bytes = vec![0; extent.pages as usize * PAGE_BYTES];
    reader.files.data.run(|file| file.read_at(&mut bytes, page::offset_of(extent.first)))?;
    page::verify(&bytes, pointer).map_err(|it| reader.make_corruption_error(pointer.page, it))?;
    if page::used(&bytes) != BODY + pointer.count as usize {
        return Err(reader.make_page_type_error(pointer.page));
    }
    bytes.truncate(page::used(&bytes));
    Ok(bytes.split_off(BODY))
}

/// The pages of the manifest and of the replica that are corrupt.
pub fn list_corrupt_records(reader: &PageReader, superblock: &Superblock) -> Result<Vec<u32>> {
    let mut pages = Vec::new();
    for pointer in [superblock.manifest, superblock.replica].into_iter().filter(|it| !it.is_null())
    {
        match read_record(reader, pointer) {
            Err(error) if error.is_corruption() => pages.push(pointer.page),
            result => drop(result?),
        }
    }
    Ok(pages)
}

pub struct ManifestReplica {
    manifest: Vec<u8>,
    /// The encoded operations that rebuild the catalog.
    pub operations: Vec<u8>,
}

/// Returns `None` if the replica is absent or corrupt.
pub fn read_replica(
    reader: &PageReader,
    superblock: &Superblock,
) -> Result<Option<ManifestReplica>> {
    if superblock.replica.is_null() {
        return Ok(None);
    }
    let mut manifest = match read_record(reader, superblock.replica) {
        Err(error) if error.is_corruption() => return Ok(None),
        result => result?,
    };
    let operations = manifest.split_off(manifest.len().min(superblock.manifest.count as usize));
    Ok(Some(ManifestReplica { manifest, operations }))
}

/// Verifies every page of the catalog, whether or not that was done before.
pub fn verify_catalog(tables: TableReader<'_>) -> Result<()> {
    let root = TableRoot::Tree(tables.tree(CATALOG)?);
    visit_pages(tables.reader, root, &mut FixedBitSet::default(), &mut |visited| {
        visited.contents?;
        tables.reader.verify_again(visited.pointer, visited.extent)
    })
}

/// The operations for the next replica. If the catalog is corrupt, those of the replica of
/// `superblock` are the best that remain.
pub fn encode_catalog(tables: TableReader<'_>, superblock: &Superblock) -> Result<Vec<u8>> {
    if verify_catalog(tables).is_err() {
        let replica = read_replica(tables.reader, superblock)?;
        return Ok(replica.map_or_default(|replica| replica.operations));
    }
    let mut operations = codec::encode(&LogOperation::Clear { table: CATALOG })?;
    let mut cursor =
        BTreeCursor::new(tables.reader, tables.tree(CATALOG)?, &[], None, Direction::Ascending)?;
    while let Some((key, value)) = cursor.next()? {
        codec::append_unlimited(
            &LogOperation::Put { table: CATALOG, key, value },
            &mut operations,
        )?;
    }
    Ok(operations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifest_round_trips_past_record_size_limit() {
        let unused = (0..6_000_000).map(|index| Extent { first: 2 * index, pages: 1 }).collect();
        let tables = TableDirectory::from_iter([TableRoot::Unused]);
        let manifest = CheckpointManifest { tables, unused };
        let bytes = manifest.encode().unwrap();
        assert!(bytes.len() > 32 << 20);
        assert!(CheckpointManifest::decode(&bytes).unwrap().unused == manifest.unused);
        assert!(CheckpointManifest::decode(&bytes[..bytes.len() - 1]).is_err());
    }
}
