//! Sorts the entries of a bulk build, so that the store can pack them into full pages.
//!
//! Entries lie back to back in one arena. Sorting moves only slots, each of which carries a few
//! bytes of its key, so a comparison follows no pointer. Slots that tie take the next few bytes
//! and are sorted again.

use crate::contract::context::{ReadContext, WriteContext};
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::{Entry, RowId};

/// The key bytes in a slot's head. Its last byte tells how many there are, and if more follow.
const HEAD_BYTES: usize = 7;
/// An entry starts with the lengths of its key and its value.
const HEADER_BYTES: usize = 8;
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct SortEntry {
    head: u64,
    offset: usize,
}

/// Collects entries in any order, and writes them to a tree in key order. Of entries with one
/// key, the last wins.
#[derive(derive_more::Debug)]
#[debug("Loader {{ .. }}")]
pub struct Loader {
    arena: Vec<u8>,
    slots: Vec<SortEntry>,
    memory_budget: usize,
}

impl Loader {
    /// An empty loader that reports itself full before it takes `memory_budget` bytes.
    pub fn new(memory_budget: usize) -> Self {
        Self { arena: Vec::new(), slots: Vec::new(), memory_budget }
    }

    /// Fills `table` with the entries that `emit` pushes for each document. Whenever the memory
    /// budget is spent, the run so far is written and the scan resumes.
    pub fn load(
        context: &mut WriteContext<'_>,
        table: u32,
        mut emit: impl FnMut(RowId, DocRef<'_>, &mut Loader) -> Result<()>,
    ) -> Result<()> {
        let mut loader = Loader::new(context.memory_budget());
        let mut resume = Some(0);
        while let Some(first) = resume.take() {
            for item in context.read().documents(first)? {
                let (row, document) = item?;
                emit(row, document, &mut loader)?;
                if loader.is_full() {
                    resume = row.checked_add(1);
                    break;
                }
            }
            loader.write(context, table)?;
        }
        Ok(())
    }

    /// Reports how `table` differs from what [`load`](Self::load) makes with `emit`. No two
    /// documents may share a key.
    pub fn verify(
        context: ReadContext<'_>,
        table: u32,
        mut emit: impl FnMut(RowId, DocRef<'_>, &mut Loader) -> Result<()>,
        report: &mut dyn FnMut(String),
    ) -> Result<()> {
        let tree = context.tree(table);
        let mut loader = Loader::new(usize::MAX);
        let mut present = 0;
        for item in context.documents(0)? {
            let (row, document) = item?;
            let id = || document.id().map_or_else(String::new, |id| id.to_string());
            emit(row, document, &mut loader)?;
            for (key, value) in loader.sorted() {
                let stored = tree.get(key)?;
                present += u64::from(stored.is_some());
                match stored {
                    None => report(format!("an entry of document {} is missing", id())),
                    Some(stored) if stored != value => {
                        report(format!("an entry of document {} has the wrong value", id()));
                    }
                    Some(_) => {}
                }
            }
            loader.clear();
        }
        match tree.len()?.saturating_sub(present) {
            0 => {}
            surplus => report(format!("entries that belong to no document: {surplus}")),
        }
        Ok(())
    }

    /// Adds an entry.
    ///
    /// # Panics
    ///
    /// If the key or the value has 4 GiB or more.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.slots.push(SortEntry { head: head(key), offset: self.arena.len() });
        for part in [key, value] {
            let length = u32::try_from(part.len()).expect("keys and values are below 4 GiB");
            self.arena.extend_from_slice(&length.to_ne_bytes());
        }
        self.arena.extend_from_slice(key);
        self.arena.extend_from_slice(value);
    }

    /// Whether it is time to [`write`](Self::write).
    #[inline]
    pub fn is_full(&self) -> bool {
        // A vector may have twice the capacity that it uses.
        self.arena.len() + size_of_val(self.slots.as_slice()) >= self.memory_budget / 2
    }

    /// The entries in key order, each key once.
    pub fn sorted(&mut self) -> impl Iterator<Item = Entry<'_, '_>> {
        self.sort();
        self.slots.iter().map(|slot| entry_at(&self.arena, slot.offset))
    }

    /// Writes the entries to `table`, and forgets them.
    pub fn write(&mut self, context: &mut WriteContext<'_>, table: u32) -> Result<()> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        for (key, value) in self.sorted() {
            batch.push((key, value));
            bytes += key.len() + value.len() + HEADER_BYTES;
            if bytes >= BATCH_BYTES {
                context.put_sorted(table, &batch)?;
                batch.clear();
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            context.put_sorted(table, &batch)?;
        }
        self.clear();
        Ok(())
    }

    /// Forgets the entries, and keeps the memory.
    pub fn clear(&mut self) {
        self.arena.clear();
        self.slots.clear();
    }

    /// Leaves every head as `push` made it, so that sorting twice is harmless.
    fn sort(&mut self) {
        const SUPERSEDED: usize = usize::MAX;
        let arena = &self.arena;
        self.slots.sort_unstable_by_key(|slot| slot.head);
        let mut ties = Vec::new();
        for group in self.slots.chunk_by_mut(|a, b| a.head == b.head).filter(|run| run.len() > 1) {
            let first_head = group[0].head;
            ties.push((0..group.len(), HEAD_BYTES));
            while let Some((range, depth)) = ties.pop() {
                let mut start = range.start;
                let tied = &mut group[range];
                if !continues(tied[0].head) {
                    let last = tied.iter().map(|slot| slot.offset).max();
                    for slot in tied.iter_mut().filter(|slot| Some(slot.offset) != last) {
                        slot.offset = SUPERSEDED;
                    }
                    continue;
                }
                for slot in tied.iter_mut() {
                    slot.head = head(&entry_at(arena, slot.offset).0[depth..]);
                }
                tied.sort_unstable_by_key(|slot| slot.head);
                for run in tied.chunk_by(|a, b| a.head == b.head) {
                    if run.len() > 1 {
                        ties.push((start..start + run.len(), depth + HEAD_BYTES));
                    }
                    start += run.len();
                }
            }
            group.iter_mut().for_each(|slot| slot.head = first_head);
        }
        self.slots.retain(|slot| slot.offset != SUPERSEDED);
    }
}

#[inline]
fn head(key: &[u8]) -> u64 {
    let mut bytes = key.first_chunk::<8>().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..key.len()].copy_from_slice(key);
        padded
    });
    bytes[HEAD_BYTES] = key.len().min(HEAD_BYTES + 1) as u8;
    u64::from_be_bytes(bytes)
}

/// Whether the key goes on past this head.
fn continues(head: u64) -> bool {
    usize::from(head as u8) > HEAD_BYTES
}

#[inline]
fn entry_at(arena: &[u8], offset: usize) -> Entry<'_, '_> {
    let (header, rest) = arena[offset..].split_at(HEADER_BYTES);
    let (lengths, _) = header.as_chunks();
    let (key, rest) = rest.split_at(u32::from_ne_bytes(lengths[0]) as usize);
    (key, &rest[..u32::from_ne_bytes(lengths[1]) as usize])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use bson::doc;

    use super::*;
    use crate::testing::collection::MemoryCollection;
    use crate::{Change, Index, Layout};

    #[test]
    fn sorts_as_an_ordered_map_does() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut loader = Loader::new(usize::MAX);
            let mut model = BTreeMap::new();
            for _ in 0..2 {
                for value in 0..random.u16(..300) {
                    let mut key = vec![0; random.usize(..24)];
                    key.extend((0..random.usize(..4)).map(|_| [0, 1, 8, 255][random.usize(..4)]));
                    loader.push(&key, &value.to_le_bytes());
                    model.insert(key, value.to_le_bytes());
                }
                let expected = model.iter().map(|(key, value)| (&key[..], &value[..]));
                assert!(loader.sorted().eq(expected), "seed {seed}");
            }
        }
    }

    struct Reversed;

    fn emit(row: RowId, document: DocRef<'_>, loader: &mut Loader) -> Result<()> {
        loader.push(&(!row).to_be_bytes(), document.as_bytes());
        Ok(())
    }

    impl Index for Reversed {
        fn tables(&self) -> Vec<Layout> {
            vec![Layout::Tree]
        }

        fn apply(&self, _: &mut WriteContext<'_>, _: &Change<'_>) -> Result<()> {
            Ok(())
        }

        fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
            Loader::load(context, 0, emit)
        }

        fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
            Loader::verify(context, 0, emit, report)
        }
    }

    #[test]
    fn loads_in_runs_and_verifies() -> Result<()> {
        for memory_budget in [0, 1000, 1 << 20] {
            let mut collection = MemoryCollection::new(Box::new(Reversed));
            collection.set_memory_budget(memory_budget);
            collection.load((0..100).map(|id| doc! {"_id": id}))?;
            assert_eq!(collection.read().tree(0).len()?, 100);
            assert_eq!(collection.verify()?, [""; 0]);

            collection.insert(&doc! {"_id": 100})?;
            collection.update(&doc! {"_id": 7, "changed": true})?;
            collection.delete(8)?;
            let expected = [
                "an entry of document 7 has the wrong value",
                "an entry of document 100 is missing",
                "entries that belong to no document: 1",
            ];
            assert_eq!(collection.verify()?, expected);
        }
        Ok(())
    }
}
