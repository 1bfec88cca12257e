//! The calls that weir makes, each with the versions that it can use.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

pub trait Call: Request + Send + Sync {
    const API: ApiKey;
    const USABLE: RangeInclusive<i16>;

    /// A write is never sent twice, since the first may have been carried out.
    const IS_WRITE: bool = matches!(
        Self::API,
        ApiKey::OffsetCommit
            | ApiKey::OffsetDelete
            | ApiKey::CreatePartitions
            | ApiKey::AlterShareGroupOffsets
    );

    /// For how long the broker asks to be sent nothing more.
    fn throttle(_response: &Self::Response) -> Duration {
        Duration::ZERO
    }
}

macro_rules! calls {
    ($($request:ident $api:ident $versions:expr $(, $throttle:ident)?;)*) => {$(
        impl Call for $request {
            const API: ApiKey = ApiKey::$api;
            const USABLE: RangeInclusive<i16> = $versions;

            $(fn throttle(response: &Self::Response) -> Duration {
                Duration::from_millis(response.$throttle.try_into().unwrap_or(0))
            })?
        }
    )*};
}

calls! {
    ApiVersionsRequest ApiVersions 0..=3;
    SaslHandshakeRequest SaslHandshake 1..=1;
    SaslAuthenticateRequest SaslAuthenticate 0..=2;
    // Before version 4, asking about a topic could create it.
    MetadataRequest Metadata 4..=12, throttle_time_ms;
    ListOffsetsRequest ListOffsets 2..=9, throttle_time_ms;
    DescribeConfigsRequest DescribeConfigs 1..=4, throttle_time_ms;
    CreatePartitionsRequest CreatePartitions 0..=3, throttle_time_ms;

    ListGroupsRequest ListGroups 0..=5, throttle_time_ms;
    // From version 6 on, a group that has just been deleted is an error.
    DescribeGroupsRequest DescribeGroups 0..=5, throttle_time_ms;
    ConsumerGroupDescribeRequest ConsumerGroupDescribe 0..=1, throttle_time_ms;
    ShareGroupDescribeRequest ShareGroupDescribe 1..=1, throttle_time_ms;
    StreamsGroupDescribeRequest StreamsGroupDescribe 0..=0, throttle_time_ms;

    // From version 10 on, these two name topics only by id.
    OffsetFetchRequest OffsetFetch 2..=9, throttle_time_ms;
    OffsetCommitRequest OffsetCommit 2..=9, throttle_time_ms;
    OffsetDeleteRequest OffsetDelete 0..=0, throttle_time_ms;
    DescribeShareGroupOffsetsRequest DescribeShareGroupOffsets 0..=1, throttle_time_ms;
    AlterShareGroupOffsetsRequest AlterShareGroupOffsets 0..=0, throttle_time_ms;

    DescribeClusterRequest DescribeCluster 0..=2, throttle_time_ms;
    DescribeLogDirsRequest DescribeLogDirs 1..=4, throttle_time_ms;
    DescribeQuorumRequest DescribeQuorum 0..=1;
    ListPartitionReassignmentsRequest ListPartitionReassignments 0..=0, throttle_time_ms;

    DescribeProducersRequest DescribeProducers 0..=0, throttle_time_ms;
    ListTransactionsRequest ListTransactions 0..=1, throttle_time_ms;
    DescribeTransactionsRequest DescribeTransactions 0..=0, throttle_time_ms;
}
