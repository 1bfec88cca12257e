//! What the demo's records say. The same position always gives the same record.

use std::sync::LazyLock;

use bytes::Bytes;
use serde_json::json;

use super::scenario::{self, Behaviour, DEAD_LETTERS, DemoStream};
use super::world::scatter;
use crate::model::Header;

/// Consumers commit in batches, so the record that stops one is seldom its first uncommitted one.
pub const POISON_AFTER_COMMIT: u64 = 2;
const TAX_SERVICE_SLOW_SINCE: f64 = -95.0 * 60.0;
const NEW_CURRENCY_SINCE: f64 = -9.0 * 3600.0;
const CITIES: [&str; 6] = ["Lisbon", "Zürich", "東京", "Nairobi", "São Paulo", "Oslo"];

static STREAMS: LazyLock<Vec<DemoStream>> = LazyLock::new(scenario::streams);

/// The stream, partition and count of each record that a consumer is stuck on.
static POISON: LazyLock<Vec<(&str, usize, u64)>> = LazyLock::new(|| {
    let stuck = scenario::consumers().into_iter().filter_map(|consumer| {
        let Behaviour::Stuck { partition, since } = consumer.behaviour else { return None };
        let committed = find_stream(consumer.stream)?.written(partition, since);
        Some((consumer.stream, partition, committed + POISON_AFTER_COMMIT))
    });
    stuck.collect()
});

fn find_stream(name: &str) -> Option<&'static DemoStream> {
    STREAMS.iter().find(|stream| stream.name == name)
}

/// A record's key, value and headers. `time` is in seconds since the demo opened.
pub fn content(
    stream: &DemoStream,
    partition: usize,
    count: u64,
    time: f64,
) -> (String, String, Vec<Header>) {
    let partitions = stream.first_partitions() as u64;
    let id = count * partitions + partition as u64;
    let pick = |what, range: u64| (scatter(what, id as usize) * range as f64) as u64;
    let city = CITIES[pick("city", CITIES.len() as u64) as usize];
    // A key's number, modulo the partitions, is its partition.
    let keyed = |range: u64| {
        let is_hot = stream.hot_partition == Some(partition) && pick("heat", 4) > 0;
        (1000 / partitions + 1 + if is_hot { 0 } else { pick("who", range / partitions) })
            * partitions
            + partition as u64
    };
    let (customer, cents) = (format!("cus-{}", keyed(8900)), 199 + pick("sum", 40_000));
    let (key, value) = match stream.name {
        DEAD_LETTERS if let Some(orders) = find_stream("orders") => {
            return dead_letter(orders, id, time);
        }
        "entries" => {
            let account = format!("acct-{}", keyed(8900));
            let side = if cents.is_multiple_of(2) { "debit" } else { "credit" };
            let entry = json!({"entry": id, "account": account, "side": side, "cents": cents});
            (account, entry)
        }
        "inventory" => {
            let (sku, stock) = (format!("sku-{}", keyed(900)), 1 + pick("stock", 300));
            let row = |stock| json!({"sku": sku, "warehouse": city, "stock": stock});
            let source = json!({"connector": "postgresql", "schema": "public", "table": "stock"});
            let change =
                json!({"before": row(stock), "after": row(stock - 1), "source": source, "op": "u"});
            (sku, change)
        }
        "orders" => {
            let lines = json!([{"sku": format!("sku-{}", pick("sku", 900)), "cents": cents}]);
            let order = json!({"order": id, "customer": customer, "city": city, "lines": lines});
            (format!("order-{id}"), order)
        }
        scenario::SHIPMENTS => {
            let parcel = format!("parcel-{}", keyed(8900));
            let source =
                json!({"connector": "postgresql", "schema": "public", "table": "shipments"});
            let row = json!({"parcel": parcel, "order": id, "city": city});
            (parcel, json!({"before": null, "after": row, "source": source, "op": "c"}))
        }
        "payments" => {
            let status = if pick("luck", 12) == 0 { "declined" } else { "captured" };
            let payment = json!({"payment": id, "by": customer, "cents": cents, "status": status});
            (customer, payment)
        }
        _ => (customer, json!({"path": format!("/products/{}", pick("sku", 900)), "city": city})),
    };
    let mut value = value.to_string();
    if POISON.contains(&(stream.name, partition, count)) {
        value = value.replace(&format!("\"cents\":{cents}"), "\"cents\":N/A");
    }
    let trace = format!("{:016x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (key, value, vec![header("trace-id", trace)])
}

/// An order that failed at `time`, with the headers that Spring Kafka adds.
fn dead_letter(orders: &DemoStream, id: u64, time: f64) -> (String, String, Vec<Header>) {
    let partition = id as usize % orders.partitions;
    let offset = orders.written(partition, time).saturating_sub(1);
    let (key, value, mut headers) = content(orders, partition, offset, time);
    let luck = scatter("cause", id as usize);
    let (class, message, place) = if time > TAX_SERVICE_SLOW_SINCE && luck < 0.7 {
        let message = format!("tax service did not answer in {} ms", 3000 + id % 90);
        ("java.net.SocketTimeoutException", message, "TaxClient.quote(TaxClient.java:58)")
    } else if time > NEW_CURRENCY_SINCE && luck > 0.25 {
        let message = format!("no exchange rate for {key}");
        ("java.lang.IllegalStateException", message, "Rates.convert(Rates.java:112)")
    } else {
        let message = format!("address {} has no postcode", 40_000 + id % 9000);
        ("com.example.shop.ValidationException", message, "Labels.print(Labels.java:37)")
    };
    let wrapper = "org.springframework.kafka.listener.ListenerExecutionFailedException";
    let trace = format!(
        "{wrapper}: Listener failed\nCaused by: {class}: {message}\n\tat com.example.shop.{place}\n\
         \tat com.example.shop.Fulfilment.onOrder(Fulfilment.java:44)\n"
    );
    headers.extend([
        header("kafka_dlt-original-topic", orders.name),
        header("kafka_dlt-original-partition", (partition as u32).to_be_bytes().to_vec()),
        header("kafka_dlt-original-offset", offset.to_be_bytes().to_vec()),
        header("kafka_dlt-original-consumer-group", "fulfilment"),
        header("kafka_dlt-exception-fqcn", wrapper),
        header("kafka_dlt-exception-cause-fqcn", class),
        header("kafka_dlt-exception-message", message),
        header("kafka_dlt-exception-stacktrace", trace),
        header("retry_topic-attempts", 4_u32.to_be_bytes().to_vec()),
    ]);
    (key, value, headers)
}

fn header(name: &'static str, value: impl Into<Bytes>) -> Header {
    Header { name: name.into(), value: Some(value.into()) }
}
