//! Runs an export, and writes the JSON and BSON formats.

use std::io::{BufWriter, Write};

use cladedb_index::DocRef;

use super::csv;
use super::documents::ExportSource;
use super::options::Export;
use crate::transfer::json::{Types, write_value};
use crate::transfer::{Format, make_write_error};
use crate::{Database, Error, Result, Snapshot};

/// What an export did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportReport {
    /// The documents that were written.
    pub documents: u64,
    /// Messages for the user: what the format does not keep, and the options that an import needs.
    pub notes: Vec<String>,
}

impl Export {
    /// Writes the documents to `out`, which needs no buffer, and returns their number.
    pub fn run(&self, snapshot: &Snapshot, collection: &str, out: impl Write) -> Result<u64> {
        self.run_with_report(snapshot, collection, out).map(|report| report.documents)
    }

    /// As [`run`](Self::run), and also reports the columns whose types a table does not keep.
    pub fn run_with_report(
        &self,
        snapshot: &Snapshot,
        collection: &str,
        out: impl Write,
    ) -> Result<ExportReport> {
        let source = ExportSource::new(snapshot.source(), collection, self)?;
        let mut notes = Vec::new();
        let documents = write_buffered(out, |out| match self.format {
            Format::JsonLines | Format::Bson => {
                source.for_each(|_, document| write_document(out, document, self.format))
            }
            Format::Json => write_array(&source, out),
            Format::NestedJson => write_nested(&source, out),
            Format::Csv => csv::write_table(&source, b',', out, &mut notes),
            Format::Tsv => csv::write_table(&source, b'\t', out, &mut notes),
            Format::Outline => {
                Err(Error::InvalidArgument("the outline format can only be imported".into()))
            }
        })?;
        Ok(ExportReport { documents, notes })
    }

    /// Writes what [`Database::salvage`] can read of a damaged collection, as JSON Lines or BSON,
    /// and returns the number of documents. `on_loss` receives an error for each lost page or document.
    pub fn salvage(
        &self,
        db: &Database,
        collection: &str,
        out: impl Write,
        mut on_loss: impl FnMut(Error),
    ) -> Result<u64> {
        if !matches!(self.format, Format::JsonLines | Format::Bson) || !self.patterns.is_empty() {
            return Err(Error::InvalidArgument(
                "a salvage writes JSON Lines or BSON, with no pattern".into(),
            ));
        }
        let mut count = 0;
        write_buffered(out, |out| {
            db.salvage(collection, |found| {
                match found {
                    Ok(document) => {
                        write_document(out, document, self.format).map(|()| count += 1)?
                    }
                    Err(error) => on_loss(error),
                }
                Ok(())
            })
        })?;
        Ok(count)
    }
}

fn write_buffered<W: Write, R>(
    out: W,
    write: impl FnOnce(&mut BufWriter<W>) -> Result<R>,
) -> Result<R> {
    let mut out = BufWriter::with_capacity(256 << 10, out);
    let written = write(&mut out)?;
    out.flush().map_err(make_write_error)?;
    Ok(written)
}

fn write_bytes(out: &mut impl Write, bytes: &[u8]) -> Result<()> {
    out.write_all(bytes).map_err(make_write_error)
}

fn write_document(out: &mut impl Write, document: DocRef<'_>, format: Format) -> Result<()> {
    if format == Format::Bson {
        return write_bytes(out, document.as_bytes());
    }
    write_value(out, document.into(), Types::Exact)?;
    write_bytes(out, b"\n")
}

fn write_array(documents: &ExportSource<'_>, out: &mut impl Write) -> Result<u64> {
    let mut before: &[u8] = b"\n";
    write_bytes(out, b"[")?;
    let count = documents.for_each(|_, document| {
        write_bytes(out, std::mem::replace(&mut before, b",\n"))?;
        write_value(out, document.into(), Types::Exact)
    })?;
    write_bytes(out, b"\n]\n").map(|()| count)
}

/// Leaves each object open until the depth of the next node shows whether it has children.
fn write_nested(documents: &ExportSource<'_>, out: &mut impl Write) -> Result<u64> {
    let close = |out: &mut _, levels: u64| {
        write_bytes(out, b"}")?;
        (0..levels).try_for_each(|_| write_bytes(out, b"]}"))
    };
    let (mut previous, mut text, mut has_children) = (None, Vec::new(), false);
    write_bytes(out, b"[")?;
    let count = documents.for_each(|row, document| {
        if document.get("children").is_some() {
            let remedy = "rename it, or export in another format";
            return Err(Error::InvalidArgument(format!(
                "nesting needs the field \"children\", which a document has; {remedy}"
            )));
        }
        let depth = documents.get_depth(row)?;
        has_children |= depth > 0;
        match previous.replace(depth) {
            None => write_bytes(out, b"\n")?,
            Some(previous) if depth > previous => write_bytes(out, b",\"children\":[\n")?,
            Some(previous) => {
                close(out, previous - depth).and_then(|()| write_bytes(out, b",\n"))?
            }
        }
        text.clear();
        write_value(&mut text, document.into(), Types::Exact)?;
        write_bytes(out, &text[..text.len() - 1])
    })?;
    // An import requires the field in at least one object.
    if count > 0 && !has_children {
        write_bytes(out, b",\"children\":[]")?;
    }
    previous.map_or(Ok(()), |depth| close(out, depth))?;
    write_bytes(out, b"\n]\n").map(|()| count)
}
