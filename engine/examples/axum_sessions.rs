//! A web application on axum, with its sessions and a cache in one store, and a log of what expires.
//!
//! `cargo run --example axum_sessions`, and then open the address that it prints.
//!
//! A program of your own needs the feature `tower-sessions`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Router, routing::get};
use ebbdb::asynchronous::{Cache, SessionStore, Store};
use ebbdb::bson::Document;
use futures_util::StreamExt;
use std::time::Duration;
use tokio::net::TcpListener;
use tower_sessions::{Expiry, Session, SessionManagerLayer};

type Failure = Box<dyn std::error::Error + Send + Sync>;

fn application(store: &Store) -> Router {
    let sessions = SessionManagerLayer::new(SessionStore::new(store, "sessions"))
        .with_expiry(Expiry::OnInactivity(time::Duration::minutes(30)))
        // Only because this example has no TLS.
        .with_secure(false);
    Router::new().route("/", get(home)).layer(sessions).with_state(store.cache("forecasts"))
}

async fn home(
    session: Session,
    State(forecasts): State<Cache<String>>,
) -> Result<String, StatusCode> {
    page(&session, &forecasts).await.map_err(|error| {
        eprintln!("{error}");
        StatusCode::INTERNAL_SERVER_ERROR
    })
}

async fn page(session: &Session, forecasts: &Cache<String>) -> Result<String, Failure> {
    let visits = session.get::<u64>("visits").await?.unwrap_or(0) + 1;
    session.insert("visits", visits).await?;
    // However many requests come at once, and to however many processes, one asks.
    let forecast =
        forecasts.get_or_insert_with("Oslo", Duration::from_secs(10), ask_for_forecast()).await?;
    Ok(format!("Visit {visits}. The forecast is {forecast}.\n"))
}

/// Stands for a call to a slow service.
async fn ask_for_forecast() -> String {
    println!("asking for the forecast");
    "rain".into()
}

async fn log_expiry(store: Store) -> ebbdb::Result<()> {
    let mut changes = store.cache::<String>("forecasts").collection::<Document>().watch().await?;
    while let Some(event) = changes.next().await.transpose()? {
        if event.contains_key("expiredAt") {
            println!("the forecast has expired");
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path()).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("serving at http://{}/ until Ctrl-C", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, application(&store)) => served?,
        logged = log_expiry(store.clone()) => logged?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(store.close().await?)
}

#[tokio::test]
async fn a_session_counts_visits_until_it_expires() -> Result<(), Failure> {
    use ebbdb::{ManualClock, Options, bson::DateTime};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (dir, clock) = (tempfile::tempdir()?, ManualClock::new(DateTime::now()));
    let store = Store::open_with(dir.path(), Options::default().clock(clock.clone())).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, application(&store)).into_future());
    let visit = async |cookie: &str| {
        let (mut stream, mut response) =
            (tokio::net::TcpStream::connect(address).await?, String::new());
        stream.write_all(format!("GET / HTTP/1.0\r\nCookie: {cookie}\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut response).await.map(|_| response)
    };

    let first = visit("").await?;
    let cookie = first
        .split("set-cookie: ")
        .nth(1)
        .and_then(|rest| rest.split(';').next())
        .ok_or("no cookie")?;
    assert!(first.ends_with("Visit 1. The forecast is rain.\n"), "{first}");
    assert!(visit(cookie).await?.contains("Visit 2."));
    clock.advance(Duration::from_hours(1));
    assert!(visit(cookie).await?.contains("Visit 1."));
    Ok(store.close().await?)
}
