//! The bytes of one simulated file: as cached, as durable, and the changes that lie between.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use memmap2::{MmapOptions, MmapRaw};

/// The aligned pieces that a torn write keeps or loses whole: a sector, and two sizes of OS page.
const TEAR_BYTES: [usize; 3] = [512, 4 << 10, 64 << 10];

enum ContentChange {
    Write { offset: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl ContentChange {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write { offset, bytes } => write(file, *offset, bytes),
            Self::Resize(size) => file.resize(*size, 0),
        }
    }
}

fn write(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if file.len() < offset + bytes.len() {
        file.resize(offset + bytes.len(), 0);
    }
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

#[derive(Default)]
pub struct FileContents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<ContentChange>,
    /// A real file with no name that equals `cached`, once a mapping has been asked for.
    mirror: Option<File>,
}

impl FileContents {
    pub fn bytes(&self) -> &[u8] {
        &self.cached
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        write(&mut self.cached, offset, bytes);
        self.unsynced.push(ContentChange::Write { offset, bytes: bytes.to_vec() });
        self.mirror.iter().try_for_each(|mirror| mirror.write_all_at(bytes, offset as u64))
    }

    pub fn resize(&mut self, size: usize) -> io::Result<()> {
        self.cached.resize(size, 0);
        self.unsynced.push(ContentChange::Resize(size));
        self.mirror.iter().try_for_each(|mirror| mirror.set_len(size as u64))
    }

    pub fn map(&mut self, length: usize) -> io::Result<MmapRaw> {
        let mirror = match &mut self.mirror {
            Some(mirror) => mirror,
            none => {
                let mirror = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile())?;
                mirror.write_all_at(&self.cached, 0)?;
                none.insert(mirror)
            }
        };
        MmapOptions::new().len(length).map_raw_read_only(&*mirror)
    }

    pub fn save_all(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable));
        self.durable.resize(self.cached.len(), 0);
    }

    pub fn save_none(&mut self) {
        self.unsynced.clear();
    }

    /// Makes a random part of the changes durable, and gives up on the rest.
    pub fn save_some(&mut self, rng: &mut Rng) {
        if self.unsynced.is_empty() {
            return;
        }
        let (old_size, tear) = (self.durable.len(), TEAR_BYTES[rng.usize(..TEAR_BYTES.len())]);
        // Nearly all and nearly none are the likeliest to pass for something whole.
        let sixteenths = [0, 1, 8, 8, 15, 16][rng.usize(..6)];
        let in_order = if rng.bool() { rng.usize(..=self.unsynced.len()) } else { 0 };
        for (index, change) in self.unsynced.drain(..).enumerate() {
            let mut survives = || index < in_order || rng.u32(..16) < sixteenths;
            match change {
                ContentChange::Write { mut offset, bytes } => {
                    let (first, rest) = bytes.split_at(bytes.len().min(tear - offset % tear));
                    for block in [first].into_iter().chain(rest.chunks(tear)) {
                        if survives() {
                            write(&mut self.durable, offset, block);
                        }
                        offset += block.len();
                    }
                }
                ContentChange::Resize(_) if survives() => change.apply(&mut self.durable),
                ContentChange::Resize(_) => {}
            }
        }
        // The length reaches the disk apart from the bytes.
        let size = self.durable.len();
        let sizes = [size, size, size.min(old_size), self.cached.len()];
        self.durable.resize(sizes[rng.usize(..sizes.len())], 0);
    }

    /// Drops from the cache whatever is neither durable nor waiting for a sync.
    pub fn reload(&mut self) -> io::Result<()> {
        if self.unsynced.is_empty() {
            return update(&mut self.cached, self.mirror.as_ref(), &self.durable);
        }
        let mut bytes = self.durable.clone();
        self.unsynced.iter().for_each(|change| change.apply(&mut bytes));
        update(&mut self.cached, self.mirror.as_ref(), &bytes)
    }

    pub fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.save_none();
        bytes.clone_into(&mut self.durable);
        self.reload()
    }
}

/// Makes `cached` and its mirror equal `bytes`, writing only the pages that differ.
fn update(cached: &mut Vec<u8>, mirror: Option<&File>, bytes: &[u8]) -> io::Result<()> {
    const PAGE_BYTES: usize = 4096;
    if cached.len() != bytes.len() {
        cached.resize(bytes.len(), 0);
        mirror.map_or(Ok(()), |mirror| mirror.set_len(bytes.len() as u64))?;
    }
    let pages = cached.chunks_mut(PAGE_BYTES).zip(bytes.chunks(PAGE_BYTES));
    for (offset, (old, new)) in (0..).step_by(PAGE_BYTES).zip(pages) {
        if old != new {
            old.copy_from_slice(new);
            mirror.map_or(Ok(()), |mirror| mirror.write_all_at(new, offset))?;
        }
    }
    Ok(())
}
