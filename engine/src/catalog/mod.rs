//! What a database holds: its collections, their indexes, and the tables of each.
//!
//! A [`Catalog`] is immutable and travels with the committed state that it describes, so a read
//! finds it with no lock and no parsing. A change of schema stores one collection's record and
//! makes a new catalog; no other commit touches it.

mod application_version;
mod collection_options;
mod collections;
mod entry;
mod hierarchy_resolver;
mod id_lookup;
mod index_spec;
pub(crate) mod journal;
mod kind_registry;
mod load;
mod record;

pub(crate) use application_version::APPLICATION_VERSION_KEY;
pub(crate) use collection_options::CollectionOptions;
pub(crate) use collections::{Catalog, ExecutionContext};
pub(crate) use entry::{CollectionEntry, IndexEntry, PRIMARY_INDEX, get_index_version};
pub(crate) use hierarchy_resolver::Ambiguity;
pub(crate) use id_lookup::{find_row, find_row_by_truncated_id};
pub(crate) use index_spec::{Declaration, check_collection_name};
pub(crate) use kind_registry::{EXPIRE_AFTER_SECONDS, Kinds, open_index};
pub(crate) use record::{CollectionRecord, IndexRecord};
