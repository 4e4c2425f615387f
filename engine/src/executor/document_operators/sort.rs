//! `$sort` after the leading stages. Past the memory budget it is an external merge sort.

use cladedb_index::{DocRef, Result};

use super::operator::{BoxedOperator, DocumentOperator};
use crate::catalog::ExecutionContext;
use crate::executor::external_sort::{ExternalSorter, SortedRecords};
use crate::query::Sort;

/// A stable sort of documents that are not stored, so that it must hold them. The sort of
/// a query holds only row ids.
pub(in crate::executor) struct SortOperator<'a> {
    /// `None` once it has been read.
    input: Option<BoxedOperator<'a>>,
    sort: Sort,
    /// Only so many of the first documents are asked for.
    row_limit: usize,
    source: ExecutionContext<'a>,
    /// The output, if it was too large for `rest`.
    spilled: Option<SortedRecords>,
    rest: std::vec::IntoIter<KeyedDocument>,
    current: KeyedDocument,
}

/// A sort key, and then its document.
#[derive(Default)]
struct KeyedDocument {
    bytes: Box<[u8]>,
    key_length: usize,
}

impl KeyedDocument {
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }

    fn size(&self) -> usize {
        2 * size_of::<Self>() + self.bytes.len()
    }
}

impl<'a> SortOperator<'a> {
    pub fn new(
        input: BoxedOperator<'a>,
        sort: Sort,
        row_limit: u64,
        source: ExecutionContext<'a>,
    ) -> Self {
        let (row_limit, (rest, current)) =
            (row_limit.try_into().unwrap_or(usize::MAX), Default::default());
        Self { input: Some(input), sort, row_limit, source, spilled: None, rest, current }
    }

    fn sort_input(&mut self, mut input: BoxedOperator<'_>) -> Result<()> {
        let row_limit = self.row_limit;
        let trim = |buffered: &mut Vec<KeyedDocument>| {
            buffered.sort_by(|left, right| left.key().cmp(right.key()));
            buffered.truncate(row_limit);
        };
        let (mut buffered, mut bytes, mut key, mut cutoff) = (Vec::new(), 0, Vec::new(), None);
        while input.advance()? {
            key.clear();
            self.sort.append_key(input.current(), 0, &mut key)?;
            if cutoff.as_ref().is_some_and(|cutoff| key >= *cutoff) {
                continue;
            }
            let mut keyed = Vec::with_capacity(key.len() + input.current().get_bson_len());
            keyed.extend_from_slice(&key);
            input.current().append_bson_to(&mut keyed);
            let keyed = keyed.into();
            let keyed = KeyedDocument { bytes: keyed, key_length: key.len() };
            bytes += keyed.size();
            buffered.push(keyed);
            if buffered.len() / 2 >= self.row_limit {
                trim(&mut buffered);
                cutoff = buffered.last().map(|last| last.key().to_vec());
                bytes = buffered.iter().map(KeyedDocument::size).sum();
            }
            if bytes > self.source.memory_budget / 2 {
                self.spilled = Some(self.sort_externally(buffered, input)?);
                return Ok(());
            }
        }
        trim(&mut buffered);
        self.rest = buffered.into_iter();
        Ok(())
    }

    #[cold]
    fn sort_externally(
        &self,
        buffered: Vec<KeyedDocument>,
        mut input: BoxedOperator<'_>,
    ) -> Result<SortedRecords> {
        let mut sorter = ExternalSorter::new(self.source);
        for keyed in buffered {
            sorter.push_record(keyed.key(), &keyed.bytes[keyed.key_length..])?;
        }
        let (mut key, mut buffer) = (Vec::new(), Vec::new());
        while input.advance()? {
            key.clear();
            self.sort.append_key(input.current(), 0, &mut key)?;
            sorter.push_record(&key, input.current().expand_into(&mut buffer).as_bytes())?;
        }
        sorter.finish_sorting()
    }
}

impl DocumentOperator for SortOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.sort_input(input)?;
        }
        if let Some(records) = &mut self.spilled {
            return records.advance_record();
        }
        Ok(self.rest.next().map(|next| self.current = next).is_some())
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(match &self.spilled {
            Some(records) => records.get_record().1,
            None => &self.current.bytes[self.current.key_length..],
        })
    }
}
