//! Policies come, change and go under traffic.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::mpsc::{self, TryRecvError},
    thread,
};

use serde_json::{Value, json};

use super::SECURITY;
use crate::{
    api::Kind,
    features,
    harness::{Live, Tunnel, merged, security},
    model::SECRET_HOLDER,
};

/// The statuses of requests without credentials, one after the other while `action` runs.
fn statuses_during(live: &mut Live, action: impl FnOnce(&mut Live)) -> BTreeSet<u16> {
    let mut connection = BufReader::new(TcpStream::connect(live.address(80)).unwrap());
    let (is_running, stopped) = mpsc::channel::<()>();
    let client = thread::spawn(move || {
        let mut seen = BTreeSet::new();
        while stopped.try_recv() == Err(TryRecvError::Empty) {
            connection
                .get_mut()
                .write_all(b"HEAD /app HTTP/1.1\r\nHost: a.test\r\n\r\n")
                .unwrap();
            let lines = connection.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            seen.insert(head[0].split(' ').nth(1).unwrap().parse().unwrap());
        }
        seen
    });
    action(live);
    drop(is_running);
    client.join().unwrap()
}

#[test]
fn no_request_meets_half_of_an_edit() {
    let by_address = json!({ "authorization": { "defaultAction": "Deny" } });
    let by_token = json!({ "jwt": { "providers": [security::provider()] } });
    // Each of its parts but the password would let anyone in.
    let by_password = merged(
        merged(by_token.clone(), security::basic()),
        json!({ "jwt": { "optional": true }, "authorization": { "defaultAction": "Allow" } }),
    );
    let Some((mut live, backend)) = security::serve(by_address.clone()) else {
        return;
    };
    let seen = statuses_during(&mut live, |live| {
        for _ in 0..3 {
            for (spec, challenge) in [
                (&by_password, "Basic"),
                (&by_token, "Bearer"),
                (&by_password, "Basic"),
                (&by_address, ""),
            ] {
                security::change(live, spec.clone());
                let answer = live.get("http://a.test/app");
                assert_eq!(
                    answer.header("www-authenticate").split(' ').next(),
                    Some(challenge)
                );
            }
        }
    });
    assert_eq!((seen, backend.requests()), ([401, 403].into(), 0));
}

/// Each edit gives Envoy other secrets. It crashes if requests are the last to refer to the old.
#[test]
fn no_request_gets_past_a_login_that_comes_changes_and_goes() {
    let by_address = json!({ "authorization": { "defaultAction": "Deny" } });
    let Some((mut live, backend)) = security::serve(by_address.clone()) else {
        return;
    };
    let seen = statuses_during(&mut live, |live| {
        for round in 0..12 {
            let page = format!("https://id.test/login-{}", round % 5);
            let provider = json!({ "issuer": "https://id.test", "authorizationEndpoint": page, "tokenEndpoint": "https://id.test/token" });
            let login = json!({ "provider": provider, "clientID": "app", "clientSecret": { "name": "client" } });
            security::change(live, json!({ "oidc": login }));
            assert!(
                live.get("http://a.test/app")
                    .header("location")
                    .starts_with(&page)
            );
            if round % 3 == 2 {
                security::change(live, by_address.clone());
            }
        }
    });
    assert_eq!((seen, backend.requests()), ([302, 403].into(), 0));
    let clusters = live.admin("/config_dump?resource=dynamic_active_clusters&mask=cluster.name");
    assert_eq!(clusters.text().matches(SECRET_HOLDER).count(), 5);
}

#[test]
fn no_security_feature_closes_a_connection_on_another_route_as_a_listeners_edit_does() {
    let Some(mut live) = Live::start(security::harness(&[])) else {
        return;
    };
    live.harness.route("other", json!({}));
    live.echo("app", "app");
    let mut tunnel = Tunnel::open(live.address(80), "/other");
    let is_open = |live: &Live| {
        let answer = live.curl(
            "http://a.test/app",
            &["-X", "PUT", "-H", "origin: https://a.ui.test"],
        );
        answer.status == 200 && answer.header("access-control-allow-origin").is_empty()
    };
    for part in features::parts(SECURITY) {
        security::change(&mut live, (part.example)());
        assert!(
            live.harness.accepted(SECURITY, "policy").status,
            "{:?}",
            part.names
        );
        security::change(
            &mut live,
            merged(
                (part.example)(),
                json!({ "authorization": { "defaultAction": "Deny" } }),
            ),
        );
        assert!(!is_open(&live), "{:?}", part.names);
        live.harness.put(SECURITY, "policy", Value::Null);
        live.sync();
        assert!(is_open(&live) && tunnel.is_open(), "{:?}", part.names);
    }
    assert_eq!(live.statistic("listener_modified"), 0);

    let edit = json!({ "path": { "disableMergeSlashes": true } });
    live.harness.policy(
        Kind::ClientTrafficPolicy,
        "edge",
        (Kind::Gateway, "eg"),
        edit,
    );
    live.sync();
    live.wait_until("the connection to close", |_| !tunnel.is_open());
}
