//! Views against a model that sorts and groups BSON values directly.

use std::cmp::Ordering;

use bson::{Bson, Document, bson, doc};
use fastrand::Rng;

use super::reduce::Grouping;
use super::scan::RawViewRow;
use super::selection::Selection;
use super::{ViewIndex, ViewKind};
use crate::document::owned::Value;
use crate::error::{Error, Result};
use crate::storage::Direction;
use crate::testing::collection::MemoryCollection;

fn open(emit: Bson, reduce: &str) -> Result<MemoryCollection> {
    MemoryCollection::open(&ViewKind, &doc! {"key": {"v": "view"}, "emit": emit, "reduce": reduce})
}

fn view(collection: &MemoryCollection) -> &ViewIndex {
    collection.index_as().expect("a view")
}

/// Key, id and value.
type Triple = (Bson, Bson, Bson);

fn rows(collection: &MemoryCollection, selection: &Selection) -> Result<Vec<Triple>> {
    let triple =
        |row: RawViewRow<'_>| Ok((row.key.to_bson()?, row.id.to_bson()?, row.value.to_bson()?));
    view(collection).rows(collection.read(), selection)?.map(|row| triple(row?)).collect()
}

fn groups(
    collection: &MemoryCollection,
    selection: &Selection,
    grouping: Grouping,
) -> Result<Vec<(Bson, Bson)>> {
    let pair =
        |(key, value): (Value, Value)| Ok((key.as_ref().to_bson()?, value.as_ref().to_bson()?));
    view(collection).groups(collection.read(), selection, grouping)?.map(|it| pair(it?)).collect()
}

fn collate(left: &Bson, right: &Bson) -> Ordering {
    let rank = |value: &Bson| match value {
        Bson::Null => (0, 0.0),
        Bson::Boolean(flag) => (1, f64::from(*flag)),
        Bson::Int32(number) => (2, f64::from(*number)),
        Bson::Double(number) => (2, *number),
        Bson::String(_) => (3, 0.0),
        Bson::DateTime(_) => (4, 0.0),
        Bson::Array(_) => (5, 0.0),
        _ => (6, 0.0),
    };
    let in_turn = |left: &[Bson], right: &[Bson]| {
        let first = left.iter().zip(right).map(|(a, b)| collate(a, b)).find(|order| order.is_ne());
        first.unwrap_or(left.len().cmp(&right.len()))
    };
    let flat = |fields: &Document| -> Vec<Bson> {
        fields.iter().flat_map(|(name, value)| [name.into(), value.clone()]).collect()
    };
    match (left, right) {
        (Bson::String(left), Bson::String(right)) => left.chars().cmp(right.chars()),
        (Bson::Array(left), Bson::Array(right)) => in_turn(left, right),
        (Bson::Document(left), Bson::Document(right)) => in_turn(&flat(left), &flat(right)),
        _ => rank(left).partial_cmp(&rank(right)).expect("no NaN"),
    }
}

fn random_key(random: &mut Rng, depth: u8) -> Bson {
    match random.u8(..if depth == 2 { 8 } else { 16 }) {
        0 => Bson::Null,
        1 => random.bool().into(),
        2..5 => random.i32(-1..2).into(),
        5 => [-0.5, 1e30][random.usize(..2)].into(),
        6 => ["", "a", "a\0", "B", "\u{ffff}", "\u{10000}"][random.usize(..6)].into(),
        7 => bson::DateTime::from_millis(0).into(),
        8 => doc! {}.into(),
        9 => doc! {["", "a", "ab"][random.usize(..3)]: random_key(random, depth + 1)}.into(),
        10..13 if depth == 0 => bson!([1, random.i32(..) % 2]),
        _ => Vec::from_iter((0..random.u8(..3)).map(|_| random_key(random, depth + 1))).into(),
    }
}

fn random_document(random: &mut Rng, id: i32) -> Document {
    let items =
        (0..random.u8(..6)).map(|_| doc! {"k": random_key(random, 0), "n": random.i32(-9..9)});
    doc! {"_id": id, "items": Vec::from_iter(items)}
}

fn model_rows(documents: &[Document]) -> Vec<Triple> {
    let mut rows = Vec::new();
    for document in documents {
        for item in document.get_array("items").into_iter().flatten().flat_map(Bson::as_document) {
            let field = |from: &Document, name| from.get(name).cloned().unwrap_or_default();
            rows.push((field(item, "k"), field(document, "_id"), field(item, "n")));
        }
    }
    rows.sort_by(|left, right| collate(&left.0, &right.0).then(collate(&left.1, &right.1)));
    rows
}

fn compare_query(collection: &MemoryCollection, reduce: &str, random: &mut Rng) -> Result<()> {
    let mut expected = model_rows(&collection.documents()?);
    let mut selection = Selection { excludes_end: random.bool(), ..Selection::default() };
    let is_descending = random.bool();
    if is_descending {
        selection.direction = Direction::Descending;
        expected.reverse();
    }
    let order = |a: &Bson, b: &Bson| if is_descending { collate(b, a) } else { collate(a, b) };
    let [start, end] = [(); 2].map(|()| random.bool().then(|| random_key(random, 0)));
    if let Some(start) = &start {
        selection.start_key = Some(Value::from_bson(start)?);
        let id = Bson::from(random.i32(0..60));
        selection.start_id = random.bool().then(|| Value::from_bson(&id)).transpose()?;
        let by_id = |row: &Triple| selection.start_id.as_ref().map(|_| order(&row.1, &id));
        expected
            .retain(|row| order(&row.0, start).then(by_id(row).unwrap_or(Ordering::Equal)).is_ge());
    }
    if let Some(end) = &end {
        selection.end_key = Some(Value::from_bson(end)?);
        let most = if selection.excludes_end { Ordering::Less } else { Ordering::Equal };
        expected.retain(|row| order(&row.0, end) <= most);
    }
    if start.zip(end).is_some_and(|(start, end)| order(&start, &end).is_gt()) {
        assert!(matches!(rows(collection, &selection), Err(Error::InvalidArgument(_))));
        return Ok(());
    }
    if random.u8(..4) == 0 {
        selection.prefix = Some(vec![1.into()]);
        expected.retain(|row| row.0.as_array().is_some_and(|key| key.first() == Some(&1.into())));
    }
    let (skip, limit) = (random.usize(..3), if random.bool() { 999 } else { random.usize(..9) });
    (selection.skip, selection.limit) = (skip as u64, Some(limit as u64));
    let page: Vec<Triple> = expected.iter().skip(skip).take(limit).cloned().collect();
    assert_eq!(rows(collection, &selection)?, page, "{selection:?}");

    let level = [0, 1, 2, usize::MAX][random.usize(..4)];
    let cut = |key: &Bson| match key {
        _ if level == 0 => Bson::Null,
        Bson::Array(elements) => elements.iter().take(level).cloned().collect(),
        other => other.clone(),
    };
    let reduced = expected.chunk_by(|a, b| cut(&a.0) == cut(&b.0)).map(|group| {
        let numbers = || group.iter().flat_map(|row| row.2.as_i32());
        let (count, sum) = (group.len() as i32, numbers().sum::<i32>());
        let value = match reduce {
            "count" => count.into(),
            "sum" => sum.into(),
            _ => bson!({
                "sum": sum, "min": numbers().min(), "max": numbers().max(), "count": count,
                "sumsqr": numbers().map(|number| i64::from(number * number)).sum::<i64>(),
            }),
        };
        (cut(&group[0].0), value)
    });
    let grouping = if level == usize::MAX { Grouping::Exact } else { Grouping::Level(level) };
    let page: Vec<_> = reduced.skip(skip).take(limit).collect();
    assert_eq!(groups(collection, &selection, grouping)?, page, "{selection:?} {grouping:?}");
    Ok(())
}

#[test]
fn queries_agree_with_the_model_under_random_edits() -> Result<()> {
    for seed in 0..9 {
        println!("seed {seed}");
        let (reduce, mut random) =
            (["count", "sum", "stats"][seed % 3], Rng::with_seed(seed as u64));
        let rules = bson!([{"each": "items", "key": "$items.k", "value": "$items.n"}]);
        let mut collection = open(rules, reduce)?;
        collection.load((0..30).map(|id| random_document(&mut random, id)))?;
        for _ in 0..300 {
            let id = random.i32(0..60);
            match collection.row_of(id) {
                Ok(_) if random.u8(..5) == 0 => collection.delete(id)?,
                Ok(_) => collection.update(&random_document(&mut random, id))?,
                Err(_) => collection.insert(&random_document(&mut random, id)).map(drop)?,
            }
            compare_query(&collection, reduce, &mut random)?;
        }
        assert_eq!(collection.verify()?, [""; 0]);
        let edited = collection.storage().clone();
        collection.rebuild()?;
        assert!(edited == *collection.storage());
    }
    Ok(())
}

#[test]
fn templates_take_fields_elements_and_literals() -> Result<()> {
    let document = doc! {"_id": 1, "a": {"list": [{"x": 5}, {"y": 6}, 7]}, "one": "only"};
    let rules = bson!([
        {"key": [0, "$a.list.x", "$absent", {"$literal": "$a"}], "value": "$$ROOT"},
        {"each": "a.list", "key": [1, "$a.list.x"], "value": {"all": "$$ROOT.a.list.y"}},
        {"each": "one", "key": [2, "$one"]},
        {"each": "absent", "key": 3},
    ]);
    let mut collection = open(rules, "count")?;
    collection.insert(&document)?;
    let emitted = rows(&collection, &Selection::default())?;
    let emitted: Vec<_> = emitted.into_iter().map(|(key, _, value)| bson!([key, value])).collect();
    let expected = bson!([
        [[0, [5], null, "$a"], document],
        [[1, null], {"all": [6]}],
        [[1, null], {"all": [6]}],
        [[1, 5], {"all": [6]}],
        [[2, "only"], null],
    ]);
    assert_eq!(Bson::from(emitted), expected);
    Ok(())
}

#[test]
fn keys_come_in_their_order_with_linked_documents() -> Result<()> {
    let mut collection = open(bson!([{"key": "$_id", "value": "$link"}]), "count")?;
    collection.load((0..100).map(|id| doc! {"_id": id, "link": {"_id": 2 * id}}))?;
    collection.insert(&doc! {"_id": -1})?;
    let wanted: Vec<i32> = (-1..100).rev().chain([7]).collect();
    let keys = Some(wanted.iter().chain(&[555]).map(|id| Value::from(*id)).collect());
    let mut selection = Selection { keys, include_docs: true, ..Selection::default() };
    let mut expected: Vec<_> =
        wanted.iter().map(|id| (*id < 50).then_some((2 * id).max(-1))).collect();
    for direction in [Direction::Ascending, Direction::Descending] {
        selection.direction = direction;
        let found = view(&collection).rows(collection.read(), &selection)?;
        let id = |row: RawViewRow<'_>| Some(row.doc?.id()?.as_i64()? as i32);
        assert_eq!(found.map(|row| row.map(id)).collect::<Result<Vec<_>>>()?, expected);
        expected.reverse();
    }
    selection.include_docs = false;
    assert_eq!(groups(&collection, &selection, Grouping::Exact)?.len(), wanted.len());
    assert!(groups(&collection, &selection, Grouping::All).is_err());
    Ok(())
}

#[test]
fn sums_take_arrays_and_name_what_is_no_number() -> Result<()> {
    let mut collection = open(bson!([{"key": 0, "value": "$n"}]), "sum")?;
    collection.load([doc! {"_id": 1, "n": 1}, doc! {"_id": 2, "n": [2, 0.5]}])?;
    let total = |of: &MemoryCollection| groups(of, &Selection::default(), Grouping::All);
    assert_eq!(total(&collection)?, [(Bson::Null, bson!([3, 0.5]))]);
    collection.insert(&doc! {"_id": "odd", "n": "three"})?;
    assert!(total(&collection).expect_err("text").to_string().contains(r#"document "odd""#));
    Ok(())
}

#[test]
fn a_document_that_the_map_cannot_take_stops_queries_until_it_changes() -> Result<()> {
    let mut collection =
        open(bson!([{"each": "list", "key": "$list", "value": "$$ROOT"}]), "count")?;
    collection.insert(&doc! {"_id": 1, "list": Vec::from_iter(0..100_000)})?;
    assert_eq!(collection.verify()?, [""; 0]);
    let message = rows(&collection, &Selection::default()).expect_err("too much").to_string();
    assert!(message.contains("document 1") && message.contains("64 MiB"), "{message}");
    collection.update(&doc! {"_id": 1, "list": [1, 2]})?;
    assert_eq!(rows(&collection, &Selection::default())?.len(), 2);
    Ok(())
}

#[test]
fn bad_rules_are_refused() {
    let deep = (0..20).fold(Bson::Null, |inner, _| bson!([inner]));
    for rules in [
        bson!([]),
        bson!([1]),
        bson!([{"value": 1}]),
        bson!([{"key": 1, "keys": 2}]),
        bson!([{"key": "$"}]),
        bson!([{"key": "$$NOW"}]),
        bson!([{"key": {"$toLower": "$name"}}]),
        bson!([{"key": 1, "each": 2}]),
        bson!([{"key": 1, "when": true}]),
        bson!([{"key": deep}]),
    ] {
        assert!(matches!(open(rules.clone(), "sum"), Err(Error::InvalidArgument(_))), "{rules}");
    }
    assert!(open(bson!([{"key": 1}]), "median").is_err());
}
