//! The contract between the engine and an index kind.
//!
//! An index is a pure function of its collection's documents and never changes an answer. An
//! [`Index`] value holds only its parsed definition: all state lives in its tables, so that
//! snapshots, rollback and recovery cover it with no help from the kind.

use std::any::Any;

use super::change::{Change, FollowUp};
use super::context::{ReadContext, WriteContext};
use super::definition::Definition;
use super::hierarchy::Hierarchy;
use super::offer::{Offer, Request};
use super::text::TextSearcher;
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::{Layout, RowId};

/// Makes indexes of one kind from their definitions.
pub trait IndexKind: Send + Sync + 'static {
    /// The word that selects this kind in a key: `tree` in `{"key": {"parent": "tree"}}`.
    fn name(&self) -> &str;

    /// Names the encoding of the tables. An index stored under another version is rebuilt.
    fn version(&self) -> &str;

    /// Parses a definition. An unknown option is an error.
    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>>;

    /// Rejects a definition that [`open`](Self::open) accepts only so that stored indexes keep
    /// opening. It is called when an index is declared, and not for a stored one.
    fn validate_declaration(&self, _definition: &Definition<'_>) -> Result<()> {
        Ok(())
    }
}

type ClusteredBuild<'a> = Box<dyn FnOnce(&mut WriteContext<'_>) -> Result<()> + 'a>;

/// An order for the documents of a bulk load; see [`Index::cluster`].
#[derive(derive_more::Debug)]
#[non_exhaustive]
#[debug("Clustering {{ .. }}")]
pub struct Clustering<'a> {
    /// For each row from 0, the position of its document.
    pub order: Vec<u32>,
    /// Runs in place of [`Index::build`] if the documents are stored in this order.
    pub build: Option<ClusteredBuild<'a>>,
}

impl<'a> Clustering<'a> {
    /// An order, after which the index is built as usual.
    pub fn new(order: Vec<u32>) -> Self {
        Self { order, build: None }
    }

    /// Builds the index from what finding the order has shown, which spares reading the documents again.
    pub fn with_build(self, build: impl FnOnce(&mut WriteContext<'_>) -> Result<()> + 'a) -> Self {
        Self { build: Some(Box::new(build)), ..self }
    }
}

/// One index of one collection.
///
/// For each write the engine calls [`admit`](Self::admit) on every index, then stores the
/// document and its `_id`, then calls [`apply`](Self::apply) on every index. After each
/// statement it runs the [`follow_ups`](Self::follow_ups), and before a commit it calls
/// [`finish`](Self::finish).
pub trait Index: Any + Send + Sync {
    /// The tables that the index needs.
    fn tables(&self) -> Vec<Layout>;

    /// Whether the index can refuse a write for the sake of a rule. Such an index is never
    /// deferred, and its collection cannot be written while its code is absent.
    fn enforces_constraint(&self) -> bool {
        false
    }

    /// Refuses a change that breaks a rule. Nothing has been written yet, so the transaction
    /// can go on.
    fn admit(&self, _context: ReadContext<'_>, _change: &Change<'_>) -> Result<()> {
        Ok(())
    }

    /// Refuses a batch of inserts that is certain to pass a limit, before the work of reaching
    /// that limit is done. The engine need not ask.
    fn admit_batch(&self, _documents: &[DocRef<'_>]) -> Result<()> {
        Ok(())
    }

    /// Reorders `rows`, whose documents one statement will delete in turn, if some order costs the
    /// index less than others.
    fn sort_deletions(&self, _context: ReadContext<'_>, _rows: &mut [RowId]) -> Result<()> {
        Ok(())
    }

    /// Brings the tables in step with a change. An error aborts the transaction.
    fn apply(&self, context: &mut WriteContext<'_>, change: &Change<'_>) -> Result<()>;

    /// Fills the empty tables from all the documents.
    fn build(&self, context: &mut WriteContext<'_>) -> Result<()>;

    /// Some of the writes that the last statement calls for. It is asked again until it has none.
    fn follow_ups(&self, _context: ReadContext<'_>) -> Result<Vec<FollowUp>> {
        Ok(Vec::new())
    }

    /// Checks the rules that need hold only at the end of a transaction.
    fn finish(&self, _context: &mut WriteContext<'_>) -> Result<()> {
        Ok(())
    }

    /// The ways in which the index can narrow or order a query.
    fn offers<'a>(
        &'a self,
        _context: ReadContext<'a>,
        _request: &Request<'_>,
    ) -> Result<Vec<Offer<'a>>> {
        Ok(Vec::new())
    }

    /// Compares the tables with the documents, and reports each difference.
    fn verify(&self, context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()>;

    /// The order in which a bulk load should store `documents`, if the index reads faster for it.
    /// The engine asks the index that is declared `clustered`, or else the first that is a forest.
    /// A kind that has no order even for no documents cannot be declared so. Faults in the
    /// documents are left for `build` to report.
    fn cluster(&self, _documents: &[DocRef<'_>]) -> Option<Clustering<'_>> {
        None
    }

    /// The hierarchy that the index holds, if it holds one.
    fn hierarchy(&self) -> Option<&dyn Hierarchy> {
        None
    }

    /// The index's implementation of `$text`, if it has one.
    fn text_searcher(&self) -> Option<&dyn TextSearcher> {
        None
    }
}
