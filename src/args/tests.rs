use clap::Parser;
use jiff::tz::TimeZone;

use super::command::of_intent;
use super::*;
use crate::ops::write::Intent;

fn parse(words: &[String]) -> Intent {
    let words = std::iter::once("weir").chain(words.iter().map(String::as_str));
    let zone = &TimeZone::UTC;
    let request = match Arguments::try_parse_from(words).unwrap().command.unwrap() {
        Command::Undo(options) => Ok(WriteRequest::undo(options)),
        Command::Resume(options) => Ok(WriteRequest::resume(options)),
        Command::Query(Query::Seek(options)) => WriteRequest::seek(*options, zone),
        Command::Query(Query::Replay(options)) => WriteRequest::replay(*options, zone),
        Command::Query(Query::Reshard(options)) => WriteRequest::reshard(options),
        Command::Query(Query::Slots { command: Some(command), .. }) => WriteRequest::slot(command),
        Command::Query(Query::Connectors { command: Some(command) }) => {
            WriteRequest::connector(&command).map(Option::unwrap)
        }
        Command::Query(Query::Jobs { command: Some(command) }) => {
            command.write().map(Option::unwrap)
        }
        Command::Query(Query::Tasks { command: Some(command) }) => {
            command.write().map(Option::unwrap)
        }
        Command::Query(Query::Snapshots(command)) => command.write(),
        Command::Query(Query::Pending(options)) => WriteRequest::pending(options.command.unwrap()),
        Command::Query(Query::Dlq { command }) => match *command {
            DlqCommand::Redrive(options) => WriteRequest::redrive(options, zone),
            DlqCommand::Drop(options) => WriteRequest::drop(options, zone),
            other => panic!("{other:?} is no write"),
        },
        other => panic!("{other:?} is no write"),
    };
    request.unwrap().intent
}

const RANGE: &str = "--from 2026-01-02T03:04:05Z --to 2026-01-02T04:00:00.5Z --value-format json --key-format text \
    --offsets 1:5..9 --partition 2 --proto a.proto --proto-path lib --scan-to-end --uncommitted --key 'a b' \
    --header=-h --grep x --grep y --regex 'r s' --cause 1234abcd --by .value.code '--where=-.value.n == 0' --ignore-case --limit 7 \
    --rate 0 --partitioner crc32 --keep-times --skip-rejected --transform '.value.n = 1'";

/// Each line is in the order in which weir prints its flags, so a flag that is lost shows.
#[test]
fn a_printed_command_parses_to_the_intent_that_it_was_printed_from() {
    let many = Vec::from_iter((1..20).map(|partition| format!("{partition}=5"))).join(",");
    let lines = [
        "seek g --stream s --partition 0,3 --to-time 2026-01-02T03:04:05Z --allow-skip --count-until 2026-01-02T04:00:00Z --wait",
        "seek g --to-earliest --no-snapshot",
        "seek g --to-latest",
        "seek g --to-snapshot before",
        "seek g --from-file 'a b.csv'",
        "seek g --partition 1 --to-offset 7",
        "seek g --partition 1 --skip-past 7",
        "seek --shift-by=-3 -- -g",
        r"seek g --to-positions 'a\,b/0=1,c/d/2=3'",
        &format!("seek g --to-positions s/0=1,{many}"),
        "reshard s --to 12",
        "reshard s --split 3",
        "reshard s --split 3 --at median",
        "reshard s --split 3 --at 17",
        "reshard s --merge 1 2",
        "slots advance s --to-lsn 16/B374D848",
        "slots advance s --to-latest",
        "slots drop s",
        "snapshots drop s",
        "connectors restart c",
        "connectors pause c",
        "connectors resume c",
        "jobs savepoint j",
        "jobs savepoint j --directory 's3://a b/c'",
        "tasks pause q",
        "tasks resume q",
        "tasks run q --only a,b",
        "tasks delete q --cause 'HTTP 500'",
        "seek g 'h-*' --to-time 2026-01-02T03:04:05Z --return-after 2026-01-02T04:00:00Z",
        "pending claim g --stream s --from a --from b --only 1-0,2-0 --to c",
        "pending ack g --only 1-0",
        "dlq drop q --consumer g --only 0:17 --grep x --limit 3 --hold 5",
        "dlq redrive q --file saved.jsonl --payload '.value.raw | @base64d'",
        &format!(
            "replay s --into t --into-connection other --no-provenance --count --consumer g {RANGE}"
        ),
        "replay --file x.jsonl --into t",
        &format!("dlq redrive q --into t --consumer g --only 0:17,2:40 --again {RANGE} --hold 50"),
        "undo 0123abcd --wait",
        "resume 0123abcd --rate 5 --skip-rejected",
    ];
    for line in lines {
        let words = shlex::split(line).unwrap();
        assert_eq!(of_intent(&parse(&words), "other"), words);
    }
}

#[test]
fn no_code_below_the_front_ends_spells_a_flag_of_a_write() {
    // Those that weir is started with hold in the console too. A whole command is in backticks.
    const AT_START: [&str; 8] =
        ["timeout", "config", "log-file", "profile", "properties", "read-only", "registry", "ssh"];
    let (flag, command) = (
        regex::Regex::new(r#"[ "]--([a-z][a-z-]*)"#).unwrap(),
        regex::Regex::new("`[^`]*`").unwrap(),
    );
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut paths = Vec::from_iter(
        ["broker", "guard", "health", "model", "ops", "payload", "registry"]
            .map(|it| root.join(it)),
    );
    let (mut found, mut files) = (vec![], 0);
    while let Some(path) = paths.pop() {
        // The two files spell the flags of Kafka's own tools.
        if ["tests", "kafka/abort.rs", "kafka/permissions.rs"].iter().any(|it| path.ends_with(it)) {
            continue;
        } else if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let source = std::fs::read_to_string(&path).unwrap();
            let source = command.replace_all(&source, "");
            let flags = flag.captures_iter(&source).map(|it| it[1].to_owned());
            found.extend(
                flags
                    .filter(|it| !AT_START.contains(&it.as_str()))
                    .map(|it| format!("{}: --{it}", path.display())),
            );
            files += 1;
        }
    }
    assert!(files > 100);
    assert_eq!(found, [""; 0]);
}

#[test]
fn every_command_in_the_manual_parses() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([root.join("README.md")]);
    let manual = String::from_iter(pages.map(|page| std::fs::read_to_string(page).unwrap()))
        .replace("\\\n", " ");
    let lines = Vec::from_iter(manual.lines().filter(|line| line.starts_with("    weir ")));
    let mut grammar = Arguments::grammar();
    let refused = lines.iter().filter(|line| {
        let words = shlex::split(line).unwrap().into_iter();
        let own = words.take_while(|word| !["|", ">", "&&", "||", "<"].contains(&word.as_str()));
        grammar.try_get_matches_from_mut(own).is_err()
    });
    assert_eq!(Vec::<&str>::from_iter(refused.copied()), [""; 0]);
    assert!(lines.len() > 100, "only {} commands were found", lines.len());
}
