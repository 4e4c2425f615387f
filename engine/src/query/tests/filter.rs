use bson::{Bson, bson, doc};
use cladedb_index::{Error, TraversalDirection, Value, ValueRef};

use super::*;

/// The positions of the values of `v` that pass a test.
fn passing(test: impl Into<Bson>, values: Bson) -> Vec<usize> {
    let filter = doc! { "v": test.into() };
    let values = values.as_array().unwrap().iter().enumerate();
    values.filter(|(_, value)| matches(&filter, &doc! { "v": value })).map(|(at, _)| at).collect()
}

#[test]
fn comparisons_stay_within_a_bracket_and_nan_is_unordered() {
    let values = || bson!([3, 7i64, 7.5, decimal("7"), "8", null, f64::NAN, [1, 9], [[9]]]);
    assert_eq!(passing(7, values()), [1, 3]);
    assert_eq!(passing(doc! { "$gt": 5 }, values()), [1, 2, 3, 7]);
    assert_eq!(passing(doc! { "$lt": 5 }, values()), [0, 7]);
    assert_eq!(passing(doc! { "$lte": f64::NAN }, values()), [6]);
    assert_eq!(passing(doc! { "$nin": [7, "8", null, 9] }, values()), [0, 2, 6, 8]);
    assert_eq!(passing(doc! { "$gt": Bson::MinKey }, values()).len(), 9);
    assert_eq!(passing(doc! { "$mod": [4, 3] }, values()), [0, 1, 2, 3]);
    assert_eq!(passing(doc! { "$type": ["long", 4] }, values()), [1, 7, 8]);
}

#[test]
fn null_matches_a_missing_field_but_not_an_array_without_documents() {
    let filter = doc! { "v.w": null };
    assert!(matches(&filter, &doc! {}));
    assert!(matches(&filter, &doc! { "v": [{ "w": 1 }, {}] }));
    assert!(!matches(&filter, &doc! { "v": [5] }));
    assert!(!matches(&doc! { "v": { "$type": "null" } }, &doc! {}));
    assert!(matches(&doc! { "v": { "$exists": 0 } }, &doc! {}));
}

#[test]
fn only_elem_match_ties_conditions_to_one_element() {
    let values = || bson!([[1, 9], [5], 5, [[5]]]);
    assert_eq!(passing(doc! { "$gt": 2, "$lt": 8 }, values()), [0, 1, 2]);
    assert_eq!(passing(doc! { "$elemMatch": { "$gt": 2, "$lt": 8 } }, values()), [1]);
    assert_eq!(passing(doc! { "$all": [9, 1] }, values()), [0]);
    assert_eq!(passing(doc! { "$size": 1 }, values()), [1, 3]);
    let pairs = bson!([[{ "x": 1 }, { "y": 2 }], [{ "x": 1, "y": 2 }]]);
    assert_eq!(passing(doc! { "$elemMatch": { "x": 1, "y": 2 } }, pairs), [1]);
}

#[test]
fn the_position_is_that_of_the_first_matching_element() {
    let document = doc! { "v": [{ "x": 1 }, { "x": [0, 2] }, { "x": 2 }], "w": 1 };
    assert_eq!(position(&doc! { "v.x": 2, "w": 1 }, &document), Some(1));
    assert_eq!(position(&doc! { "v": { "$elemMatch": { "x": 0 } } }, &document), Some(1));
    assert_eq!(position(&doc! { "v.x": { "$ne": 7 } }, &document), None);
}

#[test]
fn under_and_above_compare_whole_segments() {
    let paths = || bson!(["a", "a/b", "a/bc", "/a//b/c", "a/b/c/d", ["z", "a/b/e"], 1]);
    assert_eq!(passing(doc! { "$under": "a/b" }, paths()), [3, 4, 5]);
    assert_eq!(
        passing(doc! { "$under": "a/b", "$minDepth": 0, "$maxDepth": 1 }, paths()),
        [1, 3, 5]
    );
    assert_eq!(passing(doc! { "$above": ["a/b/c", "z/y"] }, paths()), [0, 1, 5]);
    assert_eq!(passing(doc! { "$under": "a/", "$separator": "b" }, paths()), [2, 4, 5]);
}

#[test]
fn hierarchy_operators_ask_the_planner_at_any_depth() {
    let mut filter =
        parse_filter(&doc! { "u": { "$subtreeOf": [1, 2], "$from": "nodes" } }).unwrap();
    let nested = doc! { "$elemMatch": { "$not": { "$ancestorOf": 3, "$maxDepth": 4 } } };
    filter.and(parse_filter(&doc! { "$or": [{ "v": nested }, { "w": 1 }] }).unwrap());
    let [subtree, ancestors] = filter.traversals() else { panic!("{filter:?}") };
    assert_eq!(
        (subtree.starts.len(), subtree.min_depth, subtree.from.as_deref()),
        (2, 0, Some("nodes"))
    );
    assert_eq!(
        (ancestors.toward, ancestors.min_depth, ancestors.max_depth),
        (TraversalDirection::Ancestors, 1, 4)
    );

    let own_number = |reach, id: ValueRef<'_>| Ok(id == Value::from(reach as i64).as_ref());
    let run = |document| raw(&document, |document| filter.matches(document, &own_number)).unwrap();
    assert!(run(doc! { "u": 0, "v": [1, 2] }));
    assert!(!run(doc! { "u": 0, "v": [1] }));
    let failing = |_, _: ValueRef<'_>| Err(Error::ReadOnly);
    assert!(matches!(filter.matches(DocRef::EMPTY, &failing), Err(Error::ReadOnly)));
}

#[test]
fn expr_compares_fields_and_takes_arrays_whole() {
    assert!(matches(&doc! { "$expr": { "$lt": ["$v", "$w"] } }, &doc! { "v": 1, "w": 2 }));
    assert!(matches(&doc! { "$expr": { "$eq": ["$v", 1] } }, &doc! { "v": 1.0 }));
    assert!(!matches(&doc! { "$expr": { "$eq": ["$v", 1] } }, &doc! { "v": [1] }));
}

#[test]
fn a_malformed_filter_names_its_fault() {
    for (filter, cause) in [
        (doc! { "v": { "$near": 1 } }, "$near"),
        (doc! { "$where": "true" }, "$where"),
        (doc! { "v": { "$maxDepth": 1 } }, "$maxDepth needs $descendantOf"),
        (doc! { "v": { "$descendantOf": 1, "$maxDepth": -1 } }, "$maxDepth"),
        (doc! { "v": { "$under": 1 } }, "$under needs a string"),
        (doc! { "v": { "$under": "a", "$separator": "" } }, "$separator"),
        (doc! { "v": { "$in": [{ "$gt": 1 }] } }, "$in"),
        (doc! { "v": { "$all": [1, { "$elemMatch": {} }] } }, "$all"),
        (doc! { "v": { "$size": 1.5 } }, "$size"),
    ] {
        assert_refused(parse_filter(&filter), cause);
    }
    let regexes = |pattern| doc! { "$or": vec![doc! { "v": { "$regex": pattern } }; 129] };
    assert!(parse_filter(&regexes("^a")).is_ok());
    assert_refused(parse_filter(&regexes("^a+")), "at most 128");
    let deep = (0..110).fold(doc! { "$gt": 1 }, |inner, _| doc! { "$not": inner });
    assert_refused(parse_filter(&doc! { "v": deep }), "nests deeper");
}
