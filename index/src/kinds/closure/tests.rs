//! The closure index against a model that walks the documents.

use std::collections::{BTreeMap, BTreeSet};

use bson::{Bson, Document, doc};
use fastrand::Rng;

use super::definition::ClosureIndex;
use super::header::ClosureHeader;
use super::{ClosureKind, block};
use crate::contract::hierarchy::{Hierarchy, ReachableSet};
use crate::contract::hierarchy::{Traversal, TraversalDirection};
use crate::contract::offer::{Condition, Request, Test};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::error::{Error, Result};
use crate::storage::RowId;
use crate::storage::rows::RowIdStream;
use crate::testing::collection::MemoryCollection;

fn open(options: Document) -> Result<MemoryCollection> {
    let mut definition = doc! {"key": {"to": "closure"}};
    definition.extend(options);
    MemoryCollection::open(&ClosureKind, &definition)
}

fn closure(collection: &MemoryCollection) -> &ClosureIndex {
    collection.index_as().expect("a closure index")
}

fn distance(
    collection: &MemoryCollection,
    ancestor: &str,
    descendant: &str,
) -> Result<Option<u32>> {
    let (ancestor, descendant) = (Value::from(ancestor), Value::from(descendant));
    closure(collection).distance(collection.read(), None, ancestor.as_ref(), descendant.as_ref())
}

fn assert_sound(collection: &MemoryCollection) {
    assert_eq!(collection.verify().expect("verify runs"), [""; 0]);
}

fn drain(mut stream: Box<dyn RowIdStream + '_>) -> Result<Vec<RowId>> {
    let mut rows = Vec::new();
    loop {
        let before = rows.len();
        stream.fill(&mut rows, 3)?;
        if rows.len() == before {
            rows.sort_unstable();
            return Ok(rows);
        }
    }
}

fn links_of(document: &Document) -> Vec<i32> {
    match document.get("to") {
        Some(Bson::Array(ids)) => ids.iter().filter_map(Bson::as_i32).collect(),
        other => other.and_then(Bson::as_i32).into_iter().collect(),
    }
}

/// A scope and an id.
type NodeName = (i32, i32);

#[derive(Clone, Copy, Debug)]
struct GraphShape {
    edges: bool,
    children: bool,
    scoped: bool,
    unlinks: bool,
}

/// The graph that some documents state.
struct ClosureModel {
    nodes: BTreeSet<NodeName>,
    /// Child and parent, between nodes that exist.
    edges: BTreeSet<(NodeName, NodeName)>,
    has_missing: bool,
}

impl ClosureModel {
    fn new<'a>(shape: GraphShape, documents: impl Iterator<Item = &'a Document>) -> Self {
        let (mut nodes, mut edges) = (BTreeSet::new(), BTreeSet::new());
        for document in documents {
            let scope = document.get_i32("scope").unwrap_or(0);
            let Ok(id) = document.get_i32(if shape.edges { "from" } else { "_id" }) else {
                continue;
            };
            nodes.insert((scope, id));
            for link in links_of(document) {
                nodes.extend(shape.edges.then_some((scope, link)));
                let (child, parent) = if shape.children { (link, id) } else { (id, link) };
                edges.insert(((scope, child), (scope, parent)));
            }
        }
        let stated = edges.len();
        edges.retain(|(child, parent)| nodes.contains(child) && nodes.contains(parent));
        Self { has_missing: edges.len() < stated, nodes, edges }
    }

    /// Shortest distances. The start is there only if it lies on a cycle.
    fn walk(&self, start: NodeName, toward: TraversalDirection) -> BTreeMap<NodeName, u32> {
        let (mut found, mut level) = (BTreeMap::new(), vec![start]);
        for distance in 1..=self.nodes.len() as u32 {
            let step = |&(child, parent)| match toward {
                TraversalDirection::Ancestors => level.contains(&child).then_some(parent),
                TraversalDirection::Descendants => level.contains(&parent).then_some(child),
            };
            level = self.edges.iter().filter_map(step).filter(|n| !found.contains_key(n)).collect();
            found.extend(level.iter().map(|node| (*node, distance)));
        }
        found
    }

    fn has_cycle(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| self.walk(*node, TraversalDirection::Ancestors).contains_key(node))
    }
}

const IDS: i32 = 12;

fn random_document(random: &mut Rng, shape: GraphShape, id: i32) -> Document {
    let mut document = doc! {"_id": id};
    if shape.scoped {
        document.insert("scope", i32::from(random.u8(..6) == 0));
    }
    if shape.edges && random.u8(..10) > 0 {
        document.insert("from", random.i32(0..IDS - 4));
    }
    let range = if random.u8(..4) == 0 { 0..IDS } else { 0..id.max(1) };
    match random.u8(..8) {
        0 => None,
        1 => document.insert("to", Bson::Null),
        2 | 3 => document.insert("to", random.i32(range)),
        _ => {
            let ids: Vec<_> = (0..random.u8(..4)).map(|_| random.i32(range.clone())).collect();
            document.insert("to", ids)
        }
    };
    document
}

fn compare_reach(collection: &MemoryCollection, shape: GraphShape, random: &mut Rng) -> Result<()> {
    let documents = collection.documents()?;
    let model = ClosureModel::new(shape, documents.iter());
    let scope = i32::from(shape.scoped && random.u8(..4) == 0);
    let starts: Vec<i32> = (0..[1, 1, 3][random.usize(..3)]).map(|_| random.i32(0..IDS)).collect();
    let toward =
        if random.bool() { TraversalDirection::Ancestors } else { TraversalDirection::Descendants };
    let depths = random.u32(..3)..=[0, 1, 2, u32::MAX, u32::MAX][random.usize(..5)];
    let mut expected = BTreeSet::new();
    for start in starts.iter().map(|id| (scope, *id)).filter(|node| model.nodes.contains(node)) {
        let found = model.walk(start, toward).into_iter().chain([(start, 0)]);
        expected.extend(found.filter(|(_, at)| depths.contains(at)).map(|((_, id), _)| id));
    }

    let (values, scope_value) = (starts.iter().map(|id| Value::from(*id)), Value::from(scope));
    let values: Vec<Value> = values.collect();
    let values: Vec<ValueRef<'_>> = values.iter().map(Value::as_ref).collect();
    let mut reach = Traversal::new(&values, toward);
    (reach.min_depth, reach.max_depth) = depths.into_inner();
    reach.scope = shape.scoped.then(|| scope_value.as_ref());
    let reached = closure(collection).reach(collection.read(), &reach)?;
    let mut listed = Vec::new();
    reached.for_each_id(&mut |id| {
        listed.extend(id.as_i64().map(|id| id as i32));
        Ok(())
    })?;
    listed.sort_unstable();
    assert_eq!(listed, Vec::from_iter(expected.iter().copied()), "{reach:?}");
    assert!(reached.count().is_none_or(|count| count == expected.len() as u64), "{reach:?}");
    for id in 0..IDS {
        assert_eq!(
            reached.contains(Value::from(id).as_ref())?,
            expected.contains(&id),
            "{reach:?}"
        );
    }

    let field = if shape.edges { "from" } else { "to" };
    let mut conditions = vec![Condition::new(field, Test::In(values.clone()))];
    conditions.extend(reach.scope.map(|scope| Condition::new("scope", Test::Equals(scope))));
    let offers = collection.index().offers(collection.read(), &Request::new(&conditions))?;
    assert!(model.has_missing || offers.len() == 1);
    let is_match = |document: &&Document| match shape.edges {
        true => {
            document.get_i32("from").is_ok_and(|id| starts.contains(&id))
                && document.get_i32("scope").unwrap_or(0) == scope
        }
        false => links_of(document).iter().any(|id| starts.contains(id)),
    };
    let matching =
        documents.iter().filter(is_match).map(|found| collection.row_of(found.get("_id")));
    let matching = matching.collect::<Result<Vec<RowId>>>()?;
    for offer in offers {
        assert_eq!(drain(offer.open()?)?, matching);
    }
    Ok(())
}

fn by_id(collection: &MemoryCollection) -> Result<BTreeMap<i32, Document>> {
    let entry = |document: Document| (document.get_i32("_id").expect("an id"), document);
    Ok(collection.documents()?.into_iter().map(entry).collect())
}

fn random_statement(
    collection: &mut MemoryCollection,
    shape: GraphShape,
    random: &mut Rng,
) -> Result<()> {
    let (mut after, id) = (by_id(collection)?, random.i32(0..IDS));
    if after.contains_key(&id) && random.u8(..4) == 0 {
        collection.delete(id)?;
    } else {
        let mut document = random_document(random, shape, id);
        let has_links = after.get(&id).is_some_and(|old| !links_of(old).is_empty());
        if has_links && !document.contains_key("to") {
            let error = collection.replace(&document).unwrap_err();
            assert!(error.to_string().contains("omits to"), "{error}");
            document.insert("to", Bson::Null);
        }
        let outcome = match after.insert(id, document.clone()) {
            Some(_) => collection.replace(&document),
            None => collection.insert(&document).map(drop),
        };
        let model = ClosureModel::new(shape, after.values());
        assert_eq!(outcome.is_err(), model.has_cycle(), "{document}: {outcome:?}");
        if let Err(error) = outcome {
            let Error::Cycle(ids) = error else { return Err(error) };
            let scope = document.get_i32("scope").unwrap_or(0);
            let names: Vec<NodeName> =
                ids.iter().flat_map(Bson::as_i32).map(|n| (scope, n)).collect();
            assert!(names.len() > 1 && names.first() == names.last(), "{ids:?}");
            assert!(names.windows(2).all(|pair| model.edges.contains(&(pair[0], pair[1]))));
        }
    }
    collection.follow_up()?;
    compare_reach(collection, shape, random)
}

#[test]
fn every_form_agrees_with_the_model() -> Result<()> {
    for seed in 0..64 {
        let [edges, children, scoped, unlinks] = [1, 2, 4, 8].map(|bit| seed & bit != 0);
        let shape = GraphShape { edges, children, scoped, unlinks: unlinks && !edges };
        println!("seed {seed}, {shape:?}");
        let mut options = doc! {"links": if children { "children" } else { "parents" }};
        options.extend(edges.then(|| ("node".into(), "from".into())));
        options.extend(scoped.then(|| ("scope".into(), "scope".into())));
        options.extend(shape.unlinks.then(|| ("onDelete".into(), "unlink".into())));
        let (mut collection, mut random) = (open(options)?, Rng::with_seed(seed));
        for step in 0..200 {
            let mut has_missing = false;
            let outcome = collection.transaction(|collection| {
                for _ in 0..random.u8(1..4) {
                    random_statement(collection, shape, &mut random)?;
                }
                has_missing = ClosureModel::new(shape, by_id(collection)?.values()).has_missing;
                Ok(())
            });
            match outcome {
                Err(Error::MissingParent { .. } | Error::HasChildren { .. }) if has_missing => {}
                outcome => assert_eq!(outcome.map(|()| has_missing).ok(), Some(false)),
            }
            if step % 50 == 49 {
                collection.rebuild()?;
            }
            assert_sound(&collection);
        }
    }
    Ok(())
}

#[test]
fn sets_of_many_blocks_survive_random_edits() -> Result<()> {
    const NODES: i32 = 500;
    for (seed, links) in [(0, "parents"), (1, "children")] {
        let mut random = Rng::with_seed(seed);
        let mut collection = open(doc! {"links": links, "onDelete": "unlink"})?;
        let mut ids: Vec<i32> = (0..NODES).collect();
        let document = |random: &mut Rng, id: i32| {
            let count = if id == 0 { 0 } else { [0, 1, 1, 1, 2, 3][random.usize(..6)] };
            let near = (id - 40).max(0)..id;
            doc! {"_id": id, "to": Vec::from_iter((0..count).map(|_| random.i32(near.clone())))}
        };
        random.shuffle(&mut ids);
        for &id in &ids {
            collection.insert(&document(&mut random, id))?;
        }
        for step in 0..300 {
            let id = random.i32(0..NODES);
            collection.replace(&document(&mut random, id))?;
            if step % 30 == 0 {
                assert_sound(&collection);
            }
        }
        let (context, index) = (collection.read(), closure(&collection));
        let mut longest = 0;
        for id in (0..NODES).map(Value::from) {
            let start = [id.as_ref()];
            for (min_depth, max_depth) in [(1, u32::MAX), (3, 9)] {
                let reach = Traversal {
                    min_depth,
                    max_depth,
                    ..Traversal::new(&start, TraversalDirection::Descendants)
                };
                let relatives = index.relatives(context, &reach)?;
                let rows = drain(relatives.nodes()?)?;
                assert_eq!(relatives.count(), Some(rows.len() as u64), "seed {seed}");
                assert!(
                    rows.iter().all(|row| matches!(relatives.contains_row(*row), Ok(Some(true))))
                );
                longest = longest.max(rows.len());
            }
        }
        assert!(longest > block::CAPACITY, "seed {seed}: {longest}");
        for (step, id) in ids.into_iter().enumerate() {
            collection.delete(id)?;
            collection.finish()?;
            if step % 50 == 0 {
                assert_sound(&collection);
            }
        }
        assert_eq!(collection.storage(), open(doc! {})?.storage(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_node_gains_and_loses_many_parents_one_at_a_time() -> Result<()> {
    let mut collection = open(doc! {"node": "from"})?;
    for id in 0..600 {
        collection.insert(&doc! {"_id": -id - 1, "from": id, "to": "top"})?;
        collection.insert(&doc! {"_id": id, "from": "leaf", "to": id})?;
    }
    assert_sound(&collection);
    for id in 0..599 {
        collection.delete(id)?;
    }
    assert_eq!(distance(&collection, "top", "leaf")?, Some(2));
    assert_sound(&collection);
    Ok(())
}

#[test]
fn leaves_are_listed_as_soon_as_they_are_inserted() -> Result<()> {
    let (mut collection, root) = (open(doc! {})?, Value::from(0));
    for (count, document) in chain(3 * super::header::MOST_RECENT_LEAVES as i32).enumerate() {
        collection.insert(&document)?;
        let start = [root.as_ref()];
        let below = closure(&collection).relatives(
            collection.read(),
            &Traversal::new(&start, TraversalDirection::Descendants),
        )?;
        let ids = below.documents()?.map(|document| Ok(document?.id().and_then(ValueRef::as_i64)));
        assert!(ids.collect::<Result<Vec<_>>>()?.into_iter().flatten().eq(1..=count as i64));
        assert_eq!(below.size()?, count as u64);
    }
    assert_sound(&collection);
    collection.finish()?;
    assert_eq!(ClosureHeader::read(collection.read())?.recent_leaves().len(), 0);
    assert_sound(&collection);
    Ok(())
}

#[test]
fn stacked_diamonds_overflow_nothing() -> Result<()> {
    let mut collection = open(doc! {})?;
    collection.insert(&doc! {"_id": "0"})?;
    for level in 0..70 {
        let sides = [format!("left {level}"), format!("right {level}")];
        for side in &sides {
            collection.insert(&doc! {"_id": side, "to": level.to_string()})?;
        }
        collection.insert(&doc! {"_id": (level + 1).to_string(), "to": &sides[..]})?;
    }
    collection.rebuild()?;
    collection.update(&doc! {"_id": "left 30"})?;
    assert_eq!(distance(&collection, "0", "70")?, Some(140));
    collection.update(&doc! {"_id": "right 30"})?;
    assert_eq!(distance(&collection, "0", "70")?, None);
    assert_sound(&collection);
    Ok(())
}

fn chain(length: i32) -> impl Iterator<Item = Document> {
    (0..length).map(|id| doc! {"_id": id, "to": (id > 0).then_some(id - 1)})
}

fn assert_too_many(outcome: Result<()>) {
    match outcome {
        Err(Error::LimitExceeded(message)) => assert!(message.contains("tree index"), "{message}"),
        other => panic!("expected the limit, got {other:?}"),
    }
}

#[test]
fn max_pairs_is_exact() -> Result<()> {
    // Five pairs, by six paths and with longest paths that add up to four.
    let diamond = || {
        [doc! {"_id": 0}, doc! {"_id": 1, "to": 0}, doc! {"_id": 2, "to": 0}]
            .into_iter()
            .chain([doc! {"_id": 3, "to": [1, 2]}])
    };
    let insert_all = |into: &mut MemoryCollection| {
        diamond().try_for_each(|document| into.insert(&document).map(drop))
    };
    assert_too_many(open(doc! {"maxPairs": 4})?.load(diamond()));
    assert_too_many(insert_all(&mut open(doc! {"maxPairs": 4})?));
    open(doc! {"maxPairs": 5})?.load(diamond())?;
    let mut full = open(doc! {"maxPairs": 5})?;
    insert_all(&mut full)?;
    full.update(&doc! {"_id": 3, "to": [0, 1, 2]})?;
    assert_eq!(closure(&full).pair_count(full.read())?, 5);
    Ok(())
}

#[test]
fn a_long_chain_is_refused_before_any_pair_is_written() -> Result<()> {
    let mut collection = open(doc! {})?;
    let encoded = chain(100_000).map(|document| DocBuilder::encode(&document));
    let encoded = encoded.collect::<Result<Vec<_>>>()?;
    let batch: Vec<DocRef<'_>> = encoded.iter().map(|bytes| DocRef::stored(bytes)).collect();
    assert_too_many(collection.index().admit_batch(&batch));
    collection.index().admit_batch(&batch[..10_000])?;
    assert_too_many(collection.load(chain(100_000)));
    assert!(collection.read().tree(0).is_empty()?);
    Ok(())
}

#[test]
fn a_bulk_build_names_a_cycle_or_a_missing_id() -> Result<()> {
    let documents = [("x", "a"), ("a", "b"), ("b", "c"), ("c", "a")];
    let documents = documents.map(|(id, to)| doc! {"_id": id, "to": to});
    let error = open(doc! {})?.load(documents.clone()).expect_err("a cycle");
    assert_eq!(error.to_string(), r#"this would close a cycle: "a" -> "b" -> "c" -> "a""#);
    let error = open(doc! {})?.load(documents[..2].to_vec()).expect_err("a missing id");
    assert_eq!(error.to_string(), r#""a" refers to "b", which does not exist"#);
    Ok(())
}

#[test]
fn deleting_a_parent_is_refused_or_unlinks_it() -> Result<()> {
    let documents =
        [doc! {"_id": 1}, doc! {"_id": 2, "to": 1}, doc! {"_id": 3, "to": [1, 2, 1.0, null]}];
    let mut refusing = open(doc! {})?;
    refusing.load(documents.clone())?;
    let outcome = refusing.transaction(|collection| collection.delete(2));
    assert!(matches!(outcome, Err(Error::HasChildren { .. })), "{outcome:?}");

    let mut unlinking = open(doc! {"onDelete": "unlink"})?;
    unlinking.load(documents)?;
    unlinking.transaction(|collection| collection.delete(1))?;
    assert_eq!(
        unlinking.documents()?,
        [doc! {"_id": 2, "to": null}, doc! {"_id": 3, "to": [2, null]}]
    );
    Ok(())
}

#[test]
fn verify_names_a_damaged_node() -> Result<()> {
    let mut collection = open(doc! {})?;
    collection.load(chain(3))?;
    collection.write().delete_range(0, &2_u32.to_be_bytes(), None)?;
    assert_eq!(collection.verify()?, ["the ancestors of 2 are wrong"]);
    collection.rebuild()?;
    assert_sound(&collection);
    Ok(())
}

#[test]
fn bad_definitions_and_documents_are_refused() -> Result<()> {
    for options in [
        doc! {"links": "siblings"},
        doc! {"onDelete": "cascade"},
        doc! {"onDelete": "unlink", "node": "from"},
        doc! {"maxPairs": -1},
        doc! {"maxPairs": 1.5},
        doc! {"node": "to"},
        doc! {"scope": 7},
        doc! {"unique": true},
    ] {
        assert!(matches!(open(options.clone()), Err(Error::InvalidArgument(_))), "{options}");
    }
    let mut collection = open(doc! {"node": "from", "scope": "scope"})?;
    for document in [doc! {"_id": 1, "from": [1, 2]}, doc! {"_id": 1, "from": 1, "scope": [1]}] {
        assert!(matches!(collection.insert(&document), Err(Error::InvalidDocument(_))));
    }
    assert!(matches!(distance(&collection, "a", "b"), Err(Error::InvalidArgument(_))));
    Ok(())
}
