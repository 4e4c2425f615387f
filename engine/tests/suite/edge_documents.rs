//! `Closure::descendants` and `Closure::ancestors` where each document is an edge.

use std::collections::BTreeMap;

use cladedb::bson::Document;
use cladedb::{Cursor, Result, doc};
use fastrand::Rng;

use crate::support::fresh;

/// The same graph, indexed by links to parents and by links to children.
const ORIENTATIONS: [(&str, &str, &str); 2] =
    [("parent", "child", "parents"), ("child", "parent", "children")];

fn collect_sorted_ids(cursor: Cursor<Document>) -> Vec<i32> {
    let mut ids: Vec<_> = cursor.map(|edge| edge.unwrap().get_i32("_id").unwrap()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn listings_contain_only_the_edges_on_paths_from_the_node() -> Result<()> {
    for (link, node, links) in ORIENTATIONS {
        let (_db, edges) = fresh();
        let graph = edges.ensure_closure_with(link, doc! { "node": node, "links": links })?;
        edges.insert_many([
            doc! { "_id": 1, "parent": "bike", "child": "wheel" },
            doc! { "_id": 2, "parent": "wheel", "child": "bolt" },
            doc! { "_id": 3, "parent": "table", "child": "bolt" },
        ])?;
        assert_eq!(collect_sorted_ids(graph.descendants("bike")?), [1, 2]);
        assert_eq!(collect_sorted_ids(graph.ancestors("bolt")?), [1, 2, 3]);
        assert_eq!(collect_sorted_ids(graph.ancestors("wheel")?), [1]);
        assert_eq!(graph.descendants("bolt")?.count(), 0);

        edges.insert_one(doc! { "_id": 4, node: "wheel" })?;
        assert_eq!(collect_sorted_ids(graph.descendants("bike")?), [1, 2, 4]);
        assert_eq!(collect_sorted_ids(graph.descendants("wheel")?), [2]);
        let own_edge = if node == "child" { 1 } else { 2 };
        assert_eq!(collect_sorted_ids(graph.depths(0..=0).descendants("wheel")?), [own_edge, 4]);
    }
    Ok(())
}

/// Returns the depth at which a breadth-first search from `start` follows each edge, by index.
fn compute_edge_depths(edges: &[(i32, i32)], start: i32) -> BTreeMap<i32, u32> {
    let (mut depths, mut frontier) = (BTreeMap::new(), vec![start]);
    let mut depth = 0;
    while !frontier.is_empty() {
        depth += 1;
        let sources = std::mem::take(&mut frontier);
        for (index, (source, target)) in (0..).zip(edges) {
            if sources.contains(source) && !depths.contains_key(&index) {
                depths.insert(index, depth);
                frontier.push(*target);
            }
        }
    }
    depths
}

#[test]
fn listings_match_a_breadth_first_search() -> Result<()> {
    for (seed, (link, node, links)) in (0..8).zip(ORIENTATIONS.into_iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let downward: Vec<_> = (0..30)
            .map(|_| {
                let child = rng.i32(1..16);
                (rng.i32(0..child), child)
            })
            .collect();
        let upward: Vec<_> = downward.iter().map(|&(parent, child)| (child, parent)).collect();
        let (_db, edges) = fresh();
        let graph = edges.ensure_closure_with(link, doc! { "node": node, "links": links })?;
        edges.insert_many((0..).zip(&downward).map(|(id, (parent, child)): (i32, _)| {
            doc! { "_id": id, "parent": parent, "child": child }
        }))?;
        for start in downward.iter().flat_map(|&(parent, child)| [parent, child]) {
            for range in [1..=u32::MAX, 1..=1, 2..=2, 2..=3, 3..=u32::MAX] {
                let graph = graph.depths(range.clone());
                for (cursor, model) in
                    [(graph.descendants(start)?, &downward), (graph.ancestors(start)?, &upward)]
                {
                    let mut expected = compute_edge_depths(model, start);
                    expected.retain(|_, depth| range.contains(depth));
                    assert_eq!(
                        collect_sorted_ids(cursor),
                        Vec::from_iter(expected.into_keys()),
                        "seed {seed}, start {start}, depths {range:?}"
                    );
                }
            }
        }
    }
    Ok(())
}
