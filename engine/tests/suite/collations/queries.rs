//! Queries and writes under a collation.

use cladedb::bson::{Bson, Document, bson};
use cladedb::{Result, doc};
use fastrand::Rng;

use super::indexes::{get_names, make_natural_collation};
use crate::support::{
    all, assert_plans_match_scan, assert_sound, first_batch, fresh, get_examined_count,
    get_first_seed, run,
};

#[test]
fn every_plan_matches_a_scan_under_every_collation() -> Result<()> {
    let names =
        bson!(["a", "A", "á", "b", "B 2", "b 10", "b 02", 3, null, { "k": "a" }, { "k": "A" }]);
    let names = names.as_array().unwrap();
    let collations = [doc! {}, make_natural_collation(), doc! { "locale": "en" }];
    let get_id = |number: usize| format!("{}{}", ["n", "N"][number % 2], number * 2 / 3);
    for seed in get_first_seed()..get_first_seed() + 4 {
        let ((db, nodes), mut rng) = (fresh(), Rng::with_seed(seed));
        let collation = &collations[1];
        nodes.ensure_tree_with("parent", doc! { "orderBy": "name", "collation": collation })?;
        nodes.create_index(doc! { "key": { "name": -1, "tags": 1 }, "collation": collation })?;
        nodes.create_index(doc! { "key": { "tags": 1 }, "collation": &collations[2] })?;
        nodes.create_index(doc! { "key": { "name": 1 } })?;
        let mut choose_name = || names[rng.usize(..names.len())].clone();
        nodes.insert_many((0..150).map(|number| {
            let parent = (number > 3).then(|| get_id(number % 4));
            doc! { "_id": get_id(number), "parent": parent, "name": choose_name(), "tags": [choose_name(), choose_name()] }
        }))?;
        for _ in 0..90 {
            let [name, other] = [(); 2].map(|()| &names[rng.usize(..names.len())]);
            let id = get_id(rng.usize(..4));
            let filters = [
                doc! { "name": name },
                doc! { "name": { "$gt": name, "$lte": other } },
                doc! { "name": { "$in": [name, other] }, "tags": name },
                doc! { "$or": [{ "name": name }, { "name": { "$gt": other } }] },
                doc! { "tags": { "$elemMatch": { "$gte": name } }, "name": { "$regex": "^b" } },
                doc! { "_id": &id },
                doc! { "parent": &id },
                doc! { "parent": &id, "name": { "$gte": name } },
            ];
            let sorts = [
                doc! { "name": 1 },
                doc! { "name": -1, "_id": -1 },
                doc! { "_id": 1 },
                doc! { "$tree": 1 },
            ];
            let (filter, sort) = (&filters[rng.usize(..8)], &sorts[rng.usize(..4)]);
            assert_plans_match_scan(&nodes, filter, sort, &collations[2 * rng.usize(..2)]);
            assert_plans_match_scan(&nodes, filter, sort, collation);
        }
        assert_sound(&db);
    }
    Ok(())
}

#[test]
fn index_with_the_same_collation_serves_a_page() -> Result<()> {
    let ((_db, files), collation) = (fresh(), make_natural_collation());
    files.ensure_tree_with("parent", doc! { "orderBy": "name", "collation": &collation })?;
    files.create_index(doc! { "key": { "title": 1 }, "collation": &collation })?;
    files.insert_one(doc! { "_id": "root" })?;
    files
        .insert_many((0..2000).map(
            |n| doc! { "parent": "root", "name": format!("f{n}"), "title": format!("t{n}") },
        ))?;
    for (filter, sort) in [
        (doc! { "parent": "root", "name": { "$gt": "F98" } }, doc! { "name": 1 }),
        (doc! { "title": { "$gt": "T98" } }, doc! { "title": 1 }),
    ] {
        let find = || files.find(&filter).sort(&sort).limit(2).collation(&collation);
        assert_eq!(get_names(find().run()?), ["f99", "f100"]);
        assert!(get_examined_count(&find().explain()?) <= 64, "{filter}");
    }
    Ok(())
}

#[test]
fn same_shape_with_and_without_a_collation_gives_different_results() -> Result<()> {
    let (_db, files) = fresh();
    files.insert_many([doc! { "_id": "a" }, doc! { "_id": "A" }])?;
    for _ in 0..2 {
        let filter = doc! { "_id": "a" };
        assert_eq!(files.find(&filter).count()?, 1);
        assert_eq!(files.find(&filter).collation(make_natural_collation()).count()?, 2);
    }
    Ok(())
}

#[test]
fn update_operators_follow_the_collation() -> Result<()> {
    let ((db, files), collation) = (fresh(), make_natural_collation());
    for (update, field, expected) in [
        (bson!({ "$max": { "name": "F10" } }), "name", bson!("F10")),
        (bson!({ "$min": { "name": "F10" } }), "name", bson!("f9")),
        (
            bson!({ "$addToSet": { "tags": { "$each": ["A", "c", "C"] } } }),
            "tags",
            bson!(["a", "B", "c"]),
        ),
        (bson!({ "$pullAll": { "tags": ["b"] } }), "tags", bson!(["a"])),
        (bson!({ "$pull": { "tags": { "$lt": "B" } } }), "tags", bson!(["B"])),
        (
            bson!({ "$push": { "tags": { "$each": ["C"], "$sort": -1 } } }),
            "tags",
            bson!(["C", "B", "a"]),
        ),
        (bson!({ "$set": { "tags.$": "x" } }), "tags", bson!(["a", "x"])),
        (bson!([{ "$set": { "name": { "$eq": ["$name", "F09"] } } }]), "name", bson!(true)),
    ] {
        files.save(doc! { "_id": 1, "name": "f9", "tags": ["a", "B"] })?;
        let command = doc! { "findAndModify": "c", "query": { "tags": "b" }, "update": &update, "new": true, "collation": &collation };
        assert_eq!(
            run(&db, command).get_document("value").unwrap().get(field),
            Some(&expected),
            "{update}"
        );
    }
    let modify = |filter| files.modify(filter).collation(&collation);
    modify(doc! {})
        .array_filters([doc! { "tag": "b" }])
        .update_one(doc! { "$set": { "tags.$[tag]": 0 } })?;
    modify(doc! { "name": "New" }).upsert(true).update_one(doc! { "$set": { "_id": 2 } })?;
    assert_eq!(
        all(&files),
        [doc! { "_id": 1, "name": true, "tags": ["a", 0] }, doc! { "_id": 2, "name": "New" }]
    );
    Ok(())
}

#[test]
fn pipeline_stages_and_distinct_follow_the_collation() -> Result<()> {
    let ((db, files), collation) = (fresh(), make_natural_collation());
    files.insert_many([
        doc! { "_id": "f9", "name": "x", "link": "F10" },
        doc! { "_id": "f10", "name": "X", "link": "G" },
        doc! { "_id": "g", "name": "a" },
    ])?;
    let get_first = |stages: Bson| {
        first_batch(&db, doc! { "aggregate": "c", "pipeline": stages, "collation": &collation })
            .remove(0)
    };
    let accumulators =
        doc! { "_id": "$name", "max": { "$max": "$_id" }, "names": { "$addToSet": "$name" } };
    let group = get_first(bson!([{ "$group": accumulators }, { "$sort": { "_id": -1 } }]));
    assert_eq!(group, doc! { "_id": "x", "max": "f10", "names": ["x"] });
    let expressions =
        doc! { "_id": 0, "in": { "$in": ["$name", ["X"]] }, "min": { "$min": ["$link", "$_id"] } };
    assert_eq!(get_first(bson!([{ "$project": expressions }])), doc! { "in": true, "min": "f9" });
    for (stage, expected) in [
        (
            bson!({ "$lookup": { "from": "c", "localField": "link", "foreignField": "_id", "as": "found" } }),
            bson!(["f10"]),
        ),
        (
            bson!({ "$lookup": { "from": "c", "pipeline": [{ "$match": { "name": "A" } }], "as": "found" } }),
            bson!(["g"]),
        ),
        (
            bson!({ "$graphLookup": { "from": "c", "startWith": "$link", "connectFromField": "link", "connectToField": "_id", "as": "found" } }),
            bson!(["f10", "g"]),
        ),
    ] {
        let result = get_first(bson!([stage, { "$project": { "ids": "$found._id" } }]));
        assert_eq!(result.get("ids"), Some(&expected));
    }
    let reply = run(&db, doc! { "distinct": "c", "key": "name", "collation": &collation });
    assert_eq!(reply.get("values"), Some(&bson!(["a", "x"])));
    let matches = files
        .aggregate([doc! { "$match": { "name": "X" } }])
        .collation(&collation)
        .run_as::<Document>()?;
    assert_eq!(matches.count(), 2);
    Ok(())
}

#[test]
fn cached_query_follows_its_collation_and_the_types_in_its_operands() -> Result<()> {
    let (_db, files) = fresh();
    files.create_index(doc! { "key": { "name": 1 } })?;
    files.insert_many(
        [bson!("a"), bson!("A"), bson!(1), bson!(2), bson!({ "k": "A" }), bson!({ "k": 1 })]
            .map(|name| doc! { "name": name }),
    )?;
    let cases = [
        (bson!({ "$in": [1, 2] }), 2, 2),
        (bson!({ "$in": ["a", 2] }), 3, 2),
        (bson!({ "$in": [1] }), 1, 1),
        (bson!({ "$in": ["A"] }), 2, 1),
        (bson!({ "$in": ["a", "A", "b"] }), 2, 2),
        (bson!({ "$all": ["a", "A"] }), 2, 0),
        (bson!({ "$all": ["a", "b"] }), 0, 0),
        (bson!({ "k": 1 }), 1, 1),
        (bson!({ "k": "a" }), 1, 0),
        (bson!({ "$gt": "a" }), 0, 1),
        (bson!({ "$gt": "0" }), 2, 2),
    ];
    for (condition, caseless_count, cased_count) in cases.iter().chain(cases.iter().rev()) {
        for (strength, expected) in [(2, caseless_count), (3, cased_count)] {
            let find = files
                .find(doc! { "name": condition })
                .collation(doc! { "locale": "en", "strength": strength });
            assert_eq!(find.count()?, *expected, "{condition} at strength {strength}");
        }
    }
    Ok(())
}

#[test]
fn resolve_collates_names_but_not_parent_ids() -> Result<()> {
    let (_db, files) = fresh();
    let collation = make_natural_collation();
    let tree = files.ensure_tree_with("parent", doc! { "collation": &collation })?;
    files.create_index(doc! { "key": { "parent": 1, "name": 1 }, "collation": &collation })?;
    for (id, name) in [("x", "Lower"), ("X", "Upper")] {
        files.insert_one(doc! { "_id": id, "name": name })?;
        files.insert_one(doc! { "_id": name, "parent": id, "name": "File" })?;
    }
    let child = tree.resolve("name", &["upper", "FILE"])?.unwrap();
    assert_eq!(child.get_str("_id").unwrap(), "Upper");
    Ok(())
}
