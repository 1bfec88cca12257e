//! The topics of an application on Kafka, and the checks that every framework there must pass.

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use serde_json::{Value, json};

use crate::applications::{Application, FAILING_ORDERS, Release, Settings, causes};
use crate::support::kafka::drafts::{Draft, draft, read, write};
use crate::support::kafka::{Cluster, timestamp};
use crate::support::weir::{Weir, assert_has, named};
use crate::support::{HOUR, wait_until};

pub const PARTITIONS: i32 = 2;

pub struct Shop {
    pub kafka: Cluster,
    pub weir: Weir,
    pub topic: String,
    pub group: String,
    pub queue: String,
    /// The time of every order. It is long past, so that a time which is not kept shows.
    pub ordered_at: i64,
}

impl Shop {
    /// `queue` is the name of the dead-letter topic, with `TOPIC` and `GROUP` for those names.
    pub fn new(queue: &str) -> Self {
        Self::with_queue_settings(queue, &[])
    }

    pub fn with_queue_settings(queue: &str, settings: &[(&str, &str)]) -> Self {
        let kafka = Cluster::shared();
        let (topic, group) = (kafka.topic("orders", PARTITIONS, &[]), kafka.group("billing"));
        let queue = queue.replace("TOPIC", &topic).replace("GROUP", &group);
        kafka.create_topic(&queue, PARTITIONS, settings);
        Self { weir: kafka.weir(), kafka, topic, group, queue, ordered_at: timestamp(2 * HOUR) }
    }

    pub fn create_retry_topics(&self, suffixes: [&str; 2]) {
        for suffix in suffixes {
            self.kafka.create_topic(&format!("{}{suffix}", self.topic), PARTITIONS, &[]);
        }
    }

    pub fn start(&self, framework: &str, variant: &str) -> Application {
        self.start_on(framework, variant, &[&self.topic])
    }

    pub fn start_on(&self, framework: &str, variant: &str, inputs: &[&str]) -> Application {
        let (broker, group, dead_letters) = (&self.kafka.address, &self.group, &self.queue);
        Application::start(&Settings { framework, variant, broker, group, inputs, dead_letters })
    }

    /// It is not in partition 0, where a redrive that ignored the partition might put it too.
    pub fn draft(&self, order: &str) -> Draft {
        draft(order).key(key_of(order)).header("trace", "abc").on(1).at(self.ordered_at)
    }

    pub fn order(&self, orders: &[&str]) {
        write(&self.kafka, &self.topic, orders.iter().map(|order| self.draft(order)));
    }

    #[track_caller]
    pub fn wait_for_letters(&self, count: i64) {
        wait_until(&format!("{count} dead letters"), || {
            let ends = (0..PARTITIONS).map(|partition| self.kafka.bounds(&self.queue, partition).1);
            ends.sum::<i64>() == count
        });
    }

    /// What weir says of the latest dead letter with this value.
    #[track_caller]
    pub fn letter(&self, order: &str) -> Value {
        self.letter_in(&self.queue, order)
    }

    #[track_caller]
    pub fn letter_in(&self, topic: &str, order: &str) -> Value {
        let shown = self.weir.run(&format!("dlq show {topic}")).exits(0);
        let Some(mut record) = shown.lines().into_iter().rfind(|it| it["value"] == order) else {
            panic!("expected {order} from {shown}")
        };
        record["dead_letter"].take()
    }

    #[track_caller]
    pub fn causes(&self) -> Vec<String> {
        causes(self.weir.run(&format!("dlq causes {} --json", self.queue)))
    }

    #[track_caller]
    pub fn redrive(&self, flags: &str) {
        self.weir.run(&format!("dlq redrive {} {flags} --execute", self.queue)).exits(0);
    }

    /// Waits for the application to process the order, which must be as it was first written.
    #[track_caller]
    pub fn assert_processed(&self, application: &Application, order: &str) {
        let attempt = application.processed(order);
        assert_eq!((&attempt.source, &attempt.key), (&self.topic, &Some(key_of(order))));
        attempt.assert_has_original_headers();
    }

    /// Has [`FAILING_ORDERS`] fail in a running application, and gives their causes.
    #[track_caller]
    pub fn causes_of_failing_orders(&self) -> Vec<String> {
        self.order(&FAILING_ORDERS);
        self.wait_for_letters(5);
        // Other tests' queues come and go meanwhile, so the exit code may be that of a gap.
        let list = self.weir.run("dlq list --json").json();
        assert_has(named(&list["queues"], &self.queue), json!({"messages": 5}));
        self.causes()
    }

    /// An order fails, fails with another error after a redrive, and is processed after a second
    /// one. The framework makes `tries` attempts each time, and both dead letters have `facts`.
    pub fn assert_round_trip(&self, application: &Application, tries: usize, facts: Value) {
        let assert_failure = |offset: &str, error: &str, message: &str| {
            let letter = self.letter("rate 1");
            assert_has(&letter, json!({"stream": self.topic, "partition": "1", "offset": offset}));
            assert_has(&letter, json!({"error": error, "message": message}));
            assert_has(&letter, facts.clone());
        };
        self.order(&["ok 0", "rate 1"]);
        self.wait_for_letters(1);
        assert_failure("1", "java.lang.IllegalStateException", "no exchange rate 1");

        application.deploy(Release::Worse);
        self.redrive("");
        self.wait_for_letters(2);
        assert_failure("2", "java.lang.UnsupportedOperationException", "the ledger is closed");
        assert_eq!(application.attempts("rate 1").len(), 2 * tries);

        application.deploy(Release::Fixed);
        self.redrive("");
        self.assert_processed(application, "rate 1");
        assert_eq!([0, 1].map(|partition| self.kafka.bounds(&self.topic, partition).1), [0, 4]);
    }

    /// Redrives one dead letter with `--keep-times`.
    #[track_caller]
    pub fn assert_time_can_be_kept(&self) {
        self.redrive("--limit 1 --keep-times");
        let copy = read(&self.kafka, &self.topic, PARTITIONS).pop().unwrap();
        assert_eq!(copy.header_text("weir-redrive-attempt"), Some("1"));
        assert_eq!(copy.millisecond, Some(self.ordered_at));
    }
}

impl Drop for Shop {
    /// Frameworks make topics and groups of their own, with the group's name in theirs.
    fn drop(&mut self) {
        let admin: AdminClient<DefaultClientContext> = self.kafka.client_config().create().unwrap();
        let [topics, groups] = self.kafka.names_with(&[&self.group]);
        for group in &groups {
            let _ = block_on(admin.delete_groups(&[group.as_str()], &AdminOptions::new()));
        }
        for topic in &topics {
            let _ = block_on(admin.delete_topics(&[topic.as_str()], &AdminOptions::new()));
        }
    }
}

/// `key-7` for the order `rate 7`.
pub fn key_of(order: &str) -> String {
    format!("key-{}", order.rsplit(' ').next().unwrap())
}
