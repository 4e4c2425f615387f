//! A set of rows whose memory follows its size: a hash set at first, a bitmap once that is quicker.

use foldhash::HashSet;

use super::RowId;

/// A hash set gives way to a bitmap when it holds one in so many of the rows up to its highest.
const SPARSENESS: usize = 4096;
/// So few rows say little about how high the later ones will be.
const FEW_ROWS: usize = 27;

/// A set of rows.
#[derive(Default, derive_more::Debug)]
#[debug("RowSet {{ .. }}")]
pub struct RowSet {
    sparse: HashSet<RowId>,
    highest: RowId,
    /// Empty while the set is sparse.
    words: Vec<u64>,
}

impl RowSet {
    /// An empty set, which has allocated nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `row`, and returns whether it is new.
    #[inline]
    pub fn insert(&mut self, row: RowId) -> bool {
        if self.words.is_empty() {
            return self.insert_sparse(row);
        }
        let (word, bit) = place(row);
        if word >= self.words.len() {
            self.words.resize(word + 1, 0);
        }
        let is_new = self.words[word] & bit == 0;
        self.words[word] |= bit;
        is_new
    }

    fn insert_sparse(&mut self, row: RowId) -> bool {
        if self.sparse.is_empty() {
            self.sparse.reserve(FEW_ROWS + 1);
        }
        let is_new = self.sparse.insert(row);
        self.highest = self.highest.max(row);
        if self.sparse.len() > (self.highest as usize / SPARSENESS).max(FEW_ROWS) {
            self.words = vec![0; place(self.highest).0 + 1];
            for (word, bit) in std::mem::take(&mut self.sparse).into_iter().map(place) {
                self.words[word] |= bit;
            }
        }
        is_new
    }

    /// Whether `row` is in the set.
    #[inline]
    pub fn contains(&self, row: RowId) -> bool {
        if self.words.is_empty() {
            return self.sparse.contains(&row);
        }
        let (word, bit) = place(row);
        self.words.get(word).is_some_and(|word| word & bit != 0)
    }

    /// Adds `rows[first..]`, and removes from that stretch those that the set already had.
    pub fn keep_new(&mut self, rows: &mut Vec<RowId>, first: usize) {
        let mut kept = first;
        for at in first..rows.len() {
            rows[kept] = rows[at];
            kept += usize::from(self.insert(rows[at]));
        }
        rows.truncate(kept);
    }
}

fn place(row: RowId) -> (usize, u64) {
    (row as usize / 64, 1 << (row % 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_set_on_both_sides_of_the_switch() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (RowSet::new(), std::collections::BTreeSet::new());
            for _ in 0..2000 {
                let (row, other) = (random.u32(..2 << seed), random.u32(..4 << seed));
                assert_eq!(set.insert(row), model.insert(row), "seed {seed}");
                assert_eq!(set.contains(other), model.contains(&other), "seed {seed}");
                assert!(set.contains(row), "seed {seed}");
            }
        }
    }
}
