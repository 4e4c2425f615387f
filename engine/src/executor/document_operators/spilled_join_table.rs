//! The table of a join that exceeds the memory budget: a temporary file of the rows, sorted by the
//! hash of each value of one field.

use std::hash::BuildHasher;

use cladedb_index::{DocRef, Path, ReadContext, Result, RowId, ValueRef, key};
use foldhash::quality::RandomState;

use super::hash_table::{JoinMatch, deduplicate_rows};
use crate::catalog::ExecutionContext;
use crate::executor::external_sort::ExternalSorter;
use crate::query::as_compared;
use crate::spill_file::{SpillFile, SpilledBytes};

const HASH_BYTES: usize = size_of::<u64>();
const RECORD_BYTES: usize = HASH_BYTES + size_of::<RowId>();

pub(super) struct SpilledJoinTable<'a> {
    context: ReadContext<'a>,
    field: Path,
    hasher: RandomState,
    records: SpilledBytes,
}

fn hash_value(hasher: &RandomState, value: ValueRef<'_>) -> [u8; HASH_BYTES] {
    hasher.hash_one(key::of(as_compared(value))).to_be_bytes()
}

impl<'a> SpilledJoinTable<'a> {
    pub fn build(
        source: ExecutionContext<'_>,
        context: ReadContext<'a>,
        field: &Path,
    ) -> Result<Self> {
        let (hasher, mut sorter) = (RandomState::default(), ExternalSorter::new(source));
        let mut hashes = Vec::new();
        for entry in context.documents(0)? {
            let (row, document) = entry?;
            field.for_each(document, |found| {
                hashes.push(hash_value(&hasher, found.value().unwrap_or(ValueRef::NULL)));
            });
            hashes.drain(..).try_for_each(|hash| sorter.push_record(&hash, &row.to_be_bytes()))?;
        }
        let mut sorted = sorter.finish_sorting()?;
        let mut file = SpillFile::new(&source.catalog.spill_directory);
        while sorted.advance_record()? {
            let (hash, row) = sorted.get_record();
            file.append(hash)?;
            file.append(row)?;
        }
        Ok(Self { context, field: field.clone(), hasher, records: file.into_bytes()? })
    }

    /// Appends the documents that `{field: {$in: values}}` matches, in row order.
    pub fn find_matches(
        &self,
        values: &[ValueRef<'_>],
        found: &mut Vec<JoinMatch<'a>>,
    ) -> Result<()> {
        let (records, _) = self.records.as_slice().as_chunks::<RECORD_BYTES>();
        for &value in values {
            let hash = hash_value(&self.hasher, value);
            let first = records.partition_point(|record| record[..HASH_BYTES] < hash[..]);
            for record in records[first..].iter().take_while(|record| record.starts_with(&hash)) {
                let row = cladedb_index::storage::trailing_row(record)?;
                let document = self.context.document(row)?;
                if self.has_value(document, value) {
                    found.push((row, document));
                }
            }
        }
        deduplicate_rows(found);
        Ok(())
    }

    /// Different values can have one hash.
    fn has_value(&self, document: DocRef<'_>, value: ValueRef<'_>) -> bool {
        self.field.any(document, |found, _| {
            as_compared(found.value().unwrap_or(ValueRef::NULL)) == as_compared(value)
        })
    }
}
