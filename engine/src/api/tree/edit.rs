//! Moving, inserting, copying and deleting, each as one statement.

use std::borrow::Borrow;

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Result, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tree;
use super::position::{Place, PositionFields, TreePosition, borrow_fields, check_parent_id};
use crate::IntoId;
use crate::api::access::WriteAccess;
use crate::api::decode::make_decoder;
use crate::query::Update;
use crate::write::{Statement, serialize};

impl<T, A: WriteAccess> Tree<T, A> {
    /// Moves a node with all its descendants. The cost does not depend on how many they are, and
    /// a move to where the node is already writes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Cycle`](crate::Error::Cycle) if the place is within the node's own subtree.
    pub fn move_to<N: IntoId>(&self, id: N, place: Place<impl IntoId, N>) -> Result<()> {
        let (id, target) = (id.into_id()?, TreePosition::from_place(place)?);
        self.write(|statement| {
            let row = self.nodes(statement.source())?.row(id.as_ref())?;
            let fields = self.prepare_position(statement, &target, Some(row))?;
            if !fields.is_empty() {
                statement.set(row, &borrow_fields(&fields))?;
            }
            Ok(())
        })
    }

    /// Copies a node and its descendants to a place, which may be within them, and returns the id
    /// of the node's copy. `new_id` gives the id of each copy from that of its original, in
    /// depth-first order. Siblings that tie on `orderBy` sort by their new ids.
    pub fn copy_subtree<N: IntoId, J: IntoId>(
        &self,
        id: N,
        place: Place<impl IntoId, N>,
        mut new_id: impl FnMut(&Bson) -> J,
    ) -> Result<Bson> {
        self.copy_nodes(&id.into_id()?, &TreePosition::from_place(place)?, |original, _| {
            let mut copy = DocBuilder::new();
            copy.append("_id", new_id(&original.stored_id()?.to_bson()?).into_id()?.as_ref());
            let other_fields = original.iter().filter(|(name, _)| *name != b"_id");
            other_fields.for_each(|(name, value)| copy.append(name, value));
            Ok(copy.finish())
        })
    }

    /// As [`copy_subtree`](Self::copy_subtree), but `edit` receives each copy and its depth below
    /// `id` before it is inserted, and may change any field but the parent field. A copy whose
    /// `_id` is unchanged or removed gets a new `ObjectId`.
    ///
    /// ```
    /// use cladedb::{Database, Place, bson::Document, doc};
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.create_index(doc! { "key": { "parent": 1, "name": 1 }, "unique": true })?;
    /// files.insert_many([doc! { "_id": 1, "name": "a" }, doc! { "parent": 1, "name": "b" }])?;
    /// let tree = files.ensure_tree("parent")?;
    /// tree.copy_subtree_with(1, Place::Root, |copy, depth| {
    ///     if depth == 0 {
    ///         copy.insert("name", "a (copy)");
    ///     }
    /// })?;
    /// assert!(tree.resolve("name", &["a (copy)", "b"])?.is_some());
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn copy_subtree_with<N: IntoId>(
        &self,
        id: N,
        place: Place<impl IntoId, N>,
        mut edit: impl FnMut(&mut Document, u32),
    ) -> Result<Bson> {
        self.copy_nodes(&id.into_id()?, &TreePosition::from_place(place)?, |original, depth| {
            let mut copy = original.to_document()?;
            edit(&mut copy, depth);
            if copy.get("_id") == Some(&original.stored_id()?.to_bson()?) {
                copy.remove("_id");
            }
            DocBuilder::encode(&copy)
        })
    }

    /// Inserts what `make_copy` returns for each node of a subtree and its depth.
    fn copy_nodes(
        &self,
        id: &Value,
        target: &TreePosition,
        mut make_copy: impl FnMut(DocRef<'_>, u32) -> Result<Vec<u8>>,
    ) -> Result<Bson> {
        self.write(|statement| {
            let nodes = self.nodes(statement.source())?;
            let parent_field = nodes.index().parent_field().clone();
            let mut walk = nodes.walk(Some(nodes.row(id.as_ref())?), 0..=u32::MAX)?;
            let steps =
                std::iter::from_fn(|| walk.step().transpose()).collect::<Result<Vec<_>>>()?;
            // The ids of the copies from the top down to the last one made.
            let mut path: Vec<Value> = Vec::new();
            for step in steps {
                path.truncate(step.depth as usize);
                let fields = match path.last() {
                    Some(parent) => PositionFields::from_iter([(
                        parent_field.clone(),
                        check_parent_id(parent.as_ref())?.into(),
                    )]),
                    None => self.prepare_position(statement, target, None)?,
                };
                let original = self.nodes(statement.source())?.document(step.row)?;
                let copy = make_copy(original, step.depth)?;
                path.push(insert_with(statement, &copy, &fields)?);
            }
            path.first().unwrap_or(id).as_ref().to_bson()
        })
    }
}

impl<T: Serialize, A: WriteAccess> Tree<T, A> {
    /// Inserts a document at a place, and returns its `_id`. The place overrides the document's own
    /// parent field and, if it says where among the siblings, its order field.
    pub fn insert_at(&self, document: impl Borrow<T>, place: Place<impl IntoId>) -> Result<Bson> {
        let (mut bytes, target) = (Vec::new(), TreePosition::from_place(place)?);
        serialize(document.borrow(), &mut bytes)?;
        self.write(|statement| {
            let fields = self.prepare_position(statement, &target, None)?;
            insert_with(statement, &bytes, &fields)?.as_ref().to_bson()
        })
    }
}

impl<T: DeserializeOwned + 'static, A: WriteAccess> Tree<T, A> {
    /// Deletes a node and its descendants, whatever `onDelete` is, and returns them depth first.
    /// To delete without reading, use `$subtreeOf` with
    /// [`delete_many`](crate::Collection::delete_many).
    pub fn delete_subtree(&self, id: impl IntoId) -> Result<Vec<T>> {
        let id = id.into_id()?;
        self.write(|statement| {
            let nodes = self.nodes(statement.source())?;
            let rows = nodes.walk(Some(nodes.row(id.as_ref())?), 0..=u32::MAX)?.into_rows()?;
            let decode = make_decoder(&self.collection.name);
            let removed = nodes.documents_of(rows.clone()).map(decode).collect::<Result<_>>()?;
            // Children go first, so that none ever has to wait for a parent.
            rows.into_iter().rev().try_for_each(|row| statement.delete(row))?;
            Ok(removed)
        })
    }
}

/// Inserts a document with some fields set, and returns its `_id`.
pub(super) fn insert_with(
    statement: &mut Statement<'_, '_>,
    bytes: &[u8],
    fields: &PositionFields,
) -> Result<Value> {
    let mut placed = Vec::new();
    Update::set(&borrow_fields(fields))?.apply(DocRef::validate(bytes)?, None, &mut placed)?;
    statement.insert(&placed)?.stored_id().map(Value::from)
}
