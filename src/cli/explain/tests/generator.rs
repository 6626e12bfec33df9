//! Seeded Gateways, routes, policies and requests. They draw on few names, and so collide often.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    api::Kind,
    harness::{certificate, extension_ref, merged, security},
};

/// With many, some route takes nearly every request.
const ROUTES: [usize; 3] = [16, 12, 4];

pub type Object = (Kind, String, Value);

pub struct Generator(pub Rng);

fn service(name: &str, weight: u32) -> Value {
    json!({ "name": name, "port": 80, "weight": weight })
}

pub fn with_spec(kind: Kind, name: &str, spec: &Value) -> Object {
    (kind, name.into(), json!({ "spec": spec }))
}

impl Generator {
    fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.0.usize(..all.len())].clone()
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    /// Services `one` and `two` are to get endpoints.
    pub fn objects(&mut self) -> Vec<Object> {
        let users = json!({ "stringData": { ".htpasswd": security::htpasswd("user", "old") } });
        let answer = json!({ "directResponse": { "statusCode": 418 } });
        let cookie = json!({ "matches": [{ "cookies": [{ "name": "c", "value": "1" }] }] });
        let swap = json!({ "pattern": "^/(a)/(.*)$", "substitution": r"/\2/\1" });
        let swap = json!({ "urlRewrite": { "path": { "type": "ReplaceRegexMatch", "replaceRegexMatch": swap } } });
        let mut all = vec![
            (Kind::Secret, "tls".into(), certificate()),
            (Kind::Secret, "users".into(), users),
            (
                Kind::Secret,
                "keys".into(),
                json!({ "stringData": { "client": "key" } }),
            ),
            with_spec(Kind::HTTPRouteFilter, "answer", &answer),
            with_spec(Kind::HTTPRouteFilter, "cookie", &cookie),
            with_spec(Kind::HTTPRouteFilter, "swap", &swap),
            self.gateway(),
            self.client_policy(),
        ];
        for name in ["one", "two", "empty"] {
            all.push(with_spec(
                Kind::Service,
                name,
                &json!({ "ports": [{ "port": 80 }] }),
            ));
        }
        for number in 0..self.pick(&ROUTES) {
            let name = format!("r{number}");
            all.push(self.http_route(&name));
            if self.one_in(4) {
                all.push(self.policy(&name));
            }
        }
        all.push(self.grpc_route());
        for name in ["first", "second"] {
            let rules = json!([{ "backendRefs": self.backends() }]);
            let spec = json!({ "parentRefs": [{ "name": "eg" }], "rules": rules });
            all.push(with_spec(Kind::TCPRoute, name, &spec));
            let host = self.pick(&["a.test", "*.b.test"]);
            all.push(with_spec(
                Kind::TLSRoute,
                name,
                &merged(spec, json!({ "hostnames": [host] })),
            ));
        }
        all
    }

    fn gateway(&mut self) -> Object {
        let mut listeners = Vec::new();
        for (name, protocol, port, host) in [
            ("http", "HTTP", 80, None),
            ("http-b", "HTTP", 80, Some("*.b.test")),
            ("http-c", "HTTP", 80, Some("c.test")),
            ("other", "HTTP", 8080, Some("*.test")),
            ("https", "HTTPS", 443, None),
            ("https-b", "HTTPS", 443, Some("*.b.test")),
            ("https-c", "HTTPS", 443, Some("c.test")),
            ("tls", "TLS", 8443, None),
            ("tcp", "TCP", 9000, None),
        ] {
            let mut listener = json!({ "name": name, "protocol": protocol, "port": port });
            if let Some(host) = host {
                listener["hostname"] = host.into();
            }
            if matches!(protocol, "HTTPS" | "TLS") {
                let secret = if self.one_in(6) { "gone" } else { "tls" };
                listener["tls"] =
                    json!({ "mode": "Terminate", "certificateRefs": [{ "name": secret }] });
            }
            if name == "http" || !self.one_in(5) {
                listeners.push(listener);
            }
        }
        let spec = json!({ "gatewayClassName": "class", "listeners": listeners });
        with_spec(Kind::Gateway, "eg", &spec)
    }

    fn client_policy(&mut self) -> Object {
        let slashes = [
            "UnescapeAndRedirect",
            "KeepUnchanged",
            "RejectRequest",
            "UnescapeAndForward",
        ];
        let early = [
            json!({}),
            json!({ "remove": ["v"] }),
            json!({ "addIfAbsent": [{ "name": "V", "value": "2" }] }),
        ];
        let spec = json!({
            "targetRefs": [{ "kind": "Gateway", "name": "eg" }],
            "path": { "disableMergeSlashes": self.one_in(3), "escapedSlashesAction": self.pick(&slashes) },
            "healthCheck": { "path": "/healthz" },
            "clientIPDetection": self.pick(&[Value::Null, json!({ "xForwardedFor": { "numTrustedHops": 1 } })]),
            "headers": {
                "withUnderscoresAction": self.pick(&["RejectRequest", "Allow", "DropHeader"]),
                "earlyRequestHeaders": self.pick(&early),
                "host": { "stripTrailingHostDot": self.one_in(2) },
            },
        });
        with_spec(Kind::ClientTrafficPolicy, "clients", &spec)
    }

    /// Each rule names itself in its responses.
    pub fn marker(route: &str, rule: usize) -> Value {
        let header = json!({ "name": "x-rule", "value": format!("{route}/{rule}") });
        json!({ "type": "ResponseHeaderModifier", "responseHeaderModifier": { "set": [header] } })
    }

    fn http_route(&mut self, name: &str) -> Object {
        let parent = match self.0.u8(..10) {
            0 => json!({ "name": "ge" }),
            1 | 2 => {
                json!({ "name": "eg", "sectionName": self.pick(&["http", "https", "http-b"]) })
            }
            _ => json!({ "name": "eg" }),
        };
        let hosts = ["a.test", "*.test", "x.b.test", "*.b.test", "c.test"];
        let hostnames: Vec<_> = (0..self.0.u8(..3)).map(|_| self.pick(&hosts)).collect();
        let rules: Vec<_> = (0..self.0.usize(1..3))
            .map(|index| self.rule(name, index))
            .collect();
        let created = format!("2026-01-0{}T00:00:00Z", self.0.u8(1..4));
        let route = json!({
            "metadata": { "creationTimestamp": created },
            "spec": { "parentRefs": [parent], "hostnames": hostnames, "rules": rules },
        });
        (Kind::HTTPRoute, name.into(), route)
    }

    fn rule(&mut self, route: &str, index: usize) -> Value {
        let matches: Vec<_> = (0..self.0.u8(1..3)).map(|_| self.r#match()).collect();
        let has_one_prefix = matches.len() == 1 && matches[0]["path"]["type"] == "PathPrefix";
        let path = if has_one_prefix {
            json!({ "type": "ReplacePrefixMatch", "replacePrefixMatch": self.pick(&["/", "/new"]) })
        } else {
            json!({ "type": "ReplaceFullPath", "replaceFullPath": "/whole" })
        };
        let redirects = [
            json!({ "scheme": "https" }),
            json!({ "scheme": "http", "port": 81, "statusCode": 301 }),
            json!({ "hostname": "new.test", "path": path }),
            json!({ "path": path, "statusCode": 308 }),
        ];
        let (filter, backends) = match self.0.u8(..16) {
            0 | 1 => {
                let redirect = self.pick(&redirects);
                (
                    json!({ "type": "RequestRedirect", "requestRedirect": redirect }),
                    json!([]),
                )
            }
            2 => (extension_ref("answer"), json!([])),
            3 => (
                extension_ref(self.pick(&["cookie", "swap", "gone"])),
                self.backends(),
            ),
            4 | 5 => (
                json!({ "type": "URLRewrite", "urlRewrite": { "path": path } }),
                self.backends(),
            ),
            6 => (
                json!({ "type": "CORS", "cors": { "allowOrigins": ["http://a.test"] } }),
                self.backends(),
            ),
            _ => (Value::Null, self.backends()),
        };
        let mut filters = vec![Self::marker(route, index), filter];
        filters.retain(|filter| !filter.is_null());
        json!({ "matches": matches, "filters": filters, "backendRefs": backends })
    }

    fn r#match(&mut self) -> Value {
        let (kind, path) = self.pick(&[
            ("PathPrefix", "/"),
            ("PathPrefix", "/a"),
            ("PathPrefix", "/a/"),
            ("PathPrefix", "/a/b"),
            ("PathPrefix", "/ab"),
            ("Exact", "/a"),
            ("Exact", "/a/b/"),
            ("RegularExpression", "/a/[0-9]+"),
            ("RegularExpression", "(?i)/AB.*"),
            ("RegularExpression", r"/a/{id}|\Q/a.b\E"),
            ("RegularExpression", "/a("),
        ]);
        let extra = self.pick(&[
            json!({ "method": "POST" }),
            json!({ "headers": [{ "name": "V", "value": "1" }] }),
            json!({ "headers": [{ "name": "v", "type": "RegularExpression", "value": "[12],?2?" }] }),
            json!({ "headers": [{ "name": "x-forwarded-proto", "value": "https" }] }),
            json!({ "headers": [{ "name": "a_b", "value": "1" }] }),
            json!({ "queryParams": [{ "name": "q", "value": "1" }] }),
            json!({ "queryParams": [{ "name": "q", "type": "RegularExpression", "value": "%31|" }] }),
        ]);
        let base = json!({ "path": { "type": kind, "value": path } });
        if self.one_in(3) {
            merged(base, extra)
        } else {
            base
        }
    }

    fn backends(&mut self) -> Value {
        match self.0.u8(..12) {
            0 => json!([service("gone", 1)]),
            1 | 5 => json!([service("empty", 1)]),
            2 => json!([service("one", 0)]),
            3 => json!([
                service("one", 1),
                service(self.pick(&["two", "gone", "empty"]), 1)
            ]),
            4 => json!([service("gone", 0), service("two", 2)]),
            _ => json!([service(self.pick(&["one", "two"]), 1)]),
        }
    }

    fn grpc_route(&mut self) -> Object {
        let method = self.pick(&[
            json!({ "service": "a" }),
            json!({ "service": "a", "method": "b" }),
        ]);
        let rule = json!({
            "matches": [{ "method": method }],
            "filters": [Self::marker("grpc", 0)],
            "backendRefs": self.backends(),
        });
        let spec =
            json!({ "parentRefs": [{ "name": "eg" }], "hostnames": ["c.test"], "rules": [rule] });
        with_spec(Kind::GRPCRoute, "grpc", &spec)
    }

    fn policy(&mut self, route: &str) -> Object {
        let keys = json!({ "credentialRefs": [{ "name": "keys" }], "extractFrom": [{ "params": ["key"] }] });
        let (kind, fields) = self.pick(&[
            (Kind::SecurityPolicy, security::basic()),
            (
                Kind::SecurityPolicy,
                json!({ "basicAuth": { "users": { "name": "gone" } } }),
            ),
            (
                Kind::SecurityPolicy,
                json!({ "jwt": { "providers": [security::provider()] } }),
            ),
            (Kind::SecurityPolicy, json!({ "apiKeyAuth": keys })),
            (
                Kind::SecurityPolicy,
                json!({ "authorization": { "defaultAction": "Deny" } }),
            ),
            (
                Kind::SecurityPolicy,
                merged(
                    security::basic(),
                    json!({ "cors": { "allowOrigins": ["*"] } }),
                ),
            ),
            (
                Kind::BackendTrafficPolicy,
                json!({ "faultInjection": { "abort": { "httpStatus": 501 } } }),
            ),
        ]);
        let target = json!({ "targetRefs": [{ "kind": "HTTPRoute", "name": route }] });
        with_spec(kind, route, &merged(fields, target))
    }

    /// A URL, and options that both curl and `explain` take.
    pub fn request(&mut self) -> (String, Vec<&'static str>) {
        let (scheme, port) = match self.0.u8(..20) {
            0..9 => ("http", ""),
            9..16 => ("https", ""),
            16 => ("http", ":8080"),
            17 => ("https", ":8443"),
            18 => ("http", ":9000"),
            _ => self.pick(&[("https", ":80"), ("http", ":443"), ("http", ":8081")]),
        };
        let host = if self.one_in(6) {
            self.pick(&[
                "A.Test",
                "a.test.",
                "b.test",
                "y.x.b.test",
                "other.example",
                "192.0.2.1",
            ])
        } else {
            self.pick(&["a.test", "x.b.test", "c.test", "d.test"])
        };
        let path = if self.one_in(4) {
            self.pick(&[
                "//a//b",
                "/x/../a",
                "/a/./b/.",
                "/a/%2e%2E/ab",
                "/%61/1",
                "/a%2Fb",
                "/a%5cb",
                "/a/%7e%3f",
                "/a/{id}",
                "/a.b",
                "/a;b",
                "/a/%00",
                "/healthz",
            ])
        } else {
            self.pick(&[
                "/", "/a", "/a/", "/a/b", "/a/b/", "/a/12", "/ab", "/Abc", "/x",
            ])
        };
        let query = if self.one_in(4) {
            self.pick(&["?q=1", "?q=2&q=1", "?q=%31", "?q", "?key=key", "?key=wrong"])
        } else {
            ""
        };
        let options: [&[&str]; _] = [
            &["-X", "post", "--http1.1"],
            &["-X", "POST"],
            &["-H", "v: 1"],
            &["-H", "V: 1", "-H", "v: 2"],
            &["-H", "a_b: 1"],
            &["-H", "x-forwarded-proto: https"],
            &["-H", "cookie: b=2; c=1"],
            &["-H", "content-type: application/grpc"],
            &["-H", "authorization: Basic dXNlcjpvbGQ="],
            &["-H", "Host: c.test"],
            &["-H", "Host: x.b.test:81", "--http1.1"],
            &["--http1.1"],
            &[
                "--http1.1",
                "-H",
                "connection: upgrade",
                "-H",
                "upgrade: other",
            ],
            &[
                "-X",
                "OPTIONS",
                "-H",
                "origin: http://a.test",
                "-H",
                "access-control-request-method: POST",
            ],
        ];
        let options = if self.one_in(3) {
            &[]
        } else {
            self.pick(&options)
        };
        // These would not end: a health check waits for the rest, and a backend takes any upgrade.
        let is_unread = matches!(port, ":8443" | ":9000");
        if (path == "/healthz" || is_unread) && options.contains(&"upgrade: other") {
            return self.request();
        }
        (
            format!("{scheme}://{host}{port}{path}{query}"),
            options.to_vec(),
        )
    }
}
