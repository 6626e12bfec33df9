//! One attempt to get a module, and the checks of what came.

use std::{os::unix::fs::FileExt, sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{
    disk::{Disk, Stored, aside},
    oci,
    web::{Allows, Web, successful},
};
use crate::model::{ModuleFormat, ModuleSource, Origin};

pub const TIMEOUT: Duration = Duration::from_mins(2);

/// The error is fit for status, and quotes nothing that the server said.
pub async fn module(
    source: &ModuleSource,
    disk: &Arc<Disk>,
    allows: Allows<'_>,
) -> Result<Stored, String> {
    let web = Web {
        source,
        disk,
        allows,
    };
    let late = |_| format!("it takes more than {} s", TIMEOUT.as_secs());
    timeout(TIMEOUT, checked(&web)).await.map_err(late)?
}

async fn checked(web: &Web<'_>) -> Result<Stored, String> {
    let name = &web.source.name;
    match &name.origin {
        Origin::Image(image) => in_format(oci::pull(web, image).await?, name.format).await,
        Origin::Url(url) => {
            let response = successful(web.get(url, None).await?)?;
            let (saved, unpacker) = (web.save(response).await?, web.unpacker());
            let module = aside(move || unpacker.download(saved)).await?;
            let module = in_format(module, name.format).await?;
            match &name.sha256 {
                Some(wanted) if *wanted != module.sha256 => {
                    Err(format!("its sha256 is {}, not {wanted}", module.sha256))
                }
                _ => Ok(module),
            }
        }
    }
}

/// Or a policy could have any page that the controller reaches handed to a proxy.
async fn in_format(module: Stored, format: ModuleFormat) -> Result<Stored, String> {
    let (magic, what) = match format {
        ModuleFormat::Wasm => (b"\0asm", "a Wasm module"),
        ModuleFormat::SharedLibrary => (b"\x7fELF", "a shared library"),
    };
    let file = module.file.clone();
    let start = aside(move || {
        let mut start = [0; 4];
        file.read_exact_at(&mut start, 0).map(|()| start)
    });
    if start.await.as_ref() == Ok(magic) {
        Ok(module)
    } else {
        Err(format!("it is not {what}"))
    }
}
