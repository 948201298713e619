//! Users that are made with `createUser`, and their roles.

use crate::security::secured_set;
use crate::support::*;
use mongodb::bson::{Document, doc};
use mongodb::sync::Client;

fn log_in(set: &TestSet, n: usize, login: &str) -> Client {
    let (host, options) = (set.nodes[n].host(), &set.login.1);
    let uri = format!("mongodb://{login}@{host}/?directConnection=true&maxPoolSize=1{options}");
    Client::with_uri_str(uri).unwrap()
}

fn on_app(client: &Client, command: Document) -> Result<Document, i32> {
    client.database("app").run_command(command).run().map_err(code)
}

#[test]
fn a_user_reaches_every_member_has_its_roles_at_once_and_ends_everywhere() {
    let (mut set, _keys) = secured_set();
    let (root, primary, [secondary, _]) = (set.client(), set.primary(), set.secondaries());
    root.database("other").collection("secrets").insert_one(doc! {}).run().unwrap();
    on_app(&root, doc! { "createUser": "ada", "pwd": "first", "roles": ["read"] }).unwrap();
    items(&root).insert_one(doc! { "_id": 1 }).run().unwrap();
    set.agreed(&[0, 1, 2]);
    let [ada, far_ada] = [primary, secondary].map(|n| log_in(&set, n, "ada:first"));
    let (count, insert) =
        (|| doc! { "count": "items" }, || doc! { "insert": "items", "documents": [{}] });

    assert_eq!(on_app(&far_ada, count()).unwrap().get_i32("n").unwrap(), 1);
    assert_eq!(ada.list_database_names().run().unwrap(), ["app"]);
    assert_eq!(on_app(&ada, insert()), Err(13));
    assert_eq!(on_app(&ada, doc! { "grantRolesToUser": "ada", "roles": ["readWrite"] }), Err(13));
    for (database, name) in [("other", "secrets"), ("admin", "ebb.users")] {
        assert_eq!(
            code(ada.database(database).run_command(doc! { "find": name }).run().unwrap_err()),
            13
        );
    }

    on_app(&root, doc! { "grantRolesToUser": "ada", "roles": ["readWrite"] }).unwrap();
    on_app(&root, doc! { "updateUser": "ada", "pwd": "second" }).unwrap();
    on_app(&ada, insert()).unwrap();
    assert!(items(&log_in(&set, primary, "ada:first")).find_one(doc! {}).run().is_err());
    on_app(&root, doc! { "revokeRolesFromUser": "ada", "roles": ["readWrite"] }).unwrap();
    assert_eq!(on_app(&log_in(&set, primary, "ada:second"), insert()), Err(13));
    let listed = on_app(&root, doc! { "usersInfo": 1 }).unwrap().get("users").unwrap().to_string();
    assert!(
        listed.contains(r#"[{ "role": "read", "db": "app" }]"#) && !listed.contains("salt"),
        "{listed}"
    );

    let restorer = Client::with_uri_str(set.uri() + "&appName=mongorestore").unwrap();
    restorer.database("admin").collection::<Document>("ebb.users").drop().run().unwrap();
    on_app(&ada, count()).unwrap();

    let cursor = root
        .database("other")
        .run_command(doc! { "find": "secrets", "batchSize": 0 })
        .run()
        .unwrap();
    let id = cursor.get_document("cursor").unwrap().get_i64("id").unwrap();
    let killed = on_app(&ada, doc! { "killCursors": "secrets", "cursors": [id] }).unwrap();
    assert_eq!(killed.get_array("cursorsNotFound").unwrap().len(), 1);

    set.nodes[primary].stop();
    let root = set.direct(set.primary());
    on_app(&root, doc! { "dropUser": "ada" }).unwrap();
    on_app(&root, doc! { "createUser": "ada", "pwd": "third", "roles": ["read"] }).unwrap();
    eventually("its end", || items(&far_ada).find_one(doc! {}).run().err());

    for (command, refusal) in [
        (doc! { "createUser": "ada", "pwd": "x", "roles": [] }, 51003),
        (doc! { "createUser": "app", "pwd": "x", "roles": [] }, 51003),
        (doc! { "createUser": "bob", "pwd": "x", "roles": ["dbOwner"] }, 31),
        (doc! { "createUser": "bob", "pwd": "x", "roles": [], "customData": {} }, 238),
        (doc! { "dropUser": "app" }, 20),
        (doc! { "dropUser": "bob" }, 11),
    ] {
        assert_eq!(on_app(&root, command), Err(refusal));
    }
}
