//! The destinations and permissions of `export`, and the files that a signal leaves.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{SHOP, Sandbox};

const TERMINATION_SIGNALS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

fn read_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn count_entries(directory: impl AsRef<Path>) -> usize {
    fs::read_dir(directory).unwrap().count()
}

fn get_mode(path: PathBuf) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn set_mode(path: PathBuf, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timeout");
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn send_signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[track_caller]
fn terminate_child(mut child: Child, signal: Signal) {
    // `wait` would close standard input, which lets an import complete.
    let _stdin = child.stdin.take();
    send_signal(&child, signal);
    assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
}

/// A process that `nohup` or a background job started passes ignored signals on to its children.
fn list_deliverable_signals() -> impl Iterator<Item = Signal> {
    TERMINATION_SIGNALS.into_iter().filter(|signal| {
        let script = format!("kill -{} $$", *signal as i32);
        let status = std::process::Command::new("sh").args(["-c", &script]).status().unwrap();
        *signal == Signal::SIGTERM || !status.success()
    })
}

#[test]
fn export_rejects_database_files_as_destination() {
    let mut shop = Sandbox::with_shop();
    shop.run("backup db other");
    symlink("db/data.clade", shop.path("symlink")).unwrap();
    symlink("db/new.clade", shop.path("dangling")).unwrap();
    symlink("db", shop.path("alias")).unwrap();
    fs::hard_link(shop.path("db/log.clade"), shop.path("hardlink")).unwrap();
    let read_databases = |shop: &Sandbox| ["db", "other"].map(|name| read_files(&shop.path(name)));
    let original_files = read_databases(&shop);
    let paths = "db/data.clade db/log.clade db/lock.clade db/new.clade db/../db/data.clade \
                 alias/data.clade symlink dangling hardlink other/data.clade";
    for path in paths.split(' ') {
        for option in ["--output", "--salvage --output", "--output out.jsonl --definitions"] {
            shop.assert_fails(
                &format!("export db shop {option} {path}"),
                "",
                &[path, "file of a database"],
            );
        }
    }
    assert!(!shop.path("out.jsonl").exists());
    shop.setup = "exec >>db/log.clade &&";
    for arguments in ["export db shop", "export db shop --output /dev/stdout"] {
        shop.assert_fails(arguments, "", &["log.clade"]);
    }
    assert!(read_databases(&shop) == original_files);
    shop.setup = "";
    shop.run("export db shop --output db/shop.jsonl");
}

#[test]
fn export_rejects_same_file_for_output_and_definitions() {
    let mut shop = Sandbox::with_shop();
    symlink("out.json", shop.path("symlink")).unwrap();
    for path in ["out.json", "./out.json", "symlink"] {
        let arguments = format!("export db shop --output out.json --definitions {path}");
        shop.assert_fails(&arguments, "", &["--definitions", "same file"]);
    }
    assert!(!shop.path("out.json").exists());
    shop.setup = "exec >out.json &&";
    shop.assert_fails("export db shop --definitions out.json", "", &["same file"]);
}

#[test]
fn symlink_target_is_replaced_only_by_complete_export() {
    let sandbox = Sandbox::new();
    sandbox.feed("import db c - --parent up", r#"{"_id": 1, "up": null, "children": 2}"#);
    fs::create_dir(sandbox.path("exports")).unwrap();
    symlink("target.json", sandbox.path("exports/link")).unwrap();
    symlink("exports/link", sandbox.path("out")).unwrap();
    let read_target = || fs::read_to_string(sandbox.path("exports/target.json")).ok();
    for expected in [None, Some(sandbox.run("export db c"))] {
        sandbox.assert_fails("export db c --format nested --output out", "", &["children"]);
        sandbox.assert_fails(
            "export db c --format csv --output out --definitions absent/d",
            "",
            &["absent"],
        );
        assert_eq!(read_target(), expected);
        sandbox.run("export db c --output out");
    }
    assert!(sandbox.path("out").is_symlink() && sandbox.path("exports/link").is_symlink());
    assert_eq!(count_entries(sandbox.path("exports")), 2);
}

#[test]
fn export_writes_to_devices_in_place() {
    let shop = Sandbox::with_shop();
    let output = shop.run("export db shop --output /dev/stdout --definitions /dev/null");
    assert_eq!(output, shop.run("export db shop"));
}

#[test]
fn export_permissions_are_no_wider_than_database_or_replaced_file() {
    let shop = Sandbox { setup: "umask 022 &&", ..Sandbox::with_shop() };
    for (directory_mode, file_mode, expected_mode) in
        [(0o700, 0o644, 0o600), (0o755, 0o640, 0o640), (0o777, 0o666, 0o644)]
    {
        set_mode(shop.path("db"), directory_mode);
        set_mode(shop.path("db/data.clade"), file_mode);
        for (name, mode) in [("public", 0o644), ("private", 0o600)] {
            fs::write(shop.path(name), "").unwrap();
            set_mode(shop.path(name), mode);
        }
        shop.run("export db shop --output new --definitions public");
        shop.run("export db shop --output private");
        let modes = ["new", "public", "private"].map(|name| get_mode(shop.path(name)));
        assert_eq!(modes, [expected_mode, expected_mode, 0o600]);
        fs::remove_file(shop.path("new")).unwrap();
    }
}

#[test]
fn signal_during_first_import_leaves_no_database() {
    let sandbox = Sandbox::new();
    for signal in list_deliverable_signals() {
        let child = sandbox.spawn("import new/db c -");
        wait_until(|| sandbox.path("new/db/data.clade").exists());
        terminate_child(child, signal);
        assert_eq!(count_entries(&sandbox.directory), 0, "{signal}");
    }
}

#[test]
fn signal_during_import_keeps_existing_database() {
    let sandbox = Sandbox::new();
    sandbox.run("exec db");
    let mut child = sandbox.spawn("import db c -");
    // More than a pipe buffers, so the import has started when the write returns.
    child.stdin.as_mut().unwrap().write_all("{}\n".repeat(50_000).as_bytes()).unwrap();
    terminate_child(child, Signal::SIGTERM);
    assert!(sandbox.run("check db").contains("0 documents"));
}

#[test]
fn ignored_signal_does_not_interrupt_import() {
    let sandbox = Sandbox { setup: "trap '' HUP &&", ..Sandbox::new() };
    let mut child = sandbox.spawn("import db shop -");
    wait_until(|| sandbox.path("db/data.clade").exists());
    send_signal(&child, Signal::SIGHUP);
    child.stdin.take().unwrap().write_all(SHOP.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.run("find db shop --count"), "4\n");
}

#[test]
fn signal_during_export_leaves_no_temporary_file() {
    let shop = Sandbox::with_shop();
    fs::create_dir(shop.path("exports")).unwrap();
    // Opening a FIFO with no reader blocks the export before it renames its output.
    assert!(
        std::process::Command::new("mkfifo").arg(shop.path("fifo")).status().unwrap().success()
    );
    for signal in list_deliverable_signals() {
        let child = shop.spawn("export db shop --output exports/out.jsonl --definitions fifo");
        wait_until(|| count_entries(shop.path("exports")) > 0);
        terminate_child(child, signal);
        assert_eq!(count_entries(shop.path("exports")), 0, "{signal}");
    }
}

#[test]
fn commands_do_not_recreate_deleted_data_file() {
    let shop = Sandbox::with_shop();
    fs::remove_file(shop.path("db/data.clade")).unwrap();
    for arguments in ["exec db", "import db c -", "find db shop"] {
        shop.assert_fails(arguments, "{}", &["data.clade", "missing"]);
    }
    assert!(shop.path("db/log.clade").exists() && !shop.path("db/data.clade").exists());
}
