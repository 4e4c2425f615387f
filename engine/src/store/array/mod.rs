//! Arrays of fixed-width records: a copy-on-write radix tree, so a look-up is only arithmetic.
//!
//! A record that was never written is zeros, and a page of zeros is not stored.

use cladedb_index::storage::MAX_RECORD_BYTES;

use super::error::{Result, StoreError};
use super::format::array_directory;
use super::format::array_directory::SLOT_BITS;
use super::format::page::{BODY, PAGE_BYTES, PageBytes, PagePointer, PageType};
use super::pager::page_reader::PageReader;
use super::pager::page_writer::PageWriter;
use super::prefetch::prefetch_lines;

/// Enough directories for every `u32`, at one record a page.
const MAX_HEIGHT: u8 = 4;

/// The width of records that hold nothing but a number.
const U32_WIDTH: usize = size_of::<u32>();

type ArrayPath = [PagePointer; MAX_HEIGHT as usize + 1];

static ZERO_PAGE: PageBytes = [0; PAGE_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Array {
    pub root: PagePointer,
    /// The levels of directories above the records.
    pub height: u8,
    pub width: u16,
    records_per_page: u16,
}

impl Array {
    pub fn new(width: u16) -> Option<Self> {
        let records_per_page = (MAX_RECORD_BYTES as u16).checked_div(width).filter(|&n| n > 0)?;
        Some(Self { root: PagePointer::default(), height: 0, width, records_per_page })
    }

    pub fn is_well_formed(&self) -> bool {
        self.height <= MAX_HEIGHT
            && Self::new(self.width)
                .is_some_and(|new| new.records_per_page == self.records_per_page)
    }

    /// The number of the first record of a page, and the bytes of the page's records.
    pub fn page_span(&self, ordinal: u32) -> (u32, usize) {
        let records = u32::from(self.records_per_page);
        let first = ordinal.saturating_mul(records);
        let records = records.min((u32::MAX - first).saturating_add(1));
        (first, records as usize * usize::from(self.width))
    }

    /// Which page of records holds `number`, and where.
    #[inline(always)]
    pub fn locate_record(&self, number: u32) -> (u32, usize) {
        let locate_record =
            |records: u32, width: usize| (number / records, (number % records) as usize * width);
        // Linked-list traversals wait for each division, and one by a constant is a multiplication.
        match usize::from(self.width) {
            U32_WIDTH => locate_record((MAX_RECORD_BYTES / U32_WIDTH) as u32, U32_WIDTH),
            width => locate_record(self.records_per_page.into(), width),
        }
    }

    #[inline(always)]
    fn covers(&self, ordinal: u32) -> bool {
        u64::from(ordinal) >> (SLOT_BITS * u32::from(self.height)) == 0
    }

    #[inline(always)]
    pub fn record<'a>(&self, reader: &'a PageReader, number: u32) -> Result<&'a [u8]> {
        self.record_under(reader, self.top(reader)?, number)
    }

    /// The root page, with which any number of records can be found.
    #[inline(always)]
    pub fn top<'a>(&self, reader: &'a PageReader) -> Result<&'a PageBytes> {
        if self.height == 0 {
            records_at(reader, self.root)
        } else {
            directory_at(reader, self.root)
        }
    }

    #[inline(always)]
    pub fn record_under<'a>(
        &self,
        reader: &'a PageReader,
        top: &'a PageBytes,
        number: u32,
    ) -> Result<&'a [u8]> {
        let (ordinal, offset) = self.locate_record(number);
        Ok(&self.records(reader, top, ordinal)?[BODY + offset..][..self.width.into()])
    }

    #[inline(always)]
    pub fn records<'a>(
        &self,
        reader: &'a PageReader,
        top: &'a PageBytes,
        ordinal: u32,
    ) -> Result<&'a PageBytes> {
        let below = |page, level| array_directory::pointer(page, slot(ordinal, level));
        // Nearly every array has one of these heights, and gets code without a loop.
        match self.height {
            2 if ordinal >> (2 * SLOT_BITS) == 0 => {
                records_at(reader, below(directory_at(reader, below(top, 1))?, 0))
            }
            1 if ordinal >> SLOT_BITS == 0 => records_at(reader, below(top, 0)),
            0 if ordinal == 0 => Ok(top),
            _ => self.find_records_slow(reader, ordinal),
        }
    }

    #[inline(never)]
    fn find_records_slow<'a>(&self, reader: &'a PageReader, ordinal: u32) -> Result<&'a PageBytes> {
        let mut path = ArrayPath::default();
        self.fill_path(reader, ordinal, &mut path)?;
        records_at(reader, path[0])
    }

    /// Records the pointer to each page on the way to some records, by level.
    #[inline(always)]
    fn fill_path(&self, reader: &PageReader, ordinal: u32, path: &mut ArrayPath) -> Result<()> {
        let mut pointer = if self.covers(ordinal) { self.root } else { PagePointer::default() };
        for level in (0..self.height).rev() {
            path[usize::from(level) + 1] = pointer;
            pointer =
                array_directory::pointer(directory_at(reader, pointer)?, slot(ordinal, level));
        }
        path[0] = pointer;
        Ok(())
    }

    /// The number of the first record at or after `start` that is not all zeros.
    pub fn find_next_record(&self, reader: &PageReader, start: u32) -> Result<Option<u32>> {
        let (mut ordinal, mut offset) = self.locate_record(start);
        let (last_ordinal, mut path) = (self.locate_record(u32::MAX).0, ArrayPath::default());
        while self.covers(ordinal) {
            self.fill_path(reader, ordinal, &mut path)?;
            let (first, bytes) = self.page_span(ordinal);
            if !path[0].is_null() {
                let records = &records_at(reader, path[0])?[BODY..][offset..bytes];
                if let Some(index) = records.iter().position(|byte| *byte != 0) {
                    return Ok(Some(first + ((offset + index) / usize::from(self.width)) as u32));
                }
            }
            // Skips all the pages below the highest null pointer.
            let levels = &path[1..=usize::from(self.height)];
            let null_levels = levels.iter().take_while(|pointer| pointer.is_null()).count() as u32;
            let next = (u64::from(ordinal) | ((1 << (SLOT_BITS * null_levels)) - 1)) + 1;
            if next > last_ordinal.into() {
                break;
            }
            (ordinal, offset) = (next as u32, 0);
        }
        Ok(None)
    }

    /// Overwrites bytes from `offset` within a record, running on into the records after it.
    #[inline]
    pub fn patch(
        &mut self,
        page_writer: &mut PageWriter,
        number: u32,
        offset: usize,
        bytes: &[u8],
    ) -> Result<()> {
        let width = usize::from(self.width);
        let remaining_bytes = ((u32::MAX - number) as usize + 1) * width;
        if offset >= width || offset + bytes.len() > remaining_bytes {
            return Err(StoreError::inconsistent("a patch lies outside its array"));
        }
        let (mut ordinal, start) = self.locate_record(number);
        let (mut start, mut rest) = (start + offset, bytes);
        let page_bytes = width * usize::from(self.records_per_page);
        while !rest.is_empty() {
            let (here, later) = rest.split_at(rest.len().min(page_bytes - start));
            self.patch_page(page_writer, ordinal, BODY + start, here)?;
            (ordinal, start, rest) = (ordinal.wrapping_add(1), 0, later);
        }
        Ok(())
    }

    #[inline]
    fn patch_page(
        &mut self,
        page_writer: &mut PageWriter,
        ordinal: u32,
        at: usize,
        bytes: &[u8],
    ) -> Result<()> {
        while !self.covers(ordinal) {
            self.add_level(page_writer)?;
        }
        let mut path = ArrayPath::default();
        self.fill_path(&page_writer.reader, ordinal, &mut path)?;
        if !page_writer.is_writable(path[0]) {
            // The page is often cold, and can be on its way while the directories are copied.
            if !path[0].is_null() {
                prefetch_lines::<24>(page_writer.reader.page(path[0])?, 0);
            }
            let mut above = writable(page_writer, self.root, self.height)?;
            (self.root, path[usize::from(self.height)]) = (above, above);
            for level in (0..self.height).rev() {
                let (old, slot) = (path[usize::from(level)], slot(ordinal, level));
                let pointer = writable(page_writer, old, level)?;
                match old.is_null() {
                    true => array_directory::set_pointer(page_writer.edit(above)?, slot, pointer),
                    false => page_writer.write(
                        above,
                        array_directory::offset(slot),
                        &pointer.identity(),
                    )?,
                }
                (above, path[usize::from(level)]) = (pointer, pointer);
            }
        }
        page_writer.write(path[0], at, bytes)?;
        if bytes.iter().all(|&byte| byte == 0)
            && page_writer.reader.page(path[0])?[BODY..] == ZERO_PAGE[BODY..]
        {
            self.unlink(page_writer, ordinal, &path)?;
        }
        Ok(())
    }

    #[cold]
    fn add_level(&mut self, page_writer: &mut PageWriter) -> Result<()> {
        self.height += 1;
        if !self.root.is_null() {
            let below = self.root;
            self.root = writable(page_writer, PagePointer::default(), self.height)?;
            array_directory::set_pointer(page_writer.edit(self.root)?, 0, below);
        }
        Ok(())
    }

    /// Frees a page of zeros, and the directories that this leaves empty.
    #[cold]
    fn unlink(
        &mut self,
        page_writer: &mut PageWriter,
        ordinal: u32,
        path: &ArrayPath,
    ) -> Result<()> {
        page_writer.free_page(path[0])?;
        for (level, &parent) in (0..self.height).zip(&path[1..]) {
            let page = page_writer.edit(parent)?;
            array_directory::set_pointer(page, slot(ordinal, level), PagePointer::default());
            if array_directory::pointers(page).next().is_some() {
                return Ok(());
            }
            page_writer.free_page(parent)?;
        }
        (self.root, self.height) = (PagePointer::default(), 0);
        Ok(())
    }
}

#[inline(always)]
fn records_at(reader: &PageReader, pointer: PagePointer) -> Result<&PageBytes> {
    if pointer.is_null() { Ok(&ZERO_PAGE) } else { reader.page(pointer) }
}

/// A null pointer leads to a directory with no pointers.
#[inline(always)]
fn directory_at(reader: &PageReader, pointer: PagePointer) -> Result<&PageBytes> {
    if pointer.is_null() {
        return Ok(&ZERO_PAGE);
    }
    Some(reader.page(pointer)?)
        .filter(|page| PageType::Directory.is(page))
        .ok_or_else(|| reader.make_page_type_error(pointer.page))
}

#[inline(always)]
fn slot(ordinal: u32, level: u8) -> u8 {
    (ordinal >> (SLOT_BITS * u32::from(level))) as u8
}

pub fn get_page_type_at(level: u8) -> PageType {
    if level == 0 { PageType::Records } else { PageType::Directory }
}

/// A page that the transaction may edit in place of `pointer`; a new one if that is null.
#[inline(always)]
fn writable(page_writer: &mut PageWriter, pointer: PagePointer, level: u8) -> Result<PagePointer> {
    let pointer =
        if pointer.is_null() { allocate_empty_page(page_writer, level)? } else { pointer };
    page_writer.writable(pointer, get_page_type_at(level))
}

#[inline(never)]
fn allocate_empty_page(page_writer: &mut PageWriter, level: u8) -> Result<PagePointer> {
    let used = if level == 0 { PAGE_BYTES } else { BODY };
    let pointer = page_writer.new_page(get_page_type_at(level), level, used)?;
    page_writer.edit(pointer)?[BODY..used].fill(0);
    Ok(pointer)
}
