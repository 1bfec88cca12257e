//! The commands that the manual shows, so that tests can run them as they are written.

/// The `weir` lines in the code blocks under a heading, without `weir` and their comments.
/// `names` replaces each whole word that stands for something of the reader's own.
#[track_caller]
pub fn commands(page: &str, heading: &str, names: &[(&str, &str)]) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let section = text.lines().skip_while(|line| *line != format!("## {heading}")).skip(1);
    let lines = section.take_while(|line| !line.starts_with("## "));
    let rename = |word: String| {
        names.iter().find(|(it, _)| *it == word).map_or(word, |(_, own)| (*own).to_owned())
    };
    let command = |line: &str| {
        let words =
            Vec::from_iter(shlex::split(line.strip_prefix("    weir ")?)?.into_iter().map(rename));
        shlex::try_join(words.iter().map(String::as_str)).ok()
    };
    let found = Vec::from_iter(lines.filter_map(command));
    assert!(!found.is_empty(), "{page} has no command under {heading}");
    found
}

/// Fails if the runbook has gained or lost a command, so that none goes untested.
#[track_caller]
pub fn runbook<const N: usize>(heading: &str, names: &[(&str, &str)]) -> [String; N] {
    commands("docs/runbooks.md", heading, names).try_into().unwrap()
}
