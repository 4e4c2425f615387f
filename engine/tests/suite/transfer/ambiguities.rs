//! Ambiguous input is rejected, and each option that the error names gives the corresponding result.

use cladedb::Database;
use cladedb::bson::{Bson, Document, doc};
use cladedb::transfer::{Apostrophes, Format, Import, TotalsRow};

use super::{COLLECTION, assert_rejected, find_sorted, format_tree, import_documents, run_import};

/// The values of `field` in the order of `_id`, which is the order of the rows if it is generated.
#[track_caller]
fn import_column(options: Import, content: &str, field: &str) -> Vec<Bson> {
    let documents = import_documents(options, content);
    documents.iter().map(|document| document.get(field).cloned().unwrap_or(Bson::Null)).collect()
}

#[test]
fn totals_row_requires_option() {
    for last_row in ["Total,150", ",150", "Total expenses,150", "SUM:,151"] {
        let table = format!("name,amount\nrent,100\nfood,50\n{last_row}\n");
        assert_rejected(Import::new(), &table, Some(4), &["--totals skip", "--totals keep"]);
        assert_eq!(
            import_column(Import::new().totals(TotalsRow::Skip), &table, "amount"),
            [100.into(), 50.into()]
        );
        assert_eq!(import_documents(Import::new().totals(TotalsRow::Keep), &table).len(), 3);
    }
    for table in ["id,up\n1,\n2,1\n3,1\nTotal,2\n", "name,id,up\na,1,\nb,2,1\nTotal,3,1\n"] {
        let line = table.lines().count() as u64;
        assert_rejected(Import::new().id("id").parent("up"), table, Some(line), &["--totals"]);
    }
    let ids = import_column(
        Import::new().totals(TotalsRow::Skip),
        "_id,amount\n1,100\nTotal,100\n",
        "_id",
    );
    assert_eq!(ids, [1.into()]);
    for table in
        ["name,amount\na,1\nb,2\nc,3\n", "name,amount\na,1\nb,2\n,9\n", "name\nAdd\nMax\nSum\n"]
    {
        assert_eq!(import_documents(Import::new(), table).len(), 3);
    }
}

#[test]
fn root_named_total_is_data() {
    for (options, table) in [
        (Import::new().id("name").parent("up"), "name,up,amount\nrent,TOTAL,100\nTOTAL,,100\n"),
        (Import::new().id("id").parent("up"), "name,id,up,amount\nrent,2,1,100\nTOTAL,1,,100\n"),
        (Import::new().path("path"), "path,amount\nTOTAL/rent,100\nTOTAL,100\n"),
        (Import::new().levels(["a", "b"]), "a,b,amount\nTOTAL,rent,100\nTOTAL,,100\n"),
    ] {
        assert_eq!(
            format_tree(&run_import(options, table).0, "amount"),
            ["100", "-100"],
            "{table}"
        );
    }
}

#[test]
fn leading_apostrophe_requires_option() {
    let table = "word\n'twas\n'-tis\n'@home\n";
    assert_rejected(Import::new(), table, Some(3), &["--apostrophes keep", "--apostrophes strip"]);
    let import_words = |handling| import_column(Import::new().apostrophes(handling), table, "word");
    assert_eq!(import_words(Apostrophes::Keep), ["'twas", "'-tis", "'@home"].map(Bson::from));
    assert_eq!(import_words(Apostrophes::Strip), ["'twas", "-tis", "@home"].map(Bson::from));
}

#[test]
fn header_that_resembles_data_requires_option() {
    for table in ["1,2\n4,5\n", "4\t./a\n8\t.\n", "4.0K\ta\n12K\tb\n", "ann,1999\nbob,2001\n"] {
        assert_rejected(Import::new(), table, Some(1), &["--columns", "--header"]);
        assert_eq!(import_documents(Import::new().columns(["a", "b"]), table).len(), 2);
        assert_eq!(import_documents(Import::new().header(true), table).len(), 1);
    }
    assert_eq!(import_column(Import::new(), "land,2019,2020\nFiji,7,8\n", "2020"), [8.into()]);
    assert_eq!(
        import_column(Import::new().header(true).columns(["a", "b"]), "x,x\n1,2\n", "b"),
        [2.into()]
    );
}

#[test]
fn line_with_comment_prefix_is_not_dropped() {
    let options = || Import::new().columns(["name", "n"]);
    assert_eq!(
        import_column(options(), "# 1 fan,10\nbob,20\n", "name"),
        ["# 1 fan", "bob"].map(Bson::from)
    );
    let table = "# 1 fan,ten\nbob,twenty\n";
    assert_rejected(options(), table, Some(1), &["--skip 1", "--skip 0"]);
    assert_eq!([0, 1].map(|count| import_documents(options().skip(count), table).len()), [2, 1]);
    let table = "# Staff, 2024 edition\nname,town\nbob,Oslo\n";
    assert_rejected(Import::new(), table, Some(1), &["--skip 1"]);
    assert_eq!(import_column(Import::new().skip(1), table, "town"), ["Oslo".into()]);
}

#[test]
fn single_column_header_is_not_skipped_as_title() {
    let expected = ["a|b", "c|d"].map(Bson::from);
    assert_eq!(import_column(Import::new(), "_id\na|b\nc|d\n", "_id"), expected);
    let table = "name\na|b\nc|d\n";
    assert_rejected(Import::new(), table, Some(1), &["--skip 1", "--delimiter ,"]);
    assert_eq!(import_column(Import::new().delimiter(","), table, "name"), expected);
    assert_eq!(import_column(Import::new().skip(1), table, "b"), ["d".into()]);
}

#[test]
fn single_named_column_takes_whole_line() {
    let options = Import::new().columns(["path"]).path("path").separator(" > ");
    let (db, _) = run_import(options, "# Release 2\nSea\nSea > Cod, salted; dried\n");
    assert_eq!(format_tree(&db, "name"), ["Sea", "-Cod, salted; dried"]);
}

#[test]
fn unnamed_column_gets_generated_name() {
    let (db, report) = run_import(Import::new(), "_id,,c,\n1,2,3,\n");
    assert_eq!(find_sorted(&db, doc! {}), [doc! { "_id": 1, "column2": 2, "c": 3 }]);
    assert_eq!(report.notes, ["column 2 has no name, and is stored as \"column2\""]);
    assert_rejected(Import::new(), "Prices,\nBrie,5\n", Some(1), &["--skip 1", "--header"]);
}

#[test]
fn numbers_that_differ_only_in_trailing_zeros_require_option() {
    let table = "version\n1.1\n1.10\n";
    assert_rejected(
        Import::new(),
        table,
        Some(3),
        &["--string \"version\"", "--number \"version\""],
    );
    assert_eq!(
        import_column(Import::new().string("version"), table, "version"),
        ["1.1", "1.10"].map(Bson::from)
    );
    assert_eq!(
        import_column(Import::new().number("version"), table, "version"),
        [1.1, 1.1].map(Bson::from)
    );
    assert_eq!(
        import_column(Import::new(), "price\n1.50\n2.5\n", "price"),
        [1.5, 2.5].map(Bson::from)
    );
}

#[test]
fn appended_column_takes_stored_type() {
    let (db, _) = run_import(Import::new(), "_id,zip,size\n1,01150,5\n");
    let append = |options: Import, table: &str| options.run(&db, COLLECTION, table.as_bytes());
    append(Import::new(), "_id,zip,size\n2,90210,6\n").unwrap();
    let table = "_id,zip,size\n3,90210,n/a\n";
    let message = append(Import::new(), table).unwrap_err().to_string();
    assert!(
        message.contains("--null \"n/a\"") && message.contains("--string \"size\""),
        "{message}"
    );
    append(Import::new().null("n/a"), table).unwrap();
    assert_eq!(
        db.collection::<Document>(COLLECTION).count_documents(doc! { "zip": "90210" }).unwrap(),
        2
    );
}

#[test]
fn text_id_among_integers_has_no_note() {
    assert_eq!(run_import(Import::new(), "_id\n1\n2\nx\n").1.notes, [""; 0]);
}

#[test]
fn file_paths_keep_spaces_in_segments() {
    let options = || Import::new().path("path");
    let (db, _) = run_import(options(), "path\n/d/a\n/d/a /x\n");
    assert_eq!(format_tree(&db, "name"), ["d", "-a", "-a ", "--x"]);
    let (db, _) =
        run_import(options().quotes(false), "path\tsize\n/d/a\t1\n/d/a \t2\n/d/a /x\\y\t3\n");
    assert_eq!(format_tree(&db, "name"), ["d", "-a", "-a ", "--x\\y"]);
    let (db, _) = run_import(options(), "path\nHome\nHome / Audio\n");
    assert_eq!(format_tree(&db, "name"), ["Home", "-Audio"]);
}

#[test]
fn path_with_other_separator_requires_option() {
    for (path, separator, expected) in [
        ("Home > Audio/Video", " > ", ["Home", "-Audio/Video"]),
        ("Home / Audio/Video", " / ", ["Home", "-Audio/Video"]),
        ("C:\\notes.txt", "\\", ["C:", "-notes.txt"]),
        ("app.views", ".", ["app", "-views"]),
    ] {
        let (options, table) = (Import::new().path("path"), format!("path\n{path}\n"));
        assert_rejected(options.clone(), &table, Some(2), &[&format!("--separator '{separator}'")]);
        assert_eq!(
            format_tree(&run_import(options.separator(separator), &table).0, "name"),
            expected
        );
    }
}

#[test]
fn dots_in_names_are_stored_as_underscores() {
    for content in [
        "No.,Up No.,Amt. (EUR)\n1,,1\n2,1,9\n3,1,4\n",
        r#"{"No.": 1, "Amt. (EUR)": 1} {"No.": 2, "Up No.": 1, "Amt. (EUR)": 9} {"No.": 3, "Up No.": 1, "Amt. (EUR)": 4}"#,
    ] {
        let options =
            Import::new().id("No.").parent("Up No.").order_by("Amt. (EUR)").rollup("Amt. (EUR)");
        let (db, report) = run_import(options, content);
        assert_eq!(format_tree(&db, "_id"), ["1", "-3", "-2"]);
        assert!(
            report.notes.iter().any(|note| note.contains("\"Amt_ (EUR)\"")),
            "{:?}",
            report.notes
        );
        assert_eq!(get_root_sum(&db, "Amt_ (EUR)"), 14.0);
    }
}

fn get_root_sum(db: &Database, field: &str) -> f64 {
    let projection = doc! { "total": { "$meta": "rollup", "field": field } };
    let nodes = db.collection::<Document>(COLLECTION);
    let root = nodes
        .find(doc! { "_id": 1 })
        .projection(projection)
        .run()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    root.get_document("total").unwrap()["sum"].to_string().parse().unwrap()
}

#[test]
fn rollup_rejects_non_numeric_values() {
    let options = || Import::new().parent("up").rollup("size");
    assert_rejected(options(), "_id,up,size\n1,,4\n2,1,8.0K\n", Some(3), &["--rollup", "8.0K"]);
    assert_rejected(
        options(),
        r#"{"_id": 1, "up": null, "size": "8.0K"}"#,
        Some(1),
        &["--rollup", "8.0K"],
    );
    let text = "{\"_id\": 1, \"size\": 2}\n{\"_id\": 2, \"up\": 1, \"size\": \"1.50\"}";
    assert_rejected(options(), text, Some(2), &["--number \"size\""]);
    assert_eq!(get_root_sum(&run_import(options().number("size"), text).0, "size"), 3.5);
}

#[test]
fn unsupported_formats_are_rejected_by_name() {
    for (content, name) in [
        (&b"((A:0.1,B:0.2),C);\n"[..], "Newick"),
        (b"<?xml version=\"1.0\"?>\n<a b=\"c,d\"/>\n", "XML"),
        ("größe: 1\nfarbe: rot, blau\n".as_bytes(), "YAML"),
        (b"ontology: go\n\n[Term]\nid: GO:1\n", "OBO"),
        (b"<a>\n<b/>\n</a>\n", "XML"),
        (b"# Menu\nshop:\n  - tools\n  - name: seeds\n", "YAML"),
        (b"format-version: 1.2\n\n[Term]\nid: GO:1\n", "OBO"),
        (b"\x6d\xe2\x99\x81\x40\0\0\0", "mongodump archive"),
        (b"Shop\n  Tools\n", "--format outline"),
    ] {
        assert_rejected(Import::new(), content, None, &[name]);
    }
    assert_eq!(
        import_column(Import::new().format(Format::Csv), "<OPEN>,n\n5,6\n", "<OPEN>"),
        [5.into()]
    );
}

#[test]
fn wrapper_object_requires_option() {
    let text = r#"{"total": 2, "data": {"rows": [{"n": 1}, {"n": 2}]}}"#;
    assert_rejected(Import::new(), text, Some(1), &["--rows \"data.rows\"", "--rows ."]);
    assert_eq!(import_column(Import::new().rows("data.rows"), text, "n"), [1.into(), 2.into()]);
    assert_eq!(import_column(Import::new().rows("."), text, "total"), [2.into()]);
    assert_eq!(import_documents(Import::new(), format!("{text}\n{text}")).len(), 2);
    assert_eq!(import_documents(Import::new(), r#"{"_id": 1, "rows": [{"n": 1}]}"#).len(), 1);
}
