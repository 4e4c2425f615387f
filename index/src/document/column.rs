//! Tests one top-level field in a block of documents.
//!
//! The field is resolved once for each run of documents with one shape. Its values are gathered
//! into a column, and the column is compared in a loop without branches.

use std::ops::RangeInclusive;

use bson::spec::ElementType;

use super::borrowed::{DocRef, FieldName, ValueRef};
use super::shape::Shape;

/// The outcome for each document of a block, as a bit at the document's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct BlockMatches {
    /// The field is an integer in the range.
    pub matching: u64,
    /// The field is missing or is not an integer, so the caller must test the document.
    pub undecided: u64,
}

impl BlockMatches {
    /// The most documents in a block.
    pub const BLOCK_SIZE: usize = u64::BITS as usize;
}

/// Where the documents of one shape have the field.
#[derive(Clone, Copy)]
enum IntegerLocation {
    Int32(usize),
    Int64(usize),
    NoInteger,
}

impl FieldName<'_> {
    /// Tests whether the field is a 32-bit or 64-bit integer in `range`, which is not empty, in the
    /// first [`BLOCK_SIZE`](BlockMatches::BLOCK_SIZE) `documents`.
    #[inline(never)]
    pub fn match_integer_range(
        self,
        documents: &[DocRef<'_>],
        range: RangeInclusive<i64>,
    ) -> BlockMatches {
        let (mut column, mut undecided) = ([0; BlockMatches::BLOCK_SIZE], 0);
        let mut resolved: Option<(Shape<'_>, IntegerLocation)> = None;
        for (index, (cell, document)) in column.iter_mut().zip(documents).enumerate() {
            let integer = match document.get_shaped_parts() {
                None => document.field(self).and_then(ValueRef::as_i64),
                Some((shape, values)) => {
                    let location = match resolved {
                        Some((previous, location)) if previous.is_same_record(shape) => location,
                        _ => resolved.insert((shape, self.locate_integer(shape))).1,
                    };
                    read_integer(values, location)
                }
            };
            match integer {
                Some(integer) => *cell = integer,
                None => undecided |= 1 << index,
            }
        }
        let column = &column[..documents.len().min(column.len())];
        BlockMatches { matching: compare_column(column, range) & !undecided, undecided }
    }

    fn locate_integer(self, shape: Shape<'_>) -> IntegerLocation {
        let field = self.find_in_shape(shape);
        match field.and_then(|field| Some((field.get_tag(), field.get_fixed_range()?.start))) {
            Some((tag, offset)) if tag == ElementType::Int32 as u8 => {
                IntegerLocation::Int32(offset)
            }
            Some((tag, offset)) if tag == ElementType::Int64 as u8 => {
                IntegerLocation::Int64(offset)
            }
            _ => IntegerLocation::NoInteger,
        }
    }
}

#[inline(always)]
fn read_integer(values: &[u8], location: IntegerLocation) -> Option<i64> {
    Some(match location {
        IntegerLocation::Int32(at) => i32::from_le_bytes(*values.get(at..)?.first_chunk()?).into(),
        IntegerLocation::Int64(at) => i64::from_le_bytes(*values.get(at..)?.first_chunk()?),
        IntegerLocation::NoInteger => return None,
    })
}

/// The bit of each cell. A table keeps the comparison vectorizable where shifts by lane are lacking.
static CELL_BITS: [u64; BlockMatches::BLOCK_SIZE] = {
    let (mut bits, mut index) = ([0; BlockMatches::BLOCK_SIZE], 0);
    while index < bits.len() {
        bits[index] = 1 << index;
        index += 1;
    }
    bits
};

/// A bit for each cell that is in `range`. The loop compiles to vector instructions.
#[inline(always)]
fn compare_column(column: &[i64], range: RangeInclusive<i64>) -> u64 {
    let (start, span) = (*range.start(), range.end().abs_diff(*range.start()));
    column.iter().zip(&CELL_BITS).fold(0, |mask, (cell, bit)| {
        mask | if cell.wrapping_sub(start).cast_unsigned() <= span { *bit } else { 0 }
    })
}
