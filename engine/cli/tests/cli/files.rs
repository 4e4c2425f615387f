//! `import` and `export`.

use std::fs;

use super::{SHOP, Sandbox, json};

#[test]
fn failed_import_leaves_no_new_database() {
    let sandbox = Sandbox::with_shop();
    fs::create_dir(sandbox.path("used")).unwrap();
    fs::write(sandbox.path("used/notes.clade"), "kept").unwrap();
    for db in ["new/deep/db", "used", "db"] {
        sandbox.assert_fails(
            &format!("import {db} c - --parent up"),
            "_id,up\n1,0\n",
            &["line 2", "--root"],
        );
        sandbox.assert_fails(&format!("import {db} c absent.csv"), "", &["absent.csv"]);
    }
    assert!(!sandbox.path("new").exists());
    assert_eq!(fs::read_dir(sandbox.path("used")).unwrap().count(), 1);
    assert_eq!(sandbox.run("find db shop --count"), "4\n");
}

#[test]
fn du_output_imports_as_tree() {
    let sandbox = Sandbox::new();
    let listing = "7\t/srv/a, b.txt\n5\t/srv/\"c\" d\n0\t/srv\n";
    sandbox.feed("import db files - --columns size,path --path path --no-quotes", listing);
    assert_eq!(
        sandbox.run("tree db files --label name --sum size"),
        "srv (12)\n├── \"c\" d (5)\n└── a, b.txt (7)\n"
    );
}

#[test]
fn export_with_definitions_round_trips() {
    let shop = Sandbox::with_shop();
    for file in ["shop.jsonl", "shop.BSON", "shop.csv", "shop.tsv", "shop.json"] {
        shop.run(&format!("export db shop --output {file} --definitions indexes.json"));
        shop.run(&format!("import copy {file} {file} --definitions indexes.json"));
        assert_eq!(shop.run(&format!("export copy {file}")), shop.run("export db shop"));
        assert_eq!(shop.run(&format!("tree copy {file}")), shop.run("tree db shop"));
    }
    assert_eq!(
        fs::read_to_string(shop.path("shop.csv")).unwrap().lines().next(),
        Some("_id,parent,name,stock")
    );
}

#[test]
fn failed_export_keeps_existing_file() {
    let sandbox = Sandbox::new();
    sandbox.feed("import db c - --parent up", r#"{"_id": 1, "up": null, "children": 2}"#);
    fs::write(sandbox.path("out.json"), "older").unwrap();
    sandbox.assert_fails("export db c --format nested --output out.json", "", &["children"]);
    assert_eq!(fs::read_to_string(sandbox.path("out.json")).unwrap(), "older");
    assert_eq!(fs::read_dir(&sandbox.directory).unwrap().count(), 2);
}

#[test]
fn upsert_reports_replaced_count() {
    let shop = Sandbox::with_shop();
    shop.assert_fails("import db shop -", SHOP, &["line 2", "--upsert"]);
    let report = shop.feed("import db shop - --upsert --json", "_id,parent\n3,4\n5,3\n");
    assert_eq!(json(&report), json(r#"{"documents": 2, "replaced": 1, "notes": []}"#));
    assert_eq!(shop.run("tree db shop 4"), "4 (2)\n└── 3 (1)\n    └── 5\n");
}

#[test]
fn import_passes_hierarchy_options() {
    let sandbox = Sandbox::new();
    for (index, (options, label, content)) in [
        (
            "--levels x,y --empty-levels fill --totals skip",
            "name",
            "x,y,n\na,,1\n,ab,2\nTotal,,3\n",
        ),
        ("--code c --header", "c", "c\nab\na\n"),
        ("--format outline --position rank", "name", "a\n  ab\n"),
        ("--id c --parent p --missing-parents create", "_id", "p,c\na,ab\n"),
        (
            "--parent p --root 0 --root x --rows r",
            "_id",
            r#"{"r": [{"_id": "a", "p": "x"}, {"_id": "ab", "p": "a"}]}"#,
        ),
        ("--nested-set l,r --scope t --apostrophes keep", "n", "n,t,l,r\na,'-,1,4\nab,'-,2,3\n"),
        ("--parents p", "_id", "_id,p\na,\nab,a\n"),
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.feed(&format!("import db c{index} - {options}"), content);
        assert_eq!(
            sandbox.run(&format!("tree db c{index} --label {label}")),
            "a (1)\n└── ab\n",
            "{options}"
        );
    }
}

#[test]
fn dump_directory_round_trips() {
    let shop = Sandbox::with_shop();
    shop.feed("import db tags -", "_id\nred\n");
    shop.run("export db --output dump/store/");
    assert_eq!(
        shop.run("import copy dump"),
        "imported 4 documents into shop\nimported 1 document into tags\n"
    );
    assert_eq!(shop.run("tree copy shop"), shop.run("tree db shop"));
    shop.assert_fails("export db --output dump/store", "", &["not empty"]);
    shop.assert_fails("export db --output db", "", &["not empty"]);
    shop.assert_fails("export db --output shop.csv", "", &["name a collection"]);
    shop.assert_fails("import new dump --parent up", "", &["--upsert"]);
    shop.assert_fails("import new shop.csv", "", &["DB COLLECTION FILE"]);
    assert_eq!(fs::read_dir(shop.path("dump")).unwrap().count(), 1);
    assert!(!shop.path("new").exists());
}

#[test]
fn csv_export_reports_lossy_columns() {
    let sandbox = Sandbox::new();
    sandbox.feed("import db c -", r#"{"_id": 1, "zip": "90210"}"#);
    let output = sandbox.output("export db c --format csv", "");
    assert!(
        output.status.success() && super::text(&output.stderr).contains("\"zip\""),
        "{output:?}"
    );
}
