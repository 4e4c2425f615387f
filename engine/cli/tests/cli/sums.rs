//! `clade tree --sum`.

use super::Sandbox;

#[test]
fn tree_sum_adds_decimals_exactly() {
    let sandbox = Sandbox::new();
    let documents = r#"{"_id": 1, "parent": null, "price": {"$numberDecimal": "0.10"}}
        {"_id": 2, "parent": 1, "price": {"$numberDecimal": "0.20"}}"#;
    sandbox.feed("import db scanned - --parent parent", documents);
    sandbox.feed("import db stored - --parent parent --rollup price", documents);
    sandbox.feed("import db dag -", documents);
    sandbox.feed(
        "exec db",
        r#"{"createIndexes": "dag", "indexes": [{"key": {"parent": "closure"}}]}"#,
    );
    for collection in ["scanned", "stored", "dag"] {
        let output = sandbox.run(&format!("tree db {collection} --sum price"));
        assert_eq!(output, "1 (0.30)\n└── 2 (0.20)\n", "{collection}");
    }
}

#[test]
fn tree_sum_excludes_edges_from_outside_the_subtree() {
    let sandbox = Sandbox::new();
    let commands = r#"
        {"createIndexes": "parts", "indexes": [{"key": {"parent": "closure"}, "node": "child"}]}
        {"insert": "parts", "documents": [{"parent": "bike", "child": "wheel", "count": 2}, {"parent": "wheel", "child": "bolt", "count": 5}, {"parent": "table", "child": "bolt", "count": 100}]}"#;
    sandbox.feed("exec db", commands);
    let output = sandbox.run("tree db parts bike --sum count");
    assert!(output.starts_with("bike (7)\n"), "{output}");
}

#[test]
fn tree_counts_and_sums_the_items_of_another_collection() {
    let sandbox = Sandbox::new();
    sandbox.feed(
        "import db groups - --parent up",
        r#"{"_id": 1} {"_id": 2, "up": 1} {"_id": 3, "up": 1}"#,
    );
    sandbox.feed("import db items -", r#"{"group": [1, 2], "stock": 5} {"group": 1, "stock": 2}"#);
    let command = "tree db groups --from items --on group";
    assert_eq!(sandbox.run(command), "1 (2)\n├── 2 (1)\n└── 3 (0)\n");
    assert_eq!(sandbox.run(&format!("{command} --sum stock")), "1 (7)\n├── 2 (5)\n└── 3 (0)\n");
    assert!(sandbox.run(&format!("{command} --json")).contains(r#""items":2"#));
    sandbox.assert_fails("tree db groups --from items --on grup", "", &["grup", "group"]);
}
