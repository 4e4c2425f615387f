//! Decompresses and decodes the input, and determines its format.

use std::io::{self, Cursor, Read};
use std::thread::Scope;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::make_read_error;
use super::format_detection::{
    detect_text_format, is_bson, is_spreadsheet, reject_unsupported_binary,
};
use super::options::Import;
use super::producer_thread::ProducerThread;
use crate::transfer::Format;
use crate::{Error, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const HEAD_BYTES: u64 = 4096;
const CHUNK_BYTES: u64 = 256 << 10;
const MAX_QUEUED_CHUNKS: usize = 8;

pub(super) type InputStream<'a> = Box<dyn Read + Send + 'a>;

/// The decompressed input. Text is decoded to UTF-8.
pub(super) struct DecodedInput<'a> {
    /// `None` for a spreadsheet.
    pub format: Option<Format>,
    pub content: InputStream<'a>,
}

pub(super) fn open_input<'scope>(
    scope: &'scope Scope<'scope, '_>,
    source: impl Read + Send + 'scope,
    options: &Import,
) -> Result<DecodedInput<'scope>> {
    let (mut head, mut content) = peek_head(source)?;
    if head.starts_with(GZIP_MAGIC) {
        (head, content) = peek_head(GzipReader::spawn(scope, content))?;
    }
    if is_spreadsheet(&head) {
        return Ok(DecodedInput { format: None, content });
    }
    reject_unsupported_binary(&head)?;
    let is_table = options.delimiter.is_some() || !options.columns.is_empty() || options.header;
    let format = options.format.or(is_table.then_some(Format::Csv));
    if format.map_or_else(|| is_bson(&head), |format| format == Format::Bson) {
        return Ok(DecodedInput { format: Some(Format::Bson), content });
    }
    let text = DecodeReaderBytesBuilder::new()
        .encoding(resolve_encoding(options)?)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(content);
    let (head, content) = peek_head(text)?;
    let head = String::from_utf8_lossy(&head);
    let skipped_count = usize::try_from(options.skip.unwrap_or(0)).unwrap_or(usize::MAX);
    let head: String = head.split_inclusive('\n').skip(skipped_count).collect();
    Ok(DecodedInput { format: Some(detect_text_format(&head, format)?), content })
}

/// `None` for UTF-8, which the readers validate themselves so as to report the line of an error.
fn resolve_encoding(options: &Import) -> Result<Option<&'static Encoding>> {
    let Some(label) = &options.encoding else { return Ok(None) };
    match Encoding::for_label_no_replacement(label.as_bytes()) {
        Some(encoding) => Ok((encoding != UTF_8).then_some(encoding)),
        None => Err(Error::InvalidArgument(format!(
            "unknown encoding {label:?}; use a name such as windows-1252, utf-16le or shift_jis"
        ))),
    }
}

/// Returns the first bytes of `source`, and the whole stream.
fn peek_head<'a>(mut source: impl Read + Send + 'a) -> Result<(Vec<u8>, InputStream<'a>)> {
    let mut head = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(make_read_error)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

/// Decompresses a stream on a thread of its own, which ends when this is dropped.
struct GzipReader<'scope> {
    producer: ProducerThread<'scope, Vec<u8>, io::Error>,
    chunk: Cursor<Vec<u8>>,
}

impl<'scope> GzipReader<'scope> {
    fn spawn(scope: &'scope Scope<'scope, '_>, source: impl Read + Send + 'scope) -> Self {
        let mut decoder = MultiGzDecoder::new(source);
        let producer = ProducerThread::spawn(scope, MAX_QUEUED_CHUNKS, move |sender| {
            loop {
                let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
                let read = decoder.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
                let length = read.map_err(|error| io::Error::other(format!("gzip: {error}")))?;
                if sender.send(chunk).is_err() || (length as u64) < CHUNK_BYTES {
                    return Ok(());
                }
            }
        });
        Self { producer, chunk: Cursor::default() }
    }
}

impl Read for GzipReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Some(chunk) = self.producer.receive_item()? else { return Ok(0) };
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(into)
    }
}
