//! Validation of a tree index's `orderBy` option.

use cladedb::bson::{Document, bson};
use cladedb::index::{Definition, Index, IndexKind};
use cladedb::{Options, Result, doc};
use cladedb_index::tree::TreeKind;

use crate::support::{assert_sound, fresh};

#[test]
fn declaration_rejects_order_by_with_a_direction() -> Result<()> {
    let (_db, nodes) = fresh();
    let rejected = bson!(["-score", "+score", "score desc", "score ASC"]);
    for order_by in rejected.as_array().unwrap() {
        let error = nodes.ensure_tree_with("parent", doc! { "orderBy": order_by }).unwrap_err();
        assert!(error.to_string().contains(r#"as in "orderBy": {"score": -1}"#), "{error}");
    }
    nodes.ensure_tree_with("parent", doc! { "orderBy": "high-score" }).map(drop)
}

/// The tree kind of release 0.1.0, which accepted any field name in `orderBy`.
struct UnvalidatedTreeKind;

impl IndexKind for UnvalidatedTreeKind {
    fn name(&self) -> &str {
        TreeKind.name()
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        TreeKind.open(definition)
    }
}

#[test]
fn stored_index_with_a_direction_in_order_by_stays_usable() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    {
        let db = Options::new().index_kind(UnvalidatedTreeKind).open(directory.path())?;
        let nodes = db.collection::<Document>("c");
        nodes.ensure_tree_with("parent", doc! { "orderBy": "-score" })?;
        nodes.insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "parent": 1 }])?;
    }
    for read_only in [true, false] {
        let db = Options::new().read_only(read_only).open(directory.path())?;
        let nodes = db.collection::<Document>("c");
        assert_eq!(nodes.tree("parent").descendant_count(1)?, 1);
        if !read_only {
            nodes.insert_one(doc! { "_id": 3, "parent": 2 })?;
            assert_eq!(nodes.tree("parent").descendant_count(1)?, 2);
        }
        assert_sound(&db);
    }
    Ok(())
}
