//! Ordered and tree indexes with a collation.

use cladedb::bson::{Document, bson};
use cladedb::index::key::Collation;
use cladedb::index::{Definition, Index, IndexKind};
use cladedb::{Cursor, Error, Options, Result, Value, doc};

use crate::support::{assert_sound, fresh};

pub fn make_natural_collation() -> Document {
    doc! { "locale": "en", "strength": 2, "numericOrdering": true }
}

pub fn get_names(documents: Cursor<Document>) -> Vec<String> {
    documents.map(|document| document.unwrap().get_str("name").unwrap().to_owned()).collect()
}

#[test]
fn keys_sort_as_values_compare() -> Result<()> {
    const PIECES: [&str; 16] =
        ["a", "A", "b", "é", "e\u{301}", "0", "1", "9", " ", "-", "ß", "ss", "å", "\0", "я", "中"];
    let mut rng = fastrand::Rng::with_seed(3);
    for specification in [
        make_natural_collation(),
        doc! { "locale": "sv", "strength": 1, "caseLevel": true },
        doc! { "locale": "de@collation=phonebook", "caseFirst": "upper", "strength": 5 },
        doc! { "locale": "fr_CA", "alternate": "shifted", "strength": 4, "backwards": true },
    ] {
        let collation =
            Collation::parse(Value::from_bson(&bson!(specification))?.as_ref())?.unwrap();
        for _ in 0..3000 {
            let [left, right] = [(); 2].map(|()| {
                Value::from(String::from_iter((0..rng.u8(..5)).map(|_| PIECES[rng.usize(..16)])))
            });
            let [left_key, right_key] = [&left, &right].map(|value| {
                let mut key = Vec::new();
                collation.encode(value.as_ref(), &mut key);
                key
            });
            let expected = collation.compare(left.as_ref(), right.as_ref());
            assert_eq!(left_key.cmp(&right_key), expected, "{left:?}, {right:?}, {collation:?}");
        }
    }
    Ok(())
}

#[test]
fn unique_index_rejects_names_that_differ_in_case() -> Result<()> {
    let (db, files) = fresh();
    let collation = make_natural_collation();
    files.create_index(doc! { "key": { "name": -1 }, "unique": true, "collation": collation })?;
    files.insert_many([doc! { "_id": 1, "name": "Read me" }, doc! { "name": "réad me" }])?;
    let result = files.insert_one(doc! { "name": "READ ME" });
    assert!(matches!(result, Err(Error::DuplicateKey { .. })), "{result:?}");
    files.update(1, doc! { "$set": { "name": "read me" } })?;
    assert_eq!(files.count_documents(doc! { "name": "READ ME" })?, 0);
    assert_eq!(files.count_documents(doc! { "name": "read me" })?, 1);
    assert_sound(&db);
    Ok(())
}

#[test]
fn tree_collation_orders_siblings_and_compares_names_but_not_ids() -> Result<()> {
    for order_by in [bson!("name"), bson!({ "absent": -1, "name": 1 })] {
        let (db, files) = fresh();
        files
            .insert_many([doc! { "_id": "d", "name": "Docs" }, doc! { "_id": "D", "name": "x" }])?;
        let options = doc! { "orderBy": order_by, "collation": make_natural_collation() };
        let tree = files.ensure_tree_with("parent", options)?;
        let names = ["Été.txt", "file 2.pdf", "File 10.PDF", "zebra"];
        files
            .insert_many([2, 0, 3, 1].map(|index| doc! { "parent": "d", "name": names[index] }))?;
        assert_eq!(get_names(tree.children("d")?), names);
        assert_eq!(tree.descendant_count("D")?, 0);
        assert!(tree.resolve("name", &["DOCS", "FILE 02.PDF"])?.is_some());
        assert!(tree.resolve("name", &["docs", "ete.txt"])?.is_none());
        assert_eq!(tree.ensure_path("name", &["docs"], |_| doc! {})?, bson!("d"));
        for (pattern, expected) in [
            ("docs/*.pdf", &names[1..3]),
            ("**/FILE 1*", &names[2..3]),
            ("*/[A-F]ile*", &names[1..3]),
            ("docs/{e\u{301}t?.*,none}", &names[..1]),
            ("docs/file 01*", &[]),
        ] {
            assert_eq!(get_names(tree.glob("name", pattern)?), expected, "{pattern}");
        }
        assert_sound(&db);
    }
    Ok(())
}

/// The tree kind under another version, which is how a change of the collator appears too.
struct OtherTreeKind;

impl IndexKind for OtherTreeKind {
    fn name(&self) -> &str {
        "tree"
    }

    fn version(&self) -> &str {
        "0"
    }

    fn open(&self, definition: &Definition<'_>) -> Result<Box<dyn Index>> {
        cladedb_index::tree::TreeKind.open(definition)
    }
}

#[test]
fn index_version_includes_the_collator_version() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let db = Options::new().index_kind(OtherTreeKind).open(directory.path())?;
    let options = doc! { "orderBy": "name", "collation": make_natural_collation() };
    db.collection::<Document>("c").ensure_tree_with("parent", options)?;
    db.collection::<Document>("c").insert_many(["a10", "A9"].map(|name| doc! { "name": name }))?;
    db.close()?;
    let list_roots = |read_only| {
        let db = Options::new().read_only(read_only).open(directory.path())?;
        db.collection::<Document>("c").tree("parent").roots().map(get_names)
    };
    let collation = Value::from_bson(&bson!(make_natural_collation()))?;
    let version = format!("1+{}", Collation::parse(collation.as_ref())?.unwrap().get_version());
    let error = list_roots(true).unwrap_err();
    assert!(matches!(&error, Error::IndexUnavailable(it) if it.contains(&version)), "{error}");
    assert_eq!(list_roots(false)?, ["A9", "a10"]);
    assert_eq!(list_roots(true)?, ["A9", "a10"]);
    Ok(())
}
