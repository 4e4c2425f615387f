//! Imports of any bytes. The first four choose the options.
//!
//! A rejected import leaves nothing behind. An accepted one passes the integrity check, and its
//! export imports again as the same documents.

use bson::{Document, doc};
use cladedb::transfer::{
    Apostrophes, DateOrder, DecimalMark, EmptyLevels, Export, Format, Import, MissingParents,
    Pattern, TotalsRow,
};
use cladedb::{Database, Error, Result};

type Setting = fn(Import) -> Import;

const FORMATS: [Format; 7] = [
    Format::JsonLines,
    Format::Json,
    Format::NestedJson,
    Format::Csv,
    Format::Tsv,
    Format::Bson,
    Format::Outline,
];

/// The options of each hierarchy format, and the export pattern for its seeds.
const HIERARCHY_FORMATS: [(Pattern, Setting); 13] = [
    (Pattern::Parent, |it| it.parent("parent")),
    (Pattern::Children, |it| it.children("children")),
    (Pattern::Ancestors, |it| it.ancestors("ancestors")),
    (Pattern::NestedSet, |it| it.nested_set("left", "right")),
    (Pattern::Path, |it| it.path("file")),
    (Pattern::Path, |it| it.ancestors("path")),
    (Pattern::Parent, |it| it.code("file")),
    (Pattern::Parent, |it| it.levels(["parent", "file"]).empty_levels(EmptyLevels::Fill)),
    (Pattern::Ancestors, |it| it.parents("ancestors").missing_parents(MissingParents::Root)),
    (Pattern::Parent, |it| it.parent("parent").missing_parents(MissingParents::Create)),
    (Pattern::NestedSet, |it| it.nested_set("left", "right").scope("size")),
    (Pattern::Parent, |it| it.parent("data.parent")),
    (Pattern::Parent, |it| it.rows("rows.doc").parent("parent")),
];

/// The selectors that leave the format, and the hierarchy format, unspecified.
const NO_FORMAT: u8 = 7;
const NO_HIERARCHY: u8 = 15;

const FLAGS: [Setting; 16] = [
    |it| it.upsert(true),
    |it| it.id("file"),
    |it| it.root("self"),
    |it| it.separator("::"),
    |it| it.rollup("size").order_by("size"),
    |it| it.date("seen"),
    |it| it.date_order(DateOrder::DayFirst),
    |it| it.skip(1).totals(TotalsRow::Skip).apostrophes(Apostrophes::Strip),
    |it| it.delimiter(";").header(true),
    |it| it.delimiter("||"),
    |it| it.columns(["_id", "parent", "-", "size"]),
    |it| it.quotes(false),
    |it| it.string("size").null("n/a"),
    |it| it.decimal(DecimalMark::Comma).number("size"),
    |it| it.encoding("windows-1252"),
    |it| it.encoding("utf-16le"),
];

/// The lines of an export, sorted. JSON cannot hold a field with a name such as `$oid`.
fn export_sorted_lines(db: &Database, collection: &str) -> Option<Vec<Vec<u8>>> {
    let mut text = Vec::new();
    Export::new().run(&db.snapshot(), collection, &mut text).ok()?;
    let mut lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    lines.sort();
    Some(lines)
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let Some((&[format, hierarchy, low, high], content)) = bytes.split_first_chunk() else {
        return;
    };
    let mut import = Import::new();
    if let Some(format) = FORMATS.get(usize::from(format % 8)) {
        import = import.format(*format);
    }
    if let Some((_, read)) = HIERARCHY_FORMATS.get(usize::from(hierarchy % 16)) {
        import = read(import);
    }
    let flags =
        FLAGS.iter().enumerate().filter(|(bit, _)| u16::from_le_bytes([low, high]) >> bit & 1 == 1);
    let import = flags.fold(import, |import, (_, set)| set(import));

    let db = crate::options().open_temporary().unwrap();
    match import.run(&db, "c", content) {
        Ok(_) => crate::assert_sound(&db),
        Err(error @ (Error::Inconsistent(_) | Error::Corrupt { .. })) => panic!("{error}"),
        Err(_) => return assert!(db.list_collection_names().is_empty()),
    }
    if let Some(exported) = export_sorted_lines(&db, "c").filter(|lines| !lines.is_empty()) {
        let text = exported.concat();
        let shown = String::from_utf8_lossy(&text);
        let again = Import::new().format(Format::JsonLines).run(&db, "copy", &text[..]);
        assert!(again.is_ok(), "{again:?} from {shown}");
        assert!(export_sorted_lines(&db, "copy") == Some(exported), "{shown}");
    }
}

fn generate_exports() -> Result<Vec<Vec<u8>>> {
    let db = crate::options().open_temporary()?;
    let (nodes, values) = (db.collection::<Document>("nodes"), db.collection::<Document>("values"));
    nodes.ensure_tree("parent")?;
    nodes.insert_many([
        doc! { "_id": 1, "file": "a", "size": 1.5, "seen": "2024-01-31 10:00:00+01:00" },
        doc! { "_id": 2, "parent": 1, "file": "a/b \"c\"", "size": 1200, "seen": "31.01.2024" },
        doc! { "_id": 3, "parent": 2, "file": "a/d/=é", "seen": "31 Jan 2024" },
    ])?;
    let typed = cladedb_generators::list_sample_values().into_iter().zip(0..);
    values.insert_many(typed.map(|(value, id)| doc! { "_id": id, "v": value }))?;

    let mut seeds = Vec::new();
    let mut add = |options: [u8; 4], export: Export, collection| {
        let mut seed = options.to_vec();
        // Not every format takes every pattern.
        if export.run(&db.snapshot(), collection, &mut seed).is_ok() {
            seeds.push(seed);
        }
    };
    for (number, format) in (0..).zip(FORMATS) {
        let export = || Export::new().format(format);
        add([NO_FORMAT, NO_HIERARCHY, 0, 0], export(), "values");
        add([number, 1, 0, 0], export(), "nodes");
        for (hierarchy, (pattern, _)) in (0..).zip(HIERARCHY_FORMATS) {
            add([number, hierarchy, (hierarchy % 2) << 5, 0], export().with(pattern), "nodes");
        }
    }
    Ok(seeds)
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    let table =
        "Sizes\r\nsep=;\r\n_id;parent;size\r\n1;;1.234,5\r\n2;1;\"12,5\"\r\nTotal;;1.247\r\n";
    let wide = "\u{feff}_id,size\n1,\"1,200.5\"\n".encode_utf16().flat_map(u16::to_le_bytes);
    let mut seeds = generate_exports().unwrap();
    seeds.push([&[NO_FORMAT, 0, 0, 0], table.as_bytes()].concat());
    seeds.push([NO_FORMAT, NO_HIERARCHY, 0, 0].into_iter().chain(wide).collect());
    seeds.push([&[6, NO_HIERARCHY, 0, 0], &b"- a\n  1. b\n\n    * c\n  2. d\n"[..]].concat());
    let wrapper =
        r#"{"rows": [{"doc": {"_id": 1, "parent": "", "data": {"parent": null}}}, {"doc": null}]}"#;
    seeds.push([&[NO_FORMAT, 12, 0, 0], wrapper.as_bytes()].concat());
    seeds
}
