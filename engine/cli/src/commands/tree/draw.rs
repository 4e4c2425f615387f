//! The three ways to write a walk: lines as `tree(1)` draws them, Graphviz and JSON.

use std::io::Write;

use cladedb::Value;
use cladedb::bson::doc;

use super::graph::Node;
use crate::error::Result;
use crate::terminal::{FAINT, Output, STRONG, plain};

/// Below this, a line gives its depth as a number, or a chain would take quadratic space.
const MOST_INDENTS: usize = 48;

/// A node's id, and its number in the walk.
type Parent<'a> = Option<(&'a Value, u64)>;

pub struct Visit<'a> {
    pub node: &'a Node,
    pub id: &'a Value,
    pub number: u64,
    pub parent: Parent<'a>,
    pub depth: usize,
    pub is_last: bool,
    /// The node has been drawn under another parent.
    pub is_repeat: bool,
}

impl Visit<'_> {
    fn label(&self) -> Result<String> {
        plain(self.node.label.as_ref().unwrap_or(self.id).as_ref())
    }

    /// The sum, or else the item count, or else the count of a node that has descendants.
    fn figure(&self) -> Result<Option<String>> {
        match &self.node.sum {
            Some(sum) => plain(sum.as_ref()).map(Some),
            None if let Some(count) = self.node.item_count => Ok(Some(count.to_string())),
            None => Ok((self.node.descendants > 0).then(|| self.node.descendants.to_string())),
        }
    }
}

pub trait Drawing {
    fn node(&mut self, visit: &Visit<'_>) -> Result;

    /// Stands for the siblings past the limit.
    fn hidden(&mut self, count: u64, depth: usize, parent: Parent<'_>) -> Result;

    fn end(&mut self) -> Result {
        Ok(())
    }
}

pub struct Lines<'a> {
    out: &'a mut Output,
    /// For each level below the top, whether more siblings follow.
    continues: Vec<bool>,
}

impl<'a> Lines<'a> {
    pub fn new(out: &'a mut Output) -> Self {
        Self { out, continues: Vec::new() }
    }

    fn indent(&mut self, depth: usize, is_last: bool) -> Result {
        let Some(above) = depth.checked_sub(1) else { return Ok(()) };
        self.continues.truncate(above);
        for &continues in self.continues.iter().take(MOST_INDENTS) {
            self.out.write_all(if continues { "│   " } else { "    " }.as_bytes())?;
        }
        if above > MOST_INDENTS {
            self.out.styled(FAINT, format_args!("[depth {depth}] "))?;
        }
        self.continues.push(!is_last);
        Ok(self.out.write_all(if is_last { "└── " } else { "├── " }.as_bytes())?)
    }
}

impl Drawing for Lines<'_> {
    fn node(&mut self, visit: &Visit<'_>) -> Result {
        self.indent(visit.depth, visit.is_last)?;
        let style = if visit.node.descendants > 0 { STRONG } else { Default::default() };
        self.out.styled(style, visit.label()?)?;
        if let Some(figure) = visit.figure()? {
            self.out.styled(FAINT, format_args!(" ({figure})"))?;
        }
        if visit.is_repeat {
            self.out.styled(FAINT, " [see above]")?;
        }
        Ok(writeln!(self.out)?)
    }

    fn hidden(&mut self, count: u64, depth: usize, _: Parent<'_>) -> Result {
        self.indent(depth, true)?;
        self.out.styled(FAINT, format_args!("… {count} more; --limit 0 shows all"))?;
        Ok(writeln!(self.out)?)
    }
}

/// Nodes are named by number, so that no id can be taken for syntax.
pub struct Graphviz<'a>(&'a mut Output);

impl<'a> Graphviz<'a> {
    pub fn begin(out: &'a mut Output) -> Result<Self> {
        // A strict graph merges the edges of a node that is expanded twice.
        writeln!(out, "strict digraph {{\n  rankdir=LR;\n  node [shape=box];")?;
        Ok(Self(out))
    }
}

impl Drawing for Graphviz<'_> {
    fn node(&mut self, visit: &Visit<'_>) -> Result {
        if !visit.is_repeat {
            let label =
                visit.label()?.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let figure =
                visit.figure()?.map(|figure| format!("\\n{}", figure.replace('"', "\\\"")));
            writeln!(
                self.0,
                "  n{} [label=\"{label}{}\"];",
                visit.number,
                figure.unwrap_or_default()
            )?;
        }
        if let Some((_, parent)) = visit.parent {
            writeln!(self.0, "  n{parent} -> n{};", visit.number)?;
        }
        Ok(())
    }

    fn hidden(&mut self, count: u64, _: usize, parent: Parent<'_>) -> Result {
        let parent = parent.map(|(_, number)| number.to_string()).unwrap_or_default();
        writeln!(self.0, "  more{parent} [label=\"{count} more\", shape=plain];")?;
        if !parent.is_empty() {
            writeln!(self.0, "  n{parent} -> more{parent};")?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result {
        Ok(writeln!(self.0, "}}")?)
    }
}

pub struct JsonLines<'a>(pub &'a mut Output);

impl Drawing for JsonLines<'_> {
    fn node(&mut self, visit: &Visit<'_>) -> Result {
        let mut line = doc! {
            "_id": visit.id.as_ref().to_bson()?,
            "parent": visit.parent.map(|(id, _)| id.as_ref().to_bson()).transpose()?,
            "depth": visit.depth as i64,
            "descendants": visit.node.descendants as i64,
        };
        for (name, value) in [("label", &visit.node.label), ("sum", &visit.node.sum)] {
            if let Some(value) = value {
                line.insert(name, value.as_ref().to_bson()?);
            }
        }
        if let Some(count) = visit.node.item_count {
            line.insert("items", count as i64);
        }
        if visit.is_repeat {
            line.insert("repeat", true);
        }
        self.0.document_line(line)
    }

    fn hidden(&mut self, count: u64, depth: usize, parent: Parent<'_>) -> Result {
        let parent = parent.map(|(id, _)| id.as_ref().to_bson()).transpose()?;
        self.0.document_line(doc! { "more": count as i64, "parent": parent, "depth": depth as i64 })
    }
}
