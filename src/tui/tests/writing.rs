//! Forms, plans, runs and the journal.

use insta::assert_snapshot;
use tokio::sync::mpsc;

use super::jobs::RUNTIME;
use super::*;
use crate::model::{
    Change, Control, CopyProgress, Destination, Plan, PlanFinding, Receipt, Risk, RunProgress,
    RunStatus,
};
use crate::ops::write::Intent;
use crate::ops::{GuardedPlan, JournalEntries, JournalEntry, Stage};
use crate::tui::job::{JobEvent, Task};
use crate::tui::runner::Runner;
use crate::tui::runs::OwnRun;

/// With a demo of its own, which it may change.
fn console(name: &str) -> Console {
    Console { connections: Clients::demo(name), ..Console::demo() }
}

/// On production, at the plan for skipping the record that ledger-writer is stuck on.
pub fn planned() -> Console {
    let mut console = console("production");
    console.press("jm").work().press("!s\n").work();
    console
}

/// A redrive that is under way, with a plan whose figures do not depend on the clock.
pub fn running() -> Console {
    let mut console = console("");
    console.press("4d\t\t\t0:..1\n").work().press("→\n");
    let Some(Effect::Execute(execution)) = console.effects.pop() else {
        panic!("{}", console.screen(WIDE))
    };
    let drafted = execution.draft.plan();
    let mut plan = Plan::new(
        "Redrive 20,000 records from orders.dlq to orders".into(),
        "orders".into(),
        drafted.operation.clone(),
    );
    plan.warn("out-of-order", "The records land after newer ones with the same key.");
    plan.fact("takes", "about 3m at 100 a second");
    plan.rollback = "Records that are written cannot be taken back.".into();
    let plan = GuardedPlan::new(plan, drafted.cluster().clone());
    let progress = RunProgress {
        phase: "Copying.".into(),
        written: Some(8400),
        fraction: Some(0.42),
        per_second: Some(100.0),
        left: Some(Duration::from_secs(116)),
        ..RunProgress::default()
    };
    let entry = |id: &str, stage| {
        let (id, operator, progress) = (
            id.into(),
            "oncall@bastion".into(),
            CopyProgress { written: 8400, ..CopyProgress::default() },
        );
        Arc::new(JournalEntry {
            id,
            version: 2,
            at: NOW,
            operator,
            plan: plan.clone(),
            command: vec![],
            resumed: vec![],
            begun: vec![],
            returned: vec![],
            stopped: vec![],
            progress,
            stage,
        })
    };
    let runs = vec![entry("0a1b2c3d", Stage::Running), entry("00c0ffee", Stage::Interrupted)];
    console.send(Message::Journal(Ok(JournalEntries { runs, unreadable: vec![] })));
    console.send(Message::Started(Box::new(OwnRun {
        id: "0a1b2c3d".into(),
        plan,
        intent: execution.intent,
        progress,
        ended: None,
    })));
    console
}

impl Console {
    fn intent(&self) -> &Intent {
        match self.last_task() {
            Task::Draft(intent) => intent,
            other => panic!("not a plan: {other:?}"),
        }
    }

    fn has_executed(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Execute(_)))
    }

    /// Waits for the plan, applies it, and follows the run to its end.
    #[track_caller]
    fn apply(&mut self) -> String {
        self.work().press("→\n");
        let Some(Effect::Execute(execution)) = self.effects.pop() else {
            panic!("{}", self.screen(WIDE))
        };
        let _runtime = RUNTIME.enter();
        let (console, mut messages) = mpsc::channel(4);
        let mut runner = Runner::new(console);
        self.send(runner.execute(*execution));
        while self.app.state.runs.running().count() > 0 {
            self.send(messages.blocking_recv().unwrap());
        }
        self.send(Message::Journal(self.connections.session.state.journal.entries()));
        self.screen(WIDE)
    }
}

#[test]
fn screens() {
    let forms = [
        ("seek", "js"),
        ("rewind", "jr"),
        ("republish", "2jr"),
        ("redrive", "4d"),
        ("reshard", "2jR"),
    ];
    for (name, keys) in forms {
        assert_snapshot!(name, Console::demo().press(keys).screen(NARROW));
    }
    assert_snapshot!("run", running().both_sizes());
    assert_snapshot!("journal", running().press("7j").both_sizes());
}

#[test]
fn a_plan_fits_a_small_screen_with_its_records_and_its_buttons() {
    let screen = planned().screen(NARROW);
    for part in [
        "3 records, saved",
        "SKIPPED  WRITTEN",
        "Type ledger-writer:",
        "[▸Cancel ]",
        "Apply once it has stopped",
    ] {
        assert!(screen.contains(part), "{part}: {screen}");
    }
}

#[test]
fn nothing_but_the_name_and_the_button_applies_a_plan() {
    for keys in [
        "\n",
        "\n\n\n",
        "→\n",
        "ledger\t\n",
        "ledger-writer\n\n",
        "ledger-writer\t\n\n",
        "ledger-writer→\x1b",
    ] {
        assert!(!planned().press(keys).has_executed(), "{keys:?}");
    }
    let mut console = planned();
    console.press("→").send(Message::Paste("ledger-writer\n\n".into()));
    assert!(!console.has_executed());
    console.press("\n\n");
    assert!(
        matches!(&console.effects[..], [Effect::Execute(one)] if one.typed.as_deref() == Some("ledger-writer"))
    );

    let mut console = planned();
    console.press("ledger-writer\t").advance_clock(1);
    assert!(console.press("\n").has_executed());
}

#[test]
fn keys_typed_ahead_of_a_plan_do_not_land_on_it() {
    let mut console = console("");
    console.press("js↑l\n→\n").work();
    assert!(console.screen(NARROW).contains("[▸Cancel ]") && !console.has_executed());
}

#[test]
fn a_blocker_takes_the_button_away_and_the_form_keeps_its_answers() {
    let mut console = console("");
    let screen = console.press("4d\t\t\t0:..\torders.dlq\t\t\ty\t5\n").work().screen(NARROW);
    assert!(screen.contains("blocked") && !screen.contains("[ Apply"), "{screen}");
    assert!(screen.contains("weir cannot apply this plan"), "{screen}");
    assert!(console.press("C").screen(NARROW).contains("nothing to copy"));
    assert!(!console.press("→\n").has_executed());
    assert!(console.screen(NARROW).contains("Into         orders.dlq"));
}

#[test]
fn a_form_says_what_it_cannot_read_and_takes_grouped_figures() {
    for (keys, problem) in
        [("js\n", "\"Time\" is empty"), ("js↑s\t1.5\n", "whole number"), ("2jr\t\t\t.a |\n", "jq")]
    {
        let screen = Console::demo().press(keys).screen(NARROW);
        assert!(screen.contains(problem) && screen.contains("Show the plan"), "{screen}");
    }
    let mut console = Console::demo();
    let Intent::Change(Change::Seek(seek)) = console.press("j\n  s↑s\t-1,500\n").intent() else {
        panic!()
    };
    assert_eq!((&seek.destination, seek.partitions.len()), (&Destination::Shift(-1500), 2));
}

#[test]
fn with_rows_marked_a_key_never_opens_the_form_of_another() {
    let mut console = Console::demo();
    assert!(console.press("j").selected().contains("ledger-writer"));
    assert!(!console.press(" ").selected().contains("ledger-writer"));
    let Intent::Change(Change::Seek(seek)) = console.press("s↑l\n").intent() else { panic!() };
    assert_eq!(&*seek.consumer, "ledger-writer");
    for key in ["s", "r"] {
        let screen = Console::demo().press("3  ").press(key).screen(NARROW);
        assert!(screen.contains("ad-billing and ad-reports"), "{screen}");
    }
    let screen = Console::demo().press("3  d").screen(NARROW);
    assert!(screen.contains("Rows are marked") && !screen.contains("Show the plan"), "{screen}");
}

#[test]
fn a_risk_is_accepted_by_typing_its_code_and_the_name_is_still_asked_for() {
    let mut console = console("production");
    console.press("js↑l\n").work().press("ledger-writer→\n");
    let Some(Effect::Execute(execution)) = console.effects.pop() else { panic!() };
    let draft = execution
        .draft
        .with_finding(PlanFinding::of_risk(Risk::RollsBackKeys, "It replaces 3 keys."));
    console.press("\x1b\n").answer(JobEvent::Drafted(Ok(Box::new(draft))));
    let screen = console.screen(NARROW);
    assert!(
        screen.contains("To accept that, type rolls-back-keys") && !screen.contains("[ Apply"),
        "{screen}"
    );
    assert!(!console.press("rolls→\n").has_executed());
    let screen = console.press("-back-keys").screen(NARROW);
    assert!(
        screen.contains("accepted       It replaces") && screen.contains("Type ledger-writer"),
        "{screen}"
    );
    console.press("ledger-writer→\n");
    let Some(Effect::Execute(execution)) = console.effects.pop() else { panic!("{screen}") };
    assert!(
        crate::args::command(&execution.draft, None)
            .join(" ")
            .contains("--accept rolls-back-keys --execute")
    );
}

#[test]
fn a_risk_that_only_the_run_can_meet_may_be_accepted_and_need_not_be() {
    for (connection, name) in [("production", "ledger-writer"), ("", "")] {
        let mut console = console(connection);
        console.press("js↑l\n").work().press(name).press("→\n");
        let Some(Effect::Execute(execution)) = console.effects.pop() else { panic!() };
        let draft = execution
            .draft
            .with_finding(PlanFinding::of_possible_risk(Risk::FillsTarget, "It may stop."));
        for typed in ["", "fills", "fills-target"] {
            console.press("\x1b\n").answer(JobEvent::Drafted(Ok(Box::new(draft.clone()))));
            let screen = console.screen(NARROW);
            assert!(screen.contains("It may stop. To accept that, type fills-target."), "{screen}");
            let accepted = match console.press(typed).press(name).press("→\n").effects.pop() {
                Some(Effect::Execute(it)) => Some(it.draft.plan().has_accepted(Risk::FillsTarget)),
                _ => None,
            };
            assert_eq!(accepted, (typed != "fills").then_some(!typed.is_empty()), "{typed}");
        }
    }
}

#[test]
fn marked_letters_alone_are_redriven() {
    let mut console = browsing::causes();
    console.press("\n").find_only(&jobs::dead_letters()[..5]).press(" j d\n");
    let Intent::Redrive(redrive) = console.intent() else { panic!() };
    assert_eq!(Vec::from_iter(redrive.only.iter().map(|(_, at)| at)), ["0", "2"]);
    assert_eq!(redrive.copy.request.partitions[0].to_string(), "7:0..3");
}

#[test]
fn a_run_is_controlled_announced_elsewhere_and_not_quit_by_one_key() {
    let mut console = running();
    console.press("pxq");
    assert!(matches!(
        console.effects[..],
        [Effect::Control(_, Control::Pause), Effect::Control(_, Control::Cancel)]
    ));
    assert!(console.press("1").screen(NARROW).contains("redrive 42%"));
    assert!(!matches!(console.press("q").effects.last(), Some(Effect::Quit)));
    assert!(matches!(console.press("q").effects.last(), Some(Effect::Quit)));

    let receipt = Some(Receipt::new(RunStatus::Partial, "Stopped."));
    console.send(Message::Progress(
        "0a1b2c3d".into(),
        RunProgress { receipt, ..RunProgress::default() },
    ));
    let screen = console.screen(NARROW);
    assert!(
        screen.contains("Run 0a1b2c3d, partial: Stopped.") && !screen.contains("42%"),
        "{screen}"
    );
}

#[test]
fn every_write_works_in_the_demo() {
    let mut console = console("writes");
    for (keys, receipt) in [
        ("1/console-consumer-10000\ns↑l\n", "Moved 12 positions"),
        ("u", "Moved 12 positions"),
        ("4d↑\n", "confirmed 1 record"),
        ("2/payments\nr\t\t\t\t\t\t\t\ty\t\t7\n", "payments confirmed 7 records"),
        ("2R16\t\x08\x081s\n", "payments now has 16 partitions"),
    ] {
        let screen = console.press(keys).apply();
        assert!(screen.contains("applied") && screen.contains(receipt), "{screen}");
    }
    assert!(console.press("7").screen(NARROW).contains("1/5"));
}
