//! Waiting for a commit, by blocking or as a future.

use std::time::{Duration, Instant};

use cladedb_index::Result;
use event_listener::Listener;

use crate::Database;

impl Database {
    /// Returns a watcher of the commits after the latest one, in any collection. On a read-only
    /// handle it watches those of the process that writes.
    ///
    /// ```
    /// use std::time::Duration;
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let mut commits = db.watch_commits();
    /// assert!(!commits.wait_timeout(Duration::ZERO)?);
    /// db.collection::<Document>("files").insert_one(doc! { "_id": 1 })?;
    /// assert!(commits.wait_timeout(Duration::from_secs(60))?);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn watch_commits(&self) -> CommitWatcher {
        CommitWatcher { db: self.clone(), sequence: self.store().get_visible_sequence().ok() }
    }
}

/// Reports that there are new commits. See [`Database::watch_commits`].
///
/// Any number of commits are reported as one, and a checkpoint may count as a commit. A watcher
/// holds no snapshot and no queue, but keeps the database open, as a clone of it does.
#[derive(Clone, Debug)]
pub struct CommitWatcher {
    db: Database,
    /// The last commit that was reported.
    sequence: Option<u64>,
}

impl CommitWatcher {
    /// Blocks until there is an unreported commit, or `timeout` elapses. Returns whether there is
    /// one; every later snapshot includes it.
    ///
    /// # Errors
    ///
    /// [`Error::WritesStopped`](crate::Error::WritesStopped) if this writable database is closed,
    /// and on a read-only handle the errors of reading the files.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<bool> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            let (listener, _waiter) = self.db.store().listen_for_commit()?;
            if take_new_commit(&self.db, &mut self.sequence)? {
                return Ok(true);
            }
            match deadline {
                Some(deadline) if Instant::now() >= deadline => return Ok(false),
                Some(deadline) => drop(listener.wait_deadline(deadline)),
                None => listener.wait(),
            }
        }
    }

    /// As [`wait_timeout`](Self::wait_timeout), but as a future with no timeout. It is `Send`, needs
    /// no particular runtime, and loses no commit if it is dropped.
    pub async fn wait(&mut self) -> Result<()> {
        loop {
            let (listener, _waiter) = self.db.store().listen_for_commit()?;
            if take_new_commit(&self.db, &mut self.sequence)? {
                return Ok(());
            }
            listener.await;
        }
    }
}

fn take_new_commit(db: &Database, reported_sequence: &mut Option<u64>) -> Result<bool> {
    // Checked first, so that the last commit before a close is still reported.
    let can_commit = db.store().check_commit_possible();
    let sequence = db.store().get_visible_sequence()?;
    if reported_sequence.replace(sequence) != Some(sequence) {
        return Ok(true);
    }
    can_commit.map(|()| false)
}
