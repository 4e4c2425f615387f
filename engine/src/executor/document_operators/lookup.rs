//! `$lookup` and `$graphLookup` as operators.
//!
//! A joined document may pass 16 MiB, within the memory budget, for a later stage to reduce.

use cladedb_index::{DocBuilder, DocRef, Path, Result, Value, ValueRef};
use smallvec::SmallVec;

use super::graph_lookup::GraphSearch;
use super::hash_table::JoinMatch;
use super::join_probe::AdaptiveJoinProbe;
use super::operator::{BoxedOperator, DocumentOperator};
use crate::catalog::ExecutionContext;
use crate::executor::memory_budget::{MemoryBudget, MemoryConsumer};
use crate::planner::pipeline_rewrite::StageQueue;
use crate::query::pipeline::{
    Stage, Unwind, copy_with_field, copy_with_value, for_each_join_value,
};
use crate::query::{Filter, no_hierarchy, overwrite};

/// Room for the type and the name of an element.
const ELEMENT_HEADER_BYTES: usize = 16;

/// Room for most results, so that their buffer seldom grows.
const INITIAL_BUFFER_BYTES: usize = 1000;

/// How the stored documents that go with an input document are found.
pub(in crate::executor) enum JoinMethod<'a> {
    /// By the values of this local field.
    Equal(Path, Box<AdaptiveJoinProbe<'a>>),
    Graph(Box<GraphSearch<'a>>),
}

/// The input of a join, which can be read some way ahead.
struct Lookahead<'a> {
    input: BoxedOperator<'a>,
    /// Copies of the documents that were read ahead, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Which of them is current. Past them, the current document is the input's.
    position: usize,
    has_ended: bool,
}

impl Lookahead<'_> {
    /// Moves to the next document that was read ahead, if there is one.
    fn step(&mut self) -> bool {
        self.position += 1;
        self.position < self.ends.len()
    }

    /// Reads on, a batch or else one document in place, and tells whether there was any.
    fn read(&mut self, is_batched: bool) -> Result<bool> {
        const BATCH_DOCUMENTS: usize = 64;
        const BATCH_BYTES: usize = 64 << 10;
        self.bytes.clear();
        self.ends.clear();
        if is_batched {
            self.bytes.reserve(BATCH_BYTES / 8);
            self.ends.reserve(BATCH_DOCUMENTS);
        }
        self.position = 0;
        while !self.has_ended && self.ends.len() < BATCH_DOCUMENTS && self.bytes.len() < BATCH_BYTES
        {
            self.has_ended = !self.input.advance()?;
            if self.has_ended || !is_batched {
                break;
            }
            self.input.current().append_bson_to(&mut self.bytes);
            self.ends.push(self.bytes.len());
        }
        Ok(!self.has_ended || !self.ends.is_empty())
    }

    fn document(&self, position: usize) -> DocRef<'_> {
        let Some(&end) = self.ends.get(position) else { return self.input.current() };
        DocRef::stored(&self.bytes[position.checked_sub(1).map_or(0, |last| self.ends[last])..end])
    }

    fn current(&self) -> DocRef<'_> {
        self.document(self.position)
    }
}

pub(in crate::executor) struct LookupOperator<'a> {
    input: Lookahead<'a>,
    search: JoinMethod<'a>,
    into: Path,
    /// An `$unwind` of the array that would be made, which spares making it.
    unwind: Option<Unwind>,
    /// The part of a `$match` after that `$unwind` which is tested before a document is copied.
    foreign_filter: Filter,
    memory_budget: usize,
    found: Vec<JoinMatch<'a>>,
    depths: Vec<u32>,
    /// How many of `found` have been unwound.
    unwound: usize,
    element: Vec<u8>,
    out: Vec<u8>,
}

impl<'a> LookupOperator<'a> {
    pub fn new(
        source: ExecutionContext<'a>,
        input: BoxedOperator<'a>,
        search: JoinMethod<'a>,
        into: Path,
        later: &mut StageQueue,
    ) -> Self {
        let unwinds =
            |it: &Stage| matches!(it, Stage::Unwind(it) if it.path == into && !it.keeps_empty);
        let unwind = match later.next_if(unwinds) {
            Some(Stage::Unwind(unwind)) => Some(unwind),
            _ => None,
        };
        let is_plain_unwind = unwind.as_ref().is_some_and(|it| it.index_field.is_none());
        let foreign_filter = match (&search, later.peek_mut()) {
            (JoinMethod::Equal(..), Some(Stage::Match(filter)))
                if is_plain_unwind && !into.is_dotted() =>
            {
                filter.split_off_embedded(&into)
            }
            _ => Filter::default(),
        };
        let (found, depths, element, out) = Default::default();
        let memory_budget = source.memory_budget;
        let input =
            Lookahead { input, bytes: Vec::new(), ends: Vec::new(), position: 0, has_ended: false };
        Self {
            input,
            search,
            into,
            unwind,
            foreign_filter,
            memory_budget,
            found,
            depths,
            unwound: 0,
            element,
            out,
        }
    }

    /// Moves to the next input document, and finds those that go with it.
    fn search_next(&mut self) -> Result<bool> {
        if !self.input.step() {
            let is_batched =
                matches!(&self.search, JoinMethod::Equal(_, it) if it.benefits_from_batching());
            if !self.input.read(is_batched)? {
                return Ok(false);
            }
            if let JoinMethod::Equal(local, probe) = &mut self.search {
                let batch =
                    (0..self.input.ends.len()).map(|position| self.input.document(position));
                let mut values = Vec::with_capacity(batch.len());
                batch.for_each(|document| {
                    values.extend_from_slice(&get_local_values(document, local))
                });
                probe.prefetch_matches(&values)?;
            }
        }
        let document = self.input.current();
        match &mut self.search {
            JoinMethod::Equal(local, probe) => {
                probe.find(&get_local_values(document, local), &mut self.found)?
            }
            JoinMethod::Graph(graph) => {
                graph.search(document, &mut self.found, &mut self.depths)?
            }
        }
        if !self.foreign_filter.clauses().is_empty() {
            let mut kept_count = 0;
            for position in 0..self.found.len() {
                self.found[kept_count] = self.found[position];
                kept_count += usize::from(
                    self.foreign_filter.matches(self.found[position].1, &no_hierarchy)?,
                );
            }
            self.found.truncate(kept_count);
        }
        self.unwound = 0;
        Ok(true)
    }
}

impl<'a> JoinMethod<'a> {
    /// A document that was found, with its depth if that is asked for.
    #[inline]
    fn element<'e>(
        &self,
        document: DocRef<'e>,
        depth: Option<&u32>,
        buffer: &'e mut Vec<u8>,
    ) -> Result<ValueRef<'e>> {
        let Self::Graph(graph) = self else { return Ok(document.expand_into(buffer).into()) };
        let (Some(field), Some(&depth)) = (&graph.breadth_first.lookup.depth_field, depth) else {
            return Ok(document.expand_into(buffer).into());
        };
        let depth = Value::from(depth);
        overwrite(buffer, |out| copy_with_value(document, field, Some(depth.as_ref()), out))?;
        Ok(DocRef::stored(buffer).into())
    }
}

impl DocumentOperator for LookupOperator<'_> {
    fn advance(&mut self) -> Result<bool> {
        let mut needs_input = self.unwind.is_none() || self.unwound == self.found.len();
        while needs_input {
            if !self.search_next()? {
                return Ok(false);
            }
            needs_input = self.unwind.is_some() && self.found.is_empty();
        }
        let Self { search, found, depths, element, out, .. } = self;
        let document = self.input.current();
        if let Some(unwind) = &self.unwind {
            let element =
                search.element(found[self.unwound].1, depths.get(self.unwound), element)?;
            unwind.write_element(document, element, self.unwound, out)?;
            self.unwound += 1;
            return Ok(true);
        }
        let size: usize =
            found.iter().map(|(_, it)| it.get_bson_len() + ELEMENT_HEADER_BYTES).sum();
        out.clear();
        out.reserve(
            (document.get_bson_len() + size).max(INITIAL_BUFFER_BYTES).min(self.memory_budget),
        );
        write_joined(document, &self.into, out, |array| {
            for (position, (_, document)) in found.iter().enumerate() {
                array.push(search.element(*document, depths.get(position), element)?);
                check_joined_size(array, self.memory_budget)?;
            }
            Ok(())
        })?;
        Ok(true)
    }

    fn current(&self) -> DocRef<'_> {
        DocRef::stored(&self.out)
    }
}

/// A document with no value to join on joins on null.
pub(in crate::executor) fn get_local_values<'d>(
    document: DocRef<'d>,
    field: &Path,
) -> SmallVec<[ValueRef<'d>; 4]> {
    let mut values = SmallVec::new();
    for_each_join_value(document, field, &mut |value| values.push(value));
    if values.is_empty() {
        values.push(ValueRef::NULL);
    }
    values
}

/// Replaces the contents of `out` with `document` and, at `into`, the array that `fill` fills.
pub(in crate::executor) fn write_joined(
    document: DocRef<'_>,
    into: &Path,
    out: &mut Vec<u8>,
    mut fill: impl FnMut(&mut DocBuilder) -> Result<()>,
) -> Result<()> {
    overwrite(out, |out| {
        copy_with_field(document, into.as_bytes(), out, &mut |name, out| {
            out.begin_array(name);
            fill(out)?;
            out.end();
            Ok(())
        })
    })
}

#[inline]
pub(in crate::executor) fn check_joined_size(
    joined: &DocBuilder,
    memory_budget: usize,
) -> Result<()> {
    // Lengths in BSON have 31 bits, however large the budget is.
    const MAX_JOINED_BYTES: usize = 1 << 30;
    MemoryBudget(memory_budget.min(MAX_JOINED_BYTES))
        .check_usage(MemoryConsumer::Stage("a joined document"), joined.size())
}
