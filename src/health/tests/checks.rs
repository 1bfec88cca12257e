use super::*;
use crate::health::check;

fn findings(play: &Play, duration: u32, wanted: &Requirements) -> Vec<String> {
    findings_of(&play.assessments(duration).pop().unwrap(), wanted)
}

fn findings_of(assessment: &Assessment, wanted: &Requirements) -> Vec<String> {
    let line = |it: Finding| {
        format!("{} {} {}: {} {}", it.state(), it.rule.word(), it.subject, it.message, it.fix)
    };
    check([(&"prod".into(), assessment)], wanted).into_iter().map(line).collect()
}

#[track_caller]
fn assert_finds(found: Vec<String>, parts: &[&str]) {
    assert_eq!(found.len(), usize::from(!parts.is_empty()), "{found:#?}");
    assert!(parts.iter().all(|part| found[0].contains(part)), "{parts:?} in {found:#?}");
}

fn current(edit: fn(&mut Poll, f64)) -> Play {
    Play { edit, ..Play::new(|now| now) }
}

fn stream(poll: &mut Poll) -> &mut Stream {
    Arc::make_mut(&mut poll.streams[0])
}

fn stating(requirement: StreamRequirement) -> Requirements {
    Requirements { streams: vec![requirement], ..Requirements::default() }
}

#[test]
fn a_healthy_connection_has_no_findings() {
    assert_finds(findings(&current(|_, _| {}), 60, &Requirements::default()), &[]);
}

#[test]
fn min_insync_replicas_must_survive_one_broker_either_way() {
    for (factor, least, expected) in [
        (3, Some(2), &[][..]),
        (5, Some(3), &[]),
        (3, Some(1), &["warning min-insync", "can be lost", "min.insync.replicas=2"]),
        (3, Some(3), &["warning min-insync", "whenever one broker is down"]),
        (2, Some(2), &["whenever one broker is down", "replication factor to 3"]),
        (1, Some(2), &["critical min-insync"]),
        (3, None, &["unchecked min-insync"]),
    ] {
        let mut assessment = current(|_, _| {}).assessments(0).remove(0);
        let stream = Arc::make_mut(&mut Arc::make_mut(&mut assessment.streams[0]).stream);
        stream.replication =
            Some(Box::new(Replication { factor, min_in_sync: least, ..Replication::default() }));
        assert_finds(findings_of(&assessment, &Requirements::default()), expected);
    }
}

#[test]
fn headroom_gives_the_consumers_partitions_and_storage_that_a_stated_peak_needs() {
    let play = current(|poll, _| {
        stream(poll).replication = Some(Box::new(Replication {
            factor: 3,
            min_in_sync: Some(2),
            ..Replication::default()
        }));
    });
    let stated = |peak, speed| {
        stating(StreamRequirement {
            peak_rate: Some(peak),
            consumer_rate: Some(speed),
            record_size: Some(1000),
            ..Default::default()
        })
    };
    let expected = [
        "critical headroom",
        "needs 10 members and as many partitions",
        "7d of retention is about 12.1 TB, or 36.3 TB with 3",
        "--to 10",
    ];
    assert_finds(findings(&play, 0, &stated(20_000, 2000)), &expected);
    assert_finds(findings(&play, 0, &stated(2001, 2000)), &["warning headroom", "Run 2 members"]);
    assert_finds(findings(&play, 0, &stated(2000, 2000)), &["note headroom"]);
}

#[test]
fn a_member_s_speed_is_measured_only_while_it_is_behind() {
    let own = |poll: &mut Poll, _| {
        poll.consumers[0].partitions.iter_mut().for_each(|it| it.owner = Some(0))
    };
    let slow = Play { edit: own, ..Play::new(|now| now * 0.3 - HOUR) };
    let expected =
        ["critical headroom", "measured peak of 200/s", "measured 60/s", "needs 4 members"];
    assert_finds(findings(&slow, 60, &Requirements::default()), &expected);
    let wanted = stating(StreamRequirement { peak_rate: Some(20_000), ..Default::default() });
    assert_finds(findings(&current(own), 60, &wanted), &["unchecked headroom", "consumer_rate"]);
}

#[test]
fn a_size_limit_is_weighed_against_the_horizon_or_is_said_to_be_unchecked() {
    let retention = Retention { bytes_per_partition: Some(1_800_000), ..Retention::default() };
    let play = Play { retention, ..current(|_, _| {}) };
    let wanted = |hours: f64, record_size| {
        stating(StreamRequirement {
            replay_horizon: Some(seconds(hours * HOUR)),
            peak_rate: record_size,
            record_size,
            consumer: Some(wildmatch::WildMatch::new("other")),
            ..Default::default()
        })
    };
    assert_finds(
        findings(&play, 0, &wanted(11.0, Some(10))),
        &["warning retention", "lasts about 10h"],
    );
    assert_finds(findings(&play, 0, &wanted(9.0, Some(10))), &[]);
    assert_finds(findings(&play, 0, &wanted(9.0, None)), &["unchecked retention"]);
}

#[test]
fn a_partition_is_hot_only_at_a_rate_that_batching_cannot_explain() {
    fn lopsided(poll: &mut Poll, written: f64) {
        for (partition, end) in stream(poll).partitions.iter_mut().zip([0.0, written]) {
            partition.end = Reading::exact(Position::counted(offset(0.0) + end as u64));
        }
    }
    let found = |edit| findings(&current(edit), 20, &Requirements::default());
    assert_finds(
        found(|poll, now| lopsided(poll, 500.0 * now)),
        &["warning hot entries", "Partition 1 takes 500/s"],
    );
    assert_finds(found(|poll, now| lopsided(poll, 5.0 * now)), &[]);
}

#[test]
fn a_group_that_keeps_rebalancing_is_found_and_one_long_rebalance_is_not() {
    let found = |play| findings(&play, 60, &Requirements::default());
    let flapping = Play { member: |now| Some(now as u32 / 15), ..current(|_, _| {}) };
    assert_finds(found(flapping), &["warning rebalancing ledger-writer", "4 times"]);
    assert_finds(found(current(|poll, now| poll.consumers[0].rebalancing = now < 50.0)), &[]);
}
