//! That the manual's commands and links lead somewhere. Each system's own tests run its runbook.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::manual::commands;
use crate::support::weir::Weir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn pages() -> Vec<PathBuf> {
    let front = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name));
    [files_in(&Path::new(ROOT).join("docs")), front.into()].concat()
}

/// These name servers that no test may reach. weir checks its arguments before it asks for a terminal.
#[test]
fn the_readmes_ways_to_open_the_console_are_accepted() {
    let weir = Weir::with_config("");
    for line in commands("README.md", "Open the console", &[]) {
        if line == "init" {
            weir.run("init --config new.toml").exits(0);
        } else {
            weir.run(&line).exits(2).complains("^weir: the console needs a terminal");
        }
    }
}

#[test]
fn each_runbook_with_a_command_is_named_by_a_test() {
    let sources = files_in(&Path::new(ROOT).join("tests")).into_iter().flat_map(fs::read_to_string);
    let tests = String::from_iter(sources.filter(|text| text.contains("support::manual")));
    let runbooks = fs::read_to_string(Path::new(ROOT).join("docs/runbooks.md")).unwrap();
    let with_commands = runbooks.split("\n## ").filter(|section| section.contains("\n    weir "));
    let headings = with_commands.filter_map(|section| section.lines().next());
    let untested = Vec::from_iter(headings.filter(|it| !tests.contains(&format!("\"{it}\""))));
    assert_eq!(untested, [""; 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        String::from_iter(kept).trim().to_lowercase().replace(' ', "-")
    };
    let mut broken = vec![];
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut anchors = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            if !target.exists()
                || found.get(2).is_some_and(|wanted| !anchors.any(|it| it == wanted.as_str()))
            {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
