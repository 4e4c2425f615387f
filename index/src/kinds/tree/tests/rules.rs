//! What the index refuses, and the corners of ids and roll-ups.

use bson::{Bson, Decimal128, Document, bson, doc};

use super::{assert_sound, collection, nodes};
use crate::document::borrowed::DocRef;
use crate::document::builder::DocBuilder;
use crate::document::path::Path;
use crate::error::Error;
use crate::kinds::tree::TreeKind;
use crate::testing::collection::MemoryCollection;

fn node(id: impl Into<Bson>, parent: impl Into<Bson>) -> Document {
    doc! { "_id": id.into(), "parent": parent.into() }
}

fn loaded(options: Document, documents: impl IntoIterator<Item = Document>) -> MemoryCollection {
    let mut tree = collection(options, None);
    tree.load(documents).unwrap();
    tree
}

fn chain() -> [Document; 3] {
    [node("a", Bson::Null), node("b", "a"), node("c", "b")]
}

#[test]
fn bad_definitions_name_their_fault() {
    let key = doc! { "parent": "tree" };
    for (definition, fault) in [
        (doc! { "key": { "_id": "tree" } }, "_id"),
        (doc! { "key": &key, "orderBy": 1 }, "orderBy"),
        (doc! { "key": &key, "rollup": "size" }, "rollup"),
        (doc! { "key": &key, "rollup": vec!["size"; 9] }, "at most 8"),
        (doc! { "key": &key, "onDelete": "unlink" }, "onDelete"),
        (doc! { "key": &key, "unique": true }, "unique"),
    ] {
        let error = MemoryCollection::open(&TreeKind, &definition).err().unwrap();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn the_most_rollup_fields_fit() {
    let documents =
        (0..3000).map(|id| doc! { "_id": id, "parent": (id > 0).then_some(id / 3), "n": 2 });
    let tree = loaded(doc! { "rollup": vec!["n"; 8] }, documents);
    assert_sound(&tree);
    assert_eq!(nodes(&tree).rollup(0, &Path::parse("n").unwrap()).unwrap().sum, bson!(6000));
}

#[test]
fn a_cycle_is_named_however_it_closes() {
    let names = |error: Error| match error {
        Error::Cycle(ids) => Bson::Array(ids),
        other => panic!("{other}"),
    };
    let mut tree = loaded(doc! {}, chain());
    assert_eq!(names(tree.update(&node("a", "c")).unwrap_err()), bson!(["a", "c", "b", "a"]));
    assert_eq!(names(tree.insert(&node("d", "d")).unwrap_err()), bson!(["d", "d"]));
    tree.update(&node("a", "late")).unwrap();
    let error = tree.insert(&node("late", "c")).unwrap_err();
    assert_eq!(names(error), bson!(["late", "c", "b", "a", "late"]));

    let looped = [node("tail", "b"), node("a", "c"), node("b", "a"), node("c", "b")];
    let error = collection(doc! {}, None).load(looped).unwrap_err();
    assert_eq!(names(error), bson!(["b", "a", "c", "b"]));
}

#[test]
fn a_missing_parent_and_a_deleted_one_are_told_apart() {
    let mut tree = loaded(doc! {}, chain());
    let error = tree.transaction(|tree| tree.delete("b")).unwrap_err();
    assert!(error.to_string().starts_with(r#"cannot delete "b": "c""#), "{error}");
    let error = tree.transaction(|tree| tree.insert(&node("d", "x"))).unwrap_err();
    assert!(error.to_string().starts_with(r#""d" refers to "x""#), "{error}");
    let error = collection(doc! {}, None).load([node(1, 2)]).unwrap_err();
    assert!(matches!(error, Error::MissingParent { .. }), "{error}");

    tree.transaction(|tree| tree.delete("b").and_then(|()| tree.insert(&node("b", Bson::Null))))
        .unwrap();
    assert_sound(&tree);
}

#[test]
fn a_policy_never_touches_a_node_that_named_a_parent_after_its_deletion() {
    for policy in ["cascade", "adopt", "detach"] {
        let mut tree = loaded(doc! { "onDelete": policy }, chain());
        tree.delete("b").unwrap();
        tree.follow_up().unwrap();
        tree.insert(&node("d", "b")).unwrap();
        assert!(matches!(tree.finish(), Err(Error::MissingParent { .. })), "{policy}");
    }
}

#[test]
fn unusable_parents_and_forgetful_replacements_are_refused() {
    let mut tree = loaded(doc! {}, chain());
    let error = tree.insert(&node("d", vec!["a", "b"])).unwrap_err();
    assert!(error.to_string().contains("closure index"), "{error}");
    let error = tree.replace(&doc! { "_id": "c" }).unwrap_err();
    assert!(error.to_string().contains("omits parent"), "{error}");
    tree.replace(&doc! { "_id": "a" }).unwrap();
    tree.replace(&node("c", Bson::Null)).unwrap();
    assert_sound(&tree);
}

#[test]
fn equal_numbers_name_the_same_parent() {
    let decimal = |text: &str| Bson::Decimal128(text.parse::<Decimal128>().unwrap());
    let documents = [node(4, decimal("1.00")), node(3, 1.0), node(2.5, 1i64), node(1, Bson::Null)];
    let tree = loaded(doc! {}, documents.into_iter().chain([node(i64::MAX, decimal("2.5"))]));
    assert_sound(&tree);
    assert_eq!(nodes(&tree).walk(None, 0..=9).unwrap().into_rows().unwrap(), [3, 2, 4, 1, 0]);
}

#[test]
fn cluster_gives_depth_first_order() {
    let documents = [node("z", "b"), node("c", "a"), node("a", Bson::Null), node("b", "a")];
    let bytes = documents.map(|document| DocBuilder::encode(&document).unwrap());
    let documents: Vec<_> = bytes.iter().map(|bytes| DocRef::stored(bytes)).collect();
    let tree = collection(doc! {}, None);
    assert_eq!(tree.index().cluster(&documents).unwrap().order, [2, 3, 0, 1]);
    assert!(tree.index().cluster(&documents[..2]).is_none());
}

#[test]
fn summaries_and_documents_give_the_same_rollup() {
    let decimal = Bson::Decimal128("-7.5".parse().unwrap());
    let decimal_sum = Bson::Decimal128("-5.5".parse().unwrap());
    for (values, expected) in [
        (bson!(["text", null]), doc! { "count": 0, "sum": 0, "min": null, "max": null }),
        (bson!([1.0, 1i64, 1]), doc! { "count": 3, "sum": 3.0, "min": 1, "max": 1.0 }),
        (bson!([1e100, 0.5, -1e100]), doc! { "count": 3, "sum": 0.5, "min": -1e100, "max": 1e100 }),
        (
            bson!([i64::MAX, i64::MAX, -i64::MAX]),
            doc! { "count": 3, "sum": i64::MAX, "min": -i64::MAX, "max": i64::MAX },
        ),
        (bson!([2, &decimal]), doc! { "count": 2, "sum": &decimal_sum, "min": &decimal, "max": 2 }),
    ] {
        for options in [doc! {}, doc! { "rollup": ["n"] }] {
            let mut tree = collection(options, Some((4, 4)));
            for id in 0..40 {
                let value =
                    values.as_array().unwrap().get(id as usize / 10).filter(|_| id % 10 == 5);
                tree.insert(&doc! { "_id": id, "parent": (id > 0).then_some(0), "n": value })
                    .unwrap();
            }
            assert_sound(&tree);
            let rollup = nodes(&tree).rollup(0, &Path::parse("n").unwrap()).unwrap();
            assert_eq!(
                rollup.to_value().unwrap().as_ref().to_bson().unwrap(),
                Bson::from(&expected)
            );
        }
    }
}

#[test]
fn adopting_out_of_a_long_chain_takes_few_steps() {
    const LENGTH: i32 = 5000;
    let spine = (0..LENGTH).map(|id| node(id, (id > 0).then_some(id - 1)));
    let ribs = (0..LENGTH).map(|id| node(LENGTH + id, id));
    let mut tree = loaded(doc! { "onDelete": "adopt" }, spine.chain(ribs));
    tree.transaction(|tree| (1..LENGTH).try_for_each(|id| tree.delete(id))).unwrap();
    assert_sound(&tree);
    assert_eq!(nodes(&tree).children(Some(0)).unwrap().into_rows().unwrap().len(), LENGTH as usize);
}

#[test]
fn verify_names_a_damaged_node() {
    let mut tree = loaded(doc! {}, chain());
    tree.write().patch(crate::kinds::tree::layout::PARENTS, 2, 0, &[1]).unwrap();
    assert_eq!(tree.verify().unwrap(), [r#"node "c" has the wrong parent"#]);
    tree.rebuild().unwrap();
    assert_sound(&tree);
}

#[test]
fn verify_accepts_a_roll_up_of_infinity_and_a_decimal() {
    let decimal: bson::Decimal128 = "1.5".parse().unwrap();
    let mut tree = collection(doc! { "rollup": ["n"] }, None);
    for (id, value) in (0..).zip(bson::bson!([1, f64::INFINITY, decimal]).as_array().unwrap()) {
        tree.insert(&doc! { "_id": id, "n": value }).unwrap();
    }
    assert_sound(&tree);
}
