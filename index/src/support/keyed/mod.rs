//! The short way to write an index kind: name each document's keys, and say which ranges of keys
//! a query needs. [`Keyed`] does the upkeep, the bulk build, clustering and the check, and
//! [`Scan`] turns ranges into an offer.
//!
//! Each entry is a key followed by its big-endian row, with an empty value. So the rows of one
//! key ascend, provided that no key is the beginning of another; [`key::encode`](crate::key::encode)
//! makes such keys.

pub(crate) mod keys;
#[cfg(test)]
mod model_tests;
pub(crate) mod ranges;
pub(crate) mod scan;
pub(crate) mod ties;

use std::cmp::Ordering;

use super::bulk_loader::Loader;
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::index::{Clustering, Index};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::{Layout, RowId, trailing_row};

pub use self::keys::Keys;
pub use self::ranges::Ranges;
pub use self::scan::{FilterDecision, Scan};

/// An index whose tables hold nothing but a set of keys for each document.
pub trait KeyedIndex: Send + Sync + 'static {
    /// The number of trees.
    fn table_count(&self) -> u32 {
        1
    }

    /// Adds the keys that `document` has in `table`, in any order. Repeats count once.
    fn keys(&self, table: u32, document: DocRef<'_>, keys: &mut Keys);

    /// Whether an update is sure to have left the document's keys as they were, which spares
    /// making them.
    fn keeps_keys(&self, _old: DocRef<'_>, _new: DocRef<'_>) -> bool {
        false
    }

    /// See [`Index::offers`].
    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>>;

    /// See [`Index::enforces_constraint`].
    fn enforces_constraint(&self) -> bool {
        false
    }

    /// See [`Index::admit`].
    fn admit(&self, _context: ReadContext<'_>, _change: &Change<'_>) -> Result<()> {
        Ok(())
    }

    /// Refuses freshly built tables that break a rule which [`admit`](Self::admit) upholds.
    fn admit_all(&self, _context: ReadContext<'_>) -> Result<()> {
        Ok(())
    }
}

/// Makes an [`Index`] of a [`KeyedIndex`].
#[derive(Clone, Copy, Debug)]
pub struct Keyed<K>(pub K);

impl<K: KeyedIndex> Keyed<K> {
    fn emitter(&self, table: u32) -> impl FnMut(RowId, DocRef<'_>, &mut Loader) -> Result<()> {
        let mut keys = Keys::new(0);
        move |row, document, loader| {
            keys.restart(row);
            self.0.keys(table, document, &mut keys);
            keys.entries().for_each(|entry| loader.push(entry, &[]));
            Ok(())
        }
    }
}

impl<K: KeyedIndex> Index for Keyed<K> {
    fn tables(&self) -> Vec<Layout> {
        vec![Layout::Tree; self.0.table_count() as usize]
    }

    fn enforces_constraint(&self) -> bool {
        self.0.enforces_constraint()
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        self.0.admit(context, change)
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        if change.old.zip(change.new).is_some_and(|(old, new)| self.0.keeps_keys(old, new)) {
            return Ok(());
        }
        let (mut old, mut new) = (Keys::new(change.row), Keys::new(change.row));
        for table in 0..self.0.table_count() {
            for (document, keys) in [(change.old, &mut old), (change.new, &mut new)] {
                keys.restart(change.row);
                if let Some(document) = document {
                    self.0.keys(table, document, keys);
                }
            }
            if !old.entries().eq(new.entries()) {
                old.sort();
                new.sort();
                write_difference(context, table, &old, &new)?;
            }
        }
        Ok(())
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        for table in 0..self.0.table_count() {
            Loader::load(context, table, self.emitter(table))?;
        }
        self.0.admit_all(context.read())
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        self.0.offers(context, request)
    }

    /// By each document's least key in the first table. One with none has the empty key.
    fn cluster(&self, documents: &[DocRef<'_>]) -> Option<Clustering<'_>> {
        /// Bounds the memory for each document. Longer keys that tie stay as they arrived.
        const SORTED_KEY_BYTES: usize = 256;
        let (mut sorter, mut keys, mut entry) = (Loader::new(usize::MAX), Keys::new(0), Vec::new());
        for (position, document) in (0..=RowId::MAX).zip(documents) {
            keys.restart(position);
            self.0.keys(0, *document, &mut keys);
            let least = keys.entries().min().and_then(<[u8]>::split_last_chunk::<4>);
            let least = least.map_or(&[][..], |(key, _)| &key[..key.len().min(SORTED_KEY_BYTES)]);
            least.clone_into(&mut entry);
            entry.extend_from_slice(&position.to_be_bytes());
            sorter.push(&entry, &[]);
        }
        let order = sorter.sorted().map(|(entry, _)| trailing_row(entry).ok());
        order.collect::<Option<_>>().map(Clustering::new)
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        (0..self.0.table_count())
            .try_for_each(|table| Loader::verify(context, table, self.emitter(table), report))
    }
}

/// Touches only the entries that one of two sorted sets lacks.
fn write_difference(
    context: &mut WriteContext<'_>,
    table: u32,
    old: &Keys,
    new: &Keys,
) -> Result<()> {
    let mut added = new.entries().peekable();
    for removed in old.entries() {
        while let Some(entry) = added.next_if(|entry| (*entry).cmp(removed) == Ordering::Less) {
            context.put(table, entry, &[])?;
        }
        if added.next_if_eq(&removed).is_none() {
            context.delete(table, removed)?;
        }
    }
    added.try_for_each(|entry| context.put(table, entry, &[]).map(drop))
}
