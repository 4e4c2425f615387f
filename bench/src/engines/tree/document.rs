//! The BSON that the key-value engines store, read and written as fast as hand-made code can.

use crate::datasets::taxonomy::{Node, size_of};

const STRING: u8 = 0x02;

/// Replaces the contents of `out` with `prefix` and `{_id, parent, rank, name, size}`.
pub fn encode<'a>(prefix: &[u8], node: &Node, out: &'a mut Vec<u8>) -> &'a [u8] {
    fn int(out: &mut Vec<u8>, head: &[u8], value: u32) {
        out.extend_from_slice(head);
        out.extend_from_slice(&value.to_le_bytes());
    }
    fn text(out: &mut Vec<u8>, head: &[u8], value: &str) {
        int(out, head, value.len() as u32 + 1);
        out.extend_from_slice(value.as_bytes());
        out.push(0);
    }
    out.clear();
    int(out, prefix, 0);
    int(out, b"\x10_id\0", node.id);
    int(out, b"\x10parent\0", node.parent);
    text(out, b"\x02rank\0", node.rank);
    text(out, b"\x02name\0", node.name);
    int(out, b"\x10size\0", size_of(node.id));
    out.push(0);
    let len = (out.len() - prefix.len()) as u32;
    out[prefix.len()..][..4].copy_from_slice(&len.to_le_bytes());
    out
}

#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"))
}

/// Finds a field's value by walking the elements, as a store of arbitrary documents must.
#[inline]
fn offset<const N: usize>(document: &[u8], name: &[u8; N]) -> usize {
    let mut at = 4;
    loop {
        let kind = document[at];
        at += 1;
        if document[at..].starts_with(name) {
            return at + N;
        }
        while document[at] != 0 {
            at += 1;
        }
        at += 1;
        at += if kind == STRING { 4 + u32_at(document, at) as usize } else { 4 };
    }
}

/// What the document adds to an answer.
#[inline]
pub fn hit(document: &[u8]) -> u64 {
    crate::datasets::checksum::hit(u32_at(document, offset(document, b"size\0")))
}

#[inline]
pub fn parent(document: &[u8]) -> u32 {
    u32_at(document, offset(document, b"parent\0"))
}

#[inline]
pub fn id(document: &[u8]) -> u32 {
    u32_at(document, offset(document, b"_id\0"))
}

pub fn set_parent(document: &mut [u8], parent: u32) {
    let at = offset(document, b"parent\0");
    document[at..at + 4].copy_from_slice(&parent.to_le_bytes());
}
