//! A KCL application without workers, whose checkpoint is in the middle of a shard.

use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::kinesis::{Stream, shard};
use crate::support::contract::{Fixture, Records, Write, cases, values};
use crate::support::records::text;
use crate::support::weir::{Weir, items};

cases!(Kinesis, records, bastion);

struct Kinesis {
    aws: Aws,
    application: String,
    stream: String,
    /// The sequence number of each record that the fixture wrote.
    sequences: Vec<String>,
}

impl Kinesis {
    fn client(&self) -> Stream<'_> {
        Stream { aws: &self.aws, name: self.stream.clone() }
    }

    fn checkpoint(&self) -> String {
        self.aws.checkpoints(&self.application).remove(0).1
    }
}

impl Fixture for Kinesis {
    const HOSTILE_NAME: &str = "-a.__bold__.example";

    fn new(stem: &str) -> Self {
        let (aws, stream) = (Aws::new(), format!("{stem}-orders"));
        let records =
            Vec::from_iter(values().iter().map(|it| json!({"PartitionKey": "k", "Data": it})));
        let put = aws.stream(&stream, 1).call("put_records", json!({"Records": records}));
        let sequences =
            Vec::from_iter(items(&put["Records"]).iter().map(|it| text(&it["SequenceNumber"])));
        aws.lease_table(stem);
        aws.put_lease(stem, &shard(0), &sequences[3], json!({}));
        Self { aws, application: stem.into(), stream, sequences }
    }

    fn unreachable(address: &str) -> Weir {
        super::weir_at("kinesis", address)
    }

    fn weir(&self, more: &str) -> Weir {
        let application = format!("applications.'{}'.stream = '{}'", self.application, self.stream);
        self.aws.weir("kinesis", &format!("{application}\nshard_reads_per_second = 5\n{more}"))
    }

    fn consumer(&self) -> &str {
        &self.application
    }

    fn own_views(&self) -> Vec<String> {
        ["layout", "read"].map(|verb| format!("{verb} {}", self.stream)).into()
    }

    fn state(&self) -> Value {
        let streams = self.aws.call("kinesis", "list_streams", json!({}))["StreamNames"].take();
        let tables = self.aws.call("dynamodb", "list_tables", json!({}))["TableNames"].take();
        let shards = |name| Stream { aws: &self.aws, name: text(name) }.shards();
        let shards = Vec::from_iter(items(&streams).iter().map(shards));
        json!([streams, shards, tables, self.aws.leases(&self.application), self.client().values()])
    }

    /// Kinesis cannot count a backlog.
    fn lag(&self) -> Vec<(&'static str, Value)> {
        vec![("/partitions/0/position", self.checkpoint().into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("seek --to-latest", consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        let last = self.sequences.last().unwrap();
        assert_eq!([&text(&plan["moves"][0]["after"]), &self.checkpoint()], [last; 2]);
    }

    fn writes(&self, weir: &Weir) -> Vec<Write> {
        let Self { aws, application, stream, sequences } = self;
        aws.stream("failed", 2).put("k", "failed");
        vec![
            Write::undo(weir, application),
            self.main_write(application),
            Write::resume(weir, stream, || self.client().values().len() > sequences.len()),
            self.copy_into(stream),
            Write::replay_of_export(weir, stream),
            Write::redrive("failed", stream),
            Write::new("reshard --merge 0 1 --for 100ms", "failed"),
            Write::new("reshard --split 0 --at midpoint --for 100ms", stream),
            Write::new("reshard --to 4 --for 100ms", stream),
        ]
    }
}

impl Records for Kinesis {
    fn stream(&self) -> &str {
        &self.stream
    }
}
