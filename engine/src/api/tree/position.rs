//! Where a node is to go, and the values of its parent and order fields that put it there.

use std::marker::PhantomData;

use cladedb_index::Direction::{Ascending, Descending};
use cladedb_index::tree::Nodes;
use cladedb_index::{Error, Path, Result, RowId, Value, ValueRef};
use smallvec::SmallVec;

use super::Tree;
use super::sibling_order::{SiblingGap, make_room};
use crate::IntoId;
use crate::write::Statement;

/// A place in a tree, given by the id of a parent or a sibling.
///
/// [`Under`](Self::Under) and [`Root`](Self::Root) set only the parent field, and leave the node to
/// sort among its siblings. The others need an index with `orderBy`, and set its first field to an
/// integer as well. When two siblings leave no integer between them, some of their neighbours are
/// renumbered: few for each write, on average.
///
/// `I` is the type of that id. `N` is the id type of the node that is moved or copied, and is
/// inferred from the call. [`Root`](Self::Root), [`FirstRoot`](Self::FirstRoot) and
/// [`LastRoot`](Self::LastRoot) hold no id, so they are constants in which `I` is `N`: as variants
/// they would need a type annotation in every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place<I, N = I> {
    /// Among the children of this node.
    Under(I),
    /// Before the children of this node.
    First(I),
    /// After the children of this node.
    Last(I),
    /// Just before this node, under its parent.
    Before(I),
    /// Just after this node, under its parent.
    After(I),
    #[doc(hidden)]
    AmongRoots(PhantomData<N>),
    #[doc(hidden)]
    BeforeRoots(PhantomData<N>),
    #[doc(hidden)]
    AfterRoots(PhantomData<N>),
}

#[expect(non_upper_case_globals, reason = "the constants are used as variants")]
impl<I> Place<I> {
    /// Among the roots.
    pub const Root: Self = Self::AmongRoots(PhantomData);
    /// Before the roots.
    pub const FirstRoot: Self = Self::BeforeRoots(PhantomData);
    /// After the roots.
    pub const LastRoot: Self = Self::AfterRoots(PhantomData);
}

impl<I, N> Place<I, N> {
    /// [`Under`](Self::Under) the node `parent`, or [`Root`](Self::Root) if it is `None`.
    pub fn from_parent(parent: Option<I>) -> Self {
        parent.map_or(Self::AmongRoots(PhantomData), Self::Under)
    }
}

/// A [`Place`] in two parts: the node that it names, if any, and where it is from there.
pub(super) struct TreePosition {
    anchor: Option<Value>,
    side: PositionKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PositionKind {
    Among,
    First,
    Last,
    Before,
    After,
}

impl TreePosition {
    #[inline]
    pub fn from_place<N>(place: Place<impl IntoId, N>) -> Result<Self> {
        let (anchor, side) = match place {
            Place::Under(id) => (Some(id), PositionKind::Among),
            Place::First(id) => (Some(id), PositionKind::First),
            Place::Last(id) => (Some(id), PositionKind::Last),
            Place::Before(id) => (Some(id), PositionKind::Before),
            Place::After(id) => (Some(id), PositionKind::After),
            Place::AmongRoots(_) => (None, PositionKind::Among),
            Place::BeforeRoots(_) => (None, PositionKind::First),
            Place::AfterRoots(_) => (None, PositionKind::Last),
        };
        Ok(Self { anchor: anchor.map(IntoId::into_id).transpose()?, side })
    }

    /// The gap among the siblings, unless `moving` is there already.
    fn gap(
        &self,
        nodes: Nodes<'_>,
        parent: Option<RowId>,
        anchor: Option<RowId>,
        moving: Option<RowId>,
    ) -> Result<Option<SiblingGap>> {
        let beside = |direction| anchor.map_or(Ok(None), |row| nodes.sibling(row, direction));
        let (before, after) = match self.side {
            PositionKind::Before => (beside(Descending)?, anchor),
            PositionKind::After => (anchor, beside(Ascending)?),
            PositionKind::First => (None, nodes.first_child(parent, Ascending)?),
            PositionKind::Last | PositionKind::Among => {
                (nodes.first_child(parent, Descending)?, None)
            }
        };
        let is_there = moving.is_some_and(|row| [before, after].contains(&Some(row)));
        let is_settled = is_there && !moving.map_or(Ok(false), |row| nodes.is_waiting(row))?;
        Ok((!is_settled).then_some(SiblingGap { before, after, moving }))
    }
}

/// Values for the fields of a document.
pub(super) type PositionFields = SmallVec<[(Path, Value); 2]>;

/// The form in which updates take fields.
pub(super) fn borrow_fields(fields: &PositionFields) -> SmallVec<[(&Path, ValueRef<'_>); 2]> {
    fields.iter().map(|(path, value)| (path, value.as_ref())).collect()
}

impl<T, A> Tree<T, A> {
    /// The fields that put a new node, or the node `moving`, at `target`. Siblings are renumbered
    /// if they are in the way.
    pub(super) fn prepare_position(
        &self,
        statement: &mut Statement<'_, '_>,
        target: &TreePosition,
        moving: Option<RowId>,
    ) -> Result<PositionFields> {
        let nodes = self.nodes(statement.source())?;
        let (parent_field, order_field) =
            (nodes.index().parent_field(), nodes.index().get_order().get_fields().first());
        let anchor = target.anchor.as_ref().map(|id| nodes.row(id.as_ref())).transpose()?;
        let parent = match (target.side, anchor) {
            (PositionKind::Before | PositionKind::After, Some(sibling)) => {
                get_parent_row(nodes, sibling)?
            }
            _ => anchor,
        };
        // The stored id, because the one that the caller gave may be an equal number of another type.
        let parent_id = parent.map_or(Ok(ValueRef::NULL), |row| check_parent_id(nodes.id(row)?))?;
        let mut fields = PositionFields::from_iter([(parent_field.clone(), parent_id.into())]);
        if target.side == PositionKind::Among {
            return Ok(fields);
        }
        let (order_field, direction) = order_field.cloned().ok_or_else(|| {
            let remedy = "create the tree index with orderBy, or use Place::Under";
            Error::InvalidArgument(format!("these siblings sort by _id alone; {remedy}"))
        })?;
        // The index will refuse a cycle, and nothing should have been renumbered by then.
        if let Some((row, parent)) = moving.zip(parent)
            && nodes.distance(row, parent)?.is_some()
        {
            return Ok(fields);
        }
        let Some(gap) = target.gap(nodes, parent, anchor, moving)? else {
            return Ok(PositionFields::new());
        };
        let (position, renumbered) = make_room(nodes, &order_field, direction, gap)?;
        for (row, position) in renumbered {
            statement.set(row, &[(&order_field, position.as_ref())])?;
        }
        fields.push((order_field, position));
        Ok(fields)
    }
}

/// An id as the value of a parent field, where null would make a root instead.
pub(super) fn check_parent_id(id: ValueRef<'_>) -> Result<ValueRef<'_>> {
    let refusal = || Error::InvalidArgument("a node whose _id is null cannot have children".into());
    Some(id).filter(|id| !id.is_null()).ok_or_else(refusal)
}

/// The parent of a node, which must have arrived for the node to have siblings.
fn get_parent_row(nodes: Nodes<'_>, row: RowId) -> Result<Option<RowId>> {
    match nodes.index().parent_field().get(nodes.document(row)?).filter(|id| !id.is_null()) {
        Some(id) => nodes.row(id).map(Some),
        None => Ok(None),
    }
}
