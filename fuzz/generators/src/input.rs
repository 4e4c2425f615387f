//! Reads bytes as choices. After the last byte, every choice is the first alternative.

use arbitrary::{Arbitrary, Unstructured};

/// Returns `length` pseudorandom bytes that depend only on `seed`.
pub fn generate_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A source of choices.
pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    /// Reads choices from `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    /// Whether unread bytes remain.
    pub fn has_more(&self) -> bool {
        !self.0.is_empty()
    }

    /// Returns any value of `T`.
    pub fn read_value<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.0.arbitrary().unwrap_or_default()
    }

    /// Returns a number less than `end`, or 0 if `end` is 0.
    pub fn choose_index(&mut self, end: usize) -> usize {
        self.0.choose_index(end).unwrap_or(0)
    }

    /// As [`choose_index`](Self::choose_index), for an `i32`.
    pub fn choose_integer(&mut self, end: i32) -> i32 {
        self.choose_index(end as usize) as i32
    }

    /// Returns `true` with probability `1 / count`.
    pub fn is_one_in(&mut self, count: usize) -> bool {
        self.choose_index(count) == count - 1
    }

    /// Returns one of `items`.
    pub fn choose_item<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.choose_index(items.len())].clone()
    }

    /// Returns up to `max_length` results of `generate_item`.
    pub fn generate_list<T>(
        &mut self,
        max_length: usize,
        mut generate_item: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.choose_index(max_length + 1)).map(|_| generate_item(self)).collect()
    }

    /// Returns up to `max_length` bytes of the input.
    pub fn read_bytes(&mut self, max_length: usize) -> &'a [u8] {
        let length = self.choose_index(max_length + 1).min(self.0.len());
        self.0.bytes(length).unwrap_or_default()
    }

    /// Overwrites up to 16 bytes, as often among the first 64, where headers lie, as anywhere.
    pub fn corrupt_bytes(&mut self, bytes: &mut [u8]) {
        let end = self.choose_item(&[64, usize::MAX]).min(bytes.len());
        let offset = self.choose_index(end);
        let Some(&old) = bytes.get(offset) else { return };
        let new = match self.choose_index(6) {
            0 => vec![old ^ 1 << self.choose_index(8)],
            1 => vec![old.wrapping_add(self.choose_item(&[1, 2, 4, 8, 248, 252, 254, 255]))],
            2 => vec![self.read_value()],
            3 => {
                vec![self.choose_item(&[0, 0x7F, 0x80, 0xFF]); self.choose_item(&[1, 2, 4, 8, 16])]
            }
            4 => self.read_bytes(16).to_vec(),
            _ => {
                let from = &bytes[self.choose_index(bytes.len())..];
                from[..self.choose_item(&[2, 4, 12, 16]).min(from.len())].to_vec()
            }
        };
        bytes[offset..].iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
    }
}
