//! What the test modules share.

use cladedb::bson::{Bson, Document};
use cladedb::{Access, Collection, Database, doc};

/// A temporary database and its collection `c`.
pub fn fresh() -> (Database, Collection<Document>) {
    let db = Database::temporary().unwrap();
    let collection = db.collection("c");
    (db, collection)
}

/// The documents `{_id: n}`.
pub fn numbered(ids: impl IntoIterator<Item = i32>) -> impl Iterator<Item = Document> {
    ids.into_iter().map(|id| doc! { "_id": id })
}

/// Every document, in the order of `_id`.
pub fn all<A: Access>(collection: &Collection<Document, A>) -> Vec<Document> {
    collection.find(doc! {}).sort(doc! { "_id": 1 }).run().unwrap().map(Result::unwrap).collect()
}

/// Every `_id` of a collection whose ids are small integers, in order.
pub fn ids<A: Access>(collection: &Collection<Document, A>) -> Vec<i32> {
    all(collection).iter().map(|document| document.get_i32("_id").unwrap()).collect()
}

/// Runs a command that must succeed, and returns its reply.
#[track_caller]
pub fn run(db: &Database, command: Document) -> Document {
    let reply = db.run_command(&command);
    assert_eq!(reply.get("ok"), Some(&Bson::Int32(1)), "{command} gave {reply}");
    reply
}

/// Runs a command that must succeed, and returns the documents of its cursor.
#[track_caller]
pub fn first_batch(db: &Database, command: Document) -> Vec<Document> {
    let reply = run(db, command);
    let batch = reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap();
    batch.iter().map(|document| document.as_document().unwrap().clone()).collect()
}

/// Runs a command that must fail, and returns its code and message.
#[track_caller]
pub fn refusal(db: &Database, command: Document) -> (i32, String) {
    let reply = db.run_command(&command);
    assert_eq!(reply.get("ok"), Some(&Bson::Int32(0)), "{command} gave {reply}");
    (reply.get_i32("code").unwrap(), reply.get_str("errmsg").unwrap().to_owned())
}

/// Runs the integrity check, which must find nothing.
#[track_caller]
pub fn assert_sound(db: &Database) {
    let report = db.check().unwrap();
    assert!(report.is_ok(), "{report:?}");
}

/// Compares the results, a first page and the count under every plan with those of a scan.
#[track_caller]
pub fn assert_plans_match_scan(
    collection: &Collection<Document>,
    filter: &Document,
    sort: &Document,
    collation: &Document,
) {
    let find = |plan: i32| {
        collection.find(filter).sort(sort).collation(collation).hint(doc! { "$plan": plan })
    };
    let list = |plan, limit| {
        find(plan).limit(limit).run().map(|it| Vec::from_iter(it.map(|it| it.unwrap().to_string())))
    };
    let expected = list(0, 10_000).unwrap();
    for plan in 0.. {
        let context = format!("plan {plan} of {filter} by {sort} under {collation}");
        match list(plan, 10_000) {
            Err(cladedb::Error::IndexNotFound(_)) => break,
            found => assert_eq!(found.unwrap(), expected, "{context}"),
        }
        if let Ok(page) = list(plan, 5) {
            assert_eq!(page, expected[..expected.len().min(5)], "{context}");
        }
    }
    assert_eq!(
        collection.find(filter).collation(collation).count().unwrap(),
        expected.len() as u64,
        "{filter}"
    );
}

/// The number of documents that an explained query read.
pub fn get_examined_count(explanation: &Document) -> i64 {
    let count =
        explanation.get_document("executionStats").unwrap().get("totalDocsExamined").unwrap();
    count.as_i64().or(count.as_i32().map(i64::from)).unwrap()
}

/// The first seed of a randomized test: the environment variable `CLADEDB_SEED`, or 0.
pub fn get_first_seed() -> u64 {
    std::env::var("CLADEDB_SEED").map_or(0, |text| text.parse().expect("CLADEDB_SEED"))
}

/// Defines one test for each file stem, which calls `$check_file` with that stem.
#[cfg(feature = "transfer")]
macro_rules! define_file_tests {
    ($check_file:ident: $($file_stem:ident,)+) => {$(
        #[test]
        fn $file_stem() {
            $check_file(stringify!($file_stem));
        }
    )+};
}

#[cfg(feature = "transfer")]
pub(crate) use define_file_tests;
