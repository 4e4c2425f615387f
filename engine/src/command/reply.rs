//! The shapes of MongoDB's replies, and its codes for our errors.

use bson::{Document, doc};
use cladedb_index::{DocBuilder, DocRef, Error, Result, Value, ValueRef};

/// Well inside the 2 GiB that BSON can express.
const MAX_REPLY_BYTES: usize = 1 << 30;

/// A reply with the fields that `fill` appends, and `ok: 1`.
pub(super) fn success(fill: impl FnOnce(&mut DocBuilder) -> Result<()>) -> Result<Vec<u8>> {
    let mut reply = DocBuilder::new();
    fill(&mut reply)?;
    reply.append("ok", Value::from(1).as_ref());
    Ok(reply.finish())
}

/// Appends a count, as the smaller integer type if it fits.
pub(super) fn count(reply: &mut DocBuilder, name: &str, count: u64) {
    let wide = || Value::from(i64::try_from(count).unwrap_or(i64::MAX));
    reply.append(name, i32::try_from(count).map_or_else(|_| wide(), Value::from).as_ref());
}

/// Appends a result to the open array.
#[inline]
pub(super) fn push(reply: &mut DocBuilder, result: ValueRef<'_>) -> Result<()> {
    check_reply_size(reply, result.payload().len()).map(|()| reply.push(result))
}

/// Appends a document to the open array.
#[inline]
pub(super) fn push_document(reply: &mut DocBuilder, document: DocRef<'_>) -> Result<()> {
    check_reply_size(reply, document.get_bson_len()).map(|()| reply.append_document("", document))
}

#[inline]
fn check_reply_size(reply: &DocBuilder, added_bytes: usize) -> Result<()> {
    if reply.size() + added_bytes > MAX_REPLY_BYTES {
        return Err(Error::LimitExceeded(
            "the reply is past the limit of 1 GiB; narrow the query, or page through it".into(),
        ));
    }
    Ok(())
}

/// Appends an exhausted `cursor`, whose results `fill` adds with [`push`].
pub(super) fn cursor(
    reply: &mut DocBuilder,
    namespace: &str,
    fill: impl FnOnce(&mut DocBuilder) -> Result<()>,
) -> Result<()> {
    reply.begin_document("cursor");
    reply.begin_array("firstBatch");
    fill(reply)?;
    reply.end();
    reply.append("id", Value::from(0_i64).as_ref());
    reply.append_str("ns", namespace);
    reply.end();
    Ok(())
}

/// Why a command, or one write of a batch, failed.
#[derive(Clone)]
pub(super) struct CommandError {
    code: (i32, &'static str),
    message: String,
    /// Its position in a batch or a transaction.
    index: Option<usize>,
}

impl CommandError {
    pub fn unknown_command(message: String) -> Self {
        Self { code: (59, "CommandNotFound"), message, index: None }
    }

    pub fn at(self, index: Option<usize>) -> Self {
        Self { index, ..self }
    }

    /// Appends the fields that a failed reply shares with an entry of `writeErrors`.
    pub fn describe(&self, reply: &mut DocBuilder) {
        if let Some(index) = self.index {
            count(reply, "index", index as u64);
        }
        reply.append("code", Value::from(self.code.0).as_ref());
        reply.append_str("codeName", self.code.1);
        reply.append_str("errmsg", &self.message);
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut reply = DocBuilder::new();
        reply.append("ok", Value::from(0).as_ref());
        self.describe(&mut reply);
        reply.finish()
    }

    pub fn to_document(&self) -> Document {
        Document::from_reader(&self.to_bytes()[..]).unwrap_or_else(|_| doc! { "ok": 0 })
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        Self::from(&error)
    }
}

impl From<&Error> for CommandError {
    fn from(error: &Error) -> Self {
        let code = match error {
            Error::InvalidArgument(_) | Error::Conversion(_) => (2, "BadValue"),
            Error::LimitExceeded(_) => (15, "Overflow"),
            Error::ReadOnly | Error::NestedWrite | Error::IndexUnavailable(_) => {
                (20, "IllegalOperation")
            }
            Error::InvalidDocument(_) => (22, "InvalidBSON"),
            Error::CollectionNotFound(_) => (26, "NamespaceNotFound"),
            Error::IndexNotFound(_) => (27, "IndexNotFound"),
            Error::NotFound(_) => (47, "NoMatchingDocument"),
            Error::CollectionExists(_) => (48, "NamespaceExists"),
            Error::ImmutableId(_) => (66, "ImmutableField"),
            Error::IndexConflict(_) => (85, "IndexOptionsConflict"),
            Error::Cycle(_)
            | Error::MissingParent { .. }
            | Error::HasChildren { .. }
            | Error::ValidationFailed { .. } => (121, "DocumentValidationFailure"),
            Error::InvalidChangeToken(_) => (286, "ChangeStreamHistoryLost"),
            Error::DuplicateKey { .. } => (11000, "DuplicateKey"),
            _ => (1, "InternalError"),
        };
        Self { code, message: error.to_string(), index: None }
    }
}
