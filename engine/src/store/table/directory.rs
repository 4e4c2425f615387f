//! The roots of all tables of one version.
//!
//! The first [`FANOUT`] roots are stored directly, so a small database reads them with no
//! indirection. The others are in a copy-on-write radix tree that versions share, so the cost of a
//! commit does not depend on the number of tables.

use std::sync::Arc;

use cladedb_index::storage::TableId;

use crate::store::array::Array;
use crate::store::format::page::PagePointer;

const FANOUT: usize = 64;

/// The most tables that a store can have.
pub const MAX_TABLES: usize = FANOUT.pow(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub enum TableRoot {
    Unused,
    Tree(PagePointer),
    Array(Array),
}

impl TableRoot {
    /// A table of the same layout with nothing in it.
    pub fn emptied(self) -> Self {
        match self {
            Self::Unused => self,
            Self::Tree(_) => Self::Tree(PagePointer::default()),
            Self::Array(array) => Array::new(array.width).map_or(Self::Unused, Self::Array),
        }
    }

    /// Whether a checkpoint with this page sequence number can have stored the table.
    pub fn is_well_formed(&self, sequence: u64) -> bool {
        match self {
            Self::Unused => true,
            Self::Tree(root) => root.created_sequence <= sequence,
            Self::Array(array) => array.is_well_formed() && array.root.created_sequence <= sequence,
        }
    }
}

type SharedVec<T> = Arc<Vec<T>>;

#[derive(Clone, Default)]
pub struct TableDirectory {
    first_roots: Vec<TableRoot>,
    later_roots: Option<SharedVec<SharedVec<SharedVec<TableRoot>>>>,
    table_count: usize,
}

/// The index at each level of `later_roots`.
fn split_table_id(id: usize) -> Option<[usize; 3]> {
    let index = id.checked_sub(FANOUT)?;
    Some([index / FANOUT / FANOUT, index / FANOUT % FANOUT, index % FANOUT])
}

impl TableDirectory {
    pub fn get_table_count(&self) -> usize {
        self.table_count
    }

    #[inline(always)]
    pub fn get(&self, id: TableId) -> Option<&TableRoot> {
        self.first_roots.get(id as usize).or_else(|| self.get_later_root(id))
    }

    #[inline(never)]
    fn get_later_root(&self, id: TableId) -> Option<&TableRoot> {
        let [top, middle, leaf] = split_table_id(id as usize)?;
        self.later_roots.as_ref()?.get(top)?.get(middle)?.get(leaf)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: TableId) -> Option<&mut TableRoot> {
        let Some([top, middle, leaf]) = split_table_id(id as usize) else {
            return self.first_roots.get_mut(id as usize);
        };
        let branch = Arc::make_mut(self.later_roots.as_mut()?).get_mut(top)?;
        Arc::make_mut(Arc::make_mut(branch).get_mut(middle)?).get_mut(leaf)
    }

    /// Adds a table with the next id.
    pub fn push(&mut self, root: TableRoot) {
        fn get_or_append<T: Clone>(children: &mut Vec<SharedVec<T>>, index: usize) -> &mut Vec<T> {
            children.resize_with(index + 1, Arc::default);
            Arc::make_mut(&mut children[index])
        }
        match split_table_id(self.table_count) {
            None => self.first_roots.push(root),
            Some([top, middle, _]) => {
                let branches = Arc::make_mut(self.later_roots.get_or_insert_default());
                get_or_append(get_or_append(branches, top), middle).push(root);
            }
        }
        self.table_count += 1;
    }

    /// The roots in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = TableRoot> {
        let leaves = self.later_roots.iter().flat_map(|top| top.iter()).flat_map(|it| it.iter());
        self.first_roots.iter().chain(leaves.flat_map(|leaf| leaf.iter())).copied()
    }
}

impl FromIterator<TableRoot> for TableDirectory {
    fn from_iter<I: IntoIterator<Item = TableRoot>>(roots: I) -> Self {
        let mut directory = Self::default();
        roots.into_iter().for_each(|root| directory.push(root));
        directory
    }
}
