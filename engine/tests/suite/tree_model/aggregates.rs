//! Inherited values, and the totals of another collection's items.

use cladedb::bson::{Bson, Decimal128, Document};
use cladedb::{Result, doc};

use super::{Model, check_random_forests};
use crate::support::fresh;

impl Model {
    pub(super) fn find_inherited_acl(&self, id: i32) -> Option<Bson> {
        self.iter_lineage(id).find_map(|id| self.nodes[&id].acl).map(Bson::from)
    }

    /// Inserts items that name from zero to three nodes, and returns their nodes and quantities.
    pub(super) fn insert_random_items(&mut self) -> Result<Vec<(Vec<i32>, Option<i32>)>> {
        let (mut items, collection) = (Vec::new(), self.db.collection::<Document>("items"));
        for _ in 0..300 {
            let ids = Vec::from_iter((0..self.rng.u8(..4)).map(|_| self.choose_node()));
            let quantity = (self.rng.u8(..5) > 0).then(|| self.rng.i32(-50..50));
            let node = if let [id] = ids[..] { Bson::from(id) } else { ids.clone().into() };
            collection.insert_one(doc! { "node": node, "quantity": quantity })?;
            items.push((ids, quantity));
        }
        Ok(items)
    }
}

#[test]
fn inherited_values_follow_moves() -> Result<()> {
    check_random_forests(|model| {
        for _ in 0..20 {
            model.apply_random_writes(3)?;
            let id = model.choose_node();
            assert_eq!(model.tree.get_inherited(id, "acl")?, model.find_inherited_acl(id));
            for top in [0, id] {
                let expected = model.list_subtree(top).into_iter();
                let expected = expected.map(|id| (id, model.find_inherited_acl(id)));
                let found = model.tree.subtree_with_inherited(top, "acl")?.map(Result::unwrap);
                let found = found.map(|(node, acl)| (node.get_i32("_id").unwrap(), acl));
                assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
            }
        }
        Ok(())
    })
}

#[test]
fn item_totals_count_each_item_once_in_a_subtree() -> Result<()> {
    check_random_forests(|model| {
        let items = model.insert_random_items()?;
        model.apply_random_writes(40)?;
        let totals = model.tree.list_item_totals("items", "node", Some("quantity"))?;
        let ids = model.list_descendants(None);
        assert_eq!(totals.len(), ids.len());
        for (totals, id) in totals.into_iter().zip(ids) {
            let subtree = model.list_subtree(id);
            let items = items.iter().filter(|(ids, _)| ids.iter().any(|id| subtree.contains(id)));
            let numbers = items.clone().filter_map(|item| item.1);
            assert_eq!((totals.id, totals.item_count), (id.into(), items.count() as u64));
            assert_eq!(totals.depth as usize, model.iter_lineage(id).count() - 1);
            assert_eq!(totals.rollup.count, numbers.clone().count() as u64);
            assert_eq!(totals.rollup.sum, numbers.clone().sum::<i32>().into());
            assert_eq!(totals.rollup.min, numbers.clone().min().map(Bson::from));
            assert_eq!(totals.rollup.max, numbers.max().map(Bson::from));
            if id % 10 == 0 {
                assert_eq!(model.tree.count_items(id, "items", "node")?, totals.item_count);
                assert_eq!(
                    model.tree.rollup_items(id, "items", "node", "quantity")?,
                    totals.rollup
                );
            }
        }
        Ok(())
    })
}

#[test]
fn shared_item_keeps_its_exact_value_and_type() -> Result<()> {
    let (db, nodes) = fresh();
    let tree = nodes.ensure_tree("parent")?;
    nodes.insert_many((0..4).map(|id| doc! { "_id": id, "parent": (id > 0).then_some(0) }))?;
    let items = db.collection::<Document>("items");
    let decimal = Bson::from("0.10".parse::<Decimal128>().unwrap());
    for value in [i32::MIN.into(), i64::MIN.into(), 0.1.into(), f64::INFINITY.into(), decimal] {
        items.save(doc! { "_id": 1, "nodes": [1, 2, 3, 3], "value": &value })?;
        for totals in tree.list_item_totals("items", "nodes", Some("value"))? {
            assert_eq!((totals.item_count, &totals.rollup.sum), (1, &value));
        }
    }
    Ok(())
}
