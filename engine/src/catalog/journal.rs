//! The stored form of a collection's change feed.
//!
//! Each change has a *position*, counted from 1, and one entry: in `updates` if it leaves the
//! hierarchy as it is, and else in `structural_changes`. An entry holds no document. It is
//! *superseded* unless `latest_positions` has its position for its row.
//!
//! Consecutive positions form a [`Segment`], which one writer wrote within a short time. Segments
//! identify the history that a token belongs to, and are the unit of expiry.

use std::hash::{BuildHasher, RandomState};
use std::time::{SystemTime, UNIX_EPOCH};

use bincode::{BorrowDecode, Encode};
use bson::Document;
use bson::spec::ElementType;
use cladedb_index::storage::{Storage, TableId, trailing_row};
use cladedb_index::{Direction, DocRef, Error, Layout, OptionReader, Result, RowId, ValueRef};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::store::codec;

/// The key of a journal's first table among the attributes of its collection.
pub(crate) const JOURNAL_ATTRIBUTE: &str = "changeFeedTable";
const DEFAULT_RETAIN_SECONDS: u64 = 30 * 24 * 60 * 60;

/// Returns the retention period of the option `changeFeed`, or `None` if the feed is disabled.
pub(super) fn parse_retain_seconds(options: OptionReader<'_, '_>) -> Result<Option<u64>> {
    let expected = "true, false or a document with \"retainSeconds\"";
    let setting = options.read_option("changeFeed", expected, |value| match value.as_bool() {
        Some(is_enabled) => Some(is_enabled.then_some(DocRef::EMPTY)),
        None => value.as_document().map(Some),
    })?;
    let Some(fields) = setting.flatten() else { return Ok(None) };
    let reader = OptionReader { subject: "changeFeed", fields };
    reader.check_names(&["retainSeconds"], &[])?;
    let seconds = reader.read_option("retainSeconds", "a whole number, 1 or more", |value| {
        value.as_whole()?.try_into().ok().filter(|seconds| *seconds > 0)
    })?;
    Ok(Some(seconds.unwrap_or(DEFAULT_RETAIN_SECONDS)))
}

/// The tables and settings of one change feed.
pub(crate) struct Journal {
    /// A tree whose keys are [`encode_update_key`], with no values.
    pub updates: TableId,
    /// A tree from big-endian position to [`StructuralChange`].
    pub structural_changes: TableId,
    /// A tree from the big-endian first position of each [`Segment`] to its record.
    pub segments: TableId,
    /// An array from row to the position of its document's last change, or 0.
    pub latest_positions: TableId,
    /// An array whose record 0 is the [`JournalState`].
    pub state: TableId,
    pub retain_milliseconds: u64,
    /// The nonce of the segments that this catalog entry writes. Every opening of the database and
    /// every change of the collection's schema chooses another.
    pub writer_nonce: u64,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct JournalState {
    /// The number of entries that were removed as superseded or expired.
    pub removed_count: U64,
    /// The last position that has expired.
    pub expired_position: U64,
    /// Where the next search for superseded updates starts.
    pub cleanup_position: U64,
    /// Copies of the fields of the last segment.
    pub nonce: U64,
    pub closing_time: U64,
}

#[derive(Encode, BorrowDecode)]
pub(crate) struct Segment<'a> {
    pub nonce: u64,
    /// Every change of the segment was made before this time, in milliseconds since the epoch.
    pub closing_time: u64,
    /// The parent fields of the tree indexes, whose former values the segment's entries hold.
    pub parent_fields: Vec<&'a str>,
}

/// The order of the variants is part of the file format.
#[derive(Clone, Copy, PartialEq, Eq, Encode, BorrowDecode)]
pub(crate) enum StructuralKind {
    Insert,
    Move,
    Delete,
}

/// An insert, a change of a parent field, or a delete.
#[derive(Encode, BorrowDecode)]
pub(crate) struct StructuralChange<'a> {
    pub kind: StructuralKind,
    pub row: RowId,
    pub id_type: u8,
    pub id_payload: &'a [u8],
    /// Each affected parent field, with the key of its former value, which is empty for a root.
    pub former_parents: Vec<(&'a str, &'a [u8])>,
}

impl<'a> StructuralChange<'a> {
    pub fn get_id(&self) -> Result<ValueRef<'a>> {
        let id_type = ElementType::from(self.id_type).ok_or_else(make_malformed_error)?;
        Ok(ValueRef::new(id_type, self.id_payload))
    }
}

impl Journal {
    pub const LAYOUTS: [Layout; 5] = [
        Layout::Tree,
        Layout::Tree,
        Layout::Tree,
        Layout::Array(size_of::<u64>() as u16),
        Layout::Array(size_of::<JournalState>() as u16),
    ];

    /// The journal of a collection with these `attributes`.
    pub(super) fn open(attributes: &Document, retain_seconds: u64) -> Result<Self> {
        let first_table = attributes.get_i64(JOURNAL_ATTRIBUTE).ok();
        let first_table = first_table.and_then(|table| TableId::try_from(table).ok());
        let first_table = first_table.ok_or_else(make_malformed_error)?;
        let get_table = |offset| first_table.saturating_add(offset);
        Ok(Self {
            updates: first_table,
            structural_changes: get_table(1),
            segments: get_table(2),
            latest_positions: get_table(3),
            state: get_table(4),
            retain_milliseconds: retain_seconds.saturating_mul(1000),
            // A forked child inherits the keys of `RandomState`.
            writer_nonce: RandomState::new().hash_one((SystemTime::now(), std::process::id())),
        })
    }

    pub fn list_tables(&self) -> impl Iterator<Item = TableId> + use<> {
        self.updates..=self.state
    }

    #[inline]
    pub fn read_state(&self, storage: &dyn Storage) -> Result<JournalState> {
        JournalState::read_from_bytes(storage.record(self.state, 0)?)
            .map_err(|_| make_malformed_error())
    }

    /// The position of the last change. It is derived, so that a write need not store it.
    #[inline]
    pub fn get_last_position(&self, storage: &dyn Storage, state: &JournalState) -> Result<u64> {
        let entry_count = storage.len(self.updates)? + storage.len(self.structural_changes)?;
        entry_count.checked_add(state.removed_count.get()).ok_or_else(make_malformed_error)
    }

    /// The position of the last change of the document in `row`, or 0.
    #[inline]
    pub fn get_latest_position(&self, storage: &dyn Storage, row: RowId) -> Result<u64> {
        let record = storage.record(self.latest_positions, row)?.first_chunk();
        record.map(|bytes| u64::from_le_bytes(*bytes)).ok_or_else(make_malformed_error)
    }

    /// The first position and the record of the segment that contains `position`.
    pub fn find_segment<'a>(
        &self,
        storage: &'a dyn Storage,
        position: u64,
    ) -> Result<(u64, Segment<'a>)> {
        let end = encode_key_after(position);
        let mut segments = storage.range(self.segments, &[], Some(&end), Direction::Descending)?;
        let (key, mut value) = segments.next()?.ok_or_else(make_malformed_error)?;
        Ok((decode_position(key)?, codec::take(&mut value)?))
    }

    pub fn is_expired(&self, segment: &Segment<'_>, now: u64) -> bool {
        segment.closing_time.saturating_add(self.retain_milliseconds) <= now
    }

    /// The segments that start after `position`, each with its first position.
    pub fn scan_segments<'a>(
        &self,
        storage: &'a dyn Storage,
        position: u64,
    ) -> Result<impl Iterator<Item = Result<(u64, Segment<'a>)>> + use<'a>> {
        scan_after(storage, self.segments, position, |_, mut value| codec::take(&mut value))
    }

    /// The position and row of each update after `position`.
    pub fn scan_updates<'a>(
        &self,
        storage: &'a dyn Storage,
        position: u64,
    ) -> Result<impl Iterator<Item = Result<(u64, RowId)>> + use<'a>> {
        scan_after(storage, self.updates, position, |key, _| trailing_row(key))
    }

    /// The structural changes after `position`, each with its position.
    pub fn scan_structural_changes<'a>(
        &self,
        storage: &'a dyn Storage,
        position: u64,
    ) -> Result<impl Iterator<Item = Result<(u64, StructuralChange<'a>)>> + use<'a>> {
        let table = self.structural_changes;
        scan_after(storage, table, position, |_, mut value| codec::take(&mut value))
    }
}

fn scan_after<'a, T>(
    storage: &'a dyn Storage,
    table: TableId,
    position: u64,
    decode: fn(&[u8], &'a [u8]) -> Result<T>,
) -> Result<impl Iterator<Item = Result<(u64, T)>> + use<'a, T>> {
    let start = encode_key_after(position);
    let mut entries = storage.range(table, &start, None, Direction::Ascending)?;
    Ok(std::iter::from_fn(move || {
        let entry = entries.next().transpose()?;
        Some(entry.and_then(|(key, value)| Ok((decode_position(key)?, decode(key, value)?))))
    }))
}

/// The big-endian position, then the big-endian row.
#[inline]
pub(crate) fn encode_update_key(position: u64, row: RowId) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&position.to_be_bytes());
    key[8..].copy_from_slice(&row.to_be_bytes());
    key
}

fn encode_key_after(position: u64) -> [u8; 8] {
    position.saturating_add(1).to_be_bytes()
}

#[inline]
fn decode_position(key: &[u8]) -> Result<u64> {
    key.first_chunk().map(|bytes| u64::from_be_bytes(*bytes)).ok_or_else(make_malformed_error)
}

/// Milliseconds since the epoch.
#[inline]
pub(crate) fn get_unix_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

#[cold]
fn make_malformed_error() -> Error {
    Error::Inconsistent(
        "a change feed record is malformed; set changeFeed to false and then to true".into(),
    )
}
