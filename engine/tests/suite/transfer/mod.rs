//! Import and export.

mod ambiguities;
mod dumps;
mod export;
mod hierarchies;
mod json;
#[cfg(feature = "spreadsheets")]
mod spreadsheets;
mod tables;

use cladedb::bson::{Bson, Document, doc};
use cladedb::transfer::{Import, ImportReport};
use cladedb::{Database, Error};

const COLLECTION: &str = "items";

#[track_caller]
fn run_import(options: Import, content: impl AsRef<[u8]>) -> (Database, ImportReport) {
    let db = Database::temporary().unwrap();
    let report = options.run(&db, COLLECTION, content.as_ref()).unwrap();
    (db, report)
}

/// The documents of an import, by `_id`.
#[track_caller]
fn import_documents(options: Import, content: impl AsRef<[u8]>) -> Vec<Document> {
    find_sorted(&run_import(options, content).0, doc! { "_id": 1 })
}

fn find_sorted(db: &Database, order: Document) -> Vec<Document> {
    db.collection(COLLECTION).find(doc! {}).sort(order).run().unwrap().map(Result::unwrap).collect()
}

/// The tree in depth-first order, as each node's label behind a dash for each ancestor.
fn format_tree(db: &Database, label: &str) -> Vec<String> {
    let items = db.collection::<Document>(COLLECTION);
    let fields = doc! { label: 1, "depth": { "$meta": "depth" } };
    let nodes = items.find(doc! {}).sort(doc! { "$tree": 1 }).projection(fields).run().unwrap();
    let text = |value: &Bson| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let line = |node: Document| {
        let depth: usize = text(&node["depth"]).parse().unwrap();
        format!("{}{}", "-".repeat(depth), text(&node[label]))
    };
    nodes.map(Result::unwrap).map(line).collect()
}

/// Asserts that the import fails at `line` with all of `words` in its message, and leaves nothing.
#[track_caller]
fn assert_rejected(options: Import, content: impl AsRef<[u8]>, line: Option<u64>, words: &[&str]) {
    let db = Database::temporary().unwrap();
    let error = options.run(&db, COLLECTION, content.as_ref()).unwrap_err();
    let message = error.to_string();
    assert!(matches!(error, Error::Import { line: at, .. } if at == line), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert_eq!(db.list_collection_names(), [""; 0]);
}
