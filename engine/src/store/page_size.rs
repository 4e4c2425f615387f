//! The page size, which both the formats and the error conversions need.

pub const PAGE_BYTES: usize = 4096;
