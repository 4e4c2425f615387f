//! One sorted set of members for each node, cut into [blocks](crate::kinds::closure::block) in a tree.
//!
//! A block's key is its node and a bound, and it holds the members above the previous bound up
//! to its own. Every set that is not empty has a last block under the greatest bound, so the
//! usual short set is one look-up away. Only a last block is ever empty.

use std::ops::RangeInclusive;

use super::block;
use super::block::{CAPACITY, Member, MemberBlock, NodeId};
use crate::contract::context::{ReadContext, WriteContext};
use crate::error::{Error, Result};
use crate::storage::{Cursor, Direction};
use crate::support::bulk_loader::Loader;

const LAST: Member = Member::MAX;

/// Every member.
pub(super) const ALL: RangeInclusive<Member> = 0..=LAST;

/// The sets in one table.
#[derive(Clone, Copy)]
pub(super) struct Sets(pub(super) u32);

/// A member to add or to remove.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SetEdit {
    pub(super) node: NodeId,
    pub(super) member: Member,
    pub(super) is_added: bool,
}

/// Buffers that one edit after another can reuse.
#[derive(Default)]
pub(super) struct Scratch {
    old: Vec<Member>,
    new: Vec<Member>,
    bytes: Vec<u8>,
}

#[inline]
fn key(node: NodeId, bound: Member) -> [u8; 12] {
    let mut key = [0; 12];
    key[..4].copy_from_slice(&node.to_be_bytes());
    key[4..].copy_from_slice(&bound.to_be_bytes());
    key
}

fn bound_of(key: &[u8]) -> Result<Member> {
    let bound = key.last_chunk().map(|bytes| Member::from_be_bytes(*bytes));
    bound.ok_or_else(|| Error::Inconsistent("a key of a closure index is too short".into()))
}

impl Sets {
    #[inline]
    fn last_block(self, context: ReadContext<'_>, node: NodeId) -> Result<Option<MemberBlock<'_>>> {
        context.tree(self.0).get(&key(node, LAST))?.map(MemberBlock::new).transpose()
    }

    /// The blocks of a set, from the one that would hold `first`.
    #[inline]
    pub(super) fn blocks(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        first: Member,
    ) -> Result<Blocks<'_>> {
        let last = self.last_block(context, node)?;
        let mut earlier = None;
        if let Some(last) = last.filter(|last| last.has_earlier()) {
            let mut least = LAST;
            last.scan(|member| {
                least = member;
                false
            })?;
            if first < least {
                let (start, end) = (key(node, first), key(node, LAST));
                let tree = context.tree(self.0);
                earlier = Some(tree.range(&start, Some(&end), Direction::Ascending)?);
            }
        }
        Ok(Blocks { earlier, last })
    }

    /// Visits the members within `range` in order, while `visit` returns true.
    #[inline]
    pub(super) fn scan(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        range: RangeInclusive<Member>,
        mut visit: impl FnMut(Member) -> bool,
    ) -> Result<()> {
        let (first, last) = range.into_inner();
        let mut blocks = self.blocks(context, node, first)?;
        while let Some((_, block)) = blocks.next()? {
            if !block.scan(|member| member < first || (member <= last && visit(member)))? {
                break;
            }
        }
        Ok(())
    }

    /// Visits every member within `range` in order.
    #[inline]
    pub(super) fn for_each(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        range: RangeInclusive<Member>,
        mut visit: impl FnMut(Member),
    ) -> Result<()> {
        self.scan(context, node, range, |member| {
            visit(member);
            true
        })
    }

    /// The number of members within `range`. Only the blocks at its ends are decoded.
    pub(super) fn count(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        range: RangeInclusive<Member>,
    ) -> Result<u64> {
        let mut blocks = self.blocks(context, node, *range.start())?;
        let (mut count, mut is_past_start) = (0, *range.start() == 0);
        while let Some((bound, block)) = blocks.next()? {
            if is_past_start && bound <= *range.end() {
                count += block.len() as u64;
            } else {
                block.scan(|member| {
                    count += u64::from(range.contains(&member));
                    true
                })?;
            }
            if bound >= *range.end() {
                break;
            }
            is_past_start = true;
        }
        Ok(count)
    }

    /// About [`count`](Self::count), in logarithmic time.
    pub(super) fn estimate(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        range: RangeInclusive<Member>,
    ) -> Result<u64> {
        const BLOCKS_WORTH_COUNTING: u64 = 8;
        if self.last_block(context, node)?.is_some_and(MemberBlock::has_earlier) {
            let (start, end) = (key(node, *range.start()), key(node, *range.end()));
            let blocks = context.tree(self.0).count(&start, Some(&end))?;
            if blocks > BLOCKS_WORTH_COUNTING {
                return Ok(blocks * CAPACITY as u64);
            }
        }
        self.count(context, node, range)
    }

    pub(super) fn is_empty(self, context: ReadContext<'_>, node: NodeId) -> Result<bool> {
        Ok(self.last_block(context, node)?.is_none())
    }

    /// Whether a set holds exactly `expected`, each member in the block where a search would look
    /// for it. Adds the number of its blocks to `block_count`.
    pub(super) fn holds(
        self,
        context: ReadContext<'_>,
        node: NodeId,
        mut expected: &[Member],
        block_count: &mut u64,
    ) -> Result<bool> {
        let mut blocks = self.blocks(context, node, 0)?;
        let mut is_same = self.is_empty(context, node)? == expected.is_empty();
        while let Some((bound, block)) = blocks.next()? {
            *block_count += 1;
            let (here, rest) = expected.split_at(expected.partition_point(|next| *next <= bound));
            let mut here = here.iter();
            is_same &= block.scan(|member| here.next() == Some(&member))? && here.len() == 0;
            expected = rest;
        }
        Ok(is_same)
    }

    /// Adds a whole set to a bulk build.
    pub(super) fn load(
        node: NodeId,
        members: &[Member],
        scratch: &mut Scratch,
        loader: &mut Loader,
    ) {
        let mut chunks = members.chunks(CAPACITY).peekable();
        while let Some(chunk) = chunks.next() {
            let is_last = chunks.peek().is_none();
            scratch.bytes.clear();
            block::encode(chunk, is_last && members.len() > CAPACITY, &mut scratch.bytes);
            let bound = if is_last { LAST } else { chunk[chunk.len() - 1] };
            loader.push(&key(node, bound), &scratch.bytes);
        }
    }

    /// Stores the ascending members of a node that has none.
    pub(super) fn create(
        self,
        context: &mut WriteContext<'_>,
        node: NodeId,
        members: Vec<Member>,
    ) -> Result<()> {
        self.rewrite(
            context,
            node,
            LAST,
            false,
            &mut Scratch { new: members, ..Scratch::default() },
        )
    }

    /// Applies sorted edits, rewriting each block that they touch once.
    pub(super) fn edit(
        self,
        context: &mut WriteContext<'_>,
        mut edits: &[SetEdit],
        scratch: &mut Scratch,
    ) -> Result<()> {
        while let Some(&SetEdit { node, member, .. }) = edits.first() {
            scratch.old.clear();
            let (mut bound, mut has_earlier) = (LAST, false);
            if let Some(found) = self.blocks(context.read(), node, member)?.next()? {
                (bound, has_earlier) = (found.0.max(member), found.1.has_earlier());
                found.1.append_to(&mut scratch.old)?;
            }
            let here = edits.iter().take_while(|edit| edit.node == node && edit.member <= bound);
            let (here, rest) = edits.split_at(here.count());
            merge(&scratch.old, here, &mut scratch.new)?;
            self.rewrite(context, node, bound, has_earlier, scratch)?;
            edits = rest;
        }
        Ok(())
    }

    /// Replaces the block under `bound` with as many as `scratch.new` needs.
    fn rewrite(
        self,
        context: &mut WriteContext<'_>,
        node: NodeId,
        bound: Member,
        has_earlier: bool,
        Scratch { old, new, bytes }: &mut Scratch,
    ) -> Result<()> {
        if new.is_empty() {
            return self.remove_block(context, node, bound, has_earlier);
        }
        // A set that grows at its end leaves full blocks behind; any other split leaves room.
        let pieces = new.len().div_ceil(CAPACITY);
        let is_append = pieces > 1 && new.starts_with(old);
        let size = if is_append { CAPACITY } else { new.len().div_ceil(pieces) };
        let mut chunks = new.chunks(size).peekable();
        while let Some(chunk) = chunks.next() {
            let bound = if chunks.peek().is_none() { bound } else { chunk[chunk.len() - 1] };
            bytes.clear();
            block::encode(chunk, bound == LAST && (has_earlier || pieces > 1), bytes);
            context.put(self.0, &key(node, bound), bytes)?;
        }
        Ok(())
    }

    /// The last block stays, though empty, for as long as earlier ones do.
    fn remove_block(
        self,
        context: &mut WriteContext<'_>,
        node: NodeId,
        bound: Member,
        has_earlier: bool,
    ) -> Result<()> {
        let last = key(node, LAST);
        if bound != LAST {
            context.delete(self.0, &key(node, bound))?;
            if self.last_block(context.read(), node)?.is_some_and(|last| last.len() > 0) {
                return Ok(());
            }
        }
        let may_have_earlier = has_earlier || bound != LAST;
        if may_have_earlier && context.read().tree(self.0).count(&key(node, 0), Some(&last))? > 0 {
            let mut empty = Vec::new();
            block::encode(&[], true, &mut empty);
            context.put(self.0, &last, &empty).map(drop)
        } else {
            context.delete(self.0, &last).map(drop)
        }
    }
}

fn merge(mut old: &[Member], edits: &[SetEdit], new: &mut Vec<Member>) -> Result<()> {
    new.clear();
    new.reserve(old.len() + edits.len());
    for edit in edits {
        let (before, rest) = old.split_at(old.partition_point(|member| *member < edit.member));
        new.extend_from_slice(before);
        old = match (rest.first() == Some(&edit.member), edit.is_added) {
            (false, true) if new.last() != Some(&edit.member) => {
                new.push(edit.member);
                rest
            }
            (true, false) => &rest[1..],
            _ => return Err(Error::Inconsistent("the halves of a closure index differ".into())),
        };
    }
    new.extend_from_slice(old);
    Ok(())
}

/// Walks the blocks of one set.
pub(super) struct Blocks<'a> {
    earlier: Option<Box<dyn Cursor<'a> + 'a>>,
    last: Option<MemberBlock<'a>>,
}

impl<'a> Blocks<'a> {
    /// The next block, after its bound.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<(Member, MemberBlock<'a>)>> {
        if let Some(cursor) = &mut self.earlier {
            if let Some((key, bytes)) = cursor.next()? {
                return Ok(Some((bound_of(key)?, MemberBlock::new(bytes)?)));
            }
            self.earlier = None;
        }
        Ok(self.last.take().map(|block| (LAST, block)))
    }
}
