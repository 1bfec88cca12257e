//! Resource names. weir shows those of its own project bare, and others as whole paths.

use crate::model::Name;

/// What a subscription has in place of its topic, once that is gone.
const DELETED_TOPIC: &str = "_deleted-topic_";
/// A temporary subscription or snapshot is named with this and the id of its run.
pub const TEMP_PREFIX: &str = "weir-tmp-";
/// The snapshot that undoes a seek is named with this and the id of its run.
pub const UNDO_PREFIX: &str = "weir-undo-";

#[derive(Clone, Copy)]
pub enum Kind {
    Topic,
    Subscription,
    Snapshot,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Subscription => "subscription",
            Self::Snapshot => "snapshot",
        }
    }
}

#[derive(Clone)]
pub struct Project {
    /// `projects/ID`
    pub path: Name,
}

impl Project {
    pub fn new(id: &str) -> Self {
        Self { path: format!("projects/{id}").into() }
    }

    pub fn id(&self) -> &str {
        &self.path["projects/".len()..]
    }

    /// The resource's path, or `None` for an invalid name, which must not go into a URL.
    pub fn checked(&self, kind: Kind, name: &str) -> Option<String> {
        let is_word = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~+%:".contains(c))
        };
        let path = self.path_of(kind, name);
        let is_valid = matches!(
            path.split('/').collect::<Vec<_>>()[..],
            ["projects", project, kinds, id]
                if is_word(project) && is_word(id) && kinds.strip_suffix('s') == Some(kind.noun())
        );
        is_valid.then_some(path)
    }

    pub fn path_of(&self, kind: Kind, name: &str) -> String {
        if name.starts_with("projects/") {
            name.to_owned()
        } else {
            format!("{}/{}s/{name}", self.path, kind.noun())
        }
    }

    pub fn owns(&self, path: &str) -> bool {
        path.strip_prefix(&*self.path).is_some_and(|rest| rest.starts_with('/'))
    }

    pub fn short(&self, path: &str) -> Name {
        if self.owns(path) { path.rsplit('/').next().unwrap_or(path) } else { path }.into()
    }

    /// A topic's short name, or `None` if it has been deleted.
    pub fn topic(&self, path: &str) -> Option<Name> {
        (!path.is_empty() && !path.ends_with(DELETED_TOPIC)).then(|| self.short(path))
    }
}

/// The run that made a temporary subscription or snapshot.
pub fn temporary_run(path: &str) -> Option<&str> {
    path.rsplit('/').next()?.strip_prefix(TEMP_PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place_in_a_url() {
        let project = Project::new("shop");
        let checked = |name| project.checked(Kind::Topic, name);
        assert_eq!(checked("a.b~c").unwrap(), "projects/shop/topics/a.b~c");
        assert_eq!(checked("projects/x/topics/y").unwrap(), "projects/x/topics/y");
        for bad in ["", "..", "a/b", "a?b", "a#b", "projects/x/subscriptions/y", "projects/x"] {
            assert_eq!(checked(bad), None, "{bad}");
        }
        assert_eq!(&*project.short("projects/shop-2/topics/y"), "projects/shop-2/topics/y");
    }
}
