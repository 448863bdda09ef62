//! TLS everywhere, and the NATS permissions that ship in `deploy/`.

use std::{fs, path::Path, process::Command};

use async_nats::{ConnectOptions, Event, jetstream};
use futures::StreamExt;
use respool_client::Connection;
use respool_tests::{Layout, Nats, Postgres, Respool, TOKEN, eventually, until};
use serde_json::json;

use crate::*;

const PASSWORD: &str = "s3cret/of@the-services";

fn nats_url(scheme: &str, nats: &Nats) -> String {
    format!("{scheme}://respool:s3cret%2Fof%40the-services@127.0.0.1:{}", nats.port)
}

/// Writes ca.pem, and cert.pem and key.pem for loopback.
fn make_certificates(folder: &Path) {
    for arguments in [
        "-keyout ca.key -out ca.pem -subj /CN=authority",
        "-keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    ] {
        let arguments = format!("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {arguments}");
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_connection_can_be_encrypted_and_no_secret_is_logged() {
    let mut respool = Respool::prepare(Layout::Embedded).await;
    make_certificates(respool.folder());
    let [ca, cert, key] =
        ["ca.pem", "cert.pem", "key.pem"].map(|file| respool.folder().join(file).display().to_string());
    let shipped = Nats::shipped_config(PASSWORD, "sub", "route");
    let nats = Nats::with_config(&format!("tls {{ cert_file: {cert:?}, key_file: {key:?} }}\n{shipped}")).await;
    let (cert_text, key_text) = (fs::read_to_string(&cert).unwrap(), fs::read_to_string(&key).unwrap());
    let files =
        [("server.crt", &*cert_text), ("server.key", &key_text), ("pg_hba.conf", "hostssl all all 127.0.0.1/32 trust")];
    let postgres = Postgres::with_files(&files, &["ssl=on"]).await;
    let database = postgres.url().replace('@', ":s3cret-of-the-database@")
        + &format!("?sslmode=verify-full&sslrootcert={ca}&sslpassword=s3cret");
    respool.environment.extend([
        ("RESPOOL_NATS", nats_url("tls", &nats)),
        ("RESPOOL_NATS_CA_FILE", ca.clone()),
        ("RESPOOL_DATABASE", database),
        ("RESPOOL_TLS_CERT", cert),
        ("RESPOOL_TLS_KEY", key),
        ("RESPOOL_LOG", "trace".into()),
        ("RESPOOL_LOG_FORMAT", "json".into()),
    ]);
    respool.add("respool");

    let url: reqwest::Url = respool.url().replace("http:", "https:").parse().unwrap();
    let connect = |ca_file| Connection { url: url.clone(), token: Some(TOKEN.into()), ca_file }.client().unwrap();
    let (client, config) = (connect(Some(ca.into())), serde_json::from_value(halves()).unwrap());
    until("it works over TLS", async || client.put_config(&config, &Default::default(), None).await.ok()).await;
    assert!(connect(None).config(None).await.unwrap_err().detail.contains("certificate"));
    assert!(respool.client().config(None).await.is_err(), "plain HTTP is not served");

    let help = respool.cli_ok(&["up", "--help"]);
    assert!(respool.process("respool").stop());
    let log = respool.process("respool").log();
    assert!(log.lines().count() > 10 && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert_eq!((log + &help).lines().find(|line| line.contains("s3cret") || line.contains(TOKEN)), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_can_only_read_events() {
    let (mut respool, nats) =
        (Respool::prepare(Layout::Embedded).await, Nats::as_shipped(PASSWORD, "sub", "route").await);
    respool.environment.push(("RESPOOL_NATS", nats_url("nats", &nats)));
    respool.add("respool");
    respool.ready().await;
    respool.ok("PUT", "/v1/config", halves()).await;
    assert!(async_nats::connect(nats.url()).await.is_err(), "there is no anonymous user");

    let (violation, mut violations) = tokio::sync::mpsc::unbounded_channel();
    let options =
        ConnectOptions::with_user_and_password("subscriber".into(), "sub".into()).event_callback(move |event| {
            if let Event::ServerError(error) = event {
                violation.send(error.to_string()).unwrap();
            }
            async {}
        });
    let subscriber = options.connect(nats.url()).await.unwrap();
    let context = jetstream::new(subscriber.clone());
    let stream = until("the stream exists", async || context.get_stream("RESPOOL_EVENTS").await.ok()).await;
    let config = jetstream::consumer::pull::Config { durable_name: Some("audit".into()), ..Default::default() };
    let message =
        stream.create_consumer(config).await.unwrap().messages().await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(message.subject.as_str(), "respool.events.config.changed");
    message.double_ack().await.unwrap();

    for subject in [
        "respool.rpc.store.config.edit",
        "respool.log.config",
        "respool.events.config.changed",
        "$JS.API.STREAM.PURGE.RESPOOL_EVENTS",
    ] {
        subscriber.publish(subject, "".into()).await.unwrap();
        assert!(violations.recv().await.unwrap().to_lowercase().contains(&subject.to_lowercase()));
    }
    for subject in ["respool.rpc.>", "respool.log.>", ">"] {
        let _subscription = subscriber.subscribe(subject).await.unwrap();
        assert!(violations.recv().await.unwrap().contains(subject));
    }

    // NATS checks no permission on a reply's subject, so only the separate account keeps this out of the stream.
    subscriber
        .publish_with_reply("$JS.API.STREAM.INFO.RESPOOL_EVENTS", "respool.events.forged", "".into())
        .await
        .unwrap();
    let mut live = subscriber.subscribe("respool.events.config.changed").await.unwrap();
    subscriber.flush().await.unwrap();
    respool.ok("PUT", "/v1/pools/later", json!({})).await;
    live.next().await.unwrap();
    eventually("the stream has the two real events", async || stream.get_info().await.unwrap().state.messages == 2)
        .await;

    respool.ok("PUT", "/v1/clusters/c/state", json!({"nodes": [node("n", 8)]})).await;
    let options = ConnectOptions::with_user_and_password("router".into(), "route".into())
        .custom_inbox_prefix("respool.api.inbox");
    let (router, job) =
        (options.connect(nats.url()).await.unwrap(), json!({"pool": "/a", "request": {"gpu": 1}}).to_string());
    eventually("a router gets its answer", async || {
        let reply = router.request("respool.api.route", job.clone().into()).await;
        reply.is_ok_and(|reply| serde_json::from_slice::<Value>(&reply.payload).unwrap()["cluster"] == "c")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistyped_database_is_refused_without_its_password() {
    let respool = Respool::prepare(Layout::Embedded).await;
    for location in
        ["postgres:/user:s3cret@127.0.0.1/db", "host=127.0.0.1 password=s3cret", "mysql://user:s3cret@127.0.0.1"]
    {
        let refusal =
            String::from_utf8(respool.cli(&["up", "--listen", "127.0.0.1:0", "--database", location]).stderr).unwrap();
        assert!(refusal.contains("must be a postgres:// URL") && !refusal.contains("s3cret"), "{refusal}");
    }
}
