//! Standard output, and text made safe and readable for a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use cladedb::bson::Document;
use cladedb::transfer::json;
use cladedb::{Value, ValueRef};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::Result;

pub const STRONG: Style = AnsiColor::Blue.on_default().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Buffered standard output. Whoever makes one flushes it, so that a failed write is reported.
pub struct Output {
    out: BufWriter<StdoutLock<'static>>,
    pub is_terminal: bool,
    has_colour: bool,
}

impl Output {
    pub fn new() -> Self {
        let is_terminal = io::stdout().is_terminal();
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { out, is_terminal, has_colour: is_terminal && !is_refused }
    }

    pub fn styled(&mut self, style: Style, text: impl Display) -> io::Result<()> {
        let style = if self.has_colour { style } else { Style::new() };
        write!(self.out, "{style}{text}{style:#}")
    }

    pub fn json_line(&mut self, value: ValueRef<'_>) -> Result {
        json::write(&mut self.out, value)?;
        Ok(self.out.write_all(b"\n")?)
    }

    pub fn document_line(&mut self, document: Document) -> Result {
        self.json_line(Value::from_bson(&document.into())?.as_ref())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Spells out whatever a terminal would obey, or would use to reorder the line.
pub fn escaped(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// A value for a person to read: text without its quotes, and the rest as JSON.
pub fn plain(value: ValueRef<'_>) -> Result<String> {
    Ok(match (value.as_str(), value.as_object_id(), value.as_decimal128()) {
        (Some(text), ..) => escaped(text).into_owned(),
        (_, Some(id), _) => id.to_hex(),
        (.., Some(decimal)) => decimal.to_string(),
        _ => json::to_string(&value.to_bson()?)?,
    })
}

/// `1 document`, `2 documents`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if noun.ends_with('x') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

/// Shows on standard error, if that is a terminal, that work goes on until this is dropped.
pub fn spinner(activity: &'static str) -> ProgressBar {
    progress(activity, "{spinner} {msg} {elapsed}")
}

/// As [`spinner`], for work that moves through bytes.
pub fn byte_progress(activity: &'static str, total: Option<u64>) -> ProgressBar {
    let Some(total) = total else { return progress(activity, "{spinner} {msg} {bytes} {elapsed}") };
    let bar = progress(activity, "{spinner} {msg} {wide_bar} {bytes}/{total_bytes} {elapsed}");
    bar.set_length(total);
    bar
}

fn progress(activity: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = ProgressBar::no_length().with_style(style).with_message(activity);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Writes one line to standard error, whatever the message holds.
pub fn print_diagnostic(message: impl Display) {
    // A failure to write to standard error cannot be reported.
    writeln!(io::stderr(), "clade: {}", escaped(&message.to_string())).ok();
}
