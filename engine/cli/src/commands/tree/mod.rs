//! `clade tree`: walks a hierarchy with a stack of its own, and hands each node to a drawing.

mod draw;
mod graph;

use std::collections::BTreeMap;

use cladedb::{Database, Value};

use crate::error::Result;
use crate::terminal::Output;
use draw::{Drawing, Graphviz, JsonLines, Lines, Visit};
use graph::{Graph, Siblings};

pub const EXAMPLES: &str = "\
Examples:
  clade tree db taxa 9604 --label name
  clade tree db files --depth 2 --label name --sum size
  clade tree db categories --from products --on category --sum stock
  clade tree db words n02084071 --index parents --graphviz | dot -Tsvg > dogs.svg";

/// The most children of one node that a terminal gets, unless the user asks for more.
const TERMINAL_LIMIT: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// A collection with a tree or closure index
    collection: String,
    /// The node to start from; by default, every root
    #[arg(allow_negative_numbers = true)]
    id: Option<String>,
    /// Go no more than N levels down
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Show a field in place of the id
    #[arg(long, value_name = "FIELD")]
    label: Option<String>,
    /// Show the sum of a field over each node and its descendants, in place of their count
    #[arg(long, value_name = "FIELD")]
    sum: Option<String>,
    /// Count, or with --sum add up, the documents of this collection under each node of a tree
    #[arg(long, value_name = "COLLECTION", requires = "on")]
    from: Option<String>,
    /// The field of the --from documents that holds the ids of their nodes
    #[arg(long, value_name = "FIELD", requires = "from")]
    on: Option<String>,
    /// Show at most N children of a node; 0 is all [default: 100 on a terminal, else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The hierarchy to draw, by its index's name or field; required if there are several
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// The graph to draw, of a closure index that has a scope
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    scope: Option<String>,
    /// Write the DOT language of Graphviz
    #[arg(long)]
    graphviz: bool,
    /// Write one JSON object for each node
    #[arg(long, conflicts_with = "graphviz")]
    json: bool,
}

pub fn run(db: &Database, args: &Args, out: &mut Output) -> Result {
    let snapshot = db.snapshot();
    let mut graph = Graph::open(&snapshot, args)?;
    let is_for_reading = out.is_terminal && !args.graphviz && !args.json;
    let limit = args.limit.or(is_for_reading.then_some(TERMINAL_LIMIT));
    let limit = limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    let start = args.id.as_deref().map(|id| graph.find_node(id)).transpose()?;
    graph.prepare_sums(start.as_ref(), args.depth)?;
    let tops = match start {
        Some(id) => Siblings { ids: vec![id].into_iter(), hidden: 0 },
        None => graph.roots(limit)?,
    };
    let mut drawing: Box<dyn Drawing> = match (args.graphviz, args.json) {
        (true, _) => Box::new(Graphviz::begin(out)?),
        (_, true) => Box::new(JsonLines(out)),
        _ => Box::new(Lines::new(out)),
    };
    walk(&graph, tops, args.depth.unwrap_or(usize::MAX), limit, &mut *drawing)?;
    drawing.end()
}

fn walk(
    graph: &Graph<'_>,
    tops: Siblings,
    most_depth: usize,
    limit: usize,
    drawing: &mut dyn Drawing,
) -> Result {
    // In a DAG, the least depth at which each node has been drawn, and its number.
    let mut drawn = BTreeMap::<Value, (usize, u64)>::new();
    let mut numbers = 0..;
    let mut open: Vec<(Option<(Value, u64)>, Siblings)> = vec![(None, tops)];
    while let Some(depth) = open.len().checked_sub(1) {
        let (parent, siblings) = &mut open[depth];
        let parent = parent.as_ref().map(|(id, number)| (id, *number));
        let Some(id) = siblings.ids.next() else {
            if siblings.hidden > 0 {
                drawing.hidden(siblings.hidden, depth, parent)?;
            }
            open.pop();
            continue;
        };
        let earlier = drawn.get(&id).copied();
        let number = earlier.map_or_else(|| numbers.next().unwrap_or(0), |(_, number)| number);
        // Nearer the top, a depth limit leaves room for more of the node than was drawn.
        let is_repeat = earlier.is_some_and(|(at, _)| at <= depth || most_depth == usize::MAX);
        let node = graph.describe(&id)?;
        let is_last = siblings.ids.len() == 0 && siblings.hidden == 0;
        drawing.node(&Visit { node: &node, id: &id, number, parent, depth, is_last, is_repeat })?;
        if !is_repeat && graph.is_dag() {
            drawn.insert(id.clone(), (depth, number));
        }
        if !is_repeat && node.descendants > 0 && depth < most_depth {
            let children = graph.children(&id, limit)?;
            open.push((Some((id, number)), children));
        }
    }
    Ok(())
}
