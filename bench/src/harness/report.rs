//! Prints each row as soon as it is measured, as a table or as JSON Lines.

use std::io::{Result, Write, stdout};

use serde_json::Value;

use super::runner::{Candidate, Measurement, best};

/// The engines that have a column. Any other gets a line below its row.
pub const COLUMNS: [&str; 2] = ["sqlite", "lmdb"];

/// What a number counts.
#[derive(Clone, Copy)]
pub enum Unit {
    Nanoseconds,
    Bytes,
    Ratio,
}

impl Unit {
    /// The value with a fitting prefix, to about three digits.
    pub fn show(self, value: f64) -> String {
        let names: &[&str] = match self {
            Self::Nanoseconds => &[" ns", " µs", " ms", " s"],
            Self::Bytes => &[" B", " kB", " MB", " GB"],
            Self::Ratio => &["×"],
        };
        // What will round up to a power of ten counts as that power.
        let magnitude = |value: f64| (value.abs() / 0.9995).log10().max(0.0) as usize;
        let step = (magnitude(value) / 3).min(names.len() - 1);
        let value = value / 1000f64.powi(step as i32);
        let decimals = 2usize.saturating_sub(magnitude(value));
        format!("{value:.decimals$}{}", names[step])
    }

    fn key(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Bytes => "bytes",
            Self::Ratio => "ratio",
        }
    }
}

/// The bound on a cost.
#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
    None,
}

/// Where the results go.
#[derive(Default)]
pub struct Report {
    json: bool,
    every_schema: bool,
    /// The heading of the next row, so that a part with no rows prints nothing.
    heading: Option<String>,
    met: usize,
    missed: Vec<String>,
}

impl Report {
    pub fn new(json: bool, every_schema: bool) -> Self {
        Self { json, every_schema, ..Self::default() }
    }

    /// Begins a part whose rows are benchmarks against these of the peers that have columns.
    pub fn begin_comparisons(&mut self, title: &str, peers: &[&str]) {
        let column = |peer| format!("{peer:>9} {:14}{:>7} {:13}", "", "ratio", "target");
        let peers: String = peers.iter().map(column).collect();
        self.begin(&format!("{title}\n{:28}{:>9}  {}", "row", "cladedb", peers.trim_end()));
    }

    /// Begins a part.
    pub fn begin(&mut self, heading: &str) {
        self.heading = Some(format!("\n{heading}"));
    }

    /// Prints a row: `text` in a table, or else `fields` as an object.
    pub fn line(&mut self, row: &str, text: &str, fields: &[(String, Value)]) -> Result<()> {
        let mut out = stdout().lock();
        if self.json {
            write!(out, "{{\"row\":{}", Value::from(row))?;
            for (key, value) in fields {
                write!(out, ",{}:{value}", Value::from(key.as_str()))?;
            }
            return writeln!(out, "}}");
        }
        if let Some(heading) = self.heading.take() {
            writeln!(out, "{heading}")?;
        }
        writeln!(out, "{row:28}{}", text.trim_end())
    }

    fn judge(&mut self, name: String, met: bool) -> &'static str {
        if met {
            self.met += 1;
            return "met";
        }
        self.missed.push(name);
        "MISSED"
    }

    /// Prints a benchmark. A target is the least ratio of a peer's time to cladedb's.
    pub fn print_comparison(
        &mut self,
        row: &str,
        measurements: &[Measurement],
        targets: &[(&str, f64)],
        note: &str,
    ) -> Result<()> {
        self.print_comparison_in(Unit::Nanoseconds, row, measurements, targets, note)
    }

    /// Prints a comparison whose measurements are in `unit`.
    pub fn print_comparison_in(
        &mut self,
        unit: Unit,
        row: &str,
        measurements: &[Measurement],
        targets: &[(&str, f64)],
        note: &str,
    ) -> Result<()> {
        let time = |value| unit.show(value);
        let ours = best(measurements, "cladedb").map(|measurement| measurement.time);
        let mut against = |measurement: &Measurement| {
            let (engine, ratio) =
                (measurement.candidate.engine, ours.map(|ours| measurement.time / ours));
            let target = targets.iter().find(|target| target.0 == engine);
            let verdict = ratio.zip(target).map_or(String::new(), |(ratio, (_, target))| {
                format!("{target} {}", self.judge(format!("{row} ({engine})"), ratio >= *target))
            });
            let ratio = ratio.map_or(String::new(), |ratio| Unit::Ratio.show(ratio));
            format!(
                "{:>9} {:14}{ratio:>7} {verdict:13}",
                time(measurement.time),
                measurement.candidate.schema
            )
        };
        let mut text = format!("{:>9}  ", ours.map_or("-".into(), time));
        for engine in COLUMNS {
            text += &best(measurements, engine).map_or_else(|| " ".repeat(45), &mut against);
        }
        text.truncate(text.trim_end().len());

        let mut engines: Vec<&str> =
            measurements.iter().map(|measurement| measurement.candidate.engine).collect();
        engines.dedup();
        let (mut fields, mut commits) = (Vec::new(), Vec::new());
        for measurement in engines.iter().filter_map(|engine| best(measurements, engine)) {
            let engine = measurement.candidate.engine;
            fields.push((engine.to_owned(), number(measurement.time)));
            if engine != "cladedb" && !COLUMNS.contains(&engine) {
                text += &format!("\n    {engine:35}{}", against(measurement).trim_end());
            }
            if let Some([median, p99]) = measurement.commits {
                commits.push(format!("{engine} {} / {}", time(median), time(p99)));
                fields.push((format!("{engine}_p50"), number(median)));
                fields.push((format!("{engine}_p99"), number(p99)));
            }
        }
        if !commits.is_empty() {
            text += &format!("\n    a commit's median / p99: {}", commits.join(", "));
        }
        if !note.is_empty() {
            text += &format!("\n    {note}");
        }
        for measurement in measurements.iter().filter(|_| self.every_schema) {
            let (name, stage) = (
                measurement.candidate.to_string(),
                ["heat", "final"][measurement.is_selected as usize],
            );
            text += &format!("\n    {name:24}{:>9}  {stage}", time(measurement.time));
            fields.push((name, number(measurement.time)));
        }
        if !matches!(unit, Unit::Nanoseconds) {
            fields.push(("unit".into(), unit.key().into()));
        }
        self.line(row, &text, &fields)
    }

    /// Prints what a server charges for a request that does nothing.
    pub fn round_trip(&mut self, server: Candidate, time: f64) -> Result<()> {
        let text = format!("{:11}{:>9} {server}", "", Unit::Nanoseconds.show(time));
        self.line("round-trip", &text, &[(server.engine.to_owned(), number(time))])
    }

    /// Prints something that is measured of cladedb alone.
    pub fn cost(
        &mut self,
        row: &str,
        value: f64,
        unit: Unit,
        limit: Limit,
        note: &str,
    ) -> Result<()> {
        let mut bound = |words, bound, met| {
            format!("{words} {} {}", unit.show(bound), self.judge(row.to_owned(), met))
        };
        let verdict = match limit {
            Limit::AtMost(most) => bound("at most", most, value <= most),
            Limit::AtLeast(least) => bound("at least", least, value >= least),
            Limit::None => String::new(),
        };
        let fields = [("cladedb".into(), number(value)), ("unit".into(), unit.key().into())];
        self.line(row, &format!("{:>9}  {verdict:24}{note}", unit.show(value)), &fields)
    }

    /// Prints the tally of targets.
    pub fn finish(self) -> Result<()> {
        let (met, all) = (self.met, self.met + self.missed.len());
        if self.json || all == 0 {
            return Ok(());
        }
        writeln!(stdout(), "\nEvery answer was right. Met {met} of {all} targets.")?;
        if met < all {
            writeln!(stdout(), "Missed: {}.", self.missed.join(", "))?;
        }
        Ok(())
    }
}

/// A whole number from 100 up, and two decimals below that.
pub fn number(value: f64) -> Value {
    if value.abs() < 100.0 {
        return Value::from((value * 100.0).round() / 100.0);
    }
    Value::from(value.round() as i64)
}
