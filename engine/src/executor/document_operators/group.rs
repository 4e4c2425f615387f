//! `$group` and `$count`: in a hash table, and past the memory budget by an external sort.

use cladedb_index::{DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};
use crate::catalog::ExecutionContext;
use crate::executor::external_sort::{ExternalSorter, SortedRecords};
use crate::query::pipeline::{GroupSpec, GroupTable};

pub(in crate::executor) struct GroupOperator<'a> {
    /// `None` once it has been read.
    input: Option<BoxedOperator<'a>>,
    groups: GroupTable,
    source: ExecutionContext<'a>,
    /// The output, if the groups exceeded the budget.
    spilled: Option<SortedRecords>,
    out: Vec<u8>,
}

impl<'a> GroupOperator<'a> {
    pub fn new(input: BoxedOperator<'a>, group: GroupSpec, source: ExecutionContext<'a>) -> Self {
        let groups = GroupTable::new(group);
        Self { input: Some(input), groups, source, spilled: None, out: Vec::new() }
    }

    /// Sorts the rest of `input` by group id. Each value is an ordinal and a document. A group that
    /// is already in the table comes first, with its number as the ordinal and no document.
    fn sort_remaining_input(&mut self, mut input: BoxedOperator<'_>) -> Result<SortedRecords> {
        let mut sorter = ExternalSorter::new(self.source);
        let (mut key, mut value, mut ordinal) = (Vec::new(), Vec::new(), 0_u64);
        for id in self.groups.list_ids() {
            self.groups.encode_id(id.as_ref(), &mut key);
            sorter.push_record(&key, &ordinal.to_be_bytes())?;
            ordinal += 1;
        }
        while input.advance()? {
            self.groups.encode_document_id(input.current(), &mut key)?;
            value.clear();
            value.extend_from_slice(&ordinal.to_be_bytes());
            input.current().append_bson_to(&mut value);
            sorter.push_record(&key, &value)?;
            ordinal += 1;
        }
        sorter.finish_sorting()
    }

    /// Finishes one group at a time. Each sees its documents in input order, and the groups come
    /// out in the order of their first documents, so the result is that of the hash table.
    #[cold]
    fn group_externally(&mut self, input: BoxedOperator<'_>) -> Result<SortedRecords> {
        let mut records = self.sort_remaining_input(input)?;
        let mut output = ExternalSorter::new(self.source);
        let mut single_group = GroupTable::new(self.groups.get_spec().clone());
        let (mut group_key, mut has_record) = (Vec::new(), records.advance_record()?);
        while has_record {
            let (key, value) = records.get_record();
            key.clone_into(&mut group_key);
            let (ordinal, document) = split_value(value);
            let (table, number) = match document {
                None => (&mut self.groups, ordinal as usize),
                Some(_) => (&mut single_group, 0),
            };
            while has_record && records.get_record().0 == group_key {
                if let (_, Some(document)) = split_value(records.get_record().1) {
                    table.add(document)?;
                }
                has_record = records.advance_record()?;
            }
            table.finish_group(number, &mut self.out)?;
            output.push_record(&ordinal.to_be_bytes(), &self.out)?;
            single_group.clear_groups();
        }
        self.groups = single_group;
        output.finish_sorting()
    }
}

fn split_value(value: &[u8]) -> (u64, Option<DocRef<'_>>) {
    let (ordinal, document) = value.split_first_chunk().unwrap_or((&[0; 8], &[]));
    (u64::from_be_bytes(*ordinal), (!document.is_empty()).then(|| DocRef::stored(document)))
}

impl DocumentOperator for GroupOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        if let Some(mut input) = self.input.take() {
            while input.advance()? {
                self.groups.add(input.current())?;
                if self.groups.get_heap_bytes() > self.source.memory_budget / 2 {
                    self.spilled = Some(self.group_externally(input)?);
                    break;
                }
            }
        }
        match &mut self.spilled {
            Some(records) => records.advance_record(),
            None => self.groups.take(&mut self.out),
        }
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(self.spilled.as_ref().map_or(&self.out, |records| records.get_record().1))
    }
}
