//! Selects the handler of a command, and runs it on a snapshot or in a transaction.

use std::borrow::Borrow;

use bson::Document;
use cladedb_index::{DocBuilder, DocRef, Error, Result};

use super::arguments::CommandArguments;
use super::batch::StatementBatch;
use super::reply::CommandError;
use super::{aggregate, changes, read, reply, schema, schema_change, view, write};
use crate::api::access::{ReadScope, WriteScope};
use crate::api::database::Database;
use crate::catalog::ExecutionContext;
use crate::planner::index_usage::IndexUsage;
use crate::write::StatementContext;

#[derive(Clone, Copy)]
enum CommandHandler {
    Read(fn(ExecutionContext<'_>, DocRef<'_>, &mut DocBuilder) -> Result<()>),
    /// A read that must not see uncommitted writes.
    CommittedRead(fn(ExecutionContext<'_>, DocRef<'_>, &mut DocBuilder) -> Result<()>),
    Write(fn(&mut StatementContext<'_>, DocRef<'_>, &mut DocBuilder) -> Result<()>),
    /// Writes that succeed or fail one by one.
    Batch(
        fn(
            &mut StatementContext<'_>,
            DocRef<'_>,
            &mut StatementBatch,
            &mut DocBuilder,
        ) -> Result<()>,
    ),
}

const HANDLERS: &[(&str, CommandHandler)] = &[
    ("find", CommandHandler::Read(read::find)),
    ("insert", CommandHandler::Batch(write::insert)),
    ("update", CommandHandler::Batch(write::update)),
    ("delete", CommandHandler::Batch(write::delete)),
    ("findAndModify", CommandHandler::Write(write::find_and_modify)),
    ("count", CommandHandler::Read(read::count)),
    ("distinct", CommandHandler::Read(read::distinct)),
    ("aggregate", CommandHandler::Read(aggregate::run)),
    ("explain", CommandHandler::Read(read::explain)),
    ("changes", CommandHandler::CommittedRead(changes::read_changes)),
    ("createView", CommandHandler::Write(view::create)),
    ("queryView", CommandHandler::Read(view::query)),
    ("dropView", CommandHandler::Write(view::drop)),
    ("createIndexes", CommandHandler::Write(schema::create_indexes)),
    ("listIndexes", CommandHandler::Read(schema::list_indexes)),
    ("dropIndexes", CommandHandler::Write(schema::drop_indexes)),
    ("reIndex", CommandHandler::Write(schema::reindex)),
    ("listCollections", CommandHandler::Read(schema::list_collections)),
    ("drop", CommandHandler::Write(schema::drop)),
    ("create", CommandHandler::Write(schema_change::create_collection)),
    ("collMod", CommandHandler::Write(schema_change::modify_collection)),
    ("renameCollection", CommandHandler::Write(schema_change::rename_collection)),
    ("deleteExpired", CommandHandler::Write(schema_change::delete_expired)),
    ("getApplicationVersion", CommandHandler::Read(schema_change::get_application_version)),
    ("setApplicationVersion", CommandHandler::Write(schema_change::set_application_version)),
];

const TRANSACTION: &str = "transaction";

impl Database {
    /// Runs a command document and returns its reply. A failure is a reply too, with `ok: 0`, a
    /// `code` and an `errmsg`.
    ///
    /// ```
    /// use cladedb::{Database, doc};
    ///
    /// let db = Database::temporary()?;
    /// db.run_command(doc! { "insert": "books", "documents": [{ "_id": 1 }, { "_id": 2 }] });
    /// assert_eq!(db.run_command(doc! { "count": "books" }), doc! { "n": 2, "ok": 1 });
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn run_command(&self, command: impl Borrow<Document>) -> Document {
        let reply = DocBuilder::encode(command.borrow()).and_then(|command| {
            DocRef::stored(&self.dispatch_command(DocRef::stored(&command))).to_document()
        });
        reply.unwrap_or_else(|error| CommandError::from(error).to_document())
    }

    /// As [`run_command`](Self::run_command), from BSON bytes to BSON bytes.
    pub fn run_command_raw(&self, command: &[u8]) -> Vec<u8> {
        match DocRef::validate_wrapped(command) {
            Ok(command) => self.dispatch_command(command),
            Err(error) => CommandError::from(error).to_bytes(),
        }
    }

    fn dispatch_command(&self, command: DocRef<'_>) -> Vec<u8> {
        let reply = match command.iter().next() {
            Some((name, _)) if name == TRANSACTION.as_bytes() => self.run_transaction(command),
            _ => find_handler(command)
                .and_then(|handler| Ok(self.run_single_command(handler, command)?)),
        };
        reply.unwrap_or_else(|failure| failure.to_bytes())
    }

    fn run_single_command(&self, handler: CommandHandler, command: DocRef<'_>) -> Result<Vec<u8>> {
        if let CommandHandler::Read(read) | CommandHandler::CommittedRead(read) = handler {
            let usage = get_index_usage(command);
            return self.read_with_indexes(&usage, |source| {
                reply::success(|reply| read(source, command, reply))
            });
        }
        let mut batch = StatementBatch::lenient();
        loop {
            let result = self.write(|writer| handler.run(writer, command, &mut batch));
            if !batch.take_restart() {
                return result;
            }
        }
    }

    fn run_transaction(&self, command: DocRef<'_>) -> Result<Vec<u8>, CommandError> {
        let commands = CommandArguments::from_command(command, &[])?.documents(TRANSACTION)?;
        let parse = |(index, command)| {
            find_handler(command).map(|handler| (handler, command)).map_err(|it| it.at(Some(index)))
        };
        let steps: Vec<_> =
            commands.into_iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        let reads = steps.iter().map(|(handler, _)| match handler {
            CommandHandler::Read(read) | CommandHandler::CommittedRead(read) => Some(read),
            _ => None,
        });
        let mut failed = None;
        let result = match reads.collect::<Option<Vec<_>>>() {
            Some(reads) => self.read_with_indexes(&get_index_usage(command), |source| {
                collect_replies(steps.len(), &mut failed, |step| {
                    reply::success(|reply| reads[step](source, steps[step].1, reply))
                })
            }),
            None => self.write(|writer| {
                collect_replies(steps.len(), &mut failed, |step| {
                    steps[step].0.run(writer, steps[step].1, &mut StatementBatch::strict())
                })
            }),
        };
        result.map_err(|error| CommandError::from(error).at(failed))
    }
}

impl CommandHandler {
    fn run(
        self,
        writer: &mut StatementContext<'_>,
        command: DocRef<'_>,
        batch: &mut StatementBatch,
    ) -> Result<Vec<u8>> {
        match self {
            Self::Read(read) => {
                let source = writer.bind_indexes(&get_index_usage(command))?;
                reply::success(|it| read(source, command, it))
            }
            Self::CommittedRead(_) => Err(Error::InvalidArgument(
                "a transaction that writes cannot read the change feed".into(),
            )),
            Self::Write(write) => reply::success(|reply| write(writer, command, reply)),
            Self::Batch(write) => reply::success(|reply| write(writer, command, batch, reply)),
        }
    }
}

/// The indexes that a read command, or a transaction of them, can use.
fn get_index_usage(command: DocRef<'_>) -> IndexUsage<'_> {
    let documents = [Some(command), None, None];
    IndexUsage { collection: read::get_planned_collection(command), hint: None, documents }
}

fn find_handler(command: DocRef<'_>) -> Result<CommandHandler, CommandError> {
    let name = command.iter().next().map_or(&[][..], |(name, _)| name);
    if name == TRANSACTION.as_bytes() {
        return Err(Error::InvalidArgument("a transaction cannot hold another".into()).into());
    }
    let found = HANDLERS.iter().find(|(known, _)| known.as_bytes() == name);
    found.map(|(_, handler)| *handler).ok_or_else(|| {
        let known: Vec<_> = HANDLERS.iter().map(|(known, _)| *known).collect();
        CommandError::unknown_command(format!(
            "unknown command {:?}; the first field must be one of {}, {TRANSACTION}",
            String::from_utf8_lossy(name),
            known.join(", ")
        ))
    })
}

/// The reply of a transaction. If a step fails, `failed` says which.
fn collect_replies(
    steps: usize,
    failed: &mut Option<usize>,
    mut run: impl FnMut(usize) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    reply::success(|reply| {
        reply.begin_array("replies");
        for step in 0..steps {
            *failed = Some(step);
            reply::push(reply, DocRef::stored(&run(step)?).into())?;
        }
        *failed = None;
        reply.end();
        Ok(())
    })
}
