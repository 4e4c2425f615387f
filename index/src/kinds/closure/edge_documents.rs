//! Graphs whose edges are the documents. An id needs no document of its own.
//!
//! An id is a node, and has a number, for as long as some document of its scope mentions it.
//! Several documents may state one edge, which lasts until the last of them goes.

use std::collections::hash_map::Entry;

use bson::spec::ElementType;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::block::NodeId;
use super::definition::{ClosureIndex, EdgeChange, GraphRepresentation};
use super::fields::{Declared, is_plain, scoped_key};
use super::pairs::{ANCESTORS, DESCENDANTS};
use super::{maintain, pairs};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::offer::{Offer, Request, Test};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::storage::rows::RowList;
use crate::storage::{Direction, Layout, MAX_ROW, RowId, trailing_row};
use crate::support::bulk_loader::Loader;

/// Keys are a document's node, one target of its links or [`NO_TARGET`], and its row.
pub(super) const EDGES: u32 = pairs::TABLES.len() as u32;
/// From scope and id to node.
const NUMBERS: u32 = EDGES + 1;
/// From node to the type and payload of its id.
const NAMES: u32 = EDGES + 2;

/// Stands for the target in a document that links to nothing.
pub(super) const NO_TARGET: NodeId = NodeId::MAX;

pub(super) struct EdgeDocuments;

fn edge_key(numbers: &[u32]) -> SmallVec<[u8; 12]> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

fn name_of(id: ValueRef<'_>) -> SmallVec<[u8; 64]> {
    let mut name = SmallVec::from_slice(&[id.element_type() as u8]);
    name.extend_from_slice(id.payload());
    name
}

fn id_in(name: &[u8]) -> Result<ValueRef<'_>> {
    let id = name.split_first().and_then(|(element_type, payload)| {
        Some(ValueRef::new(ElementType::from(*element_type)?, payload))
    });
    id.ok_or_else(|| Error::Inconsistent("a closure index holds a malformed id".into()))
}

#[inline]
fn find(context: ReadContext<'_>, scope: ValueRef<'_>, id: ValueRef<'_>) -> Result<Option<NodeId>> {
    context.tree(NUMBERS).get(&scoped_key(scope, id))?.map(trailing_row).transpose()
}

fn require(context: ReadContext<'_>, scope: ValueRef<'_>, id: ValueRef<'_>) -> Result<NodeId> {
    find(context, scope, id)?
        .ok_or_else(|| Error::Inconsistent(format!("a closure index lacks the node {id}")))
}

fn checked_number(number: u64) -> Result<NodeId> {
    NodeId::try_from(number).ok().filter(|node| *node <= MAX_ROW).ok_or_else(|| {
        Error::LimitExceeded("a closure index has used up its node numbers; rebuild it".into())
    })
}

fn add(context: &mut WriteContext<'_>, scope: ValueRef<'_>, id: ValueRef<'_>) -> Result<NodeId> {
    let node = match context.read().tree(NAMES).range(&[], None, Direction::Descending)?.next()? {
        Some((last, _)) => checked_number(u64::from(trailing_row(last)?) + 1)?,
        None => 0,
    };
    context.put(NUMBERS, &scoped_key(scope, id), &node.to_be_bytes())?;
    context.put(NAMES, &node.to_be_bytes(), &name_of(id))?;
    Ok(node)
}

/// Forgets a node if nothing mentions it any more.
fn release(context: &mut WriteContext<'_>, scope: ValueRef<'_>, id: ValueRef<'_>) -> Result<()> {
    let read = context.read();
    let node = require(read, scope, id)?;
    if DESCENDANTS.is_empty(read, node)?
        && ANCESTORS.is_empty(read, node)?
        && documents_stating(read, node, NO_TARGET, 1)? == 0
    {
        context.delete(NUMBERS, &scoped_key(scope, id))?;
        context.delete(NAMES, &node.to_be_bytes())?;
    }
    Ok(())
}

/// How many documents state an edge, counting no further than `limit`.
fn documents_stating(
    context: ReadContext<'_>,
    holder: NodeId,
    target: NodeId,
    limit: usize,
) -> Result<usize> {
    let (start, end) = (edge_key(&[holder, target]), edge_key(&[holder, target, RowId::MAX]));
    let mut cursor = context.tree(EDGES).range(&start, Some(&end), Direction::Ascending)?;
    let mut count = 0;
    while count < limit && cursor.next()?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// Appends the rows of the documents of a node, or of a node and a target. A document with several
/// targets comes once for each.
pub(super) fn rows(
    context: ReadContext<'_>,
    prefix: &[NodeId],
    rows: &mut Vec<RowId>,
) -> Result<()> {
    context.tree(EDGES).with_prefix(&edge_key(prefix))?.next_rows(rows, usize::MAX)
}

/// The rows of the documents of any of `nodes`, in ascending order.
fn rows_of_nodes(context: ReadContext<'_>, nodes: Vec<NodeId>) -> Result<RowList> {
    find_rows(context, nodes, |_, _| true)
}

/// Returns, in ascending order, the rows of the documents of `nodes` for which
/// `is_selected(node, target)` holds for some target of their links, or for [`NO_TARGET`].
pub(super) fn find_rows(
    context: ReadContext<'_>,
    mut nodes: Vec<NodeId>,
    is_selected: impl Fn(NodeId, NodeId) -> bool,
) -> Result<RowList> {
    nodes.sort_unstable();
    let mut rows = Vec::with_capacity(nodes.len());
    if let Some(&first) = nodes.first() {
        let mut cursor =
            context.tree(EDGES).range(&edge_key(&[first]), None, Direction::Ascending)?;
        let mut wanted = &nodes[..];
        while let Some((key, _)) = cursor.next()? {
            let (holder, row) = (trailing_row(&key[..key.len().min(4)])?, trailing_row(key)?);
            wanted = &wanted[wanted.iter().take_while(|node| **node < holder).count()..];
            match wanted.first() {
                Some(&node) if node == holder => {
                    if is_selected(holder, trailing_row(&key[..key.len().min(8)])?) {
                        rows.push(row);
                    }
                }
                Some(&node) => cursor.seek(&node.to_be_bytes())?,
                None => break,
            }
        }
    }
    let keys_examined = rows.len() as u64;
    rows.sort_unstable();
    rows.dedup();
    Ok(RowList::new(rows, keys_examined))
}

/// Numbers ids in memory, in the order in which they are met.
#[derive(Default)]
pub(super) struct Numbering {
    nodes: HashMap<SmallVec<[u8; 24]>, NodeId>,
}

impl Numbering {
    pub(super) fn number(&mut self, scope: ValueRef<'_>, id: ValueRef<'_>) -> Result<NodeId> {
        let next = self.nodes.len() as u64;
        Ok(match self.nodes.entry(SmallVec::from_slice(&scoped_key(scope, id))) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(checked_number(next)?),
        })
    }
}

/// Pushes the [`EDGES`] entries of a document, and appends its edges.
fn emit(
    row: RowId,
    declared: Option<Declared<'_>>,
    mut number: impl FnMut(ValueRef<'_>, ValueRef<'_>) -> Result<NodeId>,
    edges: &mut Vec<[NodeId; 2]>,
    loader: &mut Loader,
) -> Result<()> {
    let Some(declared) = declared else { return Ok(()) };
    let holder = number(declared.scope, declared.id)?;
    if declared.links.is_empty() {
        loader.push(&edge_key(&[holder, NO_TARGET, row]), &[]);
    }
    for id in declared.links {
        let target = number(declared.scope, id)?;
        loader.push(&edge_key(&[holder, target, row]), &[]);
        edges.push([holder, target]);
    }
    Ok(())
}

impl GraphRepresentation for EdgeDocuments {
    fn tables(&self) -> &'static [Layout] {
        &[Layout::Tree; 3]
    }

    fn node(
        &self,
        _: &ClosureIndex,
        context: ReadContext<'_>,
        scope: ValueRef<'_>,
        id: ValueRef<'_>,
    ) -> Result<Option<NodeId>> {
        find(context, scope, id)
    }

    fn ids<'a>(
        &self,
        context: ReadContext<'a>,
        nodes: &[NodeId],
        ids: &mut Vec<ValueRef<'a>>,
    ) -> Result<()> {
        let mut names = Vec::with_capacity(nodes.len());
        context.tree(NAMES).get_rows(nodes, &mut names)?;
        names.into_iter().try_for_each(|name| id_in(name).map(|id| ids.push(id)))
    }

    fn admit(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        edit: &EdgeChange<'_>,
    ) -> Result<()> {
        let Some(new) = &edit.new else { return Ok(()) };
        let Some(holder) = find(context, new.scope, new.id)? else { return Ok(()) };
        // The same write may take away the way back, as when it reverses an edge.
        let mut vanishing = HashSet::default();
        if let Some(old) = edit.old.as_ref().filter(|old| !old.is_same_node(new)) {
            let old_holder = require(context, old.scope, old.id)?;
            for &id in &old.links {
                let target = require(context, old.scope, id)?;
                if documents_stating(context, old_holder, target, 2)? == 1 {
                    vanishing.insert(index.fields.orient(old_holder, target));
                }
            }
        }
        for id in new.links_not_in(edit.old.as_ref()) {
            let Some(target) = find(context, new.scope, id)? else { continue };
            let (child, parent) = index.fields.orient(holder, target);
            let is_closed = |from, to| vanishing.contains(&(from, to));
            if let Some(mut cycle) = pairs::route(context, parent, child, is_closed)? {
                cycle.rotate_right(1);
                return Err(index.cycle_through(context, &cycle));
            }
        }
        Ok(())
    }

    fn apply(
        &self,
        index: &ClosureIndex,
        context: &mut WriteContext<'_>,
        EdgeChange { row, old, new }: &EdgeChange<'_>,
    ) -> Result<()> {
        let mut targets = SmallVec::<[NodeId; 4]>::new();
        let removed = old.as_ref().map(|old| old.links_not_in(new.as_ref())).unwrap_or_default();
        if let Some(old) = old {
            let holder = require(context.read(), old.scope, old.id)?;
            if old.links.is_empty() {
                context.delete(EDGES, &edge_key(&[holder, NO_TARGET, *row]))?;
            }
            for &id in &removed {
                let target = require(context.read(), old.scope, id)?;
                context.delete(EDGES, &edge_key(&[holder, target, *row]))?;
                if documents_stating(context.read(), holder, target, 1)? == 0 {
                    targets.push(target);
                }
            }
            index.unlink(context, &[holder], &targets)?;
        }
        if let Some(new) = new {
            let known = find(context.read(), new.scope, new.id)?;
            let holder = known.map_or_else(|| add(context, new.scope, new.id), Ok)?;
            if new.links.is_empty() {
                context.put(EDGES, &edge_key(&[holder, NO_TARGET, *row]), &[])?;
            }
            targets.clear();
            for id in new.links_not_in(old.as_ref()) {
                let target = find(context.read(), new.scope, id)?;
                let target = target.map_or_else(|| add(context, new.scope, id), Ok)?;
                context.put(EDGES, &edge_key(&[holder, target, *row]), &[])?;
                targets.push(target);
            }
            match known {
                Some(_) => index.link(context, &[holder], &targets)?,
                None => index.link_new(context, holder, &targets)?,
            }
        }
        if let Some(old) = old {
            maintain::flush_recent_leaves(context)?;
            let departs = new.as_ref().is_none_or(|new| !new.is_same_node(old));
            for id in removed.into_iter().chain(departs.then_some(old.id)) {
                release(context, old.scope, id)?;
            }
        }
        Ok(())
    }

    fn build(
        &self,
        index: &ClosureIndex,
        context: &mut WriteContext<'_>,
    ) -> Result<Vec<[NodeId; 2]>> {
        let (mut numbering, mut edges) = (Numbering::default(), Vec::new());
        let mut loader = Loader::new(usize::MAX);
        Loader::load(context, EDGES, |row, document, entries| {
            let number = |scope: ValueRef<'_>, id: ValueRef<'_>| {
                let known = numbering.nodes.len();
                let node = numbering.number(scope, id)?;
                if numbering.nodes.len() > known {
                    loader.push(&node.to_be_bytes(), &name_of(id));
                }
                Ok(node)
            };
            emit(row, index.fields.declared(document)?, number, &mut edges, entries)
        })?;
        loader.write(context, NAMES)?;
        for (key, node) in numbering.nodes {
            loader.push(&key, &node.to_be_bytes());
        }
        loader.write(context, NUMBERS)?;
        Ok(edges)
    }

    fn verify(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        report: &mut dyn FnMut(String),
    ) -> Result<Vec<[NodeId; 2]>> {
        let (mut mentioned, mut misnamed, mut edges) = (HashSet::default(), Vec::new(), Vec::new());
        let entries = |row, document: DocRef<'_>, entries: &mut Loader| {
            let number = |scope: ValueRef<'_>, id: ValueRef<'_>| {
                let node = require(context, scope, id)?;
                let name = context.tree(NAMES).get(&node.to_be_bytes())?;
                if mentioned.insert(node) && name.map(id_in).transpose()? != Some(id) {
                    misnamed.push(format!("the node {id} is stored under another id"));
                }
                Ok(node)
            };
            emit(row, index.fields.declared(document)?, number, &mut edges, entries)
        };
        Loader::verify(context, EDGES, entries, report)?;
        misnamed.into_iter().for_each(&mut *report);
        let counts = [context.tree(NUMBERS).len()?, context.tree(NAMES).len()?];
        if counts != [mentioned.len() as u64; 2] {
            report("there are nodes that no document mentions".into());
        }
        Ok(edges)
    }
}

/// The documents of given nodes, in a given scope.
pub(super) fn offers<'a>(
    index: &'a ClosureIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Vec<Offer<'a>>> {
    let (scope_at, scope) = match &index.fields.scope {
        None => (None, ValueRef::NULL),
        Some(field) => {
            let equality = request.tests_on(field).find_map(|(at, test)| match test {
                Test::Equals(scope) if is_plain(scope) => Some((Some(at), *scope)),
                _ => None,
            });
            let Some(equality) = equality else { return Ok(Vec::new()) };
            equality
        }
    };
    let mut offers = Vec::new();
    for (at, test) in request.tests_on(&index.fields.node) {
        let Some(ids) = test.values().filter(|ids| ids.iter().all(is_plain)) else { continue };
        let nodes = ids.iter().filter_map(|id| find(context, scope, *id).transpose());
        let nodes = nodes.collect::<Result<Vec<NodeId>>>()?;
        let count = nodes.len() as u64;
        let offer = Offer::new(count, move || Ok(Box::new(rows_of_nodes(context, nodes)?)));
        let offer = scope_at.into_iter().fold(offer.settles(at), Offer::settles);
        offers.push(offer.in_row_order().described(request, || "edges of nodes".into()));
    }
    Ok(offers)
}
