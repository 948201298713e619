{
    let names = ebbdb::Store::open("data")?.cache::<String>("names");
    names.set("k7", "ada".to_owned(), Duration::from_secs(600))?;
}
