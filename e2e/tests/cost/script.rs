//! Hands batches of objects to a child process, under a cap on memory and CPU time. They go by a
//! file, so that the memory of making them is not there for the child to reuse.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
    process::Command,
};

use gatewright_e2e::{
    Value, api,
    costly::{self, Tenant},
    json, merged, text,
};
use k8s_openapi::jiff::Timestamp;

/// Names the file, in the child.
pub const VARIABLE: &str = "COST_SCRIPT";

/// 1 GiB of address space, and a minute.
const CAPPED: &str = r#"ulimit -v 1048576 && ulimit -t 60 && exec "$0""#;

const PLATFORM: &str = "platform";
const TENANT: &str = "tenant";

pub fn tenant(seed: u8) -> Tenant {
    Tenant::new(seed, TENANT, PLATFORM)
}

/// Of one batch, from its text to translated configuration.
pub struct Cost {
    pub milliseconds: f64,
    /// The longest that other tasks would have waited.
    pub hold: f64,
    /// In MiB, as is the peak.
    pub rise: f64,
    pub peak: f64,
    /// What became of the batch's last object: `served`, the limit that refused it, or a complaint.
    pub fate: String,
}

impl Cost {
    pub fn is_served(&self) -> bool {
        self.fate == "served"
    }

    pub fn is_over_limit(&self) -> bool {
        self.fate.starts_with("limits.")
    }

    fn parse(line: &str) -> Self {
        let (milliseconds, hold, rise, peak, fate) = serde_json::from_str(line).unwrap();
        Self {
            milliseconds,
            hold,
            rise,
            peak,
            fate,
        }
    }
}

/// The shared Gateway, and the Service that routes go to.
fn platform() -> Vec<Value> {
    let class = json!({ "controllerName": "gatewright.dev/controller" });
    let gateway = merged(
        costly::open_to_all(),
        json!({ "gatewayClassName": PLATFORM }),
    );
    let service = json!({ "ports": [{ "port": 80 }] });
    vec![
        api::object("GatewayClass", "", PLATFORM, json!({ "spec": class })),
        api::object(
            "Gateway",
            PLATFORM,
            costly::GATEWAY,
            json!({ "spec": gateway }),
        ),
        api::object("Service", TENANT, "echo", json!({ "spec": service })),
    ]
}

/// Returns the cost of each batch. The first starts from the platform's objects alone.
pub fn run(batches: Vec<Vec<Value>>) -> Result<Vec<Cost>, String> {
    let name = format!("cost-{}", std::process::id());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    write(&path, [platform()].into_iter().chain(batches));
    let output = Command::new("sh")
        .args(["-c", CAPPED])
        .arg(std::env::current_exe().unwrap())
        .env(VARIABLE, &path)
        .output()
        .unwrap();
    fs::remove_file(path).unwrap();
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{} {}", output.status, errors.trim()));
    }
    let lines = String::from_utf8(output.stdout).unwrap();
    Ok(lines.lines().skip(1).map(Cost::parse).collect())
}

/// A line is `KIND NAMESPACE NAME JSON`, and an empty one ends a batch.
fn write(path: &Path, batches: impl Iterator<Item = Vec<Value>>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let mut serial = 0;
    let mut created = std::collections::HashMap::new();
    for batch in batches {
        for mut object in batch {
            serial += 1;
            let (kind, name) = (text(&object, &["kind"]), api::name(&object));
            let subject = format!(
                "{kind} {} {name}",
                text(&object, &["metadata", "namespace"])
            );
            // As the API server would. Budgets go to the oldest.
            let first = *created.entry(subject.clone()).or_insert(serial);
            let metadata = &mut object["metadata"];
            metadata["creationTimestamp"] =
                Timestamp::from_second(first).unwrap().to_string().into();
            metadata["uid"] = format!("{first:036}").into();
            metadata["resourceVersion"] = serial.to_string().into();
            metadata["generation"] = serial.into();
            writeln!(file, "{subject} {object}").unwrap();
        }
        writeln!(file).unwrap();
    }
    file.flush().unwrap();
}
