//! `clade changes`: prints a collection's change feed, as replies or as commands for a copy.

use std::io::Write;
use std::time::Duration;

use cladedb::bson::{Document, doc};
use cladedb::transfer::json;
use cladedb::{ChangeQuery, Collection, Database, DocRef, Error, Value};

use crate::error::{CliError, Result};
use crate::resolve;
use crate::terminal::Output;

pub const EXAMPLES: &str = r#"Examples:
  echo '{"collMod": "files", "changeFeed": true}' | clade exec db
  clade changes db files --under photos --since "$token"
  clade changes db files --follow --commands | clade exec replica"#;

/// The changes in one reply, unless `--limit` or `--under` is given.
const DEFAULT_LIMIT: u32 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The collection, whose change feed must be enabled
    collection: String,
    /// Start after this token: the `next` of a reply, or the `comment` of a command
    #[arg(long, value_name = "TOKEN")]
    since: Option<String>,
    /// Only the subtree of this node
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    under: Option<String>,
    /// The tree index, by its name or its field, if the collection has several
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// The most changes in one reply, or 0 for all [default: 1000]
    #[arg(long, value_name = "N", conflicts_with_all = ["under", "commands"])]
    limit: Option<u32>,
    /// Keep running, and print later changes as they commit
    #[arg(long)]
    follow: bool,
    /// Print MongoDB update and delete commands that keep a copy equal
    #[arg(long)]
    commands: bool,
}

struct FeedPrinter<'a> {
    db: &'a Database,
    collection: Collection<Document>,
    args: &'a Args,
    under: Option<Value>,
    token: Option<String>,
}

pub fn run(db: &Database, args: &Args, out: &mut Output) -> Result {
    let mut commits = db.watch_commits();
    if args.since.is_none() {
        resolve::get_collection(&db.snapshot(), &args.collection)?;
    }
    let (collection, token) = (db.collection(&args.collection), args.since.clone());
    let mut printer = FeedPrinter { db, collection, args, under: None, token };
    printer.under = args.under.as_deref().map(|text| printer.resolve_root(text)).transpose()?;
    let mut is_first_read = true;
    loop {
        if args.commands {
            printer.print_commands(out)?;
        } else {
            printer.print_replies(is_first_read, out)?;
        }
        out.flush()?;
        if !args.follow {
            return Ok(());
        }
        is_first_read = false;
        commits.wait_timeout(Duration::MAX)?;
    }
}

impl FeedPrinter<'_> {
    fn build_query(&self, under: Option<&Value>) -> cladedb::Result<ChangeQuery<'_, Document>> {
        let mut query = self.collection.changes().since(self.token.as_deref());
        if let Some(index) = &self.args.index {
            query = query.index(index);
        }
        Ok(match under {
            Some(id) => query.under(id.as_ref().to_bson()?),
            None => query,
        })
    }

    /// The id that the token was issued for, or else one that exists, or else the first reading.
    fn resolve_root(&self, text: &str) -> Result<Value> {
        let is_match = |id: &Value| match self.token {
            Some(_) => {
                Ok(!matches!(self.build_query(Some(id))?.run(), Err(Error::InvalidChangeToken(_))))
            }
            None => self.collection.contains(id.as_ref().to_bson()?),
        };
        let id = match resolve::parse_id(text, is_match)? {
            Some(id) => Some(id),
            None => resolve::parse_id(text, |_| Ok(true))?,
        };
        Ok(id.unwrap_or_else(|| text.into()))
    }

    fn print_commands(&mut self, out: &mut Output) -> Result {
        let mut commands = self.build_query(self.under.as_ref())?.run_as_commands()?;
        for command in &mut commands {
            json::write_exact(out, Value::from_bson(&command?.into())?.as_ref())?;
            out.write_all(b"\n")?;
        }
        self.token = Some(commands.token().to_owned());
        Ok(())
    }

    /// Prints replies until one has `more: false`. Only the first read prints an empty one.
    fn print_replies(&mut self, is_first_read: bool, out: &mut Output) -> Result {
        let Args { collection, index, limit, .. } = self.args;
        let mut must_print = is_first_read;
        loop {
            let mut command = doc! { "changes": collection, "since": &self.token, "index": index };
            match &self.under {
                Some(id) => command.insert("under", id.as_ref().to_bson()?),
                None => command.insert("limit", i64::from(limit.unwrap_or(DEFAULT_LIMIT))),
            };
            let command = Value::from_bson(&command.into())?;
            let reply = self.db.run_command_raw(command.as_ref().payload());
            let reply = DocRef::stored(&reply);
            if let Some((code, message)) = reply.get("code").zip(reply.get("errmsg")) {
                let message = message.as_str().unwrap_or_default();
                return Err(CliError::new(format_args!("{message} (code {code})")));
            }
            let changes = reply.get("changes").and_then(|changes| changes.as_array());
            if must_print || changes.is_some_and(|mut changes| changes.next().is_some()) {
                out.json_line(reply.into())?;
            }
            self.token = reply.get("next").and_then(|next| next.as_str()).map(Into::into);
            if reply.get("more").and_then(|more| more.as_bool()) != Some(true) {
                return Ok(());
            }
            must_print = true;
        }
    }
}
