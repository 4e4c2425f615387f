//! The hash table of a join: documents by the values of one field.
//!
//! The documents of one value form a chain within one list, so a value needs no allocation.

use std::collections::hash_map::Entry;

use cladedb_index::key::Key;
use cladedb_index::{DocRef, Path, Result, RowId, ValueRef, key};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::query::as_compared;

pub(super) type JoinMatch<'a> = (RowId, DocRef<'a>);

/// Ends a chain.
const NONE: usize = usize::MAX;

struct ChainEntry<'a> {
    found: JoinMatch<'a>,
    next: usize,
}

#[derive(Default)]
pub(super) struct JoinHashTable<'a> {
    /// For each value, the number of its chain.
    numbers: HashMap<Key, usize>,
    /// The first link of each chain, and the last.
    chains: Vec<[usize; 2]>,
    links: Vec<ChainEntry<'a>>,
    key_bytes: usize,
}

impl<'a> JoinHashTable<'a> {
    /// Hashes `documents`, unless that takes more than the memory budget.
    pub fn build(
        field: &Path,
        documents: impl Iterator<Item = Result<JoinMatch<'a>>>,
        memory_budget: usize,
    ) -> Result<Option<Self>> {
        let (mut table, expected) =
            (Self::default(), documents.size_hint().0.min(memory_budget / 256));
        table.numbers.reserve(expected);
        table.chains.reserve(expected);
        table.links.reserve(expected);
        // An index gives the documents of a value together, so most need no hashing.
        let mut last: Option<(ValueRef<'a>, usize)> = None;
        for entry in documents {
            let (row, document) = entry?;
            field.for_each(document, |found| {
                let value = found.value().unwrap_or(ValueRef::NULL);
                let chain = match last {
                    Some((last, chain)) if last.is_identical(value) => chain,
                    _ => table.get_or_insert_chain(value),
                };
                last = Some((value, chain));
                table.append(chain, (row, document));
            });
            if table.heap_bytes() > memory_budget {
                return Ok(None);
            }
        }
        Ok(Some(table))
    }

    fn get_or_insert_chain(&mut self, value: ValueRef<'_>) -> usize {
        match self.numbers.entry(key::of(as_compared(value))) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.key_bytes += new.key().len();
                self.chains.push([NONE; 2]);
                *new.insert(self.chains.len() - 1)
            }
        }
    }

    #[inline]
    fn append(&mut self, chain: usize, found: JoinMatch<'a>) {
        let ([first, last], new) = (&mut self.chains[chain], self.links.len());
        match self.links.get_mut(*last) {
            Some(link) if link.found.0 == found.0 => return,
            Some(link) => link.next = new,
            None => *first = new,
        }
        *last = new;
        self.links.push(ChainEntry { found, next: NONE });
    }

    /// Each container may have twice the capacity that it uses.
    fn heap_bytes(&self) -> usize {
        let chain_bytes = size_of::<(Key, usize)>() + size_of::<[usize; 2]>();
        2 * (self.chains.len() * chain_bytes + size_of_val(&self.links[..])) + self.key_bytes
    }

    /// Replaces the contents of `found` with the documents that `{field: {$in: values}}` matches.
    pub fn find(&self, values: &[ValueRef<'_>], found: &mut Vec<JoinMatch<'a>>) {
        found.clear();
        let number = |value: &ValueRef<'_>| self.numbers.get(&key::of(as_compared(*value)));
        let mut chains = SmallVec::<[usize; 4]>::new();
        values.iter().filter_map(number).for_each(|chain| chains.push(*chain));
        if chains.len() > 1 {
            chains.sort_unstable();
            chains.dedup();
        }
        for &chain in &chains {
            let mut next = self.chains[chain][0];
            while let Some(link) = self.links.get(next) {
                found.push(link.found);
                next = link.next;
            }
        }
        if values.len() > 1 {
            deduplicate_rows(found);
        }
    }
}

pub(super) fn deduplicate_rows(found: &mut Vec<JoinMatch<'_>>) {
    found.sort_unstable_by_key(|(row, _)| *row);
    found.dedup_by_key(|(row, _)| *row);
}
