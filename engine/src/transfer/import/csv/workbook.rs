//! Opens a workbook with `calamine`, within `MAX_SPREADSHEET_BYTES`, and selects one sheet.

use std::fmt::Display;
use std::io::{self, BufReader, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use calamine::{Data, Reader, SheetType, Sheets};

use super::layout::RecordSample;
use super::ods_size::compute_expanded_size;
use super::sheet::{SheetRows, SheetWriter, make_size_error};
use crate::spill_file::SpillFile;
use crate::transfer::MAX_SPREADSHEET_BYTES;
use crate::transfer::import::error::{format_field_list, make_input_error, make_read_error};
use crate::transfer::import::format_detection::ZIP_MAGIC;
use crate::transfer::import::options::Import;
use crate::{Error, Result};

const CHUNK_BYTES: u64 = 1 << 20;

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

pub(super) fn read_sheet(
    source: impl Read,
    options: &Import,
    spill_directory: &Path,
) -> Result<(SheetRows, RecordSample)> {
    let file = spill_input(source, spill_directory)?.into_bytes()?;
    let bytes = file.as_slice();
    if bytes.starts_with(ZIP_MAGIC) {
        check_decompressed_size(bytes)?;
    }
    // The parsers of `calamine` may panic on a corrupt file.
    catch_unwind(AssertUnwindSafe(|| parse_sheet(bytes, options, spill_directory)))
        .unwrap_or_else(|_| Err(make_workbook_error("a record is malformed")))
}

fn parse_sheet(
    bytes: &[u8],
    options: &Import,
    spill_directory: &Path,
) -> Result<(SheetRows, RecordSample)> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| {
        make_input_error(
            "the input is not a readable .xlsx, .xls or .ods file; extract a ZIP archive first, and \
             remove any password",
        )
    })?;
    let name = select_sheet(&mut workbook, options.sheet.as_deref())?;
    let mut writer = SheetWriter::new(options, spill_directory);
    visit_cells(&mut workbook, &name, |position, value| {
        writer.add_cell(position, value).map(|()| true)
    })?;
    writer.finish()
}

fn make_workbook_error(cause: impl Display) -> Error {
    make_input_error(format!("invalid spreadsheet: {cause}"))
}

/// The container formats need random access.
fn spill_input(mut source: impl Read, spill_directory: &Path) -> Result<SpillFile> {
    let (mut file, mut chunk) = (SpillFile::new(spill_directory), Vec::new());
    for _ in 0..=MAX_SPREADSHEET_BYTES / CHUNK_BYTES {
        chunk.clear();
        if source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(make_read_error)? == 0
        {
            return Ok(file);
        }
        file.append(&chunk)?;
    }
    Err(make_size_error())
}

/// Checks the declared sizes against the limit, and then that no entry exceeds its declared size.
fn check_decompressed_size(bytes: &[u8]) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(make_workbook_error)?;
    let mut total_size = 0_u64;
    for index in 0..archive.len() {
        total_size = total_size
            .saturating_add(archive.by_index_raw(index).map_err(make_workbook_error)?.size());
    }
    if total_size > MAX_SPREADSHEET_BYTES {
        return Err(make_size_error());
    }
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(make_workbook_error)?;
        let size = entry.size();
        if io::copy(&mut entry.take(size + 1), &mut io::sink()).map_err(make_workbook_error)? > size
        {
            return Err(make_workbook_error("an entry is larger than its declared size"));
        }
    }
    if let Ok(content) = archive.by_name("content.xml")
        && compute_expanded_size(BufReader::new(content)).map_err(make_workbook_error)?
            > MAX_SPREADSHEET_BYTES
    {
        return Err(make_size_error());
    }
    Ok(())
}

fn select_sheet(workbook: &mut Workbook<'_>, requested: Option<&str>) -> Result<String> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(requested) = requested {
        // Sheet names are unique regardless of letter case.
        let name = names.iter().find(|name| name.to_lowercase() == requested.to_lowercase());
        return name.cloned().ok_or_else(|| {
            make_input_error(format!(
                "there is no sheet {requested:?}; the sheets are {}",
                format_field_list(&names)
            ))
        });
    }
    let mut names_with_data = Vec::new();
    for name in names {
        visit_cells(workbook, &name, |_, _| {
            names_with_data.push(name.clone());
            Ok(false)
        })?;
    }
    if names_with_data.len() > 1 {
        let names = format_field_list(&names_with_data);
        return Err(make_input_error(format!(
            "the sheets {names} have data; select one with --sheet"
        )));
    }
    names_with_data.pop().ok_or_else(|| make_input_error("no sheet has data"))
}

/// Visits the non-empty cells with their row and column, while `visit` returns true.
fn visit_cells(
    workbook: &mut Workbook<'_>,
    name: &str,
    mut visit: impl FnMut((u32, u32), &Data) -> Result<bool>,
) -> Result<()> {
    let is_empty = |value: &Data| match value {
        Data::String(text) => text.trim().is_empty(),
        value => *value == Data::Empty,
    };
    // Only this format can be streamed.
    if let Sheets::Xlsx(workbook) = workbook {
        let mut reader = workbook.worksheet_cells_reader(name).map_err(make_workbook_error)?;
        while let Some(cell) = reader.next_cell().map_err(make_workbook_error)? {
            let value = Data::from(cell.get_value().clone());
            if !is_empty(&value) && !visit(cell.get_position(), &value)? {
                break;
            }
        }
        return Ok(());
    }
    let range = workbook.worksheet_range(name).map_err(make_workbook_error)?;
    let (first_row, first_column) = range.start().unwrap_or_default();
    for (row, column, value) in range.used_cells() {
        if !is_empty(value)
            && !visit((first_row + row as u32, first_column + column as u32), value)?
        {
            break;
        }
    }
    Ok(())
}
