//! What Microsoft's SDKs keep in a container: `NAMESPACE/HUB/GROUP/checkpoint/PARTITION`, and the
//! same with `ownership`. Some write the three names in lower case, and some as they were given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blobs::{Blob, Container, Metadata};
use crate::model::{Failure, Member};
use crate::net::{Background, TtlCache};
use crate::text::human;

pub const SEQUENCE_NUMBER: &str = "sequencenumber";
pub const OFFSET: &str = "offset";

/// A container whose listing is large is listed less often, to keep within this.
const BYTES_PER_SECOND: u32 = 128 << 10;
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The checkpoints of a listing that is no older than this count as the present ones.
const CURRENT_FOR: Duration = Duration::from_secs(5);

/// A container of checkpoints, which is listed in the background.
pub struct Store {
    pub container: Arc<Container>,
    /// The namespace's folders, one for each way of writing its name.
    folders: Arc<TtlCache<(), Vec<String>>>,
    contents: Background<(), Arc<Checkpoints>>,
}

pub struct Checkpoints {
    pub groups: Vec<NativeGroup>,
    /// Set if the container holds something that might be mistaken for all being well.
    pub notice: Option<String>,
    began: Instant,
    bytes: usize,
}

impl Checkpoints {
    /// The age of this listing, if the checkpoints may have moved on since.
    pub fn staleness(&self) -> Option<Duration> {
        Some(self.began.elapsed()).filter(|age| *age > CURRENT_FOR)
    }
}

impl Store {
    pub fn new(container: Container) -> Self {
        let call = format!("the listing of {}", container.describe());
        let interval =
            |it: &Arc<Checkpoints>| Duration::from_secs(it.bytes as u64) / BYTES_PER_SECOND;
        Self {
            container: Arc::new(container),
            folders: Arc::new(TtlCache::for_seconds(60)),
            contents: Background::new(call, MIN_INTERVAL).kept_for(interval),
        }
    }

    pub async fn contents(
        &self,
        namespace: &str,
        deadline: Instant,
    ) -> Result<Arc<Checkpoints>, Failure> {
        let (container, folders) = (self.container.clone(), self.folders.clone());
        let namespace = namespace.to_owned();
        let ask = |timeout| async move {
            let deadline = Instant::now() + timeout;
            let top_level = async { Ok(container.list(None, deadline).await?.folders) };
            let mut own = folders.get((), top_level).await?;
            own.retain(|folder| folder.trim_end_matches('/').eq_ignore_ascii_case(&namespace));
            read(&container, &namespace, own, deadline).await.map(Arc::new)
        };
        self.contents.get((), deadline, ask).await
    }

    /// A group that an earlier listing has found, as it is now.
    pub async fn reread(
        &self,
        group: &NativeGroup,
        deadline: Instant,
    ) -> Result<Option<NativeGroup>, Failure> {
        let folders = group.spellings.iter().map(|spelling| format!("{spelling}/")).collect();
        Ok(read(&self.container, "", folders, deadline).await?.groups.pop())
    }
}

#[derive(Default)]
pub struct NativeGroup {
    pub name: String,
    pub hub: String,
    pub container: String,
    pub ownership_expiry: Duration,
    /// The group's folders, which differ in letter case. Consumers in one do not see the others.
    pub spellings: BTreeSet<String>,
    /// For each partition, the latest of any spelling.
    pub checkpoints: BTreeMap<String, Blob>,
    pub claims: BTreeMap<String, Blob>,
}

impl NativeGroup {
    /// The owner of a claim, unless it has expired or has been given up.
    pub fn owner<'a>(&self, claim: &'a Blob) -> Option<&'a str> {
        let is_current = claim.age.is_none_or(|age| age < self.ownership_expiry);
        claim.metadata.get("ownerid").map(String::as_str).filter(|id| is_current && !id.is_empty())
    }

    /// In the order of their ids.
    pub fn owners(&self) -> Vec<Member> {
        let ids = BTreeSet::from_iter(self.claims.values().filter_map(|claim| self.owner(claim)));
        ids.into_iter()
            .map(|id| Member { id: id.into(), label: id.into(), host: "AMQP".into() })
            .collect()
    }
}

/// The sequence number of the next event to be read. A checkpoint has that of the last one processed.
pub fn next_event(checkpoint: &Metadata) -> Option<u64> {
    checkpoint.get(SEQUENCE_NUMBER)?.parse::<i64>().ok()?.checked_add(1)?.try_into().ok()
}

async fn read(
    container: &Container,
    namespace: &str,
    folders: Vec<String>,
    deadline: Instant,
) -> Result<Checkpoints, Failure> {
    let mut groups = BTreeMap::<_, NativeGroup>::new();
    let (began, mut others, mut bytes) = (Instant::now(), 0, 0);
    for folder in folders {
        let listing = container.list(Some(&folder), deadline).await?;
        bytes += listing.bytes;
        for blob in listing.blobs {
            let path = blob.name.clone();
            let [namespace, hub, name, kind @ ("checkpoint" | "ownership"), partition] =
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
            group.spellings.insert(format!("{namespace}/{hub}/{name}"));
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
    Ok(Checkpoints { groups: groups.into_values().collect(), notice, began, bytes })
}
