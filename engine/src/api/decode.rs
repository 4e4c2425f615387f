//! Converts the ids and other values that calls return as `Bson` into the caller's types.
//!
//! The conversion is a separate call so that a write whose id is not used needs no type
//! annotation, and so that a type mismatch cannot be mistaken for a failed write.

use std::collections::BTreeMap;

use bson::Bson;
use cladedb_index::{DocBuilder, DocRef, Result, Value};
use compact_str::CompactString;
use serde::de::DeserializeOwned;

/// Deserializes a returned id, an optional one or a list of them, as a document's field would be.
///
/// ```
/// use cladedb::{Database, Decode, bson::Document, doc};
///
/// #[derive(Debug, PartialEq, serde::Deserialize)]
/// struct PageId(u64);
///
/// let pages = Database::temporary()?.collection::<Document>("pages");
/// let id: PageId = pages.insert_one(doc! { "_id": 7 })?.inserted_id.decode()?;
/// assert_eq!(id, PageId(7));
/// let trail = pages.ensure_tree("parent")?.breadcrumbs(7, "_id")?;
/// assert_eq!(trail.decode::<PageId>()?, [PageId(7)]);
/// # Ok::<(), cladedb::Error>(())
/// ```
pub trait Decode {
    /// `T`, `Option<T>` or `Vec<T>`, according to `Self`.
    type Output<T>;

    /// Deserializes each value as a `T`.
    ///
    /// # Errors
    ///
    /// [`Error::Conversion`](crate::Error::Conversion) if a value does not fit `T`.
    fn decode<T: DeserializeOwned + 'static>(&self) -> Result<Self::Output<T>>;
}

impl Decode for Bson {
    type Output<T> = T;

    fn decode<T: DeserializeOwned + 'static>(&self) -> Result<T> {
        let mut document = DocBuilder::new();
        document.append("value", Value::from_bson(self)?.as_ref());
        let mut fields: BTreeMap<String, T> = DocRef::stored(&document.finish()).decode()?;
        Ok(fields.remove("value").expect("the document has this field"))
    }
}

impl Decode for Option<Bson> {
    type Output<T> = Option<T>;

    fn decode<T: DeserializeOwned + 'static>(&self) -> Result<Option<T>> {
        self.as_ref().map(Bson::decode).transpose()
    }
}

impl Decode for [Bson] {
    type Output<T> = Vec<T>;

    fn decode<T: DeserializeOwned + 'static>(&self) -> Result<Vec<T>> {
        self.iter().map(Bson::decode).collect()
    }
}

/// Returns a function that decodes a document and names `collection` in its errors. It owns a copy
/// of the name, so a cursor can keep it.
#[inline]
pub(super) fn make_decoder<T: DeserializeOwned>(
    collection: &CompactString,
) -> impl Fn(Result<DocRef<'_>>) -> Result<T> + use<T> {
    let collection = collection.clone();
    move |document| document?.decode_in(&collection)
}
