//! The manual's commands, run as written, and what the chart does to CRDs. These run alone.

use gatewright::{api::ObjectKey, model::ProxyId};
use gatewright_e2e::*;

use crate::{
    their_crds::{PLURALS, their_definition},
    *,
};

/// A user's shell, with one release of Helm, in a folder that has the project's files.
pub struct Shell {
    path: String,
    pub folder: String,
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

impl Shell {
    /// `helm` is the folder of the Helm to use, or empty for the default one.
    pub fn new(helm: &str) -> Self {
        let program = setting("GATEWRIGHT");
        let folder = run("mktemp", &["--directory"], "").trim().to_owned();
        run(
            "cp",
            &["--recursive", "charts", "crds", "examples", &folder],
            "",
        );
        let path = [
            helm,
            program.trim_end_matches("/gatewright"),
            &setting("PATH"),
        ]
        .join(":");
        Self {
            path: path.trim_start_matches(':').into(),
            folder,
        }
    }

    fn with_each_helm(test: impl Fn(&Shell)) {
        for (major, helm) in [("v3", setting("E2E_HELM3")), ("v4", String::new())] {
            let shell = Self::new(&helm);
            assert!(shell.run("helm version --short").starts_with(major));
            test(&shell);
        }
    }

    pub fn try_run(&self, script: &str) -> (i32, String) {
        let arguments = [
            "--chdir",
            &self.folder,
            &format!("PATH={}", self.path),
            "REGISTRY=localhost",
            "no_proxy=*",
        ];
        try_run(
            "env",
            &[
                &arguments[..],
                &["bash", "-e", "-o", "pipefail", "-c", script],
            ]
            .concat(),
            "",
        )
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let (code, output) = self.try_run(script);
        assert_eq!(code, 0, "{script}\n{output}");
        output
    }
}

/// The page's block of commands that contains `text`.
pub fn commands(page: &str, text: &str) -> String {
    run("e2e/commands", &[page, text], "")
}

fn definition_names() -> [String; PLURALS.len()] {
    PLURALS.map(|plural| format!("{plural}.gateway.envoyproxy.io"))
}

/// What any write to them would change, but the API server's own to their status.
pub fn fingerprints() -> [Value; PLURALS.len()] {
    definition_names().map(|name| {
        merged(
            definitions::get(&name)["metadata"].clone(),
            json!({ "resourceVersion": null, "managedFields": null }),
        )
    })
}

pub fn remove_definitions() {
    for name in definition_names() {
        definitions::remove(&name);
    }
}

/// Under Helm's own field manager, as Envoy Gateway's chart does it.
fn apply_their_definitions() {
    for plural in PLURALS {
        definitions::apply("helm", &their_definition(plural));
    }
}

pub fn restore_our_definitions() {
    remove_definitions();
    definitions::apply_files("crds");
}

pub fn remove_namespace(name: &str) {
    api::delete("Namespace", "", name);
    wait_until("the namespace to go", || {
        api::get("Namespace", "", name).is_null()
    });
}

#[test]
#[ignore = "replaces CRDs, so it runs alone"]
fn own_cluster_the_readme_answers_200_and_the_chart_only_ever_creates_crds() {
    let (install, upgrade) = (
        commands("README.md", "helm install"),
        commands("docs/operations.md", "helm upgrade"),
    );
    let helm_upgrade = format!(
        "NEW=0.1.0\n{}",
        &upgrade[upgrade.find("helm upgrade").unwrap()..]
    );
    let quickstart =
        |shell: &Shell| assert!(shell.run(&install).contains("Hello from the backend"));
    let uninstall = |shell: &Shell| {
        shell.run("kubectl delete -f examples/quickstart.yaml --wait=false; kubectl delete pods --all --force 2>&1");
        shell.run("helm uninstall gatewright --namespace gatewright-system");
        remove_namespace("gatewright-system");
    };
    Shell::with_each_helm(|shell| {
        remove_definitions();
        quickstart(shell);
        let ours = fingerprints();
        shell.run(&helm_upgrade);
        assert_eq!(fingerprints(), ours);
        shell.run(&format!("NEW=0.1.0\n{upgrade}"));

        // Envoy Gateway arrives later, and its CRDs replace ours.
        apply_their_definitions();
        let theirs = fingerprints();
        assert_ne!(theirs, ours);
        shell.run(&helm_upgrade);
        shell.run("helm rollback gatewright 1 --namespace gatewright-system");
        uninstall(shell);
        assert_eq!(fingerprints(), theirs);

        // Now it was there first.
        quickstart(shell);
        uninstall(shell);
        assert_eq!(fingerprints(), theirs);
    });
    restore_our_definitions();
}

#[test]
#[ignore = "replaces CRDs, so it runs alone"]
fn own_cluster_the_migration_guide_takes_a_proxy_over() {
    const ORIGIN: &str = "envoy-gateway-system";
    let step = |text: &str| commands("docs/migrating.md", text);
    remove_definitions();
    apply_their_definitions();
    let theirs = fingerprints();
    Shell::with_each_helm(|shell| {
        let world = World::uninstalled("guide");
        world.namespace(ORIGIN);
        world.backend("echo");
        let id = ProxyId::Gateway(ObjectKey::new(&world.ns, "eg"));
        let gateway = Gateway {
            home: ORIGIN.into(),
            ..world.gateway("eg")
        };
        api::apply(
            "EnvoyProxy",
            ORIGIN,
            "shared",
            json!({ "spec": Gateway::parameters(json!({ "provider": { "host": { "envoyVersion": "1" } } })) }),
        );
        let reference = json!({ "group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "shared", "namespace": ORIGIN });
        let spec = json!({ "controllerName": "gateway.envoyproxy.io/gatewayclass-controller", "parametersRef": reference });
        let class = world.own("GatewayClass", &world.ns, json!({ "spec": spec }));
        gateway.apply(placement::without_parameters(json!({})));
        gateway.route("echo", json!({}));
        shell.run(&format!("kubectl --namespace {ORIGIN} create deployment envoy-gateway --image localhost/echo:e2e"));
        let address = takeover::leave_behind(&world, &gateway, &id, &class);
        let (service, load) = (gateway.uid_of("Service"), Load::start(&address));

        shell.run(&step("takeOverFrom: "));
        let (code, report) = shell.try_run(&step("gatewright diff"));
        assert!(
            code == 1 && report.contains("spec.provider.host"),
            "{report}"
        );
        let token = &report.split("gatewright.dev/acknowledge=").nth(1).unwrap()[..12];
        shell.run(&format!(
            "NAMESPACE={} GATEWAY=eg TOKEN={token}\n{}",
            world.ns,
            step("acknowledge=")
        ));
        shell.run(&step("--replicas 0"));
        assert!(shell.run(&step("helm install")).contains(&world.ns));
        gateway.wait_pods(1, |pod| items(&pod["spec"]["containers"]).len() == 1);
        shell.run(&step("helm upgrade"));
        gateway.route(
            "after",
            json!({ "hostnames": ["after.test"], "rules": [{}] }),
        );
        gateway.wait_status("after.test/", 500);
        load.assert_no_failure();
        assert_eq!(
            (gateway.uid_of("Service"), gateway.address()),
            (service, address)
        );
        assert!(
            !shell
                .run("helm template gatewright charts/gatewright --values values.yaml")
                .contains("CustomResourceDefinition")
        );

        shell.run(&format!("helm uninstall gatewright --namespace {ORIGIN}"));
        let namespaces = [world.ns.clone(), world.system.clone(), ORIGIN.into()];
        drop(world);
        for name in &namespaces {
            remove_namespace(name);
        }
        assert_eq!(fingerprints(), theirs);
    });
    restore_our_definitions();
}
