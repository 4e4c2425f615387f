//! Runs the `clade` binary as its users do.

mod changes;
mod drawing;
mod exec;
mod files;
mod limits;
mod maintenance;
mod output_files;
mod processes;
mod sums;
mod tutorial;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

const SHOP: &str = "\
_id,parent,name,stock
1,,Shop,
2,1,Tools,1
3,2,Rakes,10
4,1,Seeds,5
";

/// A directory in which commands run.
struct Sandbox {
    directory: TempDir,
    /// What the shell runs before it becomes `clade`.
    setup: &'static str,
}

impl Sandbox {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), setup: "" }
    }

    /// With the collection `shop` in the database `db`.
    fn with_shop() -> Self {
        let sandbox = Self::new();
        sandbox.feed("import db shop - --parent parent", SHOP);
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Starts a command whose arguments are parted by spaces.
    fn spawn(&self, arguments: &str) -> Child {
        // Under emulation, `clade` needs the same runner as this test.
        let name = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH);
        let runner = std::env::var(name.to_uppercase()).unwrap_or_default();
        Command::new("sh")
            .args(["-c", &format!("{} exec {runner} \"$@\"", self.setup), "sh"])
            .arg(env!("CARGO_BIN_EXE_clade"))
            .args(arguments.split(' '))
            .current_dir(&self.directory)
            .env("HOME", self.directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn output(&self, arguments: &str, input: &str) -> Output {
        let mut child = self.spawn(arguments);
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that fails early reads no more.
            scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
            child.wait_with_output().unwrap()
        })
    }

    /// The output of a command that must succeed.
    #[track_caller]
    fn feed(&self, arguments: &str, input: &str) -> String {
        let output = self.output(arguments, input);
        assert!(output.status.success(), "{arguments}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> String {
        self.feed(arguments, "")
    }

    /// Asserts that a command fails with one line that has all of `words`.
    #[track_caller]
    fn assert_fails(&self, arguments: &str, input: &str, words: &[&str]) {
        let output = self.output(arguments, input);
        let message = text(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments}: {}", output.status);
        assert!(!message.trim_end_matches('\n').contains(char::is_control), "{message:?}");
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

fn json(line: &str) -> serde_json::Value {
    serde_json::from_str(line).unwrap()
}

#[test]
fn a_mistyped_name_says_what_exists() {
    let shop = Sandbox::with_shop();
    for (arguments, words) in [
        ("find dbb shop", &["dbb", "\"db\""][..]),
        ("export db shpo", &["\"shpo\"", "\"shop\""]),
        ("tree db shop --label nmae", &["\"nmae\"", "include \"name\""]),
        ("tree db shop 9", &["\"9\""]),
        ("tree db shop --index up", &["parent_tree"]),
        ("reindex db shop up", &["parent_tree"]),
        ("find db shop {name:1}", &["filter", "JSON"]),
        ("find db shop {\"name\":{\"$like\":1}}", &["$like"]),
        ("find db shop --cuont", &["--count"]),
        ("find db \u{1b}[2J\nx", &["\\u{1b}[2J\\nx"]),
        ("import db", &["<COLLECTION>"]),
    ] {
        shop.assert_fails(arguments, "", words);
    }
    let output = shop.output(r#"find db shop {"nmae":"Shop"} --count"#, "");
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(0), "0\n"));
    assert!(text(&output.stderr).contains("include \"name\""));
}

#[test]
fn only_import_exec_and_shell_create_a_database() {
    let sandbox = Sandbox::new();
    let readers = ["find db c", "tree db c", "export db c", "explain db c", "check db", "stats db"];
    for arguments in readers.into_iter().chain(["backup db copy", "compact db", "reindex db c"]) {
        sandbox.assert_fails(arguments, "", &["no database"]);
    }
    assert_eq!(std::fs::read_dir(&sandbox.directory).unwrap().count(), 0);
    for command in ["exec", "shell"] {
        sandbox.run(&format!("{command} {command}"));
        assert!(sandbox.run(&format!("check {command}")).starts_with("ok"));
    }
}

#[test]
fn help_and_completions_are_printed() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("import --help").contains("Examples:"));
    assert!(sandbox.run("completions bash").contains("--nested-set"));
}
