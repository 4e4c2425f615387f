//! Finds the documents whose field equals one of some values, over and over, for a join.
//!
//! `_id` is looked up directly. Any other field goes to the planner, until the searches have cost
//! as much as hashing the whole collection would; then that is done. If the table exceeds the memory
//! budget and no index serves the field, it goes to a temporary file.

use cladedb_index::key::Collation;
use cladedb_index::{Path, ReadContext, Result, Value, ValueRef};

use super::hash_table::{JoinHashTable, JoinMatch, deduplicate_rows};
use super::spilled_join_table::SpilledJoinTable;
use crate::catalog::ExecutionContext;
use crate::executor::builder::find;
use crate::executor::memory_budget::{MemoryBudget, MemoryConsumer};
use crate::planner::cost::{JOIN_HASHING_COST, JOIN_PLANNING_COST, JOIN_SEEK_COST};
use crate::query::prepared::Query;
use crate::query::{Filter, as_compared};

/// With more matches than this for each value, sharing a query among values gains nothing.
const MAX_BATCHED_MATCHES_PER_VALUE: usize = 32;

pub(in crate::executor) struct AdaptiveJoinProbe<'a> {
    source: ExecutionContext<'a>,
    field: Path,
    /// `None` if the collection does not exist.
    collection: Option<(&'a str, ReadContext<'a>)>,
    /// What the searches have cost beyond their results. `None` once hashing has been tried.
    accumulated_cost: Option<u64>,
    collection_table: Option<JoinHashTable<'a>>,
    spilled_table: Option<SpilledJoinTable<'a>>,
    /// The documents that the searches read and rejected.
    discarded_count: u64,
    /// The matches of the values that were last [prefetched](Self::expect).
    batch_table: Option<JoinHashTable<'a>>,
    has_few_matches: bool,
    collation: Option<Collation>,
}

impl<'a> AdaptiveJoinProbe<'a> {
    pub fn new(source: ExecutionContext<'a>, collection: &str, field: Path) -> Self {
        let collection = source.catalog.collection(collection);
        let collection = collection.map(|it| (it.name.as_str(), it.context(source.storage)));
        Self {
            source,
            field,
            collection,
            accumulated_cost: Some(0),
            collection_table: None,
            spilled_table: None,
            discarded_count: 0,
            batch_table: None,
            has_few_matches: true,
            collation: None,
        }
    }

    /// Matches under `collation`. Each search is then a query, since the hash tables have none.
    pub fn with_collation(self, collation: Option<Collation>) -> Self {
        match collation {
            None => self,
            Some(_) => Self { accumulated_cost: None, has_few_matches: false, collation, ..self },
        }
    }

    /// Whether it pays to [`prefetch_matches`](Self::prefetch_matches) values.
    pub fn benefits_from_batching(&self) -> bool {
        self.has_few_matches
            && !self.field.is_id()
            && self.collection_table.is_none()
            && self.spilled_table.is_none()
    }

    /// Finds the matches of many searches in one query. Until the next call, only these values
    /// may be searched for.
    pub fn prefetch_matches(&mut self, values: &[ValueRef<'_>]) -> Result<()> {
        self.batch_table = None;
        self.hash_if_cheaper()?;
        if self.benefits_from_batching() && values.len() > 1 {
            let mut found = Vec::with_capacity(4 * values.len().min(MAX_BATCHED_MATCHES_PER_VALUE));
            let budget = self.source.memory_budget;
            self.has_few_matches =
                self.query(values, MAX_BATCHED_MATCHES_PER_VALUE * values.len(), &mut found)?;
            if self.has_few_matches {
                self.batch_table =
                    JoinHashTable::build(&self.field, found.into_iter().map(Ok), budget)?;
            }
        }
        Ok(())
    }

    /// Replaces the contents of `found` with the documents that `{field: {$in: values}}` matches.
    pub fn find(&mut self, values: &[ValueRef<'_>], found: &mut Vec<JoinMatch<'a>>) -> Result<()> {
        found.clear();
        if let Some((_, context)) =
            self.collection.filter(|_| self.field.is_id() && self.collation.is_none())
        {
            for &value in values {
                if let Some(row) = context.row_of(as_compared(value))? {
                    found.push((row, context.document(row)?));
                }
            }
            deduplicate_rows(found);
            return Ok(());
        }
        if self.batch_table.is_none() {
            self.hash_if_cheaper()?;
        }
        let budget = self.source.memory_budget;
        match self.collection_table.as_ref().or(self.batch_table.as_ref()) {
            Some(table) => table.find(values, found),
            None if let Some(table) = &self.spilled_table => table.find_matches(values, found)?,
            None => _ = self.query(values, budget / size_of::<JoinMatch<'_>>(), found)?,
        }
        MemoryBudget(budget).check_usage(MemoryConsumer::Stage("a join"), size_of_val(&found[..]))
    }

    fn hash_if_cheaper(&mut self) -> Result<()> {
        if let (Some(accumulated_cost @ 1..), Some((_, context))) =
            (self.accumulated_cost, self.collection)
            && accumulated_cost > JOIN_HASHING_COST * context.document_count()?
        {
            self.accumulated_cost = None;
            self.collection_table = JoinHashTable::build(
                &self.field,
                context.documents(0)?,
                self.source.memory_budget,
            )?;
            if self.collection_table.is_none() && self.discarded_count > accumulated_cost / 2 {
                self.spilled_table =
                    Some(SpilledJoinTable::build(self.source, context, &self.field)?);
            }
        }
        Ok(())
    }

    /// Asks the planner, stops at one match more than `max_count`, and tells whether it found all.
    fn query(
        &mut self,
        values: &[ValueRef<'_>],
        max_count: usize,
        found: &mut Vec<JoinMatch<'a>>,
    ) -> Result<bool> {
        let Some((name, _)) = self.collection else { return Ok(true) };
        let operands = values.iter().map(|value| Value::from(as_compared(*value)));
        let filter = Filter::one_of(self.field.clone(), operands.collect())
            .with_collation(self.collation.as_ref());
        let mut cursor = find(self.source, name, Query::new(filter))?;
        while found.len() <= max_count
            && let Some(result) = cursor.next_stored()?
        {
            found.push(result);
        }
        if let Some(accumulated_cost) = &mut self.accumulated_cost {
            let discarded_count = cursor.get_examined_counts().1.saturating_sub(found.len() as u64);
            self.discarded_count += discarded_count;
            *accumulated_cost +=
                JOIN_PLANNING_COST + JOIN_SEEK_COST * values.len() as u64 + discarded_count;
        }
        Ok(found.len() <= max_count)
    }
}
