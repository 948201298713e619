use ebbdb::{Index, Store, bson::{DateTime, Document, doc}};
use std::time::Duration;

fn main() -> ebbdb::Result<()> {
    let store = Store::open("data")?;
    let tokens = store.database("app").collection::<Document>("tokens"); // or any serde type
    tokens.create_index(Index::new(doc! { "issued": 1 }).expire_after(Duration::from_secs(600)))?;

    let id = tokens.insert_one(&doc! { "user": "ada", "issued": DateTime::now() })?.inserted_id;
    println!("{:?}", tokens.get(id)?); // None from ten minutes on
    Ok(())
}
