//! The shapes of one collection, and the encoding and decoding of its stored documents.
//!
//! The shapes are in two ordinary tables, so they commit and roll back with the documents. Each
//! table determines the other: an array from number to record serves reads, and a tree from
//! signature to number serves writes. A shape is never changed, and only a bulk load removes any.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::document::borrowed::{DocRef, ShapeBinding};
use crate::document::shape::{RECORD_BYTES, Shape, build_record};
use crate::document::shape_conversion::{ShapeSignature, split_document};
use crate::error::{Error, Result};
use crate::storage::{Direction, Layout, Storage, StorageMut, TableId};

/// The most shapes in a collection. A document that would need another is stored as BSON.
const MAX_SHAPE_COUNT: u8 = u8::MAX;

/// The most documents of a bulk load whose shapes are counted.
const SAMPLE_SIZE: usize = 4096;

/// The tables that hold the shapes of one collection.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct ShapeRegistry {
    /// The array of records, which the tree of signatures follows.
    pub first_table: TableId,
}

impl ShapeRegistry {
    /// The layouts of the tables, which are consecutive.
    pub const TABLES: [Layout; 2] = [Layout::Array(RECORD_BYTES as u16), Layout::Tree];

    /// The array of records and the tree of signatures.
    pub fn list_tables(self) -> [TableId; 2] {
        [self.first_table, self.get_signature_table()]
    }

    fn get_signature_table(self) -> TableId {
        self.first_table.wrapping_add(1)
    }

    /// The record of shape `number`, which is not zero.
    #[inline(always)]
    fn read_record(self, storage: &dyn Storage, number: u8) -> Result<&[u8]> {
        storage.record(self.first_table, u32::from(number) - 1)
    }

    /// Builds the record of each shape from the tree of signatures, by number.
    fn rebuild_records(self, storage: &dyn Storage) -> Result<Vec<Option<Vec<u8>>>> {
        let mut records = vec![None; usize::from(MAX_SHAPE_COUNT) + 1];
        let mut entries =
            storage.range(self.get_signature_table(), &[], None, Direction::Ascending)?;
        while let Some((signature, value)) = entries.next()? {
            let number = parse_shape_number(value)?;
            let record = build_record(number, signature).ok_or_else(|| {
                Error::Inconsistent(format!("the signature of shape {number} is malformed"))
            })?;
            if records[usize::from(number)].replace(record).is_some() {
                return Err(Error::Inconsistent(format!("shape {number} has two signatures")));
            }
        }
        Ok(records)
    }

    /// Reports each shape whose two copies differ, and any gap in the numbers.
    pub fn verify_shapes(
        self,
        storage: &dyn Storage,
        report: &mut dyn FnMut(String),
    ) -> Result<()> {
        let records = self.rebuild_records(storage)?;
        let shape_count = records.iter().flatten().count();
        for number in 1..=MAX_SHAPE_COUNT {
            let actual = self.read_record(storage, number)?;
            let is_consistent = match &records[usize::from(number)] {
                Some(expected) => expected == actual && usize::from(number) <= shape_count,
                None => actual == [0; RECORD_BYTES],
            };
            if !is_consistent {
                report(format!("the record of shape {number} does not match its signature"));
            }
        }
        Ok(())
    }

    /// Registers the shapes in a sample of `documents`, the most frequent first, so that rare shapes
    /// which come earlier in a bulk load do not use up the numbers.
    pub fn register_frequent_shapes(
        self,
        storage: &mut dyn StorageMut,
        documents: &[DocRef<'_>],
    ) -> Result<()> {
        let (mut counts, mut values) = (BTreeMap::<ShapeSignature, u32>::new(), Vec::new());
        for &document in documents.iter().step_by(documents.len() / SAMPLE_SIZE + 1) {
            let mut signature = ShapeSignature::new();
            values.clear();
            if split_document(document, &mut signature, &mut values) {
                *counts.entry(signature).or_default() += 1;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        let mut frequent = counts.iter().take(MAX_SHAPE_COUNT.into());
        frequent.try_for_each(|(signature, _)| self.register_shape(storage, signature).map(drop))
    }

    /// The number of the shape with `signature`, which is added unless the registry is full.
    fn register_shape(self, storage: &mut dyn StorageMut, signature: &[u8]) -> Result<Option<u8>> {
        if let Some(value) = storage.get(self.get_signature_table(), signature)? {
            return parse_shape_number(value).map(Some);
        }
        let Ok(number) = u8::try_from(storage.len(self.get_signature_table())? + 1) else {
            return Ok(None);
        };
        let Some(record) = build_record(number, signature) else { return Ok(None) };
        storage.patch(self.first_table, u32::from(number) - 1, 0, &record)?;
        storage.put(self.get_signature_table(), signature, &[number])?;
        Ok(Some(number))
    }
}

fn parse_shape_number(value: &[u8]) -> Result<u8> {
    match *value {
        [number @ 1..=MAX_SHAPE_COUNT] => Ok(number),
        _ => Err(Error::Inconsistent("a shape signature has an invalid number".into())),
    }
}

/// Turns the values of a document table into documents. It remembers the shapes that it last used.
#[derive(derive_more::Debug)]
#[debug("DocumentDecoder {{ .. }}")]
pub(crate) struct DocumentDecoder<'a> {
    storage: &'a dyn Storage,
    registry: Option<ShapeRegistry>,
    recent_shapes: [Option<ShapeBinding<'a>>; 4],
}

impl<'a> DocumentDecoder<'a> {
    #[inline(always)]
    pub(crate) fn new(storage: &'a dyn Storage, registry: Option<ShapeRegistry>) -> Self {
        Self { storage, registry, recent_shapes: [None; 4] }
    }

    #[inline(always)]
    pub(crate) fn decode_document(&mut self, bytes: &'a [u8]) -> Result<DocRef<'a>> {
        let Some((&number @ 1.., values)) = bytes.split_last() else {
            return Ok(DocRef::stored(bytes));
        };
        let recent = &mut self.recent_shapes[usize::from(number) % 4];
        let binding = match *recent {
            Some(binding) if binding.shape.get_number() == number => binding,
            _ => *recent.insert(load_shape(self.storage, self.registry, number)?),
        };
        Ok(DocRef::from_shaped(values, binding))
    }
}

#[inline]
fn load_shape(
    storage: &dyn Storage,
    registry: Option<ShapeRegistry>,
    number: u8,
) -> Result<ShapeBinding<'_>> {
    let (Some(registry), Some(bson_cache)) = (registry, storage.get_bson_cache()) else {
        return Err(make_unknown_shape_error(number));
    };
    let error = match registry.read_record(storage, number) {
        Ok(record) if let Some(shape) = Shape::from_record(record, number) => {
            return Ok(ShapeBinding { shape, bson_cache });
        }
        record => record.err(),
    };
    recover_shape(storage, registry, number)
        .ok_or_else(|| error.unwrap_or_else(|| make_unknown_shape_error(number)))
}

/// Loads a shape whose record is unreadable from its signature.
#[cold]
fn recover_shape(
    storage: &dyn Storage,
    registry: ShapeRegistry,
    number: u8,
) -> Option<ShapeBinding<'_>> {
    let bson_cache = storage.get_bson_cache()?;
    let mut entries =
        storage.range(registry.get_signature_table(), &[], None, Direction::Ascending).ok()?;
    loop {
        let (signature, value) = entries.next().ok()??;
        if value == [number] {
            let record = bson_cache.intern_bytes(build_record(number, signature)?);
            return Some(ShapeBinding { shape: Shape::from_record(record, number)?, bson_cache });
        }
    }
}

#[cold]
fn make_unknown_shape_error(number: u8) -> Error {
    Error::Inconsistent(format!("a document has shape {number}, which its collection lacks"))
}

/// Turns documents into the values of a document table. Use one encoder for one series of writes,
/// since it remembers the last shape, which a rollback may remove.
#[derive(Debug)]
#[doc(hidden)]
pub struct DocumentEncoder {
    registry: Option<ShapeRegistry>,
    signature: ShapeSignature,
    /// The number of the shape with `signature`, if it has one.
    number: Option<u8>,
}

impl DocumentEncoder {
    /// An encoder that stores every document as BSON if there is no `registry`.
    #[inline]
    pub fn new(registry: Option<ShapeRegistry>) -> Self {
        Self { registry, signature: ShapeSignature::new(), number: None }
    }

    /// Returns the stored form of `document` if that is its own BSON. Otherwise appends the stored
    /// form to `output`, and registers its shape if that is new.
    pub fn encode_document<'d>(
        &mut self,
        storage: &mut dyn StorageMut,
        document: DocRef<'d>,
        output: &mut Vec<u8>,
    ) -> Result<Option<&'d [u8]>> {
        let (start, mut signature) = (output.len(), ShapeSignature::new());
        if let Some(registry) = self.registry
            && split_document(document, &mut signature, output)
        {
            if signature != self.signature {
                self.number = registry.register_shape(storage, &signature)?;
                self.signature = signature;
            }
            if let Some(number) = self.number {
                output.push(number);
                return Ok(None);
            }
        }
        output.truncate(start);
        let plain_bytes = document.get_plain_bytes();
        if plain_bytes.is_none() {
            document.append_bson_to(output);
        }
        // Any other last byte would be read as a shape number.
        match plain_bytes.unwrap_or(output).last() {
            Some(0) => Ok(plain_bytes),
            _ => Err(Error::Inconsistent("a stored document is malformed".into())),
        }
    }
}
