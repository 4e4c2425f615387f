//! Runs a [`Statement`] in a transaction, and aborts the transaction if it fails after a write.

use cladedb_index::Result;

use super::context::{StatementContext, mark_modified};
use super::statement::Statement;

impl<'db> StatementContext<'db> {
    /// Changes documents of one collection, which is created if it is missing, and then makes the
    /// writes that its indexes ask for.
    #[inline]
    pub fn statement<R>(
        &mut self,
        collection: &str,
        body: impl FnOnce(&mut Statement<'_, 'db>) -> Result<R>,
    ) -> Result<R> {
        let entry = match self.catalog.collection(collection) {
            Some(entry) if entry.shapes.is_some() => entry,
            _ => {
                self.prepare_collection(collection)?;
                self.catalog.require(collection)?
            }
        };
        let next_row = &mut mark_modified(&mut self.modified_collections, entry.documents).next_row;
        let mut statement =
            Statement::new(&mut self.txn, &self.catalog, entry, next_row, &mut self.buffers)?;
        self.open_steps += 1;
        let result = body(&mut statement).and_then(|value| statement.follow_up().map(|()| value));
        if result.is_ok() || !statement.has_written() {
            self.open_steps -= 1;
        }
        result
    }
}
