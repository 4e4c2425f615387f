//! Creates files that no user can access who cannot access the files that they are copied from.
//!
//! The mode is passed to `open`, so it applies from creation on and the umask narrows it further.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

const OWNER_READ_WRITE: u32 = 0o600;

/// An upper bound on the group and other permission bits of a new file.
#[derive(Clone, Debug)]
pub struct PermissionLimit(Vec<Constraint>);

#[derive(Clone, Copy, Debug)]
struct Constraint {
    mode: u32,
    /// The group that the group bits of `mode` apply to.
    group_id: u32,
}

impl PermissionLimit {
    /// The access that the file `source` and its directory both grant. If their metadata is
    /// unreadable, only the owner has access.
    pub fn from_source_file(source: &Path) -> Self {
        let (Ok(file), Ok(directory)) = (source.metadata(), source.with_file_name(".").metadata())
        else {
            return Self(vec![Constraint { mode: 0, group_id: 0 }]);
        };
        // Each class that can search the directory gets its read and write bits.
        let mode = (directory.mode() & 0o011) * 0o6;
        Self(vec![Constraint { mode, group_id: directory.gid() }]).intersect_with(&file)
    }

    /// Narrows the limit to the access that `file` grants.
    #[must_use]
    pub fn intersect_with(mut self, file: &Metadata) -> Self {
        self.0.push(Constraint { mode: file.mode(), group_id: file.gid() });
        self
    }

    /// Creates `path` for writing, or fails with `AlreadyExists`.
    pub fn create_file(&self, path: &Path) -> io::Result<File> {
        let create = |mode| File::options().write(true).create_new(true).mode(mode).open(path);
        let file = create(self.compute_mode(None))?;
        // The group of a new file is known only once it exists.
        let metadata = file.metadata()?;
        let mode = self.compute_mode(Some(metadata.gid()));
        if metadata.mode() & 0o066 & !mode == 0 {
            return Ok(file);
        }
        // `chmod` would not revoke a descriptor that another user has opened meanwhile.
        fs::remove_file(path)?;
        create(mode)
    }

    /// The widest mode for a file of group `group_id`. `None` assumes that every group matches.
    fn compute_mode(&self, group_id: Option<u32>) -> u32 {
        let modes = self.0.iter().map(|constraint| match group_id {
            Some(id) if id != constraint.group_id => restrict_for_other_group(constraint.mode),
            _ => constraint.mode,
        });
        modes.fold(0o066, |limit, mode| limit & mode) | OWNER_READ_WRITE
    }
}

/// `mode` for a file of a different group: the group and other classes keep their common bits.
pub(crate) fn restrict_for_other_group(mode: u32) -> u32 {
    (mode & !0o077) | ((mode & (mode >> 3) & 0o007) * 0o011)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::{Constraint, PermissionLimit};

    #[test]
    fn group_bits_apply_only_to_source_group() {
        for (mode, same_group, other_group) in [
            (0o640, 0o640, 0o600),
            (0o664, 0o664, 0o644),
            (0o604, 0o604, 0o600),
            (0o444, 0o644, 0o644),
        ] {
            let limit = PermissionLimit(vec![Constraint { mode, group_id: 7 }]);
            assert_eq!(limit.compute_mode(Some(7)), same_group, "{mode:o}");
            assert_eq!(limit.compute_mode(Some(8)), other_group, "{mode:o}");
        }
    }

    #[test]
    fn file_of_other_group_is_created_without_group_bits() {
        use std::os::unix::fs::MetadataExt;
        let directory = tempfile::tempdir().unwrap();
        let limit = PermissionLimit(vec![Constraint { mode: 0o660, group_id: u32::MAX }]);
        let file = limit.create_file(&directory.path().join("copy")).unwrap();
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    }
}
