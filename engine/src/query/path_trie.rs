//! Paths merged by their common parts, so that a document can be rewritten in one pass.

use std::cmp::Ordering;

use cladedb_index::{Path, Result};
use smallvec::SmallVec;

use super::operand::make_invalid_argument;

/// The fields of one level, in [`name_order`].
#[derive(Clone, Debug)]
pub(super) struct PathTrie<T>(Vec<TrieEntry<T>>);

#[derive(Clone, Debug)]
pub(super) struct TrieEntry<T> {
    pub name: SmallVec<[u8; 24]>,
    /// The position of the first path that leads through this field.
    pub position: usize,
    pub node: TrieNode<T>,
}

#[derive(Clone, Debug)]
pub(super) enum TrieNode<T> {
    Leaf(T),
    Branch(PathTrie<T>),
}

/// The array position that a name stands for, if any. One past `usize` saturates.
pub(super) fn array_position(name: &[u8]) -> Option<usize> {
    let is_number =
        matches!(name, [b'0'] | [b'1'..=b'9', ..]) && name.iter().all(u8::is_ascii_digit);
    let append = |number: usize, digit: &u8| {
        number.saturating_mul(10).saturating_add(usize::from(digit - b'0'))
    };
    is_number.then(|| name.iter().fold(0, append))
}

/// The order in which an update adds fields: by bytes, but numbers among themselves by value.
pub(super) fn name_order(left: &[u8], right: &[u8]) -> Ordering {
    fn rank(name: &[u8]) -> (&[u8], usize, &[u8]) {
        (if array_position(name).is_some() { b"0" } else { name }, name.len(), name)
    }
    rank(left).cmp(&rank(right))
}

impl<T> PathTrie<T> {
    /// Merges paths, none of which may equal another or lead into it.
    pub fn build(leaves: impl IntoIterator<Item = (Path, T)>) -> Result<Self> {
        let mut leaves: SmallVec<[_; 2]> = leaves.into_iter().enumerate().collect();
        leaves.sort_by(|(_, (left, _)), (_, (right, _))| {
            let mut orders = left.parts().zip(right.parts()).map(|(l, r)| name_order(l, r));
            let lengths = || left.as_bytes().len().cmp(&right.as_bytes().len());
            orders.find(|order| order.is_ne()).unwrap_or_else(lengths)
        });
        for pair in leaves.windows(2) {
            let (outer, inner) = (&pair[0].1.0, &pair[1].1.0);
            if inner.starts_with(outer) {
                return Err(make_invalid_argument(format!(
                    "the paths {outer:?} and {inner:?} conflict"
                )));
            }
        }
        let mut tree = Self(Vec::with_capacity(leaves.len()));
        for (position, (path, leaf)) in leaves {
            tree.append(&mut path.parts().peekable(), position, leaf);
        }
        Ok(tree)
    }

    fn append<'p>(
        &mut self,
        parts: &mut std::iter::Peekable<impl Iterator<Item = &'p [u8]>>,
        position: usize,
        leaf: T,
    ) {
        let name = SmallVec::from_slice(parts.next().unwrap_or_default());
        if parts.peek().is_none() {
            return self.0.push(TrieEntry { name, position, node: TrieNode::Leaf(leaf) });
        }
        if self.0.last().is_none_or(|last| last.name != name) {
            self.0.push(TrieEntry { name, position, node: TrieNode::Branch(Self(Vec::new())) });
        }
        if let Some(TrieEntry { node: TrieNode::Branch(branch), position: first, .. }) =
            self.0.last_mut()
        {
            *first = position.min(*first);
            branch.append(parts, position, leaf);
        }
    }

    pub fn fields(&self) -> &[TrieEntry<T>] {
        &self.0
    }

    /// Visits each leaf with its position among the paths that [`build`](Self::build) received.
    pub fn for_each_leaf_mut(&mut self, visit: &mut impl FnMut(usize, &mut T)) {
        for field in &mut self.0 {
            match &mut field.node {
                TrieNode::Leaf(leaf) => visit(field.position, leaf),
                TrieNode::Branch(branch) => branch.for_each_leaf_mut(visit),
            }
        }
    }

    /// Where in [`fields`](Self::fields) a name is.
    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        const FEW: usize = 16;
        if self.0.len() <= FEW {
            return self.0.iter().position(|field| *field.name == *name);
        }
        self.0.binary_search_by(|field| name_order(&field.name, name)).ok()
    }

    /// Whether `test` passes a field at any level.
    pub fn any(&self, test: &impl Fn(&TrieEntry<T>) -> bool) -> bool {
        self.0.iter().any(|field| field.any(test))
    }
}

impl<T> TrieEntry<T> {
    /// Whether `test` passes this field or one below it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || matches!(&self.node, TrieNode::Branch(branch) if branch.any(test))
    }

    /// Whether `test` passes a leaf at or below this field.
    pub fn any_leaf(&self, test: impl Fn(&T) -> bool) -> bool {
        self.any(&|field| matches!(&field.node, TrieNode::Leaf(leaf) if test(leaf)))
    }
}
