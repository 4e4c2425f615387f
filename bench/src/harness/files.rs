//! What the benchmarks do to a database's files from outside its engine.

use std::fs::{self, File};
use std::io::{ErrorKind, Result};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Visits each file below `path`, but for any that a background compaction has just removed.
fn for_each(path: &Path, visit: &mut dyn FnMut(File) -> Result<()>) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| for_each(&entry?.path(), visit));
    }
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        file => visit(file?),
    }
}

/// Makes everything that was written below `path` durable.
pub fn sync(path: &Path) -> Result<()> {
    for_each(path, &mut |file| file.sync_data())
}

/// The bytes that the files below `path` take on disk.
pub fn size(path: &Path) -> Result<u64> {
    let mut bytes = 0;
    for_each(path, &mut |file| file.metadata().map(|metadata| bytes += metadata.blocks() * 512))?;
    Ok(bytes)
}

/// Drops the files below `path`, and no others, from the page cache. None may be mapped.
pub fn evict(path: &Path) -> Result<()> {
    for_each(path, &mut |file| {
        file.sync_data()?;
        Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?)
    })
}
