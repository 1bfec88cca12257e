use super::*;

#[test]
fn the_partition_at_fault_is_one_key_from_triage() {
    let row = Console::demo().press("j\n").selected();
    assert!(row.starts_with(" ▸ 7 ") && row.contains("stalled"), "{row}");
}

#[test]
fn the_selection_follows_its_row_when_rows_reorder() {
    let mut console = Console::demo();
    assert!(console.press("jjjjj").selected().contains("fraud-scoring"));
    let lose_data = |poll: &mut Poll| {
        let fraud = poll.consumers.iter_mut().find(|consumer| &*consumer.name == "fraud-scoring");
        fraud.unwrap().partitions[0].expired = Reading::exact(5);
    };
    console.poll("demo", Ok(incident("demo", lose_data)));
    let row = console.selected();
    assert!(row.contains("fraud-scoring") && row.contains("lost"), "{row}");
    assert!(console.screen(NARROW).contains("1/19"));
}

#[test]
fn a_filter_is_live_finds_dormant_rows_and_is_cleared_by_escape() {
    let mut console = Console::demo();
    assert!(console.press("/PAY !console !fraud").screen(NARROW).contains("1/2, 54 filtered out"));
    assert!(console.press("\x1b/console-consumer-10000\n").selected().contains("dormant"));
    assert!(console.press("\x1b").screen(NARROW).contains("/19"));
    console.press("\x1b\x1b\x1b");
    assert!(console.effects.is_empty());
}

#[test]
fn unknown_figures_sort_last_either_way() {
    let mut console = Console::demo();
    assert!(console.press(":sort behind\n").selected().contains("console-consumer"));
    // The dead-letter queue has no age.
    for keys in ["G", "iG"] {
        let last = console.press(keys).selected();
        assert!(last.contains("orders.dlq"), "{last}");
    }
}

#[test]
fn marked_rows_and_commands_are_copied() {
    let mut console = Console::demo();
    let lines = console.press("  c").copied();
    let names: Vec<_> = lines.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["shipments-cdc:", "ledger-writer"]);
    assert_eq!(console.press("gjC").copied(), "weir lag --stream entries -c demo ledger-writer");
}

#[test]
fn an_incident_opens_into_its_rows_and_offers_no_write_for_one_of_them() {
    let mut console = Console::demo();
    assert!(console.press("jj").selected().contains("impressions"));
    let folded = console.screen(WIDE);
    assert!(
        !folded.contains("s seek")
            && !folded.lines().any(|it| it.contains("behind   ") && it.contains("ad-reports"))
    );
    for key in ["s", "r", "M"] {
        assert!(console.press(key).screen(NARROW).contains("This row stands for several"));
    }
    assert!(console.press("\nj").selected().contains("ad-reports"));
    assert!(console.screen(WIDE).contains("s seek"));
    assert!(console.press("\x1b/ad-rep\n").selected().contains("ad-reports"));
}

#[test]
fn a_hostile_name_stays_text() {
    let mut console = Console::new(&["demo"]);
    let rename = |poll: &mut Poll| poll.consumers[0].name = "-x\x1b[2J\u{202e}$(id)".into();
    console.poll("demo", Ok(incident("demo", rename)));
    let row = console.press("/$(id)\n").selected();
    assert!(row.contains(r"-x\u{1b}[2J\u{202e}$(id)"), "{row}");
    assert!(!console.press("c").copied().contains('\x1b'));
    let command = console.press("C").copied();
    assert!(
        command.ends_with(r#"-c demo -- "$(printf '\055x\033\1332J\342\200\256\044\050id\051')""#),
        "{command}"
    );
}

#[test]
fn a_pause_holds_the_data_and_says_how_old_it_is() {
    let mut console = Console::demo();
    console.press("p").advance_clock(30);
    console.poll("demo", Ok(incident("demo", |poll| poll.consumers.clear())));
    let paused = console.screen(NARROW);
    assert!(paused.contains("PAUSED, data 30s old") && paused.contains("ledger-writer"));
    assert!(!console.press("p").screen(NARROW).contains("ledger-writer"));
}

#[test]
fn an_overdue_connection_turns_stale_without_a_failure() {
    let mut console = Console::demo();
    console.advance_clock(6);
    assert!(!console.screen(NARROW).contains("stale"));
    console.advance_clock(3);
    assert!(console.screen(NARROW).contains("stale, data 9s old"));
}

#[test]
fn the_name_of_a_command_never_opens_a_row_that_resembles_it() {
    let mut console = Console::demo();
    assert!(console.press(":report").screen(NARROW).contains("consumer ad-reports"));
    assert_eq!(console.press("\n").copied(), "weir report -c demo");
    let screen = console.press(":replay\n").screen(NARROW);
    assert!(screen.contains("nothing to replay") && console.app.trail.is_empty(), "{screen}");
    assert!(console.press(":ad-rep\n").screen(NARROW).contains("› ad-reports"));
}

#[test]
fn every_screen_draws_at_any_size() {
    let browser: fn() -> Console = || browsing::browser(&browsing::hostile());
    let lists = ["", "j\n", "jo", "jm", "jj", "2", "2\n", "3", "4", "4\n"];
    let overlays = ["e", "?", ":", "/x", ":connect\n"];
    let openings = [
        (browser, &["", "t", "w", "w\n", "?", "\n", "\nvv", "\nw"][..]),
        (browsing::causes, &["", "/x", "\n"]),
        (Console::demo, &lists),
        (Console::demo, &overlays),
        (Console::demo, &["js", "jr", "js-5m\n", "4d", "2r", "2R", "7"]),
        (writing::planned, &["", "x"]),
        (writing::running, &["", "7"]),
    ];
    let sizes = [(1, 1), (39, 9), (40, 10), (41, 13), (60, 16), (300, 11), (40, 100), (131, 12)];
    for (open, all_keys) in openings {
        for keys in all_keys {
            let mut console = open();
            console.press(keys);
            for size in sizes {
                let screen = console.screen(size);
                assert_eq!(screen.contains(" weir  "), size.0 >= 40, "{keys:?} at {size:?}");
            }
        }
    }
}
