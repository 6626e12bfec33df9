//! A whole OpenID Connect session, with a real Envoy and a real Keycloak.

use std::{
    collections::BTreeMap,
    env,
    net::{SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    live::{Answer, Live, curl, runtime},
    security,
};
use crate::{api::Kind, controller::issuers::fetch};

/// The path of Keycloak's `kc.sh`. `e2e/unit` sets it.
const PROGRAM: &str = "TEST_KEYCLOAK";

struct Keycloak {
    address: SocketAddr,
    process: Child,
}

impl Keycloak {
    /// With the realm `test`, whose user `user` has the password `password`.
    fn start(live: &mut Live) -> Self {
        let address = TcpListener::bind((live.host, 0))
            .unwrap()
            .local_addr()
            .unwrap();
        let process = Command::new(env::var_os(PROGRAM).expect(PROGRAM))
            .args([
                "start",
                "--optimized",
                "--http-enabled=true",
                "--hostname-strict=false",
                "--cache=local",
            ])
            .args([
                format!("--http-host={}", address.ip()),
                format!("--http-port={}", address.port()),
            ])
            .args([
                "--bootstrap-admin-username=admin",
                "--bootstrap-admin-password=admin",
                "--log-level=error",
            ])
            .env("JAVA_OPTS_APPEND", "-XX:TieredStopAtLevel=1")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut keycloak = Self { address, process };
        live.wait_within(Duration::from_mins(10), "Keycloak", |_| {
            assert_eq!(
                keycloak.process.try_wait().unwrap(),
                None,
                "Keycloak has ended"
            );
            std::thread::sleep(Duration::from_millis(500));
            keycloak.ask("/realms/master", &[]).status == 200
        });
        let client =
            json!({ "clientId": "app", "secret": "hunter2", "redirectUris": ["https://a.test/*"] });
        let password = json!({ "type": "password", "value": "password" });
        let user = json!({ "username": "user", "enabled": true, "email": "user@a.test", "firstName": "A", "lastName": "B", "credentials": [password] });
        let realm = json!({ "realm": "test", "enabled": true, "accessTokenLifespan": 5, "clients": [client], "users": [user] });
        let form = "grant_type=password&client_id=admin-cli&username=admin&password=admin";
        let grant = keycloak
            .ask(
                "/realms/master/protocol/openid-connect/token",
                &["--data", form],
            )
            .json();
        let token = format!(
            "authorization: Bearer {}",
            grant["access_token"].as_str().unwrap()
        );
        assert_eq!(
            keycloak
                .ask(
                    "/admin/realms",
                    &["-H", &token, "--json", &realm.to_string()]
                )
                .status,
            201
        );
        keycloak
    }

    fn ask(&self, path: &str, arguments: &[&str]) -> Answer {
        curl(
            self.address,
            &format!("http://{}{path}", self.address),
            arguments,
        )
    }
}

impl Drop for Keycloak {
    fn drop(&mut self) {
        // The script passes this signal on to Java, and would leave it behind if it were killed.
        let id = self.process.id().to_string();
        let _ = Command::new("kill").args(["-TERM", &id]).status();
        let _ = self.process.wait();
    }
}

struct Browser {
    provider: SocketAddr,
    /// The proxy's and the provider's have other names.
    cookies: BTreeMap<String, String>,
}

impl Browser {
    /// Follows redirects. Returns the last answer.
    fn visit(&mut self, live: &Live, url: &str, arguments: &[&str]) -> Answer {
        let pairs: Vec<_> = self
            .cookies
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let cookie = format!("cookie: {}", pairs.join("; "));
        let arguments = [arguments, &["-H", &cookie]].concat();
        let answer = if url.starts_with("https://a.test/") {
            live.curl(url, &arguments)
        } else {
            curl(self.provider, url, &arguments)
        };
        for line in answer.all("set-cookie") {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            match value {
                "" | "deleted" => self.cookies.remove(name),
                _ => self.cookies.insert(name.into(), value.into()),
            };
        }
        match answer.header("location") {
            "" => answer,
            next => self.visit(live, next, &[]),
        }
    }

    /// What the backend saw, or null if there is the provider's form instead.
    fn open(&mut self, live: &Live, path: &str) -> Value {
        let page = self.visit(live, &format!("https://a.test{path}"), &[]);
        assert!(
            page.json().is_object() || page.text().contains("kc-form-login"),
            "{} {}",
            page.status,
            page.text()
        );
        page.json()
    }

    fn log_in(&mut self, live: &Live, path: &str, password: &str) -> Value {
        let form = self
            .visit(live, &format!("https://a.test{path}"), &[])
            .text();
        let (_, rest) = form.split_once(r#"action=""#).expect(&form);
        let action = rest.split('"').next().unwrap().replace("&amp;", "&");
        let fields = format!("username=user&password={password}");
        self.visit(live, &action, &["--data", &fields]).json()
    }
}

#[test]
fn a_user_logs_in_is_refreshed_outlasts_edits_and_logs_out() {
    let Some(mut live) = Live::start(security::harness(&[])) else {
        return;
    };
    let backend = live.echo("app", "app");
    let keycloak = Keycloak::start(&mut live);
    live.endpoint("auth", "keycloak", keycloak.address);
    let policy = |route: &str| {
        let provider = json!({ "issuer": format!("http://{}/realms/test", keycloak.address), "backendRefs": [{ "name": "auth", "port": 80 }] });
        json!({ "oidc": {
            "provider": provider,
            "clientID": "app",
            "clientSecret": { "name": "client" },
            "cookieNames": { "accessToken": "access" },
            "redirectURL": format!("https://%REQ(:authority)%/{route}/back"),
            "logoutPath": format!("/{route}/logout"),
            "forwardAccessToken": true,
            "forwardIDToken": { "header": "x-id" },
        } })
    };
    live.harness.route(
        "home",
        json!({ "matches": [{ "path": { "type": "Exact", "value": "/" } }] }),
    );
    live.harness.policy(
        Kind::SecurityPolicy,
        "policy",
        (Kind::HTTPRoute, "app"),
        policy("app"),
    );
    let issuer = live.harness.engine.issuers().next().unwrap().clone();
    let found = runtime().block_on(fetch::endpoints(&issuer, |address| {
        address == keycloak.address
    }));
    live.harness.engine.put_endpoints(&issuer, found);
    live.harness.settle();
    live.sync();

    let mut browser = Browser {
        provider: keycloak.address,
        cookies: BTreeMap::new(),
    };
    assert_eq!(
        (
            browser.log_in(&live, "/app/page", "wrong"),
            backend.requests()
        ),
        (Value::Null, 0)
    );
    let seen = browser.log_in(&live, "/app/page?a=b", "password");
    assert_eq!(seen["path"], "/app/page?a=b");
    let first = seen["headers"]["authorization"].clone();
    assert!(
        first.as_str().unwrap().starts_with("Bearer ey") && seen["headers"]["x-id"].is_string()
    );

    // Without the provider's own cookies, only the refresh token can keep the session.
    let is_providers =
        |name: &String| name.starts_with("KEYCLOAK") || name.starts_with("AUTH_SESSION");
    let at_provider: Vec<_> = browser
        .cookies
        .extract_if(.., |name, _| is_providers(name))
        .collect();
    live.wait_until("a new access token", |live| {
        let token = browser.open(live, "/app")["headers"]["authorization"].clone();
        assert!(token.is_string(), "the session has ended");
        token != first
    });
    assert!(live.statistic("oauth_refreshtoken_success") > 0);
    let mut edited = policy("app");
    edited["oidc"]["csrfTokenTTL"] = "9m".into();
    security::change(&mut live, edited);
    live.harness.route("new", json!({}));
    live.sync();
    assert_eq!(browser.open(&live, "/app")["name"], "app");

    // Otherwise the provider's own session would log the user in again at once.
    browser.cookies.extend(at_provider);
    assert_eq!(browser.open(&live, "/app/logout")["path"], "/");
    assert!(!browser.cookies.contains_key("access"));
    assert_eq!(browser.open(&live, "/app"), Value::Null);
}
