//! Works out the forest of a whole collection in memory: each document's parent, and the
//! depth-first order. It needs a few `u32` arrays and one hash table, and never recurses.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::definition::{TreeIndex, id_of};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::key;

/// In place of a position: no document.
pub(super) const NONE: u32 = u32::MAX;

/// A forest over positions in a list of documents.
pub(super) struct Preorder {
    /// The position of each document's parent, or [`NONE`].
    pub parents: Vec<u32>,
    /// The positions in depth-first order.
    pub order: Vec<u32>,
}

/// Fails on a parent that is missing or unusable, and on a loop. `visit` sees each document in
/// turn, while it is in the cache.
pub(super) fn arrange(
    index: &TreeIndex,
    documents: &[DocRef<'_>],
    mut visit: impl FnMut(DocRef<'_>),
) -> Result<Preorder> {
    let hasher = RandomState::default();
    let (mut codes, mut parent_codes) = (Vec::new(), Vec::new());
    codes.reserve_exact(documents.len());
    parent_codes.reserve_exact(documents.len());
    for &document in documents {
        codes.push(Code::of(id_of(document), &hasher));
        parent_codes.push(match index.parent_id(document) {
            Some(id) => Code::of(id, &hasher),
            None => Code::ROOT,
        });
        visit(document);
    }
    let parents = find_parents(index, documents, &codes, &parent_codes)?;
    drop(parent_codes);

    // Group 0 holds the roots, and group `at + 1` the children of the document at `at`.
    let group = |parent: u32| parent.wrapping_add(1) as usize;
    let mut bounds = vec![0u32; documents.len() + 2];
    parents.iter().for_each(|&parent| bounds[group(parent)] += 1);
    (1..bounds.len()).for_each(|at| bounds[at] += bounds[at - 1]);
    let mut children = vec![0u32; documents.len()];
    for (at, &parent) in parents.iter().enumerate().rev() {
        bounds[group(parent)] -= 1;
        children[bounds[group(parent)] as usize] = at as u32;
    }
    let members = |group: usize| bounds[group] as usize..bounds[group + 1] as usize;

    // Integer ids sort by their codes, and if they came in order the groups are sorted already.
    let sorts_by_code =
        index.order.get_fields().is_empty() && codes.iter().all(|code| code.is_exact());
    if !(sorts_by_code && codes.is_sorted()) {
        for range in (0..=documents.len()).map(members).filter(|range| range.len() > 1) {
            match sorts_by_code {
                true => children[range].sort_unstable_by_key(|&at| codes[at as usize]),
                false => index.order.sort_positions(&mut children[range], documents),
            }
        }
    }
    drop(codes);

    let mut order = Vec::with_capacity(documents.len());
    let (mut siblings, mut suspended) = (members(0), Vec::new());
    loop {
        if let Some(at) = siblings.next().map(|at| children[at]) {
            order.push(at);
            let below = members(group(at));
            if !below.is_empty() {
                let rest = std::mem::replace(&mut siblings, below);
                suspended.extend((!rest.is_empty()).then_some(rest));
            }
        } else if let Some(rest) = suspended.pop() {
            siblings = rest;
        } else if order.len() < documents.len() {
            return Err(name_loop(documents, &parents, &order)?);
        } else {
            return Ok(Preorder { parents, order });
        }
    }
}

/// Stands for an id: twice a whole number, or else an odd hash, which only suggests equality.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Code(i64);

impl Code {
    const ROOT: Self = Self(1);

    #[inline(always)]
    fn of(id: ValueRef<'_>, hasher: &RandomState) -> Self {
        let exact = id.as_i64().or_else(|| id.as_whole()).and_then(|number| number.checked_mul(2));
        Self(exact.unwrap_or_else(|| hasher.hash_one(&*key::of(id)) as i64 | 3))
    }

    #[inline]
    fn is_exact(self) -> bool {
        self.0 & 1 == 0
    }

    /// Near integers get near buckets, so dense ids in order fill the table without cache misses.
    #[inline]
    fn bucket(self, hasher: &RandomState, buckets: usize) -> usize {
        let offset = hasher.hash_one(self.0 >> 16) as usize;
        offset.wrapping_add((self.0 >> 1) as usize) & (buckets - 1)
    }
}

fn find_parents(
    index: &TreeIndex,
    documents: &[DocRef<'_>],
    codes: &[Code],
    parent_codes: &[Code],
) -> Result<Vec<u32>> {
    let (hasher, buckets) = (RandomState::default(), codes.len().next_power_of_two());
    // Chained, because runs of neighbouring buckets would make open addressing crawl.
    let mut heads = vec![NONE; buckets];
    let link = |(at, code): (usize, &Code)| {
        std::mem::replace(&mut heads[code.bucket(&hasher, buckets)], at as u32)
    };
    let next: Vec<u32> = codes.iter().enumerate().map(link).collect();
    // A pass of its own lets the cache misses of these look-ups overlap.
    let mut parents: Vec<u32> =
        parent_codes.iter().map(|code| heads[code.bucket(&hasher, buckets)]).collect();
    for ((parent, &code), &document) in parents.iter_mut().zip(parent_codes).zip(documents) {
        if code == Code::ROOT {
            *parent = NONE;
            continue;
        }
        let is_named = |at: usize| index.parent_id(document) == Some(id_of(documents[at]));
        loop {
            let at = *parent as usize;
            match codes.get(at) {
                Some(&found) if found == code && (code.is_exact() || is_named(at)) => break,
                Some(_) => *parent = next[at],
                None => return Err(name_missing_parent(index, document)?),
            }
        }
    }
    Ok(parents)
}

fn name_missing_parent(index: &TreeIndex, document: DocRef<'_>) -> Result<Error> {
    index.check_parent_id(document)?;
    let parent = Box::new(index.parent_id(document).unwrap_or(ValueRef::NULL).to_bson()?);
    Ok(Error::MissingParent { id: Box::new(id_of(document).to_bson()?), parent })
}

/// A document that no root leads to is on a loop or below one, so climbing from it finds the loop.
fn name_loop(documents: &[DocRef<'_>], parents: &[u32], reached: &[u32]) -> Result<Error> {
    let mut is_seen = vec![false; documents.len()];
    reached.iter().for_each(|&at| is_seen[at as usize] = true);
    let mut start = is_seen.iter().position(|is_seen| !is_seen).unwrap_or_default();
    while !std::mem::replace(&mut is_seen[start], true) {
        start = parents[start] as usize;
    }
    let above = |&at: &usize| Some(parents[at] as usize).filter(|&parent| parent != start);
    let cycle = std::iter::successors(Some(start), above).chain([start]);
    cycle.map(|at| id_of(documents[at]).to_bson()).collect::<Result<_>>().map(Error::Cycle)
}
