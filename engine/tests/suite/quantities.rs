//! Bills of materials, against a model that enumerates every path.

use std::collections::BTreeMap;

use cladedb::bson::{Bson, Decimal128};
use cladedb::{Error, Result, doc};
use fastrand::Rng;

use crate::support::{assert_sound, fresh, get_first_seed};

/// Adds to `totals` the product along each path from `source`. An edge is `[source, target, count]`.
fn sum_paths(edges: &[[i64; 3]], source: i64, product: i64, totals: &mut BTreeMap<i64, i64>) {
    for &[_, target, count] in edges.iter().filter(|edge| edge[0] == source) {
        *totals.entry(target).or_default() += product * count;
        sum_paths(edges, target, product * count, totals);
    }
}

#[test]
fn quantities_equal_the_sum_over_all_paths() -> Result<()> {
    for seed in get_first_seed()..get_first_seed() + 4 {
        let ((db, collection), mut rng) = (fresh(), Rng::with_seed(seed));
        let links = if seed % 2 == 0 { "parents" } else { "children" };
        let options = doc! { "node": "node", "links": links, "scope": "plant" };
        let closure = collection.ensure_closure_with("link", options)?;
        closure.scope("other")?.link_with(5, 0, doc! { "count": 99 })?;
        let (parts, mut edges) = (closure.scope("main")?, Vec::<[i64; 3]>::new());
        for _ in 0..60 {
            let (parent, count) = (rng.i64(0..14), rng.i64(0..4));
            let child = rng.i64(parent + 1..15);
            if edges.len() > 25 {
                let [parent, child, _] = edges[rng.usize(..edges.len())];
                parts.unlink(child, parent)?;
                edges.retain(|edge| edge[..2] != [parent, child]);
            }
            parts.link_with(child, parent, doc! { "count": count })?;
            edges.push([parent, child, count]);
            let reversed = Vec::from_iter(edges.iter().map(|&[a, b, count]| [b, a, count]));
            for (found, edges, start) in [
                (parts.explode(parent, "count")?, &edges, parent),
                (parts.implode(child, "count")?, &reversed, child),
            ] {
                let (mut expected, mut totals) = (BTreeMap::new(), BTreeMap::new());
                sum_paths(edges, start, 1, &mut expected);
                for part in found {
                    let id = part.id.as_i64().unwrap();
                    let mut targets = edges.iter().filter(|edge| edge[0] == id).map(|edge| edge[1]);
                    assert_eq!(part.is_terminal, targets.clone().next().is_none());
                    assert!(targets.all(|target| !totals.contains_key(&target)), "seed {seed}");
                    assert_eq!(totals.insert(id, part.quantity.as_i64().unwrap()), None);
                }
                assert_eq!(totals, expected, "seed {seed}");
            }
        }
        assert_sound(&db);
    }
    Ok(())
}

#[test]
fn stacked_diamonds_are_summed_exactly_until_they_overflow() -> Result<()> {
    let parts = fresh().1.ensure_closure_with("parent", doc! { "node": "child" })?;
    for top in (0..63).map(|level| 3 * level) {
        for (child, parent) in [(1, 0), (2, 0), (3, 1), (3, 2)] {
            parts.link_with(top + child, top + parent, doc! { "count": 1 })?;
        }
    }
    assert_eq!(parts.explode(3, "count")?.pop().unwrap().quantity, Bson::Int64(1 << 62));
    assert!(matches!(parts.explode(0, "count"), Err(Error::LimitExceeded(_))));
    Ok(())
}

#[test]
fn explode_keeps_decimals_and_rejects_invalid_quantities() -> Result<()> {
    let parts = fresh().1.ensure_closure_with("parent", doc! { "node": "child" })?;
    let parse_decimal = |text: &str| Bson::from(text.parse::<Decimal128>().unwrap());
    parts.link_with("b", "a", doc! { "exact": 3, "huge": 1e200 })?;
    parts.link_with("c", "b", doc! { "exact": parse_decimal("0.10"), "huge": 1e200 })?;
    assert_eq!(parts.explode("a", "exact")?[1].quantity, parse_decimal("0.30"));
    assert!(matches!(parts.explode("a", "huge"), Err(Error::LimitExceeded(_))));
    assert!(matches!(parts.explode("a", "absent"), Err(Error::InvalidDocument(_))));
    assert!(matches!(parts.explode("z", "exact"), Err(Error::NotFound(_))));
    assert!(matches!(parts.link_with("a", "c", doc! {}), Err(Error::Cycle(_))));
    let nodes = fresh().1.ensure_closure("parents")?;
    assert!(matches!(nodes.link_with(1, 2, doc! {}), Err(Error::InvalidArgument(_))));
    Ok(())
}
