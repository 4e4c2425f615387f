//! One view of a tree index and of every form of closure index: roots, children and figures.

use std::collections::{BTreeMap, BTreeSet};

use cladedb::bson::{Bson, Document, doc};
use cladedb::index::{Path, SumAccumulator};
use cladedb::{Closure, Collection, DocRef, Error, Snapshot, Tree, Value, ValueRef};

use super::Args;
use crate::error::{CliError, Result};
use crate::resolve;

pub struct Node {
    pub label: Option<Value>,
    pub descendants: u64,
    pub sum: Option<Value>,
    /// The number of `--from` documents in the subtree.
    pub item_count: Option<u64>,
}

pub struct Siblings {
    pub ids: std::vec::IntoIter<Value>,
    /// How many more there are, past the limit.
    pub hidden: u64,
}

impl Siblings {
    fn first(limit: usize, ids: impl IntoIterator<Item = cladedb::Result<Value>>) -> Result<Self> {
        let mut ids = ids.into_iter();
        let shown = ids.by_ref().take(limit).collect::<cladedb::Result<Vec<_>>>()?;
        let hidden = ids.try_fold(0, |count, id| id.map(|_| count + 1))?;
        Ok(Self { ids: shown.into_iter(), hidden })
    }
}

enum Index<'s> {
    Tree(Tree<Document, &'s Snapshot>),
    Closure(Closure<Document, &'s Snapshot>),
}

pub struct Graph<'s> {
    collection: Collection<Document, &'s Snapshot>,
    definition: Document,
    index: Index<'s>,
    /// The filter that picks the documents of the chosen scope.
    scope: Document,
    label: Option<Path>,
    summed: Option<Path>,
    /// The sums of a tree that keeps no roll-up of the field.
    sums: BTreeMap<Value, Value>,
    /// With `--from`, the item count and the sum of `--sum` for each node.
    item_totals: BTreeMap<Value, (u64, Option<Value>)>,
}

impl<'s> Graph<'s> {
    pub fn open(snapshot: &'s Snapshot, args: &Args) -> Result<Self> {
        let collection = resolve::get_collection(snapshot, &args.collection)?;
        let definition = choose_index(&collection, args.index.as_deref())?;
        let name = definition.get_str("name").unwrap_or_default();
        let mut scope = Document::new();
        let index = match (key(&definition).1, definition.get_str("scope"), &args.scope) {
            ("tree", _, None) => Index::Tree(collection.tree(name)),
            (_, Err(_), None) => Index::Closure(collection.closure(name)),
            (_, Ok(field), Some(text)) => {
                let equals = |value: &Value| {
                    value.as_ref().to_bson().map(|it| doc! { field: { "$eq": it } })
                };
                let value = resolve::parse_id(text, |value| {
                    Ok(collection.find(equals(value)?).limit(1).count()? > 0)
                })?
                .ok_or_else(|| {
                    CliError::new(format_args!("no document has {text:?} in {field:?}"))
                })?;
                scope = equals(&value)?;
                Index::Closure(collection.closure(name).scope(value)?)
            }
            (_, Ok(field), None) => {
                return Err(CliError::new(format_args!(
                    "each {field:?} has its own graph; choose one with --scope"
                )));
            }
            (_, Err(_), Some(_)) => {
                return Err(CliError::new(format_args!("the index {name:?} has no scope")));
            }
        };
        let field = |name: &Option<String>| -> Result<Option<Path>> {
            let Some(name) = name else { return Ok(None) };
            match resolve::unknown_field(&collection, name)? {
                Some(message) => Err(CliError::new(message)),
                None => Ok(Some(Path::parse(name)?)),
            }
        };
        let label = field(&args.label)?;
        let (summed, item_totals) = match args.from.as_deref().zip(args.on.as_deref()) {
            Some((from, on)) => {
                (None, compute_item_totals(snapshot, &index, from, on, args.sum.as_deref())?)
            }
            None => (field(&args.sum)?, BTreeMap::new()),
        };
        Ok(Self {
            collection,
            definition,
            index,
            scope,
            label,
            summed,
            sums: BTreeMap::new(),
            item_totals,
        })
    }

    pub fn is_dag(&self) -> bool {
        matches!(self.index, Index::Closure(_))
    }

    /// The node that the user means by some text.
    pub fn find_node(&self, text: &str) -> Result<Value> {
        let exists = |id: &Value| match self.descendant_count(id) {
            Err(Error::NotFound(_)) => Ok(false),
            counted => counted.map(|_| true),
        };
        resolve::parse_id(text, exists)?.ok_or_else(|| {
            CliError::new(format_args!(
                "no node has the id {text:?}; leave it out to draw from the roots"
            ))
        })
    }

    fn descendant_count(&self, id: &Value) -> cladedb::Result<u64> {
        match &self.index {
            Index::Tree(tree) => tree.descendant_count(id),
            Index::Closure(closure) => closure.descendant_count(id),
        }
    }

    pub fn roots(&self, limit: usize) -> Result<Siblings> {
        let closure = match &self.index {
            Index::Tree(tree) => return Siblings::first(limit, tree.roots_raw()?.map(id_of)),
            Index::Closure(closure) => closure.depths(1..=1),
        };
        let mut ids = self
            .collection
            .distinct(self.definition.get_str("node").unwrap_or("_id"), &self.scope)?;
        if self.definition.contains_key("node") {
            ids.extend(self.collection.distinct(key(&self.definition).0, &self.scope)?);
        }
        let mut roots = BTreeSet::new();
        for id in ids.iter().filter(|id| **id != Bson::Null) {
            if closure.ancestor_ids(id)?.is_empty() {
                roots.insert(Value::from_bson(id)?);
            }
        }
        Siblings::first(limit, roots.into_iter().map(Ok))
    }

    pub fn children(&self, id: &Value, limit: usize) -> Result<Siblings> {
        match &self.index {
            Index::Tree(tree) => Siblings::first(limit, tree.children_raw(id)?.map(id_of)),
            Index::Closure(closure) => {
                let ids = closure.depths(1..=1).descendant_ids(id)?;
                let ids =
                    ids.iter().map(Value::from_bson).collect::<cladedb::Result<BTreeSet<_>>>()?;
                Siblings::first(limit, ids.into_iter().map(Ok))
            }
        }
    }

    pub fn describe(&self, id: &Value) -> Result<Node> {
        let label = match (&self.label, &self.index) {
            (None, _) => None,
            (Some(field), Index::Closure(closure)) if self.definition.contains_key("node") => {
                let edge = closure.depths(0..=0).descendants_raw(id)?.next().transpose()?;
                edge.and_then(|edge| field.get(edge))
            }
            (Some(field), _) => {
                self.collection.get_raw(id)?.and_then(|document| field.get(document))
            }
        };
        let label = label.filter(|label| !label.is_null()).map(Value::from);
        let sum = self.summed.as_ref().map(|field| self.sum(id, field)).transpose()?;
        let (item_count, item_sum) = self.item_totals.get(id).cloned().unzip();
        let descendants = self.descendant_count(id)?;
        Ok(Node { label, descendants, sum: sum.or(item_sum.flatten()), item_count })
    }

    fn sum(&self, id: &Value, field: &Path) -> Result<Value> {
        match (&self.index, self.sums.get(id)) {
            (_, Some(sum)) => Ok(sum.clone()),
            (Index::Tree(tree), None) => {
                Ok(Value::from_bson(&tree.rollup(id, field.as_str())?.sum)?)
            }
            (Index::Closure(closure), None) => {
                let mut sum = SumAccumulator::default();
                for document in closure.depths(0..).descendants_raw(id)? {
                    sum.add_value(field.get(document?).unwrap_or(ValueRef::NULL));
                }
                Ok(sum.to_value())
            }
        }
    }

    /// Without a roll-up, a sum takes a walk of the subtree, so one walk serves every node.
    pub fn prepare_sums(&mut self, start: Option<&Value>, most_depth: Option<usize>) -> Result {
        let (Index::Tree(tree), Some(field)) = (&self.index, &self.summed) else { return Ok(()) };
        let rollups = self.definition.get_array("rollup");
        if rollups
            .is_ok_and(|fields| fields.iter().any(|kept| kept.as_str() == Some(field.as_str())))
        {
            return Ok(());
        }
        let parent_field = Path::parse(key(&self.definition).0)?;
        let tops = match start {
            Some(id) => vec![id.clone()].into_iter(),
            None => self.roots(usize::MAX)?.ids,
        };
        let mut open: Vec<(Value, SumAccumulator)> = Vec::new();
        let mut close_below = |open: &mut Vec<(Value, SumAccumulator)>,
                               parent: Option<ValueRef<'_>>| {
            while let Some((id, sum)) = open.pop_if(|(id, _)| Some(id.as_ref()) != parent) {
                if let Some((_, outer)) = open.last_mut() {
                    outer.merge_from(&sum);
                }
                if most_depth.is_none_or(|most| open.len() <= most) {
                    self.sums.insert(id, sum.to_value());
                }
            }
        };
        for top in tops {
            for document in tree.subtree_raw(&top)? {
                let document = document?;
                close_below(&mut open, parent_field.get(document));
                let mut sum = SumAccumulator::default();
                sum.add_value(field.get(document).unwrap_or(ValueRef::NULL));
                open.push((id_of(Ok(document))?, sum));
            }
        }
        close_below(&mut open, None);
        Ok(())
    }
}

/// Counts the documents of `from` in each subtree, and adds up their `summed` field if it is given.
fn compute_item_totals(
    snapshot: &Snapshot,
    index: &Index<'_>,
    from: &str,
    on: &str,
    summed: Option<&str>,
) -> Result<BTreeMap<Value, (u64, Option<Value>)>> {
    let Index::Tree(tree) = index else {
        return Err(CliError::new("--from needs a tree index, and this is a closure index"));
    };
    let items = resolve::get_collection(snapshot, from)?;
    for field in [on].into_iter().chain(summed) {
        if let Some(message) = resolve::unknown_field(&items, field)? {
            return Err(CliError::new(format_args!("in {from:?}, {message}")));
        }
    }
    let totals = tree.list_item_totals(from, on, summed)?.into_iter().map(|node| {
        let sum = summed.map(|_| Value::from_bson(&node.rollup.sum)).transpose()?;
        Ok((Value::from_bson(&node.id)?, (node.item_count, sum)))
    });
    totals.collect()
}

fn id_of(document: cladedb::Result<DocRef<'_>>) -> cladedb::Result<Value> {
    Ok(document?.id().unwrap_or(ValueRef::NULL).into())
}

/// The field and the kind of an index.
fn key(definition: &Document) -> (&str, &str) {
    let first = definition.get_document("key").ok().and_then(|key| key.iter().next());
    first.map_or(("", ""), |(field, kind)| (field, kind.as_str().unwrap_or_default()))
}

fn choose_index(
    collection: &Collection<Document, &Snapshot>,
    selector: Option<&str>,
) -> Result<Document> {
    match collection.resolve_hierarchy_index(selector) {
        Ok(Some(definition)) => return Ok(definition),
        Err(error @ Error::InvalidArgument(_)) => {
            return Err(CliError::new(format_args!("{error}, in --index")));
        }
        result => result?,
    };
    let indexes = collection.list_indexes()?;
    let hierarchies = indexes.iter().filter(|index| matches!(key(index).1, "tree" | "closure"));
    let names = hierarchies.map(|index| index.get_str("name").unwrap_or_default().to_owned());
    let (selector, collection) = (selector.unwrap_or_default(), collection.name());
    Err(CliError::new(match resolve::nearest_first(selector, names) {
        Some(names) => format!("{collection:?} has no hierarchy {selector:?}; it has {names}"),
        None => format!(
            "{collection:?} has no tree or closure index; import it with --parent, or create one \
             with createIndexes"
        ),
    }))
}
