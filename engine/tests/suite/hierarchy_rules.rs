//! Hierarchy operations that must fail rather than give an ambiguous or unintended result.

use cladedb::bson::spec::BinarySubtype;
use cladedb::bson::{Binary, Bson, Document};
use cladedb::{Collection, Database, Result, doc};

use crate::support::{all, fresh};

#[track_caller]
fn assert_error_contains<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("the call must fail").to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

#[test]
fn rename_of_an_edge_field_is_rejected() {
    let definitions = [
        (doc! { "key": { "link.parent": "tree" } }, vec!["link.parent", "link"]),
        (doc! { "key": { "link.parent": "closure" } }, vec!["link.parent", "link"]),
        (
            doc! { "key": { "link.parent": "closure" }, "node": "at", "scope": "day" },
            vec!["at", "day"],
        ),
    ];
    for (definition, fields) in definitions {
        let (_db, nodes) = fresh();
        nodes.create_index(definition).unwrap();
        let documents = [
            doc! { "_id": 1, "at": 1, "day": 1, "link": { "parent": 2, "note": 0 } },
            doc! { "_id": 2, "at": 2, "day": 1, "link": { "parent": 3 } },
            doc! { "_id": 3, "at": 3, "day": 1, "link": { "parent": null } },
        ];
        nodes.insert_many(&documents).unwrap();
        for field in fields {
            let rename = doc! { "$rename": { field: "other" } };
            assert_error_contains(nodes.update_many(doc! {}, &rename), "drop the index");
            assert_error_contains(nodes.update(1, &rename), "cannot $rename");
        }
        assert_eq!(all(&nodes), documents);
        assert!(nodes.update(1, doc! { "$rename": { "link.note": "note" } }).unwrap());
        assert!(nodes.update(1, doc! { "$unset": { "link.parent": 1 } }).unwrap());
    }
}

/// Joins `pay` to each of the staff 1 > 2 > 3, and returns the number of matches for each.
fn count_joined(filter: Document) -> Result<Vec<usize>> {
    let db = Database::temporary()?;
    let staff = db.collection::<Document>("staff");
    staff.create_index(doc! { "key": { "boss": "tree" } })?;
    staff.insert_many([
        doc! { "_id": 1, "unit": "a", "team": [2, 3] },
        doc! { "_id": 2, "unit": "a/b", "team": [3], "boss": 1 },
        doc! { "_id": 3, "unit": "a/b/c", "team": [], "boss": 2 },
    ])?;
    let pay = all(&staff)
        .into_iter()
        .map(|it| doc! { "employee": it.get("_id").cloned(), "unit": it.get("unit").cloned() });
    db.collection::<Document>("pay").insert_many(pay)?;
    let variables = doc! { "top": "$_id", "node": "$$ROOT", "absent": "$absent" };
    let lookup =
        doc! { "from": "pay", "let": variables, "as": "pay", "pipeline": [{ "$match": filter }] };
    let joined =
        staff.aggregate([doc! { "$sort": { "_id": 1 } }, doc! { "$lookup": lookup }]).run()?;
    joined.map(|it| Ok(it?.get_array("pay").unwrap().len())).collect()
}

fn count_subtree_pay(start: impl Into<Bson>) -> Result<Vec<usize>> {
    count_joined(doc! { "employee": { "$subtreeOf": start.into(), "$from": "staff" } })
}

#[test]
fn expr_computes_the_start_of_a_hierarchy_operator() -> Result<()> {
    assert_eq!(count_subtree_pay(doc! { "$expr": "$$top" })?, [3, 2, 1]);
    assert_eq!(count_subtree_pay(vec![doc! { "$expr": "$$node._id" }])?, [3, 2, 1]);
    assert_eq!(count_subtree_pay(doc! { "$expr": "$$node.team" })?, [2, 1, 0]);
    assert_eq!(count_subtree_pay(doc! { "$expr": { "$size": "$$node.team" } })?, [2, 3, 0]);
    assert_eq!(count_subtree_pay(doc! { "$expr": "$$absent" })?, [0, 0, 0]);
    assert_eq!(count_joined(doc! { "unit": { "$under": { "$expr": "$$node.unit" } } })?, [2, 1, 0]);
    assert_error_contains(count_subtree_pay(doc! { "$expr": "$employee" }), "tested document");
    assert_error_contains(count_subtree_pay(doc! { "$expr": "$$other" }), "unknown variable");
    Ok(())
}

#[test]
fn bare_bound_variable_as_a_start_is_rejected() -> Result<()> {
    assert_error_contains(count_subtree_pay("$$top"), r#"{"$expr": "$$top"}"#);
    assert_error_contains(count_subtree_pay(vec!["$$node._id"]), r#"{"$expr": "$$node._id"}"#);
    assert_error_contains(count_joined(doc! { "unit": { "$under": "$$node.unit" } }), "$expr");
    let scoped = doc! { "employee": { "$subtreeOf": 1, "$from": "staff", "$scope": "$$top" } };
    assert_error_contains(count_joined(scoped), "$expr");
    assert_eq!(count_subtree_pay("$$unbound")?, [0, 0, 0]);
    Ok(())
}

fn create_parent_and_child(parent: impl Into<Bson>) -> Result<(Database, Collection<Document>)> {
    let ((db, nodes), parent) = (fresh(), parent.into());
    nodes.create_index(doc! { "key": { "parent": "tree" } })?;
    nodes.insert_many([doc! { "_id": parent.clone() }, doc! { "_id": 1, "parent": parent }])?;
    Ok((db, nodes))
}

fn get_child_path(nodes: &Collection<Document>) -> Result<String> {
    let find = nodes.find(doc! { "_id": 1 }).projection(doc! { "path": { "$meta": "path" } });
    Ok(find.run()?.next().unwrap()?.get_str("path").unwrap().to_owned())
}

#[test]
fn path_rejects_an_id_that_contains_the_separator() -> Result<()> {
    let (_db, nodes) = create_parent_and_child("Smith, Jane")?;
    assert_error_contains(get_child_path(&nodes), "Smith, Jane");
    #[cfg(feature = "transfer")]
    {
        use cladedb::transfer::{Export, Pattern};
        let export = Export::new().with(Pattern::Path).run(&_db.snapshot(), "c", Vec::new());
        assert_error_contains(export, "separator");
    }
    Ok(())
}

#[test]
fn path_formats_a_uuid_without_the_separator() -> Result<()> {
    let uuid = Binary { subtype: BinarySubtype::Generic, bytes: vec![0xab; 16] };
    let (_db, nodes) = create_parent_and_child(uuid)?;
    assert_eq!(get_child_path(&nodes)?, ",abababab-abab-abab-abab-abababababab,");
    Ok(())
}

/// Node 2 is below node 1 by `boss`, and above it by `mentor`.
fn create_two_trees() -> Result<(Database, Collection<Document>)> {
    let (db, staff) = fresh();
    staff.create_index(doc! { "key": { "boss": "tree" }, "name": "org" })?;
    staff.create_index(doc! { "key": { "mentor": "tree" }, "name": "training" })?;
    staff.insert_many([doc! { "_id": 1, "mentor": 2 }, doc! { "_id": 2, "boss": 1 }])?;
    Ok((db, staff))
}

#[test]
fn selector_chooses_an_index_by_name_or_link_field() -> Result<()> {
    let (_db, staff) = create_two_trees()?;
    for (selector, name, count) in
        [("org", "org", 1), ("boss", "org", 1), ("mentor", "training", 0)]
    {
        let filter = doc! { "_id": { "$descendantOf": 1, "$index": selector } };
        assert_eq!(staff.count_documents(filter)?, count);
        assert_eq!(staff.tree(selector).descendant_count(1)?, count);
        let definition = staff.resolve_hierarchy_index(Some(selector))?.unwrap();
        assert_eq!(definition.get_str("name").unwrap(), name);
    }
    assert_eq!(staff.resolve_hierarchy_index(Some("absent"))?, None);
    let candidates = r#""org" and "training""#;
    assert_error_contains(staff.resolve_hierarchy_index(None), candidates);
    assert_error_contains(
        staff.count_documents(doc! { "_id": { "$descendantOf": 1 } }),
        candidates,
    );
    assert_error_contains(staff.find(doc! {}).sort(doc! { "$tree": 1 }).run(), candidates);
    Ok(())
}

#[cfg(feature = "transfer")]
#[test]
fn export_requires_a_selector_when_the_result_depends_on_the_tree() -> Result<()> {
    use cladedb::transfer::{Export, Format, Pattern};
    let (db, _staff) = create_two_trees()?;
    let run_export = |export: Export| {
        let mut output = Vec::new();
        export.run(&db.snapshot(), "c", &mut output).map(|_| String::from_utf8(output).unwrap())
    };
    let with_path = || Export::new().with(Pattern::Path);
    assert_error_contains(run_export(with_path()), "--index");
    assert_error_contains(run_export(Export::new().format(Format::NestedJson)), "--index");
    assert_error_contains(run_export(Export::new().index("absent")), "no tree index");
    assert!(run_export(with_path().index("org"))?.contains(",1,"));
    assert!(run_export(with_path().index("mentor"))?.contains(",2,"));
    assert_eq!(run_export(Export::new())?.lines().count(), 2);
    Ok(())
}
