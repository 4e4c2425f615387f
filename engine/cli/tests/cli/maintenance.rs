//! `check`, `stats`, `backup`, `compact`, `reindex` and salvage.

use std::fs;

use super::{Sandbox, json, text};

#[test]
fn a_database_survives_its_upkeep() {
    let shop = Sandbox::with_shop();
    let drawn = shop.run("tree db shop");
    assert_eq!(shop.run("reindex db shop"), "rebuilt 2 indexes\n");
    let sizes = json(&shop.run("compact db --json"));
    assert!(sizes["bytesAfter"].as_u64() <= sizes["bytesBefore"].as_u64(), "{sizes}");
    shop.run("backup db copy");
    shop.assert_fails("backup db copy", "", &["copy"]);
    assert_eq!(shop.run("tree copy shop"), drawn);
    assert_eq!(json(&shop.run("check copy --json"))["documents"], 4);
    assert_eq!(
        json(&shop.run("stats copy --json"))["collections"][0]["indexes"][1]["kind"],
        "tree"
    );
    assert!(shop.run("stats copy").contains("shop, 4 documents"));
}

#[test]
fn damage_is_found_and_the_rest_is_rescued() {
    let sandbox = Sandbox::new();
    let rows: String = (0..2000).map(|id| format!("{id},item-{id}-name\n")).collect();
    sandbox.feed("import db c -", &format!("_id,name\n{rows}"));
    let file = sandbox.path("db/data.clade");
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(14).position(|window| window == b"item-1000-name").unwrap();
    bytes[at] ^= 1;
    fs::write(&file, bytes).unwrap();

    sandbox.assert_fails("check db", "", &["data.clade", "page", "--salvage"]);
    sandbox.assert_fails("export db c", "", &["damaged"]);
    sandbox.assert_fails("export db c --salvage", "", &["rescued", "1 damaged part"]);
    let rescued = text(&sandbox.output("export db c --salvage", "").stdout);
    assert!((1800..2000).contains(&rescued.lines().count()));
    assert!(rescued.lines().map(json).all(|it| it["name"] == format!("item-{}-name", it["_id"])));
}

#[test]
fn check_says_that_writing_repairs_superblock_copy() {
    let sandbox = Sandbox::new();
    sandbox.feed("import db c -", "_id\n1\n");
    let file = sandbox.path("db/data.clade");
    let mut bytes = fs::read(&file).unwrap();
    bytes[..4096].fill(0);
    fs::write(&file, bytes).unwrap();

    sandbox.assert_fails("check db", "", &["for writing repairs it", "no data is lost"]);
    sandbox.feed("import db c -", "_id\n2\n");
    sandbox.run("check db");
}
