//! Holds output that was found newest first, until it can be printed oldest first.

use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

/// More than this goes to a temporary file, which has no name.
const MAX_IN_MEMORY: usize = 16 << 20;

pub struct Stack {
    texts: SpooledTempFile,
    lengths: Vec<u64>,
}

impl Stack {
    pub fn new() -> Self {
        Self { texts: SpooledTempFile::new(MAX_IN_MEMORY), lengths: vec![] }
    }

    pub fn push(&mut self, text: &str) -> io::Result<()> {
        self.lengths.push(text.len() as u64);
        self.texts.write_all(text.as_bytes()).map_err(|error| {
            let directory = tempfile::env::temp_dir();
            io::Error::other(format!("{} cannot hold it meanwhile: {error}", directory.display()))
        })
    }

    /// The last that was pushed comes first.
    pub fn write_to(mut self, out: &mut dyn Write) -> io::Result<()> {
        let (mut end, mut text) = (self.texts.stream_position()?, vec![]);
        while let Some(length) = self.lengths.pop() {
            end = self.texts.seek(SeekFrom::Start(end - length))?;
            text.resize(length as usize, 0);
            self.texts.read_exact(&mut text)?;
            out.write_all(&text)?;
        }
        out.flush()
    }
}
