//! Each call of the typed handle.

use cladedb::bson::{Bson, Document, bson};
use cladedb::{Database, Error, Place, Result, doc};

use super::{Forest, assert_plans_agree, letters, listed};

const DRAWING: &str = "A(B(C,D),E,F(G)),H";

#[test]
fn relatives_come_in_tree_order() -> Result<()> {
    let Forest { tree, .. } = &Forest::drawn(DRAWING, doc! {});
    assert_eq!(listed(tree.roots()), "AH");
    assert_eq!(listed(tree.children("A")), "BEF");
    assert_eq!(listed(tree.descendants("A")), "BCDEFG");
    assert_eq!(listed(tree.subtree("B")), "BCD");
    assert_eq!(listed(tree.descendants("E")), "");
    assert_eq!(listed(tree.ancestors("D")), "AB");
    assert_eq!(listed(tree.leaves("A")), "CDEG");
    assert_eq!([listed(tree.siblings("E")), listed(tree.siblings("H"))], ["BF", "A"]);
    assert_eq!([letters(tree.parent("G")?), letters(tree.parent("A")?)], ["F", ""]);
    assert_eq!(tree.breadcrumbs("G", "_id")?, [bson!("A"), bson!("F"), bson!("G")]);
    assert_eq!((tree.depth("D")?, tree.descendant_count("A")?), (2, 6));
    assert!(
        tree.is_ancestor("A", "D")?
            && !tree.is_ancestor("D", "A")?
            && !tree.is_ancestor("A", "A")?
    );
    for (a, b, common) in [("C", "G", "A"), ("B", "D", "B"), ("C", "H", "")] {
        assert_eq!(letters(tree.lowest_common_ancestor(a, b)?), common);
    }
    assert_eq!(tree.rollup("F", "position")?.sum_as_i64(), Some(5 + 6));
    Ok(())
}

#[test]
fn unknown_ids_and_indexes_are_named() {
    let forest = Forest::drawn(DRAWING, doc! {});
    let tree = &forest.tree;
    for error in [
        tree.children("?").unwrap_err(),
        tree.is_ancestor("A", "?").unwrap_err(),
        tree.move_to("A", Place::Under("?")).unwrap_err(),
        tree.delete_subtree("?").unwrap_err(),
    ] {
        assert!(matches!(&error, Error::NotFound(id) if **id == bson!("?")), "{error}");
    }
    let absent = forest.db.collection::<Document>("absent").tree("parent");
    assert!(matches!(absent.move_to(1, Place::Root), Err(Error::IndexNotFound(_))));
    assert_eq!(forest.db.list_collection_names(), ["c"]);
}

#[test]
fn a_snapshot_keeps_its_tree_and_a_transaction_sees_its_own() -> Result<()> {
    let forest = Forest::drawn(DRAWING, doc! {});
    let (snapshot, txn) = (forest.db.snapshot(), forest.db.begin()?);
    forest.tree.with(&txn).move_to("B", Place::Under("H"))?;
    assert_eq!(listed(forest.tree.with(&txn).ancestors("C")), "HB");
    assert_eq!(listed(forest.tree.ancestors("C")), "AB");
    txn.commit()?;
    let old = forest.tree.with(&snapshot);
    let raw = old.subtree_raw("A")?.chain(old.ancestors_raw("C")?).chain(old.children_raw("F")?);
    assert_eq!(letters(raw.map(|document| document.unwrap().to_document().unwrap())), "ABCDEFGABG");
    assert_eq!(forest.draw(), "A(E,F(G)),H(B(C,D))");
    Ok(())
}

#[test]
fn a_walker_skips_and_tells_where_it_is() -> Result<()> {
    let forest = Forest::drawn(DRAWING, doc! {});
    let snapshot = forest.db.snapshot();
    let (mut walker, mut seen) = (forest.tree.with(&snapshot).walk_forest(u32::MAX)?, Vec::new());
    while let Some(visit) = walker.next().transpose()? {
        let id = visit.document().id().unwrap().as_str().unwrap();
        seen.push((
            id,
            visit.depth(),
            visit.is_last()?,
            visit.child_count()?,
            visit.descendant_count()?,
        ));
        match id {
            "C" | "H" => walker.skip_siblings()?,
            "E" | "F" => walker.skip_children()?,
            _ => {}
        }
    }
    let expected = [
        ("A", 0, false, 3, 6),
        ("B", 1, false, 2, 2),
        ("C", 2, false, 0, 0),
        ("E", 1, false, 0, 0),
        ("F", 1, true, 1, 1),
        ("H", 0, true, 0, 0),
    ];
    assert_eq!(seen, expected);
    assert_eq!(forest.tree.with(&snapshot).walk("A", 1)?.count(), 4);
    Ok(())
}

#[test]
fn pages_resume_after_an_id() -> Result<()> {
    let Forest { tree, .. } = &Forest::drawn(DRAWING, doc! {});
    assert_eq!(letters(tree.descendants_page("A", None, 2)?), "BC");
    assert_eq!(
        letters(tree.descendants_page("A", Some(&tree.get_page_token("A", "C")?), 3)?),
        "DEF"
    );
    assert_eq!(letters(tree.descendants_page("A", Some(&tree.get_page_token("A", "G")?), 3)?), "");
    assert_eq!(letters(tree.forest_page(Some(&tree.get_page_token(bson!(null), "F")?), 3)?), "GH");
    assert!(matches!(tree.get_page_token("B", "E"), Err(Error::InvalidArgument(_))));
    Ok(())
}

#[test]
fn nested_output_has_a_depth_and_a_limit() -> Result<()> {
    let forest = Forest::new(doc! {});
    forest
        .nodes
        .insert_many((0..60).map(|id| doc! { "_id": id, "parent": (id > 0).then_some(id - 1) }))?;
    forest.nodes.insert_one(doc! { "_id": 99, "parent": 0 })?;
    let leaf = |id: i32, parent: i32| doc! { "_id": id, "parent": parent, "below": [] };
    let below = [doc! { "_id": 1, "parent": 0, "below": [leaf(2, 1)] }, leaf(99, 0)];
    assert_eq!(
        forest.tree.nested::<Document>(0, "below", 2)?,
        doc! { "_id": 0, "parent": null, "below": &below[..] }
    );
    assert!(forest.tree.nested::<Document>(0, "below", 49).is_ok());
    assert!(matches!(forest.tree.nested::<Document>(0, "below", 50), Err(Error::LimitExceeded(_))));
    assert!(forest.tree.nested::<Document>(0, "parent", 1).is_err());
    Ok(())
}

#[test]
fn every_place_puts_a_node_there() -> Result<()> {
    for (place, expected) in [
        (Place::Under("H"), "A(B,D),H(C)"),
        (Place::First("A"), "A(C,B,D),H"),
        (Place::Last("A"), "A(B,D,C),H"),
        (Place::Before("D"), "A(B,C,D),H"),
        (Place::After("A"), "A(B,D),C,H"),
        (Place::Before("C"), "A(B(C),D),H"),
        (Place::Root, "A(B,D),C,H"),
        (Place::FirstRoot, "C,A(B,D),H"),
        (Place::LastRoot, "A(B,D),H,C"),
    ] {
        let forest = Forest::drawn("A(B(C),D),H", doc! {});
        forest.tree.move_to("C", place)?;
        assert_eq!(forest.draw(), expected, "{place:?}");
        if place != Place::Before("C") {
            let removed = forest.tree.delete_subtree("C")?.remove(0);
            forest.tree.insert_at(removed, place)?;
            assert_eq!(forest.draw(), expected, "{place:?}");
        }
    }
    Ok(())
}

#[test]
fn places_cope_with_any_numbers_and_spare_text() -> Result<()> {
    let positions =
        bson!([null, null, f64::NAN, i64::MIN, i64::MIN, 0.25, 0.5, 1, i64::MAX, f64::INFINITY]);
    for at in 0..10 {
        let forest = Forest::new(doc! { "orderBy": "position" });
        let positions = positions.as_array().unwrap().iter().zip(0..);
        forest.nodes.insert_many(
            positions.map(|(value, id)| doc! { "_id": id.to_string(), "position": value }),
        )?;
        forest.tree.insert_at(doc! { "_id": "x" }, Place::After(at.to_string()))?;
        let mut expected = "0123456789".to_owned();
        expected.insert(at + 1, 'x');
        assert_eq!(forest.draw().replace(',', ""), expected);
    }

    let named = Forest::new(doc! { "orderBy": "name" });
    named.nodes.insert_one(doc! { "_id": 1, "name": "kept" })?;
    let error = named.tree.insert_at(doc! {}, Place::Before(1)).unwrap_err();
    assert!(error.to_string().contains("no number"), "{error}");
    let error = Forest::new(doc! {}).tree.insert_at(doc! {}, Place::<i32>::LastRoot).unwrap_err();
    assert!(error.to_string().contains("orderBy"), "{error}");
    Ok(())
}

#[test]
fn renumbering_respects_a_unique_index_on_positions() -> Result<()> {
    let forest = Forest::drawn("P(a,b,c,d,e)", doc! {});
    forest.nodes.create_index(doc! { "key": { "parent": 1, "position": 1 }, "unique": true })?;
    for id in 0..200 {
        forest.tree.insert_at(doc! { "_id": id.to_string() }, Place::Before("c"))?;
    }
    assert!(forest.draw().ends_with(",198,199,c,d,e)"));
    Ok(())
}

#[test]
fn a_subtree_delete_returns_what_it_removed() -> Result<()> {
    for policy in ["refuse", "adopt"] {
        let forest = Forest::drawn(DRAWING, doc! { "onDelete": policy });
        assert_eq!(letters(forest.tree.delete_subtree("A")?), "ABCDEFG");
        assert_eq!(forest.draw(), "H");
    }
    Ok(())
}

#[test]
fn name_paths_resolve_and_create_what_is_missing() -> Result<()> {
    let Forest { tree, nodes, .. } = &Forest::new(doc! {});
    let create = |names: &[&str]| doc! { "_id": names.join("/") };
    assert_eq!(tree.ensure_path("name", &["docs", "$ne", "a"], create)?, bson!("docs/$ne/a"));
    assert_eq!(tree.ensure_path("name", &["docs", "a"], create)?, bson!("docs/a"));
    assert_eq!(tree.ensure_path("name", &["docs"], create)?, bson!("docs"));
    assert_eq!(nodes.len()?, 4);
    assert_eq!(letters(tree.resolve("name", &["docs", "a"])?), "docs/a");
    assert_eq!(tree.resolve("name", &["a"])?, None);
    assert_eq!(tree.resolve("name", &["nowhere", "docs"])?, None);
    nodes.insert_one(doc! { "_id": "twin", "name": "docs" })?;
    assert!(tree.resolve("name", &["docs", "a"]).unwrap_err().to_string().contains("ambiguous"));
    Ok(())
}

#[test]
fn meta_gives_all_five_patterns() -> Result<()> {
    let forest = Forest::drawn(DRAWING, doc! { "rollup": ["position"] });
    let mut projection = doc! { "_id": 0, "rollup": { "$meta": "rollup", "field": "position" } };
    for name in ["depth", "ancestors", "children", "path", "left", "right", "descendantCount"] {
        projection.insert(name, doc! { "$meta": name });
    }
    let found =
        forest.nodes.find(doc! { "_id": "B" }).projection(projection).run()?.next().unwrap()?;
    let expected = doc! {
        "parent": "A", "position": 1,
        "rollup": { "count": 3, "sum": 6, "min": 1, "max": 3 }, "depth": 1, "ancestors": ["A"],
        "children": ["C", "D"], "path": ",A,", "left": 2, "right": 7, "descendantCount": 2,
    };
    assert_eq!(found, expected);
    assert_eq!(listed(forest.nodes.find(doc! {}).sort(doc! { "$tree": -1 }).run()), "HGFEDCBA");
    Ok(())
}

#[test]
fn nodes_that_wait_for_a_parent_change_no_answer() -> Result<()> {
    let forest = Forest::drawn("A,B", doc! {});
    forest.db.transaction(|txn| {
        let (nodes, tree) = (forest.nodes.with(txn), forest.tree.with(txn));
        nodes.insert_many([
            doc! { "_id": "x", "parent": "L" },
            doc! { "_id": "y", "parent": "L" },
        ])?;
        assert_plans_agree(&nodes, &doc! { "parent": "L" });
        assert_plans_agree(&nodes, &doc! { "parent": Bson::Null });
        tree.move_to("y", Place::LastRoot)?;
        tree.insert_at(doc! { "_id": "L" }, Place::<&str>::LastRoot).map(drop)
    })?;
    assert_eq!(forest.draw(), "A,B,y,L(x)");
    Ok(())
}

#[test]
fn a_null_id_is_never_taken_for_a_parent() -> Result<()> {
    let Forest { tree, nodes, .. } = &Forest::new(doc! {});
    nodes.insert_many([doc! { "_id": null, "name": "a" }, doc! { "_id": 1, "name": "b" }])?;
    for error in [
        tree.move_to(bson!(1), Place::Under(Bson::Null)).unwrap_err(),
        tree.resolve("name", &["a", "b"]).unwrap_err(),
        tree.ensure_path("name", &["a", "c"], |_| doc! {}).unwrap_err(),
    ] {
        assert!(error.to_string().contains("cannot have children"), "{error}");
    }
    Ok(())
}

#[test]
fn one_collection_can_hold_two_trees() -> Result<()> {
    let staff = Database::temporary()?.collection::<Document>("staff");
    let (line, project) = (staff.ensure_tree("manager")?, staff.ensure_tree("project.lead")?);
    staff.insert_many([doc! { "_id": 1 }, doc! { "_id": 2_i64, "manager": 1 }])?;
    project.move_to(1, Place::Under(2))?;
    assert!(line.is_ancestor(1, 2)? && project.is_ancestor(2, 1)?);
    assert_eq!(staff.get(1)?, Some(doc! { "_id": 1, "project": { "lead": 2_i64 } }));
    Ok(())
}
