//! `weir completions` and `weir man`.

use std::path::Path;

use clap_complete::Shell;

use super::exit::{Exit, Outcome};
use super::output;
use crate::args::Arguments;

pub fn completions(shell: Shell) -> Outcome {
    // It would panic on a closed pipe.
    let mut script = vec![];
    clap_complete::generate(shell, &mut Arguments::grammar(), "weir", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(Exit::Done)
}

pub fn man(directory: Option<&Path>) -> Outcome {
    match directory {
        Some(directory) => {
            std::fs::create_dir_all(directory)?;
            clap_mangen::generate_to(Arguments::grammar(), directory)?;
        }
        None => output::print(|out| clap_mangen::Man::new(Arguments::grammar()).render(out))?,
    }
    Ok(Exit::Done)
}
