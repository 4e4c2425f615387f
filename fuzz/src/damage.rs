//! A database whose pages are damaged and then checksummed again, as if by a fault in memory.
//!
//! Any answer or error will do, since no checksum betrays the damage. A panic, a hang, a bad
//! access or a huge allocation will not.

use std::ops::Range;
use std::sync::LazyLock;

use cladedb::bson::Document;
use cladedb::transfer::{Export, Format, Pattern};
use cladedb::{Database, Place, Result, doc};
use cladedb_generators::Input;

use crate::files::{Files, word};
use crate::options;

const PAGE_BYTES: usize = 4096;
const SECOND_META: usize = 64 << 10;
const NODES: i32 = 140;

struct Original {
    files: Files,
    /// The bytes in use of each page and run, after its checksum.
    pages: Vec<Range<usize>>,
}

static ORIGINAL: LazyLock<Original> = LazyLock::new(|| original().unwrap());

/// Node 5 has a key and a value that are too long for a leaf.
fn node(id: i32) -> Document {
    let parent = (id > 0).then_some((id - 1) / 3);
    let links: Vec<_> = parent.into_iter().chain((id > 20).then_some(id % 5)).collect();
    let path = format!("{}/{id}{}", id % 4, "x".repeat(if id == 5 { 2100 } else { 0 }));
    doc! { "_id": id, "up": parent, "links": links, "path": path, "n": id % 17, "end": 20 + id % 9 }
}

fn original() -> Result<Original> {
    let db = options().open_temporary()?;
    let nodes = db.collection::<Document>("nodes");
    nodes.ensure_tree_with("up", doc! { "orderBy": "n", "rollup": ["n"], "onDelete": "adopt" })?;
    nodes.ensure_closure_with("links", doc! { "onDelete": "unlink" })?;
    nodes.create_index(doc! { "key": { "n": 1, "links": -1 } })?;
    nodes.create_index(doc! { "key": { "path": "prefix" } })?;
    nodes.create_index(doc! { "key": { "n": "interval", "end": "interval" } })?;
    nodes.create_index(doc! { "key": { "end": 1 }, "deferred": true })?;
    let rule = doc! { "key": ["$n", "$up"], "value": "$end" };
    nodes.ensure_view("view", doc! { "emit": [rule], "reduce": "stats" })?;
    nodes.insert_many((0..NODES).map(node))?;
    let edges = db.collection::<Document>("edges");
    edges.ensure_closure_with("to", doc! { "node": "from", "scope": "in" })?;
    edges.insert_many((1..12).map(|id| doc! { "_id": id, "from": id, "to": id / 2, "in": 0 }))?;
    // A backup holds no unused pages, where damage would be wasted.
    let copy = db.path().with_file_name("copy");
    db.backup(&copy)?;

    let files = Files::read(&copy);
    let starts = (32 * PAGE_BYTES..files.data.len()).step_by(PAGE_BYTES);
    let starts = starts.filter(|start| word(&files.data, start + 4) == start / PAGE_BYTES);
    let pages = starts.map(|start| start + 4..start + word(&files.data, start + 16)).collect();
    Ok(Original { files, pages })
}

fn damage_page(data: &mut [u8], page: Range<usize>, input: &mut Input<'_>) {
    let start = page.start - 4;
    // A changed page number or sequence number is caught at once, and so hides any other damage.
    input.corrupt_bytes(&mut data[start + 16..page.end]);
    if let Some(covered) = data.get(page.start..start + word(data, start + 16)) {
        let checksum = crc32fast::hash(covered);
        data[start..page.start].copy_from_slice(&checksum.to_le_bytes());
    }
}

fn damage_meta(data: &mut [u8], input: &mut Input<'_>) {
    input.corrupt_bytes(&mut data[32..124]);
    let checksum = crc32fast::hash(&data[..124]);
    data[124..128].copy_from_slice(&checksum.to_le_bytes());
    data.copy_within(..128, SECOND_META);
}

fn query(input: &mut Input<'_>, id: i32) -> Document {
    let filter = match input.choose_index(8) {
        0 => doc! { "_id": { "$gte": id } },
        1 => doc! { "n": id % 17, "links": { "$gt": 2 } },
        2 => doc! { "path": { input.choose_item(&["$under", "$above", "$regex"]): "1/5" } },
        3 => doc! { "n": { "$lte": id % 17 }, "end": { "$gte": 24 } },
        4 => doc! { input.choose_item(&["up", "links", "end"]): id },
        5 => doc! {},
        _ => {
            let operator = input.choose_item(&["$descendantOf", "$subtreeOf", "$ancestorOf"]);
            doc! { "_id": { operator: id, "$index": input.choose_item(&["up_tree", "links_closure"]) } }
        }
    };
    let meta =
        input.choose_item(&["depth", "ancestors", "children", "path", "left", "descendantCount"]);
    let sort =
        doc! { input.choose_item(&["$tree", "n", "path", "_id"]): input.choose_item(&[1, -1]) };
    match input.choose_index(5) {
        0 => doc! { "count": "nodes", "query": filter },
        1 => {
            doc! { "find": "nodes", "filter": filter, "hint": { "$plan": input.choose_integer(3) + 1 } }
        }
        2 => doc! { "find": "nodes", "filter": filter, "sort": sort, "limit": 20 },
        3 => doc! { "find": "nodes", "filter": filter, "projection": { "m": { "$meta": meta } } },
        _ => {
            doc! { "delete": "nodes", "deletes": [{ "q": filter, "limit": input.choose_integer(2) }] }
        }
    }
}

fn operate(db: &Database, input: &mut Input<'_>) -> Result<()> {
    let (nodes, edges) = (db.collection::<Document>("nodes"), db.collection::<Document>("edges"));
    let (tree, graph) = (nodes.tree("up"), nodes.closure("links"));
    let (id, other) =
        (input.choose_integer(NODES) >> input.choose_index(4), input.choose_integer(NODES));
    let command = |command: Document| drop(db.run_command(command));
    match input.choose_index(32) {
        0 => drop(db.check()?),
        1 => drop(db.stats()?),
        2 => db.salvage("nodes", |_| Ok(()))?,
        3 => db.backup(db.path().join("backup"))?,
        4 => {
            let format = input.choose_item(&[Format::JsonLines, Format::NestedJson, Format::Csv]);
            let export = Export::new().format(format).with(Pattern::NestedSet);
            export.run(&db.snapshot(), "nodes", std::io::sink())?;
        }
        5 => drop(tree.lowest_common_ancestor(id, other)?),
        6 => drop(tree.rollup(id, "n")?),
        7 => drop(tree.nested::<Document>(id, "below", 4)?),
        8 => tree.siblings(id)?.chain(tree.leaves(id)?).try_for_each(|it| it.map(drop))?,
        9 => drop((graph.distance(id, other), graph.descendant_count(id), graph.ancestor_ids(id))),
        10 => drop(edges.closure("to").scope(0)?.descendant_ids(id % 12)?),
        11 => command(doc! { "queryView": "view", "group_level": input.choose_integer(3) }),
        12 => command(doc! { "queryView": "view", "reduce": false, "include_docs": true }),
        13 => drop(nodes.insert_many((NODES..NODES + other / 4).map(node))?),
        14 => drop(nodes.update(id, doc! { "$inc": { "n": 1 }, "$set": { "path": "2/a" } })?),
        15 => tree.move_to(id, input.choose_item(&[Place::Under(other), Place::Before(other)]))?,
        16 => drop(tree.delete_subtree(id)?),
        17 => drop(graph.link(other, id)?),
        18 => drop(graph.unlink(id, (id - 1) / 3)?),
        19 => drop(edges.closure("to").scope(0)?.link(other % 14, id % 14)?),
        20 => drop(edges.delete(id % 12)?),
        21 => command(
            doc! { input.choose_item(&["reIndex", "drop"]): input.choose_item(&["nodes", "edges"]) },
        ),
        22 => db.checkpoint()?,
        23 => drop(nodes.delete(id)?),
        _ => command(query(input, id)),
    }
    Ok(())
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let input = &mut Input::new(bytes);
    let mut files = ORIGINAL.files.clone();
    for _ in 0..=input.choose_index(4) {
        match ORIGINAL.pages.get(input.choose_index(ORIGINAL.pages.len() + 1)) {
            Some(page) => damage_page(&mut files.data, page.clone(), input),
            None => damage_meta(&mut files.data, input),
        }
    }
    let directory = files.write();
    let Ok(db) = options().read_only(input.is_one_in(8)).open(&directory) else { return };
    for _ in 0..12 {
        if input.has_more() {
            drop(operate(&db, input));
        }
    }
    drop(db);
    if input.is_one_in(16) {
        drop(Database::compact(&directory, &options()));
    }
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(64, 96)
}
