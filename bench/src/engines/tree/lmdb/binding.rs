//! LMDB's C interface made safe. Unlike heed's, this binding reuses its cursors, which is faster.
//!
//! # Safety argument
//!
//! - An [`Env`] owns its handles and frees them only when dropped. A [`Txn`] borrows it mutably,
//!   so there is one transaction at a time, and its cursors are open for as long as it lives.
//! - LMDB's keys and values stay valid until the next write or the end of the transaction. They
//!   are handed out under a shared borrow of the `Txn`, and both of those need it exclusively.
//!   For the same reason, nothing that is passed to a write can point into the map.
//! - LMDB only reads the keys and values passed in: no flag used here reserves space.
//! - A `Txn` holds raw pointers, so it stays on its thread, as LMDB's write lock requires. Between
//!   transactions an `Env` may change threads, because it is opened with `MDB_NOTLS`.
//! - The files are in a directory that the benchmark made for this `Env` alone.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, bail};
use lmdb_master_sys::*;

const TABLE_NAMES: [&CStr; 3] = [c"a", c"b", c"c"];

type Cursors = [*mut MDB_cursor; TABLE_NAMES.len()];

/// A key and its value.
pub type Entry<'t> = (&'t [u8], &'t [u8]);

/// The kind of a table.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Table {
    Bytes = 0,
    /// Keys are native `u32` or `u64`.
    Integers = MDB_INTEGERKEY,
    /// A set of `u32` under each `u32`.
    Sets = MDB_INTEGERKEY | MDB_DUPSORT | MDB_DUPFIXED | MDB_INTEGERDUP,
}

/// How pages reach the file. The page cache's folio size follows from it, and so does the cost of
/// a write.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Io {
    Map = MDB_WRITEMAP | MDB_NORDAHEAD,
    Readahead = MDB_WRITEMAP,
    Pwrite = 0,
}

/// Where an entry goes.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Put {
    Anywhere = 0,
    Last = MDB_APPEND,
    LastInSet = MDB_APPENDDUP,
    /// Over the entry that the table's cursor is on.
    Current = MDB_CURRENT,
}

#[inline]
fn check(code: i32) -> Result<()> {
    if code != 0 {
        // SAFETY: the message is a C string, and is copied at once.
        bail!("LMDB: {}", unsafe { CStr::from_ptr(mdb_strerror(code)) }.to_string_lossy());
    }
    Ok(())
}

fn val(bytes: &[u8]) -> MDB_val {
    MDB_val { mv_size: bytes.len(), mv_data: bytes.as_ptr().cast_mut().cast() }
}

/// Orders integer keys with one load each; LMDB's own compares leaf keys 16 bits at a time.
unsafe extern "C" fn compare_integers(a: *const MDB_val, b: *const MDB_val) -> i32 {
    // SAFETY: LMDB passes valid keys, and no more than their sizes is read.
    let load = |key: *const MDB_val| unsafe {
        match (*key).mv_size {
            4 => u64::from((*key).mv_data.cast::<u32>().read_unaligned()),
            8 => (*key).mv_data.cast::<u64>().read_unaligned(),
            _ => 0,
        }
    };
    load(a).cmp(&load(b)) as i32
}

/// An open database, with a read transaction and its cursors kept for reuse.
pub struct Env {
    env: *mut MDB_env,
    tables: Vec<MDB_dbi>,
    reader: *mut MDB_txn,
    read_cursors: Cursors,
}

// SAFETY: see the module's argument.
unsafe impl Send for Env {}

impl Env {
    pub fn create(dir: &Path, tables: &[Table], io: Io) -> Result<Self> {
        let dir = CString::new(dir.as_os_str().as_bytes())?;
        let flags = MDB_NOSYNC | MDB_NOTLS | MDB_NOMEMINIT | io as u32;
        let read_cursors = [null_mut(); _];
        let mut this =
            Self { env: null_mut(), tables: Vec::new(), reader: null_mut(), read_cursors };
        // SAFETY: each call gets handles that the calls before it made.
        unsafe {
            check(mdb_env_create(&mut this.env))?;
            check(mdb_env_set_mapsize(this.env, 16 << 30))?;
            check(mdb_env_set_maxdbs(this.env, TABLE_NAMES.len() as u32))?;
            check(mdb_env_open(this.env, dir.as_ptr(), flags, 0o644))?;
            let (txn, mut handles) = (this.write()?, Vec::new());
            for (name, &table) in TABLE_NAMES.iter().zip(tables) {
                let mut handle = 0;
                check(mdb_dbi_open(
                    txn.txn,
                    name.as_ptr(),
                    MDB_CREATE | table as u32,
                    &mut handle,
                ))?;
                if !matches!(table, Table::Bytes) {
                    check(mdb_set_compare(txn.txn, handle, Some(compare_integers)))?;
                }
                handles.push(handle);
            }
            txn.commit()?;
            this.tables = handles;
            check(mdb_txn_begin(this.env, null_mut(), MDB_RDONLY, &mut this.reader))?;
            for (&table, cursor) in this.tables.iter().zip(&mut this.read_cursors) {
                check(mdb_cursor_open(this.reader, table, cursor))?;
            }
            mdb_txn_reset(this.reader);
        }
        Ok(this)
    }

    #[inline]
    pub fn read(&mut self) -> Result<Txn<'_>> {
        // SAFETY: the last `Txn` reset the reader, and the cursors are the reader's.
        unsafe {
            check(mdb_txn_renew(self.reader))?;
            let txn = Txn {
                txn: self.reader,
                cursors: self.read_cursors,
                writes: false,
                env: PhantomData,
            };
            for &cursor in &txn.cursors[..self.tables.len()] {
                check(mdb_cursor_renew(txn.txn, cursor))?;
            }
            Ok(txn)
        }
    }

    #[inline]
    pub fn write(&mut self) -> Result<Txn<'_>> {
        let mut txn =
            Txn { txn: null_mut(), cursors: [null_mut(); _], writes: true, env: PhantomData };
        // SAFETY: the environment is open, and has no other transaction.
        unsafe {
            check(mdb_txn_begin(self.env, null_mut(), 0, &mut txn.txn))?;
            for (&table, cursor) in self.tables.iter().zip(&mut txn.cursors) {
                check(mdb_cursor_open(txn.txn, table, cursor))?;
            }
        }
        Ok(txn)
    }

    pub fn set_sync(&mut self, sync: bool) -> Result<()> {
        // SAFETY: the environment is open, and this flag may change at any time.
        check(unsafe { mdb_env_set_flags(self.env, MDB_NOSYNC, i32::from(!sync)) })
    }
}

impl Drop for Env {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the handles any more, and each call ignores a null one.
        unsafe {
            self.read_cursors.iter().for_each(|&cursor| mdb_cursor_close(cursor));
            mdb_txn_abort(self.reader);
            mdb_env_close(self.env);
        }
    }
}

/// A transaction, with one cursor for each table. Dropping it rolls it back.
pub struct Txn<'e> {
    txn: *mut MDB_txn,
    cursors: Cursors,
    writes: bool,
    env: PhantomData<&'e mut Env>,
}

impl Txn<'_> {
    /// The cursors, which keep their places from one call to the next.
    #[inline]
    pub fn cursors(&self) -> [Cursor<'_>; 3] {
        self.cursors.map(|cursor| Cursor(cursor, PhantomData))
    }

    #[inline]
    pub fn put(&mut self, table: usize, key: &[u8], value: &[u8], put: Put) -> Result<()> {
        let (mut key, mut value) = (val(key), val(value));
        // SAFETY: the cursor is open, or null, which LMDB refuses.
        check(unsafe { mdb_cursor_put(self.cursors[table], &mut key, &mut value, put as u32) })
    }

    /// Deletes the entry that the table's cursor is on.
    pub fn delete(&mut self, table: usize) -> Result<()> {
        assert!(!self.cursors[table].is_null());
        // SAFETY: the cursor is open.
        check(unsafe { mdb_cursor_del(self.cursors[table], 0) })
    }

    pub fn commit(mut self) -> Result<()> {
        assert!(self.writes);
        // SAFETY: this frees the transaction and its cursors, and `drop` then finds null.
        check(unsafe { mdb_txn_commit(std::mem::replace(&mut self.txn, null_mut())) })
    }
}

impl Drop for Txn<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the transaction is live, or null, which is ignored.
        unsafe { if self.writes { mdb_txn_abort(self.txn) } else { mdb_txn_reset(self.txn) } }
    }
}

/// Reads one table. A read that fails is a fault of the schema, and panics.
#[derive(Clone, Copy)]
pub struct Cursor<'t>(*mut MDB_cursor, PhantomData<&'t [u8]>);

impl<'t> Cursor<'t> {
    /// LMDB may leave the key and the value as they were given, so they bound the result's life.
    #[inline]
    fn go<'a>(self, key: &'a [u8], value: &'a [u8], op: MDB_cursor_op) -> Option<Entry<'a>>
    where
        't: 'a,
    {
        let (mut key, mut value) = (val(key), val(value));
        // SAFETY: the cursor is open, or null, which LMDB refuses. Each result is either its
        // argument or bytes of the transaction.
        unsafe {
            match mdb_cursor_get(self.0, &mut key, &mut value, op) {
                MDB_NOTFOUND => return None,
                code => check(code).expect("a read succeeds"),
            }
            let bytes = |val: MDB_val| std::slice::from_raw_parts(val.mv_data.cast(), val.mv_size);
            Some((bytes(key), bytes(value)))
        }
    }

    /// Like `go` for a look-up by key, which on success always sets the value, and with
    /// `MDB_SET_RANGE` the key too.
    #[inline]
    fn find(self, key: &[u8], op: MDB_cursor_op) -> Option<Entry<'t>> {
        let (key, value) = self.go(key, &[], op)?;
        let key = if op == MDB_SET_RANGE { key } else { &[] };
        // SAFETY: what the look-up has set are bytes of the transaction.
        Some(unsafe { (&*std::ptr::from_ref(key), &*std::ptr::from_ref(value)) })
    }

    /// The value of a key that exists.
    #[inline]
    pub fn get(self, key: &[u8]) -> &'t [u8] {
        self.find(key, MDB_SET).expect("the key exists").1
    }

    #[inline]
    pub fn id(self, id: u32) -> &'t [u8] {
        self.get(&id.to_ne_bytes())
    }

    /// The first entry at or after a key.
    #[inline]
    pub fn seek(self, key: &[u8]) -> Option<Entry<'t>> {
        self.find(key, MDB_SET_RANGE)
    }

    /// Goes to a member of a set.
    pub fn seek_member(self, id: u32, member: u32) {
        self.go(&id.to_ne_bytes(), &member.to_ne_bytes(), MDB_GET_BOTH).expect("the member exists");
    }

    #[inline]
    pub fn next(self) -> Option<Entry<'t>> {
        self.go(&[], &[], MDB_NEXT)
    }

    /// `next` for long scans: appended leaves are adjacent, so fetch the same lines a page ahead.
    #[inline]
    pub fn scan(self) -> Option<Entry<'t>> {
        let (key, value) = self.next()?;
        for line in (0..key.len() + value.len() + 64).step_by(64) {
            let ahead = key.as_ptr().wrapping_add(4096 + line);
            prefetch(ahead);
            prefetch(ahead.map_addr(|address| address & !4095));
        }
        Some((key, value))
    }

    /// Visits the members of the set under `id`.
    #[inline]
    pub fn for_each_member(self, id: u32, mut visit: impl FnMut(u32)) {
        let Some((_, first)) = self.find(&id.to_ne_bytes(), MDB_SET) else { return };
        // A lone value is not a sub-page, and `MDB_GET_MULTIPLE` then leaves `first` in place.
        let mut page = self.go(&[], first, MDB_GET_MULTIPLE);
        while let Some((_, members)) = page {
            members.as_chunks().0.iter().for_each(|&member| visit(u32::from_ne_bytes(member)));
            page = self.go(&[], &[], MDB_NEXT_MULTIPLE);
        }
    }
}

#[inline]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is a hint, which reads nothing and faults at no address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}
