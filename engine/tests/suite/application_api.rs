//! The API as an application uses it: its own error types, id types and structs.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cladedb::bson::oid::ObjectId;
use cladedb::bson::{Document, RawDocumentBuf};
use cladedb::{Collection, Database, Decode, Error, Place, Result, Tree, doc};
use serde::{Deserialize, Serialize};

use crate::support::{assert_sound, fresh, ids, refusal};

#[derive(Debug)]
enum AppError {
    OutOfStock,
    Database(Error),
}

impl From<Error> for AppError {
    fn from(error: Error) -> Self {
        Self::Database(error)
    }
}

#[test]
fn try_transaction_returns_caller_error_and_rolls_back() -> Result<(), AppError> {
    let (db, nodes) = fresh();
    nodes.ensure_tree("parent")?;
    let insert = |document: Document, result: Result<u8, AppError>| {
        db.try_transaction(|txn| {
            nodes.with(txn).insert_one(document)?;
            result
        })
    };
    assert_eq!(insert(doc! { "_id": 1 }, Ok(7))?, 7);
    let rejected = insert(doc! { "_id": 2 }, Err(AppError::OutOfStock));
    assert!(matches!(rejected, Err(AppError::OutOfStock)));
    let failed_commit = insert(doc! { "_id": 3, "parent": 9 }, Ok(0));
    assert!(matches!(failed_commit, Err(AppError::Database(Error::MissingParent { .. }))));
    db.transaction(|txn| {
        nodes.with(txn).insert_one(doc! { "_id": 4 })?;
        Ok(())
    })?;
    assert_eq!(ids(&nodes), [1, 4]);
    Ok(())
}

#[test]
fn begin_timeout_expires_while_another_transaction_is_open() -> Result<()> {
    let (db, collection) = fresh();
    let open = db.begin_timeout(Duration::ZERO)?;
    assert!(matches!(db.begin_timeout(Duration::MAX), Err(Error::NestedWrite)));
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let timeouts = [Duration::ZERO, Duration::from_millis(5)];
            sender.send(timeouts.map(|timeout| db.begin_timeout(timeout).err())).unwrap();
            let txn = db.begin_timeout(Duration::MAX)?;
            collection.with(&txn).insert_one(doc! { "_id": 1 })?;
            txn.commit()
        });
        let errors = receiver.recv().unwrap();
        drop(open);
        assert!(errors.iter().all(|error| matches!(error, Some(Error::WriterTimeout(_)))));
        waiter.join().unwrap()
    })?;
    assert_eq!(ids(&collection), [1]);
    Ok(())
}

#[track_caller]
fn assert_save_rejected<T: Serialize>(value: T) {
    let collection = Database::temporary().unwrap().collection::<T>("c");
    let message = collection.save(&value).unwrap_err().to_string();
    assert!(message.contains(r#"#[serde(rename = "_id")]"#), "{message}");
    assert_eq!(collection.len().unwrap(), 0);
    collection.insert_one(&value).unwrap();
}

#[track_caller]
fn assert_save_generates_ids<T: Serialize>(value: T) {
    let collection = Database::temporary().unwrap().collection::<T>("c");
    for _ in 0..3 {
        assert!(collection.save(&value).unwrap().as_object_id().is_some());
    }
    assert_eq!(collection.len().unwrap(), 3);
}

#[test]
fn save_rejects_type_without_id_field() {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct CamelCase {
        _id: Option<i32>,
    }
    #[derive(Serialize)]
    struct NoId {
        name: &'static str,
    }
    #[derive(Serialize)]
    struct Newtype(NoId);
    #[derive(Serialize)]
    struct Flattened {
        #[serde(flatten)]
        inner: CamelCase,
    }
    #[derive(Serialize)]
    #[serde(tag = "kind")]
    enum InternallyTagged {
        File { size: i32 },
    }
    #[derive(Serialize)]
    enum ExternallyTagged {
        File { _id: i32 },
        Link(Document),
    }
    assert_save_rejected(CamelCase { _id: Some(1) });
    assert_save_rejected(CamelCase { _id: None });
    assert_save_rejected(NoId { name: "a" });
    assert_save_rejected(Newtype(NoId { name: "a" }));
    assert_save_rejected(Flattened { inner: CamelCase { _id: Some(1) } });
    assert_save_rejected(InternallyTagged::File { size: 1 });
    assert_save_rejected(ExternallyTagged::File { _id: 1 });
    assert_save_rejected(ExternallyTagged::Link(doc! { "_id": 1 }));
}

#[test]
fn save_generates_id_for_skipped_field_and_for_maps() {
    #[derive(Serialize)]
    struct Skipped {
        #[serde(skip_serializing_if = "Option::is_none")]
        _id: Option<ObjectId>,
    }
    #[derive(Serialize)]
    struct Flattened {
        #[serde(flatten)]
        inner: Skipped,
        name: &'static str,
    }
    assert_save_generates_ids(Skipped { _id: None });
    assert_save_generates_ids(Flattened { inner: Skipped { _id: None }, name: "a" });
    assert_save_generates_ids(doc! { "id": 1 });
    assert_save_generates_ids(RawDocumentBuf::try_from(&doc! { "id": 1 }).unwrap());
    assert_save_generates_ids(std::collections::BTreeMap::from([("id", 1)]));
}

/// A node type without the `orderBy` field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Task {
    #[serde(rename = "_id")]
    id: String,
    parent: Option<String>,
}

/// The root `list`, with the children `c`, `b` and `a` in that order.
fn create_task_tree(db: &Database) -> Result<Tree<Task>> {
    let tasks: Collection<Task> = db.collection("tasks");
    let tree = tasks.ensure_tree_with("parent", doc! { "orderBy": "position" })?;
    tree.insert_at(Task { id: "list".into(), parent: None }, Place::<&str>::LastRoot)?;
    for id in ["c", "b", "a"] {
        tree.insert_at(Task { id: id.into(), parent: None }, Place::Last("list"))?;
    }
    Ok(tree)
}

/// Each node as its depth and id, depth first.
fn format_forest(tree: &Tree<Task>) -> Result<String> {
    let visits = tree.walk_forest_typed(u32::MAX)?;
    visits.map(|visit| visit.map(|visit| format!("{}{}", visit.depth, visit.node.id))).collect()
}

#[test]
fn replacement_that_omits_order_field_is_rejected() -> Result<()> {
    let db = Database::temporary()?;
    let tree = create_task_tree(&db)?;
    let tasks = tree.collection();
    for id in ["a", "list"] {
        let (task, filter) = (tasks.get(id)?.unwrap(), doc! { "_id": id });
        let replacement = doc! { "parent": task.parent.clone() };
        let command = doc! { "findAndModify": "tasks", "query": &filter, "update": replacement };
        for message in [
            tasks.save(&task).unwrap_err().to_string(),
            tasks.replace_one(&filter, &task).unwrap_err().to_string(),
            tasks.find_one_and_replace(&filter, &task).unwrap_err().to_string(),
            refusal(&db, command).1,
        ] {
            assert!(message.contains("omits position"), "{message}");
        }
    }
    assert_eq!(format_forest(&tree)?, "0list1c1b1a");

    // An explicit null or `$unset` clears the position, after which the field can be omitted.
    tasks
        .clone_with_type::<Document>()
        .save(doc! { "_id": "b", "parent": "list", "position": null })?;
    tasks.update("a", doc! { "$unset": { "position": 1 } })?;
    for id in ["a", "b"] {
        tasks.save(tasks.get(id)?.unwrap())?;
    }
    assert_eq!(format_forest(&tree)?, "0list1a1b1c");
    assert_sound(&db);
    Ok(())
}

#[test]
fn replacement_that_omits_closure_link_field_is_rejected() -> Result<()> {
    let (db, parts) = fresh();
    let name = parts.create_index(doc! { "key": { "parents": "closure" } })?;
    let graph = parts.closure(&name);
    parts.insert_many([doc! { "_id": "bike" }, doc! { "_id": "wheel" }])?;
    graph.link("wheel", "bike")?;
    let message = parts.save(doc! { "_id": "wheel" }).unwrap_err().to_string();
    assert!(message.contains("omits parents"), "{message}");
    assert_eq!(graph.descendant_count("bike")?, 1);

    parts.save(doc! { "_id": "wheel", "parents": [] })?;
    parts.save(doc! { "_id": "wheel" })?;
    assert_eq!(graph.descendant_count("bike")?, 0);
    assert_sound(&db);
    Ok(())
}

#[test]
fn node_id_and_place_id_can_differ_in_type() -> Result<()> {
    let tree = create_task_tree(&Database::temporary()?)?;
    let id = String::from("a");
    tree.move_to(&id, Place::Under("b"))?;
    tree.move_to("c", Place::After(id.clone()))?;
    tree.copy_subtree(&id, Place::First("list"), |_| "d")?;
    assert_eq!(format_forest(&tree)?, "0list1d1b2a2c");
    tree.move_to(&id, Place::FirstRoot)?;
    tree.move_to("c", Place::from_parent(Some(&id)))?;
    tree.move_to(String::from("b"), Place::from_parent(None::<&str>))?;
    assert_eq!((tree.depth("b")?, tree.depth("c")?), (0, 1));
    Ok(())
}

#[test]
fn walks_yield_typed_nodes() -> Result<()> {
    let db = Database::temporary()?;
    let tree = create_task_tree(&db)?;
    tree.move_to("a", Place::Under("b"))?;
    let visits = tree.walk_typed("list", 1)?.collect::<Result<Vec<_>>>()?;
    let actual = Vec::from_iter(visits.iter().map(|it| (&*it.node.id, it.depth, it.has_children)));
    assert_eq!(actual, [("list", 0, true), ("c", 1, false), ("b", 1, true)]);
    assert!(matches!(tree.walk_typed("unknown", 1), Err(Error::NotFound(_))));

    let snapshot = db.snapshot();
    let decoded = tree.with(&snapshot).walk("list", 1)?.map(|visit| visit?.decode::<Task>());
    let expected = Vec::from_iter(visits.into_iter().map(|visit| visit.node));
    assert_eq!(decoded.collect::<Result<Vec<_>>>()?, expected);
    Ok(())
}

#[test]
fn returned_ids_decode_as_caller_type() -> Result<()> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct NodeId(u64);

    let (_db, nodes) = fresh();
    let tree = nodes.ensure_tree("parent")?;
    let graph = nodes.closure(&nodes.create_index(doc! { "key": { "parent": "closure" } })?);
    let inserted: NodeId = nodes.insert_one(doc! { "_id": 1 })?.inserted_id.decode()?;
    let upsert = || nodes.modify(doc! { "_id": 2 }).upsert(true).replace_one(doc! { "parent": 1 });
    let actual: [NodeId; 6] = [
        inserted,
        upsert()?.upserted_id.decode()?.unwrap(),
        tree.insert_at(doc! { "_id": 3 }, Place::Under(2))?.decode()?,
        tree.copy_subtree(3, Place::Root, |id| id.decode::<u64>().unwrap() + 1)?.decode()?,
        tree.ensure_path("name", &["a"], |_| doc! { "_id": 5 })?.decode()?,
        nodes.save(doc! { "_id": 6 })?.decode()?,
    ];
    assert_eq!(actual, [1, 2, 3, 4, 5, 6].map(NodeId));
    assert_eq!(upsert()?.upserted_id.decode::<NodeId>()?, None);
    assert_eq!(graph.descendant_ids(1)?.decode::<NodeId>()?, [NodeId(2), NodeId(3)]);
    assert_eq!(graph.ancestor_ids(3)?.decode::<u8>()?, [2, 1]);

    let generated = nodes.insert_one(doc! {})?.inserted_id;
    assert_eq!(Some(generated.decode::<ObjectId>()?), generated.as_object_id());
    assert!(matches!(generated.decode::<NodeId>(), Err(Error::Conversion { .. })));
    Ok(())
}
