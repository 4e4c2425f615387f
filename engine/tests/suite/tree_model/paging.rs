//! Pages of children and of descendants, with writes between them.

use cladedb::{Error, Result, doc};

use super::{Model, check_random_forests, get_ids};
use crate::support::fresh;

#[derive(Clone, Copy, Debug)]
enum Listing {
    Children,
    ChildrenBackward,
    Descendants,
}

/// Reads every page, and checks that the nodes which no write affected come once, in order.
fn check_pages(model: &mut Model, listing: Listing, top: Option<i32>, writes: bool) -> Result<()> {
    let mut expected = match listing {
        Listing::Children => model.list_children(top),
        Listing::ChildrenBackward => model.list_children(top).into_iter().rev().collect(),
        Listing::Descendants => model.list_descendants(top),
    };
    let (mut token, mut returned, mut affected) = (None, Vec::new(), Vec::new());
    loop {
        let (tree, limit) = (&model.tree, model.rng.usize(1..12));
        let mut page = match (listing, top) {
            (Listing::Children, _) => tree.children_page(top, token.as_ref(), limit)?,
            (Listing::ChildrenBackward, _) => {
                tree.children_page_before(top, token.as_ref(), limit)?
            }
            (Listing::Descendants, Some(top)) => {
                tree.descendants_page(top, token.as_ref(), limit)?
            }
            (Listing::Descendants, None) => tree.forest_page(token.as_ref(), limit)?,
        };
        if matches!(listing, Listing::ChildrenBackward) {
            page.items.reverse();
            std::mem::swap(&mut page.next, &mut page.previous);
        }
        if !writes && !matches!(listing, Listing::Descendants) {
            assert_eq!(page.previous.is_some(), token.is_some());
        }
        returned.extend(get_ids(page.items));
        let Some(next) = page.next else { break };
        token = Some(next.to_string().parse()?);
        // The node in the token, and its ancestors, are the hardest to move.
        let mut candidates = Vec::from_iter(model.iter_lineage(returned[returned.len() - 1]));
        candidates.push(model.choose_node());
        let id = candidates[model.rng.usize(..candidates.len())];
        if writes && id != 0 {
            affected.extend(model.apply_random_write(id)?);
        }
    }
    expected.retain(|id| !affected.contains(id));
    returned.retain(|id| !affected.contains(id));
    assert_eq!(returned, expected, "{listing:?} of {top:?}");
    Ok(())
}

#[test]
fn pages_return_each_unmoved_node_once() -> Result<()> {
    check_random_forests(|model| {
        for listing in [Listing::Children, Listing::ChildrenBackward, Listing::Descendants] {
            for (top, writes) in [(None, false), (Some(0), false), (None, true), (Some(0), true)] {
                check_pages(model, listing, top, writes)?;
            }
        }
        Ok(())
    })
}

#[test]
fn vote_that_passes_no_sibling_keeps_the_position_among_replies() -> Result<()> {
    let (_db, comments) = fresh();
    let tree = comments.ensure_tree_with("parent", doc! { "orderBy": { "score": -1 } })?;
    comments.insert_many([doc! { "_id": 1, "score": 5 }, doc! { "_id": 5, "score": 1 }])?;
    comments.insert_many((2..5).map(|id| doc! { "_id": id, "parent": 1 }))?;
    let first = tree.forest_page(None, 2)?;
    for score in [6, 4] {
        comments.update(1, doc! { "$set": { "score": score } })?;
        assert_eq!(get_ids(tree.forest_page(first.next.as_ref(), 9)?), [3, 4, 5]);
    }
    Ok(())
}

#[test]
fn paging_rejects_invalid_tokens_and_a_zero_limit() -> Result<()> {
    let (db, nodes) = fresh();
    let tree = nodes.ensure_tree("parent")?;
    nodes.insert_one(doc! { "_id": 1 })?;
    let mut token = tree.get_page_token(None::<i32>, 1)?;
    let text = token.to_string();
    for malformed in ["", "zz", "00000000", "é0", &text[1..], &text[..text.len() - 2]] {
        assert!(malformed.parse().map(|parsed| token = parsed).is_err(), "{malformed}");
    }
    assert!(matches!(tree.children_page(1, None, 0), Err(Error::InvalidArgument(_))));
    let other = db.collection::<cladedb::bson::Document>("other");
    let other = other.ensure_tree_with("parent", doc! { "orderBy": "name" })?;
    let error = other.forest_page(Some(&token), 1).unwrap_err();
    assert!(error.to_string().contains("different orderBy"), "{error}");
    Ok(())
}
