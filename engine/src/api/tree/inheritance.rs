//! Values that nodes inherit from their ancestors, such as a permission or a setting.

use bson::Bson;
use cladedb_index::{DocRef, Path, Result, ValueRef};
use serde::de::DeserializeOwned;

use super::Tree;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::{Cursor, IntoId};

impl<T, A: Access> Tree<T, A> {
    /// The value of `field` in the node, or else in its nearest ancestor where that is present and
    /// not null.
    pub fn get_inherited(&self, id: impl IntoId, field: &str) -> Result<Option<Bson>> {
        let field = Path::parse(field)?;
        self.read_node(id, |nodes, row| {
            nodes.find_inherited(row, &field)?.map(ValueRef::to_bson).transpose()
        })
    }
}

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// As [`subtree`](Self::subtree), with each node's [inherited](Self::get_inherited) value of
    /// `field`. Each document is read once.
    pub fn subtree_with_inherited(
        &self,
        id: impl IntoId,
        field: &str,
    ) -> Result<Cursor<(T, Option<Bson>)>> {
        let id = id.into_id()?;
        self.collection.access().iterate(|source| {
            let (nodes, decode) = (self.nodes(source)?, make_decoder(&self.collection.name));
            let entries = nodes.list_inherited(nodes.row(id.as_ref())?, Path::parse(field)?)?;
            Ok(Box::new(entries.map(move |entry| {
                let (document, value) = entry?;
                Ok((decode(Ok(document))?, value.map(ValueRef::to_bson).transpose()?))
            })))
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> Tree<T, A> {
    /// As [`subtree_with_inherited`](Self::subtree_with_inherited), but the documents and values
    /// are borrowed, not copied.
    pub fn subtree_with_inherited_raw<I: IntoId>(
        &self,
        id: I,
        field: &str,
    ) -> Result<impl Iterator<Item = Result<(DocRef<'a>, Option<ValueRef<'a>>)>> + use<'a, T, A, I>>
    {
        let nodes = self.borrow_nodes()?;
        nodes.list_inherited(id.with_value_ref(|id| nodes.row(id))?, Path::parse(field)?)
    }
}
