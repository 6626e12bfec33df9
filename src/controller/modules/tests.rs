//! Every server here is the test's own, on a loopback address.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use http::{Request, header};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{
    Shelf,
    disk::{Disk, Stored},
    download,
};
use crate::{
    api::Kind,
    controller::state::Shared,
    harness::{
        Authority, Echo,
        extensions::{KIND, Page, page, site},
        key, runtime,
    },
    json::digest,
    limits::Size,
    model::{
        Access, CaBundle, CaEntry, Image, MAX_MODULE, ModuleFormat, ModuleName, ModuleSource,
        Origin,
    },
};

const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// It stands for the addresses that the guard refuses.
const REFUSED: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const MODULE: &[u8] = b"\0asm and so on";
const LOGIN: &str = "YTpi";

fn source(origin: Origin) -> ModuleSource {
    ModuleSource {
        name: ModuleName {
            namespace: "ns".into(),
            format: ModuleFormat::Wasm,
            origin,
            sha256: None,
        },
        access: Access::default(),
        policy: "policy".into(),
        edition: None,
    }
}

fn get_to(disk: &Arc<Disk>, source: &ModuleSource) -> Result<Stored, String> {
    let allows = |address: SocketAddr| address.ip() == HOST;
    runtime().block_on(download::module(source, disk, &allows))
}

/// Nothing if it gives [`MODULE`].
fn failure(source: &ModuleSource) -> String {
    match get_to(&Disk::new(Size(1 << 20)), source) {
        Ok(module) => {
            assert_eq!(module.sha256, digest(MODULE, 64));
            String::new()
        }
        Err(error) => error,
    }
}

#[test]
fn a_download_follows_redirects_to_allowed_addresses_and_takes_only_a_module() {
    let refused = site(REFUSED, None, |_| page(200, &[], MODULE));
    let address = site(HOST, None, move |request| {
        let to = |location: &str| page(302, &[("location", location)], b"");
        match &*request.uri().to_string() {
            "/module?a=b" => page(200, &[], MODULE),
            "/moved" => to("module?a=b"),
            "/loop" => to("/loop"),
            "/away" => to(&format!("http://{refused}/")),
            "/page" => page(200, &[], b"private"),
            _ => page(404, &[], b"private"),
        }
    });
    let at = |path| source(Origin::Url(format!("http://{address}{path}")));
    for (path, expected) in [
        ("/moved", ""),
        ("/loop", "it redirects more than 5 times"),
        (
            "/away",
            "it leads to loopback, a link-local address or the API server",
        ),
        ("/page", "it is not a Wasm module"),
        ("/none", "it answers 404"),
    ] {
        assert_eq!(failure(&at(path)), expected);
    }
    let mut pinned = at("/moved");
    pinned.name.sha256 = Some("0".repeat(64));
    assert!(failure(&pinned).starts_with(&format!("its sha256 is {}", digest(MODULE, 64))));
}

fn trusting(authority: &Authority) -> Arc<CaBundle> {
    let entry = CaEntry::new(&authority.pem, authority.pem.clone());
    Arc::new(CaBundle::new(vec![Arc::new(entry)]))
}

#[test]
fn a_download_trusts_the_policys_ca_and_no_other() {
    let authority = Authority::new("own");
    let identity = authority.issue(&HOST.to_string(), 1);
    let address = site(HOST, Some(&identity), |_| page(200, &[], MODULE));
    let mut source = source(Origin::Url(format!("https://{address}")));
    source.access.ca = Some(trusting(&Authority::new("other")));
    assert!(failure(&source).starts_with("TLS failed"));
    source.access.ca = Some(trusting(&authority));
    assert_eq!(failure(&source), "");
}

#[test]
fn a_namespace_has_a_budget_that_a_module_frees_when_it_goes() {
    let address = site(HOST, None, |_| page(200, &[], MODULE));
    let mut source = source(Origin::Url(format!("http://{address}")));
    let disk = Disk::new(Size(2 * MODULE.len() - 1));
    let first = get_to(&disk, &source).unwrap();
    assert!(
        get_to(&disk, &source)
            .err()
            .unwrap()
            .contains("limits.modules")
    );
    drop(first);
    let _second = get_to(&disk, &source).unwrap();
    source.name.namespace = "other".into();
    assert!(get_to(&disk, &source).is_ok());

    let mut draft = Disk::new(Size(usize::MAX)).create(&"ns".into()).unwrap();
    let error = draft.write_all(&vec![0; MAX_MODULE + 1]).unwrap_err();
    assert_eq!(error.to_string(), "it has more than 32 MiB");
}

#[test]
fn a_url_may_lead_to_a_module_in_tar_or_gzip() {
    let address = site(HOST, None, |request| {
        let (path, mut body) = (request.uri().path(), MODULE.to_vec());
        if path.contains(".tar") {
            let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
            header.set_size(MODULE.len() as u64);
            builder.append_data(&mut header, "a.wasm", MODULE).unwrap();
            body = builder.into_inner().unwrap();
        }
        if path.contains(".gz") {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body).unwrap();
            body = encoder.finish().unwrap();
        }
        page(200, &[], &body)
    });
    for name in ["a.gz", "a.tar", "a.tar.gz"] {
        let mut pinned = source(Origin::Url(format!("http://{address}/{name}")));
        pinned.name.sha256 = Some(digest(MODULE, 64));
        assert_eq!(failure(&pinned), "", "{name}");
    }
}

fn archive(name: &str) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in [("README", &b"text"[..]), (name, MODULE)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": format!("sha256:{}", digest(content, 64)) })
}

fn manifest(tag: &str) -> Vec<u8> {
    let gzip = "application/vnd.docker.image.rootfs.diff.tar.gzip";
    let manifest = match tag {
        "docker" => json!({ "layers": [descriptor(gzip, &archive("a/plugin.wasm"))] }),
        "empty" => json!({ "layers": [descriptor(gzip, &archive("other.wasm"))] }),
        "artifact" => json!({ "layers": [descriptor("application/wasm", MODULE)] }),
        "changed" => json!({ "layers": [descriptor("application/wasm", b"other")] }),
        _ => json!({ "manifests": [descriptor("", &manifest("docker"))] }),
    };
    manifest.to_string().into()
}

fn authorization(request: &Request<Incoming>) -> &str {
    let value = request.headers().get(header::AUTHORIZATION);
    value.map_or("", |value| value.to_str().unwrap())
}

/// It has no TLS, wants [`LOGIN`], and keeps its content on another server, which must not get that.
fn registry(uses_tokens: bool) -> SocketAddr {
    let storage = site(HOST, None, |request| {
        let wanted = &request.uri().path()[1..];
        let all = [
            archive("a/plugin.wasm"),
            archive("other.wasm"),
            manifest("docker"),
        ];
        let found = all.iter().find(|content| digest(content, 64) == wanted);
        let status = if authorization(request).is_empty() {
            200
        } else {
            400
        };
        page(status, &[], found.map_or(MODULE, Vec::as_slice))
    });
    site(HOST, None, move |request| -> Page {
        let has_login = authorization(request) == format!("Basic {LOGIN}");
        let (target, host) = (request.uri().to_string(), &request.headers()[header::HOST]);
        if target == "/token?service=a%20b&scope=repository%3Ateam%2Fa%3Apull" && has_login {
            return page(200, &[], br#"{"token": "good"}"#);
        }
        let (is_allowed, challenge) = if uses_tokens {
            let realm = format!("http://{}/token", host.to_str().unwrap());
            let challenge = format!(r#"Bearer realm="{realm}",service="a b""#);
            (authorization(request) == "Bearer good", challenge)
        } else {
            (has_login, r#"Basic realm="a""#.into())
        };
        if !is_allowed {
            return page(401, &[("www-authenticate", &challenge)], b"");
        }
        match target.split_once("sha256:") {
            Some((_, hex)) => page(
                307,
                &[("location", &format!("http://{storage}/{hex}"))],
                b"",
            ),
            None => page(
                200,
                &[],
                &manifest(&target["/v2/team/a/manifests/".len()..]),
            ),
        }
    })
}

fn image(registry: SocketAddr, reference: &str) -> ModuleSource {
    let mut source = source(Origin::Image(Image {
        registry: registry.to_string(),
        repository: "team/a".into(),
        reference: reference.into(),
    }));
    source.access.login = Some(LOGIN.into());
    source
}

#[test]
fn a_registry_gets_its_login_directly_or_for_a_token() {
    for uses_tokens in [false, true] {
        let mut source = image(registry(uses_tokens), "docker");
        assert_eq!(failure(&source), "");
        for login in [None, Some("YTpj".into())] {
            source.access.login = login;
            assert!(failure(&source).contains("UNAUTHORIZED: authentication required"));
        }
        source.access.ca = Some(trusting(&Authority::new("own")));
        assert_eq!(failure(&source), "it does not speak TLS");
    }
}

#[test]
fn an_image_is_checked_against_each_digest() {
    let registry = registry(false);
    let unknown = format!("sha256:{}", "0".repeat(64));
    for (reference, pinned_to, expected) in [
        ("artifact", None, ""),
        ("docker", Some("docker"), ""),
        ("list", Some("list"), ""),
        ("list", Some("docker"), ""),
        ("docker", Some("artifact"), "the image's sha256 is"),
        ("changed", None, "its layer does not match"),
        (&unknown, None, "its manifest does not match"),
        ("empty", None, "the image has no Wasm layer"),
    ] {
        let mut source = image(registry, reference);
        source.name.sha256 = pinned_to.map(|tag| digest(manifest(tag), 64));
        let failure = failure(&source);
        let is_expected =
            failure.starts_with(expected) && failure.is_empty() == expected.is_empty();
        assert!(is_expected, "{reference}: {failure}");
    }
}

#[test]
fn a_kept_module_serves_other_policies_only_with_the_same_namespace_and_login() {
    let own = Arc::new(image(registry(false), "docker"));
    let module = Arc::new(get_to(&Disk::new(Size(1 << 20)), &own).unwrap());
    let shelf = Shelf::default();
    shelf.keep(&own, module.clone(), false);
    let found = |change: fn(&mut ModuleSource)| {
        let mut other = ModuleSource::clone(&own);
        change(&mut other);
        assert_ne!(other.id(), own.id());
        (
            shelf.present(&other).is_some(),
            shelf.earlier(&other).is_some(),
        )
    };
    assert_eq!(found(|it| it.policy.clear()), (true, false));
    assert_eq!(found(|it| it.access.login = None), (false, true));
    assert_eq!(found(|it| it.edition = Some("2".into())), (false, true));
    assert_eq!(
        found(|it| it.name.namespace = "other".into()),
        (false, false)
    );
    shelf.keep(&own, module.clone(), true);
    assert_eq!(found(|it| it.policy.clear()), (false, false));
    assert!(shelf.file(&module.sha256).is_some());
    shelf.release(&own);
    assert!(shelf.file(&module.sha256).is_none());
}

/// A controller whose API server is the test's own, and whose routes `old` and `new` each have a
/// policy that names `url`.
fn controller(api_server: SocketAddr, url: &str) -> Arc<Shared> {
    let shared = Shared::for_test(&api_server.to_string(), &[]);
    let put = |kind, name: &str, spec: Value| {
        let key = key(kind, name);
        let object = json!({ "metadata": key, "spec": spec });
        shared.state().engine.put(kind, &key, Some(&object));
    };
    let class = json!({ "controllerName": "gatewright.dev/controller" });
    put(Kind::GatewayClass, "class", class);
    let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 80 }]);
    put(
        Kind::Gateway,
        "eg",
        json!({ "gatewayClassName": "class", "listeners": listeners }),
    );
    for name in ["old", "new"] {
        put(
            Kind::HTTPRoute,
            name,
            json!({ "parentRefs": [{ "name": "eg" }], "rules": [{}] }),
        );
        let wasm = json!([{ "code": { "pullPolicy": "Always", "http": { "url": url } } }]);
        put(
            KIND,
            name,
            json!({ "targetRef": { "kind": "HTTPRoute", "name": name }, "wasm": wasm }),
        );
    }
    Arc::new(shared)
}

#[test]
fn the_controller_guards_its_downloads_and_a_failed_one_leaves_a_policy_its_module() {
    let api_server = Echo::start(HOST, "api").address;
    let url = format!("http://{}", site(HOST, None, |_| page(200, &[], MODULE)));
    let mut before_an_edit = source(Origin::Url(url.clone()));
    before_an_edit.policy = "ns/old ".into();
    let module = get_to(&Disk::new(Size(1 << 20)), &before_an_edit).unwrap();
    let shelf = Arc::new(Shelf::default());
    shelf.keep(&Arc::new(before_an_edit), Arc::new(module), false);

    let own = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    own.unwrap().block_on(async {
        let shared = controller(api_server, &url);
        tokio::spawn(super::run(shared.clone(), shelf));
        drop(shared.settled().await);
        let answered = shared.until(|state| state.engine.has_all_inputs());
        tokio::time::timeout(Duration::from_mins(1), answered)
            .await
            .unwrap();
        let state = shared.settled().await;
        for (name, is_accepted) in [("old", true), ("new", false)] {
            let key = key(KIND, name);
            let conditions = &state.engine.verdicts(KIND, &key).next().unwrap().conditions;
            assert_eq!(conditions[0].status, is_accepted);
            let last = &conditions.last().unwrap().message;
            assert!(last.contains("it leads to loopback"), "{last}");
        }
    });
}
