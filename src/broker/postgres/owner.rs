//! Guesses what uses a slot, from the names that the usual tools give theirs.

use std::sync::LazyLock;

use regex::RegexSet;

/// Each pattern is tried on `SLOT APPLICATION PLUGIN`, in lower case.
const OWNERS: [(&str, &str); 10] = [
    ("debezium|^dbz", "Debezium"),
    (r"^\w{16}_\d{8}_[0-9a-f]{8}(_[0-9a-f]{4}){3}_[0-9a-f]{12} |(^|_)(aws)?dms[_ ]", "AWS DMS"),
    ("datastream", "Datastream"),
    (r"^rds_\w+_db_", "an RDS replica"),
    ("airbyte", "Airbyte"),
    ("fivetran", "Fivetran"),
    ("pg_basebackup", "a base backup"),
    ("pg_receivewal|barman", "a WAL archiver"),
    (r"^pg_\d+_sync_", "a subscription"),
    (" pglogical(_output)?$", "pglogical"),
];

pub fn guess(slot: &str, application: &str, plugin: Option<&str>) -> Option<&'static str> {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(OWNERS.map(|(pattern, _)| pattern)).unwrap_or_default());
    let text = format!("{slot} {application} {}", plugin.unwrap_or_default()).to_lowercase();
    match (PATTERNS.matches(&text).iter().next(), plugin) {
        (Some(index), _) => Some(OWNERS[index].1),
        (None, None) => Some("a replica"),
        // A subscription gives its name both to its slot and to its connection.
        (None, Some("pgoutput")) if slot == application => Some("a subscription"),
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_usual_tools_are_recognised() {
        let dms = "abcdefgh12345678_00016401_0a1b2c3d_0a1b_0a1b_0a1b_0a1b2c3d4e5f";
        for (slot, application, plugin, owner) in [
            ("orders", "Debezium Streaming", Some("pgoutput"), Some("Debezium")),
            (dms, "", Some("test_decoding"), Some("AWS DMS")),
            ("shop_datastream", "", Some("pgoutput"), Some("Datastream")),
            ("rds_eu_west_1_db_abc", "", None, Some("an RDS replica")),
            ("node2", "walreceiver", None, Some("a replica")),
            ("shop", "shop", Some("pgoutput"), Some("a subscription")),
            ("oddms_feed", "", Some("wal2json"), None),
        ] {
            assert_eq!(super::guess(slot, application, plugin), owner, "{slot}");
        }
    }
}
