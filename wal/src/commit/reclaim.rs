//! Decides when a page that a commit replaced is unreachable for every reader.
//!
//! A page is visible to versions with a sequence number in `[created_sequence, freed_sequence)`,
//! and is needed while any of them is held: by a snapshot, as the visible version, or by a commit
//! that awaits its sync. Holding a version is holding its `Arc`, so readers register nowhere else.
//!
//! Each freed page waits on the newest held version that can see it. When that version is released,
//! the page moves to the version before if it was created by then, and is otherwise free. So an old
//! snapshot keeps only what it can see, however long it is held.

use super::sync::Arc;

/// How many of the newest versions are always examined. Older ones are examined less often, so
/// that thousands of open snapshots do not slow each commit.
const RECENT: usize = 16;

/// Something that versions share from one commit until another replaces it: a page, say.
pub trait Versioned {
    /// The sequence number of the first version that had it.
    fn get_created_sequence(&self) -> u64;
}

/// Proof that no retained version can reach a page. Only [`Reclaimer::collect`] constructs it.
pub struct Unreachable<D>(D);

impl<D> Unreachable<D> {
    /// The page.
    #[inline]
    pub fn into_inner(self) -> D {
        self.0
    }
}

struct RetainedVersion<T, D> {
    sequence: u64,
    version: Arc<T>,
    pending_frees: Vec<D>,
}

/// The versions that may still be held, oldest first, ending in the newest.
pub struct Reclaimer<T, D> {
    older: Vec<RetainedVersion<T, D>>,
    newest: (u64, Arc<T>),
    spare: Vec<D>,
    calls_since_full_sweep: usize,
}

impl<T, D: Versioned> Reclaimer<T, D> {
    /// Starts with one version.
    pub fn new(sequence: u64, version: Arc<T>) -> Self {
        let newest = (sequence, version);
        Self { older: Vec::new(), newest, spare: Vec::new(), calls_since_full_sweep: 0 }
    }

    /// The last version that was added.
    #[inline]
    pub fn newest(&self) -> &T {
        &self.newest.1
    }

    /// Adds the next version, and takes the pages that it no longer has out of `pending_frees`. The
    /// version before it must have had them all.
    pub fn push(&mut self, sequence: u64, version: Arc<T>, pending_frees: &mut Vec<D>) {
        let (sequence, version) = std::mem::replace(&mut self.newest, (sequence, version));
        let pending_frees = std::mem::replace(pending_frees, std::mem::take(&mut self.spare));
        self.older.push(RetainedVersion { sequence, version, pending_frees });
    }

    /// Hands over pages that no one can reach; all such pages if `is_full_sweep`.
    #[inline]
    pub fn collect(&mut self, is_full_sweep: bool, mut free: impl FnMut(Unreachable<D>)) {
        self.calls_since_full_sweep += 1;
        let mut start = self.older.len().saturating_sub(RECENT);
        if is_full_sweep || self.calls_since_full_sweep * RECENT >= self.older.len() {
            (start, self.calls_since_full_sweep) = (0, 0);
        }
        let mut kept = start;
        for index in start..self.older.len() {
            // A version that is not visible can gain no holder, and `get_mut` orders the last
            // holder's reads before whatever the writer does next.
            if Arc::get_mut(&mut self.older[index].version).is_none() {
                self.older.swap(kept, index);
                kept += 1;
                continue;
            }
            let mut pages = std::mem::take(&mut self.older[index].pending_frees);
            for page in pages.drain(..) {
                match self.older[..kept].last_mut() {
                    Some(before) if page.get_created_sequence() <= before.sequence => {
                        before.pending_frees.push(page)
                    }
                    _ => free(Unreachable(page)),
                }
            }
            self.spare = pages;
        }
        self.older.truncate(kept);
    }

    /// The pages that are freed but not yet handed over.
    pub fn pending(&self) -> impl Iterator<Item = &D> {
        self.older.iter().flat_map(|retained| &retained.pending_frees)
    }

    /// The oldest version that was held at the last collection.
    pub fn get_oldest(&self) -> &T {
        self.older.first().map_or(&self.newest.1, |retained| &retained.version)
    }
}
