//! The journal runs out of room, or is shared.

use crate::support::kafka::Cluster;
use crate::support::wait_until;
use crate::support::weir::items;
use crate::writing::copies::{assert_whole, fill, written};
use crate::writing::{apply, id_of, last_run};

const RECORDS: u32 = 60_000;

#[test]
fn a_full_journal_stops_a_write_before_it_begins_or_where_it_can_be_resumed() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, RECORDS);
    let (weir, replay) = (kafka.weir(), format!("replay {source} --into {target} --execute"));

    weir.clone().with_room(512).run(&replay).exits(4).complains("cannot write the journal");
    assert_eq!(written(&kafka, &target), 0);

    weir.clone().with_room(4096).run(&replay).exits(3).complains("cannot write the journal");
    assert!((1..RECORDS.into()).contains(&written(&kafka, &target)));
    apply(&weir, &format!("resume {}", id_of(&last_run(&weir))));
    assert_whole(&kafka, &target, RECORDS, 1);
}

#[test]
fn several_weirs_share_a_journal_and_only_one_resumes_a_run() {
    let kafka = Cluster::shared();
    let (source, weir) = (kafka.topic("orders", 3, &[]), kafka.weir());
    fill(&kafka, &source, 6000);
    let mut console = weir.console("");
    console.shows("Triage").press("7");
    let targets = ["left", "right"].map(|stem| kafka.topic(stem, 3, &[]));
    let replay =
        |target| weir.spawn(&format!("replay {source} --into {target} --rate 20 --execute"));
    let running = targets.each_ref().map(replay);
    targets.iter().for_each(|target| wait_until("progress", || written(&kafka, target) > 0));
    console.shows("running.*\n.*running");
    drop(running);
    console.shows("interrupted.*\n.*interrupted");

    let journal = weir.run("journal --json").exits(0).json();
    let race =
        |run| [(); 2].map(|()| weir.spawn(&format!("resume {} --rate 3000 --execute", id_of(run))));
    for rivals in Vec::from_iter(items(&journal["runs"]).iter().map(race)) {
        let mut codes = rivals.map(|rival| rival.wait().code);
        codes.sort();
        assert_eq!(codes, [Some(0), Some(4)]);
    }
    targets.iter().for_each(|target| assert_whole(&kafka, target, 6000, 1));
    console.shows("applied.*\n.*applied").quit();
}
