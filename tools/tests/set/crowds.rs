//! Members that have more clients than descriptors.

use crate::support::*;
use ebbdb::wire;
use mongodb::bson::{doc, rawdoc};
use std::io::{Read, Write};
use std::net::TcpStream;

const OPEN_FILES: usize = 256;

#[test]
fn a_crowded_primary_goes_on_and_still_hears_the_other_members() {
    let mut set = TestSet::planned();
    (set.as_processes, set.open_files) = (true, Some(OPEN_FILES));
    let mut set = set.started();
    let (client, primary, [restarted, _]) = (set.client(), set.primary(), set.secondaries());
    expire_items(&client);
    let direct = set.direct(restarted);
    let address = set.nodes[primary].proxy.target();

    let mut crowd: Vec<_> =
        (0..OPEN_FILES + 50).map(|_| TcpStream::connect(address).unwrap()).collect();
    let mut refusal = Vec::new();
    crowd.last_mut().unwrap().read_to_end(&mut refusal).unwrap();
    assert!(crate::proxy::holds(&refusal, b"which is the limit"));

    // Erasing takes new files, in the store and in Raft's log.
    items(&client)
        .insert_one(doc! { "_id": "<marker>", "until": at(-START / 1000) })
        .run()
        .unwrap();
    eventually("erasure", || (!set.nodes[primary].files_hold("<marker>")).then_some(()));

    // Its calls are new connections, to a server that has no room for a client.
    set.nodes[restarted].stop();
    set.start(restarted);
    eventually("a probe of the crowded member", || {
        let status = direct.database("admin").run_command(doc! { "replSetGetStatus": 1 }).run();
        let member = status.ok()?.get_array("members").ok()?[primary].as_document()?.clone();
        matches!(member.get_i32("state"), Ok(1 | 2)).then_some(())
    });
}

#[test]
fn secondaries_that_have_no_room_for_a_client_elect_a_primary() {
    let mut set = TestSet::planned();
    (set.as_processes, set.open_files) = (true, Some(OPEN_FILES));
    let mut set = set.started();
    let (old, secondaries) = (set.primary(), set.secondaries());
    let mut crowds = secondaries.map(|n| {
        let connect = |_| TcpStream::connect(set.nodes[n].proxy.target()).unwrap();
        Vec::from_iter((0..OPEN_FILES / 2).map(connect))
    });
    let mut hello = Vec::new();
    wire::write(wire::Envelope::default(), &rawdoc! { "hello": 1, "$db": "admin" }, &mut hello);
    let ask = |stream: &mut TcpStream| {
        // One that is refused may be closed already.
        let _ = stream.write_all(&hello);
        wire::read_reply(stream).unwrap()
    };
    for crowd in &mut crowds {
        assert!(ask(crowd.last_mut().unwrap()).get_str("errmsg").unwrap().contains("the limit"));
    }

    set.nodes[old].stop();

    eventually("a primary", || {
        crowds
            .iter_mut()
            .any(|it| ask(&mut it[0]).get_bool("isWritablePrimary").unwrap())
            .then_some(())
    });
}
