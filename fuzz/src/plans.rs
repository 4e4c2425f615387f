//! Commands, with every plan of each query compared with a scan.

use bson::{Bson, Document, doc};
use cladedb::{Database, DocRef, Value};
use cladedb_index::DocBuilder;

use cladedb_generators::{QueryConfig, QueryGenerator};

const CONFIG: QueryConfig = QueryConfig { id_count: 24, nesting_period: 3, has_edge_cases: true };
const INTERNAL_ERROR: i64 = 1;
const INDEX_NOT_FOUND: i64 = 27;
/// Queries with many indexes have many more, which add time and little else.
const MOST_PLANS: i32 = 12;

/// The reply, or its error's code. No command may find the database inconsistent.
fn send_raw(db: &Database, command: &[u8]) -> Result<Value, i64> {
    let reply = db.run_command_raw(command);
    let reply = DocRef::validate_wrapped(&reply).unwrap();
    let reply_value = Value::from(cladedb::ValueRef::from(reply));
    match reply.get("code").and_then(|code| code.as_i64()) {
        Some(INTERNAL_ERROR) => panic!("{reply_value}"),
        Some(code) => Err(code),
        None => Ok(reply_value),
    }
}

fn send(db: &Database, command: &Document) -> Result<Value, i64> {
    send_raw(db, &DocBuilder::encode(command).unwrap())
}

/// The documents, values or count in a reply. Values are equal if a query cannot tell them apart.
fn results(reply: &Value, is_ordered: bool) -> Vec<Value> {
    let reply = reply.as_ref().as_document().unwrap();
    let batch = reply.get("cursor").and_then(|cursor| cursor.as_document()?.get("firstBatch"));
    let mut results: Vec<_> = match batch.or(reply.get("values")) {
        Some(array) => array.as_array().unwrap().map(Value::from).collect(),
        None => vec![reply.get("n").unwrap().into()],
    };
    if !is_ordered {
        results.sort();
    }
    results
}

fn compare_plans(db: &Database, command: &Document, is_ordered: bool) {
    let run = |plan: Option<i32>| {
        let mut command = command.clone();
        command.extend(plan.map(|plan| ("hint".to_owned(), Bson::from(doc! { "$plan": plan }))));
        send(db, &command).map(|reply| results(&reply, is_ordered))
    };
    let scanned = run(Some(0));
    if scanned.is_err() {
        return;
    }
    for plan in std::iter::once(None).chain((1..=MOST_PLANS).map(Some)) {
        let found = run(plan);
        if plan.is_some() && found == Err(INDEX_NOT_FOUND) {
            break;
        }
        let indexes = || db.collection::<Document>("c").list_indexes();
        assert_eq!(found, scanned, "plan {plan:?} of {command} with {:?}", indexes());
    }
}

/// A query, and whether it fixes the order of its results.
fn query(input: &mut QueryGenerator<'_>) -> (Document, bool) {
    let filter = input.generate_filter(2);
    let field = if input.is_one_in(5) { "$tree" } else { input.choose_path() };
    let sort = doc! { field: input.choose_item(&[1, -1]), "_id": input.choose_item(&[1, -1]) };
    match input.choose_index(6) {
        0 | 1 => (doc! { "find": "c", "filter": filter }, false),
        2 => (doc! { "count": "c", "query": filter }, true),
        3 => (doc! { "distinct": "c", "key": input.choose_path(), "query": filter }, false),
        4 => {
            let (skip, limit) = (input.choose_integer(3), input.choose_integer(6));
            let find =
                doc! { "find": "c", "filter": filter, "sort": sort, "skip": skip, "limit": limit };
            (find, true)
        }
        _ => {
            let mut pipeline = vec![doc! { "$match": filter }, doc! { "$sort": sort }];
            pipeline.extend(input.generate_list(3, QueryGenerator::generate_stage));
            (doc! { "aggregate": "c", "pipeline": pipeline }, true)
        }
    }
}

fn write(input: &mut QueryGenerator<'_>) -> Document {
    match input.choose_index(8) {
        0 | 1 => doc! { "createIndexes": "c", "indexes": [input.generate_index()] },
        2 => {
            doc! { "delete": "c", "deletes": [{ "q": input.generate_filter(0), "limit": input.choose_integer(2) }] }
        }
        3 => {
            let id = input.choose_id();
            let replacement =
                doc! { "q": { "_id": id }, "u": input.generate_document(id), "upsert": true };
            doc! { "update": "c", "updates": [replacement] }
        }
        4 => {
            doc! { "findAndModify": "c", "query": input.generate_filter(0), "update": input.generate_update() }
        }
        _ => {
            let update =
                doc! { "q": input.generate_filter(0), "u": input.generate_update(), "multi": true };
            doc! { "update": "c", "updates": [update] }
        }
    }
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let input = &mut QueryGenerator::new(bytes, CONFIG);
    let db = crate::options().open_temporary().unwrap();
    let collection = db.collection::<Document>("c");
    let on_delete = input.choose_item(&["adopt", "cascade", "detach"]);
    let tree = doc! { "key": { "parent": "tree" }, "name": "tree", "onDelete": on_delete, "rollup": ["a"] };
    collection.create_index(tree).unwrap();
    let closure = doc! { "key": { "parents": "closure" }, "name": "closure", "onDelete": "unlink" };
    collection.create_index(closure).unwrap();
    let documents: Vec<_> = (0..=input.choose_id()).map(|id| input.generate_document(id)).collect();
    collection.insert_many(documents).unwrap();
    for index in input.generate_list(4, QueryGenerator::generate_index) {
        drop(collection.create_index(index));
    }
    for _ in 0..24 {
        if !input.has_more() {
            break;
        }
        match input.choose_index(8) {
            0..5 => {
                let (command, is_ordered) = query(input);
                compare_plans(&db, &command, is_ordered);
            }
            5 | 6 => drop(send(&db, &write(input))),
            _ => {
                let command = if input.read_value() { write(input) } else { query(input).0 };
                let mut command = DocBuilder::encode(&command).unwrap();
                input.corrupt_bytes(&mut command);
                drop(send_raw(&db, &command));
            }
        }
    }
    crate::assert_sound(&db);
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    crate::noise(48, 2048)
}
