//! A simulated file apart from its names: its contents and its lock.

use super::contents::FileContents;

#[derive(Default)]
pub struct Inode {
    pub contents: FileContents,
    /// The addresses of the handles that hold the lock.
    pub holders: Vec<usize>,
    pub is_exclusive: bool,
    /// The locked slot of each handle that has one, by the handle's address.
    pub slots: std::collections::HashMap<usize, u64>,
}
