//! A text file, perhaps gzipped, as UTF-8.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use marketkit_core::Result;

use super::limits::unreadable;

const BLOCK: u64 = 1 << 16;

pub(super) struct TextFile {
    path: PathBuf,
    pub gzipped: bool,
    pub encoding: &'static Encoding,
}

impl TextFile {
    pub fn open(path: &Path, gzipped: bool, label: Option<&str>) -> Result<Self> {
        let file = Self {
            path: path.into(),
            gzipped,
            encoding: UTF_8,
        };
        let label = match label {
            Some(label) => label,
            None => csv_nose::detect_encoding(&file.non_ascii_sample().map_err(unreadable)?).name,
        };
        Ok(Self {
            encoding: Encoding::for_label(label.as_bytes()).unwrap_or(UTF_8),
            ..file
        })
    }

    pub fn reader(&self) -> Result<impl BufRead> {
        let bytes = self.bytes().map_err(unreadable)?;
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding))
            .strip_bom(true)
            .build_with_buffer(bytes, vec![0; BLOCK as usize]);
        Ok(BufReader::with_capacity(
            BLOCK as usize,
            decoded.map_err(unreadable)?,
        ))
    }

    pub fn head(&self) -> Result<String> {
        let mut head = Vec::new();
        self.reader()?
            .take(BLOCK)
            .read_to_end(&mut head)
            .map_err(unreadable)?;
        Ok(String::from_utf8_lossy(&head).into_owned())
    }

    fn bytes(&self) -> io::Result<Box<dyn Read>> {
        let file = File::open(&self.path)?;
        Ok(if self.gzipped {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        })
    }

    /// The first blocks that are not plain ASCII. An export's first accent can be a million rows
    /// down.
    fn non_ascii_sample(&self) -> io::Result<Vec<u8>> {
        let mut bytes = BufReader::with_capacity(BLOCK as usize, self.bytes()?);
        let mut sample = Vec::new();
        while sample.len() < 4 * BLOCK as usize {
            while let plain @ [_, ..] = bytes.fill_buf()?
                && plain.is_ascii()
            {
                let length = plain.len();
                bytes.consume(length);
            }
            if bytes.by_ref().take(BLOCK).read_to_end(&mut sample)? == 0 {
                break;
            }
            bytes.by_ref().take(BLOCK).read_until(b'\n', &mut sample)?;
        }
        Ok(sample)
    }
}
