use bson::doc;
use cladedb_index::NodeProperty;

use super::*;
use crate::query::{MetaProperty, Projection};

fn project(projection: Document, position: Option<usize>) -> Result<Vec<u8>> {
    let document = doc! { "_id": 1, "n": 2, "v": [7, { "x": 1, "y": 2 }, [{ "x": 3 }]] };
    let meta = |meta: &MetaProperty| {
        Ok(cladedb_index::Value::from(matches!(meta, MetaProperty::Node(NodeProperty::Depth))))
    };
    let (projection, mut out) = (raw(&projection, Projection::parse)?, vec![0xFF]);
    raw(&document, |document| projection.apply(document, position, &meta, &mut out))?;
    Ok(out)
}

#[test]
fn projections_reshape_a_document() {
    for (projection, expected) in [
        (doc! { "v.x": 1 }, doc! { "_id": 1, "v": [{ "x": 1 }, [{ "x": 3 }]] }),
        (doc! { "v": { "x": 0 }, "_id": 0 }, doc! { "n": 2, "v": [7, { "y": 2 }, [{}]] }),
        (doc! { "v": { "$slice": 1 } }, doc! { "_id": 1, "n": 2, "v": [7] }),
        (doc! { "v": { "$slice": [-3, 1] }, "_id": 1 }, doc! { "_id": 1, "v": [7] }),
        (doc! { "v": { "$elemMatch": { "y": 2 } } }, doc! { "_id": 1, "v": [{ "x": 1, "y": 2 }] }),
        (doc! { "v": { "$elemMatch": { "y": 3 } } }, doc! { "_id": 1 }),
        (doc! { "v.$": 1 }, doc! { "_id": 1, "v": [7] }),
        (
            doc! { "z.a": "$n", "b": "$no", "a": [1], "n": 1 },
            doc! { "_id": 1, "n": 2, "z": { "a": 2 }, "a": [1] },
        ),
        (doc! { "d": { "$meta": "depth" }, "v": 0 }, doc! { "_id": 1, "n": 2, "d": true }),
        (
            doc! { "d": { "$meta": "rollup", "field": "n" }, "_id": 1 },
            doc! { "_id": 1, "d": false },
        ),
    ] {
        assert_same(&project(projection, Some(0)).unwrap(), &expected);
    }
}

#[test]
fn a_malformed_projection_names_its_fault() {
    for (projection, cause) in [
        (doc! { "n": 1, "v": 0 }, "both include"),
        (doc! { "v.x": 1, "v": 1 }, "conflict"),
        (doc! { "v": { "$slice": [1, 0] } }, "$slice"),
        (doc! { "v.$": 1 }, "needs the filter to match"),
        (doc! { "d": { "$meta": "score" } }, "$meta needs textScore, depth"),
        (doc! { "d": { "$meta": "rollup" } }, "field"),
    ] {
        assert_refused(project(projection, None), cause);
    }
}
