//! The test plays cert-manager's part, under its real CRDs.

use gatewright_e2e::*;

use super::{HELLO, Reader};

const PAGE: &str = "https";
const HOST: &str = "www.example.com";

/// Has curl find the Gateway under the page's host name, and trust only `tls.crt`.
pub fn point_dns(reader: &Reader) {
    let address = reader.gateway.address();
    let options = format!("connect-to = {HOST}::{address}:\ncacert = tls.crt\nmax-time = 10\n");
    reader.write(".curlrc", &options);
}

fn issue(reader: &Reader) -> Value {
    let secret = certificate(HOST);
    for file in ["tls.crt", "tls.key"] {
        reader.write(file, text(&secret, &["stringData", file]));
    }
    secret
}

pub fn follow(reader: &mut Reader) {
    let gateway = reader.gateway.clone();
    let pods = gateway.pods();
    reader.install_definition(
        "E2E_CERT_MANAGER",
        "deploy/crds/cert-manager.io_issuers.yaml",
    );
    reader.follow(PAGE, "https.yaml");
    wait_until("the listener to miss its Secret", || {
        let listener = &gateway.get()["status"]["listeners"][1];
        condition(listener, "ResolvedRefs")["reason"] == "InvalidCertificateRef"
    });
    gateway.wait_status(&format!("{HOST}/"), 301);

    // The route that cert-manager makes for an HTTP-01 challenge. The backend is its solver.
    let issuer = text(
        &gateway.get(),
        &["metadata", "annotations", "cert-manager.io/issuer"],
    )
    .to_owned();
    let issuer: Value = reader
        .run(&format!("kubectl get issuer {issuer} -o json"))
        .parse()
        .unwrap();
    let parents = &issuer["spec"]["acme"]["solvers"][0]["http01"]["gatewayHTTPRoute"]["parentRefs"];
    let path = "/.well-known/acme-challenge/token";
    let rule = json!({ "matches": [{ "path": { "type": "Exact", "value": path } }], "backendRefs": crate::to("backend") });
    gateway.route(
        "solver",
        json!({ "parentRefs": parents, "hostnames": [HOST], "rules": [rule] }),
    );
    gateway.wait_status(&format!("{HOST}{path}"), 200);
    assert_eq!(gateway.request(&format!("{HOST}/")).status, 301);
    api::delete("HTTPRoute", "default", "solver");

    issue(reader);
    point_dns(reader);
    reader.follow(PAGE, "create secret tls");
    let answers = reader.follow(PAGE, "curl --head");
    for part in [HELLO, " 301 ", &format!("location: https://{HOST}/\r")] {
        assert!(answers.contains(part), "{answers}");
    }

    api::apply("Secret", "default", "www-tls", issue(reader));
    reader.run_until(&format!("curl https://{HOST}/"), HELLO);
    assert_eq!(gateway.pods(), pods);
}
