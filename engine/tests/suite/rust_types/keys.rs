//! View keys and returned ids of users' own types.

use chrono::DateTime;
use cladedb::bson::Document;
use cladedb::{Database, Decode, MapView, Result, doc};
use uuid::Uuid;

#[test]
fn view_keys_and_emitted_rows_take_the_stored_form() -> Result<()> {
    let events = Database::temporary()?.collection::<Document>("events");
    let (id, at) = (Uuid::from_u128(7), DateTime::from_timestamp(1, 5).unwrap());
    let rules = doc! { "emit": [{ "key": "$_id" }, { "key": "$at" }, { "key": ["$_id", "$at"] }] };
    let declared = events.ensure_view("declared", rules)?;
    let map = MapView::new("mapped", "1", move |_, out| out.emit(id, at));
    let mapped = events.ensure_map_view(map, doc! {})?;
    events.insert_one(doc! { "_id": id, "at": at })?;

    assert_eq!(declared.query().keys([id]).rows()?.count(), 1);
    assert_eq!(declared.query().prefix([id]).rows()?.count(), 1);
    let range = declared.query().start_key(at).start_id(id).end_key(at).end_id(id);
    assert_eq!(range.rows()?.count(), 1);
    let row = mapped.query().key(id).rows()?.next().unwrap()?;
    assert_eq!(doc! { "key": row.key, "value": row.value }, doc! { "key": id, "value": at });
    assert!(declared.query().key(u64::MAX).rows().is_err());
    Ok(())
}

#[test]
fn returned_id_decodes_as_uuid() -> Result<()> {
    let events = Database::temporary()?.collection::<Document>("events");
    let id = Uuid::from_u128(7);
    assert_eq!(events.save(doc! { "_id": id })?.decode::<Uuid>()?, id);
    Ok(())
}
