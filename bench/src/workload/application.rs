//! The requests of the application rows, and their responses. Every engine gets the same requests.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use fastrand::Rng;
use serde::Deserialize;

use crate::datasets::application::{
    Comment, DIRECTORY_INTERVAL, FILE_KINDS, FileNode, FileTree, SIZE_LIMIT, generate_comment,
    pick_directory_before,
};

/// The nodes in a response to [`Request::SortedPage`].
pub const PAGE_LENGTH: u32 = 20;

/// One call of an application. Each write is one transaction.
pub enum Request {
    InsertBatch(Vec<FileNode>, Vec<Comment>),
    Get { id: String },
    Children { id: String },
    Subtree { id: String },
    Ancestors { id: String },
    FindByName { parent: String, name: String },
    SortedPage { modified_after: i64 },
    CommentsUnder { id: String },
    Filter { kind: &'static str, size_above: i64 },
    Group,
    Update { id: String, size: i64 },
    Insert(FileNode),
    Move { id: String, parent: String },
}

/// The sum of `size` over the nodes of one `kind`.
#[derive(Hash, Deserialize)]
pub struct KindTotal {
    #[serde(rename = "_id")]
    pub kind: String,
    pub total: i64,
}

/// The result of a [`Request`]. Only `SortedNodes` has a specified order.
pub enum Response {
    Node(Option<FileNode>),
    Nodes(Vec<FileNode>),
    SortedNodes(Vec<FileNode>),
    Comments(Vec<Comment>),
    Totals(Vec<KindTotal>),
    Written,
}

impl Response {
    /// A hash of every field of every result, which is equal for equivalent responses.
    pub fn compute_checksum(&self) -> u64 {
        fn hash_value(value: impl Hash) -> u64 {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
        }
        fn hash_unordered(values: &[impl Hash]) -> u64 {
            values.iter().map(hash_value).fold(0, u64::wrapping_add)
        }
        match self {
            Self::Node(node) => hash_value(node),
            Self::Nodes(nodes) => hash_unordered(nodes),
            Self::SortedNodes(nodes) => hash_value(nodes),
            Self::Comments(comments) => hash_unordered(comments),
            Self::Totals(totals) => hash_unordered(totals),
            Self::Written => 0,
        }
    }
}

/// The kind of request that a row repeats. A number is a subtree's node count.
#[derive(Clone, Copy)]
pub enum RequestKind {
    Get,
    Children,
    Subtree(usize),
    Ancestors,
    FindByName,
    SortedPage,
    CommentsUnder(usize),
    Filter,
    Group,
    Update,
    Insert,
    Move,
}

impl RequestKind {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Update | Self::Insert | Self::Move)
    }
}

/// A seeded source of requests. It does not track moves, so reads must precede them.
pub struct RequestGenerator {
    tree: FileTree,
    rng: Rng,
}

impl RequestGenerator {
    pub fn with_seed(seed: u64) -> Self {
        Self { tree: FileTree::default(), rng: Rng::with_seed(seed) }
    }

    /// A transaction of `node_count` new nodes, and as many comments on random ones among them.
    pub fn generate_batch(&mut self, node_count: usize) -> Request {
        let Self { tree, rng } = self;
        let nodes = Vec::from_iter((0..node_count).map(|_| tree.generate_node(rng)));
        let comments =
            (0..node_count).map(|_| generate_comment(&nodes[rng.usize(..node_count)], rng));
        let comments = comments.collect();
        Request::InsertBatch(nodes, comments)
    }

    /// The requests that read every node and every comment through the root.
    pub fn generate_full_reads(&self) -> [Request; 2] {
        let id = &self.tree.nodes[0].id;
        [Request::Subtree { id: id.clone() }, Request::CommentsUnder { id: id.clone() }]
    }

    /// The indexes and sizes of the subtrees within a quarter of `target_size`, or else of the nearest.
    pub fn find_subtrees(&self, target_size: usize) -> Vec<(usize, usize)> {
        let sizes = self.tree.count_subtree_sizes();
        let least_distance = sizes.iter().map(|size| size.abs_diff(target_size)).min();
        let tolerance = least_distance.unwrap_or(0).max(target_size / 4);
        let subtrees = sizes.into_iter().enumerate();
        subtrees.filter(|(_, size)| size.abs_diff(target_size) <= tolerance).collect()
    }

    pub fn generate_requests(&mut self, kind: RequestKind, request_count: usize) -> Vec<Request> {
        let subtrees = match kind {
            RequestKind::Subtree(size) | RequestKind::CommentsUnder(size) => {
                self.find_subtrees(size)
            }
            _ => Vec::new(),
        };
        (0..request_count).map(|_| self.generate_request(kind, &subtrees)).collect()
    }

    fn generate_request(&mut self, kind: RequestKind, subtrees: &[(usize, usize)]) -> Request {
        let Self { tree, rng } = self;
        let node_count = tree.nodes.len();
        let get_id = |index: usize| tree.nodes[index].id.clone();
        // Any node but the root.
        let node = &tree.nodes[rng.usize(1..node_count)];
        match kind {
            RequestKind::Get => Request::Get { id: node.id.clone() },
            RequestKind::Children => {
                Request::Children { id: get_id(pick_directory_before(node_count, rng)) }
            }
            RequestKind::Subtree(_) => {
                Request::Subtree { id: get_id(subtrees[rng.usize(..subtrees.len())].0) }
            }
            RequestKind::Ancestors => Request::Ancestors { id: node.id.clone() },
            RequestKind::FindByName => Request::FindByName {
                parent: node.parent.clone().expect("only the root has no parent"),
                name: node.name.clone(),
            },
            RequestKind::SortedPage => Request::SortedPage { modified_after: node.modified },
            RequestKind::CommentsUnder(_) => {
                Request::CommentsUnder { id: get_id(subtrees[rng.usize(..subtrees.len())].0) }
            }
            RequestKind::Filter => Request::Filter {
                kind: FILE_KINDS[rng.usize(..FILE_KINDS.len())],
                size_above: SIZE_LIMIT - SIZE_LIMIT / 100,
            },
            RequestKind::Group => Request::Group,
            RequestKind::Update => {
                Request::Update { id: node.id.clone(), size: rng.i64(0..SIZE_LIMIT) }
            }
            RequestKind::Insert => Request::Insert(tree.generate_node(rng)),
            RequestKind::Move => {
                let index = DIRECTORY_INTERVAL
                    + pick_directory_before(node_count - DIRECTORY_INTERVAL, rng);
                // A directory with a lower index is never a descendant.
                Request::Move {
                    id: get_id(index),
                    parent: get_id(pick_directory_before(index, rng)),
                }
            }
        }
    }
}
