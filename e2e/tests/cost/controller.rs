//! The child process: the controller's engine and translation, with a file for an API server.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use gatewright::{
    api::{Kind, ObjectKey, backend::Material},
    model::{Condition, Installation, ProxyId},
    render,
    resolve::{Engine, Fetched},
    xds::{Config, Type},
};
use gatewright_e2e::{Value, json};

use crate::process;

type Subject = (Kind, ObjectKey);

struct Controller {
    engine: Engine,
    configs: HashMap<ProxyId, Config>,
    script: BufReader<File>,
    /// Where in the script the latest version of each object is that may be asked for.
    offsets: HashMap<Subject, u64>,
    holds: Holds,
}

/// The stretches in which the controller would let no other task run, in milliseconds of CPU.
struct Holds {
    last_end: f64,
    longest: f64,
}

impl Holds {
    fn start() -> Self {
        Self {
            last_end: process::cpu_milliseconds(),
            longest: 0.0,
        }
    }

    fn end_one(&mut self) {
        let now = process::cpu_milliseconds();
        self.longest = self.longest.max(now - self.last_end);
        self.last_end = now;
    }
}

/// As the controller's.
const TURN: Duration = Duration::from_millis(10);

/// No shorter line can hold an object that the engine counts as large.
const SHORT_LINE: usize = 600;

/// Prints a line for each batch, which `script::Cost` reads.
pub fn play(path: &Path) {
    let open = || BufReader::new(File::open(path).unwrap());
    let installation =
        Installation::from_flags(&["--enable-backend", "--enable-rate-limit"]).unwrap();
    let mut controller = Controller {
        engine: Engine::new(Arc::new(installation), render::check),
        configs: HashMap::new(),
        script: open(),
        offsets: HashMap::new(),
        holds: Holds::start(),
    };
    controller.engine.hold_sparingly();
    let (mut lines, mut offset) = (open().lines().map(Result::unwrap), 0);
    loop {
        let revision = controller.revision();
        process::reset_peak();
        let (resident, started) = (process::peak_mebibytes(), process::cpu_milliseconds());
        controller.holds = Holds::start();
        let mut last = None;
        for line in lines.by_ref().take_while(|line| !line.is_empty()) {
            last = Some(controller.notify(&line, offset));
            offset += line.len() as u64 + 1;
        }
        offset += 1;
        let Some(last) = last else { return };
        controller.holds.end_one();
        controller.catch_up();
        let (peak, ended) = (process::peak_mebibytes(), process::cpu_milliseconds());
        let fate = controller.fate(&last, revision);
        let (total, hold) = (ended - started, controller.holds.longest);
        println!("{}", json!([total, hold, peak - resident, peak, fate]));
    }
}

fn split(line: &str) -> (Subject, &str) {
    let [kind, namespace, name, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("not a line of a script");
    };
    let kind = Kind::ALL.iter().find(|known| known.name() == kind);
    ((*kind.unwrap(), ObjectKey::new(namespace, name)), text)
}

fn is_material(kind: Kind) -> bool {
    matches!(kind, Kind::Secret | Kind::ConfigMap)
}

impl Controller {
    /// What a watch event does. A Secret or ConfigMap is read only if something refers to it.
    fn notify(&mut self, line: &str, offset: u64) -> Subject {
        let (subject, text) = split(line);
        let (kind, key) = &subject;
        if is_material(*kind) || line.len() > SHORT_LINE {
            self.offsets.insert(subject.clone(), offset);
        }
        if !is_material(*kind) || self.engine.refers_to(*kind, key) {
            self.put(&subject, text);
        }
        subject
    }

    fn put(&mut self, (kind, key): &Subject, text: &str) {
        let object: Value = serde_json::from_str(text).unwrap();
        if is_material(*kind) {
            let material = Material::of(&object, *kind == Kind::Secret);
            self.engine
                .put_material(*kind, key, Fetched::Found(material));
        } else {
            self.engine.put(*kind, key, Some(&object));
        }
    }

    fn fetch(&mut self, subject: &Subject) {
        let Some(&offset) = self.offsets.get(subject) else {
            let (kind, key) = subject;
            assert!(is_material(*kind), "{kind} {key} was taken for small");
            return self.engine.put_material(*kind, key, Fetched::Missing);
        };
        let mut line = String::new();
        self.script.seek(SeekFrom::Start(offset)).unwrap();
        self.script.read_line(&mut line).unwrap();
        self.put(subject, split(&line).1);
    }

    /// What is asked for arrives at once, so each proxy is translated once.
    fn catch_up(&mut self) {
        let mut changed = BTreeSet::new();
        while self.engine.is_dirty() {
            let mut turn = Instant::now();
            while self.engine.step() {
                if turn.elapsed() >= TURN {
                    self.holds.end_one();
                    turn = Instant::now();
                }
            }
            let outcome = self.engine.settle();
            changed.extend(outcome.translate);
            for subject in &outcome.fetch {
                self.holds.end_one();
                self.fetch(subject);
            }
            if !outcome.fetch.is_empty() {
                self.holds.end_one();
            }
        }
        for id in changed {
            if let Some((proxy, changes)) = self.engine.take_changes(&id)
                && let Some(settings) = &proxy.frame.settings
            {
                let config = self.configs.entry(id).or_default();
                config.update(proxy, settings, &changes, "cluster.local");
            }
        }
        self.holds.end_one();
    }

    fn revision(&self) -> u64 {
        let of_config = |config: &Config| Type::ALL.map(|r#type| config.revision(r#type));
        self.configs.values().flat_map(of_config).sum()
    }

    /// So that no figure is of an object that was merely ignored or mistaken.
    fn fate(&self, subject: &Subject, earlier_revision: u64) -> String {
        match self.complaint(subject) {
            Some(message) => match message.rfind("limits.") {
                Some(start) => message[start..].into(),
                None => message,
            },
            None if self.revision() == earlier_revision => "no effect".into(),
            None => "served".into(),
        }
    }

    fn complaint(&self, (kind, key): &Subject) -> Option<String> {
        let engine = &self.engine;
        if let Some(error) = engine.decode_error(*kind, key) {
            return Some(error.into());
        }
        let mut conditions: Vec<&Condition> = Vec::new();
        if let Some(route) = engine.route(*kind, key) {
            conditions.extend(route.parents.iter().flat_map(|(_, conditions)| conditions));
        }
        let parent = engine
            .proxy_of(*kind, key)
            .and_then(|proxy| proxy.frame.parent(*kind, key));
        if let Some(refusal) = parent.and_then(|parent| parent.refusal.as_ref()) {
            return Some(refusal.message.clone());
        }
        conditions.extend(
            engine
                .verdicts(*kind, key)
                .flat_map(|verdict| &verdict.conditions),
        );
        let is_bad =
            |condition: &&Condition| !condition.status || condition.message.contains("limits.");
        conditions
            .into_iter()
            .find(is_bad)
            .map(|condition| condition.message.to_string())
    }
}
