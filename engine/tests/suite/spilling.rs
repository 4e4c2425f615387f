//! Operators that exceed the memory budget give the results that they give within it.

use std::path::Path;

use cladedb::bson::{Bson, Document};
use cladedb::{Collection, Database, Durability, Error, Options, Result, doc};

const DOCUMENT_COUNT: i32 = 3000;
const SMALL_BUDGET: usize = 128 << 10;

/// The documents take 3 MB, so their temporary files are written to disk.
fn create_database(
    directory: &Path,
    memory_budget: usize,
) -> Result<(Database, Collection<Document>)> {
    let db =
        Options::new().durability(Durability::Os).memory_budget(memory_budget).open(directory)?;
    let items = db.collection("items");
    let mut random = fastrand::Rng::with_seed(1);
    items.insert_many((0..DOCUMENT_COUNT).map(|id| {
        let number = random.i32(0..1200);
        let key: Bson = match random.u8(0..5) {
            0 => f64::from(number).into(),
            1 => format!("{number:0200}").into(),
            2 => vec![number, number + 1].into(),
            3 if number < 20 => Bson::Null,
            _ => number.into(),
        };
        doc! { "_id": id, "key": key, "rank": id % 5, "text": format!("{id:1000}") }
    }))?;
    Ok((db, items))
}

fn run_pipeline(items: &Collection<Document>, stages: &[Document]) -> Result<Vec<Document>> {
    items.aggregate(stages).run()?.collect()
}

fn list_file_names(directory: &Path) -> Vec<std::ffi::OsString> {
    let mut names: Vec<_> =
        directory.read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
    names.sort();
    names
}

#[test]
fn spilled_operators_equal_in_memory_operators() -> Result<()> {
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (_, small) = create_database(directories[0].path(), SMALL_BUDGET)?;
    let (_, large) = create_database(directories[1].path(), 256 << 20)?;
    let file_names = list_file_names(directories[0].path());
    let pipelines = [
        vec![
            doc! { "$group": { "_id": "$key", "ids": { "$push": "$_id" }, "first": { "$first": "$text" }, "last": { "$last": "$_id" }, "n": { "$sum": 0.1 } } },
        ],
        vec![doc! { "$group": { "_id": "$rank", "texts": { "$push": "$text" } } }],
        vec![doc! { "$group": { "_id": null, "texts": { "$addToSet": "$text" } } }],
        vec![doc! { "$set": {} }, doc! { "$sort": { "rank": -1 } }],
        vec![
            doc! { "$set": {} },
            doc! { "$sort": { "key": 1 } },
            doc! { "$skip": 7 },
            doc! { "$limit": 900 },
        ],
        vec![
            doc! { "$limit": 600 },
            doc! { "$lookup": { "from": "items", "localField": "key", "foreignField": "key", "as": "same" } },
            doc! { "$project": { "ids": "$same._id" } },
        ],
    ];
    for stages in &pipelines {
        let expected = run_pipeline(&large, stages)?;
        assert!(!expected.is_empty() && run_pipeline(&small, stages)? == expected, "{stages:?}");
    }
    for field in ["key", "text"] {
        assert!(small.distinct(field, doc! {})? == large.distinct(field, doc! {})?, "{field}");
    }
    assert_eq!(list_file_names(directories[0].path()), file_names);
    Ok(())
}

#[test]
fn transaction_cursor_spills_and_allows_writes() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let (db, items) = create_database(directory.path(), SMALL_BUDGET)?;
    let expected = run_pipeline(&items, &[])?;
    let transaction = db.begin()?;
    let items = items.with(&transaction);
    items.update(0, doc! { "$set": { "rank": 1 } })?;
    items.update(0, doc! { "$set": { "rank": 0 } })?;
    let cursors = [items.find(doc! {}).run()?, items.aggregate([doc! { "$skip": 0 }]).run()?];
    for cursor in cursors {
        let mut results = Vec::new();
        for document in cursor {
            if results.len() % 1000 == 0 {
                items.delete(DOCUMENT_COUNT - 1 - results.len() as i32)?;
            }
            results.push(document?);
        }
        assert!(results == expected);
    }
    Ok(())
}

/// A removed directory fails the creation of the temporary file, as a full disk can.
#[test]
fn spill_failure_is_an_io_error_that_names_the_directory() -> Result<()> {
    let parent = tempfile::tempdir().unwrap();
    let (directory, moved) = (parent.path().join("db"), parent.path().join("moved"));
    let (_db, items) = create_database(&directory, SMALL_BUDGET)?;
    let stages = [doc! { "$group": { "_id": "$text" } }];
    std::fs::rename(&directory, &moved).unwrap();
    let result = run_pipeline(&items, &stages).map(|results| results.len());
    std::fs::rename(&moved, &directory).unwrap();
    assert!(matches!(&result, Err(Error::Io { path, .. }) if path.ends_with("db")), "{result:?}");
    assert_eq!(run_pipeline(&items, &stages)?.len(), DOCUMENT_COUNT as usize);
    Ok(())
}
