//! Someone who follows the recipes, and notes which commands and examples they have tried.

use std::{collections::BTreeSet, fmt::Write};

use gatewright::{api::ObjectKey, model::ProxyId};
use gatewright_e2e::*;

use super::SYSTEM;
use crate::manual::{
    Shell, commands, remove_definitions, remove_namespace, restore_our_definitions,
};

pub struct Reader {
    pub shell: Shell,
    /// The quickstart's.
    pub gateway: Gateway,
    /// Shell commands that set the variables which the pages ask for.
    exports: String,
    /// The pages' blocks of commands that have been taken to be run.
    tried: BTreeSet<String>,
    /// The files that kubectl has applied.
    applied: BTreeSet<String>,
    /// The names of other projects' CRDs, to remove at the end.
    borrowed: Vec<String>,
}

impl Reader {
    pub fn with_an_empty_cluster() -> Self {
        let id = ProxyId::Gateway(ObjectKey::new("default", "eg"));
        let mut reader = Self {
            shell: Shell::new(""),
            gateway: Gateway {
                ns: "default".into(),
                name: "eg".into(),
                class: "gatewright".into(),
                home: "default".into(),
                proxy: id.hashed_name(),
                labels: id.label_selector(),
            },
            exports: String::new(),
            tried: BTreeSet::new(),
            applied: BTreeSet::new(),
            borrowed: Vec::new(),
        };
        // The cluster can download nothing. The release's admission policy is left out, as it
        // would forbid the older CRDs that another test installs.
        reader.run(
            r#"for file in "$E2E_CRDS"/gateway.networking.k8s.io_*.yaml; do
                 [[ $file = *_vap_* ]] || { echo ---; cat "$file"; }
               done > standard-install.yaml
               kubectl delete --ignore-not-found -f standard-install.yaml"#,
        );
        remove_definitions();
        // For a `.curlrc` that stands in for DNS and the system's roots.
        reader.export("CURL_HOME", ".");
        reader
    }

    pub fn export(&mut self, name: &str, value: &str) {
        writeln!(self.exports, "export {name}='{value}'").unwrap();
    }

    /// The block of commands that contains `text`, for the caller to run.
    pub fn block(&mut self, page: &str, text: &str) -> String {
        let block = commands(&format!("docs/recipes/{page}.md"), text);
        self.tried.insert(block.clone());
        block
    }

    /// Runs the page's block that contains `text`, as it is written.
    #[track_caller]
    pub fn follow(&mut self, page: &str, text: &str) -> String {
        let block = self.block(page, text);
        let output = self.run(&block);
        let writes = block
            .lines()
            .filter(|line| line.starts_with("kubectl apply") || line.starts_with("kubectl patch"));
        self.applied
            .extend(writes.flat_map(str::split_whitespace).map(str::to_owned));
        output
    }

    /// Runs a block that only reads until it prints `part`, as a change takes a moment to arrive.
    #[track_caller]
    pub fn follow_until(&mut self, page: &str, text: &str, part: &str) -> String {
        let block = self.block(page, text);
        self.run_until(&block, part)
    }

    #[track_caller]
    pub fn run_until(&self, script: &str, part: &str) -> String {
        wait_for(&format!("`{script}` to print {part}"), || {
            Some(self.try_run(script).1).filter(|output| output.contains(part))
        })
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell.run(&format!("{}{script}", self.exports))
    }

    pub fn try_run(&self, script: &str) -> (i32, String) {
        self.shell.try_run(&format!("{}{script}", self.exports))
    }

    pub fn write(&self, file: &str, content: &str) {
        std::fs::write(format!("{}/{file}", self.shell.folder), content).unwrap();
    }

    /// Installs another project's CRD, from a file in its Go module.
    pub fn install_definition(&mut self, module: &str, file: &str) {
        let names = definitions::apply_files(&format!("{}/{file}", setting(module)));
        self.borrowed.extend(names);
    }

    /// Every example has been applied, every command run, and every excerpt is from an example.
    pub fn assert_nothing_is_untried(&self) {
        let files = |folder| run("find", &[folder, "-type", "f"], "");
        let mut examples = String::new();
        for file in files("examples").lines() {
            assert!(self.applied.contains(file), "no recipe applies {file}");
            examples += &run("cat", &[file], "");
        }
        for page in files("docs/recipes").lines() {
            for block in blocks(page, "sh") {
                assert!(self.tried.contains(&block), "{page}: not run:\n{block}");
            }
            for block in blocks(page, "yaml") {
                assert!(examples.contains(&block), "{page}: in no example:\n{block}");
            }
        }
    }
}

/// A page's fenced blocks in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = run("cat", &[page], "");
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(str::to_owned)
        .collect()
}

/// Leaves the cluster as the other tests expect it.
impl Drop for Reader {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let report = format!(
                "kubectl get pods,gateways,httproutes -A; gatewright status
                 kubectl logs --namespace {SYSTEM} deployment/gatewright --tail 50"
            );
            eprintln!("{}", self.try_run(&report).1);
        }
        self.try_run(&format!(
            "set +e
             kubectl apply --server-side -f standard-install.yaml
             kubectl delete gateways,httproutes,secrets --all
             kubectl delete -f examples/quickstart.yaml
             helm uninstall gatewright --namespace {SYSTEM}
             kubectl delete deployments,replicasets,pods --all --force"
        ));
        for name in &self.borrowed {
            definitions::remove(name);
        }
        restore_our_definitions();
        remove_namespace(SYSTEM);
    }
}
