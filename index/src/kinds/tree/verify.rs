//! Checks the tables against the documents: the tour, each node's record, each block's fill, link
//! and entry, and that every block is either in use or free.

use super::build::ForestLayout;
use super::definition::{TreeIndex, id_of};
use super::euler_tour::EulerTour;
use super::layout::{
    CLOSING_AT, ChildEntry, ENTRY_SUMMARIES_AT, INNER, OPENING_AT, TourBlock, TourToken, damaged,
    word,
};
use super::summary::{RollupSummary, describe};
use super::{auxiliary_tables, unresolved_parents};
use crate::contract::context::ReadContext;
use crate::error::{Error, Result};
use crate::storage::RowId;

pub(super) fn verify(
    index: &TreeIndex,
    context: ReadContext<'_>,
    report: &mut dyn FnMut(String),
) -> Result<()> {
    auxiliary_tables::verify(index, context, report)?;
    let checked = ForestLayout::read(index, context).and_then(|outline| {
        Checker { tour: index.tour(context), outline: &outline, report }.check()
    });
    match checked {
        Err(Error::Inconsistent(fault) | Error::InvalidDocument(fault)) => report(fault),
        Err(fault @ (Error::Cycle(_) | Error::MissingParent { .. })) => report(fault.to_string()),
        other => other?,
    }
    Ok(())
}

struct Checker<'a> {
    tour: EulerTour<'a>,
    outline: &'a ForestLayout,
    report: &'a mut dyn FnMut(String),
}

impl Checker<'_> {
    /// Reports what it can, and fails at a fault after which the rest would all seem wrong.
    fn check(&mut self) -> Result<()> {
        let tour = self.tour;
        if !unresolved_parents::is_idle(tour.context)? {
            (self.report)("some nodes still wait for their parents".into());
        }
        let root = tour.root()?;
        let is_lone_leaf = root.level == 1 && tour.length(root)? == 1;
        if root.level > 1 && tour.length(root)? < 2 {
            return Err(damaged("has a root block with too few entries"));
        }
        let (mut expected, mut in_use) = (self.outline.markers(), [0, 1]);
        let mut pending = vec![(root, None)];
        // Each block must hold items and each marker must be the next one due, so this ends.
        while let Some((block, entry)) = pending.pop() {
            let items = tour.items(block)?;
            if let Some(entry) = entry {
                in_use[usize::from(block.level > 0)] += 1;
                self.check_block(block, entry, is_lone_leaf)?;
            }
            if block.level == 0 {
                TourToken::all(items)
                    .try_for_each(|found| self.check_marker(block, found, expected.next()))?;
                continue;
            }
            for entry in tour.entries(items).rev() {
                let child = block.child(entry);
                if tour.link(child)? != block.number {
                    (self.report)(format!("{} is linked to the wrong parent", name(child)));
                }
                pending.push((child, Some(entry)));
            }
        }
        if let Some(missed) = expected.next() {
            let node = self.name_node(self.outline.rows[missed.row as usize])?;
            (self.report)(format!("the tour ends before {node}"));
        }
        (0..2).try_for_each(|level| self.check_free_list(level, in_use[usize::from(level)]))
    }

    fn check_block(
        &mut self,
        block: TourBlock,
        entry: ChildEntry<'_>,
        is_alone: bool,
    ) -> Result<()> {
        let (tour, shape) = (self.tour, self.tour.shape);
        let length = tour.length(block)?;
        if length == 0 || block.is_root() {
            return Err(damaged("has an empty or misplaced block"));
        }
        if length < shape.least_fill(block.level) && !is_alone {
            (self.report)(format!("{} holds only {length} items", name(block)));
        }
        let mut right = Vec::new();
        describe(shape, block, tour.items(block)?, tour.value_reader(), &mut right)?;
        let agrees = |field| {
            let decode = |entry: ChildEntry<'_>| RollupSummary::decode(entry.summary(field));
            decode(entry).agrees_with(&decode(ChildEntry(&right)))
        };
        if !entry.0.starts_with(&right[..ENTRY_SUMMARIES_AT]) || !(0..shape.fields).all(agrees) {
            (self.report)(format!("the summary of {} is wrong", name(block)));
        }
        Ok(())
    }

    fn check_marker(
        &mut self,
        block: TourBlock,
        found: TourToken,
        due: Option<TourToken>,
    ) -> Result<()> {
        let Some(mut due) = due else { return Err(damaged("has more markers than nodes")) };
        let (right, right_parent) =
            (self.outline.values(due.row), self.outline.parent(due.row as usize));
        due.row = self.outline.rows[due.row as usize];
        if found != due {
            return Err(damaged(&format!("misplaces {}", self.name_node(due.row)?)));
        }
        let node = self.tour.node(found.row)?;
        let is_astray = |holds, at| holds && node.block(at) != block;
        let faults = [
            (
                is_astray(found.opens(), OPENING_AT) || is_astray(found.closes(), CLOSING_AT),
                "block",
            ),
            (found.opens() && self.tour.parent(found.row)? != right_parent, "parent"),
            (found.opens() && self.tour.value_reader()(found.row)? != right, "roll-up value"),
        ];
        for (_, part) in faults.into_iter().filter(|(is_wrong, _)| *is_wrong) {
            let node = self.name_node(found.row)?;
            (self.report)(format!("{node} has the wrong {part}"));
        }
        Ok(())
    }

    fn check_free_list(&mut self, level: u8, in_use: u32) -> Result<()> {
        let mut block = TourBlock { level, number: 0 };
        let allocator = self.tour.context.record(INNER, 0)?;
        let highest = word(allocator, block.allocator_at()).max(level.into());
        block.number = word(allocator, block.allocator_at() + 4);
        let mut free = foldhash::HashSet::default();
        while (1..=highest).contains(&block.number)
            && self.tour.items(block)?.is_empty()
            && free.insert(block.number)
        {
            block.number = self.tour.link(block)?;
        }
        if block.number != 0 || free.len() as u64 + u64::from(in_use) != u64::from(highest) {
            (self.report)("the blocks in use and the free ones do not add up".into());
        }
        Ok(())
    }

    fn name_node(&self, row: RowId) -> Result<String> {
        Ok(format!("node {}", id_of(self.tour.context.document(row)?)))
    }
}

fn name(block: TourBlock) -> String {
    format!("{} block {}", if block.level == 0 { "leaf" } else { "inner" }, block.number)
}
