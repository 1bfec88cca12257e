//! Each cause at the first look, beside what could pass for it.

use super::simulation::{BEGINS, LOOKS, PARTITIONS, Simulation, time};
use super::*;
use crate::health::incidents;

type Sim = Simulation;
const HIDDEN: u32 = u32::MAX;

/// The verdict, the cause and words of the diagnosis. A cause must be dated to within 15 seconds.
#[track_caller]
fn check(cases: Vec<(&str, Simulation, &str, Option<&str>, &str)>) {
    for (name, simulation, verdict, cause, words) in cases {
        let report = simulation.report();
        let diagnosis = report.diagnosis.as_deref();
        let found = (report.verdict.word(), diagnosis.map(|it| it.cause.word()));
        assert_eq!(found, (verdict, cause), "{name}: {} {diagnosis:?}", report.reason);
        let Some(diagnosis) = diagnosis else { continue };
        let text = [diagnosis.full_summary(), &diagnosis.evidence.join(" "), &diagnosis.next_step]
            .join(" ");
        assert!(text.contains(words), "{name}: {text}");
        let for_a_report = (&diagnosis.summary, &diagnosis.evidence, &diagnosis.next_step);
        assert!(!format!("{for_a_report:?} {}", report.reason).contains("tenant-42"), "{name}");
        if diagnosis.cause != LagCause::Unknown {
            let error =
                diagnosis.since.get().map(|at| at.duration_since(time(BEGINS)).abs().as_secs());
            assert!(error.is_some_and(|it| it <= 15), "{name}: {error:?} s off");
        }
    }
}

fn before(second: u32, calm: f64, troubled: f64) -> f64 {
    if second < BEGINS { calm } else { troubled }
}

fn spike() -> Sim {
    Sim { writes: |at, _| before(at, 100.0, 240.0), ..Sim::default() }
}

fn slowed() -> Sim {
    Sim { speed: |at, _| before(at, 150.0, 30.0), ..Sim::default() }
}

fn stuck() -> Sim {
    Sim {
        speed: |at, partition| if partition == 4 { before(at, 150.0, 0.0) } else { 150.0 },
        ..Sim::default()
    }
}

fn undecodable() -> RecordFindings {
    let (partition, position) = (PartitionId::new(4), Position::counted(1_300_007));
    let difference = Difference::Undecodable("JSON".to_owned());
    RecordFindings {
        odd: Some(OddRecord { partition, position, time: None, difference }),
        ..Default::default()
    }
}

fn failed(ran_out_of_time: bool) -> RecordFindings {
    RecordFindings { problem: Some("no".into()), ran_out_of_time, ..Default::default() }
}

fn top_key(share: f64) -> RecordFindings {
    let top_key = Some(TopKey { key: "tenant-42".to_owned(), share, sampled: 500 });
    RecordFindings { top_key, ..Default::default() }
}

#[test]
fn a_spike_is_told_from_a_consumer_that_has_slowed() {
    let (spiked, fell) = (Some("producer-spike"), Some("consumer-slowed"));
    let mild = Sim { writes: |at, _| before(at, 100.0, 200.0), ..spike() };
    let absorbed = |at, _| if at < 1500 { 100.0 } else { 140.0 };
    check(vec![
        (
            "spike",
            spike(),
            "behind",
            spiked,
            "from 600/s to 1,440/s. It reads 900/s, with 3 members",
        ),
        ("within the budget", mild, "behind", spiked, "6 members would keep up"),
        (
            "too much for any",
            Sim { writes: |at, _| before(at, 100.0, 500.0), ..spike() },
            "behind",
            spiked,
            "it needs 11 partitions",
        ),
        (
            "from silence",
            Sim { writes: |at, _| before(at, 0.0, 400.0), ..spike() },
            "behind",
            spiked,
            "from almost zero",
        ),
        (
            "seldom commits",
            Sim { commits_every: 40, writes: |at, _| before(at, 100.0, 500.0), ..spike() },
            "behind",
            spiked,
            "5x",
        ),
        ("slowed", slowed(), "behind", fell, "fell from 600/s to 180/s"),
        (
            "slowed after a spike that it took",
            Sim { writes: absorbed, ..slowed() },
            "behind",
            fell,
            "from 840/s",
        ),
        (
            "both",
            Sim { writes: |at, _| before(at, 100.0, 170.0), ..slowed() },
            "behind",
            Some("unknown"),
            "It kept up with 600/s",
        ),
        (
            "a spike that it takes",
            Sim { writes: |at, _| before(at, 100.0, 140.0), ..spike() },
            "ok",
            None,
            "",
        ),
    ]);
}

#[test]
fn with_few_commits_it_estimates_and_with_none_it_says_what_is_ruled_out() {
    let steep = Sim { writes: |at, _| before(at, 100.0, 500.0), ..spike() };
    check(vec![
        (
            "spike",
            Sim { commits_from: LOOKS - 60, ..steep.clone() },
            "behind",
            Some("producer-spike"),
            "At its present read rate, it began about",
        ),
        (
            "spike, hidden",
            Sim { commits_from: HIDDEN, ..steep },
            "behind",
            Some("unknown"),
            "writes have risen",
        ),
        (
            "slowed, hidden",
            Sim { commits_from: HIDDEN, ..slowed() },
            "behind",
            Some("unknown"),
            "Ruled out: a spike in writes",
        ),
        (
            "stuck, hidden",
            Sim { commits_from: HIDDEN, ..stuck() },
            "behind",
            Some("unknown"),
            "--for 30s",
        ),
    ]);
}

#[test]
fn a_slowdown_from_before_the_known_commits_has_only_a_bound_for_its_start() {
    let report = Sim { commits_from: LOOKS - 32, commits_every: 10, ..slowed() }.report();
    let diagnosis = report.diagnosis.as_ref().unwrap();
    assert_eq!(diagnosis.summary, "reading fell from 600/s to 180/s");
    assert_eq!(diagnosis.since.precision(), Some(Precision::AtMost));
    assert!((time(BEGINS)..time(BEGINS + 190)).contains(&diagnosis.since.get().unwrap()));
}

#[test]
fn old_times_on_a_backlog_that_is_read_in_a_moment_are_no_incident() {
    fn backdate(poll: &mut Poll) {
        for backlog in &mut poll.consumers[0].partitions {
            backlog.age = Reading::exact(seconds(72_000.0));
        }
    }
    let current = Sim { commits_every: 7, edit: backdate, ..Sim::default() };
    let report = current.report();
    assert!(report.size().get() > Some(0) && report.diagnosis.is_none(), "{:?}", report.diagnosis);
    let always_slow = Sim { speed: |_, _| 80.0, ..current };
    assert!(always_slow.report().diagnosis.is_some());
}

#[test]
fn a_stall_is_seen_at_once_and_put_down_to_a_record_only_with_evidence() {
    let poison = Some("poison-message");
    let all = Sim { speed: |at, _| before(at, 150.0, 0.0), ..stuck() };
    let member = |at, partition| if partition % 3 == 1 { before(at, 150.0, 0.0) } else { 150.0 };
    check(vec![
        (
            "bad record",
            Sim { findings: undecodable(), ..stuck() },
            "stalled",
            poison,
            "--partition 4 --skip-past 1300007",
        ),
        ("its member reads on", stuck(), "stalled", poison, "is still reading other partitions"),
        (
            "a member to itself",
            Sim { members: |_| PARTITIONS, ..stuck() },
            "stalled",
            Some("unknown"),
            "Ruled out",
        ),
        (
            "a member hangs",
            Sim { speed: member, ..stuck() },
            "stalled",
            Some("slow-member"),
            "app-1 reads nothing",
        ),
        (
            "it blocks all",
            Sim { findings: undecodable(), ..all.clone() },
            "stalled",
            poison,
            "is not JSON",
        ),
        (
            "its records came too late",
            Sim { findings: failed(true), ..all.clone() },
            "stalled",
            Some("unknown"),
            "weir why",
        ),
        ("all hang", all, "stalled", Some("consumer-stopped"), "though it has 3 members"),
        (
            "gone",
            Sim { members: |at| before(at, 3.0, 0.0) as usize, ..Sim::default() },
            "stopped",
            Some("consumer-stopped"),
            "The last left 10m",
        ),
    ]);
}

#[test]
fn a_stall_within_the_budget_is_seen_too() {
    let report =
        Sim { speed: |at, _| if at < LOOKS - 150 { 150.0 } else { 0.0 }, ..Sim::default() }
            .report();
    assert_eq!((report.verdict, report.observed), (Verdict::Stalled, Duration::ZERO));
    assert_eq!(report.diagnosis.as_ref().unwrap().since, Reading::exact(time(LOOKS - 150)));
}

#[test]
fn one_member_that_lags_is_slow_or_has_a_hot_key() {
    let slow = Sim {
        speed: |at, partition| if partition % 3 == 1 { before(at, 150.0, 30.0) } else { 150.0 },
        ..Sim::default()
    };
    let hot = Sim {
        writes: |at, partition| if partition == 3 { before(at, 100.0, 500.0) } else { 100.0 },
        ..Sim::default()
    };
    let skewed = Sim {
        writes: |at, partition| before(at, 1.0, 3.0) * if partition == 3 { 120.0 } else { 20.0 },
        findings: top_key(0.8),
        ..Sim::default()
    };
    check(vec![
        ("slow", slow, "behind", Some("slow-member"), "Look at app-1 on 192.0.2.1"),
        (
            "hot",
            Sim { findings: top_key(0.8), ..hot.clone() },
            "behind",
            Some("hot-key"),
            "tenant-42 is 80% of partition 3",
        ),
        (
            "keys not read",
            Sim { findings: failed(false), ..hot.clone() },
            "behind",
            Some("unknown"),
            "records were not read",
        ),
        (
            "keys not read in time",
            Sim { findings: failed(true), ..hot.clone() },
            "behind",
            Some("unknown"),
            "weir why",
        ),
        (
            "many keys",
            Sim { findings: top_key(0.02), ..hot },
            "behind",
            Some("producer-spike"),
            "Writes on partition 3 rose",
        ),
        ("always skewed", skewed, "behind", Some("producer-spike"), "rose 3x"),
    ]);
}

#[test]
fn only_what_changed_near_the_start_is_evidence() {
    let event = |kind, second, text: &str| PastEvent { at: time(second), kind, text: text.into() };
    let schema_change = Some(event(EventKind::Schema, BEGINS - 30, "A schema."));
    let simulation = Sim {
        findings: RecordFindings { schema_change, ..Default::default() },
        events: vec![
            event(EventKind::Write, BEGINS - 600, "A write."),
            event(EventKind::Leader, BEGINS + 40, "A leader."),
            event(EventKind::Leader, BEGINS + 70, "Another."),
        ],
        ..slowed()
    };
    let evidence = simulation.report().diagnosis.as_ref().unwrap().evidence.clone();
    let changes = Vec::from_iter(evidence[1..].iter().filter_map(|it| Some(it.split_once(' ')?.1)));
    assert_eq!(changes, ["before the start: A schema.", "after the start: A leader."]);
}

#[test]
fn a_rewind_is_named_while_its_backlog_lasts() {
    let rewound = |to| Sim { rewind: Some((BEGINS, to)), ..Sim::default() };
    let earlier = Sim { rewind: Some((1000, 900)), ..slowed() };
    check(vec![
        ("far", rewound(1000), "catching-up", Some("rewind"), "went back by 1,19"),
        ("made up for", rewound(BEGINS - 100), "ok", None, ""),
        ("long before", earlier, "behind", Some("consumer-slowed"), ""),
    ]);
}

#[test]
fn rebalances_are_an_incident_once_they_outlast_a_rolling_restart() {
    let flapping = |at: u32| if at >= BEGINS && at % 40 < 10 { 2 } else { 3 };
    let rolling = |at: u32| if at > LOOKS - 120 && at % 40 < 10 { 2 } else { 3 };
    let calmed = |at: u32| if (2000..BEGINS).contains(&at) && at % 40 < 10 { 2 } else { 3 };
    check(vec![
        (
            "storm",
            Sim { members: flapping, ..Sim::default() },
            "ok",
            Some("rebalancing"),
            "31 rebalances in 10m, with 2 to 3",
        ),
        ("restart", Sim { members: rolling, ..Sim::default() }, "ok", None, ""),
        ("over", Sim { members: calmed, ..Sim::default() }, "ok", None, ""),
        (
            "overloaded",
            Sim { members: flapping, ..spike() },
            "behind",
            Some("producer-spike"),
            "At the start: It rebalanced",
        ),
    ]);
}

#[test]
fn healthy_rhythms_are_no_incident_until_they_break() {
    let batch = Sim {
        members: |at| usize::from((at + 500) % 600 < 20),
        speed: |_, _| 5000.0,
        ..Sim::default()
    };
    let missed = Sim {
        members: |at| usize::from(at % 200 < 20 && at < BEGINS + 5),
        speed: |_, _| 50_000.0,
        ..batch.clone()
    };
    let backfill =
        Sim { members: |at| before(at, 0.0, 3.0) as usize, commits_from: BEGINS, ..Sim::default() };
    check(vec![
        ("batch", batch, "ok", None, ""),
        ("slow committer", Sim { commits_every: 410, ..Sim::default() }, "ok", None, ""),
        ("backfill", backfill.clone(), "catching-up", None, ""),
        (
            "a backfill of which little is known",
            Sim { commits_from: LOOKS - 22, ..backfill.clone() },
            "catching-up",
            None,
            "",
        ),
        (
            "one partition at a time",
            Sim {
                speed: |at, partition| {
                    if (at / 200 % 2 == 0) == (partition < 3) { 300.0 } else { 0.0 }
                },
                ..backfill
            },
            "catching-up",
            None,
            "",
        ),
        ("a batch that is overdue", missed, "stopped", Some("consumer-stopped"), "no members"),
    ]);
}

#[test]
fn a_few_past_points_are_no_steady_growth_however_short_the_limit() {
    let mut policy = Policy::default();
    policy.thresholds.stall_after = seconds(15.0);
    let verdict = |speed| {
        Sim { speed, commits_every: 1, policy: policy.clone(), ..Sim::default() }.report().verdict
    };
    assert_eq!(verdict(|at, _| if at < LOOKS - 12 { 150.0 } else { 70.0 }), Verdict::Ok);
    assert_eq!(verdict(|at, _| if at < LOOKS - 50 { 150.0 } else { 70.0 }), Verdict::Behind);
}

#[test]
fn commits_without_members_are_known_from_the_past() {
    let leave = |poll: &mut Poll| poll.consumers[0].members = Reading::exact([].into());
    let flink = Sim { commits_every: 70, edit: leave, ..Sim::default() }.report();
    assert_eq!((flink.verdict, flink.keeps_own_checkpoints), (Verdict::Ok, true));
    assert_eq!(flink.consume_rate.get().map(f64::round), Some(600.0));
    let just_left =
        Sim { members: |at| if at < LOOKS - 3 { 3 } else { 0 }, ..Sim::default() }.report();
    assert!(!just_left.keeps_own_checkpoints);
}

fn with_broker(poll: &mut Poll, node: BrokerNode) {
    let node =
        BrokerNode { id: 3, state: BrokerState::Down, held_up: vec!["billing".into()], ..node };
    let (controller, reassignments) = (Reading::Absent, Reading::Absent);
    poll.brokers =
        Some(Arc::new(BrokerCluster { brokers: vec![Arc::new(node)], controller, reassignments }));
}

fn held_from(poll: &mut Poll, past_its_position: i64) {
    let backlog = &mut poll.consumers[0].partitions[4];
    let first_offset = backlog
        .position()
        .value()
        .and_then(Position::count)
        .map(|it| it.saturating_add_signed(past_its_position));
    backlog.transaction = Reading::exact(Arc::new(Transaction {
        id: Reading::exact("checkout-7".into()),
        producer_id: 1,
        state: None,
        started: Reading::exact(time(BEGINS)),
        timeout: None,
        partitions: vec![TransactionPartition {
            stream: "orders".into(),
            partition: 4,
            first_offset,
        }],
        abort_commands: vec![],
    }));
}

#[test]
fn a_broker_or_a_transaction_comes_before_the_consumers_own_faults() {
    let offline = |poll: &mut Poll| {
        with_broker(poll, BrokerNode { offline: vec![("orders".into(), 4)], ..Default::default() })
    };
    let refusing = |poll: &mut Poll| {
        with_broker(
            poll,
            BrokerNode { below_min_isr: vec![("orders".into(), 4)], ..Default::default() },
        )
    };
    let elsewhere = |poll: &mut Poll| {
        with_broker(poll, BrokerNode { offline: vec![("other".into(), 4)], ..Default::default() })
    };
    let silent = Sim {
        writes: |at, partition| if partition == 4 { before(at, 100.0, 0.0) } else { 100.0 },
        ..Sim::default()
    };
    check(vec![
        (
            "offline",
            Sim { edit: offline, ..stuck() },
            "stalled",
            Some("broker-down"),
            "partition 4 cannot be read",
        ),
        (
            "refusing",
            Sim { edit: refusing, ..silent },
            "ok",
            Some("under-min-isr"),
            "cannot be written to",
        ),
        (
            "another topic",
            Sim { edit: elsewhere, ..stuck() },
            "stalled",
            Some("poison-message"),
            "",
        ),
        (
            "held",
            Sim { edit: |poll| held_from(poll, 0), ..stuck() },
            "stalled",
            Some("open-transaction"),
            "checkout-7",
        ),
        (
            "reads uncommitted",
            Sim { edit: |poll| held_from(poll, -50), ..slowed() },
            "behind",
            Some("consumer-slowed"),
            "",
        ),
    ]);
}

#[test]
fn a_position_that_was_seen_late_does_not_date_a_broker_s_fault() {
    let edit = |poll: &mut Poll| {
        with_broker(poll, BrokerNode { offline: vec![("orders".into(), 4)], ..Default::default() })
    };
    let report = Sim { edit, unread: BEGINS - 300..LOOKS - 10, ..stuck() }.report();
    let since = &report.diagnosis.as_ref().unwrap().since;
    assert_eq!(since.precision(), Some(Precision::AtLeast));
    assert!(since.get() <= Some(time(BEGINS)), "{since:?}");
}

#[test]
fn rows_with_one_origin_are_one_incident() {
    fn twin(poll: &mut Poll) {
        poll.consumers.push(Consumer { name: "shipping".into(), ..poll.consumers[0].clone() });
    }
    let on_a_broker = |poll: &mut Poll| {
        with_broker(poll, BrokerNode { offline: vec![("orders".into(), 4)], ..Default::default() })
    };
    let slow = |at, partition| if partition % 3 == 1 { before(at, 150.0, 30.0) } else { 150.0 };
    for (simulation, expected) in [
        (Sim { edit: twin, ..spike() }, vec![("orders", 2)]),
        (Sim { edit: twin, speed: slow, ..Sim::default() }, vec![("host 192.0.2.1", 2)]),
        (Sim { edit: twin, ..slowed() }, vec![("billing", 1), ("shipping", 1)]),
        (Sim { edit: on_a_broker, ..stuck() }, vec![("broker 3", 2)]),
    ] {
        let found = incidents([&simulation.assessment()].into_iter(), usize::MAX);
        assert_eq!(Vec::from_iter(found.iter().map(|it| (&*it.subject, it.rows.len()))), expected);
        let since = found[0].diagnosis.since.get().unwrap();
        assert!(since.duration_since(time(BEGINS)).abs().as_secs() <= 15, "{expected:?}");
    }
}
