//! What only the console uses, on the demo.

use jiff::tz::TimeZone;

use super::*;
use crate::payload::testing::record;

fn demo() -> Arc<Client> {
    crate::ops::Clients::demo("").open.remove(0)
}

async fn page(client: &Arc<Client>, request: ReadRequest) -> (Vec<Message>, ScanEnd) {
    let (mut scan, mut messages) = (client.messages(request), vec![]);
    loop {
        match scan.next().await {
            ScanEvent::Found(found, _) => messages.extend(found),
            ScanEvent::Ended(ending) => return (messages, ending.unwrap()),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn pages_add_up_to_the_whole_in_either_direction() {
    let client = demo();
    // Shards have positions that count nothing.
    for (stream, from) in [("orders", "-62s"), ("clicks", "-60200ms")] {
        let now = jiff::Timestamp::now();
        let window =
            crate::text::time::Window::parse(Some(from), Some("-60s"), now, &TimeZone::UTC);
        let request = ReadRequest { window: window.unwrap(), ..ReadRequest::new(stream.into()) };
        for start in [Start::Oldest, Start::Newest] {
            let first = ReadRequest { start, limit: Some(10_000), ..request.clone() };
            let (whole, ending) = page(&client, first.clone()).await;
            assert!(whole.len() > 150 && ending.more.is_none(), "{}", whole.len());

            let (mut paged, mut next) = (vec![], Some(first.start));
            while let Some(start) = next {
                let request = ReadRequest { start, limit: Some(70), ..request.clone() };
                let (messages, ending) = page(&client, request).await;
                paged.extend(messages);
                next = ending.more.map(Start::Resume);
            }
            assert!(paged == whole, "{stream}: {} against {}", paged.len(), whole.len());
        }
    }
}

#[tokio::test]
async fn following_takes_up_where_the_newest_page_ended() {
    let client = demo();
    let partitions = vec![PartitionRange::whole(PartitionId::new(0))];
    let request = ReadRequest { partitions, limit: Some(1), ..ReadRequest::new("entries".into()) };
    let (newest, ending) =
        page(&client, ReadRequest { start: Start::Newest, ..request.clone() }).await;
    let start = Start::Resume(ending.newer);
    let (followed, _) = page(&client, ReadRequest { start, follow: true, ..request }).await;
    let [newest, followed] =
        [newest, followed].map(|page| page[0].record.position.count().unwrap());
    assert_eq!(followed, newest + 1);
}

#[tokio::test]
async fn a_dead_letter_leads_to_its_original() {
    let client = demo();
    let queue = client.queues().await.unwrap().queues.remove(0).name;
    let request = ReadRequest { start: Start::Newest, limit: Some(1), ..ReadRequest::new(queue) };
    let dead = page(&client, request).await.0.remove(0);
    let letter = dead.dead_letter.unwrap();
    let (stream, partition) = (letter.stream.unwrap().into(), letter.partition.unwrap());
    let original = client.fetch(&stream, &partition, &letter.position.unwrap()).await.unwrap();
    assert_eq!(original.value, dead.value);
    let removed = client.fetch(&stream, &partition, &Position::counted(0)).await;
    assert_eq!(removed.unwrap_err().kind, FailureKind::NotFound);
}

#[tokio::test]
async fn the_stuck_partition_has_its_poison_just_after_the_commit() {
    let request = ReadRequest {
        start: Start::Consumer("ledger-writer".into()),
        partitions: vec![PartitionRange::whole(PartitionId::new(7))],
        limit: Some(4),
        ..ReadRequest::new("entries".into())
    };
    let (messages, _) = page(&demo(), request).await;
    let flagged: Vec<_> = messages.iter().map(|message| message.problem().is_some()).collect();
    assert_eq!(flagged, [false, false, true, false]);
}

#[tokio::test]
async fn a_scan_can_stop_at_the_first_record_of_which_its_filter_cannot_tell() {
    let values = [r#"{"n": 1}"#, r#"{"n": 0}"#, r#"{"n":"#, r#"{"n": 2}"#, "{"];
    let at = |(offset, value)| Record { position: Position::counted(offset), ..record(value) };
    let records: Vec<_> = (0..).zip(values).map(at).collect();
    let query = ".value.n > 0".parse().unwrap();
    let (client, request) = (demo(), ReadRequest { query, ..ReadRequest::new("orders".into()) });

    let mut total = ScanProgress::default();
    let matches = client.filter_records(records.clone(), &request, None, &mut total).await.unwrap();
    let matches: Vec<_> = matches.into_iter().map(|it| it.stored).collect();
    assert_eq!(matches, [records[0].clone(), records[3].clone()]);
    let mut of_rest = ScanProgress::default();
    client.filter_records(records[3..].to_vec(), &request, None, &mut of_rest).await.unwrap();
    for (progress, expected) in [(total, (2, "orders/3 at 2")), (of_rest, (1, "orders/3 at 4"))] {
        let (count, first) = progress.undecided.unwrap();
        assert_eq!((count, first.split_once(':').unwrap().0), expected);
    }

    let request = ReadRequest { stop_at_undecided: true, ..request };
    let mut scan = client
        .records(ReadRequest { source: RecordSource::Memory(records.clone().into()), ..request });
    let (mut matches, mut scanned) = (vec![], 0);
    let failure = loop {
        match scan.next_without_gaps().await.map(Option::unwrap) {
            Ok((found, progress)) => {
                matches.extend(found);
                scanned = progress.scanned;
            }
            Err(failure) => break failure,
        }
    };
    assert_eq!((&matches[..], scanned), (&records[..1], 2));
    assert!(failure.cause.contains("orders/3 at 2: its value does not decode"), "{failure}");
}
