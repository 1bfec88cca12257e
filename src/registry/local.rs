//! Protobuf messages from the user's own `.proto` files and descriptor sets.

use std::path::Path;

use prost_reflect::DescriptorPool;

use crate::config::read_bytes;
use crate::model::{Decoding, Failure};

pub fn load_messages(decoding: &Decoding) -> Result<DescriptorPool, Failure> {
    // The global pool has Google's well-known types, which a descriptor set may leave out.
    let mut pool = DescriptorPool::global();
    for path in &decoding.proto_files {
        let bytes = read_bytes(path)?;
        let descriptors = match path.extension().is_some_and(|extension| extension == "proto") {
            true => compile(path, decoding)?,
            false => bytes,
        };
        pool.decode_file_descriptor_set(&descriptors[..]).map_err(|error| {
            Failure::usage(format!("{} is not a usable descriptor set: {error}", path.display()))
                .then("Make one with `protoc --include_imports --descriptor_set_out`.")
        })?;
    }
    Ok(pool)
}

fn compile(path: &Path, decoding: &Decoding) -> Result<Vec<u8>, Failure> {
    let beside = path.with_file_name(".");
    let compiled = protox::Compiler::new(decoding.proto_paths.iter().chain([&beside])).and_then(
        |mut compiler| {
            Ok(compiler.include_imports(true).open_file(path)?.encode_file_descriptor_set())
        },
    );
    // The debug form is the one with the file and line.
    compiled.map_err(|error| {
        let failure = Failure::usage(format!("{} does not compile: {error:?}", path.display()));
        match error.is_file_not_found() {
            true => failure.then("Say where imports are with --proto-path or proto_paths."),
            false => failure,
        }
    })
}
