//! Each encoding of a hierarchy.

use cladedb::bson::{Bson, Document, doc};
use cladedb::transfer::{EmptyLevels, Format, Import, MissingParents};

use super::{COLLECTION, assert_rejected, find_sorted, format_tree, import_documents, run_import};

#[test]
fn root_markers_are_stored_as_null() {
    for (root, content) in [
        ("0", "_id,up\n2,1\n1,0\n"),
        ("self", "_id,up\n2,1\n1,1\n"),
        ("-1", r#"{"_id": 2, "up": 1} {"_id": 1, "up": -1}"#),
        ("none", r#"{"_id": 2, "up": 1} {"_id": 1, "up": "none"}"#),
    ] {
        let documents = import_documents(Import::new().parent("up").root(root), content);
        assert_eq!(documents, [doc! { "_id": 1, "up": Bson::Null }, doc! { "_id": 2, "up": 1 }]);
    }
}

#[test]
fn path_import_creates_missing_ancestors() {
    let documents = import_documents(Import::new().path("at"), "at,size\n/a/b/c,3\n/a/,1\n/,0\n");
    let expected = [
        doc! { "_id": "/", "parent": Bson::Null, "at": "/", "size": 0, "name": "/" },
        doc! { "_id": "/a/", "parent": "/", "at": "/a/", "size": 1, "name": "a" },
        doc! { "_id": "/a/b", "parent": "/a/", "at": "/a/b", "name": "b" },
        doc! { "_id": "/a/b/c", "parent": "/a/b", "at": "/a/b/c", "size": 3, "name": "c" },
    ];
    assert_eq!(documents, expected);
}

#[test]
fn path_import_resolves_stored_parents_with_explicit_ids() {
    let options = || Import::new().path("trail").separator(" > ");
    let (db, _) =
        run_import(options(), "_id;trail\n5;Sea > Fish > Cod, salted\n3;Sea\n4;Sea > Fish\n");
    options().run(&db, COLLECTION, &b"_id;trail\n9;Sea > Fish > Eel\n"[..]).unwrap();
    assert_eq!(format_tree(&db, "_id"), ["3", "-4", "--5", "--9"]);
    assert_eq!(format_tree(&db, "name")[2], "--Cod, salted");
}

#[test]
fn path_import_accepts_section_numbers_and_keeps_names() {
    let options = Import::new().id("no").path("no").separator(".");
    let (db, _) = run_import(options, "no,name\n1,Intro\n1.1,Aims\n1.10,Thanks\n");
    assert_eq!(format_tree(&db, "name"), ["Intro", "-Aims", "-Thanks"]);
}

#[test]
fn nested_import_preserves_order_and_duplicate_names() {
    let text = r#"{"kids": [{"n": "z", "kids": [{"n": "a", "kids": null}]}, {"n": "a", "kids": []}], "n": "top"}"#;
    let (db, _) = run_import(Import::new().children("kids"), text);
    assert_eq!(format_tree(&db, "n"), ["top", "-z", "--a", "-a"]);
    let (db, _) = run_import(
        Import::new().id("n").children("kids"),
        r#"[{"kids": [{"n": 2}], "n": 9}, {"n": 1}]"#,
    );
    assert_eq!(format_tree(&db, "_id"), ["9", "-2", "1"]);
}

#[test]
fn import_accepts_id_arrays_in_json_and_cells() {
    let children = Import::new().children("below");
    let ancestors = Import::new().ancestors("above");
    for (options, content, expected) in [
        (&children, r#"{"_id": 2} {"_id": 1, "below": [3, 2.0]} {"_id": 3}"#, ["1", "-3", "-2"]),
        (&children, "_id,below\n2,\n1,\"3, 2\"\n3,[]\n", ["1", "-3", "-2"]),
        (
            &ancestors,
            r#"{"_id": 3, "above": [1, {"_id": 2}]} {"_id": 1} {"_id": 2, "above": [1]}"#,
            ["1", "-2", "--3"],
        ),
        (&ancestors, "_id,above\n3,\"[1,2]\"\n1,\n2,1\n", ["1", "-2", "--3"]),
    ] {
        assert_eq!(
            format_tree(&run_import(options.clone(), content).0, "_id"),
            expected,
            "{content}"
        );
    }
}

#[test]
fn nested_set_import_accepts_gaps_and_generates_ids() {
    let table = "n,l,r\nlast,60,70\ntop,0,100\nother,200,201\nfirst,10,50\ninner,20,30\n";
    let (db, _) = run_import(Import::new().nested_set("l", "r"), table);
    assert_eq!(format_tree(&db, "n"), ["top", "-first", "--inner", "-last", "other"]);
}

#[test]
fn import_reports_line_of_invalid_hierarchy() {
    let (path, children) = (Import::new().path("p"), Import::new().children("c"));
    let (ancestors, sets) = (Import::new().ancestors("a"), Import::new().nested_set("l", "r"));
    for (options, content, word) in [
        (&path, "p\na/b\na//b/\n", "line 2"),
        (&path, "p,n\na,1\n,2\n", "path"),
        (&path, "p,parent\na,\na/b,mother\n", "--parent"),
        (&path, &format!("p\na\n{}\n", "a/".repeat(1001)), "1000 segments"),
        (&children, "_id,c\n1,3\n2,3\n3,\n", "both 1 and 2"),
        (&children, "_id,c\n1,2\n2,7\n", "child 7"),
        (&children, "_id,c,position\n1,2,\n2,,clerk\n", "position"),
        (&children, "{\"c\": [\n{},\n{\"n\": 1, \"n\": 2}]}", "duplicate key"),
        (&ancestors, "_id,a\n1,\n3,\"2,1\"\n2,1\n", "from the root"),
        (&ancestors, "_id,a\n1,\n2,9\n", "9"),
        (&sets, "l,r\n1,4\n3,6\n", "overlap"),
        (&sets, "l,r\n1,4\n1,3\n", "overlap"),
        (&sets, "l,r\n1,4\n3,2\n", "not below"),
    ] {
        assert_rejected(options.clone(), content, Some(3), &[word]);
    }
}

#[test]
fn missing_id_error_suggests_id_option() {
    let table = "Id,parent\n1,\n2,1\n";
    let words = ["has no _id", "refers to 1", "--id"];
    assert_rejected(Import::new().parent("parent"), table, Some(2), &words);
}

#[test]
fn levels_import_creates_ancestors_and_skips_inner_empty_levels() {
    let options = || Import::new().levels(["land", "region", "town"]);
    let (db, _) =
        run_import(options(), "land,region,town,size\nNorway,Troms,A / B,7\nNorway,,Oslo,9\n");
    options().run(&db, COLLECTION, &b"land,region,town\nNorway,Troms,Harstad\n"[..]).unwrap();
    assert_eq!(format_tree(&db, "name"), ["Norway", "-Oslo", "-Troms", "--A / B", "--Harstad"]);
    assert_eq!(format_tree(&db, "_id")[3], "--Norway/Troms/A / B");

    let options = || Import::new().levels(["year", "name"]);
    let (db, _) = run_import(options(), r#"{"year": 2024, "name": "May"}"#);
    options().run(&db, COLLECTION, &b"year,name\n2024,June\n"[..]).unwrap();
    assert_eq!(format_tree(&db, "name"), ["2024", "-June", "-May"]);
}

#[test]
fn levels_import_requires_option_for_empty_first_level() {
    let (options, table) = (Import::new().levels(["a", "b", "c"]), "a,b,c\nx,y,z\n,,w\n,v,\n");
    assert_rejected(
        options.clone(),
        table,
        Some(3),
        &["--empty-levels fill", "--empty-levels skip"],
    );
    let (db, _) = run_import(options.clone().empty_levels(EmptyLevels::Fill), table);
    assert_eq!(format_tree(&db, "name"), ["x", "-v", "-y", "--w", "--z"]);
    let (db, _) = run_import(options.empty_levels(EmptyLevels::Skip), table);
    assert_eq!(format_tree(&db, "name"), ["v", "w", "x", "-y", "--z"]);
}

#[test]
fn levels_import_rejects_colliding_ids() {
    let (options, table) = (Import::new().levels(["a", "b"]), "a,b\nx/y,\nx,y\n");
    assert_rejected(options.clone(), table, Some(3), &["x/y", "--separator"]);
    let (db, _) = run_import(options.separator("|"), table);
    assert_eq!(format_tree(&db, "_id"), ["x", "-x|y", "x/y"]);
}

#[test]
fn code_import_matches_longest_prefix_model() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut generate_code =
        || (0..random.usize(1..6)).map(|_| ['0', '1', 'é'][random.usize(..3)]).collect();
    let mut codes: Vec<String> = (0..80).map(|_| generate_code()).collect();
    codes.sort();
    codes.dedup();
    random.shuffle(&mut codes);
    let documents =
        import_documents(Import::new().code("code"), format!("code\n{}\n", codes.join("\n")));
    assert_eq!(documents.len(), codes.len());
    for document in documents {
        let code = document.get_str("_id").unwrap();
        let prefixes = codes.iter().filter(|other| *other != code && code.starts_with(*other));
        assert_eq!(document["parent"], prefixes.max_by_key(|prefix| prefix.len()).cloned().into());
    }
}

#[test]
fn code_import_keeps_explicit_ids_and_resolves_stored_parents() {
    let options = || Import::new().id("key").code("code");
    let (db, _) = run_import(options(), r#"{"key": 7, "code": 11} {"key": 8, "code": "1120"}"#);
    options().run(&db, COLLECTION, &b"key,code\n9,11205\n"[..]).unwrap();
    assert_eq!(format_tree(&db, "_id"), ["7", "-8", "--9"]);
    assert_rejected(options(), "key,code\n1,04\n2,04\n", Some(3), &["line 2", "\"04\""]);
}

#[test]
fn outline_import_preserves_order_for_each_indentation_style() {
    let options = || Import::new().format(Format::Outline);
    for text in [
        "z\n  y, 1\n    -5\n\n  a\nb\n",
        "* z\r\n\t1. y, 1\r\n\t\t+ -5\r\n\t2) a\r\n* b",
        "z\n├── y, 1\n│   └── -5\n└── a\nb\n",
    ] {
        assert_eq!(
            format_tree(&run_import(options(), text).0, "name"),
            ["z", "-y, 1", "---5", "-a", "b"]
        );
    }
    assert_rejected(options(), "a\n    b\n  c\n", Some(3), &["no outer level"]);
    assert_rejected(options(), "a\n\tb\n    c\n", Some(3), &["tabs"]);
}

#[test]
fn edge_list_error_suggests_missing_parents_and_not_root() {
    let (options, table) =
        (Import::new().id("to").parent("from"), "from,to\nSea,Fish\nFish,Cod\nSea,Kelp\n");
    let error = options.run(&cladedb::Database::temporary().unwrap(), COLLECTION, table.as_bytes());
    let message = error.unwrap_err().to_string();
    assert!(
        message.contains("--missing-parents create") && !message.contains("--root"),
        "{message}"
    );
    let (db, _) = run_import(options.clone().missing_parents(MissingParents::Root), table);
    assert_eq!(format_tree(&db, "_id"), ["Fish", "-Cod", "Kelp"]);
    let options = options.missing_parents(MissingParents::Create);
    let (db, _) = run_import(options.clone(), table);
    options.run(&db, COLLECTION, &b"from,to\nCod,Roe\n"[..]).unwrap();
    assert_eq!(format_tree(&db, "_id"), ["Sea", "-Fish", "--Cod", "---Roe", "-Kelp"]);
}

#[test]
fn missing_parents_applies_to_tree_of_definitions() {
    let options = Import::new().definitions(doc! { "indexes": [{ "key": { "up": "tree" } }] });
    let text = r#"{"_id": 2, "up": 1} {"_id": 3, "up": 2}"#;
    let (db, _) = run_import(options.missing_parents(MissingParents::Root), text);
    assert_eq!(format_tree(&db, "_id"), ["2", "-3"]);
}

#[test]
fn parents_import_declares_closure_index() {
    let options = || Import::new().parents("up");
    for (options, content) in [
        (options().root("0"), "_id,up\n4,\"2, 3\"\n2,1\n3,[1]\n1,0\n"),
        (
            options(),
            r#"{"_id": 4, "up": [2, 3]} {"_id": 2, "up": 1} {"_id": 3, "up": [1]} {"_id": 1, "up": ""}"#,
        ),
        (options().missing_parents(MissingParents::Create), "up,_id\n2,4\n1,2\n1,3\n3,4\n"),
    ] {
        let nodes = run_import(options, content).0.collection::<Document>(COLLECTION);
        assert_eq!(
            nodes.count_documents(doc! { "_id": { "$ancestorOf": 4 } }).unwrap(),
            3,
            "{content}"
        );
    }
    assert_rejected(options(), "_id,up,weight\n3,1,5\n3,2,6\n", Some(3), &["line 2", "differs"]);
}

#[test]
fn nested_set_scope_separates_trees() {
    let (options, table) =
        (Import::new().nested_set("l", "r"), "n,tree,l,r\nc,2,1,4\nd,2,2,3\na,1,1,4\nb,1,2,3\n");
    assert_rejected(options.clone(), table, Some(4), &["--scope"]);
    assert_eq!(
        format_tree(&run_import(options.scope("tree"), table).0, "n"),
        ["a", "-b", "c", "-d"]
    );
}

#[test]
fn ancestor_strings_resolve_to_typed_ids() {
    let options = || Import::new().ancestors("above").separator("/");
    let (db, _) = run_import(
        options(),
        r#"{"_id": 3, "above": "1/b"} {"_id": "b", "above": "1"} {"_id": 1, "above": ""}"#,
    );
    options().run(&db, COLLECTION, &br#"{"_id": 4, "above": "1/b/3"}"#[..]).unwrap();
    assert_eq!(format_tree(&db, "_id"), ["1", "-b", "--3", "---4"]);
    assert_rejected(
        options(),
        "{\"_id\": 1}\n{\"_id\": \"1\"}\n{\"_id\": 2, \"above\": \"1\"}",
        Some(3),
        &["several types"],
    );
}

#[test]
fn options_accept_dotted_paths() {
    let options = Import::new()
        .id("key.n")
        .parent("data.up")
        .root("0")
        .root("none")
        .date("data.day")
        .rollup("data.size");
    let text = r#"{"key": {"n": 1}, "data": {"up": 0, "day": 20240131, "size": 2}}
        {"key": {"n": 2}, "data": {"up": 1}} {"key": {"n": 3}, "data": {"up": "none"}}"#;
    let (db, _) = run_import(options, text);
    assert_eq!(format_tree(&db, "_id"), ["1", "-2", "3"]);
    assert!(
        find_sorted(&db, doc! { "_id": 1 })[0]
            .get_document("data")
            .unwrap()
            .get_datetime("day")
            .is_ok()
    );
}

#[test]
fn position_option_preserves_existing_position_field() {
    let text = r#"{"position": "chief", "staff": [{"position": "clerk"}, {"position": "aide"}]}"#;
    assert_rejected(Import::new().children("staff"), text, Some(1), &["--position"]);
    let (db, _) = run_import(Import::new().children("staff").position("rank"), text);
    assert_eq!(format_tree(&db, "position"), ["chief", "-clerk", "-aide"]);
}

#[test]
fn empty_string_parent_marks_root() {
    let options = || Import::new().parent("up");
    let documents = [doc! { "_id": 1, "up": "" }, doc! { "_id": 2, "up": 1 }];
    let dump = documents.map(|document| document.to_vec().unwrap()).concat();
    assert_eq!(format_tree(&run_import(options(), dump).0, "_id"), ["1", "-2"]);
    let text = "{\"_id\": \"\"}\n{\"_id\": \"a\", \"up\": \"\"}";
    assert_rejected(options(), text, Some(2), &["--root ''"]);
    assert_eq!(format_tree(&run_import(options().root(""), text).0, "_id"), ["", "a"]);
}

#[test]
fn upsert_treats_empty_hierarchy_cells_as_null() {
    let (db, _) = run_import(
        Import::new().parent("up").order_by("rank"),
        "_id,up,rank\n1,,1\n2,1,2\n3,1,3\n4,1,4\n",
    );
    let upsert = |db, table: &str| Import::new().upsert(true).run(db, COLLECTION, table.as_bytes());
    upsert(&db, "_id,up,rank\n3,1,\n4,,5\n").unwrap();
    assert_eq!(format_tree(&db, "_id"), ["1", "-3", "-2", "4"]);
    let message = upsert(&db, "_id,rank\n2,7\n").unwrap_err().to_string();
    assert!(message.contains("omits up"), "{message}");

    let (graph, _) = run_import(Import::new().parents("up"), "_id,up\n1,\n2,1\n3,\"1,2\"\n");
    upsert(&graph, "_id,up\n2,\n3,[2]\n").unwrap();
    let nodes = graph.collection::<Document>(COLLECTION);
    let count_descendants =
        |id: i32| nodes.count_documents(doc! { "_id": { "$descendantOf": id } }).unwrap();
    assert_eq!([count_descendants(1), count_descendants(2)], [0, 1]);
}
