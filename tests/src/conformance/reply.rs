//! Running a command, and reducing its reply to the part that cases pin down.

use super::{Refusal, Target};
use bson::{Bson, Document, doc};

/// The reduced reply, and the error messages that were left out of it.
pub fn reduced(
    target: &mut impl Target,
    database: &str,
    command: &Document,
) -> (Document, Vec<String>) {
    let name = command.keys().next().map_or("", String::as_str);
    let outcome = target.run(database, command.clone()).and_then(|reply| {
        if matches!(name, "find" | "aggregate" | "listIndexes" | "listCollections") {
            Ok((reduce_cursor(name, command, drain(target, database, reply)?), Vec::new()))
        } else {
            let messages = write_errors(&reply).filter_map(|error| error.get_str("errmsg").ok());
            Ok((reduce_plain(name, &reply), messages.map(str::to_owned).collect()))
        }
    });
    outcome.unwrap_or_else(refused)
}

/// The same, for a reply that is reduced already.
pub fn or_refusal(outcome: Result<Document, Refusal>) -> (Document, Vec<String>) {
    outcome.map_or_else(refused, |reply| (reply, Vec::new()))
}

fn refused(refusal: Refusal) -> (Document, Vec<String>) {
    (doc! { "code": refusal.code, "codeName": refusal.code_name }, vec![refusal.message])
}

fn drain(
    target: &mut impl Target,
    database: &str,
    mut reply: Document,
) -> Result<Vec<Document>, Refusal> {
    let (mut documents, mut batch_name) = (Vec::new(), "firstBatch");
    loop {
        let cursor = reply.get_document("cursor").expect("a cursor");
        let batch = cursor.get_array(batch_name).expect("a batch");
        documents.extend(batch.iter().map(|item| item.as_document().expect("a document").clone()));
        let id = cursor.get_i64("id").expect("a cursor id");
        if id == 0 {
            return Ok(documents);
        }
        let namespace = cursor.get_str("ns").expect("a namespace");
        let (_, collection) = namespace.split_once('.').expect("a collection name");
        reply = target.run(database, doc! { "getMore": id, "collection": collection })?;
        batch_name = "nextBatch";
    }
}

fn reduce_cursor(name: &str, command: &Document, documents: Vec<Document>) -> Document {
    let collection = |entry: &Document| {
        let options = entry.get_document("options").map(sorted).unwrap_or_default();
        doc! { "name": entry.get("name"), "options": options }
    };
    match name {
        "listIndexes" => doc! { "indexSet": documents.iter().map(sorted).collect::<Vec<_>>() },
        "listCollections" => {
            doc! { "collectionSet": documents.iter().map(collection).collect::<Vec<_>>() }
        }
        _ if fixes_order(command) => doc! { "docs": documents },
        _ => doc! { "docSet": documents },
    }
}

fn fixes_order(command: &Document) -> bool {
    let has_sort = command.get_document("sort").is_ok_and(|sort| !sort.is_empty());
    documents_in(command, "pipeline").fold(has_sort, |ordered, stage| {
        stage.contains_key("$sort") || (ordered && !stage.contains_key("$group"))
    })
}

fn reduce_plain(name: &str, reply: &Document) -> Document {
    let mut result = match name {
        "distinct" => doc! { "valueSet": reply.get("values") },
        _ => pick(reply, kept_fields(name)),
    };
    if let Ok(last_error) = result.get_document_mut("lastErrorObject") {
        *last_error = sorted(last_error);
    }
    if let Ok(cursor) = reply.get_document("cursor") {
        let kept = ["ok", "idx", "code", "n", "nModified", "upserted"];
        let entries = documents_in(cursor, "firstBatch").map(|entry| pick(entry, &kept));
        result.insert("firstBatch", entries.collect::<Vec<_>>());
    }
    if reply.contains_key("writeErrors") {
        let errors = write_errors(reply).map(|error| pick(error, &["index", "code"]));
        result.insert("writeErrors", errors.collect::<Vec<_>>());
    }
    result
}

fn kept_fields(command: &str) -> &'static [&'static str] {
    match command {
        "bulkWrite" => &["nErrors", "nInserted", "nMatched", "nModified", "nUpserted", "nDeleted"],
        "collMod" => {
            &["expireAfterSeconds_old", "expireAfterSeconds_new", "hidden_old", "hidden_new"]
        }
        "count" | "delete" | "insert" => &["n"],
        "createIndexes" => &["numIndexesBefore", "numIndexesAfter"],
        "dropIndexes" => &["nIndexesWas"],
        "findAndModify" => &["value", "lastErrorObject"],
        "update" => &["n", "nModified", "upserted"],
        _ => &[],
    }
}

fn write_errors(reply: &Document) -> impl Iterator<Item = &Document> {
    documents_in(reply, "writeErrors")
}

fn documents_in<'a>(holder: &'a Document, name: &str) -> impl Iterator<Item = &'a Document> {
    holder.get_array(name).into_iter().flatten().filter_map(Bson::as_document)
}

fn pick(from: &Document, names: &[&str]) -> Document {
    names.iter().filter_map(|&name| Some((name.to_owned(), from.get(name)?.clone()))).collect()
}

fn sorted(document: &Document) -> Document {
    let mut fields: Vec<_> = document.clone().into_iter().collect();
    fields.sort_by(|(a, _), (b, _)| a.cmp(b));
    fields.into_iter().collect()
}
