//! Ancestry from parent pointers and from materialized paths, shared by the engines' schemas.

use anyhow::Result;

/// A path is the ids from the root down to the node, in this many big-endian bytes each.
pub const STEP: usize = 3;

/// A byte that sorts after the first of any step.
pub const PAST_ANY_STEP: u8 = 0xff;

pub fn step(id: u32) -> [u8; STEP] {
    let [high, a, b, c] = id.to_be_bytes();
    assert!(high == 0 && a != PAST_ANY_STEP, "the id {id} does not fit in a path");
    [a, b, c]
}

/// The paths of the proper ancestors.
pub fn paths_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (STEP..path.len()).step_by(STEP).map(|len| &path[..len])
}

pub fn path_is_below(path: &[u8], above: u32) -> u64 {
    path[..path.len() - STEP].as_chunks().0.contains(&step(above)).into()
}

pub fn path_lca(a: &[u8], b: &[u8]) -> u64 {
    let common = a.as_chunks::<STEP>().0.iter().zip(b.as_chunks().0).take_while(|(a, b)| a == b);
    common.last().map_or(0, |(&[a, b, c], _)| u32::from_be_bytes([0, a, b, c]).into())
}

/// The lowest common ancestor. `chain` is scratch space, and `up` gives a parent or zero.
pub fn lca(
    mut a: u32,
    mut b: u32,
    chain: &mut Vec<u32>,
    mut up: impl FnMut(u32) -> Result<u32>,
) -> Result<u64> {
    chain.clear();
    while a != 0 {
        chain.push(a);
        a = up(a)?;
    }
    while !chain.contains(&b) {
        b = up(b)?;
    }
    Ok(b.into())
}

pub fn is_ancestor(above: u32, mut id: u32, mut up: impl FnMut(u32) -> Result<u32>) -> Result<u64> {
    loop {
        id = up(id)?;
        if id == above || id == 0 {
            return Ok((id == above).into());
        }
    }
}
