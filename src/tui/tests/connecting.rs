//! The form of the first run.

use super::*;
use crate::ops::{UrlOption, systems};

impl Console {
    #[track_caller]
    fn connected(&mut self) -> (String, Vec<(UrlOption, String)>) {
        match self.effects.pop() {
            Some(Effect::Connect { target, options }) => (target, options),
            other => panic!("{other:?} on {}", self.screen(NARROW)),
        }
    }

    fn choose(&mut self, name: &str) -> &mut Self {
        self.press(&"→".repeat(systems().position(|system| system.name == name).unwrap()))
    }
}

#[test]
fn every_system_is_in_view_and_has_its_example_its_whole_hint_and_only_its_own_fields() {
    for system in systems() {
        let screen = Console::new(&[]).choose(system.name).screen(NARROW);
        assert!(systems().all(|other| screen.contains(other.name)), "{screen}");
        assert!(screen.contains(&format!("[{}]", system.name)), "{screen}");
        assert!(screen.contains(system.example) && !screen.contains('…'), "{screen}");
        assert!(system.hint.split(' ').all(|word| screen.contains(word)), "{screen}");
        let wanted = [["Kafka"].contains(&system.name), ["Kinesis", "SQS"].contains(&system.name)];
        assert_eq!(["Properties", "AWS profile"].map(|it| screen.contains(it)), wanted, "{screen}");
    }
}

#[test]
fn typing_replaces_the_example_and_needs_no_scheme() {
    for (system, keys, target) in [
        ("Kafka", "b1:9092\n", "kafka://b1:9092"),
        ("Kafka", "\nkafka://b1\n", "kafka://b1"),
        ("Kafka", "redis://cache\n", "redis://cache"),
        ("Kafka", "\n\n", "kafka://localhost:9092"),
        ("SQS", "us-east-2\n", "sqs://us-east-2"),
        ("Pub/Sub", "↑\n", "demo://"),
    ] {
        assert_eq!(Console::new(&[]).choose(system).press(keys).connected().0, target);
    }
}

#[test]
fn an_example_that_is_not_on_this_machine_is_never_connected_to() {
    let mut console = Console::new(&[]);
    let screen = console.choose("Kinesis").press("\n\n").screen(NARROW);
    assert!(screen.contains("Type a URL, such as kinesis://") && console.effects.is_empty());
}

#[test]
fn a_pasted_url_chooses_its_system_and_its_newline_submits_nothing() {
    let mut console = Console::new(&[]);
    console.press("\t\tclient.properties↑↑").send(Message::Paste("sqs://us-east-2\n".to_owned()));
    assert!(console.effects.is_empty() && console.screen(NARROW).contains("[SQS]"));
    let options = vec![(UrlOption::AwsProfile, "oncall".to_owned())];
    assert_eq!(console.press("\toncall\n").connected(), ("sqs://us-east-2".to_owned(), options));
    assert!(console.press("↑↑→").screen(NARROW).contains("such as pubsub://"));
}

#[test]
fn a_name_from_the_config_or_a_typo_for_one_is_not_taken_for_a_host() {
    for typed in ["staging", "stagign"] {
        let mut console = Console::demo();
        console.app.state.configured = vec!["staging".into()];
        let screen = console.press(":connect\n").press(typed).screen(NARROW);
        assert!(screen.contains("config: staging.") && !screen.contains("Properties"), "{screen}");
        assert_eq!(console.press("\n").connected().0, typed);
    }
}
