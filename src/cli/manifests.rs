//! Reads manifests as people have them, and can say on which line a field is.

use std::{
    collections::BTreeMap,
    fmt,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::{
    api::{Kind, ObjectKey, crd},
    json::{
        text, {self},
    },
    yaml,
};

const MAX_FILE: u64 = 32 << 20;

/// The objects of the kinds that we read. A later one replaces an earlier one of the same name.
#[derive(Default)]
pub struct Manifests {
    pub objects: BTreeMap<(Kind, ObjectKey), Manifest>,
}

pub struct Manifest {
    pub object: Value,
    document: Arc<Document>,
    /// Its place in a list, such as `items[2].`.
    prefix: String,
}

struct Document {
    file: Arc<str>,
    /// How many lines of the file come before it.
    offset: usize,
    text: String,
}

impl Manifests {
    pub fn read(paths: &[PathBuf], namespace: &str) -> anyhow::Result<Self> {
        let mut manifests = Self::default();
        for path in paths {
            manifests
                .add_path(path, namespace)
                .with_context(|| format!("cannot read {}", path.display()))
                .map_err(|error| {
                    // A parse error names its file already.
                    if error.root_cause().is::<std::io::Error>() {
                        error
                    } else {
                        anyhow!("{}", error.root_cause())
                    }
                })?;
        }
        manifests.reject_typos()?;
        Ok(manifests)
    }

    fn add_path(&mut self, path: &Path, namespace: &str) -> anyhow::Result<()> {
        if path.is_dir() {
            let mut entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries
                .into_iter()
                .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            {
                let is_manifest = entry.path().extension().is_some_and(|extension| {
                    ["yaml", "yml", "json"]
                        .iter()
                        .any(|known| extension.eq_ignore_ascii_case(known))
                });
                // A link to a folder is not followed, since it could lead back here.
                if entry.file_type()?.is_dir() || (is_manifest && entry.path().is_file()) {
                    self.add_path(&entry.path(), namespace)?;
                }
            }
            return Ok(());
        }
        let is_stdin = path == Path::new("-");
        let source: Box<dyn Read> = if is_stdin {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(path)?)
        };
        let mut bytes = Vec::new();
        source.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
        self.add(
            &if is_stdin {
                "<stdin>".into()
            } else {
                path.display().to_string()
            },
            &bytes,
            namespace,
        )
    }

    /// Adds the objects in one file's content.
    pub fn add(&mut self, file: &str, bytes: &[u8], namespace: &str) -> anyhow::Result<()> {
        if bytes.len() as u64 > MAX_FILE {
            bail!("{file}: larger than {} MiB", MAX_FILE >> 20);
        }
        let content = decode_text(bytes)
            .map_err(|line| anyhow!("{file}:{line}: not UTF-8 or UTF-16 text"))?;
        for document in split(file.into(), &content) {
            // Any JSON is YAML in theory, but tabs and surrogate pairs trip YAML parsers.
            let as_json = serde_json::from_str(&document.text)
                .ok()
                .filter(|value| yaml::depth(value) <= yaml::MAX_DEPTH);
            let value = as_json
                .map_or_else(|| yaml::parse(&document.text), Ok)
                .map_err(|error| {
                    anyhow!("{file}:{}: {}", document.offset + error.line, error.message)
                })?;
            self.add_value(value, &Arc::new(document), String::new(), namespace)?;
        }
        Ok(())
    }

    fn add_value(
        &mut self,
        mut object: Value,
        document: &Arc<Document>,
        prefix: String,
        namespace: &str,
    ) -> anyhow::Result<()> {
        let is_list = text(&object, &["kind"]).ends_with("List") && object["items"].is_array();
        if is_list || object.is_array() {
            let (field, items) = if is_list {
                ("items", object["items"].take())
            } else {
                ("", object)
            };
            let Value::Array(items) = items else {
                return Ok(());
            };
            return items.into_iter().enumerate().try_for_each(|(index, item)| {
                self.add_value(
                    item,
                    document,
                    format!("{prefix}{field}[{index}]."),
                    namespace,
                )
            });
        }
        let (api_version, kind_name) = (text(&object, &["apiVersion"]), text(&object, &["kind"]));
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let kind = Kind::find(group, kind_name).filter(|kind| {
            kind.is_custom()
                || matches!(
                    kind,
                    Kind::Namespace | Kind::Service | Kind::Secret | Kind::ConfigMap
                )
        });
        let lacks_version = api_version.is_empty()
            && matches!(kind_name, "Gateway" | "GatewayClass" | "EnvoyProxy");
        let is_text = !object.is_object() && !object.is_null();
        drop_nulls(&mut object);
        let mut manifest = Manifest {
            object,
            document: document.clone(),
            prefix,
        };
        let Some(kind) = kind else {
            return match (lacks_version, is_text) {
                (true, _) => Err(manifest.error("apiVersion: required")),
                (_, true) => Err(anyhow!(
                    "{}:{}: not a Kubernetes object",
                    document.file,
                    document.offset + 1
                )),
                _ => Ok(()),
            };
        };
        let own = ObjectKey::of(&manifest.object);
        if kind.is_custom() && !own.has_valid_name() {
            return Err(manifest.error("metadata.name: required, as a string of lower-case letters, digits, dots and hyphens"));
        }
        if kind.is_custom()
            && (!(own.namespace.is_empty() || ObjectKey::global(&own.namespace).has_valid_name())
                || !matches!(
                    manifest.object["metadata"]["namespace"],
                    Value::Null | Value::String(_)
                ))
        {
            return Err(manifest.error("metadata.namespace: not a namespace's name"));
        }
        let namespace = if !kind.is_namespaced() {
            ""
        } else if own.namespace.is_empty() {
            namespace
        } else {
            &own.namespace
        };
        json::set(&mut manifest.object, &["metadata", "namespace"], namespace);
        if kind == Kind::Namespace {
            json::set(
                &mut manifest.object,
                &["metadata", "labels", "kubernetes.io/metadata.name"],
                &*own.name,
            );
        }
        self.objects
            .insert((kind, ObjectKey::new(namespace, &own.name)), manifest);
        Ok(())
    }

    /// As the API server would.
    fn reject_typos(&self) -> anyhow::Result<()> {
        let schema = std::cell::LazyCell::new(crd::envoy_proxy_schema);
        for (_, manifest) in self
            .objects
            .iter()
            .filter(|((kind, _), _)| *kind == Kind::EnvoyProxy)
        {
            if let Some(path) = crd::unknown_field(&schema, &manifest.object["spec"], "spec") {
                return Err(manifest.error(&format!("{path}: unknown field")));
            }
        }
        Ok(())
    }
}

impl Manifest {
    /// `message` starts with the path of the field that it is about.
    pub fn error(&self, message: &str) -> anyhow::Error {
        let path = format!(
            "{}{}",
            self.prefix,
            message.split(": ").next().unwrap_or_default()
        );
        let mut line = 1;
        let mut node =
            serde_saphyr::from_str::<Lines>(&self.document.text).unwrap_or(Lines(Vec::new()));
        for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let Some((_, found, inner)) = node.0.into_iter().find(|(name, ..)| name == step) else {
                break;
            };
            (line, node) = (found, inner);
        }
        let (kind, key) = (text(&self.object, &["kind"]), ObjectKey::of(&self.object));
        anyhow!(
            "{}:{}: {}: {message}",
            self.document.file,
            self.document.offset + line,
            format!("{kind} {key}").trim_end_matches([' ', '/'])
        )
    }
}

/// The API server treats a null as an absent field, except in a patch, where it deletes one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields
                .iter_mut()
                .filter(|(name, _)| *name != "value")
                .for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The error is the line of the first bad byte. UTF-16 is what PowerShell's `>` writes.
fn decode_text(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
            .ok_or(1_usize)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => std::str::from_utf8(bytes)
            .map_err(|error| {
                1 + bytes[..error.valid_up_to()]
                    .iter()
                    .filter(|byte| **byte == b'\n')
                    .count()
            })?
            .to_owned(),
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn split(file: Arc<str>, content: &str) -> Vec<Document> {
    let mut documents = vec![Document {
        file: file.clone(),
        offset: 0,
        text: String::new(),
    }];
    let mut after_json = false;
    for (number, line) in content.split_inclusive('\n').enumerate() {
        // Concatenated files each bring their own byte order mark.
        let line = line.trim_start_matches('\u{feff}');
        let marker = line
            .strip_prefix("---")
            .or(line.strip_prefix("..."))
            .filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        // `jq` writes objects one after another, with no marker.
        if marker.is_some() || (after_json && line.starts_with('{')) {
            documents.push(Document {
                file: file.clone(),
                offset: number,
                text: String::new(),
            });
        }
        let Some(document) = documents.last_mut() else {
            continue;
        };
        let is_directive = line.starts_with('%') && !document.text.contains(':');
        document.text.push_str(if is_directive {
            "\n"
        } else {
            marker.map_or(line, |rest| rest.trim_start_matches([' ', '\t']))
        });
        if !line.trim().is_empty() {
            after_json = line.starts_with(['{', '}']) && line.trim_end().ends_with('}');
        }
    }
    documents.retain(|document| {
        document
            .text
            .lines()
            .any(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
    });
    documents
}

/// The line of each key or item, as a tree.
struct Lines(Vec<(String, usize, Lines)>);

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Lines(Vec::new()))
    }
}

macro_rules! leaves {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = map.next_entry::<Spanned<String>, Lines>()? {
            self.0
                .push((key.value, key.referenced.line() as usize, inner));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut sequence: A) -> Result<Self, A::Error> {
        while let Some(item) = sequence.next_element::<Spanned<Lines>>()? {
            self.0.push((
                self.0.len().to_string(),
                item.referenced.line() as usize,
                item.value,
            ));
        }
        Ok(self)
    }
}
