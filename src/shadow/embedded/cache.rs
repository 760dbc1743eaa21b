//! Tools' vectors on disk, so that an encoder that is loaded again need not read the tools again.
//!
//! A file holds the vectors of one tool or of its written examples, and is named after its texts and the encoder. No user's words come here.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::vectors::{Vector, Vectors};
use crate::routing::short_hash;
use crate::system::files;

/// A file that has not been used for this long is deleted.
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Cache {
    folder: PathBuf,
    /// It differs between encoders, since it is made from a vector.
    mark: String,
    width: usize,
}

fn bytes_of(vectors: &[Vector]) -> Vec<u8> {
    vectors.iter().flat_map(|vector| vector.values.iter()).flat_map(|value| value.to_le_bytes()).collect()
}

/// The vectors of each group of texts. The groups that are not on disk are encoded together.
pub fn read_or_encode(
    cache: Option<&Cache>,
    vectors: &mut Vectors,
    groups: &[Vec<String>],
) -> Result<Vec<Vec<Vector>>> {
    let stored: Vec<Option<Vec<Vector>>> = groups.iter().map(|texts| cache?.read(texts)).collect();
    let lacking = groups.iter().zip(&stored).filter(|(_, stored)| stored.is_none()).flat_map(|(texts, _)| texts);
    let mut encoded = vectors.of(&lacking.collect::<Vec<_>>())?.into_iter();
    let complete = |(texts, stored): (&Vec<String>, Option<Vec<Vector>>)| {
        stored.unwrap_or_else(|| {
            let own: Vec<Vector> = encoded.by_ref().take(texts.len()).collect();
            cache.inspect(|cache| cache.write(texts, &own));
            own
        })
    };
    Ok(groups.iter().zip(stored).map(complete).collect())
}

impl Cache {
    pub fn open(folder: PathBuf, vectors: &mut Vectors) -> Result<Self> {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|file| file.modified());
            if used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT)) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let sample = vectors.of(&["List the files in a folder."])?;
        Ok(Self { folder, mark: short_hash(bytes_of(&sample)), width: sample[0].values.len() })
    }

    fn path(&self, texts: &[String]) -> PathBuf {
        self.folder.join(short_hash(format!("{} {texts:?}", self.mark)))
    }

    /// A file that is cut short or damaged counts as absent.
    fn read(&self, texts: &[String]) -> Option<Vec<Vector>> {
        let (mut file, mut bytes) = (File::options().read(true).write(true).open(self.path(texts)).ok()?, Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        let _ = file.set_modified(SystemTime::now());
        let values: Vec<f32> = bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        let vectors: Vec<Vector> =
            values.chunks(self.width).map(|values| Vector { values: values.into(), is_cut: false }).collect();
        let is_whole = values.len() == texts.len() * self.width;
        (is_whole && vectors.iter().all(|vector| (vector.cosine(vector) - 1.0).abs() < 0.01)).then_some(vectors)
    }

    /// On a full disk the tool is only encoded again next time.
    fn write(&self, texts: &[String], vectors: &[Vector]) {
        let create = files::create_private_dir(&self.folder).and_then(|()| File::create(self.path(texts)));
        let _ = create.and_then(|mut file| file.write_all(&bytes_of(vectors)));
    }
}
