//! Describes Envoy's messages, so that an EnvoyPatchPolicy can edit them as JSON. `envoy-types` has
//! the `.proto` files that it was generated from, but no descriptors.
//! It also sets the order in which a release is linked.

mod layout;
mod source;

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;
use protox::file::{File, FileResolver, GoogleFileResolver};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Inside the crate's `proto` folder.
const ROOTS: [&str; 7] = [
    "data-plane-api",
    "cel-spec/proto",
    "client_model",
    "googleapis",
    "opentelemetry-proto",
    "protoc-gen-validate",
    "xds",
];

/// What a resource can hold. The files that these import come with them.
const WANTED: [&str; 4] = [
    "data-plane-api/envoy/config",
    "data-plane-api/envoy/extensions",
    "data-plane-api/envoy/type",
    "xds/xds/type",
];

/// Packages with these names exist at several levels. Unlike protoc, protox looks in those that a
/// file does not import too, and finds the wrong one.
const AMBIGUOUS: [&str; 2] = [".common.", ".config."];

/// Spells out each name that starts with an ambiguous part of an imported package.
fn with_full_names(source: &str) -> String {
    let imports = source.lines().filter_map(|it| it.strip_prefix("import \""));
    let mut spelt = source.to_owned();
    for (folder, _) in imports.filter_map(|path| path.rsplit_once('/')) {
        let package = format!(".{}.", folder.replace('/', "."));
        for start in AMBIGUOUS.iter().filter_map(|part| package.find(part)) {
            let short = &package[start + 1..];
            spelt = spelt.replace(&format!(" {short}"), &format!(" {package}"));
        }
    }
    spelt
}

/// The folders where imports start.
struct Roots(Vec<PathBuf>);

impl FileResolver for Roots {
    fn resolve_path(&self, path: &Path) -> Option<String> {
        let name = self
            .0
            .iter()
            .find_map(|root| path.strip_prefix(root).ok())?;
        Some(name.to_str()?.replace('\\', "/"))
    }

    fn open_file(&self, name: &str) -> std::result::Result<File, protox::Error> {
        let read = |root: &PathBuf| fs::read_to_string(root.join(name)).ok();
        match self.0.iter().find_map(read) {
            Some(source) => File::from_source(name, &with_full_names(&source)),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build");
    println!("cargo::rerun-if-changed=Cargo.lock");
    layout::keep_seldom_code_apart()?;
    let protos = source::crate_folder("envoy-types")?.join("proto");
    let mut roots = Vec::from(ROOTS.map(|root| protos.join(root)));
    roots.push("build".into());
    let mut files = Vec::new();
    add_files(Path::new("build"), &mut files)?;
    for folder in WANTED {
        add_files(&protos.join(folder), &mut files)?;
    }
    files.sort();
    // Without comments and annotations, which would be most of it.
    let descriptors = protox::Compiler::with_file_resolver(Roots(roots))
        .include_imports(true)
        .open_files(files)?
        .file_descriptor_set();
    let output = PathBuf::from(env::var("OUT_DIR")?).join("envoy.descriptors");
    Ok(fs::write(output, descriptors.encode_to_vec())?)
}

fn add_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            add_files(&path, files)?;
        } else if path.extension().is_some_and(|end| end == "proto") {
            files.push(path);
        }
    }
    Ok(())
}
