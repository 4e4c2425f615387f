//! Adding and removing edges, by writing the documents that state them.

use std::borrow::Borrow;

use bson::Bson;
use cladedb_index::{
    DocBuilder, DocRef, Edges, Error, Hierarchy, Path, Result, RowId, TraversalDirection, Value,
    ValueRef,
};
use serde::Serialize;

use super::Closure;
use crate::IntoId;
use crate::api::access::WriteAccess;
use crate::query::{Filter, Update};
use crate::write::{Statement, serialize};

impl<T, A: WriteAccess> Closure<T, A> {
    /// Adds the edge from `child` to `parent`, and returns whether it is new.
    ///
    /// Where documents are nodes, the id joins the link field, which is an array afterwards. Where
    /// they are edges, a document is inserted, and the ids need not be known yet.
    ///
    /// # Errors
    ///
    /// [`Error::Cycle`] if `parent` is `child` or lies below it.
    pub fn link(&self, child: impl IntoId, parent: impl IntoId) -> Result<bool> {
        let (child, parent) = (child.into_id()?, parent.into_id()?);
        let (child, parent) = (child.as_ref(), parent.as_ref());
        check_node_ids([child, parent])?;
        self.collection.access().write(|writer| {
            let (index, context) = self.resolve_index(writer.source())?;
            if !index.edge_rows(context, self.scope_value(), child, parent)?.is_empty() {
                return Ok(false);
            }
            let edges = index.edges();
            let (holder, target) = orient_edge(edges, child, parent);
            let name = self.collection.name();
            if index.documents_are_edges() {
                let mut fields = Vec::from_iter(edges.scope.zip(self.scope_value()));
                fields.extend([(edges.node, holder), (edges.link, target)]);
                let mut document = Vec::new();
                Update::set(&fields)?.upsert(&Filter::default(), &mut document)?;
                return writer.statement(name, |it| it.insert(&document).map(|_| true));
            }
            let row = context.row_of(holder)?.ok_or_else(|| missing(holder))?;
            let (field, old) = (edges.link.clone(), links(edges.link, context.document(row)?)?);
            let new = make_id_array(old.into_iter().chain([target]));
            writer.statement(name, |statement| statement.set(row, &[(&field, new.as_ref())]))
        })
    }

    /// Removes the edge from `child` to `parent`, and returns whether there was one.
    ///
    /// The id leaves every link field that states the edge. Where documents are edges, one that is
    /// left with no link is deleted, and an unknown id is no error.
    pub fn unlink(&self, child: impl IntoId, parent: impl IntoId) -> Result<bool> {
        let (child, parent) = (child.into_id()?, parent.into_id()?);
        let (child, parent) = (child.as_ref(), parent.as_ref());
        self.collection.access().write(|writer| {
            let (index, context) = self.resolve_index(writer.source())?;
            let rows = index.edge_rows(context, self.scope_value(), child, parent)?;
            let (_, target) = orient_edge(index.edges(), child, parent);
            let (field, are_edges) = (index.edges().link.clone(), index.documents_are_edges());
            writer.statement(self.collection.name(), |statement| {
                rows.iter().try_for_each(|row| remove(statement, *row, &field, target, are_edges))
            })?;
            Ok(!rows.is_empty())
        })
    }
}

impl<T: Serialize, A: WriteAccess> Closure<T, A> {
    /// Inserts `edge` as a document for the edge from `child` to `parent`, and returns its `_id`.
    /// Its node, link and scope fields are set. Other documents for the same edge stay.
    ///
    /// # Errors
    ///
    /// As [`link`](Self::link), and [`Error::InvalidArgument`] if the documents are nodes.
    pub fn link_with(
        &self,
        child: impl IntoId,
        parent: impl IntoId,
        edge: impl Borrow<T>,
    ) -> Result<Bson> {
        let (child, parent) = (child.into_id()?, parent.into_id()?);
        let (child, parent) = (child.as_ref(), parent.as_ref());
        check_node_ids([child, parent])?;
        let (mut bytes, mut document) = (Vec::new(), Vec::new());
        serialize(edge.borrow(), &mut bytes)?;
        self.collection.access().write(|writer| {
            let (index, _) = self.resolve_index(writer.source())?;
            index.check_edge_documents("link_with", self.scope_value())?;
            let edges = index.edges();
            let (holder, target) = orient_edge(edges, child, parent);
            let mut fields = Vec::from_iter(edges.scope.zip(self.scope_value()));
            fields.extend([(edges.node, holder), (edges.link, target)]);
            Update::set(&fields)?.apply(DocRef::validate(&bytes)?, None, &mut document)?;
            writer.statement(self.collection.name(), |statement| {
                statement.insert(&document)?.stored_id()?.to_bson()
            })
        })
    }
}

fn check_node_ids(ids: [ValueRef<'_>; 2]) -> Result<()> {
    if ids.iter().any(|id| id.is_null() || id.is_array()) {
        return Err(Error::InvalidArgument("a node's id cannot be null or an array".into()));
    }
    Ok(())
}

fn remove(
    statement: &mut Statement<'_, '_>,
    row: RowId,
    field: &Path,
    target: ValueRef<'_>,
    documents_are_edges: bool,
) -> Result<()> {
    let document = statement.entry().context(statement.source().storage).document(row)?;
    let mut kept = links(field, document)?;
    kept.retain(|id| *id != target);
    if documents_are_edges && kept.is_empty() {
        return statement.delete(row);
    }
    let is_array = field.get(document).is_some_and(ValueRef::is_array);
    let new = if is_array { make_id_array(kept) } else { Value::null() };
    statement.set(row, &[(field, new.as_ref())]).map(drop)
}

/// The node whose document states an edge, and the node that it names.
fn orient_edge<V>(edges: Edges<'_>, child: V, parent: V) -> (V, V) {
    if edges.link_leads == TraversalDirection::Ancestors {
        (child, parent)
    } else {
        (parent, child)
    }
}

fn links<'d>(field: &Path, document: DocRef<'d>) -> Result<Vec<ValueRef<'d>>> {
    match field.get(document) {
        Some(value) if value.is_null() => Ok(Vec::new()),
        Some(value) => Ok(value.as_array().map_or_else(|| vec![value], Iterator::collect)),
        None if field.any(document, |found, _| found.value().is_some()) => {
            Err(Error::InvalidArgument(format!(
                "{} lies inside an array, so change the edge with an update",
                field.as_str()
            )))
        }
        None => Ok(Vec::new()),
    }
}

fn make_id_array<'v>(ids: impl IntoIterator<Item = ValueRef<'v>>) -> Value {
    let mut array = DocBuilder::new_array();
    ids.into_iter().for_each(|id| array.push(id));
    array.finish_value()
}

fn missing(id: ValueRef<'_>) -> Error {
    id.to_bson().map_or_else(|error| error, |id| Error::NotFound(Box::new(id)))
}
