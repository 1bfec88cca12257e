//! Protobuf messages from the user's own `.proto` files and descriptor sets.

use std::path::{Path, PathBuf};

use prost_reflect::DescriptorPool;
use protox::file::{File, FileResolver, IncludeFileResolver};

use crate::config::read_bytes;
use crate::model::{Decoding, Failure};
use crate::payload::built_in_file;

pub fn load_messages(decoding: &Decoding) -> Result<DescriptorPool, Failure> {
    // The global pool has Google's well-known types, which a descriptor set may leave out.
    let mut pool = DescriptorPool::global();
    for path in &decoding.proto_files {
        let is_source = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("proto"));
        let descriptors = if is_source { compile(path, decoding)? } else { read_bytes(path)? };
        pool.decode_file_descriptor_set(&descriptors[..]).map_err(|error| {
            Failure::usage(format!("{} is not a usable descriptor set: {error}", path.display()))
                .caused_by(&error)
                .then("Make one with `protoc --include_imports --descriptor_set_out`.")
        })?;
    }
    Ok(pool)
}

/// The directories that imports are looked for in, before the files that registries have built in.
struct Directories(Vec<PathBuf>);

impl FileResolver for Directories {
    fn resolve_path(&self, path: &Path) -> Option<String> {
        self.0.iter().find_map(|it| IncludeFileResolver::new(it.clone()).resolve_path(path))
    }

    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.iter().map(|directory| directory.join(name)).find(|path| path.exists()) {
            Some(path) => File::from_source(name, &source(&path).map_err(protox::Error::new)?),
            None => built_in_file(name),
        }
    }
}

/// Reads a `.proto` file leniently, since bytes that are not UTF-8 do no harm in a comment.
fn source(path: &Path) -> Result<String, Failure> {
    Ok(encoding_rs::UTF_8.decode(&read_bytes(path)?).0.replace("\r\n", "\n").replace('\r', "\n"))
}

fn compile(path: &Path, decoding: &Decoding) -> Result<Vec<u8>, Failure> {
    // The compiler would report a file that cannot be read as an import that is missing.
    source(path)?;
    let directories = [&decoding.proto_paths[..], &[path.with_file_name(".")]].concat();
    let mut compiler = protox::Compiler::with_file_resolver(Directories(directories));
    match compiler.include_imports(true).open_file(path) {
        Ok(compiler) => Ok(compiler.encode_file_descriptor_set()),
        Err(error) => {
            // The debug form is the one with the file and line.
            let failure = Failure::usage(format!("{} does not compile: {error:?}", path.display()));
            let advice =
                "Add the import's directory to the import paths (proto_paths in the config).";
            Err(if error.is_file_not_found() { failure.then(advice) } else { failure })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proto_file_is_read_however_it_was_saved() {
        let text = "syntax = 'proto3'; // größer\nimport 'google/type/money.proto';\n\
            message Order { google.type.Money total = 1; }\n";
        let marked = format!("\u{feff}{text}");
        let forms = [
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
        ];
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("order.proto");
        for bytes in forms {
            std::fs::write(&path, bytes).unwrap();
            let decoding = Decoding { proto_files: vec![path.clone()], ..Decoding::default() };
            assert!(load_messages(&decoding).unwrap().get_message_by_name("Order").is_some());
        }
    }
}
