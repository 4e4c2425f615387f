//! Tests the maintenance driver through [`MemoryCollection`].

use bson::doc;

use super::collection::MemoryCollection;
use crate::contract::change::{Change, FollowUp};
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::index::Index;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::storage::Layout;

/// An index that always requests the same follow-up.
struct RepeatingIndex(FollowUp);

impl Index for RepeatingIndex {
    fn tables(&self) -> Vec<Layout> {
        Vec::new()
    }

    fn apply(&self, _: &mut WriteContext<'_>, _: &Change<'_>) -> Result<()> {
        Ok(())
    }

    fn build(&self, _: &mut WriteContext<'_>) -> Result<()> {
        Ok(())
    }

    fn follow_ups(&self, _: ReadContext<'_>) -> Result<Vec<FollowUp>> {
        Ok(vec![self.0.clone()])
    }

    fn verify(&self, _: ReadContext<'_>, _: &mut dyn FnMut(String)) -> Result<()> {
        Ok(())
    }
}

#[test]
fn follow_ups_that_change_nothing_return_error() -> Result<()> {
    let cases = [
        (FollowUp::Set(0, Path::parse("count")?, 1.into()), vec![doc! { "_id": 7, "count": 1 }]),
        (FollowUp::Set(5, Path::parse("count")?, 1.into()), vec![doc! { "_id": 7 }]),
        (FollowUp::Delete(0), vec![]),
    ];
    for (follow_up, expected_documents) in cases {
        let mut collection = MemoryCollection::new(Box::new(RepeatingIndex(follow_up)));
        collection.insert(&doc! { "_id": 7 })?;
        let result = collection.follow_up();
        assert!(
            matches!(&result, Err(Error::Inconsistent(message)) if message.contains("change nothing")),
            "{result:?}"
        );
        assert_eq!(collection.documents()?, expected_documents);
    }
    Ok(())
}
