//! Takes a module out of gzip and tar. All of this blocks.

use std::{
    io::{self, BufReader, Read, Seek},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use flate2::bufread::MultiGzDecoder;

use super::disk::{Disk, Stored};
use crate::model::MAX_MODULE;

/// How much of an archive is looked through.
const MAX_UNPACKED: u64 = 2 * MAX_MODULE as u64;

/// Where a file says what it is, and with which bytes.
const GZIP: (u64, &[u8]) = (0, b"\x1f\x8b");
const TAR: (u64, &[u8]) = (257, b"ustar");

pub struct Unpacker {
    pub disk: Arc<Disk>,
    pub namespace: Arc<str>,
}

fn is(stored: &Stored, (offset, magic): (u64, &[u8])) -> bool {
    let mut found = vec![0; magic.len()];
    stored.file.read_exact_at(&mut found, offset).is_ok() && found == magic
}

fn content(stored: &Stored) -> io::Result<Box<dyn Read + '_>> {
    let mut file = BufReader::new(&*stored.file);
    file.rewind()?;
    Ok(if is(stored, GZIP) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

impl Unpacker {
    /// A URL may lead to the module, to an archive whose first file it is, or to either in gzip.
    pub fn download(&self, mut stored: Stored) -> io::Result<Stored> {
        if is(&stored, GZIP) {
            let mut draft = self.disk.create(&self.namespace)?;
            io::copy(&mut content(&stored)?, &mut draft)?;
            stored = draft.finish();
        }
        if !is(&stored, TAR) {
            return Ok(stored);
        }
        let first = self.find(&stored, |_| true)?;
        first.ok_or_else(|| io::Error::other("it is an archive with no file"))
    }

    /// The first file with a wanted path, in a tar archive that may be in gzip.
    pub fn find(&self, tar: &Stored, is_wanted: fn(&Path) -> bool) -> io::Result<Option<Stored>> {
        let mut archive = tar::Archive::new(content(tar)?.take(MAX_UNPACKED));
        // Otherwise a long name would be read into memory, however long.
        for entry in archive.entries()?.raw(true) {
            let Ok(mut entry) = entry else { break };
            let is_it = entry.path().is_ok_and(|path| is_wanted(&path));
            if is_it && entry.header().entry_type().is_file() {
                let mut draft = self.disk.create(&self.namespace)?;
                if io::copy(&mut entry, &mut draft)? == entry.size() {
                    return Ok(Some(draft.finish()));
                }
            }
        }
        Ok(None)
    }
}
