//! Calls that return a modified document, a user's type or a borrowed result.

use cladedb::bson::Document;
use cladedb::{Collection, Database, Grouping, Result, ReturnDocument, doc};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    #[serde(rename = "_id")]
    id: i32,
    parent: Option<i32>,
    size: i32,
}

fn create_item(id: i32, size: i32) -> Item {
    Item { id, parent: (id > 1).then_some(id / 2), size }
}

/// A binary tree of the ids 1 to 7, where `size` is `10 * id`.
fn create_items() -> Result<(Database, Collection<Item>)> {
    let db = Database::temporary()?;
    let items = db.collection::<Item>("items");
    items.insert_many((1..8).map(|id| create_item(id, 10 * id)))?;
    Ok((db, items))
}

#[test]
fn find_one_and_update_returns_previous_document() -> Result<()> {
    let (_db, items) = create_items()?;
    let update = doc! { "$inc": { "size": 1 } };
    let previous = items.find_one_and_update(doc! { "parent": 1 }, &update)?.unwrap();
    assert_eq!(previous, create_item(previous.id, 10 * previous.id));
    assert_eq!(items.get(previous.id)?, Some(create_item(previous.id, previous.size + 1)));
    assert_eq!(items.find_one_and_update(doc! { "parent": 9 }, &update)?, None);
    assert_eq!(items.count_documents(doc! { "size": { "$in": [21, 31] } })?, 1);
    Ok(())
}

#[test]
fn find_one_and_replace_returns_previous_document() -> Result<()> {
    let (_db, items) = create_items()?;
    let previous = items.find_one_and_replace(doc! { "size": 30 }, create_item(3, 5))?;
    assert_eq!(previous, Some(create_item(3, 30)));
    assert_eq!(items.find_one_and_replace(doc! { "size": 30 }, create_item(3, 6))?, None);
    assert!(items.find_one_and_replace(doc! { "_id": 3 }, create_item(9, 7)).is_err());
    assert_eq!((items.get(3)?, items.get(9)?), (Some(create_item(3, 5)), None));
    Ok(())
}

#[test]
fn find_and_replace_applies_sort_upsert_and_return_document() -> Result<()> {
    let (_db, items) = create_items()?;
    let largest = items.modify(doc! {}).sort(doc! { "size": -1 });
    let current =
        largest.return_document(ReturnDocument::After).find_and_replace(create_item(7, 1))?;
    assert_eq!(current, Some(create_item(7, 1)));
    assert_eq!(items.get(7)?, current);
    let upsert = items.modify(doc! { "_id": 8 }).upsert(true);
    assert_eq!(upsert.find_and_replace(create_item(8, 2))?, None);
    assert_eq!(items.get(8)?, Some(create_item(8, 2)));
    Ok(())
}

#[test]
fn aggregate_run_as_decodes_user_type() -> Result<()> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Summary {
        total: i64,
    }
    let (_db, items) = create_items()?;
    let pipeline = [
        doc! { "$group": { "_id": "$parent", "total": { "$sum": "$size" } } },
        doc! { "$sort": { "_id": 1 } },
    ];
    let summaries: Vec<Summary> = items.aggregate(pipeline).run_as()?.collect::<Result<_>>()?;
    assert_eq!(summaries, [10, 50, 90, 130].map(|total| Summary { total }));
    Ok(())
}

#[test]
fn reduce_raw_returns_encoded_groups() -> Result<()> {
    let (db, items) = create_items()?;
    let emit = doc! { "key": "$parent", "value": "$size" };
    crate::support::run(
        &db,
        doc! { "createView": "sizes", "on": "items", "emit": [emit], "reduce": "sum" },
    );
    let snapshot = db.snapshot();
    let view = items.view("sizes").with(&snapshot);
    let mut groups = Vec::new();
    for group in view.query().start_key(1).reduce_raw(Grouping::Exact)? {
        let (key, value) = group?;
        groups.push((key.as_ref().as_i64(), value.as_ref().as_i64()));
    }
    assert_eq!(groups, [(1, 50), (2, 90), (3, 130)].map(|(key, sum)| (Some(key), Some(sum))));
    Ok(())
}

#[test]
fn lowest_common_ancestor_raw_borrows_ancestor() -> Result<()> {
    let (db, items) = create_items()?;
    items.ensure_tree("parent")?;
    items.insert_one(create_item(0, 0))?;
    let snapshot = db.snapshot();
    let tree = snapshot.collection::<Document>("items").tree("parent_tree");
    for (first, second, expected) in
        [(4, 5, Some(2)), (4, 7, Some(1)), (3, 6, Some(3)), (0, 6, None)]
    {
        let ancestor = tree.lowest_common_ancestor_raw(first, second)?;
        let id = ancestor.map(|document| document.get("_id").unwrap().as_i64().unwrap());
        assert_eq!(id, expected, "nodes {first} and {second}");
    }
    Ok(())
}
