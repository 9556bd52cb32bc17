//! Compresses JSON Lines. Each codec allows a file of several members, so each chunk makes its own.

use std::io::{self, Read};

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineCodec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl std::str::FromStr for LineCodec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "none" => Self::None,
            "gzip" => Self::Gzip,
            "zstd" => Self::Zstd,
            "bzip2" => Self::Bzip2,
            "xz" => Self::Xz,
            _ => return Err(Error::Usage(format!("JSON Lines cannot be compressed with {name:?}"))),
        })
    }
}

impl LineCodec {
    pub(super) fn compress(self, text: Vec<u8>) -> io::Result<Vec<u8>> {
        let mut member = Vec::new();
        match self {
            Self::None => return Ok(text),
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                return compressor.compress(&text);
            }
            Self::Gzip => flate2::bufread::GzEncoder::new(&*text, flate2::Compression::new(2)).read_to_end(&mut member),
            Self::Bzip2 => bzip2::bufread::BzEncoder::new(&*text, bzip2::Compression::best()).read_to_end(&mut member),
            Self::Xz => liblzma::bufread::XzEncoder::new(&*text, 1).read_to_end(&mut member),
        }?;
        Ok(member)
    }
}
