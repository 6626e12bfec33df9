//! Files for modules, within budgets. They have no names, so nothing is ever left behind.

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};

use crate::{json::hex, limits::Size, model::MAX_MODULE};

/// For all namespaces. The chart's volume is a little larger.
const TOTAL: Size = Size(1 << 30);

pub struct Disk {
    /// For each namespace.
    budget: Size,
    used: Mutex<HashMap<Arc<str>, usize>>,
}

impl Disk {
    pub fn new(budget: Size) -> Arc<Self> {
        Arc::new(Self {
            budget,
            used: Mutex::default(),
        })
    }

    fn used(&self) -> MutexGuard<'_, HashMap<Arc<str>, usize>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It blocks.
    pub fn create(self: &Arc<Self>, namespace: &Arc<str>) -> io::Result<Draft> {
        let path = env::temp_dir().join(format!("gatewright-module-{:x}", fastrand::u128(..)));
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(0o600);
        let file = options.open(&path).map_err(unwritable)?;
        fs::remove_file(path).map_err(unwritable)?;
        Ok(Draft {
            file,
            hash: Sha256::new(),
            room: Room {
                disk: self.clone(),
                namespace: namespace.clone(),
                bytes: 0,
            },
        })
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is for map_err")]
fn unwritable(error: io::Error) -> io::Error {
    io::Error::other(format!("the controller cannot write it to disk: {error}"))
}

/// One file's share of the budgets.
struct Room {
    disk: Arc<Disk>,
    namespace: Arc<str>,
    bytes: usize,
}

impl Room {
    fn grow(&mut self, more: usize) -> Result<(), String> {
        let (mut used, budget) = (self.disk.used(), self.disk.budget);
        if self.bytes + more > MAX_MODULE {
            return Err(format!("it has more than {}", Size(MAX_MODULE)));
        }
        if used.get(&self.namespace).unwrap_or(&0) + more > budget.0 {
            return Err(format!(
                "its namespace's modules would have more than {budget}; the installer can raise limits.modules"
            ));
        }
        if used.values().sum::<usize>() + more > TOTAL.0 {
            return Err(format!("all modules would have more than {TOTAL}"));
        }
        *used.entry(self.namespace.clone()).or_default() += more;
        self.bytes += more;
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut used = self.disk.used();
        if let Some(bytes) = used.get_mut(&self.namespace) {
            *bytes -= self.bytes;
        }
        used.retain(|_, bytes| *bytes > 0);
    }
}

/// A file that is being written, which blocks. Its errors are fit for status.
pub struct Draft {
    file: File,
    hash: Sha256,
    room: Room,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room.grow(bytes.len()).map_err(io::Error::other)?;
        self.file.write_all(bytes).map_err(unwritable)?;
        self.hash.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Draft {
    pub fn finish(self) -> Stored {
        Stored {
            file: Arc::new(self.file),
            sha256: hex(self.hash, 64),
            _room: self.room,
        }
    }
}

pub struct Stored {
    pub file: Arc<File>,
    pub sha256: String,
    _room: Room,
}

/// Runs what blocks on another thread.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let result = tokio::task::spawn_blocking(work).await;
    let result = result.map_err(|error| error.to_string())?;
    result.map_err(|error| error.to_string())
}
