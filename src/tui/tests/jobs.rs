//! Answers the console's jobs: for real from the demo, or with records made by hand.

use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};

use super::*;
use crate::model::{PartitionId, Position, Record};
use crate::ops::{
    Client, DeadLetterQueue, DeadLetterQueues, ReadRequest, ScanEvent, ScanProgress, Start,
};
use crate::payload::dead_letter::{Conventions, Tally};
use crate::payload::testing::header;
use crate::payload::{self, Decoder};
use crate::tui::job::{self, JobEvent, Task};
use crate::tui::worker::{self, JobSender};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

fn client() -> Arc<Client> {
    Clients::demo("").open.remove(0)
}

/// Only a real read can make the cursor that an ending holds.
fn ended<T>() -> ScanEvent<T> {
    RUNTIME.block_on(async {
        let mut scan = client()
            .records(ReadRequest { start: Start::End, ..ReadRequest::new("orders".into()) });
        loop {
            if let ScanEvent::Ended(ending) = scan.next().await {
                return ScanEvent::Ended(ending);
            }
        }
    })
}

fn progress(count: usize, fraction: f64) -> ScanProgress {
    let count = count as u64;
    ScanProgress {
        scanned: count,
        matched: count,
        fraction: Some(fraction),
        ..ScanProgress::default()
    }
}

pub fn queues() -> DeadLetterQueues {
    let queue = |name: &str, messages, recent, quiet_for| DeadLetterQueue {
        messages: Reading::exact(messages),
        redriven: Reading::exact(0),
        new_last_hour: Reading::exact(recent),
        last_arrival: Reading::exact(NOW - Duration::from_secs(quiet_for)),
        counted_at: NOW,
        ..DeadLetterQueue::new(name.into(), crate::model::Shape::Log)
    };
    let queues = vec![queue("orders.dlq", 100_000, 4_210, 1), queue("payments.DLT", 12, 0, 9000)];
    DeadLetterQueues { queues, gaps: vec![] }
}

pub fn entry(offset: u64, value: impl AsRef<[u8]>) -> Record {
    Record {
        stream: "entries".into(),
        partition: PartitionId::new(7),
        position: Position::counted(257_227_283 + offset),
        time: Some(NOW - Duration::from_secs(720) + Duration::from_millis(offset * 250)),
        key: Some(format!("acct-{}", 10_400 + offset).into()),
        value: Some(Bytes::copy_from_slice(value.as_ref())),
        headers: vec![header("hop", "gateway"), header("hop", "ledger")],
    }
}

/// The third cannot be decoded.
pub fn entries() -> Vec<Record> {
    let value = |offset| {
        let cents = if offset == 2 { "N/A" } else { "1250.10" };
        format!(r#"{{"entry":1234567890123456789{offset},"side":"debit","cents":{cents}}}"#)
    };
    (0..8).map(|offset| entry(offset, value(offset))).collect()
}

/// Of three causes: one steady, one recent, and one burst.
pub fn dead_letters() -> Vec<Record> {
    let letter = |index: u64| {
        let (class, message) = match index {
            100..110 => ("com.example.ValidationException", format!("address {index} is empty")),
            200.. if index % 2 == 1 => ("java.lang.IllegalStateException", "no rate".to_owned()),
            _ => ("java.net.SocketTimeoutException", format!("no answer in {index} ms")),
        };
        let headers = vec![
            header("kafka_dlt-original-topic", "orders"),
            header("kafka_dlt-original-partition", 2_u32.to_be_bytes()),
            header("kafka_dlt-original-offset", index.to_be_bytes()),
            header("kafka_dlt-exception-fqcn", class),
            header("kafka_dlt-exception-message", message),
            header(
                "kafka_dlt-exception-stacktrace",
                format!("{class}\n\tat Tax.quote(Tax.java:58)"),
            ),
        ];
        Record {
            stream: "orders.dlq".into(),
            position: Position::counted(index),
            time: Some(NOW - Duration::from_secs((288 - index) * 60)),
            headers,
            ..entry(index, format!(r#"{{"order":{index}}}"#))
        }
    };
    (0..288).map(letter).collect()
}

impl Console {
    /// Runs the jobs that have been asked for to their ends, on the demo.
    pub fn work(&mut self) -> &mut Self {
        while let Some(Effect::Start(ticket, job)) = self.effects.pop() {
            let (console, mut answered) = mpsc::channel(4);
            let answers = JobSender { ticket, console, in_front: watch::channel(None).1 };
            RUNTIME.spawn(worker::run(*job, self.connections.clone(), answers));
            while let Some(message) = answered.blocking_recv() {
                self.send(message);
            }
        }
        self
    }

    pub fn last_task(&self) -> &Task {
        match self.effects.last() {
            Some(Effect::Start(_, job)) => &job.task,
            other => panic!("no job was started: {other:?}"),
        }
    }

    pub fn last_read(&self) -> &ReadRequest {
        match self.last_task() {
            Task::Read(request) => request,
            other => panic!("not a read: {other:?}"),
        }
    }

    /// To the job that was started last, whether or not a screen still awaits it.
    pub fn answer(&mut self, answer: JobEvent) -> &mut Self {
        self.send(Message::Job(self.app.last_ticket, answer));
        self
    }

    pub fn find(&mut self, records: &[Record]) -> &mut Self {
        let (decoder, conventions) = (Decoder::default(), Conventions::default());
        let decode = |record| payload::Message::decode(record, &decoder, &conventions).unwrap();
        let found = records.iter().map(decode).collect();
        self.answer(JobEvent::Messages(ScanEvent::Found(found, progress(records.len(), 0.4))))
    }

    pub fn find_only(&mut self, records: &[Record]) -> &mut Self {
        self.find(records).answer(JobEvent::Messages(ended()))
    }

    pub fn count(&mut self, records: &[Record]) -> &mut Self {
        let (mut tally, conventions) = (Tally::default(), Conventions::default());
        records
            .iter()
            .for_each(|record| tally.add(record, conventions.explain_headers(record).as_ref()));
        self.answer(JobEvent::Causes(ScanEvent::Found(
            tally.causes(),
            progress(records.len(), 0.4),
        )))
    }

    pub fn count_only(&mut self, records: &[Record]) -> &mut Self {
        self.count(records).answer(JobEvent::Causes(ended()))
    }
}

#[tokio::test]
async fn a_scan_rests_while_the_screen_in_front_reads() {
    let (console, mut answered) = mpsc::channel(4);
    let (front, in_front) = watch::channel(Some(job::Ticket(2)));
    let answers = JobSender { ticket: job::Ticket(1), console, in_front };
    let request = ReadRequest { start: Start::End, ..ReadRequest::new("orders".into()) };
    tokio::spawn(worker::run(
        job::Job { connection: "demo".into(), task: Task::Causes(request) },
        Clients::demo(""),
        answers,
    ));
    assert!(tokio::time::timeout(Duration::from_millis(200), answered.recv()).await.is_err());
    front.send_replace(None);
    assert!(answered.recv().await.is_some());
}
