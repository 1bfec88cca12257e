//! The command that a plan prints does the same thing in every shell.

use std::thread;

use super::{apply, minutely, plan};
use crate::support::contract::quoted;
use crate::support::kafka::Cluster;
use crate::support::records::text;

#[test]
fn any_name_survives_bash_zsh_and_dash() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let paste_a_seek = |group: String, shell: &str| {
        let weir = kafka.weir_with("production = true");
        kafka.commit(&group, &topic, &[0]);
        let line = format!("seek --to-offset 3 --json -- {}", quoted(&group));
        let command = text(&weir.run(&line).exits(0).json()["plan"]["command"]);
        assert!(!command.contains(['\t', '\x1b']));
        weir.paste(shell, &command);
        assert_eq!(kafka.committed(&group, &topic, 1), [Some(3)], "{shell}: {command}");
        assert!(!weir.home().join("MARK").exists());
        kafka.delete_group(&group);
    };
    let names = [
        ("g\t';touch MARK;#", ""),
        ("-=%s!\\ $(touch MARK)\x1b", "\n"),
        ("https://shop/é,a=1", ""),
    ];
    // Each seek mostly waits, to see whether the group commits.
    thread::scope(|scope| {
        for (stem, end) in names {
            for shell in ["bash", "zsh", "dash"] {
                let group = kafka.group(stem) + end;
                scope.spawn(move || paste_a_seek(group, shell));
            }
        }
    });
}

#[test]
fn the_positions_of_many_partitions_are_spread_over_short_arguments() {
    const PARTITIONS: i32 = 100;
    let kafka = Cluster::shared();
    let (topic, weir) = (minutely(&kafka, PARTITIONS, 1).0, kafka.weir());
    let group = kafka.group_at("billing", &topic, &[0; PARTITIONS as usize]);
    let command = plan(&weir, &format!("seek {group} --to-latest"))["command"].take();
    let command = command.as_str().unwrap();
    assert!(command.len() < 1000 && command.split(' ').all(|word| word.len() < 300), "{command}");
    apply(&weir, &command["weir ".len()..].replace(" --execute", ""));
    assert_eq!(kafka.committed(&group, &topic, PARTITIONS), [Some(1); PARTITIONS as usize]);
}
