//! Graphs whose nodes are the documents, each numbered by its row.
//!
//! A link to an id that has no document is no edge. It waits in a table of its own until the
//! document arrives or the link goes, and that table must be empty when a transaction ends.

use bson::Bson;
use smallvec::SmallVec;

use super::block::NodeId;
use super::definition::{ClosureIndex, EdgeChange, GraphRepresentation};
use super::fields::{Declared, is_plain, scoped_key};
use super::pairs;
use super::reachable_set::Relatives;
use crate::contract::change::FollowUp;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::hierarchy::{ReachableSet, Traversal, TraversalDirection};
use crate::contract::offer::{Offer, Request};
use crate::document::borrowed::ValueRef;
use crate::error::{Error, Result};
use crate::key;
use crate::storage::{Direction, Layout, RowId, trailing_row};
use crate::support::bulk_loader::Loader;

/// Keys are an [`UnresolvedReason`], a scope, the id, and the row that links to it.
const UNRESOLVED: u32 = pairs::TABLES.len() as u32;

/// Why an id has no document.
#[derive(Clone, Copy)]
enum UnresolvedReason {
    Awaited,
    Deleted,
}

const UNRESOLVED_REASONS: [UnresolvedReason; 2] =
    [UnresolvedReason::Awaited, UnresolvedReason::Deleted];

type NodeList = SmallVec<[NodeId; 4]>;

impl UnresolvedReason {
    fn prefix(self, scope: ValueRef<'_>, id: ValueRef<'_>) -> Vec<u8> {
        [&[self as u8], &scoped_key(scope, id)[..]].concat()
    }

    fn key(self, scope: ValueRef<'_>, id: ValueRef<'_>, holder: RowId) -> Vec<u8> {
        [&self.prefix(scope, id)[..], &holder.to_be_bytes()].concat()
    }
}

pub(super) struct NodeDocuments;

impl GraphRepresentation for NodeDocuments {
    fn tables(&self) -> &'static [Layout] {
        &[Layout::Tree]
    }

    #[inline]
    fn node(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        scope: ValueRef<'_>,
        id: ValueRef<'_>,
    ) -> Result<Option<NodeId>> {
        let Some(row) = context.row_of(id)? else { return Ok(None) };
        let is_in_scope =
            index.fields.scope.is_none() || index.fields.scope_of(context.document(row)?)? == scope;
        Ok(is_in_scope.then_some(row))
    }

    fn ids<'a>(
        &self,
        context: ReadContext<'a>,
        nodes: &[NodeId],
        ids: &mut Vec<ValueRef<'a>>,
    ) -> Result<()> {
        let mut documents = Vec::with_capacity(nodes.len());
        context.fetch_documents(nodes, &mut documents)?;
        ids.extend(documents.iter().filter_map(|document| document.id()));
        Ok(())
    }

    fn admit(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        edit: &EdgeChange<'_>,
    ) -> Result<()> {
        let Some(new) = &edit.new else { return Ok(()) };
        let added = new.links_not_in(edit.old.as_ref());
        let targets = || resolve(index, context, new.scope, &added).map(|(targets, _)| targets);
        if edit.old.as_ref().is_some_and(|old| old.is_same_node(new)) {
            // A path back to this node cannot take one of the links that it is giving up.
            for target in targets()? {
                let (child, parent) = index.fields.orient(edit.row, target);
                if let Some(mut cycle) = pairs::route(context, parent, child, |_, _| false)? {
                    cycle.rotate_right(1);
                    return Err(index.cycle_through(context, &cycle));
                }
            }
            return Ok(());
        }
        let holders = waiting_for(context, new)?;
        if holders.is_empty() {
            return Ok(());
        }
        let (children, parents) = index.fields.orient(holders.into(), targets()?);
        let above = pairs::with_relatives(context, &parents, TraversalDirection::Ancestors)?;
        let is_above = |node: &&NodeId| above.binary_search_by_key(*node, |next| next.0).is_ok();
        if let Some(&child) = children.iter().find(is_above) {
            for parent in parents {
                if let Some(path) = pairs::route(context, parent, child, |_, _| false)? {
                    return Err(index.cycle(context, new.id, &path));
                }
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
        let stays = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.is_same_node(new));
        if let Some(old) = old {
            let removed = old.links_not_in(new.as_ref());
            let (targets, missing) = resolve(index, context.read(), old.scope, &removed)?;
            index.unlink(context, &[*row], &targets)?;
            for id in missing {
                for reason in UNRESOLVED_REASONS {
                    context.delete(UNRESOLVED, &reason.key(old.scope, id, *row))?;
                }
            }
            if !stays {
                let reason = if new.is_some() {
                    UnresolvedReason::Awaited
                } else {
                    UnresolvedReason::Deleted
                };
                depart(index, context, *row, old, reason)?;
            }
        }
        if let Some(new) = new {
            let has_edges = stays || arrive(index, context, *row, new)?;
            let added = new.links_not_in(old.as_ref());
            let (targets, missing) = resolve(index, context.read(), new.scope, &added)?;
            if has_edges {
                index.link(context, &[*row], &targets)?;
            } else {
                index.link_new(context, *row, &targets)?;
            }
            for id in missing {
                context.put(
                    UNRESOLVED,
                    &UnresolvedReason::Awaited.key(new.scope, id, *row),
                    &[],
                )?;
            }
        }
        Ok(())
    }

    fn build(
        &self,
        index: &ClosureIndex,
        context: &mut WriteContext<'_>,
    ) -> Result<Vec<[NodeId; 2]>> {
        let mut unresolved = Loader::new(usize::MAX);
        let edges = edges(index, context.read(), &mut |row, declared, id| {
            unresolved.push(&UnresolvedReason::Awaited.key(declared.scope, id, row), &[]);
        })?;
        unresolved.write(context, UNRESOLVED)?;
        Ok(edges)
    }

    fn verify(
        &self,
        index: &ClosureIndex,
        context: ReadContext<'_>,
        report: &mut dyn FnMut(String),
    ) -> Result<Vec<[NodeId; 2]>> {
        let mut missing = 0;
        let edges = edges(index, context, &mut |_, declared, id| {
            missing += 1;
            report(format!("{} refers to {id}, which does not exist", declared.id));
        })?;
        if context.tree(UNRESOLVED).len()? > missing {
            report("links are noted as unresolved that are not".into());
        }
        Ok(edges)
    }
}

/// The nodes of those ids that have a document in the scope, and the other ids.
fn resolve<'v>(
    index: &ClosureIndex,
    context: ReadContext<'_>,
    scope: ValueRef<'_>,
    ids: &[ValueRef<'v>],
) -> Result<(NodeList, Vec<ValueRef<'v>>)> {
    let (mut nodes, mut missing) = (NodeList::new(), Vec::new());
    for &id in ids {
        match NodeDocuments.node(index, context, scope, id)? {
            Some(node) => nodes.push(node),
            None => missing.push(id),
        }
    }
    Ok((nodes, missing))
}

fn edges(
    index: &ClosureIndex,
    context: ReadContext<'_>,
    on_missing: &mut dyn FnMut(RowId, &Declared<'_>, ValueRef<'_>),
) -> Result<Vec<[NodeId; 2]>> {
    let mut edges = Vec::new();
    for item in context.documents(0)? {
        let (row, document) = item?;
        let Some(declared) = index.fields.declared(document)? else { continue };
        let (targets, missing) = resolve(index, context, declared.scope, &declared.links)?;
        edges.extend(targets.into_iter().map(|target| [row, target]));
        missing.into_iter().for_each(|id| on_missing(row, &declared, id));
    }
    Ok(edges)
}

/// The rows that link to a node which is not there yet.
fn waiting_for(context: ReadContext<'_>, node: &Declared<'_>) -> Result<Vec<RowId>> {
    let (unresolved, mut holders) = (context.tree(UNRESOLVED), Vec::new());
    if !unresolved.is_empty()? {
        for reason in UNRESOLVED_REASONS {
            let mut cursor = unresolved.with_prefix(&reason.prefix(node.scope, node.id))?;
            cursor.next_rows(&mut holders, usize::MAX)?;
        }
    }
    Ok(holders)
}

/// Turns the links that waited for a node into edges, and returns whether there were any.
fn arrive(
    index: &ClosureIndex,
    context: &mut WriteContext<'_>,
    row: RowId,
    node: &Declared<'_>,
) -> Result<bool> {
    let holders = waiting_for(context.read(), node)?;
    if holders.is_empty() {
        return Ok(false);
    }
    for reason in UNRESOLVED_REASONS {
        let prefix = reason.prefix(node.scope, node.id);
        context.delete_range(UNRESOLVED, &prefix, key::prefix_end(&prefix).as_deref())?;
    }
    index.link(context, &holders, &[row]).map(|()| true)
}

/// Turns the edges that others have to a node back into waiting links.
fn depart(
    index: &ClosureIndex,
    context: &mut WriteContext<'_>,
    row: RowId,
    node: &Declared<'_>,
    reason: UnresolvedReason,
) -> Result<()> {
    let holders = pairs::neighbours(context.read(), row, opposite(index.fields.link_leads))?;
    index.unlink(context, &holders, &[row])?;
    for holder in holders {
        context.put(UNRESOLVED, &reason.key(node.scope, node.id, holder), &[])?;
    }
    Ok(())
}

/// Writes that take deleted nodes out of the links of some of the documents that name them.
pub(super) fn unlinkings(index: &ClosureIndex, context: ReadContext<'_>) -> Result<Vec<FollowUp>> {
    const LINKS_AT_ONCE: usize = 1024;
    let (unresolved, mut holders) = (context.tree(UNRESOLVED), Vec::new());
    if !unresolved.is_empty()? {
        let mut deleted = unresolved.with_prefix(&[UnresolvedReason::Deleted as u8])?;
        deleted.next_rows(&mut holders, LINKS_AT_ONCE)?;
    }
    holders.sort_unstable();
    holders.dedup();
    let unlinking = |row| {
        let document = context.document(row)?;
        let scope = index.fields.scope_of(document)?;
        let links = index.fields.link.get(document).ok_or_else(stray_link)?;
        let (mut kept, mut is_changed) = (Vec::new(), false);
        for id in links.as_array().map_or_else(|| vec![links], Iterator::collect) {
            match unresolved.get(&UnresolvedReason::Deleted.key(scope, id, row))? {
                Some(_) => is_changed = true,
                None => kept.push(id.to_bson()?),
            }
        }
        let value = if links.is_array() { Bson::Array(kept) } else { Bson::Null };
        let follow_up = FollowUp::Set(row, index.fields.link.clone(), value);
        is_changed.then_some(follow_up).ok_or_else(stray_link)
    };
    holders.into_iter().map(unlinking).collect()
}

fn stray_link() -> Error {
    Error::Inconsistent("a closure index notes a link that its document does not have".into())
}

/// Fails if a link still leads nowhere.
pub(super) fn check_resolved(index: &ClosureIndex, context: ReadContext<'_>) -> Result<()> {
    let unresolved = context.tree(UNRESOLVED);
    if unresolved.is_empty()? {
        return Ok(());
    }
    let mut cursor = unresolved.range(&[], None, Direction::Descending)?;
    let (entry, _) = cursor.next()?.ok_or_else(stray_link)?;
    let row = trailing_row(entry)?;
    let holder = index.fields.declared(context.document(row)?)?.ok_or_else(stray_link)?;
    for &link in &holder.links {
        let is_noted_as = |reason: UnresolvedReason| reason.key(holder.scope, link, row) == entry;
        if UNRESOLVED_REASONS.into_iter().any(is_noted_as) {
            let (id, absent) = (Box::new(holder.id.to_bson()?), Box::new(link.to_bson()?));
            let links_to_parents = index.fields.link_leads == TraversalDirection::Ancestors;
            return Err(if links_to_parents && is_noted_as(UnresolvedReason::Deleted) {
                Error::HasChildren { id: absent, child: id }
            } else {
                Error::MissingParent { id, parent: absent }
            });
        }
    }
    Err(stray_link())
}

/// The documents that link to an id are its neighbours on the other side.
pub(super) fn offers<'a>(
    index: &'a ClosureIndex,
    context: ReadContext<'a>,
    request: &Request<'_>,
) -> Result<Vec<Offer<'a>>> {
    let mut offers = Vec::new();
    for (at, test) in request.tests_on(&index.fields.link) {
        let Some(ids) = test.values().filter(|ids| ids.iter().all(is_plain)) else { continue };
        if !context.tree(UNRESOLVED).is_empty()? {
            break;
        }
        let starts = ids.iter().filter_map(|id| context.row_of(*id).transpose());
        let starts = starts.collect::<Result<_>>()?;
        let reach =
            Traversal { max_depth: 1, ..Traversal::new(&[], opposite(index.fields.link_leads)) };
        let holders = Relatives::new(index, context, ValueRef::NULL, starts, &reach);
        let count = holders.count();
        let offer =
            Offer::new(count.unwrap_or_else(|| holders.estimate()), move || holders.nodes());
        let offer = offer.counted(count.is_some()).settles(at);
        let offer = if ids.len() == 1 { offer.in_row_order() } else { offer };
        offers.push(offer.described(request, || "direct links".into()));
    }
    Ok(offers)
}

/// The other way.
fn opposite(toward: TraversalDirection) -> TraversalDirection {
    match toward {
        TraversalDirection::Ancestors => TraversalDirection::Descendants,
        TraversalDirection::Descendants => TraversalDirection::Ancestors,
    }
}
