//! The tools are not run. Their real CRDs judge the examples, and the test installs what those name.

use gatewright_e2e::*;

use super::{Reader, SYSTEM};

const PAGE: &str = "gitops";

fn stored(reader: &Reader, namespace: &str, object: &str) -> Value {
    let command = format!("kubectl get --namespace {namespace} {object} -o jsonpath={{.spec}}");
    reader.run(&command).parse().unwrap()
}

fn apply_definitions(reader: &Reader, gateway_api: &Value, ours: &Value) {
    let (gateway_api, ours) = (text(gateway_api, &["path"]), text(ours, &["path"]));
    reader.run(&format!(
        r#"test -f "$E2E_GATEWAY_API/{gateway_api}/gateway.networking.k8s.io_gateways.yaml"
           kubectl apply --server-side --force-conflicts -f {ours}"#
    ));
}

/// Helm's arguments for a release with these values, from the registry that the cluster has.
fn release(reader: &Reader, name: &str, chart: &str, namespace: &str, values: &Value) -> String {
    let values = values
        .to_string()
        .replace("registry.example.com", "localhost");
    reader.write("values.json", &values);
    format!("{name} {chart} --namespace {namespace} --values values.json")
}

/// The new controller has taken the running proxy over, and serves it a change.
fn assert_in_charge(reader: &Reader, host: &str) {
    let gateway = &reader.gateway;
    let rules = json!([{ "backendRefs": crate::to("backend") }]);
    gateway.route(host, json!({ "hostnames": [host], "rules": rules }));
    gateway.wait_status(&format!("{host}/"), 200);
    gateway.wait_entry("HTTPRoute", host, "Accepted", "Accepted");
}

fn wait_no_controller() {
    wait_until("the controller to end", || {
        api::list("Pod", SYSTEM, "").is_empty()
    });
}

pub fn argo_cd(reader: &mut Reader) {
    let world = World::named("argocd");
    reader.install_definition("E2E_ARGO_CD", "manifests/crds/application-crd.yaml");
    reader.follow(PAGE, "argocd.yaml");
    let application = |name: &str| stored(reader, &world.ns, &format!("application/{name}"));
    let (sources, chart) = (
        &application("gateway-crds")["sources"],
        application("gatewright"),
    );

    let pods = reader.gateway.pods();
    reader.run(&format!("helm uninstall gatewright --namespace {SYSTEM}"));
    wait_no_controller();
    let tracked = json!({ "labels": { "app.kubernetes.io/instance": "tracked" }, "annotations": { "argocd.argoproj.io/tracking-id": "tracked" } });
    api::patch("Gateway", "default", "eg", json!({ "metadata": tracked }));
    // So that it is made from the tracked Gateway.
    api::delete("ConfigMap", "default", &reader.gateway.proxy);

    apply_definitions(reader, &sources[0], &sources[1]);
    let release = release(
        reader,
        text(&chart, &["source", "helm", "releaseName"]),
        text(&chart, &["source", "path"]),
        text(&chart, &["destination", "namespace"]),
        &chart["source"]["helm"]["valuesObject"],
    );
    let applied = reader.run(&format!(
        "helm template {release} --include-crds | tee rendered.yaml | kubectl apply --server-side -f -"
    ));
    assert!(!applied.contains("customresourcedefinition"), "{applied}");
    assert_in_charge(reader, "argo.test");
    wait_until("the ConfigMap", || {
        !reader.gateway.object("ConfigMap").is_null()
    });
    for kind in ["ServiceAccount", "ConfigMap", "Deployment", "Service"] {
        let metadata = reader.gateway.object(kind)["metadata"].to_string();
        assert!(!metadata.contains("tracked"), "{metadata}");
    }
    assert_eq!(reader.gateway.pods(), pods);
    reader.run("kubectl delete -f rendered.yaml");
}

pub fn flux(reader: &mut Reader) {
    let world = World::named("flux-system");
    for (module, file) in [
        (
            "E2E_FLUX_SOURCE",
            "source.toolkit.fluxcd.io_gitrepositories",
        ),
        (
            "E2E_FLUX_KUSTOMIZE",
            "kustomize.toolkit.fluxcd.io_kustomizations",
        ),
        ("E2E_FLUX_HELM", "helm.toolkit.fluxcd.io_helmreleases"),
    ] {
        reader.install_definition(module, &format!("config/crd/bases/{file}.yaml"));
    }
    reader.follow(PAGE, "flux.yaml");
    let spec = |object: &str| stored(reader, &world.ns, object);

    wait_no_controller();
    apply_definitions(
        reader,
        &spec("kustomization/gateway-api-crds"),
        &spec("kustomization/gatewright-crds"),
    );
    let chart = spec("helmrelease/gatewright");
    let release = release(
        reader,
        text(&chart, &["releaseName"]),
        text(&chart, &["chart", "spec", "chart"]),
        text(&chart, &["targetNamespace"]),
        &chart["values"],
    );
    reader.run(&format!("helm install {release}"));
    assert_in_charge(reader, "flux.test");
}

pub fn check_a_pull_request(reader: &mut Reader) {
    reader.run("mkdir gateways && cp examples/quickstart.yaml gateways");
    reader.follow(PAGE, "gatewright check");

    reader.run("rm gateways/* && cp examples/debugging/404.yaml gateways/route.yaml");
    let job = reader.block(PAGE, "gatewright check");
    let (code, report) = reader.try_run(&job);
    assert!(
        code == 1 && report.contains("gateways/route.yaml:7"),
        "{report}"
    );
}
