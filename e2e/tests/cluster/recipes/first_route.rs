use gatewright_e2e::*;

use super::{HELLO, Reader};

const PAGE: &str = "first-route";

pub fn follow(reader: &mut Reader) {
    let version = setting("E2E_CRDS");
    let version = version
        .split(['@', '/'])
        .find(|part| part.starts_with("v1."));
    let release = format!(
        "https://github.com/kubernetes-sigs/gateway-api/releases/download/{}/",
        version.unwrap_or("v1.6.1")
    );
    let install = reader.block(PAGE, "standard-install.yaml");
    assert!(install.contains(&release), "the tests use {release}");
    assert_ne!(reader.try_run("kubectl get gatewayclasses").0, 0);
    reader.run(&install.replace(&release, ""));
    // A reader takes a moment before the next command.
    let list = "kubectl get -f standard-install.yaml -o jsonpath={.items[*].metadata.name}";
    for name in reader.run(list).split(' ') {
        definitions::wait_served(name);
    }

    reader.follow(PAGE, "helm install");
    reader.follow(PAGE, "quickstart.yaml");
    assert!(reader.follow(PAGE, ".status.addresses").contains(HELLO));

    reader.follow(PAGE, "no-load-balancer.yaml");
    wait_until("the cluster IP to be the address", || {
        reader.gateway.object("Service")["spec"]["clusterIP"] == reader.gateway.address()
    });
    let forward = reader.block(PAGE, "port-forward");
    let request = reader.block(PAGE, "localhost:8080");
    // With job control, the background job has a process group of its own to end.
    let both = format!("set -m\n({forward}) >/dev/null &\ntrap \"kill -- -$!\" EXIT\n{request}");
    assert!(reader.run(&both).contains(HELLO));

    let address = reader.gateway.address();
    reader.export("ADDRESS", &address);
}
