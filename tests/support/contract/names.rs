//! The cases for names that do not exist, and for names that could act as more than text.

use super::{Fixture, Records, quoted};
use crate::support::records::text;
use crate::support::weir::{Weir, named};

/// Makes any backlog late, so that the report lists it.
const NO_BUDGET: &str = "[[budgets]]\nmax_age = '1ms'";

pub fn a_missing_consumer_is_named_and_not_created<F: Fixture>() {
    let fixture = F::new("billing");
    let (meant, before) = (fixture.consumer(), fixture.state());
    let missing = format!("{meant}x");
    let lines = [format!("lag {missing}"), fixture.main_write(&missing).confirmed("")];
    assert_each_fails(&fixture.weir(""), &lines, &format!("{missing}.*Did you mean .?{meant}"));
    assert_eq!(fixture.state(), before);
}

pub fn a_missing_stream_is_named_and_not_created<F: Records>() {
    let fixture = F::new("billing");
    let (missing, before) = (format!("{}x", fixture.stream()), fixture.state());
    let lines = [
        format!("layout {missing}"),
        format!("read {missing} --execute"),
        fixture.copy_into(&missing).confirmed(""),
    ];
    assert_each_fails(&fixture.weir(""), &lines, &missing);
    assert_eq!(fixture.state(), before);
}

pub fn a_hostile_name_stays_text_and_its_printed_command_works<F: Fixture>() {
    let fixture = F::new(F::HOSTILE_NAME);
    fixture.wait_for_metrics();
    let (weir, name) =
        (fixture.weir(&format!("production = true\n{NO_BUDGET}")), fixture.consumer());
    let write = fixture.main_write(name);
    let lines = [
        format!("lag -- {}", quoted(name)),
        format!("lag --json -- {}", quoted(name)),
        "report --for 100ms".to_owned(),
        write.line(""),
        write.line("--json"),
    ];
    let outcomes = lines.map(|line| weir.spawn(&line)).map(|running| running.wait());
    for outcome in &outcomes {
        let is_raw = |character| character != '\n' && acts_on_a_terminal(character);
        assert!(!outcome.stdout.contains(is_raw) && !outcome.stderr.contains(is_raw), "{outcome}");
    }
    let [table, document, report, plan_text, plan] = outcomes;

    for outcome in [table, plan_text] {
        outcome.exits(0).prints(&regex::escape(&escaped(name)));
    }
    named(&document.exits(0).json()["consumers"], name);
    let listed = if name.contains("__bold__") { "__bold__" } else { name };
    for line in report.prints(listed).stdout.lines() {
        let mut outside_code = line.split('`').step_by(2);
        assert!(outside_code.all(|part| !part.contains("__bold__")), "it is markup in {line}");
    }

    let plan = plan.exits(0).json()["plan"].take();
    let command = text(&plan["command"]);
    assert!(!command.contains(acts_on_a_terminal), "{command:?}");
    weir.paste("bash", &command);
    fixture.assert_applied(&plan);
    assert!(!weir.home().join("MARK").exists(), "the shell ran a part of the name: {command}");
}

#[track_caller]
fn assert_each_fails(weir: &Weir, lines: &[String], complaint: &str) {
    for running in Vec::from_iter(lines.iter().map(|line| weir.spawn(line))) {
        running.wait().exits(1).complains(complaint);
    }
}

fn acts_on_a_terminal(character: char) -> bool {
    character.is_control() || character == '\u{202e}'
}

/// The name as a table shows it.
fn escaped(name: &str) -> String {
    let spell = |character: char| {
        if acts_on_a_terminal(character) {
            character.escape_default().to_string()
        } else {
            character.to_string()
        }
    };
    name.chars().map(spell).collect()
}
