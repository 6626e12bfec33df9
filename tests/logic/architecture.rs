//! Modules depend on each other only as the table in `docs/architecture.md` says.

use std::{fs, path::Path};

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// The first segment of each path in `crate::a` or `crate::{a::b, c}`.
fn used_modules(source: &str) -> Vec<String> {
    let mut used = Vec::new();
    for rest in source.split("crate::").skip(1) {
        let word = |text: &str| {
            text.trim_start()
                .chars()
                .take_while(|c| c.is_alphanumeric() || *c == '_')
                .collect::<String>()
        };
        let mut depth = 0;
        used.push(word(rest));
        for (index, c) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match depth {
                0 => break,
                1 if c == '{' || c == ',' => used.push(word(&rest[index + 1..])),
                _ => {}
            }
        }
    }
    used.retain(|module| !module.is_empty());
    used
}

#[test]
fn modules_use_only_what_the_architecture_allows() {
    let table = fs::read_to_string("docs/architecture.md").unwrap();
    let modules = fs::read_dir("src")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("lib.rs") && !path.ends_with("main.rs"));
    for path in modules {
        let module = path.file_stem().unwrap().to_str().unwrap();
        let row = table
            .lines()
            .find(|line| line.starts_with(&format!("| `{module}`")))
            .unwrap_or_else(|| panic!("{module} is not in the table"));
        let is_above =
            |used: &str| table[..table.find(row).unwrap()].contains(&format!("| `{used}`"));
        let allowed = row.split('|').nth(3).unwrap();
        for used in used_modules(&sources(&path)) {
            assert!(
                used == module
                    || allowed.contains(&used)
                    || (allowed.contains("all above") && is_above(&used)),
                "{module} uses {used}"
            );
        }
    }
}
