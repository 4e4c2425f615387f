//! Import and export of JSON, CSV and BSON files, and import of outlines. Needs the `transfer`
//! feature. The `spreadsheets` feature adds import of `.xlsx`, `.xls` and `.ods` files.
//!
//! ```
//! use cladedb::Database;
//! use cladedb::transfer::{Export, Import};
//!
//! let db = Database::temporary()?;
//! let table = "id,parent,name\n1,,Garden\n2,1,Tools\n";
//! let report = Import::new().id("id").parent("parent").run(&db, "shop", table.as_bytes())?;
//! assert_eq!(report.documents, 2);
//!
//! let mut lines = Vec::new();
//! Export::new().run(&db.snapshot(), "shop", &mut lines)?;
//! assert!(lines.starts_with(b"{\"_id\":1,\"name\":\"Garden\"}\n"));
//! # Ok::<(), cladedb::Error>(())
//! ```

mod cell_text;
mod date;
mod dump_layout;
mod export;
mod formula_guard;
mod import;
pub mod json;
mod number;

use std::io;
use std::path::Path;

pub use date::DateOrder;
pub use export::{Export, ExportReport, Pattern, definitions, export_dump};
pub use import::{
    Apostrophes, EmptyLevels, Import, ImportReport, MissingParents, TotalsRow, read_definitions,
};
pub use number::DecimalMark;

use crate::Error;

/// The maximum number of bytes in a line, a row of a table, or the JSON text of one document.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The maximum number of cells in a row of a table.
pub const MAX_COLUMNS: usize = 16_384;

/// The maximum size of a spreadsheet: as a file, decompressed, and as the text of its cells.
pub const MAX_SPREADSHEET_BYTES: u64 = 1 << 30;

/// A file format. An import accepts any of the three JSON layouts for each, and recognizes a
/// spreadsheet by its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One Extended JSON document a line.
    #[default]
    JsonLines,
    /// An array of Extended JSON documents.
    Json,
    /// An array of a tree's roots, each with its `children` inside it.
    NestedJson,
    /// A table with commas between its cells. An import also finds semicolons, tabs and bars.
    Csv,
    /// A table with tabs between its cells.
    Tsv,
    /// BSON documents end to end, as `mongodump` writes them.
    Bson,
    /// Indented lines, with or without list bullets. It can only be imported.
    Outline,
}

impl Format {
    /// The format that a file's name implies, in any letter case and with or without `.gz`.
    pub fn from_path(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy().to_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "json" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "bson" => Some(Self::Bson),
            _ => None,
        }
    }

    fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

fn make_write_error(source: io::Error) -> Error {
    Error::Io { path: "output".into(), source }
}

/// The start of some input, quoted and escaped for a message.
fn format_excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
