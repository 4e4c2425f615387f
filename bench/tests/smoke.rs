//! Runs every row on a tiny generated input. The benchmark checks each answer and fails on a wrong
//! one, so these tests ask that it succeeds and that every row has its figures.
//!
//! `CLADE` may give the absolute path of a `clade` that is already built.

use std::collections::BTreeMap;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const TREE_ROWS: &str = "load get children subtree-100 subtree-10k subtree-1m ancestors is-ancestor \
    lca sum-1m insert insert-sync insert-sync-8 mixed move-10k move-10k-adjacency";
const FEATURE_ROWS: &str = "multikey all path-prefix path-segment within containing dag-build \
    dag-descendants dag-reaches graph-lookup dag-edge subtree-where items-under telemetry lookup \
    view-range view-reduce filter sort-limit sort-limit-scan update import";
const COST_ROWS: &str = "disk empty open heap heap-import heap-import-10x doc-query/get \
    doc-query/sum-1m after-moves/subtree-10k two-readers reader-beside-writer deferring \
    plan-quality/p99 plan-quality/worst unit-costs/seek";
const APPLICATION_ROWS: &str = "app/insert-batch app/get app/children app/subtree-100 \
    app/subtree-10k app/ancestors app/find-by-name app/sorted-page app/items-under app/filter \
    app/group app/update app/insert app/move app/worst-latency app/disk";
const VARIANTS: &str =
    "200-nodes 600-nodes chain star object-ids string-ids 10kb zipf moved cold doc cli";

fn bench(dir: &TempDir, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cladedb-bench"));
    command.current_dir(dir).args(["--dir", ".", "--length", "0.01"]);
    if let Some(built) = std::env::var_os("CLADE") {
        command.arg("--clade").arg(built);
    }
    command.args(arguments.split_whitespace()).output().unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn rows(dir: &TempDir, arguments: &str) -> BTreeMap<String, Value> {
    let lines = printed(bench(dir, &format!("--json {arguments}")));
    let objects = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    objects.map(|object| (object["row"].as_str().unwrap().to_owned(), object)).collect()
}

#[track_caller]
fn assert_figures(rows: &BTreeMap<String, Value>, names: &str, keys: &str) {
    for name in names.split_whitespace() {
        let row = rows.get(name).unwrap_or_else(|| panic!("there is no row {name}"));
        assert!(keys.split(' ').all(|key| row[key].is_number()), "{row} lacks one of {keys}");
    }
}

#[test]
fn every_schema_answers_the_tree_rows() {
    let dir = TempDir::new().unwrap();
    let engines = if cfg!(feature = "key-value") { ",redb,fjall" } else { "" };
    let rows = rows(
        &dir,
        &format!("--nodes 2000 --only tree --chart c.svg --engines cladedb,sqlite,lmdb{engines}"),
    );
    assert_figures(&rows, TREE_ROWS, "cladedb sqlite lmdb");
    assert_figures(&rows, "insert insert-sync insert-sync-8 move-10k", "cladedb_p50 cladedb_p99");
    if cfg!(feature = "key-value") {
        assert_figures(&rows, "load get insert insert-sync", "redb fjall");
    }
    // One point each for cladedb, SQLite's six schemas and LMDB's five.
    let chart = std::fs::read_to_string(dir.path().join("c.svg")).unwrap();
    assert_eq!(chart.matches("<circle").count(), 12);
}

#[test]
fn application_rows_run_together_and_alone() {
    let dir = TempDir::new().unwrap();
    let all_rows = rows(&dir, "--app-nodes 2050 --only app");
    assert_figures(&all_rows, APPLICATION_ROWS, "cladedb sqlite");
    assert_eq!(all_rows.len(), 16);
    let single_row = rows(&dir, "--app-nodes 100 --only app/move --engines cladedb");
    assert_figures(&single_row, "app/move", "cladedb");
    assert_eq!(single_row.len(), 1);
}

#[test]
fn hierarchy_rows_run_alone() {
    let rows = rows(&TempDir::new().unwrap(), "--nodes 4000 --only hierarchy");
    let names = "natural-order glob inherited item-totals page-of-100 page-of-1m explode ";
    assert_figures(&rows, &names.replace(' ', "/generated "), "cladedb sqlite");
    assert_eq!(rows.len(), 7);
}

#[test]
fn live_rows_run() {
    let rows = rows(&TempDir::new().unwrap(), "--sample 2000 --only live");
    assert_figures(&rows, "live/changes-large live/changes-small", "cladedb sqlite");
    assert!(rows.len() == 11 && rows.values().all(|row| row["cladedb"].is_number()));
}

#[test]
fn text_rows_run_alone() {
    let rows = rows(&TempDir::new().unwrap(), "--nodes 500 --only text --quick");
    let names =
        "text-build text-size text-count text-term text-and text-phrase text-top-10 text-subtree ";
    for corpus in ["/wordnet ", "/generated "] {
        assert_figures(&rows, &names.replace(' ', corpus), "cladedb sqlite");
    }
    assert_eq!(rows.len(), 16);
}

/// These rows build and run `clade`, so they share a test, and no build replaces it while it runs.
#[test]
fn the_feature_cost_and_wide_rows_run() {
    let dir = TempDir::new().unwrap();
    let all = rows(&dir, "--nodes 2000 --quick --only features,costs,heap-import-10x");
    for data in ["wordnet", "taxonomy"] {
        let names: String =
            FEATURE_ROWS.split_whitespace().map(|row| format!("{row}/{data} ")).collect();
        assert_figures(&all, &names, "cladedb sqlite");
    }
    assert_figures(&all, COST_ROWS, "cladedb");

    let wide = rows(&dir, "--wide --sizes 200,600 --quick");
    assert_figures(&wide, VARIANTS, "load get subtree ancestors lca sum insert_p99 move mixed");
    assert_figures(&wide, "skew/600-uniform skew/600-zipf", "cladedb splay");
}

#[test]
fn a_file_is_read_and_judged_against_the_targets() {
    let dir = TempDir::new().unwrap();
    let nodes = (2..200).map(|id| format!("{id},{},genus,\"Name, {id}\"\n", id / 2));
    let text = format!("_id,parent,rank,name\n1,,no rank,root\n{}", String::from_iter(nodes));
    std::fs::write(dir.path().join("tree.csv"), text).unwrap();
    let table = printed(bench(&dir, "--data tree.csv --only lca --schemas sqlite-path,lmdb-pre"));
    assert!(table.contains("on 199 nodes") && table.contains("of 2 targets"), "{table}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let dir = TempDir::new().unwrap();
    for (arguments, rows, cause) in [
        ("--only gett", "", "no row is named \"gett\""),
        ("--data missing.csv", "", "cannot open missing.csv"),
        ("--data tree.csv", "1,,a,b\nx,1,a,b\n", "row 3"),
        (
            "--data tree.csv --only get",
            "1,,a,b\n2,3,a,b\n3,2,a,b\n",
            "2 rows do not lead to the root",
        ),
        ("--data tree.csv --only get", "1,,a,b\n2,1,a,b\n2,1,a,b\n", "the same id"),
    ] {
        std::fs::write(dir.path().join("tree.csv"), format!("_id,parent,rank,name\n{rows}"))
            .unwrap();
        let output = bench(&dir, arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{arguments}: {message}");
    }
}
