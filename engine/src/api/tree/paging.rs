//! Pages of children and of descendants.
//!
//! Across consecutive pages, a node is returned exactly once unless it or an ancestor moves.

use cladedb_index::tree::Nodes;
use cladedb_index::{Direction, DocRef, Error, Result, RowId, ValueRef};
use serde::de::DeserializeOwned;

use super::Tree;
use super::page_token::PageToken;
use crate::IntoId;
use crate::api::access::{Access, BorrowAccess};

/// Consecutive nodes of a listing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page<T> {
    /// The nodes, in the tree's order.
    pub items: Vec<T>,
    /// The position of the last item, if more nodes follow it.
    pub next: Option<PageToken>,
    /// In a page of children, the position of the first item, if other children precede it.
    pub previous: Option<PageToken>,
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// Up to `limit` children of `parent`: the first ones, or those that follow `after`. A null
    /// `parent`, such as `None::<i32>`, lists the roots. The cost does not depend on the number of
    /// children, and no other index is needed.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let comments = Database::temporary()?.collection::<Document>("comments");
    /// let tree = comments.ensure_tree_with("parent", doc! { "orderBy": { "score": -1 } })?;
    /// comments.insert_one(doc! { "_id": 0 })?;
    /// comments.insert_many((1..=3).map(|id| doc! { "_id": id, "parent": 0, "score": id }))?;
    ///
    /// let first = tree.children_page(0, None, 2)?;
    /// let second = tree.children_page(0, first.next.as_ref(), 2)?;
    /// assert_eq!(second.items, [doc! { "_id": 1, "parent": 0, "score": 1 }]);
    /// assert_eq!(tree.children_page_before(0, second.previous.as_ref(), 2)?, first);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn children_page(
        &self,
        parent: impl IntoId,
        after: Option<&PageToken>,
        limit: usize,
    ) -> Result<Page<T>> {
        self.decode_children_page(parent, after, Direction::Ascending, limit)
    }

    /// As [`children_page`](Self::children_page), but the last children, or those that precede
    /// `before`. The items are still in the tree's order.
    pub fn children_page_before(
        &self,
        parent: impl IntoId,
        before: Option<&PageToken>,
        limit: usize,
    ) -> Result<Page<T>> {
        self.decode_children_page(parent, before, Direction::Descending, limit)
    }

    /// Up to `limit` descendants in depth-first order: the first ones, or those that follow `after`.
    /// The token's size, and the time to resume, grow with the depth of its node below `id`.
    pub fn descendants_page(
        &self,
        id: impl IntoId,
        after: Option<&PageToken>,
        limit: usize,
    ) -> Result<Page<T>> {
        self.read_node(id, |nodes, row| self.read_descendants_page(nodes, Some(row), after, limit))
    }

    /// As [`descendants_page`](Self::descendants_page), over all the nodes.
    pub fn forest_page(&self, after: Option<&PageToken>, limit: usize) -> Result<Page<T>> {
        self.read(|nodes| self.read_descendants_page(nodes, None, after, limit))
    }

    fn decode_children_page(
        &self,
        parent: impl IntoId,
        token: Option<&PageToken>,
        direction: Direction,
        limit: usize,
    ) -> Result<Page<T>> {
        let parent = parent.into_id()?;
        let decode = |document: DocRef<'_>| document.decode_in(self.collection.name());
        self.read(|nodes| {
            read_children_page(nodes, parent.as_ref(), token, direction, limit, decode)
        })
    }

    fn read_descendants_page(
        &self,
        nodes: Nodes<'_>,
        top: Option<RowId>,
        after: Option<&PageToken>,
        limit: usize,
    ) -> Result<Page<T>> {
        let position: Vec<_> = after.into_iter().flat_map(PageToken::iter_levels).collect();
        let mut rows =
            nodes.list_descendants_page(top, &position, check_limit(limit)?.saturating_add(1))?;
        let mut next = None;
        if rows.len() > limit {
            rows.truncate(limit);
            next = Some(PageToken::from_position(&nodes.get_page_position(top, rows[limit - 1])?));
        }
        let items = nodes.documents_of(rows).map(|it| it?.decode_in(self.collection.name()));
        Ok(Page { items: items.collect::<Result<_>>()?, next, previous: None })
    }
}

impl<T, A: Access> Tree<T, A> {
    /// The position of the node `id` in the pages of the children or descendants of `top`, so that
    /// a page can begin beside it. A null `top` is for the pages of the roots or the forest.
    pub fn get_page_token(&self, top: impl IntoId, id: impl IntoId) -> Result<PageToken> {
        let top = top.into_id()?;
        self.read_node(id, |nodes, row| {
            let position = nodes.get_page_position(find_parent_row(nodes, top.as_ref())?, row)?;
            Ok(PageToken::from_position(&position))
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> Tree<T, A> {
    /// As [`children_page`](Self::children_page), but the documents are borrowed, not copied.
    pub fn children_page_raw(
        &self,
        parent: impl IntoId,
        after: Option<&PageToken>,
        limit: usize,
    ) -> Result<Page<DocRef<'a>>> {
        let nodes = self.borrow_nodes()?;
        parent.with_value_ref(|id| {
            read_children_page(nodes, id, after, Direction::Ascending, limit, Ok)
        })
    }
}

/// The row of the node `id`, or `None` if `id` is null, which is the parent of the roots.
pub(super) fn find_parent_row(nodes: Nodes<'_>, id: ValueRef<'_>) -> Result<Option<RowId>> {
    if id.is_null() { Ok(None) } else { nodes.row(id).map(Some) }
}

fn check_limit(limit: usize) -> Result<usize> {
    if limit == 0 {
        return Err(Error::InvalidArgument("the limit of a page must be at least 1".into()));
    }
    Ok(limit)
}

fn read_children_page<'s, I>(
    nodes: Nodes<'s>,
    parent: ValueRef<'_>,
    token: Option<&PageToken>,
    direction: Direction,
    limit: usize,
    convert: impl Fn(DocRef<'s>) -> Result<I>,
) -> Result<Page<I>> {
    let parent = find_parent_row(nodes, parent)?;
    let position = token.and_then(|token| token.iter_levels().next());
    let row_limit = check_limit(limit)?.saturating_add(1);
    let mut rows = nodes.list_children_page(parent, position.as_deref(), direction, row_limit)?;
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    let is_forward = direction == Direction::Ascending;
    let has_skipped = match rows.first().filter(|_| token.is_some()) {
        Some(&row) if is_forward => nodes.sibling(row, Direction::Descending)?.is_some(),
        Some(&row) => nodes.sibling(row, Direction::Ascending)?.is_some(),
        None => false,
    };
    if !is_forward {
        rows.reverse();
    }
    let (mut items, mut first, mut last) = (Vec::with_capacity(rows.len()), None, None);
    for document in nodes.documents_of(rows) {
        let document = document?;
        (first, last) = (first.or(Some(document)), Some(document));
        items.push(convert(document)?);
    }
    let order = nodes.index().get_order();
    let make_token = |document| PageToken::from_position(&[order.get_sort_values(document)]);
    let (has_previous, has_next) =
        if is_forward { (has_skipped, has_more) } else { (has_more, has_skipped) };
    Ok(Page {
        items,
        next: last.filter(|_| has_next).map(make_token),
        previous: first.filter(|_| has_previous).map(make_token),
    })
}
