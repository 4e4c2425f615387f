//! The merge of row streams that follow a sort order: the runs of a sort, or the branches of `$or`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cladedb_index::{DocRef, Error, ReadContext, Result, RowId, RowIdStream, RowSet};

use crate::planner::binder::BoundForest;
use crate::planner::row_stream::BoxedRowIdStream;
use crate::planner::text_binding::BoundText;
use crate::query::Sort;

/// The rows that are read from one input at a time.
const INPUT_BATCH_ROWS: usize = 32;

pub(super) struct SortKeyEncoder<'a> {
    pub sort: Sort,
    /// Present if the order has `$tree`.
    pub tree: Option<BoundForest<'a>>,
    /// Present if the order has `textScore`.
    pub text: Option<BoundText<'a>>,
}

impl SortKeyEncoder<'_> {
    /// The row ends the key, which makes it unique and breaks ties as the indexes do.
    #[inline]
    pub fn encode_key(&self, row: RowId, document: DocRef<'_>, key: &mut Vec<u8>) -> Result<()> {
        let index_key = match (self.tree, &self.text) {
            (Some(tree), _) => tree.forest.position(tree.context, row)?,
            // A score is not negative, so its bits sort as it does.
            (_, Some(text)) => text.matches.compute_score(row)?.to_bits(),
            _ => 0,
        };
        key.clear();
        self.sort.append_key(document, index_key, key)?;
        key.extend_from_slice(&row.to_be_bytes());
        Ok(())
    }
}

/// Yields the rows of its inputs by their sort keys, which it encodes from the documents.
pub(super) struct SortedMerge<'a> {
    encoder: SortKeyEncoder<'a>,
    context: ReadContext<'a>,
    /// Each input, with its buffered rows in reverse order.
    inputs: Vec<(BoxedRowIdStream<'a>, Vec<RowId>)>,
    /// The key, the row and the input number of each input's next row.
    heads: BinaryHeap<Reverse<(Vec<u8>, RowId, usize)>>,
    /// The rows yielded so far, if the inputs can overlap.
    seen: Option<RowSet>,
}

impl<'a> SortedMerge<'a> {
    pub fn open(
        encoder: SortKeyEncoder<'a>,
        context: ReadContext<'a>,
        inputs: impl IntoIterator<Item = BoxedRowIdStream<'a>>,
        seen: Option<RowSet>,
    ) -> Result<BoxedRowIdStream<'a>> {
        let inputs = inputs.into_iter().map(|input| (input, Vec::new())).collect();
        let mut merge = Self { encoder, context, inputs, heads: BinaryHeap::new(), seen };
        (0..merge.inputs.len()).try_for_each(|input| merge.advance_input(input, Vec::new()))?;
        Ok(Box::new(merge))
    }

    /// Pushes the next row of `input` on the heap. `key` is a buffer to reuse.
    fn advance_input(&mut self, input: usize, mut key: Vec<u8>) -> Result<()> {
        let (stream, rows) = &mut self.inputs[input];
        if rows.is_empty() {
            stream.fill(rows, INPUT_BATCH_ROWS)?;
            rows.reverse();
        }
        let Some(row) = rows.pop() else { return Ok(()) };
        match self.encoder.encode_key(row, self.context.document(row)?, &mut key) {
            // A document without a sort key may yet fail the residual filter, so it is yielded next.
            Err(Error::InvalidArgument(_)) => key.clear(),
            result => result?,
        }
        self.heads.push(Reverse((key, row, input)));
        Ok(())
    }
}

impl RowIdStream for SortedMerge<'_> {
    fn fill(&mut self, rows: &mut Vec<RowId>, limit: usize) -> Result<()> {
        let end = rows.len().saturating_add(limit.max(1));
        while rows.len() < end
            && let Some(Reverse((key, row, input))) = self.heads.pop()
        {
            if self.seen.as_mut().is_none_or(|seen| seen.insert(row)) {
                rows.push(row);
            }
            self.advance_input(input, key)?;
        }
        Ok(())
    }

    fn keys_examined(&self) -> u64 {
        self.inputs.iter().map(|(stream, _)| stream.keys_examined()).sum()
    }
}
