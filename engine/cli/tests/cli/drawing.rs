//! `tree`, `find` and `explain`.

use super::{Sandbox, json};

#[test]
fn a_tree_is_drawn_with_counts_or_sums() {
    let shop = Sandbox::with_shop();
    assert_eq!(
        shop.run("tree db shop --label name"),
        "Shop (3)\n├── Tools (1)\n│   └── Rakes\n└── Seeds\n"
    );
    assert_eq!(shop.run("tree db shop 2"), "2 (1)\n└── 3\n");
    shop.feed("import db kept - --parent parent --rollup stock", super::SHOP);
    for collection in ["shop", "kept"] {
        let drawn = shop.run(&format!("tree db {collection} --sum stock --depth 1"));
        assert_eq!(drawn, "1 (16)\n├── 2 (11)\n└── 4 (5)\n");
    }
    assert_eq!(
        shop.run("tree db shop --limit 1 --depth 1"),
        "1 (3)\n├── 2 (1)\n└── … 1 more; --limit 0 shows all\n"
    );
    let second = json(shop.run("tree db shop --json").lines().nth(1).unwrap());
    assert_eq!(second, json(r#"{"_id": 2, "parent": 1, "depth": 1, "descendants": 1}"#));
}

#[test]
fn a_node_with_two_parents_is_expanded_once() {
    let sandbox = Sandbox::new();
    let commands = r#"
        {"createIndexes": "dag", "indexes": [{"key": {"up": "closure"}}]}
        {"insert": "dag", "documents": [{"_id": "a", "n": 1}, {"_id": "b", "up": "a"}, {"_id": "c", "up": ["a", "b"], "n": 2}, {"_id": "d", "up": "c", "n": 4}]}
        {"createIndexes": "edges", "indexes": [{"key": {"up": "closure"}, "node": "at", "scope": "day"}]}
        {"insert": "edges", "documents": [{"day": 1, "at": "y", "up": "x"}, {"day": 2, "at": "x", "up": "y"}]}"#;
    sandbox.feed("exec db", commands);
    assert_eq!(
        sandbox.run("tree db dag --sum n"),
        "a (7)\n├── b (6)\n│   └── c (6)\n│       └── d (4)\n└── c (6) [see above]\n"
    );
    assert!(sandbox.run("tree db dag --depth 2").ends_with("└── c (1)\n    └── d\n"));
    assert_eq!(sandbox.run("tree db dag --graphviz").matches(" -> ").count(), 4);
    assert_eq!(sandbox.run("tree db edges --scope 2"), "y (1)\n└── x\n");
    sandbox.assert_fails("tree db edges", "", &["--scope"]);
}

#[test]
fn a_long_chain_is_drawn_in_linear_space() {
    let sandbox = Sandbox::new();
    let rows: String = (1..20_000).map(|id| format!("{id},{},1\n", id - 1)).collect();
    sandbox.feed("import db chain - --parent up", &format!("_id,up,n\n0,,1\n{rows}"));
    let drawn = sandbox.run("tree db chain --sum n");
    assert!(drawn.starts_with("0 (20000)\n") && drawn.ends_with("[depth 19999] └── 19999 (1)\n"));
    assert!(drawn.lines().all(|line| line.len() < 300));
}

#[test]
fn data_cannot_steer_a_terminal_or_graphviz() {
    let sandbox = Sandbox::new();
    sandbox.feed("import db c - --parent up", r#"{"_id": "\u001b[2J\u009b\n\"];x\\", "up": null}"#);
    for command in
        ["tree db c", "tree db c --graphviz", "tree db c --json", "find db c", "export db c"]
    {
        let printed = sandbox.run(command);
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
    assert!(
        sandbox.run("tree db c --graphviz").contains(r#"[label="\\u{1b}[2J\\u{9b}\\n\"];x\\"];"#)
    );
}

#[test]
fn find_prints_documents_a_count_or_a_plan() {
    let shop = Sandbox::with_shop();
    let below = r#"db shop {"_id":{"$descendantOf":1}}"#;
    assert_eq!(shop.run(&format!("find {below} --count")), "3\n");
    let found = shop.run(&format!(
        r#"find {below} --sort {{"stock":-1}} --skip 1 --limit 1 --project {{"name":1}}"#
    ));
    assert_eq!(found, "{\"_id\":4,\"name\":\"Seeds\"}\n");
    assert_eq!(
        json(&shop.run(&format!("find {below} --explain")))["executionStats"]["nReturned"],
        3
    );
    let drawn = shop.run(&format!("explain {below} --hint $natural"));
    assert!(
        drawn.contains("├── scan every document") && drawn.contains("returned 3 documents"),
        "{drawn}"
    );
}

#[test]
fn tree_and_export_require_index_option_with_several_trees() {
    let sandbox = Sandbox::new();
    let commands = r#"
        {"createIndexes": "staff", "indexes": [{"key": {"boss": "tree"}}, {"key": {"mentor": "tree"}}]}
        {"insert": "staff", "documents": [{"_id": "a", "mentor": "b"}, {"_id": "b", "boss": "a"}]}"#;
    sandbox.feed("exec db", commands);
    for command in ["tree db staff", "export db staff --with path"] {
        sandbox.assert_fails(command, "", &["boss", "mentor", "--index"]);
    }
    assert!(sandbox.run("tree db staff --index mentor").starts_with('b'));
    assert!(sandbox.run("export db staff --with path --index mentor").contains(",b,"));
}

#[test]
fn find_takes_a_glob_and_a_collation() {
    let sandbox = Sandbox::new();
    let files = r#"{"_id": 1, "name": "d"} {"_id": 2, "up": 1, "name": "a.md"} {"_id": 3, "up": 1, "name": "b.rs"}"#;
    sandbox.feed("import db files - --parent up", files);
    assert_eq!(sandbox.run("find db files --glob d/*.{md,rs} --count"), "2\n");
    let command = r#"find db files {"name":"A.MD"} --glob ** --count"#;
    assert_eq!(sandbox.run(command), "0\n");
    assert_eq!(
        sandbox.run(&format!(r#"{command} --collation {{"locale":"en","strength":2}}"#)),
        "1\n"
    );
    sandbox.assert_fails("find db files --glob d/[a", "", &["glob pattern"]);
}
