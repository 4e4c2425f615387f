//! The directories of the simulated disk. A change of name is one step, and is durable once its
//! directory is synced. Until then it is kept or lost whatever becomes of the others.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::inode::Inode;

#[derive(Clone)]
pub enum DirectoryEntry {
    /// The inode holds only the lock.
    Directory(Arc<Mutex<Inode>>),
    File(Arc<Mutex<Inode>>),
}

type NameMap = BTreeMap<PathBuf, DirectoryEntry>;

/// Both names are in one directory.
#[derive(Clone)]
struct NameChange {
    removed: Option<PathBuf>,
    added: Option<(PathBuf, DirectoryEntry)>,
}

impl NameChange {
    fn apply(self, tree: &mut NameMap) {
        self.removed.and_then(|path| tree.remove(&path));
        tree.extend(self.added);
    }

    fn directory(&self) -> Option<&Path> {
        self.removed.as_ref().or(self.added.as_ref().map(|(path, _)| path))?.parent()
    }
}

pub struct Namespace {
    visible: NameMap,
    durable: NameMap,
    unsynced: Vec<NameChange>,
}

impl Namespace {
    pub fn new() -> Self {
        let root = NameMap::from([("/".into(), DirectoryEntry::Directory(Arc::default()))]);
        Self { visible: root.clone(), durable: root, unsynced: Vec::new() }
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.visible.contains_key(path)
    }

    pub fn file(&self, path: &Path) -> io::Result<Arc<Mutex<Inode>>> {
        match self.visible.get(path).ok_or(ErrorKind::NotFound)? {
            DirectoryEntry::File(inode) => Ok(Arc::clone(inode)),
            DirectoryEntry::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// The inode of a file or a directory.
    pub fn get_inode(&self, path: &Path) -> io::Result<Arc<Mutex<Inode>>> {
        let (DirectoryEntry::File(inode) | DirectoryEntry::Directory(inode)) =
            self.visible.get(path).ok_or(ErrorKind::NotFound)?;
        Ok(Arc::clone(inode))
    }

    pub fn files(&self) -> impl Iterator<Item = &Mutex<Inode>> {
        self.visible.values().filter_map(|node| match node {
            DirectoryEntry::File(inode) => Some(&**inode),
            DirectoryEntry::Directory(_) => None,
        })
    }

    pub fn create(&mut self, path: &Path, node: DirectoryEntry) -> io::Result<()> {
        if self.contains(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        path.parent().filter(|parent| self.contains(parent)).ok_or(ErrorKind::NotFound)?;
        self.change(NameChange { removed: None, added: Some((path.to_owned(), node)) });
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        if from.parent() != to.parent() {
            return Err(ErrorKind::CrossesDevices.into());
        }
        let added = Some((to.to_owned(), DirectoryEntry::File(self.file(from)?)));
        self.change(NameChange { removed: Some(from.to_owned()), added });
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.change(NameChange { removed: Some(path.to_owned()), added: None });
        Ok(())
    }

    fn change(&mut self, change: NameChange) {
        change.clone().apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self, directory: &Path) -> io::Result<()> {
        self.visible.get(directory).ok_or(ErrorKind::NotFound)?;
        let changes = self.unsynced.extract_if(.., |change| change.directory() == Some(directory));
        changes.for_each(|change| change.apply(&mut self.durable));
        Ok(())
    }

    /// A directory whose own name is lost takes its contents with it.
    pub fn cut_power(&mut self, mut survives: impl FnMut() -> bool) {
        if self.unsynced.is_empty() {
            return;
        }
        self.unsynced.drain(..).filter(|_| survives()).for_each(|c| c.apply(&mut self.durable));
        self.visible.clear();
        for (path, node) in std::mem::take(&mut self.durable) {
            if path.parent().is_none_or(|parent| self.contains(parent)) {
                self.visible.insert(path, node);
            }
        }
        self.durable = self.visible.clone();
    }
}
