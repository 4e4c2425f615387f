//! The generated data of the application rows: a file tree, with comments on its nodes.
//!
//! A node's parent has a lower index than the node, so the tree has no cycle. Names and timestamps
//! are unique, so no write violates the unique index and no sort has ties.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// The `kind` of a node that can have children.
pub const DIRECTORY_KIND: &str = "directory";
/// The other values of `kind`.
pub const FILE_KINDS: [&str; 5] = ["text", "image", "audio", "video", "archive"];
/// The exclusive upper bound of `size`.
pub const SIZE_LIMIT: i64 = 1_000_000;
/// A node is a directory if its index is a multiple of this.
pub const DIRECTORY_INTERVAL: usize = 8;

const FIRST_TIMESTAMP: i64 = 1_700_000_000_000;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct FileNode {
    #[serde(rename = "_id")]
    pub id: String,
    pub parent: Option<String>,
    pub name: String,
    pub kind: String,
    pub size: i64,
    pub modified: i64,
}

#[derive(Hash, Serialize, Deserialize)]
pub struct Comment {
    #[serde(rename = "_id")]
    pub id: String,
    pub node: String,
    pub text: String,
}

/// The nodes generated so far, as they were inserted.
#[derive(Default)]
pub struct FileTree {
    pub nodes: Vec<FileNode>,
    parent_indexes: Vec<usize>,
}

impl FileTree {
    /// Appends a node under a random directory. The first node is the root.
    pub fn generate_node(&mut self, rng: &mut Rng) -> FileNode {
        let index = self.nodes.len();
        let parent_index = (index > 0).then(|| pick_directory_before(index, rng));
        let kind = if index.is_multiple_of(DIRECTORY_INTERVAL) {
            DIRECTORY_KIND
        } else {
            FILE_KINDS[rng.usize(..FILE_KINDS.len())]
        };
        let node = FileNode {
            id: generate_id(rng),
            parent: parent_index.map(|parent_index| self.nodes[parent_index].id.clone()),
            name: format!("{:06x}-{index}", rng.u32(..1 << 24)),
            kind: kind.to_owned(),
            size: rng.i64(0..SIZE_LIMIT),
            modified: FIRST_TIMESTAMP + 1000 * index as i64 + rng.i64(0..1000),
        };
        self.parent_indexes.push(parent_index.unwrap_or(0));
        self.nodes.push(node.clone());
        node
    }

    /// The node count of each node's subtree, by index.
    pub fn count_subtree_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![1; self.nodes.len()];
        for index in (1..sizes.len()).rev() {
            sizes[self.parent_indexes[index]] += sizes[index];
        }
        sizes
    }
}

/// The index of a random directory in `0..end`.
pub fn pick_directory_before(end: usize, rng: &mut Rng) -> usize {
    rng.usize(..end.div_ceil(DIRECTORY_INTERVAL)) * DIRECTORY_INTERVAL
}

pub fn generate_comment(node: &FileNode, rng: &mut Rng) -> Comment {
    let text = (0..rng.usize(20..60)).map(|_| rng.lowercase()).collect();
    Comment { id: generate_id(rng), node: node.id.clone(), text }
}

fn generate_id(rng: &mut Rng) -> String {
    format!("{:032x}", rng.u128(..))
}
