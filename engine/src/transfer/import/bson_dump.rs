//! Reads BSON documents laid end to end. A document's number stands in for its line.

use std::io::{BufReader, Read};

use cladedb_index::{DocRef, MAX_DOCUMENT_BYTES};

use super::DocumentSink;
use super::error::{make_line_error, make_read_error};
use super::field_path::get_field;
use crate::Result;

pub(super) fn read_bson(source: impl Read, sink: DocumentSink<'_>) -> Result<()> {
    let mut source = BufReader::with_capacity(256 << 10, source);
    let mut append = |bytes: &mut Vec<u8>, length: usize| {
        source.by_ref().take(length as u64).read_to_end(bytes).map_err(make_read_error)
    };
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        if append(&mut bytes, 4)? == 0 {
            break;
        }
        let length = bytes.first_chunk().map_or(5, |prefix| u32::from_le_bytes(*prefix) as usize);
        if !(5..=MAX_DOCUMENT_BYTES).contains(&length) {
            let detail = format!("its length, {length} bytes, is not that of a BSON document");
            return Err(make_line_error(number, detail));
        }
        append(&mut bytes, length - 4)?;
        if bytes.len() < length {
            return Err(make_line_error(number, "the file ends in the middle of it"));
        }
        let document =
            DocRef::validate(&bytes).map_err(|error| make_line_error(number, error.to_string()))?;
        if number == 1 && is_time_series_bucket(document) {
            let detail = "it is a bucket of a time series collection, which is not supported; write \
                          the measurements with mongoexport instead";
            return Err(make_line_error(number, detail));
        }
        sink(number, document)?;
    }
    Ok(())
}

fn is_time_series_bucket(document: DocRef<'_>) -> bool {
    let fields = ["control.version", "control.min", "control.max", "data"];
    fields.iter().all(|field| get_field(document, field).is_some())
}
