//! Builds the tables from all the documents, each page once and each block three quarters full.

use super::auxiliary_tables;
use super::definition::{TreeIndex, id_of};
use super::layout::{
    ChildEntry, INNER, LINK_BYTES, LINKS, NODE_BYTES, NODES, PARENTS, Parent, ROOT, RecordLayout,
    TOKEN_BYTES, TourBlock, TourToken, VALUES, check_block_number, damaged,
};
use super::preorder::{NONE, Preorder, arrange};
use super::summary::describe;
use crate::contract::context::{ReadContext, WriteContext};
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::RowId;

/// About how many bytes go into one patch.
const PATCH_BYTES: usize = 1 << 20;
/// How many documents are read at a time.
const BATCH: u32 = 1024;

/// The forest that the documents describe, over their positions in row order.
pub(super) struct ForestLayout {
    pub rows: Vec<RowId>,
    /// The roll-up values of each node.
    values: Vec<u8>,
    value_bytes: usize,
    parents: Vec<u32>,
    /// The positions in depth-first order, unless that is the order of the rows.
    order: Option<Vec<u32>>,
}

impl ForestLayout {
    pub fn read(index: &TreeIndex, context: ReadContext<'_>) -> Result<Self> {
        let (count, value_bytes) = (context.document_count()? as usize, index.shape.value_bytes());
        // The count is only a hint, and a damaged one must not ask for all memory.
        let room = count.min(1 << 26);
        let (mut rows, mut parents) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let mut values: Vec<u8> = Vec::with_capacity(room * value_bytes);
        // The path to the last node, for as long as the rows are in depth-first order.
        let mut path: Option<Vec<(u32, DocRef<'_>)>> = Some(Vec::new());
        let mut documents = Vec::new();
        loop {
            let first = rows.len();
            let Some(next) = rows.last().map_or(Some(0), |last: &RowId| last.checked_add(1)) else {
                break;
            };
            context.rows_from(next, BATCH, &mut rows)?;
            match rows.get(first) {
                None => break,
                Some(_) if rows[rows.len() - 1] < next => {
                    return Err(damaged("has rows out of order"));
                }
                Some(_) => documents.clear(),
            }
            context.fetch_documents(&rows[first..], &mut documents)?;
            for (at, document) in (first as u32..).zip(documents.iter().copied()) {
                match path.as_mut().and_then(|path| follow(index, path, at, document)) {
                    Some(parent) => parents.push(parent),
                    None => path = None,
                }
                index.append_values(document, |value| values.extend_from_slice(value));
            }
        }
        let mut order = None;
        if path.is_none() {
            let documents = context.documents(0)?.map(|entry| entry.map(|(_, document)| document));
            let arrangement = arrange(index, &documents.collect::<Result<Vec<_>>>()?, |_| ())?;
            (parents, order) = (arrangement.parents, Some(arrangement.order));
        }
        Ok(Self { rows, values, value_bytes, parents, order })
    }

    /// The forest of `documents` once they are in the rows from 0 in depth-first order, and that order.
    pub fn clustered(index: &TreeIndex, documents: &[DocRef<'_>]) -> Result<(Self, Vec<u32>)> {
        let fields = index.shape.fields;
        let mut given = Vec::with_capacity(documents.len() * fields);
        let Preorder { parents, order } = arrange(index, documents, |document| {
            index.append_values(document, |value| given.push(*value))
        })?;
        let mut values = Vec::with_capacity(given.len());
        for &at in &order {
            (0..fields).for_each(|field| values.push(given[at as usize * fields + field]));
        }
        drop(given);
        let (values, value_bytes) = (values.into_flattened(), index.shape.value_bytes());
        let mut rows = vec![0; documents.len()];
        (0..).zip(&order).for_each(|(row, &at)| rows[at as usize] = row);
        let row_of = |at: u32| rows.get(at as usize).copied().unwrap_or(NONE);
        let parents = order.iter().map(|&at| row_of(parents[at as usize])).collect();
        (0..).zip(&mut rows).for_each(|(row, slot)| *slot = row);
        Ok((Self { rows, values, value_bytes, parents, order: None }, order))
    }

    #[inline]
    pub fn values(&self, position: u32) -> &[u8] {
        &self.values[position as usize * self.value_bytes..][..self.value_bytes]
    }

    #[inline]
    pub fn parent(&self, position: usize) -> Parent {
        self.rows
            .get(self.parents[position] as usize)
            .map_or(Parent::None, |&row| Parent::NodeRecord(row))
    }

    /// The tour, with positions in place of rows.
    pub fn markers(&self) -> impl Iterator<Item = TourToken> {
        let visited = |visit: usize| match &self.order {
            Some(order) => order.get(visit).copied(),
            None => (visit < self.rows.len()).then_some(visit as u32),
        };
        let parent = |position: u32| self.parents[position as usize];
        let (mut visit, mut open) = (0, NONE);
        std::iter::from_fn(move || {
            let Some(next) = visited(visit).filter(|&next| parent(next) == open) else {
                let closed = Some(open).filter(|&open| open != NONE)?;
                open = parent(closed);
                return Some(TourToken::leave(closed));
            };
            visit += 1;
            if visited(visit).is_some_and(|after| parent(after) == next) {
                open = next;
                return Some(TourToken::enter(next));
            }
            Some(TourToken::leaf(next))
        })
    }
}

/// Makes the document at a position the end of `path`, and returns its parent's position, if it can
/// come next in depth-first order.
#[inline(always)]
fn follow<'d>(
    index: &TreeIndex,
    path: &mut Vec<(u32, DocRef<'d>)>,
    at: u32,
    document: DocRef<'d>,
) -> Option<u32> {
    let parent_id = index.parent_id(document);
    let depth = match parent_id {
        Some(id) => path.iter().rposition(|(_, open)| id_of(*open) == id)? + 1,
        None => 0,
    };
    if let Some(&(_, previous)) = path.get(depth)
        && index.order.compare_values(&index.order.get_sort_values(previous), document).is_ge()
    {
        return None;
    }
    path.truncate(depth);
    let parent = path.last().map_or(NONE, |(at, _)| *at);
    path.push((at, document));
    Some(parent)
}

pub(super) fn build(
    index: &TreeIndex,
    outline: &ForestLayout,
    context: &mut WriteContext<'_>,
) -> Result<()> {
    auxiliary_tables::build(index, context)?;
    let shape = &index.shape;
    let mut items = Vec::with_capacity(outline.rows.len() * (TOKEN_BYTES + 1));
    outline.markers().for_each(|marker| items.extend_from_slice(&marker.encode()));
    if items.is_empty() {
        return Ok(());
    }
    let (mut links, mut highest) = (Vec::new(), [0, ROOT]);
    let mut nodes = vec![[0; NODE_BYTES]; outline.rows.len()];
    for level in 0.. {
        let stride = shape.stride(level);
        let is_root = level > 0 && items.len() / stride <= shape.capacity(level);
        let highest = &mut highest[usize::from(level > 0)];
        let mut block = TourBlock { level, number: if is_root { ROOT } else { *highest + 1 } };
        let (mut entries, mut records) = (Vec::new(), Vec::new());
        let mut rest = items.as_mut_slice();
        for length in lengths(shape, level, rest.len() / stride, is_root) {
            let (held, further) = rest.split_at_mut(length * stride);
            rest = further;
            *highest = check_block_number(block.number.max(*highest))?;
            describe(shape, block, held, |position| Ok(outline.values(position)), &mut entries)?;
            if level == 0 {
                settle_markers(outline, &mut nodes, block, held);
            } else {
                link_children(&mut links, block, held.chunks_exact(stride).map(ChildEntry));
            }
            let end = records.len() + shape.block_bytes(level);
            records.extend_from_slice(&block.header(length));
            records.extend_from_slice(held);
            records.resize(end, 0);
            block.number += 1;
            if records.len() >= PATCH_BYTES || rest.is_empty() {
                let first = block.number - (records.len() / shape.block_bytes(level)) as u32;
                context.patch(block.table(), first, 0, &records)?;
                records.clear();
            }
        }
        context.patch(INNER, 0, block.allocator_at(), &highest.to_le_bytes())?;
        if is_root {
            break;
        }
        items = entries;
    }
    context.patch(LINKS, 0, 0, &links)?;
    write_nodes(outline, &nodes, context)
}

/// The lengths of the blocks that share `count` items evenly.
fn lengths(
    shape: &RecordLayout,
    level: u8,
    count: usize,
    is_root: bool,
) -> impl Iterator<Item = usize> {
    let blocks = if is_root { 1 } else { count.div_ceil((shape.capacity(level) * 3).div_ceil(4)) };
    (0..blocks).map(move |block| count / blocks + usize::from(block < count % blocks))
}

/// Links the nodes of a leaf block to it, and turns its markers' positions into rows.
fn settle_markers(
    outline: &ForestLayout,
    nodes: &mut [[u8; NODE_BYTES]],
    block: TourBlock,
    markers: &mut [u8],
) {
    for bytes in markers.as_chunks_mut().0 {
        let mut marker = TourToken::decode(bytes);
        marker.link_to(block, &mut nodes[marker.row as usize]);
        marker.row = outline.rows[marker.row as usize];
        *bytes = marker.encode();
    }
}

fn link_children<'a>(
    links: &mut Vec<u8>,
    block: TourBlock,
    entries: impl Iterator<Item = ChildEntry<'a>>,
) {
    for child in entries.map(|entry| block.child(entry)) {
        let record = child.number as usize * LINK_BYTES;
        links.resize(links.len().max(record + LINK_BYTES), 0);
        links[record + child.link_at()..][..4].copy_from_slice(&block.number.to_le_bytes());
    }
}

/// Writes the records of each run of consecutive rows.
fn write_nodes(
    outline: &ForestLayout,
    nodes: &[[u8; NODE_BYTES]],
    context: &mut WriteContext<'_>,
) -> Result<()> {
    let (width, mut end) = (outline.value_bytes, 0);
    let runs = outline.rows.chunk_by(|row, next| row + 1 == *next);
    for rows in runs.flat_map(|run| run.chunks(PATCH_BYTES / (NODE_BYTES + width))) {
        let positions = end..end + rows.len();
        end = positions.end;
        context.patch(NODES, rows[0], 0, nodes[positions.clone()].as_flattened())?;
        if width > 0 {
            context.patch(
                VALUES,
                rows[0],
                0,
                &outline.values[positions.start * width..end * width],
            )?;
        }
        let parents = positions.map(|at| outline.parent(at).encode());
        context.patch(PARENTS, rows[0], 0, parents.collect::<Vec<_>>().as_flattened())?;
    }
    Ok(())
}
