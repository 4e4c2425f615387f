//! Runs part of a transaction under a savepoint, so that its failure leaves the rest usable.

use std::sync::Arc;

use cladedb_index::Result;

use super::context::StatementContext;

impl StatementContext<'_> {
    /// Runs `step`, and undoes its writes if it fails. Savepoints do not nest. Each page that
    /// `step` changes is copied, even if this transaction has copied it before.
    pub fn run_under_savepoint<R>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        self.check_usable()?;
        let (savepoint, catalog) = (self.txn.create_savepoint()?, Arc::clone(&self.catalog));
        let result = step(self);
        if result.is_ok() {
            self.txn.release_savepoint(savepoint);
        } else {
            self.txn.roll_back_to_savepoint(savepoint)?;
            (self.catalog, self.open_steps) = (catalog, 0);
            self.modified_collections.iter_mut().for_each(|modified| modified.next_row = None);
        }
        result
    }
}
