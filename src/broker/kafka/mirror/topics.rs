//! What the names of a cluster's topics tell about mirrors.

use std::collections::BTreeSet;

use crate::broker::kafka::admin::{Metadata, TopicMetadata};
use crate::model::Name;

const ROW_PREFIX: &str = "mirror-to-";

pub fn row_name(target: &str) -> Name {
    format!("{ROW_PREFIX}{target}").into()
}

/// Each offset-syncs topic, with the alias of the other cluster.
pub fn of_syncs(metadata: &Metadata) -> impl Iterator<Item = (Name, &TopicMetadata)> {
    metadata.topics.iter().filter_map(|topic| {
        let alias = topic.name.strip_prefix("mm2-offset-syncs.")?.strip_suffix(".internal")?;
        Some((alias.into(), topic))
    })
}

/// Whether `name` is that of a mirror of this cluster.
pub fn named(metadata: &Metadata, name: &str) -> bool {
    name.starts_with(ROW_PREFIX)
        && of_syncs(metadata).any(|(target, _)| *row_name(&target) == *name)
}

/// The aliases of the clusters that are mirrored into this one.
pub struct Sources(BTreeSet<Name>);

impl Sources {
    pub fn of<'a>(topics: impl Iterator<Item = &'a Name>) -> Self {
        let alias = |name: &'a Name| {
            let of_offsets = || name.strip_prefix("mm2-offsets.")?.strip_suffix(".internal");
            let alias = name.strip_suffix(".checkpoints.internal").or_else(of_offsets);
            alias.or_else(|| name.strip_suffix(".heartbeats")).map(Name::from)
        };
        Self(topics.filter_map(alias).collect())
    }

    pub fn has(&self, alias: &str) -> bool {
        self.0.contains(alias)
    }

    /// The cluster that a topic is a copy from, by MirrorMaker's default naming.
    pub fn of_topic(&self, topic: &str) -> Option<Name> {
        let (alias, rest) = topic.split_once('.')?;
        self.0.get(alias).filter(|_| rest != "checkpoints.internal").cloned()
    }
}
