//! What Microsoft's SDKs keep in a container: `NAMESPACE/HUB/GROUP/checkpoint/PARTITION`, and the
//! same with `ownership`. Some write the three names in lower case, and some as they were given.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::blobs::{Blob, Container};
use crate::model::Failure;
use crate::text::human;

#[derive(Default)]
pub struct NativeGroup {
    pub name: String,
    pub hub: String,
    pub container: String,
    pub ownership_expiry: Duration,
    /// The folders that it has. Consumers in one do not see what is in another.
    pub spellings: BTreeSet<String>,
    /// For each partition, the latest of any spelling.
    pub checkpoints: BTreeMap<String, Blob>,
    pub claims: BTreeMap<String, Blob>,
}

/// With a notice, if the container holds something that might be mistaken for all being well.
pub async fn read(
    container: &Container,
    namespace: &str,
    deadline: Instant,
) -> Result<(Vec<NativeGroup>, Option<String>), Failure> {
    let mut groups = BTreeMap::<_, NativeGroup>::new();
    let mut others = 0;
    for folder in container.list(None, deadline).await?.folders {
        if !folder.trim_end_matches('/').eq_ignore_ascii_case(namespace) {
            continue;
        }
        for blob in container.list(Some(&folder), deadline).await?.blobs {
            let path = blob.name.clone();
            let [_, hub, name, kind @ ("checkpoint" | "ownership"), partition] =
                Vec::from_iter(path.split('/'))[..]
            else {
                // An account with a hierarchical namespace lists each folder as a blob too.
                others += usize::from(!blob.metadata.contains_key("hdi_isfolder"));
                continue;
            };
            let key = (hub.to_lowercase(), name.to_lowercase());
            let group = groups.entry(key).or_insert_with(|| NativeGroup {
                name: name.to_owned(),
                hub: hub.to_owned(),
                container: container.name.clone(),
                ownership_expiry: container.ownership_expiry,
                ..NativeGroup::default()
            });
            group.spellings.insert(format!("{folder}{hub}/{name}"));
            let blobs =
                if kind == "checkpoint" { &mut group.checkpoints } else { &mut group.claims };
            if blobs.get(partition).is_none_or(|other| blob.age < other.age) {
                blobs.insert(partition.to_owned(), blob);
            }
        }
    }
    let name = &container.name;
    let notice = match (others, groups.len()) {
        (0, 0) => Some(format!("the container {name} has no checkpoints under {namespace}/")),
        (0, _) => None,
        _ => Some(format!(
            "the container {name} has {} in an older layout, which weir does not read",
            human::counted(others, "blob")
        )),
    };
    Ok((groups.into_values().collect(), notice))
}
