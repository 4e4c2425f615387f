//! A forest kept the plainest way, and the comparison of every answer of the index with it.

use std::collections::BTreeMap;

use bson::{Bson, Document, doc};
use fastrand::Rng;

use super::nodes;
use crate::contract::hierarchy::{NodeProperty, Traversal, TraversalDirection};
use crate::contract::offer::{Condition, Request, Test};
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::storage::rows::RowIdStream;
use crate::storage::{Direction, RowId};
use crate::testing::collection::MemoryCollection;

#[derive(Clone, Copy, Debug)]
pub struct ModelNode {
    pub parent: Option<i32>,
    pub position: i32,
    pub size: Option<i32>,
}

#[derive(Clone, Default)]
pub struct TreeModel(pub BTreeMap<i32, ModelNode>);

impl TreeModel {
    pub fn document(&self, id: i32) -> Document {
        let ModelNode { parent, position, size } = self.0[&id];
        doc! { "_id": id, "parent": parent, "position": position, "size": size }
    }

    pub fn pick(&self, rng: &mut Rng) -> Option<i32> {
        rng.choice(self.0.keys()).copied()
    }

    /// The node and its ancestors, nearest first.
    pub fn path(&self, id: i32) -> Vec<i32> {
        std::iter::successors(Some(id), |id| self.0[id].parent).collect()
    }

    pub fn distance(&self, top: i32, id: i32) -> Option<u32> {
        self.path(id).iter().position(|&above| above == top).map(|levels| levels as u32)
    }

    /// Each id with its depth, in depth-first order.
    pub fn tour(&self) -> Vec<(i32, u32)> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (&id, node) in &self.0 {
            children.entry(node.parent).or_default().push((node.position, id));
        }
        children.values_mut().for_each(|siblings| siblings.sort_unstable_by(|a, b| b.cmp(a)));
        let below =
            |parent, depth| children.get(&parent).into_iter().flatten().map(move |c| (c.1, depth));
        let (mut tour, mut pending): (_, Vec<_>) = (Vec::new(), below(None, 0).collect());
        while let Some((id, depth)) = pending.pop() {
            tour.push((id, depth));
            pending.extend(below(Some(id), depth + 1));
        }
        tour
    }

    pub fn subtree(&self, top: i32) -> Vec<i32> {
        let tour = self.tour();
        let mut rest = tour.iter().skip_while(|(id, _)| *id != top);
        let depth = rest.next().unwrap().1;
        [top].into_iter().chain(rest.take_while(|node| node.1 > depth).map(|node| node.0)).collect()
    }

    /// Compares the whole order, and every kind of answer about some random nodes.
    pub fn compare(&self, collection: &MemoryCollection, rng: &mut Rng) {
        let (tour, nodes) = (self.tour(), nodes(collection));
        let (forest, read) =
            (collection.index().hierarchy().unwrap().forest().unwrap(), collection.read());
        let row = |id: i32| collection.row_of(id).unwrap();
        let mut order: Vec<RowId> = tour.iter().map(|node| row(node.0)).collect();
        assert_eq!(drain(forest.depth_first(read, Direction::Ascending).unwrap()), order);
        order.reverse();
        assert_eq!(drain(forest.depth_first(read, Direction::Descending).unwrap()), order);

        let (Some(a), Some(b)) = (self.pick(rng), self.pick(rng)) else { return };
        let (path, subtree) = (self.path(a), self.subtree(a));
        let above: Vec<RowId> = path[1..].iter().map(|&id| row(id)).collect();
        assert_eq!(nodes.ancestors(row(a), u32::MAX).unwrap()[..], above);
        assert_eq!(nodes.depth(row(a)).unwrap() as usize, above.len());
        for other in [b, *rng.choice(&path).unwrap(), *rng.choice(&subtree).unwrap()] {
            assert_eq!(nodes.distance(row(a), row(other)).unwrap(), self.distance(a, other));
            assert_eq!(nodes.distance(row(other), row(a)).unwrap(), self.distance(other, a));
            let common = self.path(other).into_iter().find(|id| path.contains(id));
            assert_eq!(nodes.lowest_common_ancestor(row(a), row(other)).unwrap(), common.map(row));
        }

        let sizes: Vec<i32> = subtree.iter().filter_map(|id| self.0[id].size).collect();
        let (count, sum) = (sizes.len() as i32, sizes.iter().sum::<i32>());
        let rollup = doc! { "count": count, "sum": sum, "min": sizes.iter().min(), "max": sizes.iter().max() };
        let meta = |meta| forest.meta(read, row(a), &meta).unwrap().as_ref().to_bson().unwrap();
        assert_eq!(meta(NodeProperty::Rollup(Path::parse("size").unwrap())), Bson::from(rollup));
        let before = tour.iter().position(|node| node.0 == a).unwrap();
        let closed = tour[..before].iter().filter(|node| !path.contains(&node.0)).count();
        let left = (before + closed + 1) as i32;
        assert_eq!(meta(NodeProperty::Left), left.into());
        assert_eq!(meta(NodeProperty::Right), (left + 2 * subtree.len() as i32 - 1).into());

        let last = rng.usize(..subtree.len());
        let position = match last {
            0 => Vec::new(),
            _ => nodes.get_page_position(Some(row(a)), row(subtree[last])).unwrap(),
        };
        let page = nodes.list_descendants_page(Some(row(a)), &position, usize::MAX).unwrap();
        assert_eq!(page, subtree[last + 1..].iter().map(|&id| row(id)).collect::<Vec<_>>());

        self.compare_reach(collection, &[a, b, path[path.len() / 2], a][..rng.usize(1..=4)], rng);
        self.compare_children(
            collection,
            &[path.get(1).copied(), Some(b), Some(-1)][..rng.usize(1..=3)],
        );
    }

    fn compare_reach(&self, collection: &MemoryCollection, starts: &[i32], rng: &mut Rng) {
        let values: Vec<Value> = starts.iter().map(|&id| id.into()).collect();
        let values: Vec<_> = values.iter().map(Value::as_ref).collect();
        let is_down = rng.bool();
        let mut reach = Traversal::new(
            &values,
            if is_down { TraversalDirection::Descendants } else { TraversalDirection::Ancestors },
        );
        reach.min_depth = rng.u32(0..3);
        reach.max_depth = if rng.bool() { u32::MAX } else { rng.u32(0..5) };
        let reached =
            collection.index().hierarchy().unwrap().reach(collection.read(), &reach).unwrap();
        let mut expected = Vec::new();
        for (id, _) in self.tour() {
            let distance =
                |&start| if is_down { self.distance(start, id) } else { self.distance(id, start) };
            let bounds = reach.min_depth..=reach.max_depth;
            let is_reached = starts.iter().filter_map(distance).any(|d| bounds.contains(&d));
            assert_eq!(
                reached.contains(Value::from(id).as_ref()).unwrap(),
                is_reached,
                "{id} {reach:?}"
            );
            expected.extend(is_reached.then(|| collection.row_of(id).unwrap()));
        }
        assert_eq!(drain(reached.rows().unwrap().unwrap()), expected, "{reach:?}");
        assert!(reached.count().is_none_or(|count| count == expected.len() as u64));
    }

    fn compare_children(&self, collection: &MemoryCollection, parents: &[Option<i32>]) {
        let values: Vec<Value> =
            parents.iter().map(|id| id.map_or(Value::null(), Value::from)).collect();
        let conditions =
            [Condition::new("parent", Test::In(values.iter().map(Value::as_ref).collect()))];
        let mut offers =
            collection.index().offers(collection.read(), &Request::new(&conditions)).unwrap();
        let mut rows = drain(offers.pop().unwrap().open().unwrap());
        let children = self.0.iter().filter(|(_, node)| parents.contains(&node.parent));
        let mut expected: Vec<RowId> =
            children.map(|(&id, _)| collection.row_of(id).unwrap()).collect();
        rows.sort_unstable();
        expected.sort_unstable();
        assert_eq!(rows, expected);
    }
}

fn drain(mut stream: Box<dyn RowIdStream + '_>) -> Vec<RowId> {
    let mut rows = Vec::new();
    loop {
        let before = rows.len();
        stream.fill(&mut rows, 7).unwrap();
        if rows.len() == before {
            return rows;
        }
    }
}
