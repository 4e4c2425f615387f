//! A unique index with `checkAtCommit`, in which a transaction may hold duplicates until it ends.
//!
//! One more table lists the rows that were written with a duplicate key. Of any two rows with the
//! same key, the one written later is in it. It is empty in every committed state.

use super::definition::{OrderedIndex, TABLES};
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::index::{Clustering, Index};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::DocRef;
use crate::error::{Error, Result};
use crate::storage::{Layout, trailing_row};
use crate::support::keyed::{Keyed, KeyedIndex};

const DUPLICATE_ROWS: u32 = TABLES;

/// The inner index is not unique, so its offers do not assume distinct keys.
pub(super) struct CommitCheckedIndex(pub Keyed<OrderedIndex>);

impl Index for CommitCheckedIndex {
    fn tables(&self) -> Vec<Layout> {
        [self.0.tables(), vec![Layout::Tree]].concat()
    }

    fn enforces_constraint(&self) -> bool {
        true
    }

    fn admit(&self, context: ReadContext<'_>, change: &Change<'_>) -> Result<()> {
        self.0.admit(context, change)
    }

    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()> {
        self.0.apply(context, change)?;
        let index = &self.0.0;
        let Some(new) = change.new.filter(|new| index.covers(*new)) else { return Ok(()) };
        if change.old.is_some_and(|old| index.keeps_keys(old, new)) {
            return Ok(());
        }
        match index.check_unique(context.read(), change.row, new) {
            Err(Error::DuplicateKey { .. }) => {
                context.put(DUPLICATE_ROWS, &change.row.to_be_bytes(), &[]).map(drop)
            }
            result => result,
        }
    }

    fn build(&self, context: &mut WriteContext<'_>) -> Result<()> {
        self.0.build(context)?;
        self.0.0.check_all_unique(context.read())
    }

    fn finish(&self, context: &mut WriteContext<'_>) -> Result<()> {
        let (index, read_context) = (&self.0.0, context.read());
        if read_context.tree(DUPLICATE_ROWS).is_empty()? {
            return Ok(());
        }
        let mut entries = read_context.tree(DUPLICATE_ROWS).with_prefix(&[])?;
        while let Some((entry, _)) = entries.next()? {
            let row = trailing_row(entry)?;
            if let Some(document) = read_context.try_document(row)?.filter(|it| index.covers(*it)) {
                index.check_unique(read_context, row, document)?;
            }
        }
        drop(entries);
        context.clear(DUPLICATE_ROWS)
    }

    fn offers<'a>(
        &'a self,
        context: ReadContext<'a>,
        request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        self.0.offers(context, request)
    }

    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
        self.0.verify(context, report)
    }

    fn cluster(&self, documents: &[DocRef<'_>]) -> Option<Clustering<'_>> {
        self.0.cluster(documents)
    }
}
