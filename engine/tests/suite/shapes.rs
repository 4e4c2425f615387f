//! Documents that are stored by shape, compared with the BSON that was inserted.

use std::collections::BTreeMap;
use std::fs;

use cladedb::bson::{Bson, Document, RawDocumentBuf, Regex};
use cladedb::{Collection, Database, DocRef, Options, Result, doc};
use fastrand::Rng;

use crate::support::{assert_sound, fresh, get_first_seed};

/// The BSON of each document, by `_id`.
type Model = BTreeMap<i32, Vec<u8>>;

type IntegerComparison = fn(&i64, &i64) -> bool;

fn generate_value(rng: &mut Rng) -> Bson {
    match rng.u8(..12) {
        0..3 => rng.i32(..).into(),
        3 => rng.i64(..).into(),
        4 => Bson::Null,
        5..8 => "é".repeat(rng.usize(..20)).into(),
        8 => doc! { "inner": rng.bool() }.into(),
        9 => vec![rng.f64(), rng.f64()].into(),
        10 => "x".repeat(if rng.u8(..20) == 0 { 70_000 } else { 2_500 }).into(),
        _ => Regex { pattern: "a".try_into().unwrap(), options: "".try_into().unwrap() }.into(),
    }
}

/// The names and types combine into many more shapes than a collection can have.
fn generate_document(id: i32, rng: &mut Rng) -> Document {
    let mut document = doc! { "_id": id };
    for _ in 0..rng.usize(..4) {
        let name = rng.choice(["a", "b", "long_name_1", "long_name_2"]).unwrap();
        document.insert(name, generate_value(rng));
    }
    document
}

#[track_caller]
fn assert_matches_model(db: &Database, model: &Model) -> Result<()> {
    let snapshot = db.snapshot();
    let collection = snapshot.collection::<RawDocumentBuf>("c");
    let expected: Vec<&[u8]> = model.values().map(Vec::as_slice).collect();
    let query = || collection.find(doc! {}).sort(doc! { "_id": 1 });
    let decoded = query().run()?.collect::<Result<Vec<_>>>()?;
    assert!(decoded.iter().map(|it| it.as_bytes()).eq(expected.iter().copied()));
    for (id, bytes) in model {
        assert_eq!(collection.get_raw(id)?.map(DocRef::as_bytes), Some(&bytes[..]));
    }
    assert_sound(db);
    Ok(())
}

#[test]
fn documents_round_trip_past_the_shape_limit() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let (mut rng, mut model) = (Rng::with_seed(get_first_seed()), Model::new());
    let db = Database::open(directory.path())?;
    db.transaction(|transaction| {
        let collection = db.collection::<Document>("c");
        for _ in 0..1500 {
            let id = rng.i32(0..1000);
            let document = generate_document(id, &mut rng);
            if model.insert(id, document.to_vec()?).is_some() {
                collection.with(transaction).replace_one(doc! { "_id": id }, document)?;
            } else {
                collection.with(transaction).insert_one(document)?;
            }
        }
        Result::Ok(())
    })?;
    assert_matches_model(&db, &model)?;
    db.close()?;
    Database::compact(directory.path(), &Options::new())?;
    assert_matches_model(&Database::open(directory.path())?, &model)
}

#[test]
fn field_names_are_stored_once() -> Result<()> {
    let (db, collection) = fresh();
    let name = "n".repeat(200);
    collection.insert_many((0..2000).map(|id| doc! { "_id": id, &name: id }))?;
    assert!(db.stats()?.collections[0].bytes < 2000 * 30);
    Ok(())
}

#[test]
fn rollback_removes_new_shapes() -> Result<()> {
    let (db, collection) = fresh();
    collection.insert_one(doc! { "_id": 0 })?;
    let transaction = db.begin()?;
    for id in 1..300 {
        collection.with(&transaction).insert_one(doc! { "_id": id, format!("f{id}"): 1 })?;
    }
    drop(transaction);
    let name = "n".repeat(200);
    collection.insert_many((1..1000).map(|id| doc! { "_id": id, &name: "text" }))?;
    assert_eq!(collection.get(1)?, Some(doc! { "_id": 1, &name: "text" }));
    assert!(db.stats()?.collections[0].bytes < 1000 * 50);
    assert_sound(&db);
    Ok(())
}

#[test]
fn either_copy_of_a_shape_is_enough() -> Result<()> {
    // The array's record has the names without separators, and the signature has type tags.
    for copy in [&b"_idunique_name"[..], b"\0\x10unique"] {
        let directory = tempfile::tempdir().unwrap();
        let expected: Vec<_> = (0..10).map(|id| doc! { "_id": id, "unique_name": id }).collect();
        let db = Database::open(directory.path())?;
        db.collection::<Document>("c").insert_many(&expected)?;
        db.close()?;

        let path = directory.path().join("data.clade");
        let mut data = fs::read(&path).unwrap();
        let offsets: Vec<_> = (0..data.len()).filter(|&it| data[it..].starts_with(copy)).collect();
        assert!(!offsets.is_empty());
        offsets.into_iter().for_each(|offset| data[offset + 4] ^= 1);
        fs::write(&path, data).unwrap();

        let db = Database::open(directory.path())?;
        let report = db.check()?;
        assert_eq!(report.problems[0].collection.as_deref(), Some("c"), "{report:?}");
        let mut salvaged = Vec::new();
        db.salvage("c", |document| document?.to_document().map(|it| salvaged.push(it)))?;
        assert_eq!(salvaged, expected);
        db.close()?;

        Database::compact(directory.path(), &Options::new())?;
        let db = Database::open(directory.path())?;
        let collection: Collection<Document> = db.collection("c");
        assert_eq!(crate::support::all(&collection), expected);
        assert_sound(&db);
    }
    Ok(())
}

#[test]
fn compaction_prefers_frequent_shapes() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let db = Database::open(directory.path())?;
    let (collection, name) = (db.collection::<Document>("c"), "n".repeat(700));
    collection.insert_many((0..300).map(|id| doc! { "_id": id, format!("f{id}"): 1 }))?;
    collection.insert_many((300..2300).map(|id| doc! { "_id": id, &name: 1 }))?;
    let bytes_before = db.stats()?.collections[0].bytes;
    drop(collection);
    db.close()?;
    Database::compact(directory.path(), &Options::new())?;
    let db = Database::open(directory.path())?;
    assert!(db.stats()?.collections[0].bytes < bytes_before - 2000 * 650);
    assert_sound(&db);
    Ok(())
}

#[test]
fn largest_document_round_trips_beside_shaped_ones() -> Result<()> {
    let (db, collection) = fresh();
    let overhead = doc! { "_id": 0, "text": "" }.to_vec()?.len();
    let mut model = Model::new();
    // The shaped form ends at 64 KiB.
    for (id, size) in (0..).zip([100, 64 << 10, (64 << 10) + 1, 16 << 20]) {
        let document = doc! { "_id": id, "text": "x".repeat(size - overhead) };
        model.insert(id, document.to_vec()?);
        collection.insert_one(document)?;
    }
    assert_matches_model(&db, &model)
}

#[test]
fn batch_filter_agrees_with_model() -> Result<()> {
    let (_db, collection) = fresh();
    let mut rng = Rng::with_seed(get_first_seed());
    let integers = [i64::MIN, -1, 0, 1, 2, i64::MAX];
    // Each document has the numbers that a comparison of `n` tests, and a kind.
    let mut model: Vec<(Vec<i64>, &str)> = Vec::new();
    let documents = (0..700).map(|id| {
        let (integer, small) = (rng.choice(integers).unwrap(), rng.i32(-1..3));
        let kind = rng.choice(["a", "b"]).unwrap();
        let mut document = doc! { "_id": id, "kind": kind };
        let (value, numbers): (Option<Bson>, _) = match rng.u8(..10) {
            0..4 => (Some(integer.into()), vec![integer]),
            4 | 5 => (Some(small.into()), vec![small.into()]),
            6 => (Some(f64::from(small).into()), vec![small.into()]),
            7 => (Some(vec![integer, 1].into()), vec![integer, 1]),
            8 => (Some("1".into()), vec![]),
            _ => (None, vec![]),
        };
        document.extend(value.map(|value| ("n".to_owned(), value)));
        if rng.u8(..10) == 0 {
            // A name of this length keeps the document as BSON.
            document.insert("p".repeat(900), 1);
        }
        model.push((numbers, kind));
        document
    });
    collection.insert_many(documents)?;
    let comparisons: [(_, IntegerComparison); 5] = [
        ("$eq", i64::eq),
        ("$lt", i64::lt),
        ("$lte", i64::le),
        ("$gt", i64::gt),
        ("$gte", i64::ge),
    ];
    for (operator, compare) in comparisons {
        for operand in integers {
            let filter = doc! { "kind": "a", "n": { operator: operand } };
            let found = collection.find(&filter).run()?;
            let actual = found.map(|it| Ok(it?.get_i32("_id")?)).collect::<Result<Vec<_>>>()?;
            let expected = (0..).zip(&model).filter(|(_, (numbers, kind))| {
                *kind == "a" && numbers.iter().any(|number| compare(number, &operand))
            });
            assert_eq!(actual, expected.map(|(id, _)| id).collect::<Vec<_>>(), "{filter}");
        }
    }
    Ok(())
}

#[test]
fn fixed_width_updates_keep_types_and_indexes() -> Result<()> {
    let (db, collection) = fresh();
    collection.create_index(doc! { "key": { "a": 1 } })?;
    collection.insert_one(doc! { "_id": 1, "name": "x", "a": 1, "b": 2.5 })?;
    let wide = i64::from(i32::MAX) + 8;
    for (update, modified_count, a, b) in [
        (doc! { "$set": { "a": 7 }, "$inc": { "b": 1 } }, 1, Bson::Int32(7), 3.5),
        (doc! { "$set": { "a": 7 }, "$inc": { "b": 0 } }, 0, Bson::Int32(7), 3.5),
        (doc! { "$inc": { "a": 1 } }, 1, Bson::Int32(8), 3.5),
        (doc! { "$inc": { "a": i32::MAX } }, 1, Bson::Int64(wide), 3.5),
        (doc! { "$set": { "a": 0.5 }, "$mul": { "b": 2 } }, 1, Bson::Double(0.5), 7.0),
    ] {
        let result = collection.update_one(doc! { "_id": 1 }, &update)?;
        assert_eq!(result.modified_count, modified_count, "{update}");
        let expected = doc! { "_id": 1, "name": "x", "a": &a, "b": b };
        assert_eq!(collection.find_one(doc! { "a": a })?, Some(expected));
    }
    assert!(collection.update_one(doc! { "_id": 1 }, doc! { "$inc": { "_id": 1 } }).is_err());
    assert_sound(&db);
    Ok(())
}

#[test]
fn format_1_documents_mix_with_shaped_ones() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    for name in ["data.clade", "log.clade"] {
        let source = format!("{}/tests/fixtures/format-1/{name}", env!("CARGO_MANIFEST_DIR"));
        fs::copy(source, directory.path().join(name)).unwrap();
    }
    let list_nodes = |db: &Database| crate::support::all(&db.collection("nodes"));
    let db = Database::open(directory.path())?;
    let mut expected = list_nodes(&db);
    let (filter, update) = (doc! { "_id": { "$gte": 60 } }, doc! { "$set": { "extra": 1 } });
    let result = db.collection::<Document>("nodes").update_many(filter, update)?;
    assert_eq!(result.modified_count, 50);
    expected[60..].iter_mut().for_each(|node| _ = node.insert("extra", 1));
    assert_eq!(list_nodes(&db), expected);
    assert_sound(&db);
    db.close()?;

    Database::compact(directory.path(), &Options::new())?;
    let db = Database::open(directory.path())?;
    assert_eq!(list_nodes(&db), expected);
    assert_sound(&db);
    // Only BSON has a type tag and a name before each value.
    let data = fs::read(directory.path().join("data.clade")).unwrap();
    assert!(data.windows(6).filter(|bytes| bytes == b"\x02path\0").count() < 10);
    Ok(())
}
