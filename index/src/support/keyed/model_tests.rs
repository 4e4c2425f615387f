//! Checks every offer of the kinds built on keys against a test of each document.

use bson::{Bson, DateTime, Document, doc};
use fastrand::Rng;

use crate::contract::change::Change;
use crate::contract::definition::Definition;
use crate::contract::index::IndexKind;
use crate::contract::offer::{Comparison, Condition, Offer, Request, Segments, Test};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::path::{Path, PathMatch};
use crate::error::{Error, Result};
use crate::kinds::interval::IntervalKind;
use crate::kinds::ordered::OrderedKind;
use crate::kinds::prefix::PrefixKind;
use crate::storage::{Direction, RowId};
use crate::testing::collection::MemoryCollection;

const COMPARISONS: [Comparison; 4] =
    [Comparison::Less, Comparison::AtMost, Comparison::Greater, Comparison::AtLeast];

fn passes(test: &Test<'_>, found: PathMatch<'_>) -> bool {
    let value = found.value().unwrap_or(ValueRef::NULL);
    let between = |upper: &str, lower: &str, operand: &Segments<'_>| {
        let split = |path| str::split(path, operand.separator).filter(|it| !it.is_empty());
        let (upper, lower): (Vec<_>, Vec<_>) = (split(upper).collect(), split(lower).collect());
        let depths = operand.min_depth..=operand.max_depth;
        lower.strip_prefix(&upper[..]).is_some_and(|rest| depths.contains(&(rest.len() as u32)))
    };
    match (test, value.as_str()) {
        (Test::Compares(comparison, operand), _) => {
            let order = value.compare(*operand);
            let is_beyond = order.is_gt() == comparison.is_lower_bound();
            value.bracket() == operand.bracket()
                && value.is_nan() == operand.is_nan()
                && if order.is_eq() { comparison.is_inclusive() } else { is_beyond }
        }
        (Test::Exists, _) => found.value().is_some(),
        (Test::Regex { pattern, .. }, Some(text)) => match pattern.strip_prefix('^') {
            Some(prefix) => text.starts_with(prefix),
            None => text.contains(pattern),
        },
        (Test::Under(it), Some(text)) => it.starts.iter().any(|start| between(start, text, it)),
        (Test::Above(it), Some(text)) => it.starts.iter().any(|start| between(text, start, it)),
        _ => test.values().is_some_and(|values| values.contains(&value)),
    }
}

fn meets(document: DocRef<'_>, condition: &Condition<'_>) -> bool {
    let path = Path::parse(condition.path).unwrap();
    path.any(document, |found, _| passes(&condition.test, found))
}

fn drain(offer: Offer<'_>) -> Result<(Vec<RowId>, u64)> {
    let (mut stream, mut rows) = (offer.open()?, Vec::new());
    loop {
        let before = rows.len();
        stream.fill(&mut rows, 7)?;
        if rows.len() == before {
            return Ok((rows, stream.keys_examined()));
        }
    }
}

/// Returns the number of offers.
fn check_offers(collection: &MemoryCollection, request: &Request<'_>, seed: u64) -> Result<usize> {
    let context = collection.read();
    let offers = collection.index().offers(context, request)?;
    let count = offers.len();
    for offer in offers {
        let facts = *offer.facts();
        let (rows, _) = drain(offer)?;
        let place = format!("seed {seed}, {request:?}, {facts:?}");
        assert!(!facts.is_counted || facts.rows == rows.len() as u64, "count; {place}");
        assert!(!facts.rows_ascend || rows.is_sorted(), "row order; {place}");
        let sort_values = |row: &RowId| -> Vec<_> {
            let document = context.document(*row).unwrap();
            let fields = request.order()[..facts.sorted_fields].iter();
            fields
                .map(|(path, direction)| {
                    let value = path.get(document).unwrap_or(ValueRef::NULL);
                    let ascends = *direction == Direction::Ascending;
                    (ascends.then_some(value), std::cmp::Reverse(value))
                })
                .collect()
        };
        assert!(rows.is_sorted_by_key(sort_values), "order; {place}");
        let is_totally_ordered = rows.is_sorted_by_key(|row| (sort_values(row), *row));
        assert!(!facts.ties_ascend || is_totally_ordered, "tie order; {place}");
        for item in context.documents(0)? {
            let (row, document) = item?;
            let times = rows.iter().filter(|it| **it == row).count();
            let failed = request.conditions().iter().enumerate();
            let failed = failed.filter(|(_, it)| !meets(document, it)).map(|(at, _)| 1 << at);
            let allowed = match failed.sum::<u64>() {
                0 => 1..=1,
                failed if failed & facts.settled != 0 => 0..=0,
                _ => 0..=1,
            };
            assert!(
                allowed.contains(&times),
                "{:?} came {times}x; {place}",
                document.to_document()
            );
        }
    }
    Ok(count)
}

/// Edits a collection at random, and asks it random requests in between.
fn exercise(
    kind: &dyn IndexKind,
    definitions: &[Document],
    value: impl Fn(&mut Rng) -> Bson,
    test: impl for<'v> Fn(&mut Rng, &'v [Value]) -> Test<'v>,
) -> Result<()> {
    let paths = ["a", "b"].map(|name| Path::parse(name).unwrap());
    let mut offers = 0;
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let definition = &definitions[seed as usize % definitions.len()];
        let mut collection = MemoryCollection::open(kind, definition)?;
        let is_tidy = random.bool();
        for round in 0..3 {
            for _ in 0..60 {
                let id = random.i32(0..120);
                let mut document = doc! {"_id": id};
                for name in ["a", "b"] {
                    match random.u8(..if is_tidy { 10 } else { 13 }) {
                        ..10 => document.insert(name, value(random)),
                        10 => None,
                        _ => {
                            let elements: Vec<_> =
                                (0..random.u8(..4)).map(|_| value(random)).collect();
                            document.insert(name, elements)
                        }
                    };
                }
                let outcome = match collection.row_of(id) {
                    Ok(_) if random.bool() => collection.delete(id),
                    Ok(_) => collection.update(&document),
                    Err(_) => collection.insert(&document).map(drop),
                };
                match outcome {
                    Err(Error::InvalidDocument(_) | Error::DuplicateKey { .. }) => {}
                    outcome => outcome?,
                }
            }
            assert_eq!(collection.verify()?, [""; 0], "seed {seed}");
            if round == 1 {
                collection.rebuild()?;
            }
            for _ in 0..25 {
                let values = (0..9).map(|_| Value::from_bson(&value(random)));
                let values = values.collect::<Result<Vec<_>>>()?;
                let conditions: Vec<_> = (values.chunks(3).take(random.usize(..4)))
                    .map(|values| {
                        Condition::new(paths[random.usize(..2)].as_str(), test(random, values))
                    })
                    .collect();
                let directions = [Direction::Ascending, Direction::Descending];
                let order = paths.each_ref().map(|path| (path, directions[random.usize(..2)]));
                let order = &order[random.usize(..3)..];
                let request = Request::new(&conditions).with_order(order);
                let request = request.with_limit(random.bool().then_some(1));
                offers += check_offers(&collection, &request, seed)?;
            }
        }
    }
    assert!(offers > 1000, "only {offers} offers were checked");
    Ok(())
}

fn ordinary_test<'v>(random: &mut Rng, values: &'v [Value]) -> Test<'v> {
    match random.u8(..9) {
        0 | 1 => Test::Equals(values[0].as_ref()),
        2 => Test::In(values[random.usize(..4)..].iter().map(Value::as_ref).collect()),
        3 => Test::Exists,
        _ => Test::Compares(COMPARISONS[random.usize(..4)], values[0].as_ref()),
    }
}

#[test]
fn ordered_offers_agree_with_the_documents() -> Result<()> {
    let definitions = [
        doc! {"key": {"a": 1}},
        doc! {"key": {"a": -1}, "sparse": true},
        doc! {"key": {"a": 1, "b": -1}},
        doc! {"key": {"b": -1, "a": 1}, "sparse": true},
        doc! {"key": {"a": -1, "b": -1}, "unique": true},
    ];
    let value = |random: &mut Rng| match random.u8(..12) {
        0 => Bson::Null,
        1 => [f64::NAN, f64::INFINITY, -0.5, 255.0][random.usize(..4)].into(),
        2 | 3 => ["", "a", "a\0", "ab"][random.usize(..4)].into(),
        _ => [-1, 0, 1, 2, 255, 256][random.usize(..6)].into(),
    };
    exercise(&OrderedKind, &definitions, value, ordinary_test)
}

#[test]
fn interval_offers_agree_with_the_documents() -> Result<()> {
    let definitions = [doc! {"key": {"a": "interval", "b": "interval"}}];
    let value = |random: &mut Rng| match random.u8(..40) {
        0 => Bson::Null,
        1 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0][random.usize(..4)].into(),
        2 => ((1 << 60) + random.i64(-2..3)).into(),
        3..8 => DateTime::from_millis([i64::MIN, -1, 0, 1, 2, i64::MAX][random.usize(..6)]).into(),
        _ => (f64::from(random.i32(-8..40)) / 2.0).into(),
    };
    exercise(&IntervalKind, &definitions, value, ordinary_test)
}

#[test]
fn prefix_offers_agree_with_the_documents() -> Result<()> {
    let definitions =
        [doc! {"key": {"a": "prefix"}}, doc! {"key": {"a": "prefix"}, "separator": "//"}];
    let long = "x".repeat(300);
    let value = |random: &mut Rng| {
        let pieces = ["/", "/", "//", "/a", "/a", "/b", "a", "é", &long];
        let text: String = (0..random.u8(..6)).map(|_| pieces[random.usize(..9)]).collect();
        Bson::from(if random.u8(..5) == 0 { format!("^{text}") } else { text })
    };
    exercise(&PrefixKind, &definitions, value, |random, values| {
        let mut texts: Vec<_> = values.iter().filter_map(|it| it.as_ref().as_str()).collect();
        texts.truncate([1, 1, 3][random.usize(..3)]);
        let mut operand = Segments::new(texts, ["/", "/", "//"][random.usize(..3)]);
        operand.min_depth = random.u32(..3);
        operand.max_depth = [0, 1, 2, u32::MAX][random.usize(..4)];
        match random.u8(..7) {
            0 => Test::Equals(values[0].as_ref()),
            1 | 2 => Test::Regex { pattern: operand.starts[0], options: "" },
            3 | 4 => Test::Under(operand),
            _ => Test::Above(operand),
        }
    })
}

#[test]
fn intervals_cost_their_result_however_deep_they_nest() -> Result<()> {
    // Two chains side by side: every interval of the first ends just before those of the second.
    const DEPTH: i32 = 5000;
    let chain = |from| (0..DEPTH).map(move |at| (from + at, from + 2 * DEPTH - 1 - at));
    let intervals = chain(0).chain(chain(2 * DEPTH)).enumerate();
    let definition = doc! {"key": {"a": "interval", "b": "interval"}};
    let mut collection = MemoryCollection::open(&IntervalKind, &definition)?;
    collection.load(intervals.map(|(id, (a, b))| doc! {"_id": id as i32, "a": a, "b": b}))?;

    let (at_most, at_least) = (Comparison::AtMost, Comparison::AtLeast);
    let cases = [
        ("containing", (at_most, 2 * DEPTH + 4), (at_least, 4 * DEPTH - 5), 5),
        ("overlapping", (at_most, 2 * DEPTH + 2), (at_least, 2 * DEPTH - 3), 6),
        ("within", (at_least, 0), (at_most, DEPTH + 9), 10),
    ];
    for (name, left, right, expected) in cases {
        let operands = [left.1, right.1].map(Value::from);
        let conditions = [
            Condition::new("a", Test::Compares(left.0, operands[0].as_ref())),
            Condition::new("b", Test::Compares(right.0, operands[1].as_ref())),
        ];
        let offers = collection.index().offers(collection.read(), &Request::new(&conditions))?;
        let (rows, keys) = drain(offers.into_iter().min_by_key(|it| it.facts().keys).unwrap())?;
        assert_eq!(rows.len(), expected, "{name}");
        assert!(keys < 80, "{name} read {keys} keys");
    }
    Ok(())
}

#[test]
fn an_index_stops_being_multikey_with_its_last_array() -> Result<()> {
    let mut collection = MemoryCollection::open(&OrderedKind, &doc! {"key": {"a": 1}})?;
    collection.load((0..100).map(|id| doc! {"_id": id, "a": id}))?;
    let path = Path::parse("a")?;
    let order = [(&path, Direction::Ascending)];
    let sorts = |collection: &MemoryCollection| {
        let request = Request::new(&[]).with_order(&order);
        collection.index().offers(collection.read(), &request).map(|offers| !offers.is_empty())
    };
    assert!(sorts(&collection)?);
    collection.update(&doc! {"_id": 5, "a": [1, 2]})?;
    assert!(!sorts(&collection)?);
    collection.delete(5)?;
    assert!(sorts(&collection)?);
    Ok(())
}

#[test]
fn an_index_steps_aside_for_a_document_that_it_was_not_asked_to_admit() -> Result<()> {
    let index = OrderedKind.open(&Definition::new("ab", &doc! {"key": {"a": 1, "b": 1}}))?;
    let mut collection = MemoryCollection::open(&OrderedKind, &doc! {"key": {"a": 1, "b": 1}})?;
    let bytes = DocBuilder::encode(&doc! {"_id": 1, "a": [1], "b": [1]})?;
    let (parallel, one) = (Some(DocRef::stored(&bytes)), Value::from(1));
    let conditions = [Condition::new("a", Test::Equals(one.as_ref()))];
    for (change, offers) in
        [(Change::new(0, None, parallel), 0), (Change::new(0, parallel, None), 1)]
    {
        index.apply(&mut collection.write(), &change)?;
        assert_eq!(index.offers(collection.read(), &Request::new(&conditions))?.len(), offers);
    }
    Ok(())
}

#[test]
fn keys_that_would_dwarf_their_document_are_refused() -> Result<()> {
    let mut collection = MemoryCollection::open(&OrderedKind, &doc! {"key": {"a": 1, "b": 1}})?;
    let document = doc! {"_id": 1, "a": "x".repeat(1 << 20), "b": (0..1000).collect::<Vec<_>>()};
    assert!(matches!(collection.insert(&document), Err(Error::LimitExceeded(_))));
    assert_eq!(collection.read().document_count()?, 0);
    Ok(())
}

#[test]
fn malformed_definitions_are_refused_by_name() {
    let cases: [(&dyn IndexKind, _, _); 8] = [
        (&OrderedKind, doc! {"key": {}}, "key"),
        (&OrderedKind, doc! {"key": {"a": 0}}, "1 or -1"),
        (&OrderedKind, doc! {"key": {"a": 1}, "uniq": true}, "uniq"),
        (&OrderedKind, doc! {"key": {"a": 1}, "unique": "yes"}, "unique"),
        (&OrderedKind, doc! {"key": {"a": 1}, "sparse": 1, "partialFilterExpression": {}}, "both"),
        (&PrefixKind, doc! {"key": {"a": "prefix"}, "separator": ""}, "separator"),
        (&PrefixKind, doc! {"key": {"a": "prefix", "b": 1}}, "1 field"),
        (&IntervalKind, doc! {"key": {"a": "interval"}}, "2 field"),
    ];
    for (kind, definition, cause) in cases {
        let error = MemoryCollection::open(kind, &definition).err().map(|error| error.to_string());
        assert!(
            error.as_ref().is_some_and(|error| error.contains(cause)),
            "{definition}: {error:?}"
        );
    }
}
