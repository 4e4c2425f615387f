//! The page numbers that the writer may use now.
//!
//! The file grows only when no hole fits. A checkpoint writes scattered pages several times slower
//! than contiguous ones, so a large file fills its longest holes first. Once half of it is free it
//! fills them from the front, so that overflow extents find room too.

use std::collections::{BTreeMap, BTreeSet};

use crate::store::format::page::Extent;

/// How many single pages are taken from an extent at a time.
const REFILL_PAGES: u32 = 64;

/// A file of fewer pages always fills its holes from the front.
const LARGE_FILE_PAGES: u32 = 1 << 14;

pub struct FreeList {
    /// Single pages. The last freed goes first, so a busy page flips between two numbers.
    singles: Vec<u32>,
    /// From first page to length. Extents neither touch nor overlap.
    by_position: BTreeMap<u32, u32>,
    /// The same extents, as length and first page.
    by_length: BTreeSet<(u32, u32)>,
    /// The pages in those extents.
    extent_pages: u32,
    /// Every page from here on is unused.
    end: u32,
    /// Every allocation takes the lowest pages that fit.
    prefers_lowest_pages: bool,
}

impl FreeList {
    pub fn new(end: u32) -> Self {
        let (by_position, by_length) = (BTreeMap::new(), BTreeSet::new());
        Self {
            singles: Vec::new(),
            by_position,
            by_length,
            extent_pages: 0,
            end,
            prefers_lowest_pages: false,
        }
    }

    pub fn end(&self) -> u32 {
        self.end
    }

    pub fn count_free_pages(&self) -> u32 {
        self.extent_pages + self.singles.len() as u32
    }

    pub fn set_prefers_lowest_pages(&mut self, prefers_lowest_pages: bool) {
        self.consolidate();
        self.prefers_lowest_pages = prefers_lowest_pages;
    }

    /// The first page of the lowest free extent with at least `pages`.
    pub fn find_lowest_extent(&self, pages: u32) -> Option<u32> {
        let find_lowest = |min_length| self.by_length.range((min_length, 0)..).next();
        let lowest_by_length =
            std::iter::successors(find_lowest(pages), |(length, _)| find_lowest(length + 1));
        lowest_by_length.map(|(_, first)| *first).min()
    }

    /// The longest tail of the file that begins at or after `min_first`, and has at most
    /// `max_used_pages` in use. Returns its first page and that count.
    pub fn find_tail(&mut self, min_first: u32, max_used_pages: u32) -> (u32, u32) {
        self.consolidate();
        let (mut first, mut used_pages) = (self.end, 0);
        for (&start, &length) in self.by_position.iter().rev() {
            let used_run = first.saturating_sub(min_first.max(start + length));
            let taken = used_run.min(max_used_pages - used_pages);
            (first, used_pages) = (first - taken, used_pages + taken);
            if first > start + length {
                break;
            }
            first = start.max(min_first.min(first));
        }
        (first, used_pages)
    }

    /// Lowers the end of the file past its free pages.
    pub fn trim_end(&mut self) {
        self.consolidate();
        if let Some((&first, &pages)) = self.by_position.last_key_value()
            && first + pages == self.end
        {
            self.remove(Extent { first, pages });
            self.end = first;
        }
    }

    /// Contiguous pages, or `None` if page numbers have run out.
    #[inline]
    pub fn allocate(&mut self, pages: u32) -> Option<Extent> {
        let first = match self.singles.pop_if(|_| pages == 1) {
            Some(page) => page,
            None => self.allocate_from_extents(pages)?,
        };
        Some(Extent { first, pages })
    }

    fn allocate_from_extents(&mut self, pages: u32) -> Option<u32> {
        let is_large_and_dense = self.end >= LARGE_FILE_PAGES && self.extent_pages < self.end / 2;
        let found = match pages {
            2.. if self.prefers_lowest_pages => {
                self.find_lowest_extent(pages).map(|first| (self.by_position[&first], first))
            }
            1 if is_large_and_dense && !self.prefers_lowest_pages => self.by_length.last().copied(),
            1 => self.by_position.first_key_value().map(|(&first, &length)| (length, first)),
            _ => self.by_length.range((pages, 0)..).next().copied(),
        };
        let Some((length, first)) = found else {
            let first = self.end;
            self.end = first.checked_add(pages)?;
            return Some(first);
        };
        self.remove(Extent { first, pages: length });
        let taken = if pages == 1 { length.min(REFILL_PAGES) } else { pages };
        self.singles.extend((first + pages..first + taken).rev());
        if taken < length {
            self.insert(Extent { first: first + taken, pages: length - taken });
        }
        Some(first)
    }

    #[inline]
    pub fn release(&mut self, extent: Extent) {
        if extent.pages == 1 { self.singles.push(extent.first) } else { self.merge(extent) }
    }

    /// Releases an extent and joins it to its neighbours.
    pub fn merge(&mut self, extent: Extent) {
        let (mut first, mut end) = (extent.first, extent.end());
        while let Some((&start, &pages)) = self.by_position.range(..=end).next_back()
            && start + pages >= first
        {
            self.remove(Extent { first: start, pages });
            (first, end) = (first.min(start), end.max(start + pages));
        }
        if first < end {
            self.insert(Extent { first, pages: end - first });
        }
    }

    /// Joins the single pages into extents, so that overflow extents can use them.
    pub fn consolidate(&mut self) {
        let singles = self.singles.drain(..).map(|first| Extent { first, pages: 1 }).collect();
        coalesce_extents(singles).into_iter().for_each(|extent| self.merge(extent));
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        let singles = self.singles.iter().map(|&first| Extent { first, pages: 1 });
        singles.chain(self.by_position.iter().map(|(&first, &pages)| Extent { first, pages }))
    }

    fn insert(&mut self, extent: Extent) {
        self.extent_pages += extent.pages;
        self.by_position.insert(extent.first, extent.pages);
        self.by_length.insert((extent.pages, extent.first));
    }

    fn remove(&mut self, extent: Extent) {
        self.extent_pages -= extent.pages;
        self.by_position.remove(&extent.first);
        self.by_length.remove(&(extent.pages, extent.first));
    }
}

/// Sorts extents, and joins those that touch.
pub fn coalesce_extents(mut extents: Vec<Extent>) -> Vec<Extent> {
    extents.sort_unstable();
    extents.dedup_by(|next, kept| {
        let touches = kept.end() == next.first;
        if touches {
            kept.pages += next.pages;
        }
        touches
    });
    extents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_growth_is_bounded_under_random_replacement() {
        const LIVE: u32 = 2 * LARGE_FILE_PAGES;
        let (mut free_list, mut random) = (FreeList::new(LIVE), fastrand::Rng::with_seed(1));
        let mut live: Vec<u32> = (0..LIVE).collect();
        for _ in 0..100 {
            let mut replace = |_| {
                let new = free_list.allocate(1).unwrap().first;
                std::mem::replace(&mut live[random.usize(..LIVE as usize)], new)
            };
            let replaced: Vec<u32> = (0..LIVE / 20).map(&mut replace).collect();
            replaced.into_iter().for_each(|first| free_list.release(Extent { first, pages: 1 }));
            free_list.consolidate();
        }
        assert!((LIVE..=LIVE + LIVE / 20).contains(&free_list.end()), "{}", free_list.end());
        live.extend(free_list.extents().flat_map(Extent::numbers));
        live.sort_unstable();
        assert!(live.into_iter().eq(0..free_list.end()));
    }
}
