//! Collations, on indexes and in queries.

#[cfg(feature = "collation")]
mod indexes;
#[cfg(feature = "collation")]
mod queries;

#[cfg(not(feature = "collation"))]
#[test]
fn collation_without_the_feature_is_an_error_that_names_it() {
    use cladedb::doc;

    let (_db, files) = crate::support::fresh();
    let error = files.create_index(doc! { "key": { "name": 1 }, "collation": { "locale": "en" } });
    assert!(error.unwrap_err().to_string().contains("feature \"collation\""));
    files.create_index(doc! { "key": { "name": 1 }, "collation": { "locale": "simple" } }).unwrap();
}
