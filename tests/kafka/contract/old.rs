//! Kafka 2.8 on ZooKeeper, and Kafka 3.9.

use super::group::Connection;
use crate::support::kafka::Cluster;

#[derive(Default)]
struct Old<const MAJOR: u8>;

impl<const MAJOR: u8> Connection for Old<MAJOR> {
    fn cluster() -> Cluster {
        Cluster::old(MAJOR)
    }
}

mod kafka_2 {
    use crate::support::contract::cases;

    cases!(crate::contract::group::Group<super::Old<2>>, records);
}

mod kafka_3 {
    use crate::support::contract::cases;

    cases!(crate::contract::group::Group<super::Old<3>>, records);
}
