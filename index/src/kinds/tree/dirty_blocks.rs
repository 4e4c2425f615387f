//! The blocks that an edit has changed: not yet written, and of any length.
//!
//! An edit looks for its blocks hundreds of times, so they are hashed, and a thread hands their
//! buffers from each edit to the next.

use std::cell::Cell;

use super::layout::TourBlock;

const SLOTS: usize = 256;

thread_local! {
    static SPARE: Cell<Vec<Vec<u8>>> = const { Cell::new(Vec::new()) };
}

pub(super) struct DirtyBlock {
    pub block: TourBlock,
    pub items: Vec<u8>,
}

pub(super) struct DirtyBlocks {
    list: Vec<DirtyBlock>,
    /// For each hash, 0 if no draft has had it, and else the likely position plus one.
    slots: [u8; SLOTS],
    spare: Vec<Vec<u8>>,
}

impl DirtyBlocks {
    pub fn new() -> Self {
        let spare = SPARE.try_with(Cell::take).unwrap_or_default();
        Self { list: Vec::with_capacity(32), slots: [0; SLOTS], spare }
    }

    #[inline]
    pub fn all(&self) -> &[DirtyBlock] {
        &self.list
    }

    #[inline(always)]
    pub fn position(&self, block: TourBlock) -> Option<usize> {
        let guess = usize::from(self.slots[slot(block)]).checked_sub(1)?;
        match self.list.get(guess) {
            Some(draft) if draft.block == block => Some(guess),
            _ => self.list.iter().position(|draft| draft.block == block),
        }
    }

    #[inline]
    pub fn items_mut(&mut self, position: usize) -> &mut Vec<u8> {
        &mut self.list[position].items
    }

    /// Adds the draft of a block that has none, and returns its position.
    #[inline]
    pub fn add(&mut self, block: TourBlock, items: &[u8]) -> usize {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.clear();
        buffer.extend_from_slice(items);
        self.list.push(DirtyBlock { block, items: buffer });
        self.note(self.list.len() - 1);
        self.list.len() - 1
    }

    pub fn remove(&mut self, block: TourBlock) {
        if let Some(position) = self.position(block) {
            self.spare.push(self.list.remove(position).items);
            (position..self.list.len()).for_each(|moved| self.note(moved));
        }
    }

    /// Gives the draft of the root, if there is one, the level of `root`.
    pub fn relevel(&mut self, root: TourBlock) {
        if let Some(position) = self.list.iter().position(|draft| draft.block.is_root()) {
            self.list[position].block = root;
            self.note(position);
        }
    }

    #[inline]
    fn note(&mut self, position: usize) {
        self.slots[slot(self.list[position].block)] = u8::try_from(position + 1).unwrap_or(u8::MAX);
    }
}

impl Drop for DirtyBlocks {
    fn drop(&mut self) {
        self.spare.extend(self.list.drain(..).map(|draft| draft.items));
        // It fails only while the thread is ending.
        let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.spare)));
    }
}

#[inline(always)]
fn slot(block: TourBlock) -> usize {
    (block.number as usize + 83 * usize::from(block.level)) % SLOTS
}
