//! HTTP/3, on the UDP port that has an HTTPS listener's number.

use crate::{
    api::{Kind, section},
    features::{
        context::Context,
        feature::{Feature, OnFailure, PolicyFields, PolicyPart},
        output::Output,
    },
    field_error::FieldError,
};

pub const FEATURE: Feature = Feature {
    policy: Some(PolicyPart::of::<Fields>()),
    ..Feature::NONE
};

section! {
    Fields {
        http3: Option<Http3>,
    }
}

section! {
    /// Also serve HTTPS listeners over HTTP/3. This adds a UDP port to the Service.
    Http3 {}
}

impl PolicyFields for Fields {
    const KIND: Kind = Kind::ClientTrafficPolicy;
    const NAMES: &[&str] = &["http3"];
    const ON_FAILURE: OnFailure = OnFailure::Skip;

    fn compile(self, context: &mut Context, output: &mut Output) -> Result<(), FieldError> {
        // The feature for `tls` comes earlier in the list.
        let tls = &mut output.listener.tls;
        if self.http3.is_some() && tls.validation.is_some() {
            let message = "is off, because Envoy cannot apply tls.clientValidation to it";
            context.warn(FieldError::new("http3", message));
        } else {
            tls.offers_http3 = self.http3.is_some();
        }
        Ok(())
    }

    #[cfg(test)]
    fn example() -> serde_json::Value {
        serde_json::json!({ "http3": {} })
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        env,
        process::{Child, Command},
    };

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        harness::{Authority, Harness, Live, certificate, https, merged},
        render::{self, Inputs},
    };

    const GATEWAY: (Kind, &str) = (Kind::Gateway, "eg");
    const RELAY_PORT: u16 = 18080;

    /// A second Envoy, which takes plain requests and makes them over HTTP/3, for `a.test`.
    struct Relay(Child);

    impl Relay {
        fn start(live: &mut Live) -> Self {
            let typed = |name: &str, config: Value| {
                let url = format!("type.googleapis.com/envoy.extensions.{name}");
                merged(config, json!({ "@type": url }))
            };
            let named =
                |name: &str, config| json!({ "name": name, "typed_config": typed(name, config) });
            let address = |port| {
                let port = live.address(port).port();
                json!({ "socket_address": { "address": live.host, "port_value": port } })
            };
            let route = json!({ "match": { "prefix": "/" }, "route": { "cluster": "quic", "timeout": "60s" } });
            let manager = json!({
                "stat_prefix": "relay",
                "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
                "http_filters": [named("filters.http.router.v3.Router", json!({}))],
                "scheme_header_transformation": { "match_upstream": true },
            });
            let manager = named(
                "filters.network.http_connection_manager.v3.HttpConnectionManager",
                manager,
            );
            let trust = json!({ "trusted_ca": { "inline_string": certificate()["stringData"]["tls.crt"] } });
            let tls =
                json!({ "sni": "a.test", "common_tls_context": { "validation_context": trust } });
            let socket = typed(
                "transport_sockets.quic.v3.QuicUpstreamTransport",
                json!({ "upstream_tls_context": tls }),
            );
            let http3 = json!({ "explicit_http_config": { "http3_protocol_options": {} } });
            let options = "upstreams.http.v3.HttpProtocolOptions";
            let endpoints =
                json!([{ "lb_endpoints": [{ "endpoint": { "address": address(443) } }] }]);
            let cluster = json!({
                "name": "quic",
                "connect_timeout": "60s",
                "load_assignment": { "cluster_name": "quic", "endpoints": endpoints },
                "typed_extension_protocol_options": { format!("envoy.extensions.{options}"): typed(options, http3) },
                "transport_socket": { "name": "envoy.transport_sockets.quic", "typed_config": socket },
            });
            let listener = json!({ "address": address(RELAY_PORT), "filter_chains": [{ "filters": [manager] }] });
            let config =
                json!({ "static_resources": { "listeners": [listener], "clusters": [cluster] } });
            let binaries = env::var_os("TEST_ENVOYS").unwrap();
            let envoy = Command::new(env::split_paths(&binaries).next().unwrap())
                .args([
                    "--concurrency",
                    "1",
                    "--disable-hot-restart",
                    "--log-level",
                    "error",
                ])
                .args(["--config-yaml", &config.to_string()])
                .spawn();
            let mut relay = Self(envoy.unwrap());
            live.wait_until("the relay", |live| {
                assert_eq!(relay.0.try_wait().unwrap(), None, "the relay has ended");
                std::net::TcpStream::connect(live.address(RELAY_PORT)).is_ok()
            });
            relay
        }
    }

    impl Drop for Relay {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    fn has_quic(harness: &Harness) -> bool {
        let mut listeners = harness.envoy().listeners.into_iter();
        listeners.any(|listener| listener.udp_listener_config.is_some())
    }

    #[test]
    fn it_is_offered_and_served_with_the_listeners_routes_and_policies() {
        let mut harness = Harness::new();
        let listeners = [
            https("any", json!({ "hostname": "*.test" })),
            https("off", json!({})),
        ];
        harness.listeners(&listeners, json!({}));
        let for_tcp = json!({ "proxyProtocol": { "optional": true }, "connection": { "connectionLimit": { "value": 9 } } });
        harness.client_policy("any", merged(Fields::example(), for_tcp));
        harness.route("private", json!({}));
        let keys = json!({ "keys": [{ "kty": "oct", "alg": "HS256", "k": "c2VjcmV0" }] });
        let provider = json!({ "name": "own", "localJWKS": { "inline": keys.to_string() } });
        let jwt = json!({ "jwt": { "providers": [provider] } });
        harness.policy(
            Kind::SecurityPolicy,
            "login",
            (Kind::HTTPRoute, "private"),
            jwt,
        );
        let Some(mut live) = Live::start(harness) else {
            return;
        };
        live.echo("app", "one");
        assert_eq!(
            live.get("https://a.test/app").header("alt-svc"),
            "h3=\":443\"; ma=86400"
        );
        assert_eq!(live.get("https://off.test/app").header("alt-svc"), "");

        let _relay = Relay::start(&mut live);
        let get = |host: &str, path: &str| {
            let url = format!("http://a.test:{RELAY_PORT}{path}");
            live.curl(&url, &["-H", &format!("Host: {host}")])
        };
        let answer = get("a.test", "/app");
        assert_eq!(answer.json()["name"], "one", "{}", answer.text());
        assert_eq!(get("a.test", "/private").status, 401);
        assert_eq!(get("off.test", "/app").status, 421);
        assert_eq!(live.statistic("https-443.downstream_rq_http3_total"), 3);
    }

    #[test]
    fn it_adds_a_port_to_the_service_and_changes_no_other_object() {
        let objects = |harness: &Harness| -> BTreeMap<Kind, Value> {
            let frame = harness.frame();
            let inputs = Inputs {
                installation: &harness.installation,
                blueprint: &frame.blueprint,
                settings: frame.settings.as_ref().unwrap(),
                ca_bundle: "",
                older_bootstraps: &BTreeMap::new(),
            };
            let objects = render::proxy(&inputs).unwrap().objects.into_iter();
            objects.map(|it| (it.kind, it.object)).collect()
        };
        let mut before = objects(&Harness::new());
        let mut after = objects(&Harness::with_policy(Fields::KIND, Fields::example()));
        let ports = |service: Option<Value>| {
            service.unwrap()["spec"]["ports"]
                .as_array()
                .unwrap()
                .clone()
        };
        let mut expected = ports(before.remove(&Kind::Service));
        let added =
            json!({ "name": "https-443-h3", "port": 443, "protocol": "UDP", "targetPort": 10443 });
        expected.insert(2, added);
        assert_eq!(ports(after.remove(&Kind::Service)), expected);
        assert_eq!(before, after);
    }

    #[test]
    fn a_guests_udp_listener_cannot_turn_it_off() {
        let mut harness = Harness::with_policy(Fields::KIND, Fields::example());
        let open = json!({ "allowedListeners": { "namespaces": { "from": "All" } } });
        harness.listeners(&[https("a", json!({}))], open);
        let udp = json!({ "name": "udp", "protocol": "UDP", "port": 443 });
        let spec = json!({ "parentRef": { "name": "eg", "namespace": "ns" }, "listeners": [udp] });
        harness.put(Kind::ListenerSet, "guest/set", json!({ "spec": spec }));
        let guest = harness.frame().listener("set/guest/set/udp").unwrap();
        assert!(guest.refusal.as_ref().unwrap().message.contains("HTTP/3"));
        assert!(has_quic(&harness));
    }

    #[test]
    fn it_is_off_with_a_warning_where_it_cannot_be_served() {
        let asking = || Harness::with_policy(Fields::KIND, Fields::example());
        assert_eq!(asking().losses(), "");
        assert!(has_quic(&asking()));

        let mut harness = asking();
        let validating =
            json!({ "http3": {}, "tls": { "clientValidation": { "mode": "Request" } } });
        harness.policy(Fields::KIND, "policy", GATEWAY, validating);
        assert!(
            harness
                .client_warnings("policy")
                .contains("spec.http3: is off")
        );
        assert!(!has_quic(&harness));

        let mut harness = asking();
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let params = rcgen::CertificateParams::new(["a.test".into()]).unwrap();
        let data = json!({ "tls.crt": params.self_signed(&key).unwrap().pem(), "tls.key": key.serialize_pem() });
        harness.put(Kind::Secret, "ed25519", json!({ "stringData": data }));
        harness.put(
            Kind::ConfigMap,
            "ca",
            json!({ "data": { "ca.crt": Authority::new("ours").pem } }),
        );
        let validation = json!({ "validation": { "caCertificateRefs": [{ "name": "ca" }] } });
        let unsuited = json!({ "tls": { "certificateRefs": [{ "name": "ed25519" }] } });
        let udp = json!({ "name": "udp", "protocol": "UDP", "port": 443 });
        for (listeners, patch, why) in [
            (
                vec![https("a", json!({}))],
                json!({ "tls": { "frontend": { "default": validation } } }),
                "spec.tls.frontend",
            ),
            (
                vec![https("a", json!({})), udp],
                json!({}),
                "a UDP listener",
            ),
            (vec![https("a", unsuited)], json!({}), "RSA or P-256"),
        ] {
            harness.listeners(&listeners, patch);
            assert!(harness.listener_warnings("a").contains(why), "{why}");
            assert!(harness.losses().contains(why), "{why}");
            assert!(!has_quic(&harness));
        }
    }
}
