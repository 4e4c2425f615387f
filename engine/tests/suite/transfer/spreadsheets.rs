//! Spreadsheets, which the tests generate.

use std::io::{Cursor, Write};

use cladedb::bson::{DateTime, doc};
use cladedb::transfer::Import;

use super::{assert_rejected, format_tree, import_documents, run_import};

fn create_archive(entries: &[(String, String)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in entries {
        writer.start_file(name, options).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A sheet is lines of comma-separated cells, from column B on. `=` marks a number, and `@` a date.
fn create_xlsx(sheets: &[(&str, &str)]) -> Vec<u8> {
    let (mut entries, mut sheet_list, mut relationships) =
        (Vec::new(), String::new(), String::new());
    let schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    for (index, (name, table)) in sheets.iter().enumerate() {
        let mut xml = String::new();
        for (row, line) in (1..).zip(table.lines()) {
            xml += &format!("<row r=\"{row}\">");
            for (column, cell) in ('B'..).zip(line.split(',')).filter(|(_, cell)| !cell.is_empty())
            {
                let content = match cell.split_at(1) {
                    ("=", number) => format!("><v>{number}</v>"),
                    ("@", serial) => format!("s=\"1\"><v>{serial}</v>"),
                    _ => format!("t=\"inlineStr\"><is><t>{cell}</t></is>"),
                };
                xml += &format!("<c r=\"{column}{row}\" {content}</c>");
            }
            xml += "</row>";
        }
        entries.push((
            format!("xl/worksheets/{index}.xml"),
            format!("<worksheet><sheetData>{xml}</sheetData></worksheet>"),
        ));
        sheet_list += &format!("<sheet name=\"{name}\" sheetId=\"{index}\" r:id=\"r{index}\"/>");
        relationships += &format!(
            "<Relationship Id=\"r{index}\" Type=\"{schema}/worksheet\" Target=\"worksheets/{index}.xml\"/>"
        );
    }
    let root = format!(
        "<Relationship Id=\"r\" Type=\"{schema}/officeDocument\" Target=\"xl/workbook.xml\"/>"
    );
    let styles =
        "<styleSheet><cellXfs><xf numFmtId=\"0\"/><xf numFmtId=\"14\"/></cellXfs></styleSheet>";
    entries.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!("<workbook xmlns:r=\"{schema}\"><sheets>{sheet_list}</sheets></workbook>"),
        ),
        (
            "xl/_rels/workbook.xml.rels".into(),
            format!("<Relationships>{relationships}</Relationships>"),
        ),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    create_archive(&entries)
}

#[test]
fn xlsx_import_preserves_cell_types() {
    let table = "Staff\n\nid,up,zip,pay,since,note\n=1,,90210,=1.234,@45322,'-tis\n=2,1,10115,=2,@45322.5\n";
    let workbook = create_xlsx(&[("Blank", ""), ("Staff", table)]);
    let parse_date = |text| DateTime::parse_rfc3339_str(text).unwrap();
    let expected = [
        doc! { "_id": 1, "zip": "90210", "pay": 1.234, "since": parse_date("2024-01-31T00:00:00Z"), "note": "'-tis" },
        doc! { "_id": 2, "up": 1, "zip": "10115", "pay": 2.0, "since": parse_date("2024-01-31T12:00:00Z") },
    ];
    assert_eq!(import_documents(Import::new().id("id").parent("up"), workbook), expected);
}

#[test]
fn workbook_with_several_tables_requires_sheet_option() {
    let workbook = create_xlsx(&[("Old", "a,b\nx,y\n"), ("New", "a,b\nx,z\n\nx,z\n")]);
    let options = || Import::new().levels(["a", "b"]);
    assert_rejected(options(), &workbook, None, &["\"Old\", \"New\"", "--sheet"]);
    assert_rejected(options().sheet("Nwe"), &workbook, None, &["\"Nwe\"", "\"New\""]);
    assert_rejected(options().sheet("New"), &workbook, Some(4), &["line 2"]);
    assert_eq!(format_tree(&run_import(options().sheet("old"), &workbook).0, "name"), ["x", "-y"]);
}

/// Each row is its repeat count, and the text and repeat count of each cell.
fn create_ods(rows: &[(u32, [(&str, u32); 3])]) -> Vec<u8> {
    let format_cell = |(text, count): (&str, u32)| {
        let content = match text {
            "" => ">".to_owned(),
            _ => format!("office:value-type=\"string\"><text:p>{text}</text:p>"),
        };
        format!(
            "<table:table-cell table:number-columns-repeated=\"{count}\" {content}</table:table-cell>"
        )
    };
    let format_row = |(count, cells): &(u32, [(&str, u32); 3])| {
        let cells = cells.map(format_cell).concat();
        format!("<table:table-row table:number-rows-repeated=\"{count}\">{cells}</table:table-row>")
    };
    let rows: String = rows.iter().map(format_row).collect();
    create_archive(&[
        ("mimetype".into(), "application/vnd.oasis.opendocument.spreadsheet".into()),
        ("META-INF/manifest.xml".into(), "<manifest:manifest/>".into()),
        ("content.xml".into(), format!("<table:table table:name=\"T\">{rows}</table:table>")),
    ])
}

#[test]
fn ods_size_limit_counts_only_repeated_cells_with_content() {
    let (padding, options) = (("", 16_000), Import::new().levels(["a", "b"]));
    let rows = [
        (1, [("a", 1), ("b", 1), padding]),
        (1, [("x", 1), ("y", 1), padding]),
        (1_000_000, [("", 1), ("", 1), padding]),
    ];
    assert_eq!(format_tree(&run_import(options.clone(), create_ods(&rows)).0, "name"), ["x", "-y"]);
    assert_rejected(options, create_ods(&[(5000, [("x", 5000); 3])]), None, &["1024 MiB"]);
}

#[test]
fn import_rejects_oversized_truncated_and_plain_archives() {
    let mut workbook = create_xlsx(&[("Sheet", "a\nb\n")]);
    assert_rejected(Import::new(), &workbook[..workbook.len() / 2], None, &["invalid spreadsheet"]);
    // The uncompressed size of the first entry of the central directory.
    let offset = workbook.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap() + 24;
    workbook[offset..offset + 4].copy_from_slice(&(2_u32 << 30).to_le_bytes());
    assert_rejected(Import::new(), workbook, None, &["1024 MiB"]);
    assert_rejected(
        Import::new(),
        create_archive(&[("a.csv".into(), "a\n".into())]),
        None,
        &["extract"],
    );
}
