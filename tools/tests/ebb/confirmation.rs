//! The question that the prompt asks before documents are made to expire.

use crate::support::{TestStore, assert_holds};
use std::cell::RefCell;
use std::rc::Rc;

#[test]
fn only_a_change_that_would_expire_documents_asks_and_no_means_nothing_changes() {
    let store = TestStore::new();
    store
        .json("db.c.insertMany([{ at: new Date() }, { at: new Date(Date.now() - 9000) }])")
        .unwrap();
    let asked = Rc::new(RefCell::new(Vec::new()));
    let run = |statement: &str, answer: bool| {
        let asked = Rc::clone(&asked);
        let mut shell = store.shell().confirm_with(move |question| {
            asked.borrow_mut().push(question.to_owned());
            answer
        });
        let outcome = shell.run(statement.as_bytes());
        store.printed.take();
        outcome.map(|_| store.json("db.c.countDocuments()").unwrap())
    };
    let shorten = "db.runCommand({ collMod: 'c', index: { name: 'at_1', expireAfterSeconds: 5 } })";

    let declined = run("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 5 })", false);
    assert_holds(declined.unwrap_err(), "nothing was changed");
    assert_eq!(
        run("db.c.createIndex({ at: 1 }, { expireAfterSeconds: 60 })", false).unwrap(),
        "2\n"
    );
    assert_eq!(
        run("db.c.previewExpireAfter('at_1', 5); db.c.hideIndex('at_1')", false).unwrap(),
        "2\n"
    );
    assert!(run(&format!("use other; use test; {shorten}"), false).is_err());
    assert_eq!(run(shorten, true).unwrap(), "1\n");

    let question = "This expires 1 of the 2 documents in test.c at once, and for good. Go on?";
    assert_eq!(*asked.borrow(), [question; 3]);
}
