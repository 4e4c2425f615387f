//! A buffer over a stream of text that counts lines and never holds much more than one record.

use std::io::Read;

use super::error::{make_line_error, make_read_error};
use crate::Result;
use crate::transfer::MAX_LINE_BYTES;

const LEAST_BYTES: usize = 256 << 10;

/// The unread part of a text. The last line always has its line end.
pub(super) struct LineBuffer<'a> {
    source: Box<dyn Read + 'a>,
    bytes: Vec<u8>,
    start: usize,
    ended: bool,
    line: u64,
    newline: u8,
}

impl<'a> LineBuffer<'a> {
    pub fn new(source: impl Read + 'a) -> Result<Self> {
        let source = Box::new(source);
        let mut line_buffer =
            Self { source, bytes: Vec::new(), start: 0, ended: false, line: 1, newline: b'\n' };
        line_buffer.read(LEAST_BYTES)?;
        if !line_buffer.bytes.contains(&b'\n') && line_buffer.bytes.contains(&b'\r') {
            line_buffer.newline = b'\r';
        }
        line_buffer.end_last_line();
        Ok(line_buffer)
    }

    pub fn starting_at(self, line: u64) -> Self {
        Self { line, ..self }
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Whether `rest` is all that is left.
    pub fn ended(&self) -> bool {
        self.ended
    }

    /// The line on which `rest` begins.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The byte that ends a line.
    pub fn newline(&self) -> u8 {
        self.newline
    }

    #[inline]
    pub fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(self.newline, &self.rest()[..length]).count() as u64;
        self.start += length;
    }

    /// Advances over bytes that are known to be one whole line.
    #[inline]
    pub fn advance_line(&mut self, length: usize) {
        self.line += 1;
        self.start += length;
    }

    /// The length of the next line with its line end, all of which is then in `rest`.
    #[inline]
    pub fn line_length(&mut self) -> Result<Option<usize>> {
        loop {
            if let Some(at) = memchr::memchr(self.newline, self.rest()) {
                return Ok(Some(at + 1));
            }
            if !self.extend()? {
                return Ok(None);
            }
        }
    }

    pub fn skip_to(&mut self, line: u64) -> Result<()> {
        while self.line < line
            && let Some(length) = self.line_length()?
        {
            self.advance_line(length);
        }
        Ok(())
    }

    /// Doubles `rest`, so that parsing a record again after each call takes linear time in all.
    /// Returns false at the end of the text.
    pub fn extend(&mut self) -> Result<bool> {
        if self.ended {
            return Ok(false);
        }
        let held = self.rest().len();
        if held > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(make_line_error(
                self.line,
                format!(
                    "a line or record starts here that is longer than the limit of {limit} MiB"
                ),
            ));
        }
        self.bytes.drain(..self.start);
        self.start = 0;
        self.read(held.max(LEAST_BYTES).min(MAX_LINE_BYTES + 1 - held))?;
        self.end_last_line();
        Ok(true)
    }

    fn read(&mut self, requested: usize) -> Result<()> {
        self.bytes.reserve_exact(requested + 1);
        let mut source = self.source.by_ref().take(requested as u64);
        self.ended = source.read_to_end(&mut self.bytes).map_err(make_read_error)? < requested;
        Ok(())
    }

    fn end_last_line(&mut self) {
        if self.ended && self.bytes.last().is_some_and(|&last| last != self.newline) {
            self.bytes.push(self.newline);
        }
    }
}
