//! Applies the same operations to a store and to its in-memory model, and compares their reads.
//! In each pair of storages, the first is the store and the second is the model.

use cladedb_index::storage::{Storage, StorageMut, TableId};
use cladedb_index::{Direction, Layout, Result};

use crate::Input;

/// The first table of [`StorageWorkload::choose_layouts`].
pub const TREE_TABLE: TableId = 1;
const ARRAY_TABLES: [TableId; 2] = [2, 3];

/// Lengths near those at which the encoding of a prefix, a key or a value changes.
const PREFIX_LENGTHS: [usize; 8] = [0, 0, 0, 3, 253, 508, 511, 700];
const VALUE_LENGTHS: [usize; 8] = [0, 0, 4, 16, 150, 1480, 1994, 4070];

type Change<'a> = &'a dyn Fn(&mut dyn StorageMut) -> Result<bool>;

fn apply_to_both(stores: &mut [&mut dyn StorageMut; 2], change: Change<'_>) {
    assert_eq!(change(stores[0]).unwrap(), change(stores[1]).unwrap());
}

#[track_caller]
fn assert_same<T: PartialEq>(stores: [&dyn Storage; 2], read: impl Fn(&dyn Storage) -> T) {
    assert!(read(stores[0]) == read(stores[1]), "the store differs from the model");
}

/// Keys that differ only in a number.
struct KeyPattern {
    prefix_length: usize,
    number_width: usize,
    suffix: Vec<u8>,
}

impl KeyPattern {
    fn generate(input: &mut Input<'_>) -> Self {
        Self {
            prefix_length: input.choose_item(&PREFIX_LENGTHS),
            number_width: input.choose_item(&[4, 4, 2, 1, 0]),
            suffix: if input.is_one_in(4) { input.read_bytes(6).to_vec() } else { Vec::new() },
        }
    }

    fn format_key(&self, number: u32) -> Vec<u8> {
        let number = &number.to_be_bytes()[4 - self.number_width..];
        [&vec![0; self.prefix_length], number, &self.suffix].concat()
    }
}

/// Generates the keys and values of one distribution.
pub struct StorageWorkload<'a> {
    /// The source of choices, which the caller shares.
    pub input: Input<'a>,
    distribution: usize,
    last_row_id: u32,
}

impl<'a> StorageWorkload<'a> {
    /// The lower distributions pair six key formats with four value formats, so that every node
    /// format occurs. From this one on, each change writes a run of keys, in mixed formats.
    pub const FIRST_MIXED_DISTRIBUTION: usize = 24;

    /// Reads choices from `input`.
    pub fn new(input: Input<'a>, distribution: usize) -> Self {
        Self { input, distribution, last_row_id: 0 }
    }

    /// Whether each change writes a run of keys.
    pub fn is_mixed(&self) -> bool {
        self.distribution >= Self::FIRST_MIXED_DISTRIBUTION
    }

    fn get_key_format(&self) -> Option<usize> {
        (!self.is_mixed()).then_some(self.distribution % 6)
    }

    /// Returns the tables that the caller must create, with ids from [`TREE_TABLE`].
    pub fn choose_layouts(&mut self) -> [Layout; 3] {
        let width = if self.is_mixed() { self.input.choose_item(&[4, 700, 4064]) } else { 3000 };
        [Layout::Tree, Layout::Array(12), Layout::Array(width)]
    }

    fn choose_number(&mut self) -> u32 {
        u32::from(self.input.read_value::<u16>() >> self.input.choose_item(&[8, 6, 3]))
    }

    fn generate_key(&mut self) -> Vec<u8> {
        let Some(format) = self.get_key_format() else {
            return KeyPattern::generate(&mut self.input).format_key(self.choose_number());
        };
        let number = self.input.choose_index(6000);
        let bytes = (number as u32).to_be_bytes();
        match format {
            0 => {
                (self.input.choose_index(self.last_row_id as usize + 2) as u32).to_be_bytes().into()
            }
            1 => [b"a shared prefix/", &bytes[..]].concat(),
            2 => self.input.generate_list(8, |input| input.choose_item(&[0, 1, 255])),
            3 => [&vec![7; [250, 505, 509, 900][number % 4]], &bytes[..]].concat(),
            4 => [&(number as u32).to_le_bytes()[..], &vec![9; number % 700]].concat(),
            _ => format!("{}/{}{number}", number % 3, "x".repeat(number % 5 * 20)).into_bytes(),
        }
    }

    fn generate_value(&mut self) -> Vec<u8> {
        let input = &mut self.input;
        let length = match self.distribution / 6 {
            0 => 0,
            1 => 4,
            2 => input.choose_index(200),
            3 => input.choose_item(&[3, 90, 1400, 1995, 9000]) + input.choose_index(8),
            _ => input.choose_item(&VALUE_LENGTHS) + input.choose_item(&[0, 0, 1, 3]),
        };
        vec![input.read_value(); length]
    }

    fn choose_record(&mut self) -> (TableId, u32) {
        let number = if self.is_mixed() {
            self.input.choose_item(&[0, 0, 65_000, u32::MAX - 20_000]) + self.choose_number()
        } else {
            let (start, count) =
                self.input.choose_item(&[(0, 900), (70_000, 4), (u32::MAX - 9, 1)]);
            start + self.input.choose_index(count) as u32
        };
        (self.input.choose_item(&ARRAY_TABLES), number)
    }

    /// Applies one change. Unless the distribution is mixed, `is_growing` favours insertions.
    pub fn apply_change(&mut self, mut stores: [&mut dyn StorageMut; 2], is_growing: bool) {
        if self.is_mixed() {
            return self.apply_key_run(stores);
        }
        let (key, value) = (self.generate_key(), self.generate_value());
        let stores = &mut stores;
        match self.input.choose_index(1000) {
            0..15 if is_growing => {
                let entry_count = self.input.choose_index(600);
                let entries = (0..entry_count).map(|_| {
                    self.last_row_id += 1;
                    let key = match self.get_key_format() {
                        Some(0) => self.last_row_id.to_be_bytes().into(),
                        _ => self.generate_key(),
                    };
                    (key, self.generate_value())
                });
                put_batch(stores, entries.collect());
            }
            0..15 => put_batch(stores, Vec::new()),
            choice @ 15..21 if !is_growing => {
                delete_range(stores, &key, (choice < 20).then(|| self.generate_key()));
            }
            21 => clear_table(stores, self.input.choose_item(&ARRAY_TABLES)),
            22..150 => {
                let bytes = vec![self.input.choose_item(&[0, 1]); self.input.choose_index(60)];
                self.patch_record(stores, 12, &bytes);
            }
            choice if is_growing == (choice < 850) => {
                apply_to_both(stores, &|store| store.put(TREE_TABLE, &key, &value));
            }
            _ => apply_to_both(stores, &|store| store.delete(TREE_TABLE, &key)),
        }
    }

    fn apply_key_run(&mut self, mut stores: [&mut dyn StorageMut; 2]) {
        let stores = &mut stores;
        let (pattern, first) = (KeyPattern::generate(&mut self.input), self.choose_number());
        let (value, choice) = (self.generate_value(), self.input.choose_index(12));
        let (max_bytes, max_count) = if choice < 3 { (1 << 16, 5000) } else { (1 << 14, 300) };
        let capacity = max_bytes / (pattern.prefix_length + value.len() + 12);
        let count = self.input.choose_item(&[1, 1, capacity / 16, capacity]).min(max_count) as u32;
        let step = self.input.choose_item(&[1, 1, 3, u32::MAX]);
        let keys = (0..count)
            .map(|index| pattern.format_key(first.wrapping_add(index.wrapping_mul(step))));
        match choice {
            0..3 => put_batch(stores, keys.map(|key| (key, value.clone())).collect()),
            3..6 => {
                keys.for_each(|key| apply_to_both(stores, &|it| it.put(TREE_TABLE, &key, &value)))
            }
            6..8 => keys.for_each(|key| apply_to_both(stores, &|it| it.delete(TREE_TABLE, &key))),
            8 | 9 => {
                let end = (!self.input.is_one_in(8)).then(|| self.generate_key());
                delete_range(stores, &pattern.format_key(first), end);
            }
            10 if self.input.is_one_in(4) => {
                clear_table(stores, self.input.choose_item(&[TREE_TABLE, ARRAY_TABLES[1]]));
            }
            _ => self.patch_record(stores, 4, &value),
        }
    }

    fn patch_record(
        &mut self,
        stores: &mut [&mut dyn StorageMut; 2],
        end_offset: usize,
        bytes: &[u8],
    ) {
        let ((table, number), offset) = (self.choose_record(), self.input.choose_index(end_offset));
        apply_to_both(stores, &|store| store.patch(table, number, offset, bytes).map(|()| true));
        assert_eq!(
            stores[0].record(table, number).unwrap(),
            stores[1].record(table, number).unwrap()
        );
    }

    /// Compares point reads, and four range scans at most, at `probe_count` random positions.
    pub fn compare_probes(&mut self, stores: [&dyn Storage; 2], probe_count: usize) {
        assert_same(stores, |store| store.len(TREE_TABLE).unwrap());
        let first_direction = self.input.choose_index(2);
        for probe_index in 0..probe_count {
            let mut keys = [self.generate_key(), self.generate_key(), self.generate_key()];
            keys.sort();
            let ([start, middle, end], (table, number)) = (&keys, self.choose_record());
            assert_same(stores, |store| store.get(TREE_TABLE, middle).unwrap().map(Vec::from));
            assert_same(stores, |store| store.rank(TREE_TABLE, middle).unwrap());
            assert_same(stores, |store| store.record(table, number).unwrap().to_vec());
            if probe_index < 4 {
                let direction = [Direction::Ascending, Direction::Descending]
                    [(first_direction + probe_index) % 2];
                let seek_key = (probe_index / 2 == 0).then_some(&middle[..]);
                assert_same(stores, |store| {
                    scan_range(store, start, Some(end), direction, seek_key)
                });
            }
        }
    }

    /// Compares every entry of the tree, and each kind of read.
    pub fn compare_stores(&mut self, stores: [&dyn Storage; 2]) {
        assert_same(stores, |store| scan_range(store, &[], None, Direction::Ascending, None));
        self.compare_probes(stores, 30);
        if matches!(self.get_key_format(), Some(0 | 1)) {
            self.compare_row_reads(stores);
        }
    }

    /// Requires keys that end in a row id.
    fn compare_row_reads(&mut self, stores: [&dyn Storage; 2]) {
        let [mut rows, expected] = stores.map(|store| {
            let mut rows = Vec::new();
            let mut cursor = store.range(TREE_TABLE, &[], None, Direction::Ascending).unwrap();
            cursor.next_rows(&mut rows, usize::MAX).unwrap();
            rows
        });
        assert_eq!(rows, expected);
        let mut bounds: Vec<_> = (0..200).map(|_| self.generate_key()).collect();
        bounds.sort();
        let limit = 1 + self.input.choose_index(39);
        assert_same(stores, |store| read_row_batches(store, &bounds, limit));
        let middle = rows.len() / 2;
        fastrand::Rng::with_seed(self.input.read_value()).shuffle(&mut rows[middle..]);
        rows.retain(|_| self.get_key_format() == Some(0));
        assert_same(stores, |store| {
            let mut values = Vec::new();
            store.get_rows(TREE_TABLE, &rows, &mut values).unwrap();
            let adjacent_rows = rows.iter().flat_map(|row| [*row, row.wrapping_add(1)]).take(200);
            values.extend(
                adjacent_rows.map(|row| store.get_row(TREE_TABLE, row).unwrap().unwrap_or(b"none")),
            );
            values.into_iter().map(<[u8]>::to_vec).collect::<Vec<_>>()
        });
    }
}

fn put_batch(stores: &mut [&mut dyn StorageMut; 2], mut entries: Vec<(Vec<u8>, Vec<u8>)>) {
    entries.sort();
    let batch: Vec<_> = entries.iter().map(|(key, value)| (&key[..], &value[..])).collect();
    apply_to_both(stores, &|store| store.put_sorted(TREE_TABLE, &batch).map(|()| true));
}

fn delete_range(stores: &mut [&mut dyn StorageMut; 2], start: &[u8], end: Option<Vec<u8>>) {
    apply_to_both(stores, &|store| {
        store.delete_range(TREE_TABLE, start, end.as_deref()).map(|()| true)
    });
}

fn clear_table(stores: &mut [&mut dyn StorageMut; 2], table: TableId) {
    apply_to_both(stores, &|store| store.clear(table).map(|()| true));
}

/// Reads the rows between each pair of `bounds` through one cursor, `limit` at a time.
fn read_row_batches(store: &dyn Storage, bounds: &[Vec<u8>], limit: usize) -> Vec<Vec<u32>> {
    let last_bound = bounds.last().map(Vec::as_slice);
    let mut cursor = store.range(TREE_TABLE, &[], last_bound, Direction::Ascending).unwrap();
    let mut batches = Vec::new();
    for [start, end] in bounds.as_chunks().0 {
        loop {
            let mut rows = Vec::new();
            cursor.next_rows_within(start, Some(end), &mut rows, limit).unwrap();
            let has_ended = rows.len() < limit;
            batches.push(rows);
            if has_ended {
                break;
            }
        }
    }
    batches
}

fn scan_range(
    store: &dyn Storage,
    start: &[u8],
    end: Option<&[u8]>,
    direction: Direction,
    seek_key: Option<&[u8]>,
) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut cursor = store.range(TREE_TABLE, start, end, direction).unwrap();
    if let Some(key) = seek_key {
        cursor.seek(key).unwrap();
    }
    let mut entries = Vec::new();
    while let Some((key, value)) = cursor.next().unwrap() {
        entries.push((key.to_vec(), value.to_vec()));
    }
    entries
}
